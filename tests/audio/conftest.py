"""Fixtures of the decoding tests."""

import pytest


@pytest.fixture(params=["path", "bytes"])
def make_clip(request, tmp_path):
    """Return a function that converts a file's content to a clip of either form."""

    def write_clip(content):
        (tmp_path / "clip").write_bytes(content)
        return content if request.param == "bytes" else tmp_path / "clip"

    return write_clip
