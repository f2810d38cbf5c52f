"""Normalisation that makes the score matrices of different systems comparable."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from .._base import Array
from ._logistic import balance_weights


def t_norm(scores: ArrayLike) -> Array:
    """Standardise each score by the same clip's scores for the other languages.

    With two or three languages, the others have no usable variance, so scores are only centred.

    Parameters
    ----------
    scores : array-like of shape (n_clips, n_languages)
        With two or more languages.

    Returns
    -------
    normalized : ndarray of shape (n_clips, n_languages)
        ``(score - mean of the others) / standard deviation of the others``.

    Examples
    --------
    >>> round(float(t_norm([[9, 1, 1, 3, 3]])[0, 0]), 6)
    7.0
    """
    matrix = check_array(scores, dtype=float, ensure_min_features=2)
    cohort_size = matrix.shape[1] - 1
    centred: Array = matrix - matrix.mean(axis=1, keepdims=True)
    excess: Array = centred * (1 + 1 / cohort_size)
    if cohort_size < 3:
        return excess
    total = (centred**2).sum(axis=1, keepdims=True)
    variances = (total - centred**2) / cohort_size - (centred / cohort_size) ** 2
    # Others that tie would give an infinite score.
    normalized: Array = excess / np.sqrt(np.maximum(variances, 1e-4 * total / cohort_size) + 1e-300)
    return normalized


def normalize_rows(scores: Array, tnorm: bool) -> Array:
    """Centre each clip's scores or, with `tnorm`, standardise them."""
    if scores.shape[1] == 1:
        return scores
    return t_norm(scores) if tnorm else scores - scores.mean(axis=1, keepdims=True)


def estimate_standardization(scores: Array, codes: Array, weights: Array) -> tuple[Array, float]:
    """Return the columns' means and their common std, with every language weighted equally."""
    weights = balance_weights(codes, weights)
    means = weights @ scores
    return means, float(np.sqrt((weights @ (scores - means) ** 2).mean())) or 1.0
