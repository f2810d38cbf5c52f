"""Validation of a verifier's arguments: languages, priors and other systems' scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._base import Array, find_indices, find_label_indices, normalize_label, suggest_labels

_MAX_LISTED_LANGUAGES = 20  # in an error message


def check_unknown_label(unknown_label: Any, classes: Array) -> None:
    """Raise if `unknown_label` is one of `classes`, in any spelling."""
    spelling = normalize_label(unknown_label)
    for label in () if unknown_label is None else classes.tolist():
        if label == unknown_label or normalize_label(label) == spelling:
            raise ValueError(
                f"unknown_label={unknown_label!r} is also in languages, as {label!r}. It must "
                "differ from every member of classes_."
            )


def append_unknown_label(classes: Array, unknown_label: Any) -> Array:
    """Return `classes`, then `unknown_label` unless it is None."""
    if unknown_label is None:
        return classes
    # NumPy would convert numbers beside a string to strings.
    is_same_kind = isinstance(unknown_label, str) == (classes.dtype.kind == "U")
    return np.append(classes, np.array([unknown_label], None if is_same_kind else object))


def find_columns(
    name: str, labels: Any, classes: Array, names: Mapping[str, str] | None = None
) -> Array:
    """Return the indices in `classes` of the argument `name`: one label or tag, or several.

    The error for an unknown one suggests the nearest of `classes`, also by their `names`.
    """
    is_collection = np.iterable(labels) and not np.isscalar(labels)
    items = list(labels) if is_collection else [np.asarray(labels).item()]
    columns = find_label_indices(classes, items)
    if (columns < 0).any():
        label = items[columns.argmin()]
        nearest = ", ".join(suggest_labels(label, classes, names))
        raise ValueError(
            f"{name}: {label!r} is not among the verifier's languages, {_format_labels(classes)}."
            + (f" The nearest spellings are {nearest}." if nearest else "")
        )
    return columns


def _format_labels(labels: Array) -> str:
    """Return `labels` as a list, cut short if there are many."""
    if len(labels) <= _MAX_LISTED_LANGUAGES:
        return str(labels.tolist())
    return f"{labels[:3].tolist()} and {len(labels) - 3} more"


def check_priors(
    priors: Any, candidates: Any, classes: Array, names: Mapping[str, str] | None = None
) -> Array:
    """Return the prior of each of `classes`, with a sum of 1; it is 0 outside `candidates`."""
    is_candidate = np.full(len(classes), candidates is None)
    if candidates is not None:
        is_candidate[find_columns("candidates", candidates, classes, names)] = True
    if isinstance(priors, Mapping) or hasattr(priors, "iloc"):
        by_label, weights = dict(priors.items()), np.full(len(classes), np.nan)
        columns = find_columns("priors", by_label, classes, names)
        values = np.array(list(by_label.values()), float)
        weights[columns] = 0
        # Tags such as pt-BR and pt-PT share a language. A negative value must not cancel out.
        np.add.at(weights, columns, np.where(values < 0, -np.inf, values))
        if (is_missing := np.isnan(weights) & is_candidate).any():
            raise ValueError(
                f"priors lacks {_format_labels(classes[is_missing])}. Give every language a "
                "prior, or name those that can occur in candidates."
            )
    else:
        weights = np.ones(len(classes)) if priors is None else np.asarray(priors)
        if weights.shape != classes.shape or weights.dtype.kind in "SU":
            raise ValueError(f"priors needs one number for each of {_format_labels(classes)}.")
    weights = np.where(is_candidate, weights.astype(float), 0)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("priors must be finite and not negative, and leave some language.")
    normalized: Array = weights / weights.sum()
    return normalized


def check_extra_scores(
    extra_scores: Any, count: int, classes: Array, fit_headers: Mapping[str, list[str]]
) -> tuple[dict[str, Array], dict[str, Array], dict[str, list[str]]]:
    """Return each matrix by name, its columns' indices in `classes` or -1, and its headers.

    A table whose name is in `fit_headers` must have those columns, in any order.
    """
    if isinstance(extra_scores, list | tuple) and extra_scores and np.ndim(extra_scores[0]) == 2:
        extra_scores = dict(enumerate(extra_scores))
    elif not isinstance(extra_scores, Mapping):
        extra_scores = {} if extra_scores is None else {0: extra_scores}
    matrices, columns, all_headers = {}, {}, {}
    for key, table in extra_scores.items():
        name = f"extra_scores[{key!r}]"
        scores = check_array(table, dtype=float, ensure_2d=False, input_name=name)
        if len(scores) != count:
            raise ValueError(f"{name} has {len(scores)} rows, but there are {count} clips.")
        if scores.ndim == 1:
            scores = np.outer(scores, [-1, 1] if len(classes) == 2 else [1])
        headers = list(getattr(table, "columns", []))
        # pandas numbers unnamed columns from 0, and some of those numbers may be languages.
        headers = [] if headers == list(range(len(classes))) else list(map(str, headers))
        if headers and fit_headers.get(name):
            scores, headers = (
                _reorder_columns(name, scores, headers, fit_headers[name]),
                fit_headers[name],
            )
        all_headers[name] = headers
        matrices[name], columns[name] = _match_columns(name, scores, headers, classes)
    return matrices, columns, all_headers


def match_extra_scores(
    extra_scores: Any,
    count: int,
    classes: Array,
    fit_columns: Mapping[str, list[int]],
    fit_headers: Mapping[str, list[str]],
) -> dict[str, Array]:
    """Return the matrices of `extra_scores` by name, if they match those given to `fit`."""
    matrices, columns, _ = check_extra_scores(extra_scores, count, classes, fit_headers)
    actual = {name: indices.tolist() for name, indices in columns.items()}
    if actual != fit_columns:
        widths = [{name: len(item[name]) for name in item} for item in (fit_columns, actual)]
        raise ValueError(
            "extra_scores must have the same matrices and columns as in fit. The numbers of "
            f"columns were {widths[0] or 'none'}; got {widths[1] or 'none'}."
        )
    return matrices


def _reorder_columns(name: str, scores: Array, headers: list[str], expected: list[str]) -> Array:
    keys, expected_keys = (list(map(normalize_label, names)) for names in (headers, expected))
    if sorted(keys) != sorted(expected_keys):
        raise ValueError(f"{name} had the columns {expected} in fit; got {headers}.")
    return scores if keys == expected_keys else scores[:, list(map(keys.index, expected_keys))]


def _match_columns(
    name: str, scores: Array, headers: list[str], classes: Array
) -> tuple[Array, Array]:
    width = scores.shape[1]
    if not headers:
        return scores, np.arange(width) if width == len(classes) else np.full(width, -1)
    keys = np.array([normalize_label(header) for header in headers])
    indices = find_indices(np.array([normalize_label(label) for label in classes]), keys.tolist())
    matched = indices[indices >= 0]
    if len(set(matched)) < len(matched) or (width == len(classes) and not len(matched)):
        raise ValueError(
            f"The columns of {name}, {headers}, do not name each of {_format_labels(classes)} "
            "once. Rename them, or pass an array whose columns follow the sorted languages."
        )
    if not len(matched):
        return scores, indices
    order = np.argsort(np.array(headers, str), kind="stable")  # a table may have any column order
    return scores[:, order], indices[order]
