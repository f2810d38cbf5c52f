"""The accepted forms of a clip, and their validation."""

import os
import stat
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from .._base import UnreadableAudioError
from ._clip import Clip, check_layout
from ._huggingface import get_encoded_row
from ._source import Encoded, FailedRead, File, Samples, Source


def is_pair(item: Any) -> bool:
    """Return whether `item` is a ``(samples, rate)`` pair and not another sequence."""
    return (
        (isinstance(item, tuple | list) or getattr(item, "shape", None) == (2,))
        and len(item) == 2
        and isinstance(item[1], Real)
        and not np.isscalar(item[0])
    )


def _convert_array(values: Any, rate: Any) -> Samples:
    try:
        values = np.asarray(values)
    except ValueError:  # rows of different lengths
        values = np.empty(0, object)
    if values.dtype.kind not in "fiu" or values.ndim not in (1, 2):
        raise UnreadableAudioError(
            "not audio: expected a path, bytes, a binary file or (samples, rate), with samples "
            f"as real numbers in one or two dimensions; got {values.dtype} of shape {values.shape}"
        )
    if rate is None:
        raise UnreadableAudioError(
            "a bare array has no rate; pass (samples, rate), or set sample_rate="
        )
    if not values.size:
        raise UnreadableAudioError("it has no samples")
    if values.ndim == 1:
        values = values[:, None]
    elif values.shape[0] < values.shape[1]:  # any usable clip has more samples than channels
        values = values.T
    check_layout(rate, values.shape[1])
    return Samples(values, float(rate))


def _convert_path(source: Any) -> File:
    try:
        # Absolute, so that it means the same in a worker or after a change of directory.
        path = Path(os.path.expanduser(source)).absolute()  # noqa: PTH111
        status = path.stat()
    except (OSError, ValueError) as error:
        if "://" in str(source):
            raise UnreadableAudioError("only local files are read, never a URL") from None
        raise UnreadableAudioError(str(getattr(error, "strerror", error)).lower()) from None
    if not stat.S_ISREG(status.st_mode):
        raise UnreadableAudioError("it is a directory or a device, not a file")
    if not status.st_size:
        raise UnreadableAudioError("the file is empty")
    return File(status.st_size, name=str(path))


def is_seekable(file: Any) -> bool:
    """Return whether a file object can be read more than once."""
    return hasattr(file, "seekable") and bool(file.seekable())


def read_file_object(file: Any) -> bytes:
    """Return the content of a binary file object from its start, and keep its position."""
    if getattr(file, "closed", False) or hasattr(file, "encoding"):
        raise UnreadableAudioError("a file object must be open, in binary mode")
    try:
        if not is_seekable(file):
            return bytes(file.read())
        position = file.tell()
        file.seek(0)
        content = bytes(file.read())
        file.seek(position)
    except Exception as error:  # archives and network clients each have their own error types
        raise UnreadableAudioError(f"reading it raised {type(error).__name__}: {error}") from error
    return content


def _convert_bytes(source: Any) -> Encoded:
    content = read_file_object(source) if hasattr(source, "read") else source
    if not content:
        raise UnreadableAudioError("the file is empty")
    if isinstance(content, bytearray | memoryview):  # mutable or not picklable
        content = bytes(content)
    return Encoded(content, name=getattr(source, "name", None))


def _convert_mapping(row: Mapping[str, Any], sample_rate: float | None) -> Source:
    """Return the source of a Hugging Face audio item: decoded samples, bytes or a path."""
    if "array" in row:
        source: Source = _convert_array(row["array"], row.get("sampling_rate", sample_rate))
    elif row.get("bytes") is None:
        source = as_source(row.get("path"), sample_rate)
    else:
        source = _convert_bytes(row["bytes"])
    source.name = source.name or row.get("path")
    return source


def as_source(source: Any, sample_rate: float | None) -> Source:
    """Convert any form of audio to a `Source`, with the checks that need no decoding."""
    source = get_encoded_row(source)
    if isinstance(source, Source):
        return source
    if isinstance(source, FailedRead):
        raise UnreadableAudioError(source.cause)
    if isinstance(source, str | os.PathLike):
        return _convert_path(source)
    if isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "read"):
        return _convert_bytes(source)
    if isinstance(source, Mapping):
        return _convert_mapping(source, sample_rate)
    if hasattr(source, "get_all_samples"):  # a torchcodec decoder
        try:
            decoded = source.get_all_samples()
        except RuntimeError as error:
            raise UnreadableAudioError(f"it is damaged ({error})") from None
        return _convert_array(decoded.data, decoded.sample_rate)
    if isinstance(source, Clip):
        raise UnreadableAudioError("a Clip's source cannot be another Clip")
    if is_pair(source):
        return _convert_array(*source)
    if isinstance(source, tuple) and len(source) == 2 and isinstance(source[0], Real):
        raise UnreadableAudioError("a pair must be (samples, rate), in that order")
    return _convert_array(source, sample_rate)
