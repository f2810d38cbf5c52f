"""Adding languages to a fitted verifier, from their clips alone.

The classifier gains their means and covariance. Calibration cannot be fitted again without trials
of the old languages, so it is kept for those, and extrapolated to the new ones.
"""

import warnings
from collections import Counter
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d

from .._base import Array, encode_labels, find_indices, normalize_label
from ..calibration import COHORT_KEY, BackEnd, LogisticFusion, assign_folds
from ..classifiers import CosineClassifier, cross_fit_classifier
from ..execution import apply_function, overrides_transform
from ..pipeline import add_variants, flatten_steps, replace_steps, unfreeze
from ._cohort import extend_cohort
from ._scoring import ClipScorer
from ._speakers import impute_speakers, mask_single_speakers
from ._subsystems import Subsystems

# Gaussian scores would give 1/2, but the covariance fits new languages less well than old ones.
_THRESHOLD_FRACTION = 1 / 3


def extend_languages(
    subsystems: Subsystems,
    back_end: BackEnd,
    old_classes: Array,
    data: Any,
    labels: Array,
    speakers: Array,
    *,
    scorer: ClipScorer | None,
    n_folds: int,
    random_state: Any,
) -> tuple[Array, Subsystems, BackEnd]:
    """Return the classes, subsystems and back end that also have the languages in `labels`."""
    name, model = next(iter(subsystems.items()))
    *transformers, classifier = flatten_steps(model)
    vectors, origins = _transform_training_data(model, data, len(labels), scorer)
    extended = classifier.add_classes(vectors, labels[origins])
    extended, score_scale = extended._adapt_covariance(vectors, labels[origins])
    target_score = _estimate_target_score(
        classifier, vectors, labels, origins, speakers, n_folds, random_state
    )
    classes = np.union1d(old_classes, labels)
    old_indices, columns = (
        find_indices(classes, item) for item in (old_classes, extended.classes_)
    )
    fusion, standardizations = _extend_fusion(
        back_end, old_indices, columns, _find_center_weights(extended), target_score, score_scale
    )
    models, open_set = (
        {name: replace_steps(model, iter([*transformers, extended]))},
        back_end.steps_[1],
    )
    if cohort := subsystems.get(COHORT_KEY):
        codes = find_indices(classes, labels[origins])
        models[COHORT_KEY], open_set = extend_cohort(cohort, open_set, old_indices, vectors, codes)
    return classes, models, BackEnd.from_steps(standardizations, [columns], [fusion, open_set])


def check_extensible(subsystems: Subsystems, back_end: BackEnd, *, has_partners: bool) -> None:
    """Raise unless `extend_languages` supports these subsystems and this back end."""
    classifier = flatten_steps(next(iter(subsystems.values())))[-1]
    if len(subsystems.keys() - {COHORT_KEY}) > 1 or has_partners:
        reason = "it fuses several subsystems, conditions or extra_scores"
    elif not isinstance(classifier, CosineClassifier):
        reason = f"its classifier is a {type(classifier).__name__}, not a CosineClassifier"
    elif (back_end.fusion, back_end.calibration, back_end.tnorm) != ("logistic", "joint", False):
        reason = "its fusion, calibration or tnorm is not the default"
    else:
        return
    raise ValueError(
        f"Languages cannot be added to this verifier, because {reason}. Refit it on the old and "
        'new clips together; a newly fitted make_verifier("whisper") can be extended.'
    )


def check_new_labels(
    data: Any, y: Any, old_classes: Array, unknown_label: Any, min_clips: int
) -> Array:
    """Return `y` as an array, before any audio is decoded."""
    labels = column_or_1d(y)
    check_consistent_length(data, labels)
    # With the old languages, this also finds mixed types and differences of spelling.
    all_labels = [*np.asarray(y, object).ravel(), *old_classes.tolist()]
    classes, codes = encode_labels(all_labels, all_labels)
    labels = classes[codes[: len(labels)]]
    for label, count in Counter(labels.tolist()).items():
        if label in old_classes:
            raise ValueError(f"y contains {label!r}, which this verifier was already trained on.")
        if unknown_label is not None and normalize_label(label) == normalize_label(unknown_label):
            raise ValueError(f"y contains unknown_label={unknown_label!r}, which is no language.")
        if count < min_clips:
            raise ValueError(
                f"y has {count} clip(s) of {label!r}, fewer than min_clips={min_clips}."
            )
    return labels


def _transform_training_data(
    model: Any, data: Any, n_clips: int, scorer: ClipScorer | None
) -> tuple[Array, Array]:
    """Return the classifier's input for the clips and their variants, and each row's clip index."""
    transformers, origins = list(map(unfreeze, flatten_steps(model)[:-1])), np.arange(n_clips)
    if scorer is not None:
        function = transformers[0]._get_clip_function()
        if (rate := data.find_common_rate(function.sample_rate)) < function.sample_rate:
            warnings.warn(
                f"X has clips at {rate} Hz, and this verifier analyzes {function.sample_rate} Hz. "
                "It may predict the new languages for other narrowband clips.",
                stacklevel=4,
            )
        data, origins = add_variants(model, data)
        if not overrides_transform(transformers[0]):
            _, cache, n_jobs, description = scorer
            data = apply_function(
                data, function, cache=cache, n_jobs=n_jobs, description=description
            )
            del transformers[0]
    for transformer in transformers:
        data = transformer.transform(data)
    return np.asarray(data), origins


def _find_center_weights(classifier: CosineClassifier) -> Array:
    """Return each class's weight in the classifier's centre: 0 for those that were added later."""
    means = classifier.means_.astype(float)
    gram = means @ means.T
    weights = np.linalg.solve(gram + 1e-7 * gram.trace() * np.eye(len(gram)), np.ones(len(gram)))
    return np.asarray(weights / weights.sum())


def _estimate_target_score(
    classifier: CosineClassifier,
    vectors: Array,
    labels: Array,
    origins: Array,
    speakers: Array,
    n_folds: int,
    random_state: Any,
) -> float:
    """Return the new clips' mean score for their own language, with their speaker held out."""
    codes = np.unique(labels, return_inverse=True)[1]
    speakers, _ = mask_single_speakers(speakers, codes)
    profiles = vectors[np.unique(origins, return_index=True)[1]].reshape(len(labels), -1)
    speakers = impute_speakers(speakers, codes, profiles, n_folds)
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
    folds, labels = assign_folds(speakers, codes, n_folds, rng)[origins], labels[origins]
    scores = cross_fit_classifier(classifier.add_classes, vectors, labels, folds, np.unique(labels))
    return float(np.nanmean(scores[np.arange(len(labels)), codes[origins]]))


def _extend_fusion(
    back_end: BackEnd,
    old_indices: Array,
    columns: Array,
    center_weights: Array,
    target_score: float,
    score_scale: float,
) -> tuple[LogisticFusion, dict[str, tuple[Array, float]]]:
    """Return a fusion that keeps the old languages' weights, and its input's standardization.

    `old_indices` and `columns` give the new index of each old language and of each score.
    `score_scale` is the factor by which the old languages' scores have changed.
    """
    fusion = back_end.steps_[0]
    ((name, (old_means, std)),) = back_end.standardizations_.items()
    is_new = ~np.isin(columns, old_indices)
    n_languages = len(old_indices) + is_new.sum()

    # The centre is the mean of K languages, so it is nearer to them than to a new one. For
    # equidistant languages, the ratio of distances is this gain, and the boundary moves with it.
    n_center_classes = 1 / (center_weights @ center_weights)
    gain = np.sqrt((n_center_classes + 1) / (n_center_classes - 1))
    means = np.full(len(columns), _THRESHOLD_FRACTION * target_score * (1 - gain**-2))
    means[~is_new] = old_means

    extended_fusion = LogisticFusion([columns])
    extended_fusion.scales_, extended_fusion.max_duration_ = fusion.scales_, fusion.max_duration_
    extended_fusion.coef_ = coef = np.zeros((1 + n_languages, n_languages))
    coef[np.ix_(np.r_[0, 1 + old_indices], old_indices)] = fusion.coef_
    # Each new language's score, relative to the centre's, gets the rest of the gain.
    contrasts = np.eye(len(columns))[:, is_new] - center_weights[:, None]
    coef[np.ix_(1 + columns, columns[is_new])] = (gain - 1) * fusion.scales_[1] * contrasts
    return extended_fusion, {name: (means, std * score_scale)}
