"""Validated audio: a file, a file's bytes, or samples."""

import hashlib
import io
import os
from collections.abc import Buffer, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np

from .._base import Array, UnreadableAudioError
from .decoding import HEAD_BYTES, ByteRange, Decoder, create_array_decoder, open_file_decoder

# Formats that content cannot identify, or that neither library decodes.
_UNSUPPORTED_SUFFIXES = {
    *(".al", ".alaw", ".g722", ".g729", ".pcm", ".raw", ".sln", ".ul", ".ulaw", ".vox"),
    *(".ds2", ".dvf", ".m4p", ".msv", ".sd2", ".silk"),
}


@dataclass(eq=False)
class Source:
    """Audio that several clips may share, with the `name` that errors give it."""

    name: Any = field(default=None, kw_only=True)
    _digest: str | None = field(default=None, init=False)

    def get_digest(self) -> str:
        """Identify the content; a file's size and mtime would miss a rewrite."""
        if self._digest is None:
            self._digest = self._compute_digest()
        return self._digest

    def _compute_digest(self) -> str:
        raise NotImplementedError


@dataclass(eq=False)
class File(Source):
    """A regular file whose absolute path is `name`, and which had `size` bytes when checked."""

    size: int
    _hashed_version: tuple[int, int] | None = field(default=None, init=False)

    def _compute_digest(self) -> str:
        try:
            with io.FileIO(self.name) as file:
                self._hashed_version = _get_version(file)
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise UnreadableAudioError(str(error.strerror).lower()) from None

    def open_bytes(self) -> ByteRange:
        """Open the file, unless its new content would then be cached under the old digest."""
        file = io.FileIO(self.name)
        version = _get_version(file)
        if self._hashed_version not in (None, version):
            file.close()
            raise UnreadableAudioError("the file changed while it was in use")
        return ByteRange(file, 0, version[0], file.read(HEAD_BYTES), is_whole_file=True)


def _get_version(file: io.FileIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


@dataclass(eq=False)
class Encoded(Source):
    """The bytes of an audio file."""

    content: Buffer

    def _compute_digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def open_bytes(self) -> ByteRange:
        """Open the content as a file."""
        return ByteRange(io.BytesIO(self.content), 0, memoryview(self.content).nbytes)


@dataclass(eq=False)
class Samples(Source):
    """Decoded audio: `values` of shape (n_samples, n_channels), at `rate` Hz."""

    values: Array
    rate: float

    def _compute_digest(self) -> str:
        values = np.ascontiguousarray(self.values)
        layout = values.dtype.str, values.shape, self.rate
        return f"{hashlib.sha256(values.data).hexdigest()}{layout}"


@dataclass(frozen=True)
class FailedRead:
    """A clip whose file object could not be read; converting it to a `Source` raises `cause`."""

    cause: str
    name: Any = None


@contextmanager
def open_decoder(source: File | Encoded | Samples, start_time: float = 0) -> Iterator[Decoder]:
    """Open `source` for a span from `start_time`; any failure is an `UnreadableAudioError`."""
    if isinstance(source, Samples):
        yield create_array_decoder(source.values, source.rate)
        return
    try:
        with ExitStack() as stack:
            file = source.open_bytes()
            stack.callback(file.file.close)
            yield open_file_decoder(file, start_time, stack)
    except OSError as error:
        raise UnreadableAudioError(str(error.strerror).lower()) from None
    except UnreadableAudioError as error:
        suffix = PurePath(str(source.name)).suffix.lower()
        if suffix in _UNSUPPORTED_SUFFIXES and error.cause.startswith("not audio"):
            raise UnreadableAudioError(
                f"not audio in a supported format: {suffix} is headerless or proprietary; convert "
                "it to WAV, or pass (samples, rate)"
            ) from None
        raise
