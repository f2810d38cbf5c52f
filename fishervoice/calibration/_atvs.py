"""ATVS's back end: anchor-model SVMs, and a calibrator for each language and duration."""

from typing import Any

import numpy as np
from scipy.special import log_expit
from sklearn.utils.validation import check_is_fitted

from .._base import Array
from ..classifiers import LinearSVM
from ._folds import assign_folds
from ._logistic import balance_weights, fit_binary_logistic
from ._normalization import estimate_standardization, normalize_rows
from ._step import CalibrationStep, Trials

DETECTOR_DURATIONS = 3, 10, 30
_MIN_TRIALS = 10


class AnchorFusion(CalibrationStep):
    """Fuse all scores with one linear SVM per language: the mean of ten, each on 90% of speakers.

    Parameters
    ----------
    tnorm : bool, default=False
        Apply `t_norm` to the SVMs' scores.
    random_state : int, Generator or None, default=0
        Seeds the folds.

    Attributes
    ----------
    coef_ : ndarray of shape (n_languages, n_scores + 1)
        The weights, then the intercept.
    standardization_ : tuple of (ndarray of shape (n_languages,), float)
        The means and the std of the held-out output.
    """

    def __init__(self, *, tnorm: bool = False, random_state: Any = 0) -> None:
        self.tnorm = tnorm
        self.random_state = random_state

    def transform(self, scores: Array, durations: Array) -> Array:
        """Return standardised scores, of shape (n_clips, n_languages). `durations` is ignored."""
        check_is_fitted(self)
        return self._standardize_scores(scores @ self.coef_[:, :-1].T + self.coef_[:, -1])

    def fit_trials(self, scores: Array, trials: Trials) -> Array:
        rng = np.random.default_rng(self.random_state)
        folds = assign_folds(trials.speakers, trials.codes, 10, rng)
        models = np.full((10, trials.codes.max() + 1, scores.shape[1] + 1), np.nan)
        for fold, model in enumerate(models):
            if len(np.unique(codes := trials.codes[folds != fold])) > 1:
                svm = LinearSVM().fit(scores[folds != fold], codes)
                model[svm.classes_] = np.column_stack([svm.coef_, svm.intercept_])
        self.coef_ = np.nanmean(models, axis=0)
        held_out = np.empty((len(scores), len(self.coef_)))
        # A language's only speaker cannot be held out.
        for fold, model in enumerate(np.where(np.isnan(models), self.coef_, models)):
            held_out[folds == fold] = scores[folds == fold] @ model[:, :-1].T + model[:, -1]
        self.standardization_ = estimate_standardization(
            normalize_rows(held_out, self.tnorm), trials.codes, trials.weights
        )
        return self._standardize_scores(held_out)

    def _standardize_scores(self, scores: Array) -> Array:
        means, std = self.standardization_
        standardized: Array = (normalize_rows(scores, self.tnorm) - means) / std
        return standardized


class DetectorCalibration(CalibrationStep):
    """Calibrate each language's score on its own, for 3, 10 and 30 s of speech.

    Each calibrator is the mean of five logistic regressions, each on 80% of the speakers.

    Parameters
    ----------
    random_state : int, Generator or None, default=0
        Seeds the folds.

    Attributes
    ----------
    coef_ : ndarray of shape (3, n_languages, 2)
        A slope and an offset for each duration and language.
    """

    def __init__(self, *, random_state: Any = 0) -> None:
        self.random_state = random_state

    def transform(self, scores: Array, durations: Array) -> Array:
        """Return each detector's log posterior at equal priors, of shape (n_clips, n_languages)."""
        check_is_fitted(self)
        slopes, offsets = np.moveaxis(self.coef_[_find_nearest_duration(durations)], -1, 0)
        llr = np.minimum(scores * slopes + offsets, 500)
        log_posteriors: Array = log_expit(llr - np.log(scores.shape[1] - 1))
        return log_posteriors

    def fit_trials(self, scores: Array, trials: Trials) -> Array:
        rng = np.random.default_rng(self.random_state)
        folds = assign_folds(trials.speakers, trials.codes, 5, rng)
        weights = balance_weights(trials.codes, trials.weights) * trials.weights.sum()
        bins, indices = _find_nearest_duration(trials.durations), range(len(DETECTOR_DURATIONS))
        self.coef_ = np.empty((len(indices), scores.shape[1], 2))
        for language, column in enumerate(scores.T):
            is_target = trials.codes == language
            subsets = {
                index: rows
                for index in indices
                if np.bincount(is_target[rows := bins == index], minlength=2).min() >= _MIN_TRIALS
            } or {0: bins >= 0}
            coefs = [
                _fit_detector(column[rows], is_target[rows], weights[rows], folds[rows])
                for rows in subsets.values()
            ]
            # A duration with too few trials uses the nearest that has enough.
            nearest = np.abs(np.subtract.outer(indices, list(subsets))).argmin(axis=1)
            self.coef_[:, language] = np.array(coefs)[nearest]
        return self.transform(scores, trials.durations)


def _find_nearest_duration(durations: Array) -> Array:
    nearest: Array = np.abs(np.log(durations[:, None] / DETECTOR_DURATIONS)).argmin(axis=1)
    return nearest


def _fit_detector(scores: Array, is_target: Array, weights: Array, folds: Array) -> Array:
    coefs = [
        fit_binary_logistic(scores[rows], np.ones((rows.sum(), 1)), is_target[rows], weights[rows])
        for rows in (folds != fold for fold in range(5))
        if 0 < is_target[rows].sum() < rows.sum()
    ]
    mean: Array = np.mean(coefs, axis=0)
    return mean
