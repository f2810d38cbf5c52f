"""Training a mixture by splitting and expectation-maximisation."""

from functools import partial

import numpy as np

from .._base import Array, open_thread_map, show_progress
from ._mixture import Mixture, Scorer

_VARIANCE_FLOOR = 0.01  # as a fraction of each feature's variance
_MIN_COUNT = 1.5  # a Gaussian with fewer frames has no variance to estimate
_GROWTH_FRAMES = 200  # frames per Gaussian while the mixture grows
_GROWTH_STEPS = 3
_MOMENTUM = 0.8
_CHUNK_FRAMES = 4096  # fixed, so that the sums do not depend on the number of threads


def split_gaussians(mixture: Mixture, size: int, total_variances: Array) -> Mixture:
    """Split the heaviest Gaussians, each along its widest feature, until there are `size`."""
    weights, means, variances = (part.copy() for part in mixture)
    while len(weights) < size:
        parents = np.argsort(-weights, kind="stable")[: size - len(weights)]
        widest = parents, (variances[parents] / total_variances).argmax(axis=1)
        # The mean and variance of each half of a normal distribution.
        steps = np.zeros_like(means)
        steps[widest] = np.sqrt(2 / np.pi * variances[widest])
        variances[widest] *= 1 - 2 / np.pi
        weights[parents] /= 2
        weights = np.concatenate([weights, weights[parents]])
        means = np.vstack([means - steps, (means + steps)[parents]])
        variances = np.vstack([variances, variances[parents]])
    return Mixture(weights, means, variances)


def maximize_likelihood(sums: Array, centre: Array, total_variances: Array) -> Mixture:
    """Return the mixture for second-order `sums`; splits of heavy Gaussians replace empty ones.

    `total_variances` has each feature's overall variance, which sets the floor.
    """
    occupied = sums[sums[:, 0] >= min(_MIN_COUNT, sums[:, 0].max())]
    means, squares = np.hsplit(occupied[:, 1:] / occupied[:, :1], 2)
    variances = np.maximum(squares - means**2, _VARIANCE_FLOOR * total_variances)
    mixture = Mixture(occupied[:, 0] / occupied[:, 0].sum(), means + centre, variances)
    return split_gaussians(mixture, len(sums), total_variances)


def train_mixture(
    frames: Array,
    size: int,
    n_iter: int,
    *,
    n_jobs: int | None = None,
    description: str | None = None,
) -> Mixture:
    """Fit `size` Gaussians to shuffled `frames`, of shape (n_frames, n_features).

    The mixture doubles on small subsamples. Of the `n_iter` steps at full size, only the last
    see every frame: early steps need a direction, not precision. All but the last two add
    momentum to the means, which about halves the steps to a given likelihood.
    """
    initial_frames = frames[: 2**14].astype(np.float64)
    total_variances = np.maximum(initial_frames.var(axis=0), 1e-8)
    mixture = Mixture(np.ones(1), initial_frames.mean(axis=0)[None], total_variances[None])
    sizes = [-(-size // 2**halvings) for halvings in range((size - 1).bit_length() - 1, 0, -1)]
    schedule = [(part, _GROWTH_FRAMES * part) for part in sizes for _ in range(_GROWTH_STEPS)]
    min_frames = min(_GROWTH_FRAMES * size, len(frames))
    schedule += [
        (size, int(max(min_frames, len(frames) / 1.5**remaining)))
        for remaining in reversed(range(n_iter))
    ]
    with open_thread_map(n_jobs) as map_threads:
        start, previous_means = 0, None
        for step, (part, count) in enumerate(show_progress(schedule, description)):
            # Each step moves on to fresh frames, so that none is overfitted.
            start = start if start + count <= len(frames) else 0
            sample = frames[start : start + count]
            start += count
            scorer = Scorer(split_gaussians(mixture, part, total_variances))
            chunks = np.array_split(sample, -(-len(sample) // _CHUNK_FRAMES))
            results = map_threads(partial(scorer.accumulate_sums, order=2), chunks)
            totals = sum((sums for sums, _ in results), np.zeros(()))
            mixture = maximize_likelihood(totals, scorer.centre, total_variances)
            # Splitting, and replacing an empty Gaussian, change the order of the means.
            means = mixture.means if part == size and totals[:, 0].min() >= _MIN_COUNT else None
            if means is not None and previous_means is not None and step < len(schedule) - 2:
                mixture = mixture._replace(means=means + _MOMENTUM * (means - previous_means))
            previous_means = means
    return mixture
