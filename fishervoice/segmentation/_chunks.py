"""Validation and decoding of the chunks that a stream takes."""

import io
from functools import cache
from typing import Any

import numpy as np
import soundfile

from .._base import Array, check_choice, check_integer
from ..audio import MAX_CHANNELS, as_float, is_pair

_G711_SUBTYPES = {"mulaw": "ULAW", "alaw": "ALAW"}
_BYTE_TYPES = bytes, bytearray, memoryview


@cache
def _decode_g711_table(encoding: str) -> Array:
    """Return the sample that each byte encodes."""
    codes = io.BytesIO(bytes(range(256)))
    layout = {
        "format": "RAW",
        "subtype": _G711_SUBTYPES[encoding],
        "samplerate": 8000,
        "channels": 1,
    }
    table: Array = soundfile.read(codes, dtype="float32", **layout)[0]
    return table


class ChunkReader:
    """Converts a stream's chunks to samples, with the parameters of `LanguageVerifier.stream`."""

    def __init__(self, encoding: str | None, n_channels: int | None, channel: int | None) -> None:
        check_choice("encoding", encoding, (None, *_G711_SUBTYPES))
        if n_channels is not None:
            check_integer("n_channels", n_channels, 1, MAX_CHANNELS)
        if channel is not None:
            if n_channels is None:
                raise ValueError(f"channel={channel!r} needs n_channels, the number of channels.")
            check_integer("channel", channel, 0, n_channels - 1)
        self._encoding, self._channel = encoding, channel
        self._channel_count, self._interleaved_count = n_channels, n_channels or 1
        self._partial_frame = np.empty(0, np.float32)

    def read_chunk(self, chunk: Any) -> Array:
        """Return floats of shape (n_samples, n_channels), or only the selected channel's column."""
        samples = _decode_packet(chunk, self._encoding) if self._encoding else _check_chunk(chunk)
        if samples.ndim == 1:
            # A packet may end between the channels of one sample.
            samples = np.append(self._partial_frame, samples)
            end = len(samples) - len(samples) % self._interleaved_count
            self._partial_frame = samples[end:]
            samples = samples[:end].reshape(-1, self._interleaved_count)
        if len(samples):
            _check_channels(samples, self._channel_count)
            self._channel_count = samples.shape[1]
        return samples if self._channel is None else samples[:, [self._channel]]


def _decode_packet(packet: Any, encoding: str) -> Array:
    """Return the samples of a G.711 payload, in one dimension."""
    if not isinstance(packet, _BYTE_TYPES):
        raise ValueError(f"This stream takes bytes; got a {type(packet).__name__}.")
    return _decode_g711_table(encoding)[np.frombuffer(bytes(packet), np.uint8)]


def _check_chunk(chunk: Any) -> Array:
    """Return a chunk of samples as floats, in one or two dimensions."""
    if isinstance(chunk, _BYTE_TYPES):
        raise ValueError(
            'Bytes are ambiguous. For a telephone line, use stream(encoding="mulaw"); for '
            '16-bit samples, push np.frombuffer(chunk, "<i2").'
        )
    values = np.asarray(chunk, object if is_pair(chunk) else None)
    if not values.size:
        return np.empty(0, np.float32)
    if values.dtype.kind not in "fiu" or values.ndim not in (1, 2):
        raise ValueError(
            "This chunk is not audio: expected only samples, as real numbers in one or two "
            f"dimensions; got {values.dtype} of shape {values.shape}."
        )
    return as_float(values)


def _check_channels(chunk: Array, expected_count: int | None) -> None:
    """Raise unless `chunk` has `expected_count` channels or, for None, a plausible number."""
    sample_count, channel_count = chunk.shape
    if expected_count not in (None, channel_count):
        cause = f"this stream has {expected_count} channel(s)"
    elif expected_count is None and channel_count > max(2, min(sample_count, MAX_CHANNELS)):
        cause = "its columns must be channels, so transpose a chunk that has a row for each channel"
    else:
        return
    raise ValueError(f"Expected a chunk (n_samples, n_channels); got {chunk.shape}: {cause}.")
