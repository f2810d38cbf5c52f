"""Fishervoices: two-dimensional PCA, then two-dimensional LDA."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import scipy.linalg

from .._base import (
    Array,
    Stage,
    TransformerMixin,
    average_by_class,
    check_matrices,
    check_number,
    encode_labels,
    fix_signs,
)

_BLOCK_VALUES = 2**17  # a block stays in the processor's cache


def _split_blocks(matrices: Array) -> list[slice]:
    # Long vectors need long blocks, or summing their large scatters would take most of the time.
    step = max(_BLOCK_VALUES // matrices[0].size, matrices.shape[1] // matrices.shape[2], 1)
    return [slice(start, start + step) for start in range(0, len(matrices), step)]


def _compute_scatter(blocks: Iterable[Array], axis: int) -> Array:
    """Return ``Σ A·Aᵀ`` (axis 1) or ``Σ Aᵀ·A`` (axis 2) over blocks of matrices."""
    scatter = np.zeros(())
    for block in blocks:
        rows = np.moveaxis(block, axis, -1).reshape(-1, block.shape[axis])
        scatter = scatter + (rows.T @ rows).astype(np.float64)
    return scatter


def _project_columns(matrices: Array, basis: Array) -> Array:
    """Return ``A·X`` for each matrix, as one product."""
    projected: Array = matrices.reshape(-1, len(basis)) @ basis
    return projected.reshape(*matrices.shape[:2], -1)


def _select_eigenvectors(values: Array, vectors: Array, fraction: float) -> tuple[Array, Array]:
    """Return the descending spectrum, and the fewest eigenvectors with `fraction` of it."""
    spectrum = np.maximum(values[::-1], 0)
    energy = np.cumsum(spectrum)
    # Eigenvalues at rounding level have arbitrary vectors, which a fraction of 1 must not keep.
    numerical_rank = np.count_nonzero(spectrum > 1e-7 * spectrum[0])
    rank = max(1, min(np.searchsorted(energy, fraction * energy[-1]) + 1, numerical_rank))
    return spectrum, fix_signs(vectors[:, ::-1][:, :rank])


class TwoDFisherVoice(TransformerMixin, Stage):
    """Project each clip's matrix ``A`` to ``Yᵀ·A·X``, which separates the languages better.

    ``X`` holds leading eigenvectors of the total scatter of the matrices' columns. ``Y`` holds
    those of ``R_b·y = λ·R_w·y``, for the scatter of the rows of ``A·X`` between and within
    languages. A vector is read as a matrix of one column.

    Parameters
    ----------
    e1 : float, default=1.0
        The fraction of the PCA eigenvalues' sum that ``X`` keeps, in (0, 1].
    e2 : float, default=1.0
        The fraction of the Fisher eigenvalues' sum that ``Y`` keeps, in (0, 1].
    shrinkage : float, default=0.9
        The weight of a multiple of the identity in ``R_w``, which can be singular, in (0, 1].
    whitening : float, default=0.0
        Each column of ``X`` is divided by ``√(1 - whitening + whitening·λ / mean(λ))``, for its
        eigenvalue ``λ``. In [0, 1]. The paper's 0 leaves correlated features counted many times.

    Attributes
    ----------
    pca_basis_ : ndarray of shape (n_features, `pca_rank_`)
        ``X``.
    lda_basis_ : ndarray of shape (M, `lda_rank_`)
        ``Y``.
    pca_spectrum_ : ndarray of shape (n_features,)
        The eigenvalues of the total scatter, descending.
    lda_spectrum_ : ndarray of shape (M,)
        The Fisher eigenvalues, descending.
    pca_rank_, lda_rank_ : int
        The numbers of eigenvectors kept.

    References
    ----------
    P. Lopez-Otero, L. Docio-Fernandez and C. Garcia-Mateo, "The UVigo-GTM Language Verification
    Systems for the Albayzin 2010 Evaluation", equations 1 to 7.

    Examples
    --------
    >>> import numpy as np
    >>> matrices = np.random.default_rng(0).normal(size=(20, 4, 3))
    >>> TwoDFisherVoice().fit_transform(matrices, ["gl", "pt"] * 10).shape
    (20, 9)
    """

    def __init__(
        self, e1: float = 1.0, e2: float = 1.0, *, shrinkage: float = 0.9, whitening: float = 0.0
    ) -> None:
        self.e1 = e1
        self.e2 = e2
        self.shrinkage = shrinkage
        self.whitening = whitening

    def fit(self, X: Any, y: Any) -> Self:
        """Learn both projections.

        Parameters
        ----------
        X : array-like of shape (n_clips, M, n_features) or (n_clips, n_dimensions)
            The training matrices or vectors.
        y : array-like of shape (n_clips,)
            Their languages.

        Returns
        -------
        self : TwoDFisherVoice
            The fitted stage.
        """
        self.check_parameters()
        matrices = np.atleast_3d(check_matrices(self, X, reset=True))
        _, codes = encode_labels(matrices, y)
        means = average_by_class(matrices, codes)
        priors = np.bincount(codes) / len(codes)
        between = (means - np.tensordot(priors, means, 1)) * np.sqrt(priors)[:, None, None]

        def iterate_residuals() -> Iterator[Array]:
            return (matrices[rows] - means[codes[rows]] for rows in _split_blocks(matrices))

        total = _compute_scatter([between], 2) + _compute_scatter(iterate_residuals(), 2)
        values, vectors = np.linalg.eigh(total)
        self.pca_spectrum_, columns = _select_eigenvectors(values, vectors, self.e1)
        if self.whitening and self.pca_spectrum_.any():
            variances = self.pca_spectrum_[: columns.shape[1]] / self.pca_spectrum_.mean()
            columns /= np.sqrt(1 - self.whitening + self.whitening * variances)
        self.pca_basis_ = columns.astype(matrices.dtype)

        within_scatter = _compute_scatter(
            (_project_columns(block, self.pca_basis_) for block in iterate_residuals()), 1
        )
        mean_variance = np.trace(within_scatter) / len(within_scatter) or 1.0
        scaled_identity = mean_variance * np.eye(len(within_scatter))
        shrunk = (1 - self.shrinkage) * within_scatter + self.shrinkage * scaled_identity
        values, vectors = scipy.linalg.eigh(_compute_scatter([between @ columns], 1), shrunk)
        self.lda_spectrum_, rows = _select_eigenvectors(values, vectors, self.e2)
        # Scaled so that the output's variance does not shrink as the training set grows.
        self.lda_basis_ = (rows * np.sqrt(mean_variance)).astype(matrices.dtype)
        self.pca_rank_, self.lda_rank_ = columns.shape[1], rows.shape[1]
        return self

    def transform(self, X: Any) -> Array:
        """Return the projected matrices, each laid out row by row.

        Parameters
        ----------
        X : array-like of shape (n_clips, M, n_features) or (n_clips, n_dimensions)
            Matrices or vectors, as in `fit`.

        Returns
        -------
        vectors : ndarray of shape (n_clips, `lda_rank_` · `pca_rank_`)
            The Fishervoices.
        """
        matrices = np.atleast_3d(check_matrices(self, X, reset=False))
        result = np.empty((len(matrices), self.lda_rank_, self.pca_rank_), matrices.dtype)
        for rows in _split_blocks(matrices):
            result[rows] = self.lda_basis_.T @ _project_columns(matrices[rows], self.pca_basis_)
        return result.reshape(len(result), -1)

    def check_parameters(self) -> None:
        for name in "e1", "e2", "shrinkage":
            check_number(name, getattr(self, name), 0, 1)
        check_number("whitening", self.whitening, 0, 1, include_low=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
