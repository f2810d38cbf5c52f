"""Validation of parameters and arrays."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data


def check_integer(name: str, value: Any, low: int = 1, high: int | None = None) -> None:
    """Raise unless `value` is an integer in ``[low, high]``."""
    _check_not_boolean(name, value)
    check_scalar(value, name, Integral, min_val=low, max_val=high)


def check_number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, include_low: bool = False
) -> None:
    """Raise unless `value` is finite and in ``(low, high]``, or in ``[low, high]``."""
    _check_not_boolean(name, value)
    boundaries = "both" if include_low else "right"
    check_scalar(value, name, Real, min_val=low, max_val=high, include_boundaries=boundaries)
    if not math.isfinite(value):  # NaN passes every bound of check_scalar
        raise ValueError(f"{name} == {value}, must be finite.")


def _check_not_boolean(name: str, value: Any) -> None:
    if isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not bool.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Raise unless `value` is one of `choices`."""
    if (not np.isscalar(value) and value is not None) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {name}={value!r}.")


def _is_small_valid_array(stage: Any, X: Any) -> bool:
    """Accept a small array quickly: scikit-learn's checks are a sixth of one clip's `predict`."""
    return (
        type(X) is np.ndarray
        and X.dtype in (np.float32, np.float64)
        and 0 < X.size < 2**16
        and X.shape[1:] == getattr(stage, "input_shape_", None)
        and not hasattr(stage, "feature_names_in_")
        and bool(np.isfinite(X).all())
    )


def check_matrices(stage: Any, X: Any, *, reset: bool, sparse: bool = False) -> Any:
    """Return `X` as a finite float array of vectors or matrices, shaped as it was in `fit`."""
    if not reset:
        if _is_small_valid_array(stage, X):
            return X
        check_is_fitted(stage)
    X = validate_data(
        stage,
        X,
        reset=reset,
        allow_nd=True,
        dtype=(np.float64, np.float32),
        accept_sparse="csr" if sparse else False,
    )
    if X.ndim > 3:
        raise ValueError(f"Expected a vector or a matrix for each clip; got the shape {X.shape}.")
    if reset:
        stage.input_shape_ = X.shape[1:]
    elif X.shape[1:] != tuple(stage.input_shape_):
        raise ValueError(
            f"{type(stage).__name__} was fitted on clips of shape {tuple(stage.input_shape_)}; "
            f"got {X.shape[1:]}."
        )
    return X


def check_vectors(stage: Any, X: Any, *, reset: bool, sparse: bool = False) -> Any:
    """Check `X` as `check_matrices` does, and flatten each matrix to one row."""
    X = check_matrices(stage, X, reset=reset, sparse=sparse)
    return X.reshape(len(X), -1) if X.ndim == 3 else X
