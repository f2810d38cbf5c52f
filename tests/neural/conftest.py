import pytest

from fishervoice.audio import load
from fishervoice.datasets import load_sample
from tests.neural.checkpoints import write_random_whisper


@pytest.fixture(scope="session")
def corpus():
    return load_sample()


@pytest.fixture(scope="session")
def clips(corpus):
    """One synthetic clip in each of de, en, es and fi."""
    return corpus.clips[::50]


@pytest.fixture(scope="session")
def samples(clips):
    """Return the first clip at 16 kHz."""
    return load(clips[0], 16000)


@pytest.fixture(scope="session")
def random_whisper(tmp_path_factory):
    """Return the directory of a three-layer checkpoint with random weights."""
    return write_random_whisper(tmp_path_factory.mktemp("whisper"))


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def transformers(torch):
    return pytest.importorskip("transformers")
