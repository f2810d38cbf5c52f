"""Clips' scores, before and after calibration."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from .._base import Array
from ..metrics import detection_llr

_NO_SPEECH_LOG_LIKELIHOOD = -30.0  # of each language, against an unknown one


class ClipScores(NamedTuple):
    """Each subsystem's `scores`, (n_clips, n_scores), and the clips' speech `durations`."""

    scores: dict[str, Array]
    durations: Array


def concatenate_scores(parts: Sequence[ClipScores]) -> ClipScores:
    """Return the rows of all `parts`."""
    scores = {name: np.vstack([part.scores[name] for part in parts]) for name in parts[0].scores}
    return ClipScores(scores, np.concatenate([part.durations for part in parts]))


class DecisionRule(NamedTuple):
    """Turns log-likelihoods of shape (n_clips, n_languages + 1) into LLRs and posteriors.

    The last column, like the last of the `priors` and `labels`, is the unknown language's. With
    `uses_detectors`, the other columns are log posteriors of detectors, whose own LLRs count.
    `llr_priors`, if given, replace the `priors` in LLRs.
    """

    priors: Array
    labels: Array
    uses_detectors: bool = False
    llr_priors: Array | None = None

    def compute_llr(self, log_likelihoods: Array) -> Array:
        """Return each language's LLR against its alternatives, (n_clips, n_languages)."""
        known = log_likelihoods[:, :-1]
        if self.uses_detectors:
            odds: Array = known - np.log(-np.expm1(known))
            return odds + float(np.log(known.shape[1] - 1))
        count = len(self.labels)
        priors = self.priors if self.llr_priors is None else self.llr_priors
        return detection_llr(log_likelihoods[:, :count], priors[:count])[:, : known.shape[1]]

    def compute_posteriors(self, log_likelihoods: Array) -> Array:
        """Return probabilities that sum to 1, of shape (n_clips, n_languages + 1)."""
        with np.errstate(divide="ignore"):
            posteriors: Array = softmax(log_likelihoods + np.log(self.priors), axis=1)
        return posteriors

    def predict_labels(self, log_likelihoods: Array) -> tuple[Array, Array]:
        """Return each clip's likeliest label and its probability, both of shape (n_clips,)."""
        posteriors = self.compute_posteriors(log_likelihoods)
        return self.labels[posteriors.argmax(axis=1)], posteriors.max(axis=1)

    def predict_no_speech(self) -> tuple[Any, float]:
        """Return the label of a clip without speech and its probability; (None, NaN) if closed."""
        return (self.labels.item(-1), 1.0) if self.priors[-1] else (None, np.nan)


def make_no_speech_log_likelihoods(n_clips: int, n_languages: int) -> Array:
    """Return rows of shape (n_clips, n_languages + 1) that decide for the unknown language."""
    return np.tile([*[_NO_SPEECH_LOG_LIKELIHOOD] * n_languages, 0], (n_clips, 1))
