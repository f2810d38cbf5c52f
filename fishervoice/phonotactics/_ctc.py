"""A tokenizer for any Hugging Face CTC model."""

from functools import partial
from typing import Any, Self

from .._base import StrPath
from ..execution import ClipFunction, check_clips
from ..neural import CheckpointStage, CTCDecoder, decode_ctc
from ._pretrained import PretrainedTokenizer


class CTCTokenizer(PretrainedTokenizer, CheckpointStage):
    """Turn clips into the symbols of a Hugging Face CTC model: phones, letters or word pieces.

    Each frame's likeliest symbol is taken, repeats are merged and blanks dropped. Long clips are
    decoded in overlapping windows. It needs the `whisper` extra.

    Parameters
    ----------
    checkpoint : str or path-like, default="facebook/wav2vec2-base-960h"
        A Hugging Face name, downloaded on first use, or a directory written by `save_pretrained`.
        The default writes English letters, with ``"|"`` between words.
    revision : str, optional
        A branch, tag or commit of that name. By default, the newest commit.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        "auto" selects bfloat16 if the device has instructions for it.
    device : str, default="cpu"
        A torch device, such as "cuda".
    sample_rate : float, optional
        The rate of clips given as bare arrays. Other clips carry their own.
    memory : str, path-like or Cache, optional
        Where to cache decoded audio and tokens.
    n_jobs : int, optional
        How many clips to decode at once. By default one, on all of torch's threads.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    revision_ : str
        The checkpoint's commit, or the digest of its directory. `transform` raises on any other.
    analysis_rate_ : int
        The rate of analysis, chosen as in `PocketsphinxTokenizer`.
    """

    def __init__(
        self,
        checkpoint: StrPath = "facebook/wav2vec2-base-960h",
        *,
        revision: str | None = None,
        precision: str = "auto",
        device: str = "cpu",
        sample_rate: float | None = None,
        memory: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.checkpoint = checkpoint
        self.revision = revision
        self.precision = precision
        self.device = device
        self.sample_rate = sample_rate
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Load the model and resolve its revision and the rate for the clips `X`; ignore `y`."""
        clips = check_clips(X, self.sample_rate)
        checkpoint = self._resolve_checkpoint(self.checkpoint, self.revision)
        checkpoint.get_shared(CTCDecoder)
        self.revision_ = checkpoint.revision
        return super().fit(clips)

    def get_clip_function(self) -> ClipFunction:
        checkpoint = self._resolve_checkpoint(self.checkpoint, self.revision_)
        tokenize = partial(decode_ctc, checkpoint=checkpoint)
        return self._make_clip_function(tokenize, "ctc", checkpoint)
