"""Arrays held in memory between the passes of one job."""

import threading
from collections.abc import Hashable

from .._base import Array

BUFFER_BYTES = 2**29


class Buffer:
    """Holds arrays until `BUFFER_BYTES` are used; a pickled buffer is empty.

    Nothing is evicted: each pass visits all clips in order, which defeats any eviction policy.
    """

    def __init__(self) -> None:
        self._remaining_bytes = BUFFER_BYTES
        self._arrays: dict[Hashable, Array] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type[Buffer], tuple[()]]:
        return Buffer, ()

    def get(self, key: Hashable) -> Array | None:
        """Return the array under `key`, or None."""
        return self._arrays.get(key)

    def put(self, key: Hashable, array: Array) -> None:
        """Hold `array` under `key`, if it fits."""
        with self._lock:
            if array.nbytes <= self._remaining_bytes and key not in self._arrays:
                self._remaining_bytes -= array.nbytes
                self._arrays[key] = array
