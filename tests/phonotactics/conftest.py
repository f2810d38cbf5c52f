import pytest

from fishervoice.datasets import load_sample


@pytest.fixture(scope="session")
def corpus():
    return load_sample()
