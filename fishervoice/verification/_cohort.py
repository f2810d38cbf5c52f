"""The pretrained languages as a cohort, for the open set of a verifier of Whisper embeddings.

The cohort is one more subsystem, which shares the embedding. Its classifier has negative labels for
the pretrained classes, followed by the indices of the verifier's own languages.
"""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from .._base import Array
from ..calibration import CohortCalibration, match_cohort
from ..classifiers import PRETRAINED_NAMES, CosineClassifier, cross_fit_classifier, read_pretrained
from ..neural import WhisperEmbedding
from ..pipeline import SpeechPipeline, flatten_steps, replace_steps
from ._development import DevelopmentSet


class EmbeddedTrials(NamedTuple):
    """A fitted `embedding`, and its `vectors` for all trials of a development set."""

    embedding: WhisperEmbedding
    vectors: Array


def fit_cohort(
    embedded: list[EmbeddedTrials], development: DevelopmentSet, n_clips: int
) -> tuple[Any, Array] | None:
    """Return the cohort subsystem and its held-out scores, or None if no encoder is pretrained."""
    for embedding, vectors in embedded:
        for weights in map(read_pretrained, PRETRAINED_NAMES):
            if weights.matches_encoder(embedding):
                weights = weights._replace(classes=np.arange(-len(weights.classes), 0))
                classifier, scores = _cross_fit_classes(
                    weights.build_classifier(embedding), vectors, development, n_clips
                )
                return SpeechPipeline([("embedding", embedding), ("cohort", classifier)]), scores
    return None


def _cross_fit_classes(
    cohort: CosineClassifier, vectors: Array, development: DevelopmentSet, n_clips: int
) -> tuple[CosineClassifier, Array]:
    """Return `cohort` with the clips' languages added, and the held-out scores of all trials."""
    codes, folds = development.trials.codes, development.folds
    is_training = (codes >= 0) & (np.arange(len(codes)) < n_clips)
    classes = np.append(cohort.classes_, np.arange(codes.max() + 1))
    scores = cross_fit_classifier(
        cohort.add_classes, vectors, codes, folds, classes, is_trainable=is_training
    )
    return cohort.add_classes(vectors[is_training], codes[is_training]), np.nan_to_num(scores)


def extend_cohort(
    subsystem: Any, calibration: CohortCalibration, old_indices: Array, vectors: Array, codes: Array
) -> tuple[Any, CohortCalibration]:
    """Return copies of both with the languages `codes`; the old ones move to `old_indices`."""
    embedding, classifier = flatten_steps(subsystem)
    classifier, calibration = copy(classifier), copy(calibration)
    is_pretrained = classifier.classes_ < 0
    classifier.classes_ = np.append(classifier.classes_[is_pretrained], old_indices)
    new_indices, new_codes = np.unique(codes, return_inverse=True)
    new_matches = match_cohort(classifier.decision_function(vectors)[:, is_pretrained], new_codes)
    order = np.argsort(np.append(old_indices, new_indices))
    calibration.matches_ = np.append(calibration.matches_, new_matches)[order]
    steps = iter([embedding, classifier.add_classes(vectors, codes)])
    return replace_steps(subsystem, steps), calibration
