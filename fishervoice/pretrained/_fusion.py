"""Fusing scores from sources that each know only some of the languages."""

import numpy as np

from .._base import Array


def add_log_likelihoods(first: Array, second: Array) -> Array:
    """Return the sum of two (n_clips, n_languages) matrices, whose missing entries are NaN.

    A language that only one source knows keeps that source's odds against those that both know.
    """
    both = first + second
    return np.asarray(np.fmax(fill_missing(both, first), fill_missing(both, second)))


def fill_missing(scores: Array, source: Array) -> Array:
    """Fill the NaNs of `scores`, with the odds in `source` against the languages that both have."""
    shared = 0 * (scores + source)
    shift = _sum_likelihoods(scores + shared) - _sum_likelihoods(source + shared)
    return np.where(np.isnan(scores), source + shift, scores)


def interpolate_weights(knots: Array, weights: Array, durations: Array) -> Array:
    """Return each source's weight, (n_sources, n_clips, 1), from its `weights` at `knots` seconds.

    Below the first knot the weights fall to 0, and past the last they are constant.
    """
    rows = [np.interp(np.log(durations), np.log(knots), row) for row in weights]
    scaled: Array = np.array(rows) * np.minimum(durations / knots[0], 1)
    return scaled[:, :, None]


def _sum_likelihoods(log_likelihoods: Array) -> Array:
    peaks = np.nanmax(log_likelihoods, axis=1, keepdims=True)
    totals: Array = np.nansum(np.exp(log_likelihoods - peaks), axis=1, keepdims=True)
    return np.asarray(peaks + np.log(totals))
