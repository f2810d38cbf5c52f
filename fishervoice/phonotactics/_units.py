"""A set of left-to-right HMMs: estimating it from aligned frames, and searching with it.

A frame's label is ``state * n_units + unit``.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from .._base import Array
from ..ubm import Mixture, Scorer, exponentiate_scores, train_mixture
from ._viterbi import find_best_paths

_PRIOR_FRAMES = 30  # the weight of the pooled variance in each Gaussian's
_EM_STEPS = 3
# Long clips are searched as a batch of windows. Paths from any start merge within a few units,
# so the overlap between windows removes boundary effects.
_WINDOW_FRAMES = 500
_OVERLAP_FRAMES = 50
_MAX_FRAMES = 2**15  # read ahead, to be sorted by length


class Units(NamedTuple):
    """The probability to `stay` in each state, (n_states, n_units), and the states' mixtures.

    `weights` has shape (M, n_states, n_units); `means` and `variances` add an axis of n_features.
    """

    stay: Array
    weights: Array
    means: Array
    variances: Array


def estimate_units(frames: Array, labels: Array, shape: tuple[int, int, int]) -> Units:
    """Fit mixtures of `shape` (M, n_states, n_units) to labelled, time-ordered `frames`."""
    size, n_labels = shape[0], shape[1] * shape[2]
    counts = np.bincount(labels, minlength=n_labels)
    visits = np.bincount(labels[np.diff(labels, prepend=-1) != 0], minlength=n_labels)
    shuffled = np.random.default_rng(0).permutation(len(labels))
    rows_by_label = np.split(
        shuffled[labels[shuffled].argsort(kind="stable")], counts.cumsum()[:-1]
    )
    # A state that no frame reached models all speech, so that it can still be passed through.
    samples = (
        frames.take(rows if len(rows) else shuffled[:1024], axis=0) for rows in rows_by_label
    )
    mixtures = [train_mixture(sample, size, _EM_STEPS * (size > 1)) for sample in samples]
    weights, means, variances = (np.stack(part, axis=1) for part in zip(*mixtures, strict=True))
    occupancy = (weights * counts)[..., None]
    pooled = np.maximum((occupancy * variances).sum(axis=(0, 1)) / len(labels), 1e-4)
    variances += (pooled - variances) * (counts > 0)[:, None] / (1 + occupancy / _PRIOR_FRAMES)
    return Units(
        ((counts - visits + 1) / (counts + 2)).reshape(shape[1:]),
        weights.reshape(shape),
        means.reshape(*shape, -1),
        variances.reshape(*shape, -1),
    )


def extract_units(path: Array, n_units: int) -> Array:
    """Return the units that a path of labels passes through."""
    states, units = np.divmod(path, n_units)
    visited_units: Array = units[
        (np.diff(units, prepend=-1) != 0) | (np.diff(states, prepend=0) < 0)
    ]
    return visited_units


def expand_to_state_labels(sequence: Array, n_states: int, n_units: int) -> Array:
    """Return the labels of all the states of a sequence of units, in order."""
    labels: Array = (sequence[:, None] + n_units * np.arange(n_states)).ravel()
    return labels


def resample_rows(values: Array, length: int) -> Array:
    """Repeat or drop rows evenly, until there are `length`."""
    if length == len(values):
        return values
    return values[(2 * np.arange(length) + 1) * len(values) // (2 * length)]


class Decoder:
    """Viterbi decoding and alignment with a set of units. Each unit entered costs `penalty`."""

    def __init__(self, units: Units, penalty: float = 0) -> None:
        stay, weights, means, variances = units
        self.n_states, self.n_units = stay.shape
        n_features = means.shape[-1]
        mixture = Mixture(
            (weights * stay).ravel(),
            means.reshape(-1, n_features),
            variances.reshape(-1, n_features),
        )
        self._scorer = Scorer(mixture)
        by_gaussian = self._scorer.coefficients.reshape(len(weights), stay.size, -1)
        self._coefficients = np.ascontiguousarray(by_gaussian.transpose(0, 2, 1))
        # The last frame in a state leaves it, although its score includes a self-transition.
        self._entry_scores = (np.log((1 - stay) / stay).sum(axis=0) - penalty).astype(np.float32)

    def score_frames(self, frames: Array) -> Array:
        """Return ``log(p(frame | state) · stay)``, of shape (n_frames, n_states * n_units)."""
        blocks = []
        for expanded in self._scorer.expand_frames(frames):
            scores = expanded.T @ self._coefficients
            if len(scores) > 1:
                peak, total = exponentiate_scores(scores)
                scores[0] = peak + np.log(total)
            blocks.append(scores[0])
        return np.concatenate(blocks) if len(blocks) > 1 else blocks[0]

    def align_clips(self, clips: Sequence[Array], sequences: Sequence[Array]) -> list[Array]:
        """Return each clip's best labels, given its sequence of units."""
        chains = [
            expand_to_state_labels(sequence, self.n_states, self.n_units) for sequence in sequences
        ]

        def compute_lattice(row: int) -> Array:
            scores = self.score_frames(clips[row]).take(chains[row], axis=1)
            return resample_rows(scores, max(scores.shape))[..., None]  # if frames < states

        paths = find_best_paths(compute_lattice, list(map(len, clips)))
        return [
            resample_rows(chains[row][paths[row]], len(clips[row])) for row in range(len(clips))
        ]

    def decode_clips(self, clips: Iterable[Array]) -> Iterator[Array]:
        """Yield each clip's best labels, when any unit may follow any other."""
        batch, size = [], 0
        for frames in clips:
            batch.append(frames)
            size += len(frames)
            if size >= _MAX_FRAMES:
                yield from self._decode_batch(batch)
                batch, size = [], 0
        yield from self._decode_batch(batch)

    def _decode_batch(self, clips: list[Array]) -> Iterator[Array]:
        counts = [max(1, round(len(frames) / _WINDOW_FRAMES)) for frames in clips]
        windows, spans = [], []
        for frames, count in zip(clips, counts, strict=True):
            for start, stop in pairwise(part * len(frames) // count for part in range(count + 1)):
                overlap = min(start, _OVERLAP_FRAMES)
                windows.append(frames[start - overlap : stop + _OVERLAP_FRAMES])
                spans.append(slice(overlap, overlap + stop - start))

        def compute_lattice(row: int) -> Array:
            frames = resample_rows(windows[row], max(len(windows[row]), self.n_states))
            return self.score_frames(frames).reshape(-1, self.n_states, self.n_units)

        paths = find_best_paths(compute_lattice, list(map(len, windows)), self._entry_scores)
        parts = (paths[row][span] for row, span in enumerate(spans))
        return (np.concatenate(list(islice(parts, count))) for count in counts)
