"""The declared size of the samples in WAV, W64, AIFF, CAF and AU files.

A recorder that is interrupted leaves a stale size, at which every decoder would stop silently.
"""

import re
from collections.abc import Iterator
from struct import Struct

from ..._base import UnreadableAudioError
from ._byte_range import TAG_SIGNATURES, ByteRange

_CHUNK_ID = re.compile(rb"(?!RIFF)[ -~]{4}")
_MAX_PADDING_BYTES = 1024
# By signature: a chunk's header, the first chunk's offset, and the chunks' alignment.
_LAYOUTS = {
    **dict.fromkeys([b"RIFF", b"RF64", b"BW64"], (Struct("<4sI"), 12, 2)),
    **dict.fromkeys([b"RIFX", b"FORM", b".snd"], (Struct(">4sI"), 12, 2)),
    b"dns.": (Struct("<4sI"), 12, 2),
    b"riff": (Struct("<4s12xQ"), 40, 8),
    b"caff": (Struct(">4sQ"), 8, 1),
}


def _iterate_chunks(file: ByteRange, offset: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield the id and the content's start and stop of each chunk from `offset` on."""
    header, _, alignment = _LAYOUTS[signature := file.read_at(0, 4)]
    is_w64 = signature == b"riff"  # its ids are GUIDs, and its sizes include the header
    while (start := offset + -offset % alignment + header.size) <= file.size:
        chunk_id, size = header.unpack(file.read_at(start - header.size, header.size))
        size -= is_w64 * header.size
        if not (_CHUNK_ID.match(chunk_id) or (is_w64 and size >= 0)):
            return
        offset = start + max(size, 0)
        yield chunk_id, start, offset


def _is_metadata(file: ByteRange, offset: int) -> bool:
    """Return whether `file` holds only chunks, tags and padding from `offset` on."""
    chunk_stops = (stop for _, _, stop in _iterate_chunks(file, offset))
    while file.size - offset > _MAX_PADDING_BYTES:
        if file.read_at(offset, 16).lstrip(b"\0").startswith(TAG_SIGNATURES):
            return True
        offset = next(chunk_stops, file.size + 1)
    return offset <= file.size


def correct_data_size(file: ByteRange) -> tuple[ByteRange, bool]:
    """Return a view of `file` that declares all its samples, and whether `file` did so itself."""
    if (signature := file.read_at(0, 4)) not in _LAYOUTS:
        return file, False
    header, first_offset, _ = _LAYOUTS[signature]
    field = Struct(header.format[0] + header.format[-1])
    chunks = _iterate_chunks(file, first_offset)
    if is_au := signature in (b".snd", b"dns."):
        start, size = (field.unpack(file.read_at(at, 4).ljust(4))[0] for at in (4, 8))
        chunks = iter([(b"data", start, start + size)])
    starts = {}
    for chunk_id, start, stop in chunks:  # noqa: B007
        if chunk_id in (b"data", b"SSND"):
            break
        starts[chunk_id] = start
    else:
        return file, False
    field_offset = 8 if is_au else start - field.size
    if b"ds64" in starts:
        field, field_offset = Struct("<Q"), starts[b"ds64"] + 8
        stop = start + int.from_bytes(file.read_at(field_offset, 8), "little")
    if stop > file.size:
        return file, False
    if _is_metadata(file, stop):
        # CAF and AIFF may describe their samples in later chunks; elsewhere those would be decoded.
        is_cut = stop < file.size and signature not in (b"caff", b"FORM")
        return file.select_range(0, stop) if is_cut else file, True
    if b"pakt" in starts:
        raise UnreadableAudioError(
            f"it is damaged: its packet table omits its last {file.size - stop} bytes"
        )
    size = file.size - start + (signature == b"riff") * header.size
    if size >= 256**field.size:  # use the value that stands for an unknown size
        size = 0 if signature == b"FORM" else 256**field.size - 1
    return file.replace_bytes(field_offset, field.pack(size)), False
