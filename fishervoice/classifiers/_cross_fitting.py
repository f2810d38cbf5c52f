"""Held-out scores: each fold's rows are scored by a model trained on the other folds."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from .._base import Array, find_indices, open_thread_map


def cross_fit(
    fit: Callable[[Array], Callable[[Array], Array]],
    folds: Array,
    *,
    probe_rows: Array | None = None,
    n_jobs: int | None = None,
) -> tuple[Array, Array]:
    """Return each row's held-out scores, and each fold model's scores of `probe_rows`.

    ``fit(is_training)`` trains a model on the rows of a boolean mask, and returns a function from
    row indices to scores. Rows whose fold is -1 are never held out, and get scores of 0. The
    shapes are (n_rows, n_scores) and (n_folds, n_probe_rows, n_scores).
    """

    def score_fold(fold: int) -> tuple[Array, Array]:
        score_rows = fit(folds != fold)
        scores = score_rows(np.flatnonzero(folds == fold))
        return scores, scores[:0] if probe_rows is None else score_rows(probe_rows)

    fold_indices = np.unique(folds[folds >= 0])
    with open_thread_map(n_jobs) as map_folds:
        fold_scores, probe_scores = zip(*map_folds(score_fold, fold_indices), strict=True)
    held_out = np.zeros((len(folds), fold_scores[0].shape[1]))
    for fold, scores in zip(fold_indices, fold_scores, strict=True):
        held_out[folds == fold] = scores
    return held_out, np.array(probe_scores)


def cross_fit_classifier(
    fit: Callable[[Any, Array], Any],
    X: Any,
    y: Array,
    folds: Array,
    classes: Array,
    *,
    is_trainable: Array | bool = True,
) -> Array:
    """Return `cross_fit`'s held-out scores, (n_rows, n_classes), for the classifier ``fit(X, y)``.

    Rows outside the mask `is_trainable` are only scored. A class that a fold's classifier lacks
    gets NaN.
    """

    def fit_fold(is_training: Array) -> Callable[[Array], Array]:
        training_rows = np.flatnonzero(is_training & is_trainable)
        classifier = fit(_safe_indexing(X, training_rows), y[training_rows])
        columns = find_indices(classifier.classes_, classes.tolist())
        return lambda rows: np.where(
            columns >= 0,
            compute_class_scores(classifier, _safe_indexing(X, rows))[:, columns],
            np.nan,
        )

    return cross_fit(fit_fold, folds)[0]


def compute_class_scores(classifier: Any, X: Any) -> Array:
    """Return one column per class of any classifier, also when it has two classes."""
    if hasattr(classifier, "decision_function"):
        scores = np.asarray(classifier.decision_function(X), float)
    else:
        scores = np.log(np.asarray(classifier.predict_proba(X), float) + 1e-6)
    return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores
