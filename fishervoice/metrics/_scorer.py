"""Scoring fitted models."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._base import Array
from ..pipeline import get_refitted, unfreeze
from ._costs import cavg


def cavg_scorer(estimator: Any, X: Any, y: ArrayLike) -> float:
    """Return minus Cavg, for ``scoring=`` in scikit-learn's searches and cross-validation.

    Parameters
    ----------
    estimator : fitted classifier, or a fitted search over one
        A verifier is scored on its ``llr``. Any other classifier accepts only the language that
        it predicts, which for ``L`` languages costs ``L / (2 (L - 1))`` times its balanced error.
    X : clips, or the estimator's other input
    y : array-like of shape (n_clips,)
        The true languages. Those not in ``classes_`` are out of set, with a prior of 0.2.

    Returns
    -------
    float
        From -1 to 0; higher is better.
    """
    return 0.0 - cavg(y, *compute_scores(estimator, X))


def compute_scores(
    estimator: Any, X: Any, methods: tuple[str, ...] = ("predict",)
) -> tuple[Array, Any]:
    """Return a model's LLRs, or else the scores of one of `methods`, and its labels."""
    if not hasattr(estimator, "classes_"):
        check_is_fitted(estimator)
    model = get_refitted(unfreeze(estimator))
    method = next((name for name in ("llr", *methods) if hasattr(model, name)), None)
    if method is None:
        raise ValueError(
            f"{type(model).__name__} has no {' or '.join(('llr', *methods))} method. "
            "LanguageVerifier gives any pipeline calibrated LLRs."
        )
    scores = np.asarray(getattr(model, method)(X))
    if method == "predict":
        scores = np.column_stack([scores == label for label in model.classes_])
    return scores, model.classes_
