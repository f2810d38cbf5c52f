"""The languages of a recording, and of each of its windows."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from .._base import Array
from ..calibration import BackEnd, DecisionRule, apply_selections, pool_log_likelihoods
from ._hmm import StatePosteriors, estimate_draw_probabilities, run_forward_backward

# The prior number of turns in languages that the recording has not yet shown.
_CONCENTRATION = 0.3
_ITERATION_COUNT = 3
# Errors are scattered, so the odds of a language grow with its mean turn, in windows.
_TURN_EXPONENT, _MAX_TURN_LENGTH = 1.5, 10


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
    the switching rates. Alone, it would give a recurring error, such as an accent, a language of
    its own. So each language's windows are pooled and take the name that is likeliest for them
    all, and the least probable language is removed until each is likelier present than absent.
    """
    log_likelihoods = apply_selections(back_end, windows.log_likelihoods)
    intervals, is_pause = np.diff(windows.spans.mean(axis=1)), windows.measure_pauses() > 0

    def estimate_switching(draws: Array) -> Array:
        if turn_duration is None:
            return estimate_draw_probabilities(draws, intervals, is_pause)
        probabilities: Array = -np.expm1(-intervals / turn_duration)
        return probabilities

    def identify_states(states: Array) -> Array:
        pooled = pool_log_likelihoods(windows.log_likelihoods, windows.durations, states.T)
        return rule.compute_posteriors(apply_selections(back_end, pooled))

    # Each language's expected number of turns; 0 if it is absent.
    counts, switching = rule.priors, estimate_switching(np.full(len(intervals), 0.5))
    while True:
        columns = np.flatnonzero(counts)
        weights = counts[columns]
        for _ in range(_ITERATION_COUNT):
            fitted = run_forward_backward(log_likelihoods[:, columns], switching, weights)
            weights = fitted.draws.sum(axis=0)
            switching = estimate_switching(fitted.draws[1:].sum(axis=1))
        used = np.unique(fitted.states.argmax(axis=1))
        identities = identify_states(fitted.states[:, used])
        names = identities.argmax(axis=1)
        counts = np.bincount(names, weights[used], len(counts))
        if np.count_nonzero(counts) < len(columns):
            continue
        odds = _compute_presence_odds(
            log_likelihoods[:, names], windows.durations, fitted, rule.priors[names]
        )
        if odds.min() >= 0:
            break
        counts[names[odds.argmin()]] = 0

    # Here any language may occur, so a window that fits none of the recording's is uncertain.
    posteriors = run_forward_backward(
        log_likelihoods, switching, counts + _CONCENTRATION * rule.priors
    )
    probabilities = posteriors.states[:, names] @ identities[:, names] * expit(odds)
    path = fitted.states.argmax(axis=1)
    return names[path], probabilities[np.arange(len(path)), path]


def _compute_presence_odds(
    log_likelihoods: Array, durations: Array, posteriors: StatePosteriors, priors: Array
) -> Array:
    """Return each state's log odds that its windows are in its language, not in another state's."""
    if len(priors) == 1:
        return np.array([np.inf])
    states, counts = posteriors.states, posteriors.draws.sum(axis=0)
    rival_counts = counts * (1 - np.eye(len(counts)))
    rivals = [logsumexp(log_likelihoods, axis=1, b=row / row.sum()) for row in rival_counts]
    margins = pool_log_likelihoods(log_likelihoods - np.transpose(rivals), durations, states.T)
    turn_lengths = np.minimum(states.sum(axis=0) / counts, _MAX_TURN_LENGTH)
    prior_odds = _CONCENTRATION * priors * counts / rival_counts.sum(axis=1)
    odds: Array = margins.diagonal() + np.log(prior_odds * turn_lengths**_TURN_EXPONENT)
    return odds
