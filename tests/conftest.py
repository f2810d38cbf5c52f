import os

# Before NumPy loads: two workers whose BLAS threads each spin on every core are far slower.
if os.getenv("PYTEST_XDIST_WORKER"):
    os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pytest
from sklearn.utils import Bunch

from fishervoice import make_verifier
from fishervoice.audio import load
from fishervoice.datasets import load_sample


@pytest.fixture(scope="session")
def sample():
    """Provide the synthetic sample, decoded: 12 speakers to train on and 4 to test."""
    paths, languages, speakers = load_sample()

    def load_rows(rows):
        clips = np.fromiter(((load(path, 8000), 8000) for path in paths[rows]), object)
        return Bunch(X=clips, y=languages[rows], groups=speakers[rows])

    return Bunch(train=load_rows(speakers < "voice12"), test=load_rows(speakers > "voice20"))


@pytest.fixture(scope="session")
def verifier(sample):
    return make_verifier(M=32).fit(**sample.train)


@pytest.fixture
def make_speech(sample):
    """Provide a function that returns whole seconds of a language's test speech, at 8 kHz."""

    def make_speech(language, duration):
        clips = sample.test.X[sample.test.y == language]
        return np.resize(np.concatenate([samples for samples, _ in clips]), duration * 8000)

    return make_speech


@pytest.fixture
def draw_vectors():
    """Provide a function that draws Gaussian vectors of known languages and speakers."""
    rng = np.random.default_rng(0)

    def draw_vectors(counts, lead=2.0, speaker_std=0.0, per_speaker=1):
        y = np.repeat(np.arange(len(counts)), counts)
        groups = np.arange(len(y)) // per_speaker
        X = lead * np.eye(len(counts), 12)[y] + rng.normal(size=(len(y), 12))
        X += speaker_std * rng.normal(size=(groups.max() + 1, 12))[groups]
        return Bunch(X=X, y=y, groups=groups)

    return draw_vectors
