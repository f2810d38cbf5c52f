"""The Viterbi search, over many clips at once.

A lattice holds one clip's scores, of shape (n_frames, n_states, n_units). Each unit is a
left-to-right chain without skips, so a path through it leaves every state exactly once. The cost of
a self-transition can therefore be part of the scores, and all other transitions become one cost for
entering the unit.
"""

from collections.abc import Callable

import numpy as np

from .._base import Array

_MAX_CELLS = 2**22


def find_best_paths(
    compute_lattice: Callable[[int], Array], lengths: list[int], entry_scores: Array | None = None
) -> list[Array]:
    """Return each clip's best path, as ``state * n_units + unit`` for every frame.

    With `entry_scores`, the log-probability of entering each unit, any unit may follow any other.
    Without, there is one unit, traversed once. Clips of similar `lengths` are searched in batches.
    A path does not depend on the other lattices in its batch.
    """
    order = np.argsort(lengths)
    paths: list[Array] = []
    batch: list[Array] = []
    max_shape = np.zeros(3, int)
    for lattice in map(compute_lattice, order.tolist()):
        max_shape = np.maximum(max_shape, lattice.shape)
        if batch and (len(batch) + 1) * max_shape.prod() > _MAX_CELLS:
            paths += _search_batch(batch, entry_scores)
            batch, max_shape = [], np.array(lattice.shape)
        batch.append(lattice)
    if batch:
        paths += _search_batch(batch, entry_scores)
    return [paths[rank] for rank in order.argsort()]


def _search_batch(lattices: list[Array], entry_scores: Array | None) -> list[Array]:
    lengths = np.array([len(lattice) for lattice in lattices])
    state_counts = np.array([lattice.shape[1] for lattice in lattices])
    clips, n_units = np.arange(len(lattices)), lattices[0].shape[2]
    # Scores become the best totals in place. State 0 is a non-emitting entry state.
    shape = int(lengths.max()), 1 + int(state_counts.max()), len(clips), n_units
    totals: Array = np.zeros(shape, np.float32)
    for clip, lattice in enumerate(lattices):
        totals[: lengths[clip], 1 : 1 + state_counts[clip], clip] = lattice
    totals[0, 2:] = -np.inf
    best_units = np.zeros((len(totals), len(clips)), np.intp)
    if entry_scores is None:
        totals[:, 0] = -np.inf
    else:
        totals[0, 1] += entry_scores
    best = np.empty_like(totals[0, 1:])
    for frame, current in enumerate(totals):
        if frame:
            previous = totals[frame - 1]
            current[1:] += np.maximum(previous[1:], previous[:-1], out=best)
        if entry_scores is not None:
            exits = current[-1, clips, current[-1].argmax(axis=1, out=best_units[frame])]
            np.add(exits[:, None], entry_scores, out=current[0])

    # Backtracking: each clip has an index into its frame's flattened totals.
    stride, flat = len(clips) * n_units, totals.reshape(len(totals), -1)
    exit_indices = best_units + (state_counts * stride + clips * n_units)
    indices = np.empty_like(best_units)
    index = indices[-1] = exit_indices[-1]
    is_finished = np.arange(len(totals))[:, None] >= lengths - 1
    for frame in range(len(totals) - 2, -1, -1):
        row, predecessor = flat[frame], index - stride
        index = np.where(row[predecessor] > row[index], predecessor, index)
        index = indices[frame] = np.where(
            (index < stride) | is_finished[frame], exit_indices[frame], index
        )
    paths = (indices // stride - 1) * n_units + indices % n_units
    return [paths[:length, clip].copy() for clip, length in enumerate(lengths)]
