"""Decoding with libsndfile, which reads PCM several times faster than FFmpeg."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack

import soundfile

from ..._base import Array, UnreadableAudioError
from ._byte_range import HEAD_BYTES, ByteRange
from ._decoder import BLOCK_SIZE, Decoder

_SIGNATURES = (
    *(b"RIFF", b"RIFX", b"RF64", b"riff"),  # WAV and W64
    *(b"FORM", b".snd", b"dns.", b"caff", b"NIST"),  # AIFF, AU, CAF and SPHERE
    *(b"Creative Voice", b"d\xa3", b" paf", b"fap "),  # VOC, IRCAM and PAF
)
# libsndfile stops early in a WAV file's MPEG audio, and prints to stderr.
_MPEG_FORMAT_CHUNK = re.compile(rb"fmt .\0\0\0[\x50\x55]\0", re.DOTALL)
# FFmpeg can seek in these codecs, and libsndfile cannot.
_FFMPEG_SUBTYPES = ("GSM610", "G721_32")


class _SequentialFile(soundfile.SoundFile):
    """A file on which soundfile does not seek after every read, which is slow."""

    def seekable(self) -> bool:
        return False


def open_libsndfile(file: ByteRange, stack: ExitStack) -> Decoder | None:
    """Return a decoder that `stack` closes, or None if the file is one for FFmpeg."""
    header = file.read_at(0, HEAD_BYTES)
    is_oversized = header.startswith(b"RIFF") and file.size >= 2**32  # libsndfile stops there
    if not header.startswith(_SIGNATURES) or _MPEG_FORMAT_CHUNK.search(header) or is_oversized:
        return None
    file.file.seek(0)
    try:
        # libsndfile closes the descriptor, even on failure.
        sound = _SequentialFile(
            os.dup(file.file.fileno()) if file.is_whole_file else file.select_range(0, file.size)
        )
    except soundfile.LibsndfileError:
        return None
    stack.callback(sound.close)
    if (subtype := sound.subtype) in _FFMPEG_SUBTYPES:
        return None
    dtype = "int16" if subtype == "PCM_16" else "float32"  # libsndfile converts slowly
    is_seekable = soundfile.SoundFile.seekable(sound) and not subtype.startswith("DWVW")

    def read_blocks(start: int, stop: int) -> Iterator[Array]:
        stop, step = min(stop, sound.frames), BLOCK_SIZE // sound.channels
        if not start < stop:
            return
        try:
            for offset in range(sound.seek(start) if is_seekable else 0, stop, step):
                block = sound.read(min(step, stop - offset), dtype, always_2d=True)
                if offset + len(block) > start:
                    yield block[max(0, start - offset) :]
                if len(block) < step:
                    return
        except soundfile.LibsndfileError as error:
            raise UnreadableAudioError(f"it is damaged ({error.error_string})") from None

    return Decoder(sound.samplerate, sound.samplerate, sound.channels, sound.frames, read_blocks)
