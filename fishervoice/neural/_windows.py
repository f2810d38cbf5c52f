"""Cutting a waveform's speech into the windows that an encoder takes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._base import Array, NoSpeechError
from ..audio import HOP_DURATION, estimate_loud_energy

SAMPLE_RATE = 16000
# Whisper accepts 30 s, but the cost of attention is quadratic in a window's length.
MAX_WINDOW_HOPS = 1500
_CONTEXT_HOPS = 25  # encoded on each side of a speech region, but not averaged
_TARGET_RMS = 0.18  # of the loud hops, as in an ordinary recording


class Window(NamedTuple):
    """A window's `samples`, and whether each of its 10 ms hops `is_speech`."""

    samples: Array
    sample_rate: float
    is_speech: Array

    def count_speech_hops(self, frame_starts: Array) -> Array:
        """Return the number of speech hops in each frame, given each frame's first hop."""
        return np.add.reduceat(self.is_speech, frame_starts, dtype=np.float32)


def iterate_windows(samples: Array, sample_rate: float, speech_regions: Array) -> Iterator[Window]:
    """Yield the speech with its context, at one level, in windows of equal length."""
    hop_size = round(HOP_DURATION * sample_rate)
    hops = samples[: len(samples) // hop_size * hop_size].reshape(-1, hop_size)
    is_speech, is_encoded = np.zeros((2, len(hops)), bool)
    for start, end in np.rint(np.multiply(speech_regions, sample_rate / hop_size)).astype(int):
        is_speech[start:end] = True
        is_encoded[max(start - _CONTEXT_HOPS, 0) : end + _CONTEXT_HOPS] = True
    indices = np.flatnonzero(is_encoded)
    if not is_speech.any():
        raise NoSpeechError("no speech: speech_regions is empty")

    energies = np.concat([hops[rows].var(axis=1, dtype=float) for rows in _split_hops(indices)])
    if not (level := estimate_loud_energy(energies[is_speech[indices]])):
        raise NoSpeechError("no speech: speech_regions contains only silence")
    # Digital silence around a recording is padding, which must not change the result.
    first, last = np.flatnonzero(energies > 1e-8 * level)[[0, -1]]
    for rows in _split_hops(indices[first : last + 1]):
        window = hops[rows].ravel()
        window = (window - window.mean()) * (_TARGET_RMS / math.sqrt(level))
        yield Window(window, sample_rate, is_speech[rows])


def _split_hops(indices: Array) -> list[Array]:
    return np.array_split(indices, math.ceil(len(indices) / MAX_WINDOW_HOPS))
