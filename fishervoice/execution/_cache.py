"""Arrays cached on disk. A failure of the cache never changes a result or stops a job."""

import math
import os
import re
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from .._base import Array, StrPath, check_number, compute_digest

_LIBRARIES = {
    *("numpy", "scipy", "scikit-learn", "python_speech_features", "soundfile", "soxr"),
    *("av", "pocketsphinx", "torch", "transformers"),
}
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}\.(npy|[0-9a-f]{32}\.tmp)")
# Listing a directory is slow, so a process evicts once per this fraction of the limit written.
_EVICTION_INTERVAL = 0.05
_remaining_bytes: dict[Cache, float] = {}


@dataclass(frozen=True)
class Cache:
    """A directory of intermediate results with a size limit, for any `memory` parameter.

    A plain path given as `memory` means ``Cache(path)``. Processes may share the directory.

    Parameters
    ----------
    folder : str or path-like
        Entries go in its subdirectory ``fishervoice-cache``, created on the first write.
    max_gigabytes : float, default=20
        Past this size, the least recently used entries are evicted.
    """

    folder: StrPath
    max_gigabytes: float = 20

    def __post_init__(self) -> None:
        check_number("max_gigabytes", self.max_gigabytes)
        # A string, unlike a path object, unpickles on every operating system.
        object.__setattr__(self, "folder", os.fspath(self.folder))


def open_cache(memory: Any) -> Cache | None:
    """Return the cache that a `memory` parameter names, with an absolute path."""
    memory = getattr(memory, "location", memory)  # a joblib.Memory
    if memory is None:
        return None
    if isinstance(memory, str | os.PathLike):
        memory = Cache(memory)
    if not isinstance(memory, Cache):
        raise ValueError(f"memory must be a directory, a Cache or None; got memory={memory!r}.")
    return Cache(Path(memory.folder).expanduser().absolute(), memory.max_gigabytes)


class CacheEntry:
    """The entry of `cache` with the key ``get_key()``. Without a cache, nothing is hashed."""

    def __init__(self, cache: Cache | None, get_key: Callable[[], str]) -> None:
        self._cache = cache
        if cache is not None:
            name = compute_digest(_compute_code_digest(), get_key())
            self._path = Path(cache.folder, "fishervoice-cache", f"{name}.npy")

    def read(self) -> Array | None:
        """Return the stored array, or None if it is absent or damaged."""
        return None if self._cache is None else _read_entry(self._path)

    def write(self, array: Array, max_bytes: float = math.inf) -> Array:
        """Store `array` unless it is too large, and return it."""
        if (cache := self._cache) is None:
            return array
        if array.nbytes < min(max_bytes, (limit := cache.max_gigabytes * 1e9) / 2):
            with suppress(OSError):  # a full, read-only or deleted directory
                size = _write_entry(self._path, array)
                _remaining_bytes[cache] = _remaining_bytes.get(cache, 0) - size
                if _remaining_bytes[cache] < 0:
                    _remaining_bytes[cache] = _EVICTION_INTERVAL * limit
                    _evict_entries(self._path.parent, (1 - 2 * _EVICTION_INTERVAL) * limit)
        return array


def fetch_cached(
    cache: Cache | None,
    get_key: Callable[[], str],
    compute: Callable[[], Array],
    *,
    max_bytes: float = math.inf,
) -> Array:
    """Return ``compute()``, from `cache` if it has ``get_key()``."""
    entry = CacheEntry(cache, get_key)
    return entry.write(compute(), max_bytes) if (array := entry.read()) is None else array


@cache
def _compute_code_digest() -> str:
    """Identify this package's source and weights, and the libraries that affect results."""
    root = Path(__file__).parents[1]
    paths = sorted([*root.rglob("*.py"), *root.glob("vad/*.npz")])
    versions = [
        item.version for name in sorted(_LIBRARIES) for item in metadata.distributions(name=name)
    ]
    return compute_digest([path.read_bytes() for path in paths], versions)


def _compute_checksum(array: Array) -> bytes:
    layout = zlib.crc32(repr((array.dtype, array.shape)).encode())
    return zlib.crc32(array.reshape(-1).view(np.uint8).data, layout).to_bytes(4)


def _read_entry(path: Path) -> Array | None:
    # A damaged header can make NumPy raise almost any exception.
    with suppress(Exception), path.open("rb") as file:
        array: Array = np.load(file)
        if file.read() == _compute_checksum(array):
            with suppress(OSError):
                os.utime(path)
            return array
    return None


def _write_entry(path: Path, array: Array) -> int:
    """Store `array` and its checksum atomically, and return the size in bytes."""
    # Entries include decoded audio, so only their owner may read them.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    temporary_path = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("wb") as file:
            np.save(file, array, allow_pickle=False)
            file.write(_compute_checksum(np.ascontiguousarray(array).reshape(array.shape)))
            size = file.tell()
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    return size


def _evict_entries(directory: Path, max_bytes: float) -> None:
    """Delete the least recently used entries until the rest fit in `max_bytes`."""
    entries = []
    for path in directory.iterdir():
        if _ENTRY_NAME.fullmatch(path.name):
            with suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        max_bytes -= size
        if max_bytes < 0:
            with suppress(OSError):
                path.unlink()
