"""Held-out scores: each fold's rows are scored by a model trained on the other folds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._base import Array, open_thread_map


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


def is_calibrated(classifier: Any) -> bool:
    """Return whether a fitted classifier, perhaps frozen, has `compute_log_likelihoods`."""
    return getattr(classifier, "is_calibrated", False) is True


def compute_class_scores(classifier: Any, X: Any) -> Array:
    """Return one column per class of any classifier, also when it has two classes.

    One that `is_calibrated` has a further column, for other languages.
    """
    if is_calibrated(classifier):
        return np.asarray(classifier.compute_log_likelihoods(X))
    if hasattr(classifier, "decision_function"):
        scores = np.asarray(classifier.decision_function(X), float)
    else:
        scores = np.log(np.asarray(classifier.predict_proba(X), float) + 1e-6)
    return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores
