"""Concatenated WAV files and chained Ogg streams, as one recording."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import pairwise

from ..._base import Array, UnreadableAudioError
from ._byte_range import ByteRange
from ._data_chunk import correct_data_size
from ._decoder import END, Decoder
from ._ffmpeg import check_loss, open_ffmpeg
from ._pool import Pool

# What starts each part: a WAV header, or an Ogg stream's first page.
_PART_SIGNATURES = {
    b"RIFF": re.compile(rb"RIFF....WAVE(?:fmt |JUNK|bext)", re.DOTALL),
    b"OggS": re.compile(rb"OggS\x00\x02\x00{8}....\x00{4}", re.DOTALL),
}
# The first pages of multiplexed Ogg streams are closer than this, and belong to one part.
_MIN_PART_BYTES = 200
_SCAN_BYTES = 2**20
# The sample count of each part by its byte range, or None until it is measured.
type _Parts = dict[tuple[int, int], int | None]
_PARTS = Pool[_Parts]()


def _find_parts(file: ByteRange, signature: re.Pattern[bytes]) -> _Parts:
    offsets = [0]
    for start in range(0, file.size, _SCAN_BYTES):
        for match in signature.finditer(file.read_at(start, _SCAN_BYTES + 32)):
            if start + match.start() >= offsets[-1] + _MIN_PART_BYTES:
                offsets.append(start + match.start())
    return dict.fromkeys(pairwise([*offsets, file.size]))


def open_joined(file: ByteRange, stack: ExitStack) -> Decoder | None:
    """Return a decoder in the format of the first readable part, or None if there is one part."""
    if (signature := _PART_SIGNATURES.get(file.read_at(0, 4))) is None:
        return None
    parts = _PARTS.acquire_item(file.compute_key(), lambda: _find_parts(file, signature), stack)
    if len(parts) == 1:
        return None
    failed_bytes: dict[tuple[int, int], int] = {}

    def read_part(part: tuple[int, int], start: int, stop: int) -> Iterator[Array]:
        try:
            with ExitStack() as part_stack:
                content = correct_data_size(file.select_range(*part))[0]
                decoder = open_ffmpeg(content, start / template.rate, part_stack, template)
                yield from decoder.read_blocks(start, stop)
        except UnreadableAudioError:
            failed_bytes[part] = part[1] - part[0]
            check_loss(sum(failed_bytes.values()) / file.size)

    def read_blocks(start: int, stop: int) -> Iterator[Array]:
        for index, (part, length) in enumerate(parts.items(), 1):
            if start and length is None and index < len(parts):
                length = parts[part] = sum(map(len, read_part(part, 0, END)))
            if length is None or start < length:
                length = start
                for block in read_part(part, start, stop):
                    length += len(block)
                    yield block
            start, stop = max(0, start - length), stop - length
            if stop <= 0:
                return

    for part in parts:
        with suppress(UnreadableAudioError), ExitStack() as part_stack:
            template = open_ffmpeg(file.select_range(*part), 0, part_stack)
            return template._replace(read_blocks=read_blocks)
    raise UnreadableAudioError(f"none of its {len(parts)} concatenated parts has samples")
