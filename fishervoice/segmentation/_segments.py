"""Where in a recording each language is spoken."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from .._base import Array
from ..audio import Clip
from ..calibration import BackEnd, ClipScores, DecisionRule, calibrate_windows
from ..execution import ClipList, annotate_clip_errors, wrap_speech
from ._labeling import ScoredWindows, label_windows
from ._windows import iterate_windows

_BATCH_WINDOWS = 128


class Segment(NamedTuple):
    """A span of speech in one language.

    Attributes
    ----------
    start, end : float
        Seconds from the start of the recording.
    language : label
        A member of the verifier's `classes_`, or its `unknown_label`.
    confidence : float
        The probability of that language, given the whole recording, averaged over the span.
    """

    start: float
    end: float
    language: Any
    confidence: float


def find_segments(
    clip: Clip,
    sample_rate: int,
    score_clips: Callable[[ClipList], ClipScores],
    back_end: BackEnd,
    rule: DecisionRule,
    turn_duration: float | None,
    max_pause: float,
) -> list[Segment]:
    """Label a resolved clip, which is decoded at `sample_rate`."""
    spans, durations, rows = [], [], []
    with annotate_clip_errors(clip, 0):
        for batch in batched(iterate_windows(clip, sample_rate), _BATCH_WINDOWS, strict=False):
            scores = score_clips(wrap_speech((window.samples for window in batch), sample_rate))
            spans += [(window.start, window.end) for window in batch]
            durations.append(scores.durations)
            rows.append(calibrate_windows(back_end, scores))
    if not spans:
        return []
    windows = ScoredWindows(np.array(spans), np.concatenate(durations), np.vstack(rows))
    path, probabilities = label_windows(windows, back_end, rule, turn_duration)
    times = np.round(windows.spans + (clip.start or 0), 3)
    is_boundary = (np.diff(path) != 0) | (windows.measure_pauses() > max_pause)
    return [
        Segment(
            float(times[turn[0], 0]),
            float(times[turn[-1], 1]),
            rule.labels.item(path[turn[0]]),
            min(float(np.average(probabilities[turn], weights=windows.durations[turn])), 1.0),
        )
        for turn in np.split(np.arange(len(path)), np.flatnonzero(is_boundary) + 1)
    ]


def summarize_segments(segments: Iterable[Segment]) -> dict[str, Array]:
    """Return how long each language is spoken, as a table with the longest first.

    Parameters
    ----------
    segments : iterable of Segment
        Such as the result of `LanguageVerifier.segment`.

    Returns
    -------
    table : dict of str to ndarray of shape (n_languages,)
        Each `language`, the total `duration` of its segments in seconds, and that duration's
        `fraction` of all segments. ``pandas.DataFrame(table)`` works.

    Examples
    --------
    >>> table = summarize_segments([Segment(0, 2, "en", 0.9), Segment(3, 9, "es", 0.8)])
    >>> table["language"].tolist(), table["fraction"].tolist()
    (['es', 'en'], [0.75, 0.25])
    """
    totals: dict[Any, float] = defaultdict(float)
    for segment in segments:
        totals[segment.language] += segment.end - segment.start
    languages = sorted(totals, key=totals.__getitem__, reverse=True)
    durations = np.array([totals[language] for language in languages], float)
    return {
        "language": np.fromiter(languages, object),
        "duration": durations,
        "fraction": durations / durations.sum(),
    }
