"""Evidence over time: how calibrated windows combine, and when they suffice."""

import numpy as np

from .._base import Array
from ._back_end import BackEnd
from ._scores import ClipScores
from ._step import HALF_WEIGHT_DURATION

# Seconds of speech from which a test may spend the whole error rate.
_FULL_TEST_DURATION = 4


def calibrate_windows(back_end: BackEnd, scores: ClipScores) -> Array:
    """Return each window's log-likelihoods, for its own duration and before any selection.

    A selection mixes the languages that it omits. Mixed before pooling, each window could be
    explained by another of them.
    """
    return back_end.transform(*scores, select=False)


def apply_selections(back_end: BackEnd, log_likelihoods: Array) -> Array:
    """Return rows from `calibrate_windows`, pooled or not, as a `DecisionRule` takes them."""
    for selection in back_end.get_selections():
        log_likelihoods = selection.transform(log_likelihoods, np.empty(0))
    return log_likelihoods


def pool_log_likelihoods(
    log_likelihoods: Array, durations: Array, memberships: Array | None = None
) -> Array:
    """Combine windows of one language, each calibrated for its own duration.

    A window's error has one part that averages out and one, from its speaker and channel, that
    the windows share. The precision of ``d`` seconds is then proportional to ``d / (d + h)``, and
    window ``i`` of ``D`` seconds in all has the weight ``(d_i + h) / (D + h)``. So one window is
    unchanged, confidence is bounded, and pooled rows can be pooled again.

    Parameters
    ----------
    log_likelihoods : ndarray of shape (n_windows, n_columns)
        From `calibrate_windows`.
    durations : ndarray of shape (n_windows,)
        Each window's seconds of speech.
    memberships : ndarray of shape (n_groups, n_windows), optional
        The probability that each window is in each group. By default all form one group.

    Returns
    -------
    pooled : ndarray of shape (n_groups, n_columns)
        Each group's log-likelihoods.
    """
    if memberships is None:
        memberships = np.ones((1, len(durations)))
    weights = memberships * (durations + HALF_WEIGHT_DURATION)
    totals = memberships @ durations + HALF_WEIGHT_DURATION
    pooled: Array = weights @ log_likelihoods / totals[:, None]
    return pooled


def is_settled(probability: float, duration: float, min_probability: float = 0.95) -> bool:
    """Return whether to stop at a label with `probability`, after `duration` seconds of speech.

    Each test of growing evidence is another chance of a false alarm, so an early one may spend
    only a fraction of the error rate ``1 - min_probability``, in proportion to its `duration`.
    """
    return bool(1 - probability <= (1 - min_probability) * min(duration / _FULL_TEST_DURATION, 1))
