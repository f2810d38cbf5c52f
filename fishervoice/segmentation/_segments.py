"""Where in a recording each language is spoken."""

from collections.abc import Callable
from itertools import batched, groupby
from typing import Any, NamedTuple

import numpy as np

from .._base import Array
from ..audio import Clip
from ..calibration import BackEnd, ClipScores, DecisionRule, concatenate_scores
from ..execution import ClipList, annotate_clip_errors, wrap_speech
from ._windows import iterate_windows

_BATCH_WINDOWS = 128
# Adjacent windows share a speaker, so their errors are not independent.
_LIKELIHOOD_SCALE = 0.6


class Segment(NamedTuple):
    """A span of speech in one language.

    Attributes
    ----------
    start, end : float
        Seconds from the start of the recording.
    language : label
        A member of the verifier's `classes_`, or its `unknown_label`.
    confidence : float
        The probability of that language, given its whole turn, across pauses.
    """

    start: float
    end: float
    language: Any
    confidence: float


def find_best_path(scores: Array, stay_probabilities: Array, priors: Array) -> Array:
    """Return each window's language. It persists, or is drawn anew from `priors`."""
    with np.errstate(divide="ignore"):
        totals, log_moves = np.log(priors), np.log(np.outer(1 - stay_probabilities, priors))
    log_stays = np.logaddexp(np.log(stay_probabilities)[:, None], log_moves)
    predecessors = np.empty(scores.shape, int)
    for window, row in enumerate(scores):
        stayed, moved = totals + log_stays[window], totals.max() + log_moves[window]
        predecessors[window] = np.where(stayed >= moved, np.arange(len(priors)), totals.argmax())
        totals = np.maximum(stayed, moved) + row
    path = np.full(len(scores), totals.argmax())
    for window in range(len(scores) - 1, 0, -1):
        path[window - 1] = predecessors[window, path[window]]
    return path


def _label_windows(
    log_likelihoods: Array, spans: Array, priors: Array, turn_duration: float
) -> Array:
    """Label the windows. A recording has few languages, so the priors adapt to its own."""
    stay_probabilities = np.exp(-np.minimum(np.diff(spans[:, 0], prepend=0) / turn_duration, 30))
    adapted_priors = priors
    for _ in range(3):
        path = find_best_path(
            _LIKELIHOOD_SCALE * log_likelihoods, stay_probabilities, adapted_priors
        )
        adapted_priors = (
            np.bincount(path, np.diff(spans)[:, 0], len(priors)) + turn_duration * priors
        )
        adapted_priors /= adapted_priors.sum()
    return path


def find_segments(
    clip: Clip,
    sample_rate: int,
    score_clips: Callable[[ClipList], ClipScores],
    back_end: BackEnd,
    rule: DecisionRule,
    turn_duration: float,
) -> list[Segment]:
    """Label a resolved clip, which is decoded at `sample_rate`."""
    bounds, parts = [], []
    with annotate_clip_errors(clip, 0):
        for windows in batched(iterate_windows(clip, sample_rate), _BATCH_WINDOWS, strict=False):
            bounds += [(window.start, window.end) for window in windows]
            parts.append(score_clips(wrap_speech((item.samples for item in windows), sample_rate)))
    if not parts:
        return []
    spans, scores = np.array(bounds), concatenate_scores(parts)
    path = _label_windows(back_end.transform(*scores), spans, rule.priors, turn_duration)
    times, labels = np.round(spans + (clip.start or 0), 3), rule.labels.tolist()
    segments = []
    for language, group in groupby(range(len(path)), path.__getitem__):
        turn = np.array(list(group))
        posteriors = rule.compute_posteriors(
            back_end.transform(*scores.select_rows(turn).pool_rows())
        )
        is_pause = spans[turn[1:], 0] - spans[turn[:-1], 1] > 0.01
        for run in np.split(turn, np.flatnonzero(is_pause) + 1):
            start, end = float(times[run[0], 0]), float(times[run[-1], 1])
            segments.append(Segment(start, end, labels[language], float(posteriors[0, language])))
    return segments
