"""The languages of a recording, and of each of its windows."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from .._base import Array
from ..calibration import BackEnd, DecisionRule, apply_selections, pool_log_likelihoods
from ._hmm import estimate_draw_probabilities, run_forward_backward

# The prior number of turns in languages that the recording has not yet shown.
_CONCENTRATION = 0.3
_LIKELIHOOD_SCALE = 1.0
_ITERATION_COUNT = 5


class ScoredWindows(NamedTuple):
    """Windows' `spans` and speech `durations` in seconds, and calibrated `log_likelihoods`."""

    spans: Array
    durations: Array
    log_likelihoods: Array

    def measure_pauses(self) -> Array:
        """Return the seconds between consecutive windows, of shape (n_windows - 1,)."""
        pauses: Array = np.round(self.spans[1:, 0] - self.spans[:-1, 1], 3)
        return pauses


def label_windows(
    windows: ScoredWindows, back_end: BackEnd, rule: DecisionRule, turn_duration: float | None
) -> tuple[Array, Array]:
    """Return each window's column in `rule`, and the probability that it is correct.

    Expectation-maximization estimates the languages' proportions and, without a `turn_duration`,
    the switching rates. It would give a consistent error, such as an accent, its own language. So
    each language's windows are pooled: they are renamed as the likeliest language, or given to
    the other languages if they do not outweigh the prior against one more.
    """
    log_likelihoods = apply_selections(back_end, windows.log_likelihoods) * _LIKELIHOOD_SCALE
    intervals, is_pause = np.diff(windows.spans.mean(axis=1)), windows.measure_pauses() > 0

    def estimate_switching(draws: Array) -> Array:
        if turn_duration is None:
            return estimate_draw_probabilities(draws, intervals, is_pause)
        probabilities: Array = -np.expm1(-intervals / turn_duration)
        return probabilities

    def identify_states(states: Array) -> Array:
        pooled = pool_log_likelihoods(windows.log_likelihoods, windows.durations, states.T)
        return rule.compute_posteriors(apply_selections(back_end, pooled))

    counts, switching = rule.priors, estimate_switching(np.full(len(intervals), 0.5))
    while True:
        columns = np.flatnonzero(counts)
        for _ in range(_ITERATION_COUNT):
            states, draws = run_forward_backward(
                log_likelihoods[:, columns], switching, counts[columns]
            )
            counts = np.bincount(columns, draws.sum(axis=0), len(counts))
            switching = estimate_switching(draws[1:].sum(axis=1))
        is_used = np.isin(np.arange(len(columns)), states.argmax(axis=1))
        columns, states = columns[is_used], states[:, is_used]
        names = identify_states(states).argmax(axis=1)
        merged = np.bincount(names, counts[columns], len(counts))
        odds = np.full(len(counts), np.inf)
        if np.count_nonzero(merged) == len(columns) > 1:
            odds[names] = _compute_presence_odds(
                log_likelihoods[:, names], windows.durations, states, merged[names]
            ) + np.log(_CONCENTRATION * rule.priors[names])
        if odds.min() < 0:
            merged[odds.argmin()] = 0
        is_converged = np.count_nonzero(merged) == len(is_used)
        counts = merged
        if is_converged:
            break

    columns = np.flatnonzero(counts)
    states = run_forward_backward(log_likelihoods[:, columns], switching, counts[columns]).states
    path = columns[states.argmax(axis=1)]
    # Here any language may occur, so a window that fits none of the recording's is uncertain.
    weights = counts + _CONCENTRATION * rule.priors
    posteriors = run_forward_backward(log_likelihoods, switching, weights).states
    probabilities = posteriors[:, columns] @ identify_states(states)
    return path, probabilities[np.arange(len(path)), path] * expit(odds[path])


def _compute_presence_odds(
    log_likelihoods: Array, durations: Array, states: Array, counts: Array
) -> Array:
    """Return each state's log odds that its windows are in its language, not in another state's.

    `log_likelihoods` and `states` have the shape (n_windows, n_states).
    """
    rival_counts = counts * (1 - np.eye(len(counts)))
    totals = rival_counts.sum(axis=1)
    rivals = [logsumexp(log_likelihoods, axis=1, b=row / row.sum()) for row in rival_counts]
    pooled = pool_log_likelihoods(log_likelihoods - np.transpose(rivals), durations, states.T)
    odds: Array = pooled.diagonal() + np.log(counts / totals)
    return odds
