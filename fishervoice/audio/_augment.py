"""Augmentations of a waveform, for training and calibration."""

from functools import cache
from typing import NamedTuple

import numpy as np
lazy from scipy.signal import butter, sosfilt

from .._base import Array
from ._noise import add_random_noise
from ._regions import crop_regions, extract_regions, get_full_region, sum_durations
from ._samples import resample

# A longer variant adds no variety, only time and memory.
MAX_VARIANT_DURATION = 120
DEFAULT_SPEEDS = 0.87, 1.15  # far enough apart to resemble other speakers


class Augmentation(NamedTuple):
    """How a variant differs from its clip; ``Augmentation()`` is the clip itself.

    An excerpt has `excerpt_duration` seconds of speech, at an `excerpt_position` in [0, 1].
    """

    speed: float = 1.0
    telephone: bool = False
    excerpt_duration: float | None = None
    excerpt_position: float = 0.5
    noise_probability: float = 0.0


@cache
def _design_telephone_filter() -> Array:
    sections: Array = butter(6, (300, 3400), "bandpass", fs=8000, output="sos").astype(np.float32)
    return sections


def simulate_telephone(samples: Array, rate: float) -> Array:
    """Pass `samples` through a telephone line: 300-3400 Hz, then 8-bit μ-law at 8 kHz."""
    narrowband = resample(samples, rate, 8000).copy()
    # A faint tone keeps the filter's state out of the slow denormal range in digital silence.
    narrowband[::4] += 1e-18
    filtered = sosfilt(_design_telephone_filter(), narrowband)
    magnitudes = np.abs(filtered)
    step = np.float32(np.log(256) / 127)
    codes = np.rint(np.log1p(magnitudes * (255 / magnitudes.max())) / step)
    return resample(np.copysign(np.expm1(codes * step) / 255, filtered), 8000, rate)


def augment_waveform(
    samples: Array, rate: float, regions: Array, augmentation: Augmentation
) -> tuple[Array, Array]:
    """Return the samples and speech regions of the variant that `augmentation` describes."""
    if augmentation == Augmentation():
        return samples, regions
    duration = augmentation.excerpt_duration or MAX_VARIANT_DURATION
    if len(samples) > duration * rate:
        offset = max(0, sum_durations(regions) - duration) * augmentation.excerpt_position
        samples = extract_regions(samples, rate, crop_regions(regions, offset, duration))
        regions = get_full_region(samples, rate)
    samples = resample(samples, rate * augmentation.speed, rate)
    if augmentation.noise_probability:
        samples = add_random_noise(samples, rate, augmentation.noise_probability)
    if augmentation.telephone:
        samples = simulate_telephone(samples, rate)
    return samples, regions / augmentation.speed
