"""Small inputs and a small model, made once for all tests. Tests must not change them."""

from contextlib import contextmanager
from functools import cache
from unittest import mock

import numpy as np
from hypothesis import settings

from fishervoice import make_pipeline, make_verifier
from fishervoice.audio import load
from fishervoice.datasets import load_sample
from fishervoice.execution import _loader

RATE = 16000
QUICK_SETTINGS = settings(max_examples=40, deadline=None, derandomize=True, database=None)


@cache
def get_sample_files():
    """Return paths, languages and speakers of 24 synthetic clips: 6 speakers in 4 languages."""
    clips, languages, speakers = (column[::2] for column in load_sample())
    chosen = np.isin(speakers, np.unique(speakers)[:6])
    return clips[chosen], languages[chosen], speakers[chosen]


@cache
def get_sample_arrays():
    """Return the first 1.5 s of those clips as (samples, 8000), with languages and speakers."""
    paths, languages, speakers = get_sample_files()
    return [(load(path, 8000)[:12000], 8000) for path in paths], languages, speakers


@cache
def get_small_model():
    return make_pipeline(M=8).fit(*get_sample_arrays()[:2])


@cache
def get_small_verifier():
    clips, languages, speakers = get_sample_arrays()
    return make_verifier(M=8).fit(clips, languages, groups=speakers)


def load_speech(index=0):
    """Return a synthetic sentence at `RATE`, in float32 that 16 bits hold exactly."""
    return np.round(load(get_sample_files()[0][index], RATE) * 16384) / 32768


def cosine_similarity(first, second, model=None):
    """Return the cosine of two clips' supervectors."""
    vectors = (model or get_small_model())[:2].transform([first, second]).reshape(2, -1)
    return vectors[0] @ vectors[1] / np.linalg.norm(vectors, axis=1).prod()


def score_magnitude(model, clips, languages):
    """Score a model by its scores' mean size: unlike accuracy, any change moves it."""
    return np.abs(model.decision_function(clips)).mean()


@contextmanager
def count_decodings():
    """Provide a mock whose `call_count` is the number of clips decoded."""
    with mock.patch.object(_loader, "read_waveforms", wraps=_loader.read_waveforms) as read:
        yield read
