"""Dot scoring: a linear approximation to each language's log-likelihood ratio."""

from typing import Any

import numpy as np

from .._base import Array, check_choice, check_number, sum_by_class
from ..ubm import StatisticsStage, compute_map_offsets, split_batches
from ._bias import BiasCorrectedClassifier


class DotScoringClassifier(BiasCorrectedClassifier, StatisticsStage):
    """Score a clip by the dot product of its statistics with each language's model.

    A model is the offset ``ΣF / (ΣN + r)`` over the language's clips, and a score is
    ``offset·F / n_frames``. The input has the shape (n_clips, M, 1 + n_features).

    Parameters
    ----------
    relevance : float, default=500
        The relevance factor ``r``: the frame count at which a mean is half adapted.
    normalize : bool, default=True
        Measure models and clips from the mean of the languages in place of the UBM, and give all
        models the same norm. False is the paper's rule, which favours languages far from the UBM
        and has no `biases_`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_languages,)
        The sorted languages.
    offsets_ : ndarray of shape (n_languages, M, n_features)
        The models, in units of the UBM's standard deviations.
    centre_ : ndarray of shape (M, n_features)
        Their origin; 0 without `normalize`.
    biases_ : ndarray of shape (n_languages,)
        Added to the scores, so that languages with few clips are not penalised. They are
        estimated by cross-fitting, and are 0 if the languages have similar numbers of clips.

    References
    ----------
    I. Lopez-Moreno et al., "ATVS-UAM NIST LRE 2009 System Description", section 1.1.1.

    Examples
    --------
    >>> model = DotScoringClassifier().fit([[[9, 5, 1]], [[7, -4, 2]]], ["gl", "pt"])
    >>> model.predict([[[3, -1, 0]]]).tolist()
    ['pt']
    """

    def __init__(self, relevance: float = 500, *, normalize: bool = True) -> None:
        self.relevance = relevance
        self.normalize = normalize

    def _uses_biases(self) -> bool:
        return bool(self.normalize)

    def _fit_model(self, X: Array, codes: Array) -> None:
        totals = sum_by_class(X, codes)[: len(self.classes_)]
        # Every language has equal weight, whatever its frame count.
        mean = (totals / totals[..., :1].sum(axis=1, keepdims=True)).mean(axis=0)
        self.centre_ = compute_map_offsets(mean, 1e-9) * bool(self.normalize)
        totals[..., 1:] -= totals[..., :1] * self.centre_
        self.offsets_ = compute_map_offsets(totals, self.relevance)
        if self.normalize:
            norms = np.sqrt((self.offsets_**2).sum(axis=2) @ mean[:, 0])
            self.offsets_ /= np.maximum(norms, 1e-12)[:, None, None]

    def _check_input(self, X: Any, *, reset: bool) -> Array:
        return self._check_statistics(X, reset=reset)

    def _compute_raw_scores(self, X: Array) -> Array:
        def build_weights(offsets: Array) -> Array:
            # In float64, so that rounding does not depend on the batch.
            offsets = offsets.astype(np.float64)
            return np.dstack([-(offsets * self.centre_).sum(axis=2), offsets])

        weights = self._get_derived(build_weights, self.offsets_)
        products = np.vstack(
            [np.tensordot(X[rows], weights, ((1, 2), (1, 2))) for rows in split_batches(X)]
        )
        scores: Array = products / X[..., 0].sum(axis=1, keepdims=True, dtype=np.float64)
        return scores

    def check_parameters(self) -> None:
        check_number("relevance", self.relevance)
        check_choice("normalize", self.normalize, (True, False))
