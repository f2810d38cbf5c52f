"""Cross-fitted correction of the bias against classes with few clips.

A model partly fits the sampling noise of its training clips, and the fewer clips a class has,
the more. New clips of a small class therefore score lower than its training clips did.
"""

from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from .._base import Array, average_by_class, encode_labels
from ._scoring import ScoringClassifier

_N_FOLDS = 4
_MIN_IMBALANCE = 0.004
_MIN_MARGIN_FRACTION = 0.1  # of the training margin, since a few clips can estimate it below 0


def _count_clips(codes: Array, origins: Array) -> Array:
    """Return each class's number of clips; rows with equal `origins` are variants of one."""
    return np.bincount(codes[np.unique(origins, return_index=True)[1]])


def is_imbalanced(codes: Array, origins: Array) -> bool:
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
        return self._fit_corrected(X, y)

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

    def _fit_corrected(
        self, X: Any, y: Any, origins: Array | None = None, transformer: Any = None
    ) -> Self:
        """Fit `transformer` in place and then this classifier, and estimate `biases_`.

        Supervised transformers overfit too, so a pipeline passes them here to be cross-fitted.
        Rows with equal `origins` are variants of one clip, and are held out together.
        """
        self._check_parameters()
        features = X if transformer is None else transformer.fit_transform(X, y)
        features = self._check_input(features, reset=True)
        self.classes_, codes = encode_labels(features, y)
        self._fit_model(features, codes)
        self.biases_ = np.zeros(len(self.classes_))
        origins = np.arange(len(codes)) if origins is None else origins
        if not (self._uses_biases() and is_imbalanced(codes, origins)):
            return self

        folds = _assign_contiguous_folds(codes, origins)
        training = self._compute_raw_scores(features)
        features = features if transformer is None else X
        fold_training, held_out = np.zeros((2, *training.shape))
        for fold in range(_N_FOLDS):
            is_held_out = folds == fold
            scores = self._score_fold(features, codes, is_held_out, transformer)
            held_out[is_held_out] = scores[is_held_out]
            fold_training[~is_held_out] += scores[~is_held_out] / (_N_FOLDS - 1)
        classes = np.unique(codes[folds >= 0])
        mean_scores = np.array(
            [average_by_class(s, codes) for s in (training, fold_training, held_out)]
        )
        self.biases_[classes] = _estimate_biases(mean_scores[:, classes[:, None], classes])
        return self

    def _score_fold(self, X: Any, codes: Array, is_held_out: Array, transformer: Any) -> Array:
        """Return the raw scores of all rows, from a model that excludes the held-out ones."""
        if transformer is not None:
            # Some rows repeat, so that a rank that suits the whole training set suits the fold.
            rows = np.flatnonzero(~is_held_out)
            rows = rows[np.arange(len(codes)) * len(rows) // len(codes)]
            labels = self.classes_[codes[rows]]
            X = clone(transformer).fit(_safe_indexing(X, rows), labels).transform(X)
        model = copy(self)
        X = model._check_input(X, reset=True)
        model._fit_model(X, np.where(is_held_out, len(self.classes_), codes))
        return model._compute_raw_scores(X)
