"""Encoding of labels, speakers and other per-clip columns as integers."""

import unicodedata
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from .types import Array


def encode_labels(X: Any, y: Any) -> tuple[Array, Array]:
    """Return the sorted languages, and each clip's index into them."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    check_consistent_length(X, labels)
    if not len(labels):
        raise ValueError("There is nothing to train on: X and y are empty.")
    if not isinstance(y, np.ndarray) or labels.dtype == object:
        # NumPy would convert a list's NaN to the language "nan".
        objects = np.asarray(y, dtype=object).ravel()
        for index, label in enumerate(objects):
            if not isinstance(label, str | bytes | Real | np.bool_) or label != label:
                raise ValueError(f"Clip {index} has no language: its label is {label!r}.")
        if len({isinstance(label, str) for label in objects}) > 1:
            raise ValueError("The languages mix text and numbers; give them all as text.")
        if labels.dtype == object and not isinstance(labels[0], str):
            labels = np.array(labels.tolist())
    if labels.dtype.kind not in "iubSU" and not isinstance(labels[0], str):
        with np.errstate(invalid="ignore"):  # it casts infinity before raising
            type_of_target(labels, raise_unknown=True)
        check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"Training needs at least two languages; y holds one class only: {classes.tolist()}."
        )
    _check_spelling(classes.tolist(), codes)
    return classes, codes


def normalize_label(label: Any) -> str:
    """Return `label` without differences of case, outer whitespace, separator or Unicode form."""
    return unicodedata.normalize("NFKC", str(label)).strip().casefold().replace("_", "-")


def _check_spelling(classes: list[Any], codes: Array) -> None:
    counts = np.bincount(codes)
    spellings: dict[str, Any] = {}
    for code in np.argsort(-counts, kind="stable"):
        label = classes[code]
        if (common := spellings.setdefault(normalize_label(label), label)) != label:
            raise ValueError(
                f"Clip {np.argmax(codes == code)} has the label {label!r}, and other clips have "
                f"{common!r}. Use one spelling for each language."
            )


def encode_values(name: str, values: Any, count: int) -> tuple[list[Any], Array]:
    """Return the distinct values of a column, and each row's index into them; -1 if missing."""
    column = np.asarray(values, dtype=object)
    if column.shape != (count,):
        raise ValueError(
            f"{name} needs one value for each of the {count} clips; got the shape {column.shape}."
        )
    items = column.tolist()
    distinct = [value for value in dict.fromkeys(items) if not _is_missing(value)]
    return distinct, find_indices(np.fromiter(distinct, object), items)


def _is_missing(value: Any) -> bool:
    # NaN differs from itself, and every comparison with pandas' NA returns NA.
    return value is None or not isinstance(value == value, bool | np.bool_) or value != value


def find_indices(classes: Array, labels: Any) -> Array:
    """Return each label's index in `classes`, or -1."""
    indices = {label: index for index, label in enumerate(classes.tolist())}
    return np.array([indices.get(label, -1) for label in labels], int)
