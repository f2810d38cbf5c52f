"""I-vectors."""

from typing import Any, Self

import numpy as np
from sklearn.preprocessing import normalize

from .._base import Array
from ._factor_stage import FactorStage


class IVectorExtractor(FactorStage):
    """Summarise each clip by its factors in the subspace where clips vary most.

    The factors are ``x = (I + TᵀNT)⁻¹ TᵀF``, and the i-vector is ``x / |x|``. ``T`` starts from PCA
    and can be refined by EM, without labels.

    Parameters
    ----------
    rank : int, optional
        The dimension of an i-vector. By default 300, or less if the training set is small.
    n_iter : int, default=0
        EM steps after the PCA initialisation. Each costs more than PCA, and on short clips a higher
        `rank` is the better use of that time.
    n_jobs : int, optional
        The number of threads.
    verbose : bool, default=False
        Show a progress bar over the EM steps.

    Attributes
    ----------
    loadings_ : ndarray of shape (rank, M, n_features)
        ``Tᵀ``, in units of the UBM's standard deviations.

    Examples
    --------
    >>> import numpy as np
    >>> statistics = np.random.default_rng(0).random((20, 4, 1 + 3))
    >>> IVectorExtractor(5).fit_transform(statistics).shape
    (20, 5)
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the subspace.

        Parameters
        ----------
        X : array-like of shape (n_clips, M, 1 + n_features)
            The training clips' statistics.
        y : ignored
            Present for scikit-learn's conventions.

        Returns
        -------
        self : IVectorExtractor
            The fitted stage.
        """
        X = self._check_statistics(X, reset=True)
        offsets, codes = np.zeros_like(X[:1, :, 1:]), np.zeros(len(X), int)  # the UBM itself
        self._fit_loadings(X, offsets, codes, default_rank=300, degrees_of_freedom=len(X))
        return self

    def transform(self, X: Any) -> Array:
        """Return the i-vectors.

        Parameters
        ----------
        X : array-like of shape (n_clips, M, 1 + n_features)
            Statistics from the same UBM as in `fit`.

        Returns
        -------
        ivectors : ndarray of shape (n_clips, rank)
            With unit norm.
        """
        X = self._check_statistics(X, reset=False)
        ivectors: Array = normalize(self._infer_factors(X))
        return ivectors
