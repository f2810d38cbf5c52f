"""The items of any collection or iterator of clips."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from .._base import UnreadableAudioError
from ._clip import Clip
from ._huggingface import iterate_audio_column
from ._input_validation import is_pair, is_seekable, read_file_object
from ._source import FailedRead

_MAPPING_KEYS = ("array", "sampling_rate", "bytes", "path")


class _ContentCopier:
    """Copies of clips that do not depend on the buffers and files that held them.

    Consecutive spans of one unchanged array or file share one copy of it.
    """

    def __init__(self) -> None:
        self._previous_file = None
        self._previous_bytes = b""
        self._previous_samples = np.empty(0)

    def copy_clip(self, item: Any) -> Any:
        """Return a clip with the current content of `item`."""
        if isinstance(item, str | bytes | np.generic):
            return item
        if isinstance(item, Clip):
            return replace(item, source=self.copy_clip(item.source))
        if isinstance(item, bytearray | memoryview):
            return self._copy_bytes(item)
        if hasattr(item, "read"):
            return self._copy_file(item)
        if isinstance(item, Mapping):
            return {key: self.copy_clip(item[key]) for key in _MAPPING_KEYS if key in item}
        if is_pair(item):
            return self.copy_clip(item[0]), item[1]
        if hasattr(item, "__array__") or isinstance(item, list | array):
            return self._copy_samples(item)
        return item

    def _copy_bytes(self, content: Any) -> bytes:
        if (content := bytes(content)) != self._previous_bytes:
            self._previous_bytes = content
        return self._previous_bytes

    def _copy_file(self, file: Any) -> Any:
        name = getattr(file, "name", None)
        try:
            content = read_file_object(file)
        except UnreadableAudioError as error:
            return FailedRead(error.cause, name)
        is_consumed = not content and file is self._previous_file and not is_seekable(file)
        self._previous_file = file
        content = self._previous_bytes if is_consumed else self._copy_bytes(content)
        return {"bytes": content, "path": name}

    def _copy_samples(self, item: Any) -> Any:
        try:
            samples, previous = np.asarray(item), self._previous_samples
        except ValueError:  # rows of different lengths, which `as_source` reports
            return item
        if samples.dtype != previous.dtype or not np.array_equal(samples, previous):
            self._previous_samples = samples.copy()
        return self._previous_samples


def _is_single_clip(X: Any) -> bool:
    if isinstance(X, str | bytes | bytearray | Mapping):
        return True
    if hasattr(X, "read") or hasattr(X, "get_all_samples"):
        return True
    if not (isinstance(X, Iterable) or hasattr(X, "__getitem__")):
        return True
    if not hasattr(X, "iloc") and is_pair(X) and not isinstance(X[0], Clip):
        return True
    if getattr(X, "dtype", None) is None or np.ndim(X) != 1 or not len(X):
        return False
    values = np.asarray(X)
    return isinstance(values[0], Real) and values.dtype != object


def iterate_clips(X: Any) -> Iterator[Any]:
    """Return a lazy iterator over any iterable of clips, none of which is decoded.

    The items of a list, an array or a column are not copied. Any other iterable may reuse a buffer
    or close a file when it advances, so each item's content is copied first: a file object becomes
    ``{"bytes": content, "path": name}``, or a `FailedRead`.
    """
    if getattr(X, "ndim", 0) == 2 and X.shape[1] == 1:  # a table of one column
        X = np.asarray(X)[:, 0]
    if hasattr(X, "columns") or hasattr(X, "column_names") or isinstance(X, Set):
        raise ValueError(f"Expected a list or one column of clips; got a {type(X).__name__}.")
    if hasattr(X, "clips"):
        raise ValueError(f"Expected a list of clips; got a {type(X).__name__}. Pass its `clips`.")
    if _is_single_clip(X):
        raise ValueError(
            f"Expected a list of clips; got a single {type(X).__name__}. Wrap it: [clip]."
        )
    if (rows := iterate_audio_column(X)) is not None:
        return rows
    items = (item.as_py() if hasattr(item, "as_py") else item for item in X)  # PyArrow scalars
    if isinstance(X, list | tuple) or hasattr(X, "__array__"):
        return items
    return map(_ContentCopier().copy_clip, items)


def list_clips(X: Any) -> list[Any]:
    """Return the items of `iterate_clips` as a list."""
    return list(iterate_clips(X))
