"""A table of per-clip results, in which an unusable clip stops nothing."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._base import Array, NoSpeechError
from ..calibration import BackEnd, DecisionRule
from ._scoring import ScoredBatch


def tabulate_batches(
    clips: list[Any],
    batches: Iterable[ScoredBatch],
    back_end: BackEnd,
    rule: DecisionRule,
    max_speech_duration: float | None,
) -> dict[str, Array]:
    """Return the table of `LanguageVerifier.identify_clips`."""
    count = len(clips)
    languages, messages = np.full(count, None), np.full(count, None)
    probabilities, durations = np.full(count, np.nan), np.full(count, np.nan)
    for errors, rows, scores in batches:
        for row, error in errors.items():
            messages[row] = error.cause
            if isinstance(error, NoSpeechError):
                languages[row], probabilities[row] = rule.predict_no_speech()
                durations[row] = 0
        if scores is not None:
            scored_durations = np.minimum(scores.durations, max_speech_duration or np.inf)
            log_likelihoods = back_end.transform(scores.scores, scored_durations)
            languages[rows], probabilities[rows] = rule.predict_labels(log_likelihoods)
            durations[rows] = scores.durations
    return {
        "clip": np.fromiter(clips, object, count),
        "language": languages,
        "probability": probabilities,
        "speech_duration": durations,
        "error": messages,
    }
