"""Adding languages to a fitted verifier, or adapting its own, from their clips alone.

Calibration cannot be fitted again without trials of the old languages, so it is kept.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length, column_or_1d

from .._base import Array, encode_labels, find_indices, normalize_label
from ..calibration import BackEnd
from ..classifiers import CosineClassifier
from ..execution import ClipList, apply_function, overrides_transform
from ..pipeline import add_variants, flatten_steps, replace_steps, unfreeze
from ._recordings import split_recordings
from ._scoring import ClipScorer
from ._subsystems import Subsystems, find_score_columns


def extend_languages(
    subsystems: Subsystems,
    back_end: BackEnd,
    old_classes: Array,
    data: Any,
    labels: Array,
    *,
    min_clips: int,
    scorer: ClipScorer | None,
) -> tuple[Array, Subsystems, BackEnd]:
    """Return the classes, subsystems and back end that have learned the languages in `labels`."""
    ((name, model),) = subsystems.items()
    *transformers, classifier = flatten_steps(model)
    if isinstance(data, ClipList):
        detect_speech = unfreeze(transformers[0]).get_clip_function().detect_speech
        data, origins = split_recordings(data, labels, min_clips, detect_speech=detect_speech)
        labels = labels[origins]
    vectors, origins = _transform_training_data(model, data, len(labels), scorer)
    extended, score_scale = classifier.learn_classes(vectors, labels[origins])
    classes = np.union1d(old_classes, labels)
    old_indices, columns = find_indices(classes, old_classes), find_score_columns(classes, extended)
    return (
        classes,
        {name: replace_steps(model, iter([*transformers, extended]))},
        back_end.add_languages(len(classes), old_indices, columns, score_scale),
    )


def extend_priors(
    priors: Array | None, old_classes: Array, classes: Array, labels: Array
) -> Array | None:
    """Return default priors for `classes`, in which a user's `labels` get at least the mean."""
    if priors is None:
        return None
    weights = np.isin(classes, labels) * priors.mean()
    old_indices = find_indices(classes, old_classes)
    weights[old_indices] = np.maximum(weights[old_indices], priors)
    return np.asarray(weights / weights.sum())


def check_extensible(subsystems: Subsystems, back_end: BackEnd, *, has_partners: bool) -> None:
    """Raise unless `extend_languages` supports these subsystems and this back end."""
    classifier = flatten_steps(next(iter(subsystems.values())))[-1]
    if len(subsystems) > 1 or has_partners:
        reason = "it fuses several subsystems, conditions or extra_scores"
    elif not isinstance(classifier, CosineClassifier):
        reason = f"its classifier is a {type(classifier).__name__}, not a CosineClassifier"
    elif not back_end.is_default:
        reason = "its fusion, calibration or tnorm is not the default"
    else:
        return
    raise ValueError(
        f"Languages cannot be added to this verifier, because {reason}. Refit it on the old and "
        'new clips together; a newly fitted make_verifier("whisper") can be extended.'
    )


def check_new_labels(data: Any, y: Any, old_classes: Array, unknown_label: Any) -> Array:
    """Return `y` as an array, before any audio is decoded."""
    labels = column_or_1d(y)
    check_consistent_length(data, labels)
    if not len(labels):
        raise ValueError("There is nothing to add: X and y are empty.")
    # With the old languages, this also finds mixed types and differences of spelling.
    all_labels = [*np.asarray(y, object).ravel(), *old_classes.tolist()]
    classes, codes = encode_labels(all_labels, all_labels)
    labels = classes[codes[: len(labels)]]
    if unknown_label is not None and normalize_label(unknown_label) in map(normalize_label, labels):
        raise ValueError(f"y contains unknown_label={unknown_label!r}, which is no language.")
    return np.asarray(labels)


def _transform_training_data(
    model: Any, data: Any, n_clips: int, scorer: ClipScorer | None
) -> tuple[Array, Array]:
    """Return the classifier's input for the clips and their variants, and each row's clip index."""
    transformers, origins = list(map(unfreeze, flatten_steps(model)[:-1])), np.arange(n_clips)
    if scorer is not None:
        function = transformers[0].get_clip_function()
        if (rate := data.find_common_rate(function.sample_rate)) < function.sample_rate:
            warnings.warn(
                f"X has clips at {rate} Hz, and this verifier analyzes {function.sample_rate} Hz. "
                "It may predict the new languages for other narrowband clips.",
                stacklevel=4,
            )
        data, origins = add_variants(model, data)
        if not overrides_transform(transformers[0]):
            data = apply_function(
                data.with_cache(scorer.cache),
                function,
                n_jobs=scorer.n_jobs,
                description=scorer.description,
            )
            del transformers[0]
    for transformer in transformers:
        data = transformer.transform(data)
    return np.asarray(data), origins
