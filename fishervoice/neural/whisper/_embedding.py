"""Embeddings from Whisper."""

from functools import partial
from typing import Any

from ..._base import StrPath, check_choice
from .._checkpoint import Checkpoint
from .._embedding import Embedder, NeuralEmbedding, choose_layers
from .._windows import SAMPLE_RATE
from ._network import embed_speech, read_config

# (first, last), by the encoder's layer count. Later layers cost time for little accuracy.
_DEFAULT_LAYERS = {4: (2, 3), 6: (3, 4), 12: (5, 8), 32: (21, 24)}


class WhisperEmbedding(NeuralEmbedding):
    """Turn each clip into one vector, with the encoder of a Whisper model.

    The vector holds the activations of the feed-forward units of some layers, averaged over the
    clip's speech, each divided by its standard deviation over the training clips. The encoder is
    not trained. It runs on the speech regions, unpadded, in windows of up to 15 s, and stops at
    the last layer needed.

    Parameters
    ----------
    checkpoint : str or path-like, default="openai/whisper-small"
        A Hugging Face name, downloaded on first use, or a directory written by `save_pretrained`.
    revision : str, optional
        A branch, tag or commit of that name. By default, the newest commit.
    layers : (int, int), optional
        The first and last layer to average, counted from 1. The default depends on the model:
        (2, 3) for Whisper tiny, (3, 4) for base, (5, 8) for small, (21, 24) for large, and
        otherwise the middle third.
    decoder : bool, default=False
        Run the whole encoder and the decoder's first step. The vector then ends with the logit of
        each of Whisper's languages, its logit for no speech, and the seconds of speech.
    analysis_rate : int, default=16000
        Clips are resampled to this rate, or to the lowest rate of a training clip (but at least
        8000), so that a model cannot learn the rate instead of the language.
    detect_speech : bool, default=True
        If False, the whole clip is embedded, as songs need.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        float32 on the CPU runs on NumPy; all else needs torch, from the `whisper` extra. "auto"
        selects bfloat16 if torch is installed and the device has instructions for it.
    device : str, default="cpu"
        A torch device, such as "cuda".
    sample_rate : float, optional
        The rate of clips given as bare arrays. Other clips carry their own.
    memory : str, path-like or Cache, optional
        Where to cache decoded audio and embeddings.
    n_jobs : int, optional
        The number of workers, each on one thread. By default, one worker uses all BLAS threads.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    revision_ : str
        The checkpoint's commit, or the digest of its directory. `transform` raises on any other.
    layers_ : (int, int)
        The layers in use.
    decoder_ : bool
        Whether the decoder is in use.
    analysis_rate_ : int
        The rate in use.
    scale_ : ndarray of shape (n_layers * n_units,)
        The divisor of each unit's mean.

    Examples
    --------
    >>> from fishervoice.datasets import load_sample
    >>> clips = load_sample()[0][:3]
    >>> WhisperEmbedding("openai/whisper-tiny").fit_transform(clips).shape
    (3, 3072)
    """

    def __init__(
        self,
        checkpoint: StrPath = "openai/whisper-small",
        *,
        revision: str | None = None,
        layers: tuple[int, int] | None = None,
        decoder: bool = False,
        analysis_rate: int = SAMPLE_RATE,
        detect_speech: bool = True,
        precision: str = "auto",
        device: str = "cpu",
        sample_rate: float | None = None,
        memory: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.checkpoint = checkpoint
        self.revision = revision
        self.layers = layers
        self.decoder = decoder
        self.analysis_rate = analysis_rate
        self.detect_speech = detect_speech
        self.precision = precision
        self.device = device
        self.sample_rate = sample_rate
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit_network(self, checkpoint: Checkpoint) -> None:
        check_choice("decoder", self.decoder, (True, False))
        n_layers = read_config(checkpoint)["encoder_layers"]
        layers = _DEFAULT_LAYERS.get(n_layers) if self.layers is None else self.layers
        self.layers_, self.decoder_ = choose_layers(layers, n_layers), self.decoder

    def _make_embedder(self, checkpoint: Checkpoint) -> Embedder:
        return partial(embed_speech, checkpoint, self.layers_, self.decoder_)
