"""A verifier's named pipelines, and how they are grouped for fusion."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._base import Array
from ..execution import check_clips
from ..pipeline import check_parameters, get_clip_stage

type Subsystems = dict[str, Any]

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
