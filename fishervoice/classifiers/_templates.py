"""The nearest template: a language's mean, or a training clip."""

from typing import Any

import numpy as np
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd

from .._base import (
    Array,
    TransformerMixin,
    average_by_class,
    check_choice,
    check_integer,
    check_number,
    check_vectors,
    solve_conjugate_gradients,
)
from ._bias import BiasCorrectedClassifier


def _fit_discriminant_space(
    means: Array, residuals: Array, shrinkage: float, n_nuisance: int
) -> tuple[Array, Array]:
    """Return a basis that whitens the within-class scatter, and the `means` in it.

    The basis spans only the centred `means`: no other direction can change which is nearest.
    `residuals`, the vectors minus their class mean, are overwritten.
    """
    scale = np.sqrt(np.einsum("ij,ij->i", residuals, residuals).mean() / residuals.shape[1])
    scale = scale if scale > 1e-5 * np.abs(means).max() else np.abs(means).max() or 1.0
    residuals /= scale
    means = means / scale
    nuisance = np.zeros((0, means.shape[1]), means.dtype)
    if n_nuisance:
        *_, nuisance = randomized_svd(
            residuals, n_nuisance, n_iter=2, transpose=False, random_state=0
        )

    def remove_nuisance(rows: Array) -> Array:
        projected: Array = rows - rows @ nuisance.T @ nuisance
        return projected

    def apply_covariance(rows: Array) -> Array:
        product: Array = remove_nuisance((residuals @ rows.T).T @ residuals) / len(residuals)
        product += shrinkage * (rows - product)
        return product

    # Iterating keeps time and memory linear in both the clips and the dimensions.
    directions = solve_conjugate_gradients(apply_covariance, remove_nuisance(means)).astype(
        np.float64
    )
    gram = directions @ means.T
    values, vectors = np.linalg.eigh((gram + gram.T) / 2)
    is_significant = values > 1e-5 * values[-1]
    basis = directions.T @ (vectors[:, is_significant] / np.sqrt(values[is_significant]))
    return basis / scale, means @ basis


class NearestTemplateClassifier(TransformerMixin, BiasCorrectedClassifier):
    """Assign each clip the language of the nearest template.

    By default a template is a language's mean, in a space that whitens the variation within
    languages (speaker, microphone). All means are scaled to the same distance from the centre, so
    the nearest has the greatest cosine. The input has the shape (n_clips, n_dimensions) or
    (n_clips, M, n_features).

    Parameters
    ----------
    templates : {"means", "clips"}, default="means"
        ``"clips"`` is UVigo's rule: the Euclidean nearest training clip, which tends to be the
        nearest speaker. It uses neither parameter below, and has no `biases_`.
    shrinkage : float, default=0.65
        The weight of a multiple of the identity in the within-class covariance that whitens the
        space, in (0, 1]; 1 means no whitening.
    n_nuisance : int, optional
        The number of that covariance's principal directions to project out. By default one for
        each 100 clips or dimensions, whichever are fewer, up to 20.

    Attributes
    ----------
    classes_ : ndarray of shape (n_languages,)
        The sorted languages.
    centre_ : ndarray of shape (n_dimensions,)
        The mean of the languages' means.
    basis_ : ndarray of shape (n_dimensions, n_components) or None
        The map from centred vectors to the templates' space; None with ``templates="clips"``.
    templates_ : ndarray of shape (n_templates, n_components) or (n_templates, n_dimensions)
        The templates, ordered by language.
    template_counts_ : ndarray of shape (n_languages,)
        The number of templates of each language.
    biases_ : ndarray of shape (n_languages,)
        Added to the scores, so that languages with few clips are not penalised. They are
        estimated by cross-fitting, and are 0 if the languages have similar numbers of clips.

    Examples
    --------
    >>> model = NearestTemplateClassifier().fit([[0, 1], [1, 1], [5, 2], [6, 1]], list("aabb"))
    >>> model.predict([[1, 2], [4, 1]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self, templates: str = "means", *, shrinkage: float = 0.65, n_nuisance: int | None = None
    ) -> None:
        self.templates = templates
        self.shrinkage = shrinkage
        self.n_nuisance = n_nuisance

    def _uses_biases(self) -> bool:
        return self.templates == "means"

    def _check_input(self, X: Any, *, reset: bool) -> Any:
        return check_vectors(self, X, reset=reset)

    def _fit_model(self, vectors: Array, codes: Array) -> None:
        means = average_by_class(vectors, codes)[: len(self.classes_)]
        self.centre_ = means.mean(axis=0)
        if self.templates == "clips":
            self.basis_ = None
            self.templates_ = vectors[np.argsort(codes, kind="stable")] - self.centre_
            self.template_counts_ = np.bincount(codes)
            return

        n_nuisance = (
            min(20, min(vectors.shape) // 100) if self.n_nuisance is None else self.n_nuisance
        )
        check_integer("n_nuisance", n_nuisance, 0, min(vectors.shape) - 1)
        is_training = codes < len(means)
        residuals, codes = vectors[is_training], codes[is_training]
        for rows in gen_batches(len(residuals), 64):
            residuals[rows] -= means[codes[rows]]
        basis, templates = _fit_discriminant_space(
            means - self.centre_, residuals, self.shrinkage, n_nuisance
        )
        radii = np.linalg.norm(templates, axis=1, keepdims=True)
        self.basis_ = basis.astype(vectors.dtype)
        self.templates_ = templates * radii.mean() / np.maximum(radii, 1e-12)
        self.template_counts_ = np.ones(len(means), int)

    def transform(self, X: Any) -> Array:
        """Return each clip's distance to the nearest template of each language.

        Parameters
        ----------
        X : array-like of shape (n_clips, n_dimensions) or (n_clips, M, n_features)
            Vectors or matrices, as in `fit`.

        Returns
        -------
        distances : ndarray of shape (n_clips, n_languages)
            Columns follow `classes_`. They exclude `biases_`.
        """
        return self._compute_distances(self._check_input(X, reset=False))

    def _compute_raw_scores(self, X: Array) -> Array:
        return (
            self._compute_similarities(X)[0]
            if self.templates == "means"
            else -self._compute_distances(X)
        )

    def _compute_distances(self, vectors: Array) -> Array:
        similarities, squared_norms = self._compute_similarities(vectors)
        squared_distances = np.maximum(squared_norms - 2 * similarities, 0)
        distances: Array = np.sqrt(squared_distances)
        return distances

    def _compute_similarities(self, vectors: Array) -> tuple[Array, Array]:
        """Return each language's greatest ``x·t - |t|²/2``, and ``|x|²``."""

        def build_terms(templates: Array) -> tuple[Array, Array]:
            templates = templates.astype(np.float64, copy=False)
            return templates, np.einsum("ij,ij->i", templates, templates) / 2

        templates, half_norms = self._get_derived(build_terms, self.templates_)
        starts = np.cumsum(self.template_counts_) - self.template_counts_
        similarities, squared_norms = (
            np.empty((len(vectors), len(starts))),
            np.empty((len(vectors), 1)),
        )
        for rows in gen_batches(len(vectors), 256):
            points = vectors[rows] - self.centre_
            points = (points if self.basis_ is None else points @ self.basis_).astype(np.float64)
            similarities[rows] = np.maximum.reduceat(
                points @ templates.T - half_norms, starts, axis=1
            )
            squared_norms[rows, 0] = np.einsum("ij,ij->i", points, points)
        return similarities, squared_norms

    def check_parameters(self) -> None:
        check_choice("templates", self.templates, ("means", "clips"))
        check_number("shrinkage", self.shrinkage, 0, 1)
        if self.n_nuisance is not None:
            check_integer("n_nuisance", self.n_nuisance, 0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
