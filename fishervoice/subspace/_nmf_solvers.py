"""Solvers for non-negative matrix factorisation.

The paper writes ``V ≈ W·H`` with one column per clip. Here ``V`` and ``H`` are transposed, to have
one row per clip: ``vectors ≈ codes @ basis.T``.
"""

from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from .._base import (
    Array,
    show_progress,
)


def find_most_distant(vectors: Array, count: int) -> Array:
    """Return the `count` columns with the greatest summed distance to the others (eq. 13)."""
    centred = (vectors - vectors.mean(axis=1, keepdims=True)).astype(np.float64)
    squares = np.einsum("ij,ij->j", centred, centred)
    totals = np.empty(len(squares))
    for block in gen_batches(len(squares), 256):
        distances = squares[block, None] + squares - 2 * centred[:, block].T @ centred
        np.fill_diagonal(distances[:, block], 0)
        totals[block] = np.sqrt(np.maximum(distances, 0)).sum(axis=1)
    # In float32, so that rounding does not break what are really ties.
    return np.argsort(-totals.astype(np.float32), kind="stable")[:count]


def _update_multiplicative(factor: Array, products: Array, gram: Array) -> Array:
    """Return `factor` after one multiplicative update (eq. 10 and 11)."""
    updated: Array = factor * (products / (factor @ gram + np.finfo(factor.dtype).tiny))
    return updated


def _invert_gram(gram: Array) -> tuple[Array, float]:
    """Return the inverse of ``gram + penalty·I``, and the penalty."""
    values, vectors = np.linalg.eigh(gram)
    penalty = max(np.median(values), 1e-7 * values[-1], 1e-30)
    return vectors / (np.maximum(values, 0) + penalty) @ vectors.T, penalty


def _update_admm(
    factor: Array, dual: Array, products: Array, inverted: tuple[Array, float], n_steps: int
) -> tuple[Array, Array]:
    """Move `factor` towards the non-negative least-squares solution, each row on its own.

    The shift to non-negative values gives every basis vector a large common part, which stalls
    multiplicative and coordinate updates. The alternating direction method of multipliers
    inverts the Gram matrix, and so is not slowed by it.
    """
    inverse, penalty = inverted
    unconstrained, coupling = (
        (products @ inverse).astype(dual.dtype),
        (penalty * inverse).astype(dual.dtype),
    )
    for _ in range(n_steps):
        estimate = (factor - dual) @ coupling
        estimate += unconstrained
        estimate += dual
        factor, dual = np.maximum(estimate, 0), np.minimum(estimate, 0)
    return factor, dual


def factorize(
    vectors: Array, rank: int, solver: str, n_iter: int, description: str | None
) -> Array:
    """Return the basis, of shape (n_dimensions, rank), for the positive rows of `vectors`."""
    if solver == "multiplicative":
        codes = vectors[:, find_most_distant(vectors, rank)].astype(np.float64)
        vectors = vectors.astype(np.float64)
        basis: Array = vectors.T @ codes
        for _ in show_progress(range(n_iter), description):
            codes = _update_multiplicative(codes, vectors @ basis, basis.T @ basis)
            basis = _update_multiplicative(basis, vectors.T @ codes, codes.T @ codes)
        return basis

    # The highest-variance columns approximate the most distant, which take quadratic time.
    codes = vectors[:, np.argsort(-vectors.var(axis=0), kind="stable")[:rank]]
    basis = np.zeros((vectors.shape[1], rank), vectors.dtype)
    basis_dual, codes_dual = np.zeros_like(basis), np.zeros_like(codes)
    for step in show_progress(range(n_iter), description):
        if step:
            codes, codes_dual = _update_admm(
                codes, codes_dual, vectors @ basis, _invert_gram(_compute_gram(basis)), 5
            )
        basis, basis_dual = _update_admm(
            basis, basis_dual, vectors.T @ codes, _invert_gram(_compute_gram(codes)), 5
        )
    return basis


def _compute_gram(factor: Array) -> Array:
    upcast = factor.astype(np.float64)
    gram: Array = upcast.T @ upcast
    return gram


class Encoder:
    """Finds the non-negative codes of positive vectors for fixed `components`."""

    def __init__(self, components: Array) -> None:
        # float64, since the component common to all clips is far larger than their differences.
        self.basis = components.T.astype(np.float64)
        self._gram = _compute_gram(self.basis)
        self._inverted = _invert_gram(self._gram)

    def solve_codes(self, products: Array, solver: str, n_iter: int, dtype: Any) -> Array:
        """Return the codes of the vectors whose `products` with `basis` are given."""
        if solver == "admm":
            start = np.zeros(products.shape, dtype)
            return _update_admm(start, start, products, self._inverted, 30)[0]
        codes = products
        for _ in range(n_iter):
            codes = _update_multiplicative(codes, products, self._gram)
        return codes.astype(dtype)
