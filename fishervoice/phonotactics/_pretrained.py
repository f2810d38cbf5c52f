"""The base class of the tokenizers that were trained elsewhere."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._base import Array, compute_digest
from ..audio import extract_regions, resample
from ..execution import ClipFunction
from ..neural import SAMPLE_RATE
from ._tokenizer import Tokenizer

type _TokenizeFunction = Callable[[Array], list[str]]


def _tokenize_speech(
    tokenize: _TokenizeFunction, samples: Array, rate: float, regions: Array
) -> Array:
    """Return the tokens of the speech in `samples`, given at 16 kHz and half of full scale."""
    speech = extract_regions(samples, rate, regions)
    speech = resample(speech - speech.mean(), rate, SAMPLE_RATE)
    return np.array(tokenize(speech / (2 * np.abs(speech).max())), str)


class PretrainedTokenizer(Tokenizer):
    """A tokenizer whose recogniser takes one 16 kHz waveform at a time."""

    analysis_rate = SAMPLE_RATE

    def _make_clip_function(self, tokenize: _TokenizeFunction, *key_parts: object) -> ClipFunction:
        return ClipFunction(
            partial(_tokenize_speech, tokenize),
            self.analysis_rate_,
            partial(compute_digest, *key_parts),
            postprocess=np.ndarray.tolist,
        )
