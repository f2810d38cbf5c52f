"""NMFvoices: non-negative matrix factorisation of supervectors."""

from typing import Any, Self

import numpy as np
from sklearn.utils import gen_batches

from .._base import (
    Array,
    Stage,
    TransformerMixin,
    check_choice,
    check_integer,
    check_vectors,
)
from ._nmf_solvers import Encoder, factorize

_EPSILON = 1e-6
_DEFAULT_ITERATIONS = {"admm": 10, "multiplicative": 200}


class NMFVoice(TransformerMixin, Stage):
    """Encode each clip as non-negative weights of `R` learned basis vectors.

    Values are first made positive by a shift learned in `fit`; in `transform`, lower values are
    clipped.

    Parameters
    ----------
    R : int, optional
        The number of basis vectors, at most the number of clips and of dimensions. By default a
        quarter of whichever is smaller, up to 400.
    solver : {"admm", "multiplicative"}, default="admm"
        ``"multiplicative"`` is the paper's: its updates, started from the `R` most distant
        dimensions. ``"admm"`` fits as well in a fraction of the time. Both are deterministic.
    n_iter : int, optional
        The fixed number of updates of both factors. By default 10 for ``"admm"`` and 200 for
        ``"multiplicative"``.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (R, n_dimensions)
        The basis vectors, ``Wᵀ``.
    minimum_ : float
        The minimum training value, which the shift subtracts.

    References
    ----------
    P. Lopez-Otero, L. Docio-Fernandez and C. Garcia-Mateo, "The UVigo-GTM Language Verification
    Systems for the Albayzin 2010 Evaluation", equations 9 to 14.

    Examples
    --------
    >>> import numpy as np
    >>> NMFVoice(R=2).fit_transform(np.random.default_rng(0).normal(size=(20, 4, 3))).shape
    (20, 2)
    """

    def __init__(
        self,
        R: int | None = None,
        *,
        solver: str = "admm",
        n_iter: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.R = R
        self.solver = solver
        self.n_iter = n_iter
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the shift and the basis.

        Parameters
        ----------
        X : array-like of shape (n_clips, n_dimensions) or (n_clips, M, n_features)
            The training vectors or matrices.
        y : ignored
            Present for scikit-learn's conventions.

        Returns
        -------
        self : NMFVoice
            The fitted stage.
        """
        self.check_parameters()
        vectors = check_vectors(self, X, reset=True)
        rank = self.R or min(max(min(vectors.shape) // 4, 2), 400, *vectors.shape)
        if rank > min(vectors.shape):
            raise ValueError(
                f"R={rank} is too large for {len(vectors)} training clips (variants included) of "
                f"{vectors.shape[1]} dimensions: it can be at most {min(vectors.shape)}."
            )
        self.minimum_ = float(vectors.min())
        n_iter, description = self._get_iteration_count(), self._get_description("Factorising")
        basis = factorize(self._shift_positive(vectors), rank, self.solver, n_iter, description)
        self.components_ = np.ascontiguousarray(basis.T)
        return self

    def transform(self, X: Any) -> Array:
        """Return each clip's weights, with the basis fixed.

        Parameters
        ----------
        X : array-like of shape (n_clips, n_dimensions) or (n_clips, M, n_features)
            Vectors or matrices, as in `fit`.

        Returns
        -------
        codes : ndarray of shape (n_clips, R)
            Non-negative weights.
        """
        vectors = check_vectors(self, X, reset=False)
        encoder = self._get_derived(Encoder, self.components_)
        blocks = (self._shift_positive(vectors[rows]) for rows in gen_batches(len(vectors), 512))
        products = np.vstack([block @ encoder.basis for block in blocks])
        return encoder.solve_codes(
            products, self.solver, self._get_iteration_count(), vectors.dtype
        )

    def _shift_positive(self, vectors: Array) -> Array:
        shifted: Array = vectors - self.minimum_
        np.maximum(shifted, 0, out=shifted)
        shifted += _EPSILON
        return shifted

    def _get_iteration_count(self) -> int:
        return self.n_iter or _DEFAULT_ITERATIONS[self.solver]

    def check_parameters(self) -> None:
        check_choice("solver", self.solver, _DEFAULT_ITERATIONS)
        for name in "R", "n_iter":
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
