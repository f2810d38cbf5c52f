"""Log-mel features that depend on neither the gain nor a DC offset."""

import math

import numpy as np
import scipy.fft

from .._base import Array

DETECTOR_SAMPLE_RATE = 8000
FRAME_RATE = 40
HOP_LENGTH = DETECTOR_SAMPLE_RATE // FRAME_RATE
N_FEATURES = 48
_WINDOW_LENGTH = 256
_LEVEL_RADIUS = 8  # frames on each side that define the local level
_MAGNITUDE_FLOOR = 1e-4
_ROUNDING_ERROR = 16 * np.finfo(np.float32).eps
_TINY = 1e-32  # prevents 0 / 0 in digital silence


def _make_filterbank() -> Array:
    """Return the weights of the mel bands and, last, of their sum: `(n_bins, N_FEATURES)`."""
    frequencies = np.fft.rfftfreq(_WINDOW_LENGTH, 1 / DETECTOR_SAMPLE_RATE)
    edges = np.geomspace(700 + 60, 700 + 3800, N_FEATURES + 1) - 700
    bands = [np.interp(frequencies, edges[i : i + 3], [0, 1, 0]) for i in range(N_FEATURES - 1)]
    return np.column_stack([*bands, np.sum(bands, axis=0)]).astype(np.float32)


_FILTERBANK = _make_filterbank()
_WINDOW = np.hanning(_WINDOW_LENGTH).astype(np.float32)


def sum_windows(values: Array, radius: int) -> Array:
    """Return the sum of the values within `radius` of each index, with zeros beyond both ends."""
    return np.correlate(values, np.ones(2 * radius + 1, np.float32), "full")[radius:-radius]


def compute_features(samples: Array) -> Array:
    """Return `(n_frames, N_FEATURES)` features of float32 samples at `DETECTOR_SAMPLE_RATE`.

    Each band's log magnitude is relative to the frame's level, and that level (the last column) is
    relative to the local level. `n_frames` is even, and the frames cover every sample.
    """
    n_frames = 2 * math.ceil(len(samples) / (2 * HOP_LENGTH))
    overlap = _WINDOW_LENGTH - HOP_LENGTH
    padded = np.zeros(n_frames * HOP_LENGTH + overlap, np.float32)
    # The first difference turns a constant into zeros, apart from a resampler's rounding.
    differences = padded[overlap // 2 + 1 :][: len(samples) - 1]
    np.subtract(samples[1:], samples[:-1], out=differences)
    differences[np.abs(differences) < _ROUNDING_ERROR * np.abs(samples[1:])] = 0
    frames = np.ndarray((n_frames, _WINDOW_LENGTH), np.float32, padded, 0, (4 * HOP_LENGTH, 4))
    bands = np.abs(scipy.fft.rfft(frames * _WINDOW)) @ _FILTERBANK
    local_level = sum_windows(bands[:, -1], _LEVEL_RADIUS) + _TINY
    frame_level = bands[:, -1] + _MAGNITUDE_FLOOR / (2 * _LEVEL_RADIUS + 1) * local_level
    bands /= frame_level[:, None]
    bands[:, -1] = frame_level / local_level
    bands += _MAGNITUDE_FLOOR
    features: Array = np.log(bands, out=bands)
    return features
