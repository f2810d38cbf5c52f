"""The MFCC kernel. A convention changes only its matrices and how a frame begins."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import python_speech_features
import scipy.fft

from .._base import Array

_BLOCK_BYTES = 2**18  # a block's frames and spectra then stay in the processor's cache
_LIFTER = 22
_RELATIVE_FLOOR = np.float32(1e-4)  # below it, a band holds only what a codec or padding left
_TINY = np.float32(np.finfo(float).eps)


class Analysis(NamedTuple):
    """The settings of the kernel, with `window` and `hop` in samples."""

    htk: bool
    rate: int
    window: int
    hop: int
    band: tuple[float, float]
    n_filters: int
    n_cepstra: int
    preemphasis: float
    power: bool
    energy: str
    compression: float


def _build_htk_filters(analysis: Analysis, n_fft: int) -> Array:
    """Return unit-peak triangles that are linear in mel, of shape (n_filters, n_bins)."""
    mels = np.log1p(np.fft.rfftfreq(n_fft, 1 / analysis.rate) / 700)
    low, high = np.log1p(np.array(analysis.band) / 700)
    centres, width = np.linspace(low, high, analysis.n_filters + 2, retstep=True)
    peaks: Array = centres[1:-1, None]
    distances: Array = np.abs(mels - peaks) / width
    filters: Array = np.maximum(0, 1 - distances)
    filters[:, : int(analysis.band[0] * n_fft / analysis.rate + 1.5)] = 0  # HTK's first bin
    filters[:, -1] = 0
    return filters


@lru_cache(maxsize=32)
def _build_matrices(analysis: Analysis) -> tuple[Array, Array, Array]:
    """Return a block of windows, the map from spectra to bands, and that from logs to cepstra.

    Two more columns follow the bands: the whole spectrum's sum, and the bands' sum.
    """
    n_fft = 1 << (analysis.window - 1).bit_length()
    n_filters = analysis.n_filters
    cosines = scipy.fft.dct(np.eye(n_filters), norm="ortho")[:, : analysis.n_cepstra]
    cosines = np.vstack(
        [python_speech_features.lifter(cosines, _LIFTER), np.zeros((2, len(cosines.T)))]
    )
    if analysis.htk:
        filters = _build_htk_filters(analysis, n_fft)
        cosines[:, 0] *= math.sqrt(2)
    else:
        filters = python_speech_features.get_filterbanks(
            n_filters, n_fft, analysis.rate, *analysis.band
        )
    if analysis.energy != "c0":
        cosines[:, 0] = np.arange(n_filters + 2) == n_filters
    bands = np.vstack([filters, np.ones(n_fft // 2 + 1), filters.sum(axis=0)]).T
    if analysis.htk:
        cosines = np.roll(cosines, -1, axis=1)  # HTK's order is c1 ... c12, E
    else:
        bands /= n_fft
    # Copying frames and multiplying whole blocks is twice as fast as multiplying row by row.
    windows: Array = np.zeros((max(1, _BLOCK_BYTES // (4 * n_fft)), n_fft))
    windows[:, : analysis.window] = np.hamming(analysis.window)
    windows, bands, cosines = (
        np.ascontiguousarray(matrix, np.float32) for matrix in (windows, bands, cosines)
    )
    return windows, bands, cosines


def _view_frames(signal: Array, count: int, analysis: Analysis) -> Array:
    """View a contiguous signal as `count` overlapping frames."""
    return np.ndarray((count, analysis.window), np.float32, signal, 0, (4 * analysis.hop, 4))


def compute_cepstra(
    samples: Array, analysis: Analysis, *, normalize_level: bool
) -> tuple[Array, Array]:
    """Return the cepstra, of shape (n_frames, n_cepstra), and each frame's power in the band.

    With `normalize_level`, the waveform's DC offset is removed and its peak is scaled to 1.
    """
    windows, bands, cosines = _build_matrices(analysis)
    size, hop, htk = analysis.window, analysis.hop, analysis.htk
    # python_speech_features pads a last, partial frame; HTK leaves it out.
    n_frames = 1 + max(0, len(samples) - size + (0 if htk else hop - 1)) // hop
    gain, offset = 32768.0 if htk else 1.0, 0.0
    if normalize_level:
        offset = float(np.einsum("i->", samples[: 2**22])) / min(len(samples), 2**22)
        gain /= max(float(samples.max()) - offset, offset - float(samples.min()), 1e-12)
    emphasis = np.float32(analysis.preemphasis)

    step = min(n_frames, len(windows))
    padded = np.zeros((step, windows.shape[1]), np.float32)
    energies = np.empty((n_frames, bands.shape[1]), np.float32)
    # `centred` begins one sample early, for the pre-emphasis.
    centred = np.zeros((step - 1) * hop + size + 1, np.float32)
    signal = np.empty(len(centred) - 1, np.float32)
    raw_frames, emphasised_frames = (
        _view_frames(centred[1:], step, analysis),
        _view_frames(signal, step, analysis),
    )
    for first in range(0, n_frames, step):
        count, start = min(step, n_frames - first), first * hop
        raw = samples[start : start + len(signal)]
        centred[0] = samples[start - 1] - offset if start else 0
        np.subtract(raw, np.float32(offset), out=centred[1 : 1 + len(raw)])
        np.multiply(centred[:-1], -emphasis, out=signal)
        signal += centred[1:]
        signal[len(raw) :] = 0
        frames = padded[:count]
        frames[:, :size] = emphasised_frames[:count]
        if htk:
            np.multiply(raw_frames[:count, 0], 1 - emphasis, out=frames[:, 0])
        frames *= windows[:count]
        spectra = np.abs(scipy.fft.rfft(frames))
        if analysis.power:
            np.square(spectra, out=spectra)
        block = energies[first : first + count]
        np.matmul(spectra, bands, out=block)
        if htk:
            block[:, -2] = (raw_frames[:count, None] @ raw_frames[:count, :, None])[:, 0, 0]

    energies *= np.float32(gain**2 if analysis.power else gain)
    if htk and not analysis.power:  # HTK's energy is always a sum of squares
        energies[:, -2] *= np.float32(gain)
    power = energies[:, -1] ** (1 if analysis.power else 2)
    np.maximum(energies, 1 if htk else _TINY, out=energies)
    if analysis.compression:
        # Unlike a logarithm's, a power's channel gain is not an offset that centring removes.
        energies[:, :-2] /= energies[:, :-2].mean(axis=0)
        energies[:, :-2] += _RELATIVE_FLOOR
    np.log(energies, out=energies)
    if exponent := np.float32(analysis.compression):
        energies[:, :-2] = (np.exp(exponent * energies[:, :-2]) - 1) / exponent
    if analysis.energy == "normalized":
        max_energy = energies[:, -2].max()
        energies[:, -2] = 1 - 0.1 * np.minimum(max_energy - energies[:, -2], 5 * math.log(10))
    return energies @ cosines, power
