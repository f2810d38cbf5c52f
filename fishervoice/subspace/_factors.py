"""Factor analysis of statistics, which session compensation and i-vectors share.

A clip's whitened means are the UBM's plus ``U·x``, with standard normal factors ``x``. Given counts
``N`` and sums ``F``, the factors have the precision ``L = I + UᵀNU`` and the mean ``L⁻¹UᵀF``.
`loadings` is ``Uᵀ``, of shape (rank, M, n_features). Symmetric matrices are kept in LAPACK's
rectangular packed form, which halves every product and needs no unpacking to be solved.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs, lapack, qr

from .._base import Array, fix_signs

# Yields ``function(counts, sums)`` for each block of clips, on copies of shape (n_clips, M) and
# (n_clips, M·n_features).
type MapBlocks = Callable[[Callable[[Array, Array], Any]], Iterator[Any]]

_POWER_STEPS = 2
_INITIAL_RELEVANCE = 4


def _get_packed_indices(rank: int) -> tuple[Array, Array]:
    """Return the row and the column of each entry of a packed matrix."""
    indices = lapack.dtrttf(np.arange(rank**2, dtype=float).reshape(rank, rank))[0]
    rows, columns = np.divmod(indices.astype(int), rank)
    return rows, columns


def _factorize_cholesky(rank: int, packed: Array) -> Array:
    """Factorise each row of `packed` in place."""
    factorize = get_lapack_funcs("pftrf", (packed,))
    for matrix in packed:
        if factorize(rank, matrix, overwrite_a=True)[1]:
            raise ValueError(
                f"The precision matrix of rank={rank} is not positive definite in {packed.dtype}. "
                "Decrease rank, or pass the statistics as float64."
            )
    return packed


def _solve_cholesky(factorized: Array, targets: Array) -> Array:
    """Solve each system for its `targets`, of shape (n_systems, rank, k)."""
    solve = get_lapack_funcs("pftrs", (factorized,))
    pairs = zip(factorized, targets, strict=True)
    return np.array([solve(len(target), matrix, target)[0] for matrix, target in pairs])


class Posterior:
    """The posterior distribution of the factors of clips, given `loadings`."""

    def __init__(self, loadings: Array) -> None:
        self.rank = len(loadings)
        self.basis = loadings.reshape(self.rank, -1)
        self.rows, self.columns = _get_packed_indices(self.rank)
        indices = self.rows * self.rank + self.columns
        self.products = np.array(
            [(part @ part.T).take(indices) for part in loadings.swapaxes(0, 1)]
        )

    def infer_factors(self, counts: Array, sums: Array) -> tuple[Array, Array]:
        """Return the factors' means (n_clips, rank) and their packed, factorised precisions."""
        precisions = counts @ self.products
        precisions[:, self.rows == self.columns] += 1
        factorized = _factorize_cholesky(self.rank, precisions)
        return _solve_cholesky(factorized, (sums @ self.basis.T)[..., None])[..., 0], factorized

    def accumulate_moments(self, counts: Array, sums: Array) -> tuple[Array, ...]:
        """Sum over the clips: ``N·E[x·xᵀ]`` for each Gaussian, ``E[x]·Fᵀ``, ``E[x·xᵀ]`` and 1."""
        means, moments = self.infer_factors(counts, sums)
        invert = get_lapack_funcs("pftri", (moments,))
        for mean, matrix in zip(means, moments, strict=True):
            invert(self.rank, matrix, overwrite_a=True)
            matrix += mean.take(self.rows) * mean.take(self.columns)
        return counts.T @ moments, means.T @ sums, moments.sum(axis=0), np.array(len(sums))


def _sum_results(results: Iterator[tuple[Array, ...]]) -> tuple[Array, ...]:
    """Sum each element of the blocks' results."""
    totals = next(results)
    for parts in results:
        for total, part in zip(totals, parts, strict=True):
            total += part
    return totals


def _apply_scatter(basis: Array, counts: Array, sums: Array) -> tuple[Array, Array]:
    """Return `basis` times the clips' scatter matrix, and the number of clips."""
    # Divided by the root of their counts, all sums have the same noise.
    sums.reshape(*counts.shape, -1)[:] /= np.sqrt(counts + _INITIAL_RELEVANCE)[..., None]
    return (basis @ sums.T) @ sums, np.array(len(sums))


def initialize_loadings(
    map_blocks: MapBlocks, mean_counts: Array, n_features: int, rank: int
) -> Array:
    """Return the principal components as loadings, by power iteration over the clips."""
    size = len(mean_counts) * n_features
    # A fixed seed: the result hardly depends on the initial basis.
    image = np.random.default_rng(0).standard_normal(
        (min(rank + 10, size), size), mean_counts.dtype
    )
    for _ in range(_POWER_STEPS + 1):
        basis = qr(image.T, mode="economic", overwrite_a=True, check_finite=False)[0].T
        image, n_clips = _sum_results(map_blocks(partial(_apply_scatter, basis)))
    # Nyström's approximation makes use of the last product too.
    values, vectors = np.linalg.eigh((image @ basis.T).astype(float))
    vectors /= np.sqrt(np.where(values > 1e-5 * abs(values[-1]), values, np.inf) * n_clips)
    root = vectors.T.astype(image.dtype) @ image
    axes = np.linalg.eigh(root @ root.T)[1][:, ::-1][:, :rank]
    loadings = fix_signs(root.T @ axes).T.reshape(rank, -1, n_features)
    return np.ascontiguousarray(loadings / np.sqrt(mean_counts + _INITIAL_RELEVANCE)[:, None])


def update_loadings(map_blocks: MapBlocks, loadings: Array) -> Array:
    """Return the loadings after one EM step, rescaled so that the factors are standard normal."""
    posterior = Posterior(loadings)
    rank, M, n_features = loadings.shape
    weighted, cross, second_moment, n_clips = _sum_results(map_blocks(posterior.accumulate_moments))
    weighted[:, posterior.rows == posterior.columns] += 1e-4  # a Gaussian may have no frames
    solved = _solve_cholesky(
        _factorize_cholesky(rank, weighted), cross.reshape(rank, M, n_features).swapaxes(0, 1)
    )
    root = lapack.dtfttr(rank, _factorize_cholesky(rank, second_moment[None] / n_clips)[0])[0]
    updated: Array = np.tensordot(np.triu(root).astype(solved.dtype), solved, (1, 1))
    return updated
