"""The base class of the stages that train a factor subspace."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._base import (
    Array,
    TransformerMixin,
    check_integer,
    limit_blas_threads,
    open_thread_map,
    show_progress,
)
from ..ubm import StatisticsStage, split_batches
from ._factors import Posterior, initialize_loadings, update_loadings


class FactorStage(TransformerMixin, StatisticsStage):
    """Trains loadings; a subclass supplies the offsets that centre the statistics.

    BLAS gets one thread: the clips' small systems are several times slower on more.
    """

    def __init__(
        self,
        rank: int | None = None,
        *,
        n_iter: int = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.rank = rank
        self.n_iter = n_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit_loadings(
        self, X: Array, offsets: Array, codes: Array, default_rank: int, degrees_of_freedom: int
    ) -> None:
        """Fit `loadings_` to the variation of the clips about ``offsets[codes]``."""
        n_features = X.shape[2] - 1
        max_rank = max(1, min(degrees_of_freedom, X.shape[1] * n_features))
        rank = max(1, min(default_rank, max_rank // 4)) if self.rank is None else self.rank
        if rank > max_rank:
            raise ValueError(
                f"rank={rank} is too large: {len(X)} clips of {X.shape[1] * n_features} "
                f"dimensions allow at most {max_rank}. Decrease rank, or leave it as None."
            )

        def centre_block(rows: slice) -> tuple[Array, Array]:
            sums = offsets[codes[rows]]
            sums *= -X[rows, :, :1]
            sums += X[rows, :, 1:]
            return X[rows, :, 0].copy(), sums.reshape(len(sums), -1)

        def map_blocks(function: Callable[[Array, Array], Any]) -> Iterator[Any]:
            return map_threads(lambda rows: function(*centre_block(rows)), split_batches(X))

        with limit_blas_threads(), open_thread_map(self.n_jobs) as map_threads:
            loadings = initialize_loadings(map_blocks, X[..., 0].mean(axis=0), n_features, rank)
            for _ in show_progress(
                range(self.n_iter), self._get_description("Training the subspace")
            ):
                loadings = update_loadings(map_blocks, loadings)
        self.loadings_ = loadings

    def _infer_factors(self, X: Array) -> Array:
        """Return each clip's factors, of shape (n_clips, rank)."""

        def infer_block(rows: slice) -> Array:
            counts = X[rows, :, 0].copy()
            return posterior.infer_factors(counts, X[rows, :, 1:].reshape(len(counts), -1))[0]

        with open_thread_map(self.n_jobs) as map_threads:
            posterior = self._get_derived(Posterior, self.loadings_)
            return np.vstack(list(map_threads(infer_block, split_batches(X))))

    def check_parameters(self) -> None:
        if self.rank is not None:
            check_integer("rank", self.rank)
        check_integer("n_iter", self.n_iter, 0)
