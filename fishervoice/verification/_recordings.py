"""Cutting long recordings into training clips, for languages that have too few."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._base import Array, compute_digest
from ..execution import SPEECH_DURATION, ClipList, map_clips, select_windows

# In seconds of speech.
_WINDOW_DURATION = 8
_MAX_DURATION = 600  # of one recording: more adds time, but no speakers


def _get_regions(samples: Array, sample_rate: float, speech_regions: Array) -> Array:
    return speech_regions


_SPEECH_REGIONS = SPEECH_DURATION._replace(
    transform=_get_regions, get_key=partial(compute_digest, "speech regions"), stack=False
)


def split_recordings(
    clips: ClipList, labels: Array, min_clips: int, *, detect_speech: bool = True
) -> tuple[ClipList, Array]:
    """Replace the clips of each label that has fewer than `min_clips` by windows of their speech.

    Returns the clips and each one's index in `clips`. Those indices are unchanged, because a
    recording's first window replaces it and the others are appended.
    """
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(counts[codes] < min_clips)
    variants, origins = list(clips.variants), list(range(len(clips)))
    function = _SPEECH_REGIONS._replace(detect_speech=detect_speech)
    # The buffer is keyed by index, so it must not hold the audio that a window replaces.
    results = map_clips(replace(clips, buffer=None)[rows], [function])
    for row, (regions,) in zip(rows.tolist(), results, strict=True):
        variant, windows = variants[row], select_windows(regions, _WINDOW_DURATION, _MAX_DURATION)
        if len(windows) == 1:
            continue
        spans = [window.flat[[0, -1]] + (variant.clip.start or 0) for window in windows]
        first, *others = (replace(variant.clip, start=start, end=end) for start, end in spans)
        variants[row] = variant._replace(clip=first)
        for clip in others:
            variants.append(variant._replace(clip=clip, origin=len(variants)))
            origins.append(row)
    return replace(clips, variants=variants), np.array(origins)
