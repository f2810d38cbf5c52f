"""Decoding, measuring and checking clips outside a pipeline."""

from functools import partial
from typing import Any

import numpy as np

from .._base import Array, ClipError, check_integer, compute_digest
from ..audio import MAX_RATE, MIN_RATE, read_waveforms, sum_durations
from ..vad import DETECTOR_SAMPLE_RATE
from ._clip_list import annotate_clip_errors, check_clips
from ._executor import map_clips
from ._function import ClipFunction


def _measure_speech_duration(samples: Array, sample_rate: float, speech_regions: Array) -> Array:
    return np.array(sum_durations(speech_regions))


SPEECH_DURATION = ClipFunction(
    _measure_speech_duration,
    DETECTOR_SAMPLE_RATE,
    partial(compute_digest, "speech duration"),
    reads_samples=False,
    workers="auto",
    stack=True,
)


def load(clip: Any, rate: int) -> Array:
    """Decode one clip as the stages do.

    Parameters
    ----------
    clip : clip
        A path, bytes, a binary file, ``(samples, rate)`` or a `Clip`.
    rate : int
        The requested sample rate, in Hz.

    Returns
    -------
    samples : ndarray of shape (n_samples,)
        One channel of float32.
    """
    check_integer("rate", rate, MIN_RATE, MAX_RATE)
    resolved = check_clips([clip]).variants[0].clip
    with annotate_clip_errors(resolved, 0):
        return read_waveforms(resolved, [rate])[0]


def find_unusable(
    clips: Any,
    *,
    sample_rate: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> list[ClipError]:
    """List every clip for which `fit` or `predict` would raise an error.

    Parameters
    ----------
    clips : sequence of clips
        The corpus to check. Each clip is decoded in full.
    sample_rate : float, optional
        The rate of bare arrays.
    n_jobs : int, optional
        The number of parallel workers.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    errors : list of UnreadableAudioError or NoSpeechError
        One for each unusable clip, in order, with its `index`, `name` and `cause`.

    Examples
    --------
    >>> [(error.index, error.cause) for error in find_unusable([([0.0] * 8000, 8000)])]
    [(0, 'no speech: it is silent')]
    """
    results = map_clips(
        check_clips(clips, sample_rate, on_error="return"),
        [SPEECH_DURATION],
        on_error="return",
        n_jobs=n_jobs,
        description="Checking" if verbose else None,
    )
    return [result for result in results if isinstance(result, ClipError)]
