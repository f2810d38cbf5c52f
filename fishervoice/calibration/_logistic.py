"""Logistic regression for fusion: shared weights, which scikit-learn's cannot express."""

import warnings

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from .._base import Array


def balance_weights(codes: Array, weights: Array) -> Array:
    """Scale `weights` so that each class present has the same total, and all sum to 1."""
    totals = np.bincount(codes, weights)
    balanced: Array = weights / totals[codes] / np.count_nonzero(totals)
    return balanced


def compute_logits(
    blocks: Array, basis: Array, covariates: Array, scales: Array, matrix: Array
) -> Array:
    """Return ``Σ_b (basis @ scales)[b] · blocks[b] + covariates @ matrix``, one row per trial."""
    result: Array = ((basis @ scales)[:, None] @ blocks)[:, 0] + covariates @ matrix
    return result


def fit_logistic(
    blocks: Array,
    basis: Array,
    covariates: Array,
    codes: Array,
    weights: Array,
    penalties: tuple[Array, Array],
) -> tuple[Array, Array]:
    """Return the `scales` and `matrix` whose logits are calibrated log-likelihoods.

    `blocks` is (n_trials, n_blocks, n_classes), `basis` (n_trials, n_terms) and `covariates`
    (n_trials, n_inputs). The `weights` sum to the number of independent trials, and each class
    counts equally.
    `penalties` are the precisions of Gaussian priors on the two results. No scale is negative:
    scores that point the wrong way do so by chance, or as an artefact of holding out.
    """
    count, n_classes = weights.sum(), blocks.shape[2]
    weights = balance_weights(codes, weights)[:, None]
    # By the rule of succession, so that a few trials without an error do not mean certainty.
    error = 1 / (count + 2)
    targets = weights * np.where(
        codes[:, None] == range(n_classes), 1 - error, error / (n_classes - 1)
    )
    shapes = (basis.shape[1], blocks.shape[1]), (covariates.shape[1], n_classes)
    pairs = zip(penalties, shapes, strict=True)
    precision = np.concatenate([np.broadcast_to(*pair).ravel() for pair in pairs]) / count
    n_scales = basis.shape[1] * blocks.shape[1]

    def unpack_values(values: Array) -> tuple[Array, Array]:
        return values[:n_scales].reshape(shapes[0]), values[n_scales:].reshape(shapes[1])

    def compute_loss(values: Array) -> tuple[float, Array]:
        scores = compute_logits(blocks, basis, covariates, *unpack_values(values))
        scores -= scores.max(axis=1, keepdims=True)
        loss = -np.vdot(targets, scores)
        mass = np.exp(scores, out=scores).sum(axis=1, keepdims=True)
        loss += np.vdot(weights, np.log(mass)) + precision @ values**2 / 2
        errors = scores * (weights / mass) - targets
        gradients = basis.T @ (blocks @ errors[:, :, None])[..., 0], covariates.T @ errors
        return float(loss), np.concatenate(gradients, axis=None) + precision * values

    # Each entry of the matrix touches one class, so its curvature is that much lower.
    steps = np.where(np.arange(len(precision)) < n_scales, 1, np.sqrt(n_classes))

    def compute_scaled_loss(values: Array) -> tuple[float, Array]:
        loss, gradients = compute_loss(values * steps)
        return loss, gradients * steps

    bounds = [(0, None)] * n_scales + [(None, None)] * (len(steps) - n_scales)
    result = minimize(compute_scaled_loss, np.zeros(len(steps)), jac=True, bounds=bounds, tol=1e-7)
    if result.status == 1:
        message = f"Calibration did not converge: {result.message}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return unpack_values(result.x * steps)


def fit_binary_logistic(
    scores: Array, covariates: Array, is_target: Array, weights: Array
) -> Array:
    """Return ``c`` such that ``[scores, covariates] @ c`` is the LLR of a target."""
    blocks = np.column_stack([np.zeros(len(scores)), scores])[:, None]
    penalties = np.array(0.05), np.array(0.1)
    scales, matrix = fit_logistic(
        blocks, blocks[:, :, 0] + 1, covariates, is_target * 1, weights, penalties
    )
    return np.append(scales, matrix[:, 1] - matrix[:, 0])
