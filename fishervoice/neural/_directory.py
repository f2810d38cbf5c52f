"""A checkpoint directory: the digest that identifies its files, and the commit it came from."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

DIGEST_PREFIX = "sha256:"
_WEIGHT_KINDS = "safetensors", "bin"

type _FileState = tuple[int, ...]
type FileStates = tuple[tuple[Path, _FileState], ...]


def _list_files(directory: Path, kinds: Iterable[str]) -> list[Path]:
    return sorted(path for kind in kinds for path in directory.glob(f"*.{kind}"))


def _stat_file(path: Path) -> _FileState:
    status = path.stat()
    # The modification time can be set back, and on Windows `st_ctime` is the creation time.
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stat_files(directory: Path) -> FileStates:
    """Return the path and state of each weight and JSON file."""
    files = _list_files(directory, (*_WEIGHT_KINDS, "json"))
    if directory / "config.json" not in files:
        raise ValueError(
            f"{str(directory)!r} is not a Hugging Face checkpoint: it has no config.json."
        )
    return tuple((path, _stat_file(path)) for path in files)


@cache
def _hash_file(path: Path, cache_key: _FileState) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _hash_files(files: Iterable[tuple[Path, _FileState]]) -> str:
    parts = (path.name.encode() + _hash_file(path, state) for path, state in files)
    return DIGEST_PREFIX + hashlib.sha256(b"".join(parts)).hexdigest()


def check_digest(directory: Path, revision: str | None) -> str:
    """Return the digest of a directory, or raise if `revision` names other weights."""
    files = stat_files(directory)
    # macOS adds a hidden `._name` beside each file that it copies to another file system.
    digest = _hash_files(item for item in files if not item[0].name.startswith("."))
    # A model saved in format 1 or 2 has a digest that covers the hidden files too.
    if (
        revision in (None, digest)
        or revision == _hash_files(files)
        or is_download(directory, revision)
    ):
        return digest
    advice = (
        "Restore that checkpoint"
        if str(revision).startswith(DIGEST_PREFIX)
        else f"Fetch it with `hf download NAME --revision {revision} --local-dir DIRECTORY`"
    )
    raise ValueError(
        f"The checkpoint in {str(directory)!r} has the digest {digest}, but revision {revision} is "
        f"needed: other weights give other results. {advice}, or fit again."
    )


def is_download(directory: Path, commit: str | None) -> bool:
    """Return whether `directory` is the Hub cache's or `hf download --local-dir`'s for `commit`."""

    def matches_record(path: Path) -> bool:
        record = directory / ".cache" / "huggingface" / "download" / f"{path.name}.metadata"
        fields = record.read_text().split() if record.is_file() else []
        return fields[:1] == [commit] and fields[1:2] == [_hash_file(path, _stat_file(path)).hex()]

    if (directory.parent.name, directory.name) == ("snapshots", commit):
        return True
    weights = [path for path in _list_files(directory, _WEIGHT_KINDS) if path.name[0] != "."]
    return bool(weights) and all(map(matches_record, weights))
