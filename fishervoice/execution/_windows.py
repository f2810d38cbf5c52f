"""Evenly spread windows of a clip's speech, for scoring only part of it."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base import Array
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


class WindowReducer(NamedTuple):
    """How `map_clips` divides each clip's speech into windows, and combines their results.

    Attributes
    ----------
    reduce : callable
        ``reduce(windows)`` takes a clip's `SpeechWindows` and returns the clip's result. It runs in
        the worker, and so must be picklable.
    window_duration : float
        The most seconds of speech in a window.
    max_speech_duration : float, default=inf
        The most seconds in all of a clip's windows.
    """

    reduce: Callable[[SpeechWindows], Any]
    window_duration: float
    max_speech_duration: float = math.inf


class SpeechWindows(Sequence[list[Any]]):
    """For each window of a clip, the list of the functions' results, computed when it is read.

    The windows are ordered so that each is distant from those before it. A clip that fits in one
    window has the results that it has without windows.

    Attributes
    ----------
    speech_duration : float
        The seconds of speech in the whole clip.
    window_duration : float
        The seconds of speech in each window.
    """

    def __init__(
        self, regions: Array, reducer: WindowReducer, compute: Callable[[Array | None], list[Any]]
    ) -> None:
        windows = select_windows(regions, reducer.window_duration, reducer.max_speech_duration)
        self.speech_duration = sum_durations(regions)
        self.window_duration = min(self.speech_duration, reducer.max_speech_duration) / len(windows)
        is_whole_clip = self.window_duration == self.speech_duration
        order = _order_by_distance(len(windows))
        self._windows = [None if is_whole_clip else windows[index] for index in order]
        self._compute = compute

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> list[Any]:  # type: ignore[override]
        return self._compute(self._windows[index])

    def __iter__(self) -> Iterator[list[Any]]:
        # The inherited method would take a function's IndexError for the end of the sequence.
        return map(self._compute, self._windows)
