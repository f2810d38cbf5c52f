"""A network's activations, averaged over each clip's speech."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base import Array
from ..audio import HOP_DURATION
from ..execution import Speech
from ._windows import MAX_WINDOW_HOPS, Window, iterate_windows


def pool_windows(
    sum_windows: Callable[[Sequence[Window]], Array], clips: Sequence[Speech]
) -> tuple[Array, Array]:
    """Return each clip's mean vector, (n_clips, n_features), and its seconds of speech.

    `sum_windows` returns a row for each window: its frames' sum, weighted by their speech hops.
    """
    windows = (
        (index, window) for index, clip in enumerate(clips) for window in iterate_windows(*clip)
    )
    totals: list[Any] = [0] * len(clips)
    hop_counts = np.zeros(len(clips), np.float32)
    for batch in _batch_windows(windows):
        sums = sum_windows([window for _, window in batch])
        for (index, window), row in zip(batch, sums, strict=True):
            totals[index] += row
            hop_counts[index] += window.is_speech.sum()
    return np.array(totals) / hop_counts[:, None], HOP_DURATION * hop_counts


def _batch_windows(windows: Iterable[tuple[int, Window]]) -> Iterator[list[tuple[int, Window]]]:
    """Group short windows, whose products would otherwise be bound by reading the weights."""
    batch: list[tuple[int, Window]] = []
    hop_count = 0
    for index, window in windows:
        if (hop_count := hop_count + len(window.is_speech)) > MAX_WINDOW_HOPS:
            yield batch
            batch, hop_count = [], len(window.is_speech)
        batch.append((index, window))
    if batch:
        yield batch
