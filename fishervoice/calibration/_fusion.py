"""Joint fusion and calibration by logistic regression."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import Array
from ._logistic import compute_logits, fit_logistic
from ._normalization import normalize_rows
from ._step import CalibrationStep, Trials, compute_duration_basis, find_max_duration

# Precisions of the priors, for scores of unit variance.
_SCALE_PENALTY = np.array([[0.3], [0.05]])
_OFFSET_PENALTY, _CROSS_PENALTY = 5, 10


class LogisticFusion(CalibrationStep):
    """Weight each input by the duration of speech, and sum them to calibrated log-likelihoods.

    Each language also has an offset and small weights on the other languages' scores.

    Parameters
    ----------
    columns : list of array-like of int
        For each input, the language index of each of its columns, or -1. The scores hold the
        inputs side by side, standardised.

    Attributes
    ----------
    scales_ : ndarray of shape (2, n_inputs)
        Each input's weight for very short and for very long speech.
    coef_ : ndarray of shape (1 + n_languages + n_other_columns, n_languages)
        The offsets, the weights across languages, and those of the columns marked -1.
    max_duration_ : float
        The duration in seconds past which the weights stay constant.
    """

    def __init__(self, columns: Sequence[Array]) -> None:
        self.columns = columns

    def transform(self, scores: Array, durations: Array) -> Array:
        """Return centred log-likelihoods, of shape (n_clips, n_languages)."""
        check_is_fitted(self)
        terms = self._compute_terms(scores, durations, self.coef_.shape[1])
        return normalize_rows(compute_logits(*terms, self.scales_, self.coef_), tnorm=False)

    def add_languages(self, n_languages: int, old_indices: Array, columns: Array) -> Self:
        """Return a copy for one input with these `columns`, of `n_languages` in all.

        The present languages move to `old_indices`. The new ones get the shared weight alone.
        """
        result = copy(self)
        other_rows = 1 + n_languages + np.arange(np.sum(columns < 0))
        result.columns = [columns]
        result.coef_ = np.zeros((1 + n_languages + len(other_rows), n_languages))
        result.coef_[np.ix_(np.r_[0, 1 + old_indices, other_rows], old_indices)] = self.coef_
        return result

    def fit_trials(self, scores: Array, trials: Trials) -> Array:
        n_languages = int(trials.codes.max()) + 1
        self.max_duration_ = find_max_duration(trials)
        blocks, basis, covariates = self._compute_terms(scores, trials.durations, n_languages)
        penalty = np.full((covariates.shape[1], n_languages), float(_CROSS_PENALTY))
        penalty[1 + n_languages :] = max(1, (covariates.shape[1] - 1 - n_languages) / 2)
        # A language without a column of its own depends on these weights alone.
        penalty[:, ~blocks.any(axis=(0, 1))] /= 20
        limits: Array = penalty[1]
        penalty[0] = np.minimum(limits, _OFFSET_PENALTY)
        self.scales_, self.coef_ = fit_logistic(
            blocks, basis, covariates, trials.codes, trials.weights, (_SCALE_PENALTY, penalty)
        )
        return self.transform(scores, trials.durations)

    def _compute_terms(
        self, scores: Array, durations: Array, n_languages: int
    ) -> tuple[Array, Array, Array]:
        """Return the `blocks`, `basis` and `covariates` inputs of the regression."""
        columns = np.concatenate(self.columns)
        inputs = np.repeat(np.arange(len(self.columns)), list(map(len, self.columns)))
        is_language = columns >= 0
        blocks = np.zeros((len(scores), len(self.columns), n_languages))
        blocks[:, inputs[is_language], columns[is_language]] = scores[:, is_language]
        basis = compute_duration_basis(durations, self.max_duration_)
        cross = np.hstack([blocks.mean(axis=1), scores[:, ~is_language]]) * basis[:, 1:]
        return blocks, basis, np.column_stack([np.ones(len(scores)), cross])
