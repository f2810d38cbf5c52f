"""Scoring only as many windows of a long recording as its language needs."""

from collections.abc import Iterable

import numpy as np
from scipy.special import logsumexp

from .._base import Array
from ..calibration import (
    BackEnd,
    ClipScores,
    DecisionRule,
    apply_selections,
    calibrate_windows,
    is_settled,
    pool_log_likelihoods,
)

WINDOW_DURATION = 5  # shorter windows pool to too low a confidence, and so stop no sooner
# The prior probability that a window is not in the recording's main language.
_OUTLIER_PROBABILITY = 0.01


def pool_until_settled(
    back_end: BackEnd, rule: DecisionRule, windows: Iterable[ClipScores]
) -> Array:
    """Return the recording's log-likelihoods, of shape (1, n_languages + 1).

    It reads `windows`, of one row each, until the pooled label is settled and is also the label
    of two or more of them, which form a majority.
    """
    rows, durations, votes = [], np.empty(0), []
    for scores in windows:
        row = calibrate_windows(back_end, scores)
        selected = apply_selections(back_end, row)
        # Without a floor, one window in another language could outweigh all the others.
        floor = logsumexp(selected, b=_OUTLIER_PROBABILITY * rule.priors)
        rows.append(np.logaddexp(row, floor))
        durations = np.append(durations, scores.durations)
        votes.append(rule.compute_posteriors(selected).argmax())
        pooled = apply_selections(back_end, pool_log_likelihoods(np.vstack(rows), durations))
        posteriors = rule.compute_posteriors(pooled)
        has_majority = votes.count(posteriors.argmax()) > max(1, len(votes) / 2)
        if has_majority and is_settled(posteriors.max(), durations.sum()):
            break
    return pooled
