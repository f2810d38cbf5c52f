"""Baum-Welch statistics of clips."""

from collections.abc import Callable
from typing import Any

from .._base import Array, check_integer
from ._background import BackgroundStage


class UBMStatistics(BackgroundStage):
    """Train a universal background model, and summarise each clip by its statistics.

    For each Gaussian these are the count ``N`` and the centred, whitened sum ``(F - N·m) / σ``,
    so later stages need no UBM.

    Parameters
    ----------
    M : int, default=128
        The number of Gaussians.
    top : int, optional
        Assign each frame to its `top` most likely Gaussians only; ATVS use 5.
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
    >>> UBMStatistics(M=4).fit_transform(clips).shape
    (5, 4, 4)
    """

    def __init__(
        self,
        M: int = 128,
        *,
        top: int | None = None,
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
        self.top = top
        self.temperature = temperature
        self.n_iter = n_iter
        self.max_frames = max_frames
        self.balance = balance
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def transform(self, X: Any) -> Array:
        """Return each clip's statistics.

        Parameters
        ----------
        X : Frames or list of ndarray of shape (n_frames, n_features)
            The clips' features.

        Returns
        -------
        statistics : ndarray of shape (n_clips, M, 1 + n_features)
            Counts, then first-order sums, in float32.
        """
        return self._transform_frames(X)

    def get_frame_function(self) -> Callable[[Array], Array]:
        return self._make_frame_function(self._compute_statistics)

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.top is not None:
            check_integer("top", self.top)
