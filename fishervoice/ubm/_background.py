"""The base class of the stages that train a universal background model."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import (
    Array,
    check_choice,
    check_integer,
    check_number,
    encode_labels,
)
from ..execution import FrameStage, get_origins, map_frames, stack_results
from ._em import train_mixture
from ._mixture import Mixture, Scorer
from ._sample import check_frames, sample_frames
from ._sums import compute_map_offsets


def _apply_checked(n_features: int, function: Callable[[Array], Array], frames: Array) -> Array:
    if frames.shape[1] != n_features:
        raise ValueError(
            f"The UBM has {n_features} features, but the clips have {frames.shape[1]}."
        )
    return function(frames)


class BackgroundStage(FrameStage):
    """Trains a UBM in `fit`; a subclass summarises each clip in `transform`."""

    M: int
    temperature: float
    n_iter: int
    max_frames: int | None
    balance: bool
    memory: Any
    n_jobs: int | None
    random_state: Any
    top: int | None = None
    drift_: Array | float = 0.0

    @classmethod
    def from_parameters(cls, weights: Any, means: Any, variances: Any, **parameters: Any) -> Self:
        """Return a fitted stage for a UBM trained elsewhere.

        Its `temperature` is 1 unless given, as in the tool that trained it. In a pipeline,
        wrap it in ``sklearn.frozen.FrozenEstimator``, or `fit` trains it anew.

        Parameters
        ----------
        weights : array-like of shape (M,)
            Positive weights that sum to 1.
        means, variances : array-like of shape (M, n_features)
            The Gaussians' means, and their positive variances.
        **parameters
            The stage's other parameters.

        Returns
        -------
        stage : estimator
            The fitted stage.
        """
        weights, means, variances = (np.array(part, float) for part in (weights, means, variances))
        if means.ndim != 2 or variances.shape != means.shape or weights.shape != means.shape[:1]:
            raise ValueError(
                "weights, means and variances must have the shapes (M,), (M, n) and (M, n); got "
                f"{weights.shape}, {means.shape} and {variances.shape}."
            )
        if not (np.isfinite([means, variances]).all() and (variances > 0).all()):
            raise ValueError("means must be finite, and variances finite and positive.")
        if not ((weights > 0).all() and abs(weights.sum() - 1) < 1e-3):
            raise ValueError("weights must be positive and sum to 1.")
        stage = cls(M=len(weights), **{"temperature": 1} | parameters)
        stage.check_parameters()
        stage.weights_, stage.means_, stage.variances_ = weights, means, variances
        stage._open_cache()
        return stage

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train the UBM on a seeded sample of the clips' frames.

        Parameters
        ----------
        X : Frames or list of ndarray of shape (n_frames, n_features)
            The training clips' features.
        y : array-like of shape (n_clips,), optional
            Their languages; used only with `balance`.

        Returns
        -------
        self : estimator
            The fitted stage.
        """
        self.check_parameters()
        frames = check_frames(X)
        groups = encode_labels(frames, y)[1] if self.balance else np.zeros(len(frames), int)
        seed = check_random_state(self.random_state).randint(2**31)
        self._open_cache()

        def train_packed() -> Array:
            size = self.max_frames or max(100_000, 500 * self.M)
            rng = np.random.default_rng(seed)
            description = self._get_description("Sampling frames")
            sample = sample_frames(
                frames, groups, size, rng, n_jobs=self.n_jobs, description=description
            )
            if len(sample) < 2 * self.M:
                raise ValueError(
                    f"M={self.M} is too large for the {len(sample)} training frames: each "
                    "Gaussian needs at least 2. Decrease M or add speech."
                )
            description = self._get_description("Training the UBM")
            mixture = train_mixture(
                sample, self.M, self.n_iter, n_jobs=self.n_jobs, description=description
            )
            drift = np.zeros_like(mixture.means)
            if self.temperature != 1:
                statistics = Scorer(mixture, self.temperature).compute_statistics(sample, self.top)
                drift = compute_map_offsets(statistics, 1)
            return np.column_stack([*mixture, drift])

        def get_key() -> object:
            rows = get_origins(frames).tobytes(), groups.tobytes()
            return (
                "ubm",
                self.M,
                self.n_iter,
                self.max_frames,
                self.temperature,
                self.top,
                seed,
                rows,
            )

        packed = self._fetch_for_frames(frames, get_key, train_packed)
        self.weights_ = packed[:, 0].copy()
        self.means_, self.variances_, drift = map(np.copy, np.hsplit(packed[:, 1:], 3))
        self.drift_ = drift.astype(np.float32) if self.temperature != 1 else 0.0
        return self

    def check_parameters(self) -> None:
        check_integer("M", self.M)
        check_number("temperature", self.temperature)
        check_integer("n_iter", self.n_iter)
        check_choice("balance", self.balance, (True, False))
        if self.max_frames is not None:
            check_integer("max_frames", self.max_frames, 2 * self.M)

    def _compute_statistics(self, scorer: Scorer, frames: Array) -> Array:
        statistics = scorer.compute_statistics(frames, self.top)
        if self.temperature != 1:
            # Otherwise the drift would grow with a clip's duration, and bias its scores.
            statistics[:, 1:] -= statistics[:, :1] * self.drift_
        return statistics

    def _make_frame_function(
        self, summarize: Callable[[Scorer, Array], Array]
    ) -> Callable[[Array], Array]:
        """Return a function of one clip's frames that checks them and calls `summarize`."""
        scorer = Scorer(Mixture(self.weights_, self.means_, self.variances_), self.temperature)
        return partial(_apply_checked, self.means_.shape[1], partial(summarize, scorer))

    def _transform_frames(self, X: Any) -> Array:
        check_is_fitted(self)
        frames = check_frames(X)
        description = self._get_description("Reading and scoring clips")

        def compute() -> Array:
            function = self.get_frame_function()
            results = map_frames(frames, function, n_jobs=self.n_jobs, description=description)
            return stack_results(results, len(frames))

        return self._fetch_for_frames(frames, self.compute_fingerprint, compute)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = bool(self.balance)
        return tags
