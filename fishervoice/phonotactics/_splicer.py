"""Frame splicing, and its projection by PCA or LDA."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from sklearn.utils import gen_batches

from .._base import Array, fix_signs, sum_by_class

_SHRINKAGE = 1e-3
_BLOCK_FRAMES = 4096


class FrameSplicer(NamedTuple):
    """Keeps every `stride`-th frame; a `projection` mixes in its `neighbours` on each side."""

    stride: int
    neighbours: int
    projection: Array | None = None

    def splice_frames(self, frames: Array) -> Iterator[Array]:
        """Yield blocks of the kept frames, each concatenated with its neighbours."""
        for start in range(0, len(frames), _BLOCK_FRAMES * self.stride):
            times = np.arange(
                start, min(len(frames), start + _BLOCK_FRAMES * self.stride), self.stride
            )
            rows = times[:, None] + np.arange(-self.neighbours, self.neighbours + 1)
            yield frames.take(rows, axis=0, mode="clip").reshape(len(times), -1)

    def transform_frames(self, frames: Array) -> Array:
        """Return the frames that the HMMs model."""
        if self.projection is None:
            return frames[:: self.stride]
        return np.concatenate([block @ self.projection for block in self.splice_frames(frames)])


class Scatter:
    """The second moments of the clips' spliced frames, from which projections are estimated."""

    def __init__(self, clips: Sequence[Array], splicer: FrameSplicer) -> None:
        self._clips, self._splicer = clips, splicer
        moments = [
            (len(rows), rows.sum(axis=0), rows.T @ rows) for _, rows in self._iterate_batches()
        ]
        count, sums, products = (
            np.sum(part, axis=0, dtype=float) for part in zip(*moments, strict=True)
        )
        self._mean = sums / count
        self._total = products / count - np.outer(self._mean, self._mean)

    def _iterate_batches(self) -> Iterator[tuple[slice, Array]]:
        for batch in gen_batches(len(self._clips), 32):
            blocks = [
                block for clip in self._clips[batch] for block in self._splicer.splice_frames(clip)
            ]
            yield batch, np.concatenate(blocks)

    def fit_pca(self, n_components: int) -> FrameSplicer:
        """Keep the `n_components` directions of largest variance."""
        return self._keep_top_directions(self._total, np.eye(len(self._total)), n_components)

    def fit_lda(self, labels: Sequence[Array], n_components: int) -> FrameSplicer:
        """Keep the `n_components` directions that best separate the frames' `labels`."""
        counts = np.bincount(np.concatenate(labels))
        sums = np.zeros((len(counts), len(self._mean)))
        for batch, rows in self._iterate_batches():
            part = sum_by_class(rows, np.concatenate(labels[batch]))
            sums[: len(part)] += part
        offsets = sums / np.maximum(counts, 1)[:, None] - self._mean
        between = (offsets.T * counts / counts.sum()) @ offsets
        ridge = _SHRINKAGE * max(self._total.diagonal().mean(), 1e-3) * np.eye(len(between))
        return self._keep_top_directions(between, self._total - between + ridge, n_components)

    def _keep_top_directions(
        self, signal_scatter: Array, noise_scatter: Array, n_components: int
    ) -> FrameSplicer:
        directions = fix_signs(eigh(signal_scatter, noise_scatter)[1][:, ::-1][:, :n_components])
        return self._splicer._replace(projection=np.ascontiguousarray(directions, np.float32))
