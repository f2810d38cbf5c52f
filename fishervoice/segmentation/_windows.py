"""Cutting a recording's speech into windows of a few seconds, in one pass."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
lazy from scipy.ndimage import uniform_filter1d

from .._base import Array
from ..audio import (
    HOP_DURATION,
    MIN_DURATION,
    Clip,
    compute_hop_energies,
    extract_regions,
    stream_waveforms,
)
from ..vad import BlockDetector

# In seconds.
_BLOCK_DURATION = 60
_MIN_PAUSE = 0.2  # a shorter pause stays inside its window
_MIN_WINDOW, _MAX_WINDOW = 1.5, 4.5


class Window(NamedTuple):
    """A span of the recording in seconds, and the `samples` of the speech in it."""

    start: float
    end: float
    samples: Array


def iterate_windows(clip: Clip, rate: int) -> Iterator[Window]:
    """Yield the windows of a resolved clip, holding only about a block of it at a time."""
    detector = BlockDetector(rate, 1, _BLOCK_DURATION)
    offset, samples, regions = 0.0, np.empty(0, np.float32), np.empty((0, 2))

    def iterate_blocks() -> Iterator[tuple[Array, Array, bool]]:
        for (chunk,) in stream_waveforms(clip, [rate]):
            yield from ((*block, False) for block in detector.push(chunk[:, None]))
        yield *detector.detect_remainder(), True

    for block_samples, block_regions, is_last in iterate_blocks():
        regions = np.vstack([regions, block_regions + len(samples) / rate])
        samples = np.concatenate([samples, block_samples])
        spans = _find_spans(samples, rate, regions)
        # The last window may continue in the next block.
        is_open = not is_last and spans and spans[-1][1] > len(samples) / rate - _MIN_PAUSE
        consumed = round(spans.pop()[0] * rate) if is_open else len(samples)
        for start, end in spans:
            speech = extract_regions(samples, rate, np.clip(regions, start, end))
            if len(speech) >= MIN_DURATION * rate:
                yield Window(offset + start, offset + end, speech.copy())
        samples, regions = samples[consumed:], np.maximum(regions - consumed / rate, 0)
        regions = regions[regions[:, 1] > 0]
        offset += consumed / rate


def _find_spans(samples: Array, rate: int, regions: Array) -> list[tuple[float, float]]:
    """Cut where languages may change: at pauses first, and then at energy minima."""
    if not len(regions):
        return []
    energies = compute_hop_energies(samples, rate)
    levels = uniform_filter1d(np.log(energies + 1e-9 * energies.max() + 1e-30), 30)
    hop_duration = round(HOP_DURATION * rate) / rate
    spans: list[tuple[float, float]] = []
    for run in np.split(regions, np.flatnonzero(regions[1:, 0] - regions[:-1, 1] > _MIN_PAUSE) + 1):
        cuts, end = [float(run[0, 0])], float(run[-1, 1])
        while end - cuts[-1] > _MAX_WINDOW:
            first = round((cuts[-1] + _MIN_WINDOW) / hop_duration)
            last = round(min(cuts[-1] + _MAX_WINDOW, end - _MIN_WINDOW) / hop_duration)
            cuts.append((first + int(levels[first:last].argmin())) * hop_duration)
        spans += pairwise([*cuts, end])
    return spans
