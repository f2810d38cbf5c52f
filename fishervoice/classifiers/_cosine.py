"""Cosine scoring against class means, whitened by a low-rank within-class covariance."""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import column_or_1d, gen_batches
from sklearn.utils.extmath import randomized_svd, row_norms
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from .._base import (
    Array,
    average_by_class,
    check_integer,
    check_number,
    check_vectors,
    encode_labels,
)
from ._scoring import ScoringClassifier

# Bounds the bias correction of a class whose mean is mostly sampling noise.
_MIN_SIGNAL_FRACTION = 0.25


class _Whitener(NamedTuple):
    """The inverse covariance as ``scale · (I - basis' basis) · scale``, by Woodbury's identity."""

    scale: Array
    basis: Array

    @classmethod
    def from_covariance(cls, components: Array, noise_variance: Array) -> Self:
        scale = noise_variance**-0.5
        loadings = components * scale
        gram = (loadings @ loadings.T).astype(np.float64) + np.eye(len(loadings))
        return cls(scale, np.linalg.inv(np.linalg.cholesky(gram)).astype(scale.dtype) @ loadings)

    def compute_squared_norms(self, vectors: Array) -> Array:
        """Return the squared Mahalanobis norm of each row."""
        scaled = vectors * self.scale
        norms: Array = row_norms(scaled, True) - row_norms(scaled @ self.basis.T, True)
        return np.maximum(norms, np.finfo(np.float32).tiny)

    def apply_precision(self, vectors: Array) -> Array:
        """Multiply each row by the inverse covariance."""
        scaled = vectors * self.scale
        product: Array = (scaled - scaled @ self.basis.T @ self.basis) * self.scale
        return product


def estimate_covariance(
    residuals: Array, rank: int, shrinkage: float
) -> tuple[Array, Array, float]:
    """Fit a low-rank plus diagonal covariance to `residuals`, which are overwritten.

    Returns the components (rank, n_features), the diagonal (n_features,), and the leave-one-out
    squared Mahalanobis norm of a residual.
    """
    n_rows, n_features = residuals.shape
    variances = np.einsum("ij,ij->j", residuals, residuals) / n_rows
    variances += 0.1 * variances.mean() or 1
    residuals /= np.sqrt(variances)
    left, singular_values, right = randomized_svd(
        residuals, rank, n_iter=2, transpose=False, random_state=0
    )
    eigenvalues = singular_values**2 / n_rows
    row_energies = row_norms(residuals, True)
    tail_variance = max(row_energies.mean() - eigenvalues.sum(), 0) / n_features
    noise_level = shrinkage + (1 - shrinkage) * float(tail_variance)
    loadings = (1 - shrinkage) * eigenvalues
    leverages = left**2 * (loadings / (loadings + noise_level))
    norms = (row_energies - leverages @ singular_values**2) / noise_level
    held_out_norm = float(np.mean(norms / np.maximum(1 - leverages.sum(axis=1), 1e-3)))
    components = np.sqrt(loadings)[:, None] * right * np.sqrt(variances)
    return components, noise_level * variances, max(held_out_norm, 0)


class CosineClassifier(ScoringClassifier):
    """Score embeddings by their cosine to each language's mean, in a whitened space.

    The within-class covariance is ``components_.T @ components_ + diag(noise_variance_)``. The
    norm of each mean is corrected to a common level of sampling error, which would otherwise lower
    the scores of a language with few clips. No training vector is stored, and languages can be
    added or removed without changing the scores of the others.

    Parameters
    ----------
    shrinkage : float, default=0.65
        The weight of the diagonal in the within-class covariance, in (0, 1].
    n_components : int, default=256
        The maximum rank of the rest of that covariance.
    power : float, default=1.0
        Each feature's magnitude is first raised to this power, in (0, 1]. 0.5 compresses the heavy
        tails of network activations, which helps on recordings unlike the training ones.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted languages.
    means_ : ndarray of shape (n_classes, n_features)
        Their mean vectors, less `center_`.
    mean_errors_ : ndarray of shape (n_classes,)
        The expected squared Mahalanobis norm of each mean's sampling error.
    reference_error_ : float
        Their mean in `fit`, which replaces each in the norms.
    intercept_ : ndarray of shape (n_classes,)
        Added to each inner product, to cancel the error that a mean shares with `center_`.
    center_ : ndarray of shape (n_features,)
        The origin of the cosines: the mean of the class means in `fit`.
    components_ : ndarray of shape (rank, n_features)
        The low-rank factor of the covariance.
    noise_variance_ : ndarray of shape (n_features,)
        Its diagonal term.

    See Also
    --------
    NearestTemplateClassifier : Full-rank whitening, for supervectors and i-vectors.

    Examples
    --------
    >>> model = CosineClassifier().fit([[0, 1], [1, 1], [5, 2], [6, 1]], list("aabb"))
    >>> model.add_classes([[3, 8], [3, 9]], ["c", "c"]).predict([[1, 1], [3, 7]]).tolist()
    ['a', 'c']
    """

    def __init__(
        self, shrinkage: float = 0.65, *, n_components: int = 256, power: float = 1.0
    ) -> None:
        self.shrinkage = shrinkage
        self.n_components = n_components
        self.power = power

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate the class means and the within-class covariance.

        Parameters
        ----------
        X : array-like of shape (n_clips, n_features)
            The training vectors.
        y : array-like of shape (n_clips,)
            Their languages.

        Returns
        -------
        self : CosineClassifier
            The fitted classifier.
        """
        self._check_parameters()
        vectors = self._compress(check_vectors(self, X, reset=True))
        self.classes_, codes = encode_labels(vectors, y)
        means = average_by_class(vectors, codes)
        self.center_ = means.mean(axis=0)
        self.means_ = means - self.center_
        residuals = means[codes]
        np.subtract(vectors, residuals, out=residuals)
        n_classes, degrees_of_freedom = len(means), max(len(vectors) - len(means), 1)
        # At full rank, the components and the means would give the training vectors' whole span.
        rank = max(min(self.n_components, degrees_of_freedom // 2, vectors.shape[1]), 1)
        self.components_, self.noise_variance_, residual_norm = estimate_covariance(
            residuals, rank, self.shrinkage
        )
        errors = residual_norm * len(vectors) / degrees_of_freedom / np.bincount(codes)
        # center_ contains a fraction of every mean's error.
        self.mean_errors_ = errors * (1 - 2 / n_classes) + errors.mean() / n_classes
        self.reference_error_ = float(self.mean_errors_.mean())
        self.intercept_ = (errors - errors.mean()) / n_classes
        return self

    def add_classes(self, X: Any, y: Any) -> Self:
        """Return a copy that also has the languages in `y`; the covariance is unchanged.

        Parameters
        ----------
        X : array-like of shape (n_clips, n_features)
            Vectors of the new languages only.
        y : array-like of shape (n_clips,)
            Their languages, one or more, none of them in `classes_`.

        Returns
        -------
        classifier : CosineClassifier
            A fitted classifier for the old and new languages.
        """
        vectors = self._compress(check_vectors(self, X, reset=False)) - self.center_
        labels = column_or_1d(y)
        check_consistent_length(vectors, labels)
        unique_labels(self.classes_, labels)  # raises for a mix of text and numbers
        new_classes, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        if (duplicates := np.intersect1d(new_classes, self.classes_)).size:
            raise ValueError(f"y contains {duplicates.tolist()}, which classes_ already has.")
        means = average_by_class(vectors, codes)
        norms = self._get_scorer()[0].compute_squared_norms(vectors - means[codes])
        errors = norms.sum() / max(len(vectors) - len(means), 1) / counts
        extended = copy(self)
        extended.classes_ = np.concatenate([self.classes_, new_classes])
        extended.means_ = np.vstack([self.means_, means], dtype=self.means_.dtype)
        extended.mean_errors_ = np.concatenate([self.mean_errors_, errors])
        extended.intercept_ = np.pad(self.intercept_, (0, len(means)))
        return extended._take_classes(np.argsort(extended.classes_))

    def select_classes(self, classes: Any) -> Self:
        """Return a copy that has only `classes`.

        Parameters
        ----------
        classes : array-like of shape (n_selected,)
            Two or more members of `classes_`.

        Returns
        -------
        classifier : CosineClassifier
            A fitted classifier for those languages.
        """
        check_is_fitted(self)
        requested, available = set(column_or_1d(classes).tolist()), self.classes_.tolist()
        if len(requested) < 2 or not requested.issubset(available):
            raise ValueError(f"classes must be two or more of {available}; got {classes!r}.")
        indices = np.flatnonzero([label in requested for label in available])
        return self._take_classes(indices)

    def _compress(self, vectors: Array) -> Array:
        return vectors if self.power == 1 else np.copysign(np.abs(vectors) ** self.power, vectors)

    def _adapt_covariance(self, X: Array, y: Array) -> tuple[Self, float]:
        """Return a copy whose covariance also fits the classes that were added from `X` and `y`.

        The second result is the factor by which the other classes' means shrink in that metric.
        """
        is_new = np.isin(self.classes_, y)
        residuals = self._compress(check_vectors(self, X, reset=False)) - self.center_
        residuals -= self.means_[np.searchsorted(self.classes_, y)]
        rank = min(self.n_components, len(y) - int(is_new.sum()), 2 * residuals.shape[1]) // 2
        components, noise_variance, _ = estimate_covariance(residuals, max(rank, 1), self.shrinkage)
        # Errors are inversely proportional to clip counts, so this is half of the new clips'
        # fraction. It is capped at that of their classes; the whole fraction measured no better.
        old_error, new_error = (self.mean_errors_[mask].mean() for mask in (~is_new, is_new))
        relative_count = is_new.sum() * (old_error / new_error if new_error > old_error else 1)
        weight = float(relative_count / (relative_count + (~is_new).sum()) / 2)
        adapted = copy(self)
        adapted.noise_variance_ = (1 - weight) * self.noise_variance_ + weight * noise_variance
        adapted.components_ = np.vstack(
            [(1 - weight) ** 0.5 * self.components_, weight**0.5 * components]
        )
        norm_ratios = adapted._get_scorer()[2] / self._get_scorer()[2]
        return adapted, float(norm_ratios[~is_new].mean())

    def _take_classes(self, indices: Array) -> Self:
        result = copy(self)
        for name in "classes_", "means_", "mean_errors_", "intercept_":
            setattr(result, name, getattr(self, name)[indices])
        return result

    def _get_scorer(self) -> tuple[_Whitener, Array, Array]:
        """Return the whitener, the means multiplied by the precision, and their corrected norms."""

        def build_scorer(means: Array) -> tuple[_Whitener, Array, Array]:
            whitener = _Whitener.from_covariance(self.components_, self.noise_variance_)
            norms = whitener.compute_squared_norms(means)
            norms = np.maximum(norms - self.mean_errors_, _MIN_SIGNAL_FRACTION * norms)
            return whitener, whitener.apply_precision(means), np.sqrt(norms + self.reference_error_)

        return self._get_derived(build_scorer, self.means_)

    def _compute_scores(self, X: Any) -> Array:
        vectors = check_vectors(self, X, reset=False)
        whitener, directions, mean_norms = self._get_scorer()
        scores = np.empty((len(vectors), len(directions)))
        for rows in gen_batches(len(vectors), 256):
            centered = self._compress(vectors[rows]) - self.center_
            norms = np.sqrt(whitener.compute_squared_norms(centered))
            scores[rows] = (centered @ directions.T + self.intercept_) / np.outer(norms, mean_norms)
        return scores

    def _check_parameters(self) -> None:
        check_number("shrinkage", self.shrinkage, 0, 1)
        check_integer("n_components", self.n_components)
        check_number("power", self.power, 0, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
