"""Speech regions: sorted, disjoint start and end times in seconds, of shape (n_regions, 2)."""

import numpy as np

from .._base import Array


def get_full_region(samples: Array, rate: float) -> Array:
    """Return one region that covers all of `samples`."""
    return np.array([[0, len(samples) / rate]])


def sum_durations(regions: Array) -> float:
    """Return the total duration of `regions`."""
    return float(np.sum(regions[:, 1] - regions[:, 0]))


def extract_regions(samples: Array, rate: float, regions: Array) -> Array:
    """Return the samples in one or more `regions`, concatenated.

    Parameters
    ----------
    samples : ndarray of shape (n_samples,)
        The waveform.
    rate : float
        Its sample rate, in Hz.
    regions : ndarray of shape (n_regions, 2)
        The start and end of each span, in seconds.

    Returns
    -------
    speech : ndarray of shape (n_selected,)
        A view of `samples` if there is one region.

    Examples
    --------
    >>> extract_regions(np.arange(8), 2, np.array([[0, 1], [3, 4]])).tolist()
    [0, 1, 6, 7]
    """
    parts = [samples[start:end] for start, end in np.rint(regions * rate).astype(int).tolist()]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def crop_regions(regions: Array, offset: float, duration: float) -> Array:
    """Return the `duration` seconds of `regions` that follow their first `offset` seconds."""
    lengths = regions[:, 1] - regions[:, 0]
    preceding = (np.cumsum(lengths) - lengths)[:, None]
    bounds = np.clip(np.array([offset, offset + duration]) - preceding, 0, lengths[:, None])
    cropped: Array = (regions[:, :1] + bounds)[bounds[:, 1] > bounds[:, 0]]
    return cropped
