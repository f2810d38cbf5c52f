"""A tokenizer for pocketsphinx's English phones."""

import math
from typing import Any, Self

import numpy as np

from .._base import Array, import_extra
from ..execution import ClipFunction
from ..neural import SAMPLE_RATE
from ._pretrained import PretrainedTokenizer

_WINDOW_SIZE = 60 * SAMPLE_RATE  # its search keeps every phone's end in every frame


def _import_pocketsphinx() -> Any:
    return import_extra("pocketsphinx", extra="phones", purpose="PocketsphinxTokenizer")


def _decode_english_phones(samples: Array) -> list[str]:
    phones = []
    for window in np.array_split(samples, math.ceil(len(samples) / _WINDOW_SIZE)):
        # A decoder keeps its last clip's noise estimate, and a new one takes milliseconds.
        decoder = _import_pocketsphinx().Decoder(lm=None, dict=None, loglevel="FATAL")
        decoder.add_allphone_file("open loop", None)
        decoder.activate_search("open loop")
        decoder.start_utt()
        decoder.process_raw(np.rint(window * 2**15).astype(np.int16).tobytes(), full_utt=True)
        decoder.end_utt()
        phones += [segment.word for segment in decoder.seg() or ()]
    return phones


class PocketsphinxTokenizer(PretrainedTokenizer):
    """Turn clips into English phones, with the acoustic model that comes with pocketsphinx.

    Decoding is an open loop, without a language model. The symbols are ARPAbet's, with ``"SIL"``
    for silence and ``"+NSN+"`` and ``"+SPN+"`` for noises. It needs the `phones` extra.

    Parameters
    ----------
    sample_rate : float, optional
        The rate of clips given as bare arrays. Other clips carry their own.
    memory : str, path-like or Cache, optional
        Where to cache decoded audio and tokens.
    n_jobs : int, optional
        How many processes decode clips.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    analysis_rate_ : int
        The rate of analysis: 16000, or the lowest rate of a training clip (but at
        least 8000), so that a model cannot learn the rate instead of the language.
    """

    def __init__(
        self,
        *,
        sample_rate: float | None = None,
        memory: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.sample_rate = sample_rate
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the analysis rate for the clips `X`, and return the stage. `y` is ignored."""
        _import_pocketsphinx()
        return super().fit(X)

    def get_clip_function(self) -> ClipFunction:
        # The decoder holds the GIL, so threads would not run in parallel.
        function = self._make_clip_function(_decode_english_phones, "pocketsphinx")
        return function._replace(workers="processes")
