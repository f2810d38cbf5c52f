"""Supervectors from statistics."""

from typing import Any, Self

import numpy as np
from sklearn.preprocessing import normalize

from .._base import Array, TransformerMixin, check_choice, check_number
from ._sums import StatisticsStage, compute_map_offsets, split_batches


class MapSupervector(TransformerMixin, StatisticsStage):
    """Turn each clip's statistics into one vector, by MAP adaptation of the UBM's means.

    The adapted means, minus the UBM's and whitened, are ``F / (N + r)``.

    Parameters
    ----------
    relevance : float, default=4
        The relevance factor ``r``: the frame count at which a mean is half adapted.
    normalize : bool, default=True
        Return ``F / √(N + r)`` scaled to unit norm, which equalises the noise of the Gaussians
        and the scale of the clips.

    Attributes
    ----------
    input_shape_ : tuple of int
        ``(M, 1 + n_features)``.

    Examples
    --------
    >>> MapSupervector(1, normalize=False).fit_transform([[[3, 2, 8], [1, 4, 6]]]).tolist()
    [[0.5, 2.0, 2.0, 3.0]]
    """

    def __init__(self, relevance: float = 4, *, normalize: bool = True) -> None:
        self.relevance = relevance
        self.normalize = normalize

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the shape of the statistics.

        Parameters
        ----------
        X : array-like of shape (n_clips, M, 1 + n_features)
            The training clips' statistics.
        y : ignored
            Present for scikit-learn's conventions.

        Returns
        -------
        self : MapSupervector
            The fitted stage.
        """
        self._check_statistics(X, reset=True)
        return self

    def transform(self, X: Any) -> Array:
        """Return the supervectors.

        Parameters
        ----------
        X : array-like of shape (n_clips, M, 1 + n_features)
            Statistics from the same UBM as in `fit`.

        Returns
        -------
        vectors : ndarray of shape (n_clips, M·n_features)
            The concatenated offsets of the Gaussians.
        """
        X = self._check_statistics(X, reset=False)
        vectors = np.empty((len(X), X[0, :, 1:].size), X.dtype)
        for rows in split_batches(X):
            offsets = compute_map_offsets(X[rows], self.relevance)
            flat = offsets.reshape(len(offsets), -1)
            if self.normalize:
                offsets *= np.sqrt(X[rows, :, :1] + self.relevance)
                flat = normalize(flat, copy=False)
            vectors[rows] = flat
        return vectors

    def check_parameters(self) -> None:
        check_number("relevance", self.relevance)
        check_choice("normalize", self.normalize, (True, False))
