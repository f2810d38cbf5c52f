"""Accuracy and costs, overall and by language, for many resamples of the speakers at once."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from .._base import Array, sum_by_class
from ._trials import Trials, encode_column, sum_weighted

METRICS = ("accuracy", "cavg", "cllr")
MAX_BATCH_ELEMENTS = 2**19


class SpeakerTotals:
    """Each speaker's error sums in each class, so that a resample never iterates over clips."""

    def __init__(self, trials: Trials, speaker_indices: Array) -> None:
        speakers, speaker_indices = np.unique(speaker_indices, return_inverse=True)
        self.trials, self.n_speakers = trials, len(speakers)
        pairs, pair_indices = np.unique(
            trials.class_indices * self.n_speakers + speaker_indices, return_inverse=True
        )
        is_correct = trials.llr.argmax(axis=1) == trials.class_indices
        values = np.column_stack(
            [np.ones(len(is_correct)), is_correct, trials.is_error, trials.log_losses]
        )
        bounds = np.searchsorted(pairs // self.n_speakers, np.arange(1, len(trials.clip_counts)))
        self.speakers_by_class = np.split(pairs % self.n_speakers, bounds)
        self.totals_by_class = np.split(sum_by_class(values, pair_indices), bounds)

    def compute_metrics(self, speaker_weights: Array, *, by_language: bool = False) -> Array:
        """Compute METRICS for each row of `speaker_weights`, of shape (n_resamples, n_speakers).

        The result has shape (n_resamples, n_rows, n_metrics). Row 0 is for all languages
        together; with `by_language`, a row for each language follows.
        """
        # An infinite cost times a speaker weight of 0 makes that resample's Cllr NaN.
        with np.errstate(invalid="ignore"):
            by_class = zip(self.speakers_by_class, self.totals_by_class, strict=True)
            sums = np.stack([speaker_weights[:, ids] @ totals for ids, totals in by_class], axis=1)
            clip_counts, correct_counts = sums[..., 0], sums[..., 1]
            means: Array = sums[..., 2:] / clip_counts[..., None]
            costs = np.split(means, 2, axis=-1)
            accuracy = correct_counts.sum(axis=1) / clip_counts[:, :-1].sum(axis=1)
            recall = (correct_counts / clip_counts)[:, :-1]
        weights = self.trials.compute_condition_weights(clip_counts > 0)
        overall = [accuracy, *(sum_weighted(weights, cost, (1, 2)) for cost in costs)]
        rows = [np.stack(overall, axis=-1)[:, None]]
        if by_language:
            weights = self.trials.compute_condition_weights(clip_counts > 0, by_detector=True)
            rows.append(np.stack([recall, *(sum_weighted(weights, c, 1) for c in costs)], axis=-1))
        return np.concatenate(rows, axis=1)

    def resample_speakers(self, n_resamples: int, rng: np.random.Generator) -> Iterator[Array]:
        """Yield batches of bootstrap speaker weights, of shape (batch_size, n_speakers)."""
        n = self.n_speakers
        batch_size = max(1, MAX_BATCH_ELEMENTS // max(n, self.trials.trial_types.size))
        for start in range(0, n_resamples, batch_size):
            size = min(batch_size, n_resamples - start)
            indices = rng.integers(n, size=(size, n)) + n * np.arange(size)[:, None]
            yield np.bincount(indices.ravel(), minlength=size * n).reshape(size, n).astype(float)


def encode_speakers(groups: ArrayLike | None, n_clips: int) -> Array:
    """Return each clip's speaker index. Without `groups`, each clip has its own speaker."""
    return np.arange(n_clips) if groups is None else encode_column("groups", groups, n_clips)[1]


def bootstrap_metrics(
    trials: Trials,
    speaker_indices: Array,
    n_resamples: int,
    rng: np.random.Generator,
    *,
    by_language: bool,
) -> tuple[Array, Array, Array]:
    """Return the values of METRICS, their 95% percentile intervals and the speaker counts.

    The shapes are (n_rows, n_metrics), (n_rows, n_metrics, 2) and (n_rows,), with rows as in
    `SpeakerTotals.compute_metrics`.
    """
    totals = SpeakerTotals(trials, speaker_indices)
    values = totals.compute_metrics(np.ones((1, totals.n_speakers)), by_language=by_language)[0]
    speaker_counts = np.array([totals.n_speakers, *map(len, totals.speakers_by_class)])
    speaker_counts = speaker_counts[: len(values)]
    intervals = np.full((*values.shape, 2), np.nan)
    if n_resamples:
        batches = totals.resample_speakers(n_resamples, rng)
        samples = np.concatenate(
            [totals.compute_metrics(weights, by_language=by_language) for weights in batches]
        )
        # One speaker gives no estimate of the variance between speakers.
        is_defined = (speaker_counts > 1)[:, None] & np.isfinite(values)
        is_defined &= np.isfinite(samples).any(axis=0)
        if is_defined.any():
            intervals[is_defined] = np.nanquantile(samples[:, is_defined], [0.025, 0.975], axis=0).T
    return values, intervals, speaker_counts
