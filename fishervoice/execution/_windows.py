"""Evenly spread windows of a clip's speech, for scoring only part of it."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._base import Array, NoSpeechError
from ..audio import crop_regions, sum_durations


def select_windows(regions: Array, window_duration: float, max_duration: float) -> list[Array]:
    """Return the regions of each of the evenly spaced, equally long windows of speech.

    Each lasts at most `window_duration`. Together they last `max_duration`, or cover all `regions`.
    """
    total_duration = sum_durations(regions)
    duration = min(total_duration, max_duration)
    count = math.ceil(duration / window_duration)
    offsets = (np.arange(count) * total_duration + (total_duration - duration) / 2) / count
    return [crop_regions(regions, offset, duration / count) for offset in offsets]


def _order_by_distance(count: int) -> list[int]:
    """Return ``range(count)`` permuted so that every prefix is evenly spread.

    This is van der Corput's sequence, rotated by a quarter: a recording's opening is atypical.
    """
    positions = np.zeros(1)
    while len(positions) < count:
        positions = np.concatenate([positions, positions + 0.5 / len(positions)])
    return list(dict.fromkeys(((positions + 0.25) % 1 * count).astype(int).tolist()))


class ReducedClip(NamedTuple):
    """The `result` of a `WindowReducer`, and the `speech_duration` of the whole clip."""

    result: Any
    speech_duration: float


class WindowReducer(NamedTuple):
    """How `map_clips` divides a long clip's speech into windows, and combines their results.

    Attributes
    ----------
    reduce : callable
        Takes an iterator with each window's list of the functions' results, and returns the clip's
        result. A window is computed when it is read, and is distant from those before it. It runs
        in the worker, and so must be picklable.
    window_duration : float
        The most seconds of speech in a window.
    max_speech_duration : float
        The seconds in all of a clip's windows. A clip with no more speech than this is not divided.
    """

    reduce: Callable[[Iterator[Any]], Any]
    window_duration: float
    max_speech_duration: float

    def reduce_clip(self, regions: Array, compute: Callable[[Array], list[Any]]) -> ReducedClip:
        """Run `reduce` on the results of `compute` for the windows of the speech `regions`."""
        windows = select_windows(regions, self.window_duration, self.max_speech_duration)
        ordered = [windows[index] for index in _order_by_distance(len(windows))]
        return ReducedClip(self.reduce(_iterate_rows(ordered, compute)), sum_durations(regions))


def _iterate_rows(
    windows: list[Array], compute: Callable[[Array], list[Any]]
) -> Iterator[list[Any]]:
    """Yield the row of each window but the silent ones; raise if all are silent."""
    silent_count = 0
    for window in windows:
        try:
            yield compute(window)
        except NoSpeechError:
            if (silent_count := silent_count + 1) == len(windows):
                raise
