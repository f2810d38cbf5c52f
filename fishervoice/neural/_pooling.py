"""The encoder's activations, averaged over the speech regions of a waveform."""

import math

import numpy as np

from .._base import Array, NoSpeechError
from ._encoder import WhisperEncoder
from ._mel import HOP_DURATION, compute_log_mel

# Whisper accepts 30 s, but the cost of attention is quadratic in a window's length.
_MAX_WINDOW_HOPS = 1500
_CONTEXT_HOPS = 25  # encoded on each side of a speech region, but not averaged
_TARGET_RMS = 0.18  # of the loud hops, as in an ordinary recording


def pool_activations(
    encoder: WhisperEncoder,
    samples: Array,
    sample_rate: int,
    speech_regions: Array,
    first_layer: int = 1,
) -> Array:
    """Average the feed-forward activations of each layer over the speech, in one pass.

    Parameters
    ----------
    encoder : WhisperEncoder
        Its last layer is the last one averaged.
    samples : float32 ndarray of shape (n_samples,)
        The waveform, at any level.
    sample_rate : int
        Its rate in Hz.
    speech_regions : ndarray of shape (n_regions, 2)
        The start and end of each region, in seconds.
    first_layer : int, default=1
        The first layer averaged, counted from 1.

    Returns
    -------
    means : float32 ndarray of shape (n_layers, n_units)
    """
    hop_size = round(HOP_DURATION * sample_rate)
    hops = samples[: len(samples) // hop_size * hop_size].reshape(-1, hop_size)
    is_speech, is_encoded = np.zeros((2, len(hops)), bool)
    for start, end in np.rint(np.multiply(speech_regions, sample_rate / hop_size)).astype(int):
        is_speech[start:end] = True
        is_encoded[max(start - _CONTEXT_HOPS, 0) : end + _CONTEXT_HOPS] = True
    indices = np.flatnonzero(is_encoded)
    if not is_speech.any():
        raise NoSpeechError("no speech: speech_regions is empty")

    energies = np.concat([hops[rows].var(axis=1, dtype=float) for rows in _split_windows(indices)])
    level = _estimate_speech_level(energies[is_speech[indices]])
    # Digital silence around a recording is padding, which must not change the result.
    first, last = np.flatnonzero(energies > 1e-8 * level)[[0, -1]]
    indices = indices[first : last + 1]

    def sum_window(rows: Array) -> Array:
        window = hops[rows].ravel()
        window = (window - window.mean()) * (_TARGET_RMS / math.sqrt(level))
        log_mel = compute_log_mel(window, sample_rate, encoder.n_mel_bands)
        frame_weights = np.add.reduceat(is_speech[rows], range(0, len(rows), 2), dtype=np.float32)
        return encoder.sum_activations(log_mel, frame_weights, first_layer)

    means = sum(map(sum_window, _split_windows(indices))) / is_speech[indices].sum()
    return np.asarray(means, np.float32)


def _split_windows(indices: Array) -> list[Array]:
    return np.array_split(indices, math.ceil(len(indices) / _MAX_WINDOW_HOPS))


def _estimate_speech_level(energies: Array) -> float:
    """Return the energy of the loud hops, ignoring the loudest few, which may be clicks."""
    audible = np.sort(energies[energies > 1e-6 * energies.max()])
    if not len(audible):
        raise NoSpeechError("no speech: speech_regions contains only silence")
    return float(audible[-1 - max(min(len(audible) // 10, 30), len(audible) // 100)])
