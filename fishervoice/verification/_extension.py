"""Adding languages to a fitted verifier, from their clips alone.

The classifier gains their means and covariance. Calibration cannot be fitted again without trials
of the old languages, so it is kept for those, and extrapolated to the new ones.
"""

import warnings
from collections import Counter
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from .._base import Array, encode_labels, find_indices, normalize_label
from ..calibration import COHORT_KEY, BackEnd, LogisticFusion, assign_folds
from ..classifiers import CosineClassifier
from ..execution import ClipList, apply_function
from ..pipeline import add_variants, flatten_steps, replace_steps, unfreeze
from ._cohort import extend_cohort
from ._inference import get_training_classes, make_scorer
from ._scoring import overrides_transform
from ._speakers import encode_speakers, impute_speakers, mask_single_speakers
from ._subsystems import check_data

if TYPE_CHECKING:
    from ._verifier import LanguageVerifier

# Gaussian scores would give 1/2, but the covariance fits new languages less well than old ones.
_THRESHOLD_FRACTION = 1 / 3


def add_languages[Verifier: LanguageVerifier](
    verifier: Verifier, X: Any, y: Any, groups: Any
) -> Verifier:
    """Return a shallow copy of `verifier` with an extended classifier and back end."""
    name, model = _get_extensible_subsystem(verifier)
    *transformers, classifier = flatten_steps(model)
    old_classes = get_training_classes(verifier)
    data = check_data(verifier.estimators_, X)
    labels = _check_new_labels(verifier, old_classes, data, y)
    speakers = encode_speakers(data, groups, len(labels))

    vectors, origins = _transform_training_data(verifier, model, data, len(labels))
    extended = classifier.add_classes(vectors, labels[origins])
    extended, score_scale = extended._adapt_covariance(vectors, labels[origins])
    center_weights = _find_center_weights(extended)
    target_score = _estimate_target_score(
        classifier, vectors, labels, origins, speakers, verifier.cv, verifier.random_state
    )

    result = verifier._copy_with_cache()
    result.classes_ = np.union1d(old_classes, labels)
    result.estimators_ = {name: replace_steps(model, iter([*transformers, extended]))}
    result.back_end_ = _extend_back_end(
        verifier.back_end_,
        find_indices(result.classes_, old_classes),
        find_indices(result.classes_, extended.classes_),
        center_weights,
        target_score,
        score_scale,
    )
    if cohort := verifier.estimators_.get(COHORT_KEY):
        steps = result.back_end_.steps_
        old_indices, codes = (
            find_indices(result.classes_, items) for items in (old_classes, labels[origins])
        )
        result.estimators_[COHORT_KEY], steps[1] = extend_cohort(
            cohort, steps[1], old_indices, vectors, codes
        )
    if not verifier.back_end_._get_selections():
        return result
    selected_classes = np.union1d(verifier.classes_, labels)
    return result.select_languages(selected_classes, unknown_label=verifier.unknown_label)


def _get_extensible_subsystem(verifier: LanguageVerifier) -> tuple[str, Any]:
    check_is_fitted(verifier)
    name, model = next(iter(verifier.estimators_.items()))
    back_end, classifier = verifier.back_end_, flatten_steps(model)[-1]
    if (
        len(verifier.estimators_.keys() - {COHORT_KEY}) > 1
        or verifier.partner_back_end_ is not None
    ):
        reason = "it fuses several subsystems, conditions or extra_scores"
    elif not isinstance(classifier, CosineClassifier):
        reason = f"its classifier is a {type(classifier).__name__}, not a CosineClassifier"
    elif (back_end.fusion, back_end.calibration, back_end.tnorm) != ("logistic", "joint", False):
        reason = "its fusion, calibration or tnorm is not the default"
    else:
        return name, model
    raise ValueError(
        f"Languages cannot be added to this verifier, because {reason}. Refit it on the old and "
        'new clips together; a newly fitted make_verifier("whisper") can be extended.'
    )


def _check_new_labels(verifier: LanguageVerifier, old_classes: Array, data: Any, y: Any) -> Array:
    """Return `y` as an array, before any audio is decoded."""
    labels = column_or_1d(y)
    check_consistent_length(data, labels)
    # With the old languages, this also finds mixed types and differences of spelling.
    all_labels = [*np.asarray(y, object).ravel(), *old_classes.tolist()]
    classes, codes = encode_labels(all_labels, all_labels)
    labels = classes[codes[: len(labels)]]
    unknown_label = verifier.unknown_label
    for label, count in Counter(labels.tolist()).items():
        if label in old_classes:
            raise ValueError(f"y contains {label!r}, which this verifier was already trained on.")
        if unknown_label is not None and normalize_label(label) == normalize_label(unknown_label):
            raise ValueError(f"y contains unknown_label={unknown_label!r}, which is no language.")
        if count < verifier.min_clips:
            raise ValueError(
                f"y has {count} clip(s) of {label!r}, fewer than min_clips={verifier.min_clips}."
            )
    return labels


def _transform_training_data(
    verifier: LanguageVerifier, model: Any, data: Any, n_clips: int
) -> tuple[Array, Array]:
    """Return the classifier's input for the clips and their variants, and each row's clip index."""
    transformers, origins = list(map(unfreeze, flatten_steps(model)[:-1])), np.arange(n_clips)
    if isinstance(data, ClipList):
        function = transformers[0]._get_clip_function()
        if (rate := data.find_common_rate(function.sample_rate)) < function.sample_rate:
            warnings.warn(
                f"X has clips at {rate} Hz, and this verifier analyzes {function.sample_rate} Hz. "
                "It may predict the new languages for other narrowband clips.",
                stacklevel=4,
            )
        data, origins = add_variants(model, data)
        if not overrides_transform(transformers[0]):
            _, cache, n_jobs, description = make_scorer(verifier, "Embedding")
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
    scores = []
    for fold in np.unique(folds):
        fold_model = classifier.add_classes(vectors[folds != fold], labels[folds != fold])
        is_target = labels[folds == fold, None] == fold_model.classes_
        scores.append(fold_model.decision_function(vectors[folds == fold])[is_target])
    return float(np.concat(scores).mean())


def _extend_back_end(
    back_end: BackEnd,
    old_indices: Array,
    columns: Array,
    center_weights: Array,
    target_score: float,
    score_scale: float,
) -> BackEnd:
    """Return a back end that keeps the old languages' weights, and has some for the new ones.

    `old_indices` and `columns` give the new index of each old language and of each score.
    `score_scale` is the factor by which the old languages' scores have changed.
    """
    fusion, open_set = back_end.steps_[:2]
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

    extended = copy(back_end)
    extended.columns, extended.standardizations_ = [columns], {name: (means, std * score_scale)}
    extended.steps_ = [extended_fusion, open_set]
    return extended
