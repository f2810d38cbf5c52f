"""A subset of the languages, with the others merged into the unknown language."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from .._base import Array
from ._step import CalibrationStep, Trials


class LanguageSelection(CalibrationStep):
    """Keep some languages' log-likelihoods; a mixture of the rest is the unknown language.

    `BackEnd.select_languages` makes one the back end's last step. It has nothing to fit.

    Parameters
    ----------
    classes : ndarray of shape (n_languages,)
        The languages of the input, whose last column is its own unknown language.
    indices : ndarray of int of shape (n_selected,)
        The columns to keep.
    weights : ndarray of shape (n_languages + 1,)
        Each column's weight in the mixture: 0 at `indices`, with a sum of 1.
    """

    def __init__(self, classes: Array, indices: Array, weights: Array) -> None:
        self.classes = classes
        self.indices = indices
        self.weights = weights

    def transform(self, scores: Array, durations: Array) -> Array:
        """Return log-likelihoods of shape (n_clips, n_selected + 1)."""
        unknown = logsumexp(scores, axis=1, b=self.weights)
        return np.column_stack([scores[:, self.indices], unknown])

    def fit_trials(self, scores: Array, trials: Trials) -> Array:
        return self.transform(scores, trials.durations)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
