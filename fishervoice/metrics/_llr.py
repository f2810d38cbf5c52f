"""From log-likelihoods to detection log-likelihood ratios."""

import numpy as np
from numpy.typing import ArrayLike

from .._base import Array


def detection_llr(log_likelihoods: ArrayLike, priors: ArrayLike | None = None) -> Array:
    """Return each class's log-likelihood ratio against the mixture of the others.

    The LLR of class ``T`` is ``l[T] - log Σ_{j≠T} w[j] exp(l[j])``, where ``w`` is the other
    classes' priors, scaled to sum to 1.

    Parameters
    ----------
    log_likelihoods : array-like of shape (n_clips, n_classes)
        In natural logarithms, up to a constant for each clip; ``-inf`` excludes a class.
    priors : array-like of shape (n_classes,), optional
        Equal by default; they need not sum to 1. A class with prior 0 gets an LLR, but is no
        alternative to the others. If only one prior is positive, that class's alternatives
        are all the others, with equal weights.

    Returns
    -------
    ndarray of shape (n_clips, n_classes)

    Examples
    --------
    >>> np.exp(detection_llr(np.log([[6, 3, 1]]), priors=[1, 1, 0])).round(2)
    array([[2.  , 0.5 , 0.22]])
    """
    scores = check_log_likelihoods(log_likelihoods)
    n_classes = scores.shape[1]
    weights = np.ones(n_classes) if priors is None else np.asarray(priors, dtype=np.float64)
    if weights.shape != (n_classes,):
        raise ValueError(f"priors must have shape ({n_classes},); got {weights.shape}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError(f"priors must be finite, 0 or more, and not all 0; got {weights}.")
    has_prior = weights > 0
    maxima = scores[:, has_prior].max(axis=1, keepdims=True)
    if np.isinf(maxima).any():
        raise ValueError(
            f"Row {maxima.argmin()} is -inf for every class that has a positive prior."
        )

    with np.errstate(divide="ignore", over="ignore"):
        log_weights = np.log(weights)
        shifted = scores - maxima
    others = _compute_leave_one_out_logsumexp(np.where(has_prior, shifted, -np.inf) + log_weights)
    others_weight = _compute_leave_one_out_logsumexp(log_weights)
    if has_prior.sum() == 1:
        others[:, has_prior] = _compute_leave_one_out_logsumexp(shifted)[:, has_prior]
        others_weight[has_prior] = np.log(n_classes - 1)
    return np.asarray(shifted - others + others_weight)


def check_log_likelihoods(log_likelihoods: ArrayLike) -> Array:
    """Return a float64 matrix, each row of which has a finite maximum."""
    scores = np.asarray(log_likelihoods, dtype=np.float64)
    if scores.ndim != 2 or scores.shape[1] < 2:
        raise ValueError(
            "log_likelihoods must have shape (n_clips, n_classes), with two or more classes; "
            f"got {scores.shape}."
        )
    is_valid = np.isfinite(scores.max(axis=1))
    if not is_valid.all():
        raise ValueError(f"Row {is_valid.argmin()} of log_likelihoods has NaN, +inf, or only -inf.")
    return scores


def _compute_leave_one_out_logsumexp(values: Array) -> Array:
    # Prefix and suffix sums: subtracting a column from the total would lose precision.
    others = np.full_like(values, -np.inf)
    others[..., 1:] = np.logaddexp.accumulate(values[..., :-1], axis=-1)
    suffix_sums = np.logaddexp.accumulate(values[..., :0:-1], axis=-1)[..., ::-1]
    others[..., :-1] = np.logaddexp(others[..., :-1], suffix_sums)
    return others
