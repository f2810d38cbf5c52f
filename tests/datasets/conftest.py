import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes a file under `tmp_path` and returns its path as a string."""

    def write_file(name, content=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write_file
