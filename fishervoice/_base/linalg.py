"""Linear algebra that several stages share."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning

from .types import Array


def sum_by_class(X: Array, codes: Array) -> Array:
    """Return the sum of each class's rows, of shape (n_classes, ...), in one pass."""
    indicator = csr_array((np.ones(len(X), X.dtype), (codes, np.arange(len(X)))))
    sums: Array = indicator @ X.reshape(len(X), -1)
    return sums.reshape(-1, *X.shape[1:])


def average_by_class(X: Array, codes: Array) -> Array:
    """Return the mean of each class's rows, of shape (n_classes, ...)."""
    means: Array = (sum_by_class(X, codes).T / np.bincount(codes).astype(X.dtype)).T
    return means


def fix_signs(vectors: Array) -> Array:
    """Make each column's largest entry positive, since a solver may return either sign."""
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    signed: Array = vectors * np.sign(largest)
    return signed


def solve_conjugate_gradients(
    product: Callable[[Array], Array], targets: Array, tolerance: float = 1e-4, max_iter: int = 500
) -> Array:
    """Solve ``product(x) = target`` for every row of `targets` at once.

    `product` applies a positive definite matrix to each row. SciPy's solver takes one target at a
    time, which would pass over the data once for each.
    """
    solution, residual, direction = np.zeros_like(targets), targets.copy(), targets.copy()
    error = (residual**2).sum(axis=1, keepdims=True)
    max_error, tiny = tolerance**2 * error, np.finfo(targets.dtype).tiny
    for _ in range(max_iter):
        if (error <= max_error).all():
            break
        image = product(direction)
        curvature = (direction * image).sum(axis=1, keepdims=True)
        step = (error > max_error) * error / (curvature + tiny)
        solution += step * direction
        residual -= step * image
        previous_error, error = error, (residual**2).sum(axis=1, keepdims=True)
        direction = residual + error / (previous_error + tiny) * direction
    if not (error <= max_error).all():
        warnings.warn(
            f"Conjugate gradients did not reach tolerance={tolerance} in max_iter={max_iter} "
            "iterations. Increase the regularisation.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return solution
