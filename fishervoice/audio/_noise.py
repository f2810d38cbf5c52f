"""Generated noise and reverberation, for training variants."""

import zlib
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import scipy.fft

from .._base import Array

type _Generator = Callable[[float, np.random.Generator], Array]

_BANK_SIZE = 64  # generated once for each rate, since synthesis costs more than feature extraction
_BANK_DURATION = 4
_SNR_RANGE = 5, 20  # dB
_BABBLE_SPEAKERS = 4


def _generate_coloured_noise(rate: float, rng: np.random.Generator) -> Array:
    """Return noise with a random spectral slope and ripple, and a random level over time."""
    n_samples = scipy.fft.next_fast_len(round(_BANK_DURATION * rate))
    frequencies = np.maximum(np.fft.rfftfreq(n_samples, 1 / rate), 100)
    ripple = np.interp(np.log2(frequencies), np.arange(6, 14), rng.normal(0, 0.7, 8))
    magnitudes = frequencies ** -rng.uniform(0, 1.2) * np.exp(ripple)
    noise = np.fft.irfft(magnitudes * np.exp(2j * np.pi * rng.random(len(magnitudes))), n_samples)
    levels = rng.normal(0, rng.uniform(0, 1.5), rng.integers(4, 32))
    envelope = np.exp(np.interp(np.linspace(0, len(levels), n_samples), range(len(levels)), levels))
    modulated: Array = noise * envelope
    return modulated


def _generate_chords(rate: float, rng: np.random.Generator) -> Array:
    """Return a sequence of decaying four-note chords with random harmonics."""
    n_samples, harmonics = scipy.fft.next_fast_len(round(rate)), np.arange(1, 13)
    slope, decay, duration = rng.uniform([0.5, 0, 0.2], [2, 6, 1])
    times = np.arange(round(duration * rate)) / rate
    chords = []
    for _ in range(round(_BANK_DURATION / duration)):
        frequencies = np.outer(55 * 2 ** (rng.integers(48, size=4) / 12), harmonics)
        amplitudes = harmonics**-slope * (rng.normal(size=(*frequencies.shape, 2)) @ [1, 1j])
        is_below_nyquist = frequencies < rate / 2
        spectrum = np.zeros(n_samples // 2 + 1, complex)
        bins = (frequencies[is_below_nyquist] * n_samples / rate).astype(int)
        spectrum[bins] = amplitudes[is_below_nyquist]
        chords.append(np.fft.irfft(spectrum, n_samples)[: len(times)] * np.exp(-decay * times))
    return np.concatenate(chords)


@lru_cache(maxsize=4 * _BANK_SIZE)
def _get_bank_entry(generate: _Generator, rate: float, index: int) -> Array:
    return generate(rate, np.random.default_rng(index)).astype(np.float32)


def _loop_from_random_offset(sound: Array, n_samples: int, rng: np.random.Generator) -> Array:
    return np.resize(np.roll(sound, rng.integers(len(sound))), n_samples)


def _mix_noise(samples: Array, noise: Array, rng: np.random.Generator) -> Array:
    gain = samples.std() / (noise.std() or 1) * 10 ** (-rng.uniform(*_SNR_RANGE) / 20)
    mixture: Array = samples + np.float32(gain) * noise
    return mixture


def _add_generated(
    generate: _Generator, samples: Array, rate: float, rng: np.random.Generator
) -> Array:
    sound = _get_bank_entry(generate, rate, int(rng.integers(_BANK_SIZE)))
    return _mix_noise(samples, _loop_from_random_offset(sound, len(samples), rng), rng)


def _add_babble(samples: Array, rate: float, rng: np.random.Generator) -> Array:
    """Mix in reversed, shifted copies of the clip, which need no other clip to be decoded."""
    speakers = [
        _loop_from_random_offset(samples[::-1], len(samples), rng) for _ in range(_BABBLE_SPEAKERS)
    ]
    return _mix_noise(samples, np.sum(speakers, axis=0), rng)


def _add_reverberation(samples: Array, rate: float, rng: np.random.Generator) -> Array:
    """Convolve `samples` with a direct path and a tail that decays by 60 dB in 0.2 to 0.7 s."""
    n_taps = round(rng.uniform(0.2, 0.7) * rate)
    response = rng.standard_normal(n_taps, np.float32) * np.logspace(
        0, -3, n_taps, dtype=np.float32
    )
    response *= 10 ** (-rng.uniform(0, 10) / 20) / np.linalg.norm(response)
    response[0] = 1
    n_fft = scipy.fft.next_fast_len(len(samples) + n_taps, real=True)
    spectrum = scipy.fft.rfft(samples, n_fft) * scipy.fft.rfft(response, n_fft)
    reverberant: Array = scipy.fft.irfft(spectrum, n_fft)[: len(samples)]
    return reverberant


_DEGRADATIONS: list[Callable[[Array, float, np.random.Generator], Array]] = [
    partial(_add_generated, _generate_coloured_noise),
    partial(_add_generated, _generate_chords),
    _add_babble,
    _add_reverberation,
]


def add_random_noise(samples: Array, rate: float, probability: float) -> Array:
    """With `probability`, add coloured noise, chords, babble or reverberation to `samples`."""
    # Seeded by the waveform, so that a cached variant is valid in any list of clips.
    rng = np.random.default_rng(zlib.crc32(np.packbits(samples > 0).data))
    if rng.random() >= probability:
        return samples
    return _DEGRADATIONS[rng.integers(len(_DEGRADATIONS))](samples, rate, rng)
