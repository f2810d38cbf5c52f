"""Validation and decoding of the chunks that a stream takes."""

import io
from functools import cache
from typing import Any

import numpy as np
import soundfile

from .._base import Array
from ..audio import MAX_CHANNELS, as_float, is_pair

G711_SUBTYPES = {"mulaw": "ULAW", "alaw": "ALAW"}
_BYTE_TYPES = bytes, bytearray, memoryview


@cache
def _decode_g711_table(encoding: str) -> Array:
    """Return the sample that each byte encodes."""
    codes = io.BytesIO(bytes(range(256)))
    layout = {
        "format": "RAW",
        "subtype": G711_SUBTYPES[encoding],
        "samplerate": 8000,
        "channels": 1,
    }
    table: Array = soundfile.read(codes, dtype="float32", **layout)[0]
    return table


def decode_packet(packet: Any, encoding: str) -> Array:
    """Return the samples of a G.711 payload, of shape (n_samples, 1)."""
    if not isinstance(packet, _BYTE_TYPES):
        raise ValueError(f"This stream takes bytes; got a {type(packet).__name__}.")
    return _decode_g711_table(encoding)[np.frombuffer(bytes(packet), np.uint8), None]


def check_chunk(chunk: Any) -> Array:
    """Return a chunk of samples as floats, of shape (n_samples, n_channels)."""
    if isinstance(chunk, _BYTE_TYPES):
        raise ValueError(
            'Bytes are ambiguous. For a telephone line, use stream(encoding="mulaw"); for '
            '16-bit samples, push np.frombuffer(chunk, "<i2").'
        )
    values = np.asarray(chunk, object if is_pair(chunk) else None)
    if not values.size:
        return np.empty((0, 1), np.float32)
    if values.dtype.kind not in "fiu" or values.ndim not in (1, 2):
        raise ValueError(
            "This chunk is not audio: expected only samples, as real numbers in one or two "
            f"dimensions; got {values.dtype} of shape {values.shape}."
        )
    return as_float(values.reshape(len(values), -1))


def check_channels(chunk: Array, expected_count: int | None) -> None:
    """Raise unless `chunk` has `expected_count` channels or, for None, a plausible number."""
    sample_count, channel_count = chunk.shape
    if expected_count not in (None, channel_count):
        cause = f"this stream has {expected_count} channel(s)"
    elif expected_count is None and channel_count > max(2, min(sample_count, MAX_CHANNELS)):
        cause = "its columns must be channels, so transpose a chunk that has a row a channel"
    else:
        return
    raise ValueError(f"Expected a chunk (n_samples, n_channels); got {chunk.shape}: {cause}.")
