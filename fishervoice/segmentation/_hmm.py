"""A hidden Markov model of the languages of a recording's windows.

At each window the language either persists or is drawn anew, perhaps as the same one.
"""

from typing import NamedTuple

import numpy as np

from .._base import Array

# The prior of a switching rate is one draw in this many seconds.
_PRIOR_TURN_DURATION = 4
_MIN_DRAW_PROBABILITY = 1e-12


class StatePosteriors(NamedTuple):
    """The probability that each window is in each state, and that it `draws` that state anew."""

    states: Array
    draws: Array


def run_forward_backward(
    log_likelihoods: Array, draw_probabilities: Array, weights: Array
) -> StatePosteriors:
    """Return posteriors of the shape of `log_likelihoods`, (n_windows, n_states).

    A draw has the states' `weights`, in any unit. The first window always draws.
    """
    weights = weights / weights.sum()
    possible = np.where(weights > 0, log_likelihoods, -np.inf)
    likelihoods = np.exp(possible - possible.max(axis=1, keepdims=True))
    probabilities = np.append(1, np.maximum(draw_probabilities, _MIN_DRAW_PROBABILITY))[:, None]
    drawn, persisted = probabilities * weights * likelihoods, (1 - probabilities) * likelihoods
    forward, backward = np.zeros_like(likelihoods), np.ones_like(likelihoods)
    totals = np.empty((len(likelihoods), 1))
    for index in range(len(likelihoods)):
        joint = drawn[index] + persisted[index] * forward[index - 1]
        totals[index] = total = joint.sum()
        forward[index] = joint / total
    drawn, persisted = drawn / totals, persisted / totals
    for index in range(len(likelihoods) - 1, 0, -1):
        backward[index - 1] = drawn[index] @ backward[index] + persisted[index] * backward[index]
    return StatePosteriors(forward * backward, drawn * backward)


def estimate_draw_probabilities(draws: Array, intervals: Array, is_pause: Array) -> Array:
    """Return each boundary's probability of a draw, given its expected number of `draws`.

    All arrays have the shape (n_windows - 1,). `intervals` are the seconds between windows.
    Pauses and cuts inside speech each have their own rate, since most changes are at pauses.
    """
    counts = np.bincount(is_pause, draws, 2) + 1
    # On average, a draw ends the wait for one in the middle of its interval.
    exposures = np.bincount(is_pause, intervals * (1 - draws / 2), 2) + _PRIOR_TURN_DURATION
    probabilities: Array = -np.expm1(-intervals * (counts / exposures)[is_pause.astype(int)])
    return probabilities
