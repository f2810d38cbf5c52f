"""Whisper's log-mel spectrogram."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._base import Array
from ...audio import HOP_DURATION
from .._windows import SAMPLE_RATE

_FFT_SIZE = 400


def compute_log_mel(samples: Array, sample_rate: float, n_bands: int) -> Array:
    """Return Whisper's input as float32 of shape (n_hops, n_bands).

    The window lasts 25 ms at any `sample_rate`, so the bins are those of 16 kHz without resampling.
    """
    fft_size = round(_FFT_SIZE * sample_rate / SAMPLE_RATE)
    hop_size = round(HOP_DURATION * sample_rate)
    padded = np.pad(samples, fft_size // 2, mode="reflect")
    frames = sliding_window_view(padded, fft_size)[::hop_size][: len(samples) // hop_size]
    window = np.hanning(fft_size + 1)[:-1] * (_FFT_SIZE / fft_size)
    # Resamplers differ near the Nyquist frequency, which would reveal a clip's original rate.
    n_bins = int(0.46 * fft_size) + 1 if sample_rate < SAMPLE_RATE else _FFT_SIZE // 2 + 1
    spectra = np.fft.rfft(frames * window)[:, :n_bins]
    powers = (spectra.real**2 + spectra.imag**2).astype(np.float32)
    log_mel = np.log10(np.maximum(powers @ _make_mel_filters(n_bands)[:n_bins], 1e-10))
    scaled: Array = (np.maximum(log_mel, log_mel.max() - 8) + 4) / 4
    return scaled


@cache
def _make_mel_filters(n_bands: int) -> Array:
    """Return Slaney's unit-area triangular filters, of shape (n_bins, n_bands)."""
    # The scale is linear up to 1 kHz, which is mel 15, and then multiplies by 6.4 every 27 mels.
    mels = np.linspace(0, 15 + 27 * np.log(SAMPLE_RATE / 2000) / np.log(6.4), n_bands + 2)
    edges = 1000 * np.where(mels < 15, mels / 15, 6.4 ** ((mels - 15) / 27))
    frequencies = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
    filters = [
        np.interp(frequencies, corners, [0, 2 / (corners[2] - corners[0]), 0])
        for corners in sliding_window_view(edges, 3)
    ]
    return np.stack(filters, axis=1).astype(np.float32)
