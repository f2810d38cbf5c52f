"""The interface that the steps of a back end share."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import check_consistent_length

from .._base import Array, Stage

HALF_WEIGHT_DURATION = 3  # seconds of speech at which a score has half its asymptotic weight


class Trials(NamedTuple):
    """Each trial's class index (-1 if out of set), speech duration, speaker index and weight."""

    codes: Array
    durations: Array
    speakers: Array
    weights: Array

    def select_rows(self, rows: Any) -> Trials:
        """Return the trials at `rows`."""
        return Trials(*(column[rows] for column in self))


class CalibrationStep(Stage):
    """An estimator that maps scores and speech durations to scores."""

    def fit(self, scores: Any, y: Any, durations: Any, *, groups: Any = None) -> Self:
        """Fit on scores of speakers that the subsystems were not trained on.

        Parameters
        ----------
        scores : ndarray of shape (n_trials, n_scores)
            The held-out scores; for `BackEnd`, a dict with such a matrix for each subsystem.
        y : array-like of int of shape (n_trials,)
            Each trial's language, as an index from 0. `BackEnd` and `OpenSetCalibration` take -1
            for a language outside the set.
        durations : array-like of shape (n_trials,)
            Seconds of speech.
        groups : array-like of int of shape (n_trials,), optional
            Speaker indices; by default all speakers differ.

        Returns
        -------
        self : estimator
            The fitted step.
        """
        check_consistent_length(y, durations, groups)
        speakers = np.arange(len(y)) if groups is None else groups
        columns = y, durations, speakers, np.ones(len(y))
        self.fit_trials(scores, Trials(*map(np.asarray, columns)))
        return self

    def fit_trials(self, scores: Any, trials: Trials) -> Array:
        """Fit on weighted `trials`, and return the scores that the next step is trained on."""
        raise NotImplementedError


def find_max_duration(trials: Trials) -> float:
    """Return the duration past which there are too few trials to let confidence grow."""
    return float(np.quantile(trials.durations[trials.codes >= 0], 0.98))


def compute_precision(durations: Array) -> Array:
    """Return the precision of a score of that much speech: 0 for none, and 1 for endless speech."""
    precisions: Array = np.divide(durations, np.add(durations, HALF_WEIGHT_DURATION))
    return precisions


def compute_duration_basis(durations: Array, max_duration: float) -> Array:
    """Return the weights of the short-clip and long-clip parameters, of shape (n_clips, 2)."""
    precisions = compute_precision(np.minimum(durations, max_duration))
    return np.column_stack([1 - precisions, precisions])
