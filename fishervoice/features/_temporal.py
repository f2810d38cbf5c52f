"""Operations along time, on float32 arrays of shape (n_frames, n_features)."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri
lazy from scipy.signal import lfilter

from .._base import Array

_RASTA_POLE = 0.98


def _repeat_edges(frames: Array, before: int, after: int) -> Array:
    padded = np.empty((before + len(frames) + after, frames.shape[1]), frames.dtype)
    padded[:before] = frames[0]
    padded[before : before + len(frames)] = frames
    padded[before + len(frames) :] = frames[-1]
    return padded


def compute_deltas(frames: Array) -> Array:
    """Return the regression slope over ±2 frames, with the edges repeated."""
    padded = _repeat_edges(frames, 2, 2)
    slope: Array = padded[4:] - padded[:-4]
    slope += slope
    slope += padded[3:-1]
    slope -= padded[1:-3]
    slope *= np.float32(0.1)
    return slope


def compute_shifted_deltas(frames: Array, delay: int, shift: int, n_blocks: int) -> list[Array]:
    """Return the blocks ``c[t + i·shift + delay] - c[t + i·shift - delay]``."""
    padded = _repeat_edges(frames, delay, delay + shift * (n_blocks - 1))
    differences = padded[2 * delay :] - padded[: -2 * delay]
    return [differences[block * shift :][: len(frames)] for block in range(n_blocks)]


def apply_rasta(frames: Array) -> Array:
    """Band-pass each coefficient with ``0.1·(2z² + z - 1/z - 2/z²) / (1 - 0.98/z)``."""
    # The numerator is the delta filter, centred so that frames keep their times. The frames
    # before the first count as the mean, so the output need not recover from a step.
    slope = compute_deltas(np.vstack([np.tile(frames.mean(axis=0), (4, 1)), frames]))
    filtered: Array = lfilter([1.0], [1.0, -_RASTA_POLE], slope.T).T[4:].astype(np.float32)
    return filtered


@lru_cache(maxsize=512)
def _get_normal_scores(size: int) -> Array:
    scores: Array = ndtri((np.arange(size) + 0.5) / size).astype(np.float32)
    return scores


def _count_below(windows: Array, values: Array) -> Array:
    """Count, along axis 1 of `windows` (n_features, size, n_frames), the entries below `values`."""
    below = (windows < values[:, None]).view(np.uint8)
    counts = np.zeros(values.shape, np.intp)
    for start in range(0, below.shape[1], 255):  # sums of bytes are several times faster
        counts += below[:, start : start + 255].sum(axis=1, dtype=np.uint8)
    return counts


def warp_features(frames: Array, size: int) -> Array:
    """Replace each value by the normal quantile of its rank among the `size` frames around it.

    Near an end, the window stays inside the clip.
    """
    tracks = np.ascontiguousarray(frames.T)
    length = len(frames)
    size = min(size, length)
    ranks = np.empty(tracks.shape, np.intp)
    half, inner = size // 2, length - size + 1
    # Frames that share the first or last window are ranked by one sort of it.
    for window, part in (slice(size), slice(half)), (slice(-size, None), slice(half + inner, None)):
        for track, ordered, rank in zip(tracks, np.sort(tracks[:, window]), ranks, strict=True):
            rank[part] = ordered.searchsorted(track[part])
    windows = sliding_window_view(tracks, inner, axis=1)
    for start in range(0, inner, 4096):
        stop = min(inner, start + 4096)
        centres = slice(half + start, half + stop)
        ranks[:, centres] = _count_below(windows[:, :, start:stop], tracks[:, centres])
    warped: Array = _get_normal_scores(size)[ranks.T]
    return warped


def standardize_features(frames: Array, *, mean: bool, variance: bool) -> None:
    """Give each column zero mean, unit variance or both, in place."""
    weights = np.full(len(frames), 1 / len(frames), np.float32)
    centre = weights @ frames
    frames -= centre
    if variance:
        deviations = np.sqrt(np.einsum("ij,ij->j", frames, frames) / len(frames))
        # A constant column holds only rounding errors, which must not be amplified.
        scale = 1 / np.maximum(deviations, np.float32(1e-3))
        frames *= scale
        centre *= scale
    if not mean:
        frames += centre
