"""Short trials cut from the training clips, so that calibration sees many durations."""

from collections.abc import Sequence

import numpy as np

from .._base import Array

_MIN_DURATION, _MAX_DURATION = 0.3, 60
# A few clips each give several excerpts, and many clips need not all give one.
_MIN_EXCERPTS, _MAX_CLIPS = 600, 2000
_MAX_EXCERPTS_PER_CLIP = 10


def plan_excerpts(
    durations: Array, codes: Array, fixed: Sequence[float] | None, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return each excerpt's clip index, in order, and its duration: one of `fixed`, or random."""
    # Each language's first clips come first, so that a rare one is not left out.
    order = rng.permutation(len(durations))
    order = order[np.argsort(codes[order], kind="stable")]
    ranks = np.arange(len(order)) - np.searchsorted(codes[order], codes[order])
    rows = np.sort(order[np.argsort(ranks, kind="stable")][:_MAX_CLIPS])
    if fixed is None:
        count = min(_MAX_EXCERPTS_PER_CLIP, -(-_MIN_EXCERPTS // len(rows)))
        rows = rows.repeat(np.minimum(count, durations[rows] // 1.5).astype(int))
        limits = np.minimum(0.75 * durations[rows], _MAX_DURATION)
        return rows, np.exp(rng.uniform(np.log(_MIN_DURATION), np.log(limits)))
    rows, lengths = rows.repeat(len(fixed)), np.tile(fixed, len(rows))
    is_shorter = lengths < 0.75 * durations[rows]
    return rows[is_shorter], lengths[is_shorter]
