"""The diagonal Gaussian mixture and its E-step, which every system shares."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from .._base import Array

# Posteriors below e^-30 change nothing, and much smaller ones are denormal, which is slow.
_LOG_FLOOR = np.float32(-30)


class Mixture(NamedTuple):
    """`weights` of shape (M,), and `means` and `variances` of shape (M, n_features), in float64."""

    weights: Array
    means: Array
    variances: Array


class Scorer:
    """A mixture in the form that scores frames with one matrix product.

    ``log(w·N(x))`` is linear in ``[1, x, x²]``. Frames are first moved to the mixture's centre,
    since far from it float32 would lose the difference of large squares. Scores are divided by
    `temperature`, so above 1 the posteriors are flatter.
    """

    def __init__(self, mixture: Mixture, temperature: float = 1) -> None:
        weights, means, variances = mixture
        self.centre = (weights @ means / weights.sum()).astype(np.float32)
        self.means = means - self.centre
        self.deviations = np.sqrt(variances)
        slopes = self.means / variances
        constants = np.log(weights) - 0.5 * np.sum(
            np.log(2 * np.pi * variances) + self.means * slopes, axis=1
        )
        coefficients = np.column_stack([constants, slopes, -0.5 / variances]) / temperature
        self.coefficients = coefficients.astype(np.float32)

    def expand_frames(self, frames: Array) -> Iterator[Array]:
        """Yield ``[1, x, x²]`` with one column per frame, in blocks whose scores fit the cache."""
        n = frames.shape[1]
        max_frames = min(max(2**17 // len(self.means), 384), 1024)
        step = -(-len(frames) // -(-len(frames) // max_frames))  # equal blocks
        for start in range(0, len(frames), step):
            block = frames[start : start + step]
            expanded = np.empty((1 + 2 * n, len(block)), np.float32)
            expanded[0] = 1
            centred = expanded[1 : 1 + n]
            centred[:] = block.T
            centred -= self.centre[:, None]
            np.square(centred, out=expanded[1 + n :])
            yield expanded

    def accumulate_sums(
        self, frames: Array, *, order: int, top: int | None = None
    ) -> tuple[Array, float]:
        """Return posterior-weighted sums about the centre, and the frames' total log-likelihood.

        The sums are float32, of shape (M, 1 + order·n_features): counts, then ``x``, then ``x²``.
        With `top`, each frame is assigned to its `top` most likely Gaussians only.
        """
        sums = np.zeros((len(self.means), 1 + order * frames.shape[1]), np.float32)
        total = 0.0
        for expanded in self.expand_frames(frames):
            if top is None or top >= len(sums):
                scores, components = self.coefficients @ expanded, None
            else:
                scores, components = _pop_top_scores(expanded.T @ self.coefficients.T, top)
            peak, normalizer = exponentiate_scores(scores)
            total += float((peak + np.log(normalizer)).sum(dtype=np.float64))
            # Dividing the few terms costs less than dividing the many posteriors.
            terms = expanded[: sums.shape[1]]
            terms *= 1 / normalizer
            if components is not None:
                columns = np.arange(0, components.size + 1, top)
                shape = len(sums), len(normalizer)
                scores = csc_array((scores.T.ravel(), components.T.ravel(), columns), shape)
            sums += scores @ terms.T
        return sums, total

    def compute_statistics(self, frames: Array, top: int | None = None) -> Array:
        """Return counts, then centred, whitened first-order sums: float32 (M, 1 + n_features)."""
        sums, _ = self.accumulate_sums(frames, order=1, top=top)
        shifts, scales = self._whitening
        sums -= sums[:, :1] * shifts
        sums *= scales
        return sums

    @cached_property
    def _whitening(self) -> tuple[Array, Array]:
        # With a column for the counts, since arithmetic on whole rows is much faster.
        shifts = np.insert(self.means, 0, 0, axis=1).astype(np.float32)
        return shifts, np.insert(1 / self.deviations, 0, 1, axis=1).astype(np.float32)


def exponentiate_scores(scores: Array) -> tuple[Array, Array]:
    """Replace `scores` by ``exp(scores - peak)``; return the peak and the sum along axis 0."""
    peak = scores.max(axis=0)
    scores -= peak
    scores.clip(_LOG_FLOOR, 0, out=scores)  # several times faster than `maximum` with a scalar
    np.exp(scores, out=scores)
    normalizer = np.ones(len(scores), np.float32) @ scores.reshape(len(scores), -1)
    return peak, normalizer.reshape(peak.shape)


def _pop_top_scores(scores: Array, top: int) -> tuple[Array, Array]:
    """Remove each row's `top` scores; return them and their columns, of shape (top, n_rows)."""
    top_scores = np.empty((top, len(scores)), np.float32)
    components = np.empty(top_scores.shape, np.intp)
    flat, starts = scores.ravel(), np.arange(0, scores.size, scores.shape[1])
    for rank in range(top):  # a few passes of argmax beat one of argpartition
        indices = starts + scores.argmax(axis=1, out=components[rank])
        top_scores[rank] = flat[indices]
        flat[indices] = -np.inf
    return top_scores, components
