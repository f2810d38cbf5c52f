"""Bounded pools of seek indices, so that many spans of a file do not each rescan it."""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import ExitStack

_POOL_SIZE = 32


class Pool[T]:
    """The most recently used objects, which must hold no descriptor and no whole file.

    A pool belongs to the process and not to a `Source`, which a worker unpickles for each batch.
    """

    def __init__(self) -> None:
        self._idle_entries: deque[tuple[Hashable, T]] = deque(maxlen=_POOL_SIZE)
        self._lock = threading.Lock()

    def acquire_item(self, key: Hashable, create: Callable[[], T], stack: ExitStack) -> T:
        """Reserve an idle object stored under `key`, or a new one, until `stack` closes."""
        with self._lock:
            if entry := next((entry for entry in self._idle_entries if entry[0] == key), None):
                self._idle_entries.remove(entry)
        entry = entry or (key, create())
        stack.callback(self._return_entry, entry)
        return entry[1]

    def _return_entry(self, entry: tuple[Hashable, T]) -> None:
        with self._lock:
            self._idle_entries.appendleft(entry)
