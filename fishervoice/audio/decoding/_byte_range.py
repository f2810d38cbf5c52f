"""A range of a file's bytes, as a file object for the decoders."""

import io
import os
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import BinaryIO

HEAD_BYTES = 4096
TAG_SIGNATURES = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")


@dataclass
class ByteRange:
    """A file object for bytes `start` to `start + size` of `file`, with its own position.

    `head` replaces the range's first bytes: a copy that saves system calls, or a corrected header.
    `is_whole_file` means that a decoder may read the descriptor of `file` instead.
    """

    file: BinaryIO
    start: int
    size: int
    head: bytes = b""
    is_whole_file: bool = False
    position: int = field(default=0, init=False)

    def read_at(self, offset: int, byte_count: int) -> bytes:
        """Return up to `byte_count` bytes from `offset`, without changing the position."""
        if not 0 <= offset < self.size:
            return b""
        stop = min(offset + byte_count, self.size)
        if len(prefix := self.head[offset:stop]) == stop - offset:
            return prefix
        self.file.seek(self.start + offset + len(prefix))
        return prefix + self.file.read(stop - offset - len(prefix))

    def select_range(self, start: int, stop: int) -> ByteRange:
        """Return bytes `start` to `stop` of this range."""
        return ByteRange(self.file, self.start + start, stop - start, self.head[start:stop])

    def replace_bytes(self, offset: int, content: bytes) -> ByteRange:
        """Return this range with `content` at `offset`. The file is not modified."""
        return ByteRange(self.file, self.start, self.size, self.read_at(0, offset) + content)

    def compute_key(self) -> Hashable:
        """Return a value that is cheap to compute, and changes with the range's content."""
        if isinstance(self.file, io.BytesIO):
            return self.start, self.size, hash(self.file.getvalue())  # bytes cache their hash
        status = os.fstat(self.file.fileno())
        version = status.st_mtime_ns, status.st_ctime_ns, hash(self.read_at(0, HEAD_BYTES))
        return self.start, self.size, status.st_dev, status.st_ino, version

    def read(self, byte_count: int) -> bytes:
        content = self.read_at(self.position, byte_count)
        self.position += len(content)
        return content

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def tell(self) -> int:
        return self.position


def skip_id3_tags(file: ByteRange) -> ByteRange:
    """Return `file` without leading ID3v2 tags, whose pictures would hide its format."""
    offset = 0
    while len(header := file.read_at(offset, 10)) == 10 and header.startswith(b"ID3"):
        tag_size = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(header[:5:-1]))
        offset += tag_size + (20 if header[5] & 0x10 else 10)  # the flag marks a footer
    return file.select_range(min(offset, file.size), file.size) if offset else file
