"""The likelihood of a language outside the set."""

from typing import Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import Array
from ._logistic import balance_weights, fit_binary_logistic
from ._step import CalibrationStep, Trials, compute_duration_basis, find_max_duration

# In nats, times the closed-set error rate. A weak system cannot tell unknown languages from its
# own errors, and would otherwise reject many clips of known languages.
_REJECTION_MARGIN = 1.5


class OpenSetCalibration(CalibrationStep):
    """Append the log-likelihood of an unknown language, from the best known one's margin.

    It is calibrated on trials of other languages. Without any, each known language in turn stands
    in for one, with its own column removed. A system with many errors gets a margin against
    rejection, so that rejecting does not lower its accuracy.

    Attributes
    ----------
    coef_ : ndarray of shape (3,)
        Maps a clip's contrast and duration basis to the LLR of a known language.
    max_duration_ : float
        The duration in seconds past which the mapping stays constant.
    """

    @classmethod
    def from_arrays(cls, coef: Array, max_duration: float) -> Self:
        """Return a fitted step with these `coef_` and `max_duration_`."""
        step = cls()
        step.coef_, step.max_duration_ = coef, float(max_duration)
        return step

    def transform(self, scores: Array, durations: Array) -> Array:
        """Return the log-likelihoods `scores` with one more column, (n_clips, n_languages + 1)."""
        check_is_fitted(self)
        basis = compute_duration_basis(durations, self.max_duration_)
        known = scores.mean(axis=1) + _compute_contrast(scores)
        return np.column_stack([scores, known - _compute_known_llr(scores, basis, self.coef_)])

    def fit_trials(self, scores: Array, trials: Trials) -> Array:
        self.max_duration_ = find_max_duration(trials)
        basis = compute_duration_basis(trials.durations, self.max_duration_)
        is_known = trials.codes >= 0
        known, codes = scores[is_known], trials.codes[is_known]
        weights = balance_weights(codes, trials.weights[is_known])
        self.coef_ = _fit_gaussian_model(known, codes, basis[is_known])
        if not is_known.all():
            all_weights = trials.weights.copy()
            all_weights[is_known] = weights * trials.weights[~is_known].sum()
            llr = _compute_known_llr(scores, basis, self.coef_)
            self._recalibrate_llr(llr, basis, is_known, all_weights)
        elif scores.shape[1] > 2:
            # Half of the rows lose their own language's column, and half lose another.
            others = (codes + np.arange(len(codes)) % (scores.shape[1] - 1) + 1) % scores.shape[1]
            inside, outside = _remove_columns(scores, others), _remove_columns(scores, codes)
            coef = _fit_gaussian_model(inside, codes - (codes > others), basis)
            basis, is_inside = np.tile(basis, (2, 1)), np.repeat([True, False], len(codes))
            llr = _compute_known_llr(np.vstack([inside, outside]), basis, coef)
            self._recalibrate_llr(
                llr, basis, is_inside, np.tile(weights, 2) * trials.weights.sum() / 2
            )
        self.coef_[1:] += _REJECTION_MARGIN * weights @ (known.argmax(axis=1) != codes)
        return self.transform(scores, trials.durations)

    def _recalibrate_llr(self, llr: Array, basis: Array, is_known: Array, weights: Array) -> None:
        slope, *offsets = fit_binary_logistic(llr, basis, is_known, weights)
        self.coef_ = slope * self.coef_ + np.append(0, offsets)


def _remove_columns(scores: Array, columns: Array) -> Array:
    """Return `scores` without one given column in each row."""
    remaining: Array = scores[np.arange(scores.shape[1]) != columns[:, None]]
    return remaining.reshape(len(scores), -1)


def _compute_known_llr(log_likelihoods: Array, basis: Array, coef: Array) -> Array:
    llr: Array = np.column_stack([_compute_contrast(log_likelihoods), basis]) @ coef
    return llr


def _compute_contrast(log_likelihoods: Array) -> Array:
    """Return the log of the mean likelihood less the mean of the logs: 0 if no language leads."""
    shifted = log_likelihoods - log_likelihoods.max(axis=1, keepdims=True)
    contrast: Array = np.log(np.exp(shifted).mean(axis=1)) - shifted.mean(axis=1)
    return contrast


def _fit_gaussian_model(log_likelihoods: Array, codes: Array, basis: Array) -> Array:
    """Return the `coef_` that holds for Gaussian scores: half the mean margin is even odds."""
    margins = log_likelihoods[np.arange(len(codes)), codes] - log_likelihoods.mean(axis=1)
    return np.append(1, -np.linalg.lstsq(basis, margins, rcond=None)[0] / 2)
