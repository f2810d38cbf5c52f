"""MAP-adapted means of clips."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._base import Array, check_choice, check_number
from ._background import BackgroundStage
from ._mixture import Scorer
from ._sums import compute_map_offsets


class UBMMapSupervector(BackgroundStage):
    """Train a universal background model, and adapt its means to each clip.

    The adapted means are ``μ = (F + r·m) / (N + r)``, where ``m`` are the UBM's, and ``N`` and
    ``F`` the clip's counts and first-order sums.

    Parameters
    ----------
    M : int, default=64
        The number of Gaussians.
    relevance : float, default=8
        The relevance factor ``r``: the frame count at which a mean is half adapted.
    m_norm : bool, default=True
        Return ``(μ - m) / D``, with ``D² = Σ w·(μ - m)ᵀ Σ⁻¹ (μ - m)``, in place of ``μ``.
    whiten : bool, default=True
        Divide each mean by its Gaussian's standard deviations.
    flatten : bool, default=False
        Return one vector per clip, for any scikit-learn estimator, in place of a matrix.
    temperature : float, default=3
        Divides the log-likelihoods before the posteriors are computed. 1 gives the exact
        posteriors; higher values reduce the variance of short clips' statistics.
    n_iter : int, default=12
        EM steps once the mixture has grown to `M`.
    max_frames : int, optional
        The size of the training sample. By default 500 frames per Gaussian, at least 100,000.
    balance : bool, default=False
        Sample equally many frames of each language; `fit` then needs `y`.
    memory : str, path-like or Cache, optional
        Where to cache the UBM and the results.
    n_jobs : int, optional
        The number of parallel workers, which also decode the clips.
    random_state : int, RandomState or None, default=0
        Seeds the sample.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    weights_ : ndarray of shape (M,)
        The weights of the UBM.
    means_, variances_ : ndarray of shape (M, n_features)
        Its means and diagonal variances.
    drift_ : ndarray of shape (M, n_features) or float
        How far `temperature` moves each Gaussian's posterior mean of the training frames, in
        standard deviations. It is subtracted from the sums. 0 if `temperature` is 1.

    Examples
    --------
    >>> import numpy as np
    >>> clips = list(np.random.default_rng(0).normal(size=(5, 200, 3)))
    >>> UBMMapSupervector(M=4).fit_transform(clips).shape
    (5, 4, 3)
    """

    def __init__(
        self,
        M: int = 64,
        *,
        relevance: float = 8,
        m_norm: bool = True,
        whiten: bool = True,
        flatten: bool = False,
        temperature: float = 3,
        n_iter: int = 12,
        max_frames: int | None = None,
        balance: bool = False,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.M = M
        self.relevance = relevance
        self.m_norm = m_norm
        self.whiten = whiten
        self.flatten = flatten
        self.temperature = temperature
        self.n_iter = n_iter
        self.max_frames = max_frames
        self.balance = balance
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def transform(self, X: Any) -> Array:
        """Return each clip's adapted means.

        Parameters
        ----------
        X : Frames or list of ndarray of shape (n_frames, n_features)
            The clips' features.

        Returns
        -------
        means : ndarray of shape (n_clips, M, n_features), or (n_clips, M * n_features)
            In float32; two-dimensional with `flatten`.
        """
        return self._transform_frames(X)

    def get_frame_function(self) -> Callable[[Array], Array]:
        return self._make_frame_function(self._adapt_means)

    def _adapt_means(self, scorer: Scorer, frames: Array) -> Array:
        offsets = compute_map_offsets(self._compute_statistics(scorer, frames), self.relevance)
        if self.m_norm:
            distance = np.sqrt(self.weights_ @ np.einsum("ij,ij->i", offsets, offsets))
            offsets /= max(distance, 1e-12)
        else:
            offsets += self.means_ / scorer.deviations
        if not self.whiten:
            offsets *= scorer.deviations
        return offsets.ravel() if self.flatten else offsets

    def check_parameters(self) -> None:
        super().check_parameters()
        check_number("relevance", self.relevance)
        for name in "m_norm", "whiten", "flatten":
            check_choice(name, getattr(self, name), (True, False))
