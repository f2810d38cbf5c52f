"""A small correction of log-likelihoods that a pretrained model has already calibrated."""

from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.utils.validation import check_is_fitted

from .._base import Array
from ._logistic import balance_weights
from ._step import CalibrationStep, Trials, compute_duration_basis, find_max_duration

# Precisions of the Gaussian priors on the two log scales and on the offset, whose means are 0.
_PENALTIES = np.array([10, 10, 1])


class ScaleCalibration(CalibrationStep):
    """Rescale calibrated log-likelihoods, whose last column is for an unknown language.

    Its prior leaves them unchanged, so a few trials change little, and many adapt them to the
    recordings. Only trials of other languages can move the unknown language's offset.

    Attributes
    ----------
    scales_ : ndarray of shape (2,)
        The factor for very short and for very long speech.
    offset_ : float
        Added to the unknown language's log-likelihood.
    max_duration_ : float
        The duration in seconds past which the factor stays constant.
    """

    @classmethod
    def from_identity(cls) -> Self:
        """Return a fitted step that changes nothing."""
        step = cls()
        step.scales_, step.offset_, step.max_duration_ = np.ones(2), 0.0, np.inf
        return step

    def transform(self, scores: Array, durations: Array) -> Array:
        """Return log-likelihoods of the shape of `scores`, (n_clips, n_languages + 1)."""
        check_is_fitted(self)
        basis = compute_duration_basis(durations, self.max_duration_)
        return _rescale_scores(scores, basis @ self.scales_, self.offset_)

    def fit_trials(self, scores: Array, trials: Trials) -> Array:
        self.max_duration_ = find_max_duration(trials)
        basis = compute_duration_basis(trials.durations, self.max_duration_)
        is_known = trials.codes >= 0
        weights = trials.weights.astype(float)
        weights[is_known] = balance_weights(trials.codes[is_known], weights[is_known])
        weights[is_known] *= trials.weights[is_known].sum()
        # The trials' own class frequencies, so that the offset is a log-likelihood.
        totals = np.bincount(trials.codes % scores.shape[1], weights, scores.shape[1])
        log_priors = np.log(totals + 1e-300)

        def compute_loss(values: Array) -> float:
            logits = _rescale_scores(scores, basis @ np.exp(values[:2]), values[2]) + log_priors
            targets = log_softmax(logits, axis=1)[np.arange(len(scores)), trials.codes]
            return float((_PENALTIES @ values**2 / 2 - weights @ targets) / weights.sum())

        values = minimize(compute_loss, np.zeros(3), method="L-BFGS-B").x
        self.scales_, self.offset_ = np.exp(values[:2]), float(values[2])
        return self.transform(scores, trials.durations)


def _rescale_scores(scores: Array, scales: Array, offset: float) -> Array:
    rescaled: Array = scores * scales[:, None]
    rescaled[:, -1] += offset
    return rescaled
