"""Fitting the subsystems, and scoring each trial with models not trained on its speaker."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing

from .._base import Array, Stage, find_indices, show_progress
from ..classifiers import cross_fit, is_calibrated
from ..execution import ClipList
from ..pipeline import (
    add_variants,
    fit_classifier,
    flatten_steps,
    replace_steps,
    split_pipeline,
)
from ._development import Annotations, DevelopmentSet
from ._scoring import ClipScorer, score_data
from ._subsystems import Chains, Subsystems, get_step_id, score_chains, traverse_chains

_PROBE_SIZE = 200  # trials on which the folds' models are compared with the final one


def _get_step_key(step: Any) -> Hashable:
    """Return a key that is equal for steps whose training gives the same result."""
    if not isinstance(step, Stage):
        return get_step_id(step)
    return id(type(step)), step.compute_fingerprint(fitted=False)


def _fit_transformer(y: Array, step: Any, inputs: list[Any]) -> tuple[Any, list[Any]]:
    """Return a clone of `step` fitted on the first of `inputs`, and its output for each."""
    train, *tests = inputs
    if isinstance(step, FrozenEstimator):
        train = step.transform(train)
    elif hasattr(step := clone(step), "fit_transform"):
        train = step.fit_transform(train, y)
    else:
        train = step.fit(train, y).transform(train)
    return step, [train, *map(step.transform, tests)]


def _fit_chains(chains: Chains, X: Any, y: Array) -> Chains:
    """Return clones of `chains` fitted on `X`."""
    fitted = {}
    transformers = {name: chain[:-1] for name, chain in chains.items()}
    fit_step = partial(_fit_transformer, y)
    for names, steps, (output,) in traverse_chains(transformers, [X], fit_step, _get_step_key):
        for name in names:
            fitted[name] = [*steps, clone(chains[name][-1])]
            fit_classifier(fitted[name][-1], output, y)
    return fitted


def _rescale_scores(held_out: Array, fold_probe: Array, final_probe: Array) -> Array:
    """Bring the folds' scores to the scale of the final model's, given both for some trials.

    Scores grow or shrink with the amount of training data, by half with a few clips a language.
    """
    held_out, fold_probe, final_probe = (
        scores - scores.mean(axis=1, keepdims=True)
        for scores in (held_out, fold_probe, final_probe)
    )
    norms = [np.linalg.norm(scores - scores.mean(axis=0)) for scores in (fold_probe, final_probe)]
    gain = norms[1] / norms[0] if min(norms) > 0 else 1
    rescaled: Array = gain * (held_out - fold_probe.mean(axis=0)) + final_probe.mean(axis=0)
    return rescaled


def _cross_fit_chains(
    chains: Chains,
    inputs: list[Any],
    origins: Array,
    development: DevelopmentSet,
    n_jobs: int | None,
) -> Iterator[tuple[str, list[Any], Array]]:
    """Yield each chain's name, its fit to all training rows, and its held-out scores of all trials.

    `inputs` are the unsupervised steps' outputs for the training rows and for any other trials.
    `origins` gives the trial that each training row is a variant of.
    """
    y, folds = development.languages[origins], development.folds
    is_untrained, input_rows = _locate_trials(origins, len(folds))

    def score_trials(fitted: Chains, trials: Array) -> Array:
        """Return the scores of all chains, side by side."""
        groups = trials[~is_untrained[trials]], trials[is_untrained[trials]]
        parts = [
            score_chains(fitted, _safe_indexing(X, input_rows[group]))
            for X, group in zip(inputs, groups, strict=False)
            if len(group)
        ]
        scores = np.block([[part[name] for name in chains] for part in parts])
        return np.asarray(scores[np.concatenate(groups).argsort()])

    def fit_fold(is_training: Array) -> Callable[[Array], Array]:
        rows = np.flatnonzero(is_training[origins])
        fitted = _fit_chains(chains, _safe_indexing(inputs[0], rows), y[rows])
        return partial(score_trials, fitted)

    # Excerpts if there are enough, because no model has overfitted them.
    has_excerpts = is_untrained.sum() >= min((~is_untrained).sum(), _PROBE_SIZE)
    probe = np.flatnonzero(is_untrained == has_excerpts)
    probe = probe[:: -(-len(probe) // _PROBE_SIZE)]
    try:
        held_out, fold_probes = cross_fit(fit_fold, folds, probe_rows=probe, n_jobs=n_jobs)
    except ValueError as error:
        sizes = np.bincount(folds[~is_untrained])
        error.add_note(
            f"The verifier was training on {sizes.sum() - sizes.max()} of {sizes.sum()} clips or "
            "more, to score the others. With a larger cv, it holds out fewer."
        )
        raise
    final = _fit_chains(chains, inputs[0], y)
    matrices = held_out, fold_probes.mean(axis=0), score_trials(final, probe)
    classifiers = (final[name][-1] for name in chains)
    ends = np.cumsum([len(item.classes_) + is_calibrated(item) for item in classifiers])
    for name, *scores in zip(chains, *(np.hsplit(item, ends) for item in matrices), strict=False):
        yield name, final[name], _rescale_scores(*scores)


def _locate_trials(origins: Array, n_trials: int) -> tuple[Array, Array]:
    """Return whether each trial is absent from `origins`, and its row there or among the absent."""
    is_untrained = ~np.isin(np.arange(n_trials), origins)
    rows = np.cumsum(is_untrained) - 1
    rows[~is_untrained] = np.unique(origins, return_index=True)[1]
    return is_untrained, rows


def _cross_fit_subsystems(
    subsystems: Subsystems,
    development: DevelopmentSet,
    train: Any,
    origins: Array,
    n_jobs: int | None,
) -> Iterator[tuple[str, Any, Array]]:
    """Yield each subsystem's name, its fit to `train`, and its held-out scores of all trials.

    Unsupervised steps are fitted once, and only the others are cross-fitted.
    """
    is_untrained, _ = _locate_trials(origins, len(development.folds))
    untrained = np.flatnonzero(is_untrained)
    data = [train, _safe_indexing(development.data, untrained)] if len(untrained) else [train]
    parts = {name: split_pipeline(model) for name, model in subsystems.items()}
    unsupervised = {name: steps for name, (steps, _) in parts.items()}
    fit_step = partial(_fit_transformer, development.languages[origins])
    for names, shared_steps, inputs in traverse_chains(unsupervised, data, fit_step, _get_step_key):
        chains = {name: parts[name][1] for name in names}
        for name, steps, scores in _cross_fit_chains(chains, inputs, origins, development, n_jobs):
            yield name, replace_steps(subsystems[name], iter(shared_steps + steps)), scores


def _cross_fit_rows(
    subsystems: Subsystems,
    development: DevelopmentSet,
    rows: Array,
    n_jobs: int | None,
) -> Iterator[tuple[str, Any, Array]]:
    """Train on the trials at `rows`, together for subsystems with equal augmentation."""
    data = _safe_indexing(development.data, rows)
    groups: dict[Hashable, tuple[Subsystems, Any, Array]] = {}
    for name, model in subsystems.items():
        train, indices, key = data, np.arange(len(rows)), None
        if isinstance(data, ClipList):
            train, indices = add_variants(model, data)
            key = indices.tobytes(), *(variant.augmentation for variant in train.variants)
        groups.setdefault(key, ({}, train, rows[indices]))[0][name] = model
    for group, train, origins in groups.values():
        yield from _cross_fit_subsystems(group, development, train, origins, n_jobs)


def _select_training_rows(development: DevelopmentSet, mask: Array, min_clips: int) -> Array:
    """Return the clips in `mask` whose language has `min_clips` of them, in two folds or more."""
    codes, folds = development.trials.codes[: len(mask)], development.folds[: len(mask)]
    mask = mask & (codes >= 0)
    counts = np.zeros((codes.max() + 1, folds.max() + 1), int)
    np.add.at(counts, (codes[mask], folds[mask]), 1)
    has_enough = (np.count_nonzero(counts, axis=1) >= 2) & (counts.sum(axis=1) >= min_clips)
    return np.flatnonzero(mask & has_enough[codes] & (has_enough.sum() >= 2))


def _discount_single_speakers(scores: Array, columns: Array, development: DevelopmentSet) -> None:
    """Cap single-speaker languages' margins at the others' mean: their models know the speaker."""
    is_single = np.isin(columns, development.single_speaker_classes)
    if is_single.all() or not is_single.any() or columns.min() < 0:
        return
    targets = development.trials.codes[:, None] == columns
    centered = scores - scores.mean(axis=1, keepdims=True)
    margins = np.average(centered, 0, targets) - np.average(centered, 0, ~targets)
    excess = np.maximum(margins - max(margins[~is_single].mean(), 0), 0)
    # Centering moves a part of the correction to the other columns.
    scores -= len(columns) / (len(columns) - 1) * targets * is_single * excess


def fit_subsystems(
    subsystems: Subsystems,
    development: DevelopmentSet,
    annotations: Annotations,
    *,
    min_clips: int,
    n_jobs: int | None,
    description: str | None,
) -> tuple[Subsystems, dict[str, Array]]:
    """Return the fitted subsystems of each condition, and their held-out scores of all trials."""
    models = {
        name: model
        for name, model in subsystems.items()
        if all(isinstance(step, FrozenEstimator) for step in flatten_steps(model))
    }
    scores: dict[str, Array] = {}
    if models and isinstance(development.data, ClipList):
        scores = ClipScorer(models, n_jobs=n_jobs).score_clips(development.data).scores
    elif models:
        scores = score_data(models, development.data).scores
    unfitted = {name: model for name, model in subsystems.items() if name not in models}
    if not unfitted:
        return models, scores
    training_indices = {
        condition: rows
        for code, condition in enumerate(annotations.condition_names)
        if len(
            rows := _select_training_rows(development, annotations.conditions == code, min_clips)
        )
    }
    if not training_indices:
        raise ValueError(
            "A verifier calibrates on held-out clips, so it needs two languages with "
            f"min_clips={min_clips} or more clips each, in one condition and in different folds. "
            "One recording is enough if it has more than 8 s of speech."
        )
    for condition, rows in training_indices.items():
        results = _cross_fit_rows(unfitted, development, rows, n_jobs)
        fitted = {name: rest for name, *rest in show_progress(results, description, len(unfitted))}
        for name in unfitted:
            key = name if condition is None else f"{name}/{condition}"
            models[key], scores[key] = fitted[name]
            columns = find_indices(annotations.classes, models[key].classes_)
            _discount_single_speakers(scores[key][:, : len(columns)], columns, development)
    return models, scores
