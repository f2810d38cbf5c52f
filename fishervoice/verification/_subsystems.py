"""A verifier's named pipelines: their validation, their groups and their shared steps."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

from .._base import Array, find_indices
from ..classifiers import compute_class_scores, is_calibrated
from ..execution import check_clips
from ..pipeline import check_parameters, flatten_steps, get_clip_stage, unfreeze

type Subsystems = dict[str, Any]
type Chains = dict[str, list[Any]]  # each subsystem's flattened steps

_SCORING_METHODS = "decision_function", "predict_proba"


def get_subsystems(estimator: Any) -> Subsystems:
    """Return the pipelines by name, without validation; a single one is named "estimator"."""
    if isinstance(estimator, list | tuple) and all(
        isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str)
        for pair in estimator
    ):
        return dict(estimator)
    return {"estimator": estimator}


def check_subsystems(estimator: Any, reserved_names: Any) -> Subsystems:
    """Return the pipelines by name, after validating their names, methods and parameters."""
    subsystems = get_subsystems(estimator)
    if subsystems.get("estimator") is not estimator:
        invalid = [name for name in subsystems if "__" in name or "/" in name]
        invalid += [name for name in subsystems if name in reserved_names]
        if invalid or len(subsystems) != len(estimator) or not subsystems:
            raise ValueError(
                "estimator needs one or more pipelines with different names, none of which holds "
                "'__' or '/' or is a parameter of LanguageVerifier; "
                f"got {invalid or list(subsystems)}."
            )
    for name, model in subsystems.items():
        if not (hasattr(model, "fit") and any(hasattr(model, item) for item in _SCORING_METHODS)):
            raise ValueError(
                f"{name!r} must be a pipeline or classifier with {' or '.join(_SCORING_METHODS)}; "
                f"got {model!r:.80}. Give several as a list of (name, pipeline) pairs. For a "
                "recipe by its name, use make_verifier."
            )
        check_parameters(model)
    return subsystems


def check_inputs(inputs: Any, subsystems: Subsystems) -> list[list[str]]:
    """Return the groups of subsystems that fusion takes; most have a single one."""
    items = subsystems if inputs is None else inputs
    groups = [[item] if isinstance(item, str) else list(item) for item in items]
    if not all(groups) or {name for group in groups for name in group} != set(subsystems):
        raise ValueError(
            f"inputs must use each of the names {list(subsystems)} and no other; got {inputs!r}."
        )
    return groups


def expand_inputs(groups: list[list[str]], columns: dict[str, Array]) -> list[list[str]]:
    """Return the groups of fitted subsystems: each of `groups`, for each condition."""
    expanded: list[list[str]] = []
    for group in groups:
        compatible: dict[tuple[str, bytes], list[str]] = {}
        for key, indices in columns.items():
            name, _, condition = key.partition("/")
            if name in group:
                compatible.setdefault((condition, indices.tobytes()), []).append(key)
        expanded += compatible.values()
    return expanded


def find_score_columns(classes: Array, model: Any) -> Array:
    """Return the index in `classes` of each of a fitted model's scores, or -1."""
    columns = find_indices(classes, model.classes_)
    return np.append(columns, -1) if is_calibrated(flatten_steps(model)[-1]) else columns


def takes_clips(subsystems: Subsystems) -> bool:
    """Return whether every subsystem begins with a stage that takes audio."""
    return all(get_clip_stage(model) is not None for model in subsystems.values())


def get_sample_rate(subsystems: Subsystems) -> float | None:
    """Return the rate that the subsystems assume for a bare array, if any does."""
    stages = map(get_clip_stage, subsystems.values())
    return next((stage.sample_rate for stage in stages if stage and stage.sample_rate), None)


def check_data(subsystems: Subsystems, X: Any) -> Any:
    """Return `X` as validated clips if the subsystems take audio, and otherwise as rows."""
    if takes_clips(subsystems):
        return check_clips(X, get_sample_rate(subsystems))
    if issparse(X):
        return X.tocsr()
    return np.asarray(X) if hasattr(X, "__array__") and not hasattr(X, "__len__") else X


def set_runtime_parameters(subsystems: Subsystems, params: dict[str, Any]) -> None:
    """Set those of a verifier's `params` that are `runtime_parameters` on fitted `subsystems`."""
    for key, value in params.items():
        name, _, path = key.partition("__")
        owner_path, _, parameter = path.rpartition("__")
        for model in [subsystems[item] for item in subsystems if item.partition("/")[0] == name]:
            nested = model.get_params()
            owner = nested.get(owner_path, model)
            if path in nested and parameter in getattr(owner, "runtime_parameters", ()):
                model.set_params(**{path: value})


def copy_estimators(value: Any, copies: dict[int, Any]) -> Any:
    """Copy the estimators nested in `value`, but share their arrays and other attributes.

    `copies` maps each original's id to its copy, so that shared steps stay shared.
    """
    if type(value) in (list, tuple):
        return type(value)(copy_estimators(item, copies) for item in value)
    if type(value) is dict:
        return {key: copy_estimators(item, copies) for key, item in value.items()}
    if isinstance(value, BaseEstimator) and id(value) not in copies:
        # `copy` would drop the cache, as pickling does.
        copies[id(value)] = object.__new__(type(value))
        vars(copies[id(value)]).update(copy_estimators(vars(value), copies))
    return copies.get(id(value), value)


def get_step_id(step: Any) -> Hashable:
    """Return a key that is equal only for the same step, frozen or not."""
    return id(unfreeze(step))


def traverse_chains(
    chains: Chains,
    data: Any,
    apply_step: Callable[[Any, Any], tuple[Any, Any]],
    get_key: Callable[[Any], Hashable],
) -> Iterator[tuple[list[str], list[Any], Any]]:
    """Pass `data` down each chain, and yield the names, steps and output of each distinct chain.

    ``apply_step(step, data)`` returns the step to keep and its output. The traversal is depth
    first, so it holds only one branch's intermediate results at a time.
    """
    if ended := [name for name, chain in chains.items() if not chain]:
        yield ended, [], data
    branches: dict[Hashable, tuple[Any, Chains]] = {}
    for name, chain in chains.items():
        if chain:
            branches.setdefault(get_key(chain[0]), (chain[0], {}))[1][name] = chain[1:]
    for first, remainders in branches.values():
        step, output = apply_step(first, data)
        for names, later_steps, result in traverse_chains(remainders, output, apply_step, get_key):
            yield names, [step, *later_steps], result


def score_chains(chains: Chains, data: Any) -> dict[str, Array]:
    """Return the class scores of each fitted chain, whose last step is a classifier."""
    transformers = {name: chain[:-1] for name, chain in chains.items()}
    chain_outputs = traverse_chains(
        transformers, data, lambda step, X: (step, step.transform(X)), get_step_id
    )
    return {
        name: compute_class_scores(chains[name][-1], X)
        for names, _, X in chain_outputs
        for name in names
    }
