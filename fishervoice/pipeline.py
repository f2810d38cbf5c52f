"""A Pipeline that trains on augmented clips, and the functions that look inside pipelines."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import _safe_indexing, check_consistent_length, get_tags
from sklearn.utils.metaestimators import available_if

from ._base import Array, Stage, check_choice, check_integer, check_number, encode_labels
from .audio import DEFAULT_SPEEDS, Augmentation
from .classifiers import ScoringClassifier, corrects_bias
from .execution import CachingStage, ClipList, ClipStage, check_clips, open_cache

_SKIPPED_STEPS = None, "passthrough"


def get_refitted(model: Any) -> Any:
    """Return the model inside a fitted search, which forwards only scikit-learn's own methods."""
    while "best_estimator_" in getattr(model, "__dict__", ()):
        model = model.best_estimator_
    return model


def unfreeze(step: Any) -> Any:
    """Return the estimator inside a frozen step of `flatten_steps`, or the step itself."""
    return step.estimator if isinstance(step, FrozenEstimator) else step


def _iterate_estimators(model: Any) -> Iterator[Any]:
    """Yield `model` and the estimators nested in its pipelines, except inside frozen ones."""
    yield model
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            if step not in _SKIPPED_STEPS:
                yield from _iterate_estimators(step)


def flatten_steps(model: Any) -> list[Any]:
    """Return the estimators that data passes through; those of a frozen model, each frozen."""
    steps = []
    for estimator in _iterate_estimators(model):
        if isinstance(estimator, FrozenEstimator):
            inner_steps = flatten_steps(get_refitted(estimator.estimator))
            steps += [FrozenEstimator(unfreeze(step)) for step in inner_steps]
        elif not isinstance(estimator, Pipeline):
            steps.append(estimator)
    return steps


def replace_steps(model: Any, steps: Iterator[Any]) -> Any:
    """Return a model structured like `model`, with `steps` in place of its `flatten_steps`."""
    if isinstance(model, Pipeline):
        result = copy(model)
        result.steps = [
            (name, step if step in _SKIPPED_STEPS else replace_steps(step, steps))
            for name, step in model.steps
        ]
        return result
    first, *_ = [next(steps) for _ in flatten_steps(model)]
    return model if isinstance(model, FrozenEstimator) and first not in _SKIPPED_STEPS else first


def split_pipeline(model: Any) -> tuple[list[Any], list[Any]]:
    """Cut the flattened steps before the first that needs labels, is foreign, or is the last."""
    steps = flatten_steps(model)
    for index, step in enumerate(steps[:-1]):
        is_unsupervised = isinstance(step, Stage) and not get_tags(step).target_tags.required
        if not (is_unsupervised or isinstance(step, FrozenEstimator)):
            return steps[:index], steps[index:]
    return steps[:-1], steps[-1:]


def get_clip_stage(model: Any) -> ClipStage | None:
    """Return the stage that takes `model`'s input, if that input is clips."""
    first = unfreeze(next(iter(flatten_steps(model)), None))
    return first if isinstance(first, ClipStage) else None


def check_parameters(model: Any) -> None:
    """Validate the parameters of every stage in `model`, before any audio is decoded."""
    for estimator in _iterate_estimators(model):
        if isinstance(estimator, Stage):
            estimator.check_parameters()


def add_variants(model: Any, clips: ClipList) -> tuple[ClipList, Array]:
    """Return the variants that `model` trains on, and the row of `clips` that each comes from."""
    for estimator in _iterate_estimators(model):
        if not isinstance(estimator, Pipeline):
            break
        if isinstance(estimator, SpeechPipeline):
            variants, rows = estimator._add_variants(clips)
            if len(variants) > len(clips):
                return variants, rows
    return clips, np.arange(len(clips))


def fit_classifier(classifier: Any, X: Any, y: Any) -> None:
    """Fit `classifier`, but leave any `biases_` to the caller, since calibration replaces them."""
    (classifier.fit_uncorrected if corrects_bias(classifier) else classifier.fit)(X, y)


def _count_rows(value: Any) -> int | None:
    if isinstance(value, list | tuple):
        return len(value)
    return next(iter(getattr(value, "shape", ())), None)


def _require_final_method(*methods: str) -> Any:
    def has_method(pipeline: Pipeline) -> bool:
        final = pipeline.steps[-1][1]
        return final in _SKIPPED_STEPS or any(hasattr(final, name) for name in methods)

    return available_if(has_method)


class SpeechPipeline(Stage, Pipeline):
    """A scikit-learn Pipeline whose `fit` augments the clips with other speeds and channels.

    Variants are computed on demand, only for training, and only if the first step takes clips.
    A `fit` that raises leaves every step as it was.

    Parameters
    ----------
    steps : list of (str, estimator)
        The stages, as in `sklearn.pipeline.Pipeline`.
    speeds : sequence of float, default=(0.87, 1.15)
        Each adds a variant of every clip at that speed, which resembles another speaker.
    noise : float, default=0.0
        The fraction of those variants that also get coloured noise, generated chords or babble at
        5 to 20 dB SNR, or reverberation.
    telephone : bool, default=True
        Add a variant of every clip over a telephone line: 300-3400 Hz, μ-law.
    max_rows : int, default=8000
        The most clips and variants in all, since a large corpus needs no augmentation. No clip is
        dropped.
    memory : str, path-like or Cache, optional
        During `fit`, the cache of the stages that have no `memory` of their own.
    transform_input, verbose
        As in `sklearn.pipeline.Pipeline`.

    Examples
    --------
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from fishervoice import MFCCFeaturizer, UBMMapSupervector
    >>> model = SpeechPipeline([
    ...     ("mfcc", MFCCFeaturizer()),
    ...     ("ubm", UBMMapSupervector(flatten=True)),
    ...     ("classifier", RidgeClassifier()),
    ... ], telephone=False)
    >>> model[:2].telephone
    False
    """

    memory: Any
    steps: list[tuple[str, Any]]

    def __init__(
        self,
        steps: list[tuple[str, Any]],
        *,
        speeds: Sequence[float] = DEFAULT_SPEEDS,
        noise: float = 0.0,
        telephone: bool = True,
        max_rows: int = 8000,
        transform_input: Sequence[str] | None = ("X_val",),
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)
        self.speeds = speeds
        self.noise = noise
        self.telephone = telephone
        self.max_rows = max_rows

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        if isinstance(index, slice):
            vars(part).update(self.get_params(deep=False) | {"steps": part.steps})
        return part

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``memory=None`` also stops every fitted stage from using its cache."""
        super().set_params(**params)
        if "memory" in params and params["memory"] is None:
            for step in self.get_params().values():
                if isinstance(step, CachingStage):
                    step.close_cache()
        return self

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit every step on the clips and their variants.

        Parameters
        ----------
        X : sequence of clips
            The training clips.
        y : array-like of shape (n_clips,), optional
            Their languages.
        **params
            Passed to the steps, as by `sklearn.pipeline.Pipeline.fit`.

        Returns
        -------
        self : SpeechPipeline
            The fitted pipeline.
        """
        self._fit_augmented(self._fit_steps, X, y, params)
        return self

    @_require_final_method("transform", "fit_transform")
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Run `fit`, and return the last step's output for the clips without their variants."""
        return _safe_indexing(*self._fit_augmented(super().fit_transform, X, y, params))

    @_require_final_method("fit_predict")
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Run `fit`, and return the last step's labels for the clips without their variants."""
        return _safe_indexing(*self._fit_augmented(super().fit_predict, X, y, params))

    def _fit_steps(self, X: Any, y: Any, **params: Any) -> None:
        """Fit as a Pipeline does, but cross-fit all supervised steps for a classifier's biases."""
        steps = flatten_steps(self)
        if params or not (steps and isinstance(steps[-1], ScoringClassifier)):
            super().fit(X, y, **params)
            return
        origins = X.origins if isinstance(X, ClipList) else np.arange(len(encode_labels(X, y)[1]))
        needs_biases = corrects_bias(steps[-1]) and steps[-1].needs_biases(y, origins)
        cut = len(split_pipeline(self)[0]) if needs_biases else len(steps) - 1
        # The same structure, so that `memory`, `verbose` and callbacks work as in a Pipeline.
        leading = replace_steps(self, chain(steps[:cut], repeat("passthrough")))
        X = Pipeline.fit_transform(leading, X, y)
        if (fitted := flatten_steps(leading)) != steps[:cut]:  # `memory` fits clones
            steps[:cut] = fitted
            self.steps = replace_steps(self, iter(steps)).steps
        transformer = make_pipeline(*steps[cut:-1], None) if steps[cut:-1] else None
        fit_classifier(steps[-1], X if transformer is None else transformer.fit_transform(X, y), y)
        if needs_biases:
            steps[-1].fit_biases(X, y, origins=origins, transformer=transformer)

    def _fit_augmented(
        self, fit: Callable[..., Any], X: Any, y: Any, params: dict[str, Any]
    ) -> tuple[Any, Array | None]:
        """Return the result of `fit`, and the rows of the original clips if there are variants."""
        check_parameters(self)
        memory, original_rows = self.memory, None
        if (stage := get_clip_stage(self)) is not None:
            clips = check_clips(X, stage.sample_rate)
            X = clips = replace(clips, cache=open_cache(memory) or clips.cache)
            if y is not None:
                check_consistent_length(clips, y)
            if get_tags(self).estimator_type == "classifier":
                encode_labels(clips, y)  # before any audio is decoded
            X, rows = add_variants(self, clips)
            if len(X) > len(clips):
                y = None if y is None else _safe_indexing(np.asarray(y), rows)
                params = {
                    name: _safe_indexing(value, rows)
                    if _count_rows(value) == len(clips) and not name.endswith("_val")
                    else value
                    for name, value in params.items()
                }
                original_rows = np.flatnonzero(np.diff(rows, prepend=-1))
        # scikit-learn's own cache would identify clips by their paths, and so go stale.
        is_numeric = getattr(getattr(X, "dtype", None), "kind", "O") in "fiub"
        self.memory = memory if is_numeric else None
        try:
            return fit(X, y, **params), original_rows
        finally:
            self.memory = memory

    def _add_variants(self, clips: ClipList) -> tuple[ClipList, Array]:
        """Return the clips, each followed by its variants, and the clip's row for each."""
        augmentations = [
            Augmentation(speed=float(speed), noise_probability=float(self.noise))
            for speed in self.speeds
        ]
        augmentations += [Augmentation(telephone=True)] * bool(self.telephone)
        if any(variant.augmentation != Augmentation() for variant in clips.variants):
            return clips, np.arange(len(clips))  # an outer pipeline has augmented them
        is_selected = np.ones((len(clips), 1 + len(augmentations)), bool)
        # Drawn at random, because lists are often sorted or interleaved by language.
        ranks = np.random.default_rng(0).permutation(len(clips) * len(augmentations))
        is_selected[:, 1:] = (ranks < self.max_rows - len(clips)).reshape(len(clips), -1)
        rows, columns = np.nonzero(is_selected)
        choices = [Augmentation(), *augmentations]
        return clips.augment(rows, [choices[column] for column in columns]), rows

    def _list_fitted_in_place(self) -> list[Any]:
        return [
            self,
            *(item for item in self.get_params().values() if isinstance(item, BaseEstimator)),
        ]

    def check_parameters(self) -> None:
        """Validate the pipeline's own parameters, but not those of its steps."""
        if np.ndim(self.speeds) != 1:
            raise ValueError(f"speeds must be a sequence of numbers; got speeds={self.speeds!r}.")
        for speed in self.speeds:
            check_number("speeds", speed, 0.5, 2, include_low=True)
        check_number("noise", self.noise, 0, 1, include_low=True)
        check_choice("telephone", self.telephone, (True, False))
        check_integer("max_rows", self.max_rows, 0)
