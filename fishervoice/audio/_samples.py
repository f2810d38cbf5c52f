"""Conversions of sample arrays: to float32, to one channel and to another rate."""

import math
from fractions import Fraction

import numpy as np
import soxr

from .._base import Array, UnreadableAudioError
from ._clip import MAX_RATE

# In samples at the lower of the two rates; soxr's filter is shorter.
_FILTER_HALF_LENGTH = 256


def as_float(block: Array) -> Array:
    """Return samples as finite float32, with integers scaled to [-1, 1)."""
    if block.dtype.kind == "f":
        with np.errstate(over="ignore"):
            block = block.astype(np.float32, copy=False)
        if not np.isfinite(block).all():
            raise UnreadableAudioError("it holds NaN or infinite samples")
        return block
    # No recorder writes 64-bit integers: those are 16-bit samples that went through a list.
    bits = 8 * block.itemsize if block.itemsize < 8 else 16
    scaled: Array = block.astype(np.float32)
    scaled *= 2.0 ** (1 - bits)
    if block.dtype.kind == "u":
        scaled -= 1
    return scaled


def mix_channels(block: Array) -> Array:
    """Average the channels, inverting those that would cancel each other."""
    channels = block.shape[1]
    if channels == 1:
        return block[:, 0]
    probe = block[:: max(1, len(block) // 2048)].astype(np.float64)
    probe -= probe.mean(axis=0)
    covariance = probe.T @ probe
    loudest = covariance.diagonal().argmax()
    opposed = covariance[loudest] < -0.5 * np.sqrt(covariance.diagonal() * covariance.max())
    # Keeping the first channel's sign gives every block the same polarity.
    mixed: Array = block @ (np.where(opposed == opposed[0], 1, -1) / channels).astype(np.float32)
    return mixed


def compute_padding(rate: float, new_rate: float) -> tuple[Fraction, int]:
    """Return ``new_rate / rate``, and how many of its denominators cover soxr's filter.

    soxr pads both ends with zeros, which would turn a DC offset into two clicks. Repeating the
    first and last samples prevents that, and doing so for whole periods keeps the output's phase.
    """
    ratio = Fraction(float(new_rate / rate)).limit_denominator(MAX_RATE)
    return ratio, math.ceil(_FILTER_HALF_LENGTH / min(ratio.numerator, ratio.denominator))


def resample(samples: Array, rate: float, new_rate: float) -> Array:
    """Return `samples` at `new_rate`. An offset in the input is the same offset in the output."""
    if rate == new_rate:
        return samples
    ratio, period_count = compute_padding(rate, new_rate)
    edges = [edge.repeat(period_count * ratio.denominator) for edge in (samples[:1], samples[-1:])]
    resampled: Array = soxr.resample(np.concatenate([edges[0], samples, edges[1]]), rate, new_rate)
    return resampled[period_count * ratio.numerator : -period_count * ratio.numerator]
