"""The base class and helpers of the stages that take statistics."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from .._base import Array, Stage, check_matrices


class StatisticsStage(Stage):
    """A stage that takes the output of `UBMStatistics`."""

    def _check_statistics(self, X: Any, *, reset: bool) -> Array:
        """Check the parameters, and return `X` with the shape that it had in `fit`."""
        self.check_parameters()
        statistics: Array = check_matrices(self, X, reset=reset)
        requirement = f"{type(self).__name__} takes the output of UBMStatistics"
        if statistics.ndim != 3 or statistics.shape[2] < 2:
            raise ValueError(
                f"{requirement}, of shape (n_clips, M, 1 + n_features); got {statistics.shape}."
            )
        counts = statistics[..., 0]
        if (invalid := np.flatnonzero((counts.min(axis=1) < 0) | (counts.max(axis=1) == 0))).size:
            raise ValueError(f"{requirement}, but clip {invalid[0]} has negative counts, or none.")
        return np.ascontiguousarray(statistics)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def split_batches(statistics: Array) -> Iterator[slice]:
    """Yield slices of clips, long enough for efficient products and short enough to copy."""
    yield from gen_batches(len(statistics), 128)


def compute_map_offsets(statistics: Array, relevance: float) -> Array:
    """Return the MAP offsets ``(μ - m) / σ``, of shape (..., M, n_features)."""
    offsets: Array = statistics[..., 1:] / (statistics[..., :1] + np.float32(relevance))
    return offsets
