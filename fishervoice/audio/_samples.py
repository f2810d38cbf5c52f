"""Conversions of sample arrays: to float32, to one channel and to another rate."""

import numpy as np
import soxr

from .._base import Array, UnreadableAudioError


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


def measure_dc_offset(samples: Array) -> float:
    """Return the DC offset, if it is so large that the first samples never cross zero.

    A resampler pads both ends with zeros, and would turn an offset into two clicks.
    """
    head = samples[:512]
    return float(head.mean(dtype=float)) if len(head) and not head.min() <= 0 <= head.max() else 0.0


def resample(samples: Array, rate: float, new_rate: float) -> Array:
    """Return `samples` at `new_rate`."""
    if rate == new_rate:
        return samples
    offset = measure_dc_offset(samples)
    resampled: Array = soxr.resample(samples - offset if offset else samples, rate, new_rate)
    return resampled + offset if offset else resampled
