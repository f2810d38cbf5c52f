"""Cross-fitted correction of the bias against classes with few clips.

A model partly fits the sampling noise of its training clips, and the fewer clips a class has,
the more. New clips of a small class therefore score lower than its training clips did.
"""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, column_or_1d

from .._base import Array, average_by_class, encode_labels, find_indices
from ._cross_fitting import cross_fit
from ._scoring import ScoringClassifier

_N_FOLDS = 4
_MIN_IMBALANCE = 0.004  # below it, correction gains no accuracy and multiplies the fit time by 4
_MIN_MARGIN_FRACTION = 0.1  # of the training margin, since a few clips can estimate it below 0


def _count_clips(codes: Array, origins: Array) -> Array:
    """Return each class's number of clips; rows with equal `origins` are variants of one."""
    return np.bincount(codes[np.unique(origins, return_index=True)[1]])


def _is_imbalanced(codes: Array, origins: Array) -> bool:
    """Return whether the bias, which is proportional to ``1 / size``, is worth correcting."""
    class_sizes = _count_clips(codes, origins)
    inverse_sizes = 1 / class_sizes[class_sizes > 1]
    # Many classes dilute one class's noise in the centre that all are measured from.
    threshold = _MIN_IMBALANCE * np.sqrt(len(class_sizes))
    return len(inverse_sizes) > 1 and bool(np.ptp(inverse_sizes) > threshold)


def _assign_contiguous_folds(codes: Array, origins: Array) -> Array:
    """Return each row's fold, or -1 for a class of one clip.

    A classifier gets no speakers, but adjacent clips of a class often share one.
    """
    folds = np.empty_like(codes)
    for code, size in enumerate(_count_clips(codes, origins)):
        ranks = np.unique(origins[codes == code], return_inverse=True)[1]
        folds[codes == code] = ranks * _N_FOLDS // size if size > 1 else -1
    return folds


def _split_means(mean_scores: Array) -> tuple[Array, Array]:
    """Return each column's non-target mean and margin, from a (true class, scored class) matrix."""
    centred = mean_scores - mean_scores.mean(axis=1, keepdims=True)
    nontarget = (centred.sum(axis=0) - centred.diagonal()) / (len(centred) - 1)
    return nontarget, centred.diagonal() - nontarget


def _estimate_biases(mean_scores: Array) -> Array:
    """Return the offsets that centre each column between its new target and non-target scores.

    `mean_scores` has the shape (3, n_classes, n_classes): the full model's on its training clips,
    and the fold models' on their training and held-out clips.
    """
    training, fold_training, held_out = mean_scores
    training_margins, fold_margin = _split_means(training)[1], _split_means(fold_training)[1].mean()
    # The full model's scores have another scale than the fold models'.
    scale = training_margins.mean() / fold_margin if fold_margin > 0 else 0
    nontarget, margins = _split_means(training - scale * (fold_training - held_out))
    biases: Array = -nontarget - np.maximum(margins, _MIN_MARGIN_FRACTION * training_margins) / 2
    biases -= biases.mean()
    return biases


class BiasCorrectedClassifier(ScoringClassifier):
    """A classifier that adds `biases_` to the scores of `_compute_raw_scores`."""

    biases_: Array

    def fit(self, X: Any, y: Any) -> Self:
        """Fit a model of each language, and estimate `biases_`.

        Parameters
        ----------
        X : array-like of shape (n_clips, ...)
            The training input, in the form that the class's description gives.
        y : array-like of shape (n_clips,)
            The clips' languages.

        Returns
        -------
        self : estimator
            The fitted classifier.
        """
        return self.fit_uncorrected(X, y).fit_biases(X, y)

    def fit_uncorrected(self, X: Any, y: Any) -> Self:
        """Run `fit`, but leave `biases_` at 0."""
        self.check_parameters()
        X = self._check_input(X, reset=True)
        self.classes_, codes = encode_labels(X, y)
        self._fit_model(X, codes)
        self.biases_ = np.zeros(len(self.classes_))
        return self

    def needs_biases(self, y: Any, origins: Array) -> bool:
        """Return whether `fit_biases` would estimate any, for these arguments."""
        return self._uses_biases() and _is_imbalanced(encode_labels(origins, y)[1], origins)

    def fit_biases(
        self, X: Any, y: Any, *, origins: Array | None = None, transformer: Any = None
    ) -> Self:
        """Estimate `biases_` by cross-fitting, after `fit_uncorrected` on the same clips.

        Parameters
        ----------
        X, y
            As for `fit`, but `X` is the input of `transformer` if there is one.
        origins : ndarray of int of shape (n_clips,), optional
            Rows with equal values are variants of one clip, and are held out together.
        transformer : estimator, optional
            The fitted supervised steps before this one. They overfit too, so each fold refits them.

        Returns
        -------
        self : estimator
            The fitted classifier.
        """
        labels = column_or_1d(np.asarray(y))
        codes = find_indices(self.classes_, labels.tolist())
        origins = np.arange(len(codes)) if origins is None else origins
        if not self.needs_biases(codes, origins):
            return self

        def fit_fold(is_training: Array) -> Callable[[Array], Array]:
            features, model = X, copy(self)
            if transformer is not None:
                # Some rows repeat, so that a rank that suits the whole training set suits the fold.
                rows = np.flatnonzero(is_training)
                rows = rows[np.arange(len(codes)) * len(rows) // len(codes)]
                fitted = clone(transformer).fit(_safe_indexing(X, rows), labels[rows])
                features = fitted.transform(X)
            features = model._check_input(features, reset=True)
            model._fit_model(features, np.where(is_training, codes, len(self.classes_)))
            scores = model._compute_raw_scores(features)
            return lambda rows: scores[rows]

        folds = _assign_contiguous_folds(codes, origins)
        held_out, fold_scores = cross_fit(fit_fold, folds, probe_rows=np.arange(len(codes)))
        fold_training = (fold_scores.sum(axis=0) - held_out) / (len(fold_scores) - 1)
        features = X if transformer is None else transformer.transform(X)
        training = self._compute_raw_scores(self._check_input(features, reset=False))
        classes = np.unique(codes[folds >= 0])
        mean_scores = np.array(
            [average_by_class(scores, codes) for scores in (training, fold_training, held_out)]
        )
        self.biases_ = np.zeros(len(self.classes_))
        self.biases_[classes] = _estimate_biases(mean_scores[:, classes[:, None], classes])
        return self

    def _check_input(self, X: Any, *, reset: bool) -> Any:
        raise NotImplementedError

    def _fit_model(self, X: Any, codes: Array) -> None:
        """Fit on checked input, ignoring the rows whose code is ``len(classes_)``."""
        raise NotImplementedError

    def _compute_raw_scores(self, X: Any) -> Array:
        raise NotImplementedError

    def _uses_biases(self) -> bool:
        """Return False for the settings that reproduce a paper's rule."""
        return True

    def _compute_scores(self, X: Any) -> Array:
        scores: Array = self._compute_raw_scores(self._check_input(X, reset=False)) + self.biases_
        return scores


def corrects_bias(classifier: Any) -> bool:
    """Return whether `classifier`'s `fit` is `fit_uncorrected` followed by `fit_biases`."""
    return getattr(type(classifier), "fit", None) is BiasCorrectedClassifier.fit
