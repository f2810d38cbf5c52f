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
    find_indices,
)
from ._scoring import ScoringClassifier

# Bounds the bias correction of a class whose mean is mostly sampling noise.
_MIN_SIGNAL_FRACTION = 0.25
# In clips. A mean from other recordings is never worth more, however many it had.
_MAX_RELEVANCE = 16
# In languages. With few, the corpus's shift cannot be told from their own.
_SHIFT_RELEVANCE = 2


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
        self.check_parameters()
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

    @classmethod
    def from_arrays(
        cls,
        classes: Array,
        center: Array,
        means: Array,
        mean_errors: Array,
        components: Array,
        noise_variance: Array,
        *,
        power: float = 1.0,
    ) -> Self:
        """Return a fitted classifier. Each array becomes the attribute of the same name."""
        classifier = cls(n_components=len(components), power=power)
        classifier.classes_, classifier.center_, classifier.means_ = classes, center, means
        classifier.components_, classifier.noise_variance_ = components, noise_variance
        classifier.mean_errors_, classifier.intercept_ = mean_errors, np.zeros(len(classes))
        classifier.reference_error_ = float(mean_errors.mean())
        classifier.n_features_in_, classifier.input_shape_ = len(center), center.shape
        return classifier

    def add_classes(self, X: Any, y: Any) -> Self:
        """Return a copy that has learned the languages in `y`; the covariance is unchanged.

        A language of `classes_` gets the MAP update ``(n·x + r·m) / (n + r)`` of its mean ``m``,
        where ``r`` is the number of clips behind ``m``, up to 16. The shift that such languages
        have in common is the corpus's, and is first removed from all of `X`.

        Parameters
        ----------
        X : array-like of shape (n_clips, n_features)
            The new vectors only.
        y : array-like of shape (n_clips,)
            Their languages, one or more, new or in `classes_`.

        Returns
        -------
        classifier : CosineClassifier
            A fitted classifier for the old and new languages.
        """
        labels, counts, means, residuals = self._compute_statistics(X, y)
        errors = self._estimate_clip_error(residuals, len(labels)) / counts
        old_rows = find_indices(self.classes_, labels.tolist())
        is_known = old_rows >= 0
        old_means, old_errors = self.means_[old_rows], self.mean_errors_[old_rows]
        means -= (means - old_means)[is_known].sum(axis=0) / (is_known.sum() + _SHIFT_RELEVANCE)
        relevances = is_known * np.minimum(counts * errors / (old_errors + 1e-30), _MAX_RELEVANCE)
        weights = relevances / (relevances + counts)
        means += weights[:, None] * (old_means - means)
        errors = weights**2 * old_errors + (1 - weights) ** 2 * errors

        result = self._take_classes(np.setdiff1d(np.arange(len(self.classes_)), old_rows))
        result.classes_ = np.concatenate([result.classes_, labels])
        result.means_ = np.vstack([result.means_, means], dtype=self.means_.dtype)
        result.mean_errors_ = np.concatenate([result.mean_errors_, errors])
        result.intercept_ = np.append(result.intercept_, weights * self.intercept_[old_rows])
        return result._take_classes(np.argsort(result.classes_))

    def adapt_covariance(self, X: Any, y: Any) -> Self:
        """Return a copy whose covariance also fits the variation within the languages in `y`.

        Parameters
        ----------
        X, y
            As for `add_classes`.

        Returns
        -------
        classifier : CosineClassifier
            A fitted classifier with the same means.
        """
        labels, _, _, residuals = self._compute_statistics(X, y)
        degrees_of_freedom, result = len(residuals) - len(labels), copy(self)
        if not (rank := min(self.n_components, degrees_of_freedom, 2 * residuals.shape[1]) // 2):
            return result
        clip_error = self._estimate_clip_error(residuals, len(labels))
        old_count = np.sum(clip_error / (self.mean_errors_ + 1e-30)).item()
        # Half of the new clips' fraction, since the old languages may be recorded differently.
        weight = degrees_of_freedom / (degrees_of_freedom + old_count) / 2
        components, noise_variance, _ = estimate_covariance(residuals, rank, self.shrinkage)
        result.noise_variance_ = (1 - weight) * self.noise_variance_ + weight * noise_variance
        result.components_ = np.vstack(
            [(1 - weight) ** 0.5 * self.components_, weight**0.5 * components]
        )
        return result

    def learn_classes(self, X: Any, y: Any) -> tuple[Self, float]:
        """Run `add_classes` and `adapt_covariance`, and move `center_` to the mean of all classes.

        Parameters
        ----------
        X, y
            As for `add_classes`.

        Returns
        -------
        classifier : CosineClassifier
            A fitted classifier for the old and new languages.
        score_scale : float
            The factor by which a calibration's weight of the scores must change.
        """
        extended = self.add_classes(X, y)
        adapted = extended.adapt_covariance(X, y)
        result, shift = copy(adapted), adapted.means_.mean(axis=0)
        result.center_, result.means_ = adapted.center_ + shift, adapted.means_ - shift
        errors = result.mean_errors_
        result.intercept_ = (errors - errors.mean()) / len(errors)
        # A cosine times the mean's norm is proportional to a Gaussian log-likelihood.
        old_norms, new_norms, adapted_norms, norms = (
            item._get_scorer()[2].mean() for item in (self, extended, adapted, result)
        )
        return result, float(norms / old_norms * (new_norms / adapted_norms) ** 2)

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

    def _compute_statistics(self, X: Any, y: Any) -> tuple[Array, Array, Array, Array]:
        """Return the distinct labels, their counts, their means less `center_`, and residuals."""
        vectors = self._compress(check_vectors(self, X, reset=False)) - self.center_
        labels = column_or_1d(y)
        check_consistent_length(vectors, labels)
        unique_labels(self.classes_, labels)  # raises for a mix of text and numbers
        labels, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        means = average_by_class(vectors, codes)
        return labels, counts, means, vectors - means[codes]

    def _estimate_clip_error(self, residuals: Array, n_classes: int) -> float:
        """Return a clip's expected squared Mahalanobis distance from its language's true mean."""
        if len(residuals) == n_classes:  # one clip of each language has no residual
            return _MAX_RELEVANCE * self.reference_error_
        norms = self._get_scorer()[0].compute_squared_norms(residuals)
        return float(norms.sum() / (len(residuals) - n_classes))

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

    def check_parameters(self) -> None:
        check_number("shrinkage", self.shrinkage, 0, 1)
        check_integer("n_components", self.n_components)
        check_number("power", self.power, 0, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
