"""Session compensation of statistics."""

from typing import Any, Self

import numpy as np

from .._base import Array, encode_labels, sum_by_class
from ..ubm import compute_map_offsets, split_batches
from ._factor_stage import FactorStage

_RELEVANCE = 16  # of the languages' models, which have far more frames than this


class SessionCompensator(FactorStage):
    """Remove the within-language variation (speaker and channel) from statistics.

    A clip's session factors are ``x = (I + UᵀNU)⁻¹ UᵀF``, and its sums become ``F - N·U·x``.
    ``U`` is learned from statistics centred on their own language's model: by PCA, then by EM.

    Parameters
    ----------
    rank : int, optional
        The number of session factors. By default 200, or fewer if the training set is small.
    n_iter : int, default=0
        EM steps after the PCA initialisation. On short clips they overfit: they remove too much
        from the training clips.
    n_jobs : int, optional
        The number of threads.
    verbose : bool, default=False
        Show a progress bar over the EM steps.

    Attributes
    ----------
    loadings_ : ndarray of shape (rank, M, n_features)
        ``Uᵀ``, in units of the UBM's standard deviations.

    References
    ----------
    I. Lopez-Moreno et al., "ATVS-UAM NIST LRE 2009 System Description", section 1.1.1.

    Examples
    --------
    >>> import numpy as np
    >>> statistics = np.random.default_rng(0).random((20, 4, 1 + 3))
    >>> SessionCompensator(2).fit_transform(statistics, ["gl", "pt"] * 10).shape
    (20, 4, 4)
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the session subspace.

        Parameters
        ----------
        X : array-like of shape (n_clips, M, 1 + n_features)
            The training clips' statistics.
        y : array-like of shape (n_clips,)
            Their languages.

        Returns
        -------
        self : SessionCompensator
            The fitted stage.
        """
        X = self._check_statistics(X, reset=True)
        languages, codes = encode_labels(X, y)
        models = compute_map_offsets(sum_by_class(X, codes), _RELEVANCE)
        self._fit_loadings(
            X, models, codes, default_rank=200, degrees_of_freedom=len(X) - len(languages)
        )
        return self

    def transform(self, X: Any) -> Array:
        """Return the compensated statistics.

        Parameters
        ----------
        X : array-like of shape (n_clips, M, 1 + n_features)
            Statistics from the same UBM as in `fit`.

        Returns
        -------
        statistics : ndarray of shape (n_clips, M, 1 + n_features)
            The same counts, and the compensated sums.
        """
        X = self._check_statistics(X, reset=False)
        factors = self._infer_factors(X)
        compensated: Array = X.copy()
        for rows in split_batches(X):
            shifts = np.tensordot(factors[rows], self.loadings_, 1)
            shifts *= X[rows, :, :1]
            compensated[rows, :, 1:] -= shifts
        return compensated

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
