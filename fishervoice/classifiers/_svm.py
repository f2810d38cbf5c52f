"""One-against-all linear support vector machines."""

import warnings
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms
lazy from sklearn.svm import LinearSVC

from .._base import (
    Array,
    average_by_class,
    check_number,
    check_vectors,
    show_progress,
    solve_conjugate_gradients,
)
from ._bias import BiasCorrectedClassifier

# liblinear copies its input at 16 bytes per value, and passes over it again for each language.
_MAX_DIRECT_VALUES = 2**19
_MAX_NEWTON_STEPS = 30
_TOLERANCE = 1e-2  # of the gradient's norm, relative to the weights'


def _solve_liblinear(X: Any, y: Array, costs: Array) -> tuple[Array, Array]:
    """Return the weights and intercepts for clips whose errors have the given `costs`."""
    # The primal solver draws no random numbers, and converges where the dual one stalls.
    # Without a seed, scikit-learn would still advance NumPy's global generator.
    svm = LinearSVC(dual=False, tol=1e-5, random_state=0).fit(X, y, sample_weight=costs)
    return svm.coef_, svm.intercept_


def _solve_in_subspaces(
    X: Array, centre: Array, scale: float, codes: Array, costs: Array, description: str | None
) -> tuple[Array, Array]:
    """Solve as `_solve_liblinear` does for ``(X - centre) / scale``, without copying `X`.

    liblinear solves each language's problem within a few directions, and each step adds the
    Newton direction from that solution. Only matrix products, shared by all languages, touch `X`.
    """

    def project_rows(rows: Array) -> Array:
        points: Array = ((X @ rows.T).T - (rows @ centre)[:, None]) / scale
        return points

    def combine_rows(coefficients: Array) -> Array:
        coefficients = coefficients.astype(X.dtype, copy=False)
        rows: Array = (coefficients @ X - coefficients.sum(axis=1, keepdims=True) * centre) / scale
        return rows

    def apply_hessian(rows: Array) -> Array:
        points = project_rows(rows)
        # The intercept follows each step, and absorbs the mean of the projections.
        mean_projection = (curvature * points).sum(axis=1) / (1 + curvature.sum(axis=1))
        return rows + combine_rows(curvature * (points - mean_projection[:, None]))

    languages = np.arange(codes.max() + 1) if codes.max() > 1 else np.ones(1, int)
    signs = np.where(codes == languages[:, None], 1, -1)
    basis = np.zeros((len(languages), 0, X.shape[1]), X.dtype)
    points = np.zeros((len(languages), 0, len(X)), X.dtype)
    weights, scores = np.zeros((len(languages), X.shape[1]), X.dtype), np.zeros(signs.shape)
    for _ in show_progress(range(_MAX_NEWTON_STEPS), description):
        curvature = 2 * costs * (signs * scores < 1)
        descent = combine_rows(curvature * (signs - scores)) - weights
        if basis.size and (row_norms(descent) <= _TOLERANCE * (row_norms(weights) + 1e-3)).all():
            break
        step = solve_conjugate_gradients(apply_hessian, descent, tolerance=0.2)
        step -= (step[:, None] @ basis.transpose(0, 2, 1) @ basis)[:, 0]
        step /= row_norms(step)[:, None] + np.finfo(X.dtype).tiny
        basis = np.concatenate([basis, step[:, None]], axis=1)
        points = np.concatenate([points, project_rows(step)[:, None]], axis=1)
        solutions = [_solve_liblinear(p.T, s, costs) for p, s in zip(points, signs, strict=True)]
        coefficients, intercepts = map(np.array, zip(*solutions, strict=True))
        weights, scores = (
            (coefficients @ basis)[:, 0].astype(X.dtype),
            (coefficients @ points)[:, 0],
        )
        scores += intercepts
    else:
        warnings.warn(
            f"LinearSVM did not converge in {_MAX_NEWTON_STEPS} Newton steps. Decrease C.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return weights, intercepts[:, 0]


def _compute_rms_distance(X: Any, centre: Array) -> float:
    """Return the root mean square distance of the rows from `centre`, or 1 if there is none."""
    blocks = [X] if issparse(X) else (X[rows] - centre for rows in gen_batches(len(X), 64))
    squares = sum(row_norms(block, squared=True).sum(dtype=np.float64) for block in blocks)
    return float(np.sqrt(squares / X.shape[0])) or 1.0


class LinearSVM(BiasCorrectedClassifier):
    """Separate each language from all the others with a linear SVM.

    Each minimises ``|w|²/2 + C·Σ s·max(0, 1 - y·(w·x + b))²``, where the weights ``s`` make all
    languages count equally. The vectors are first scaled by one number to a mean square norm
    of 1, and centred unless sparse, so one `C` suits vectors in any unit. scikit-learn's liblinear
    is the solver; large dense input is never copied. The input is a dense or sparse
    (n_clips, n_dimensions), or (n_clips, M, n_features).

    Parameters
    ----------
    C : float, default=1.0
        The cost of margin violations; lower values regularise more.
    verbose : bool, default=False
        Show a progress bar for large dense input.

    Attributes
    ----------
    classes_ : ndarray of shape (n_languages,)
        The sorted languages.
    coef_ : ndarray of shape (n_languages, n_dimensions)
        The weights, for unscaled vectors.
    intercept_ : ndarray of shape (n_languages,)
        The intercepts.
    biases_ : ndarray of shape (n_languages,)
        Added to the scores, so that languages with few clips are not penalised. They are
        estimated by cross-fitting, and are 0 if the languages have similar numbers of clips.

    Examples
    --------
    >>> model = LinearSVM().fit([[0, 1], [1, 1], [5, 2], [6, 1]], list("aabb"))
    >>> model.predict([[1, 2], [5, 1]]).tolist()
    ['a', 'b']
    """

    def __init__(self, C: float = 1.0, *, verbose: bool = False) -> None:
        self.C = C
        self.verbose = verbose

    def _check_input(self, X: Any, *, reset: bool) -> Any:
        return check_vectors(self, X, reset=reset, sparse=True)

    def _fit_model(self, X: Any, codes: Array) -> None:
        n_classes = len(self.classes_)
        centre = np.zeros(X.shape[1])
        if not issparse(X):
            centre = average_by_class(X, codes)[:n_classes].mean(axis=0)
        # Held-out rows get no cost, since removing them would copy X.
        is_training = codes < n_classes
        costs = is_training * self.C * is_training.sum() / n_classes / np.bincount(codes)[codes]
        codes = codes * is_training
        scale = _compute_rms_distance(X, centre)
        if issparse(X):
            # liblinear takes 32-bit indices only.
            parts = X.data / scale, X.indices.astype(np.int32), X.indptr.astype(np.int32)
            weights, intercepts = _solve_liblinear(csr_array(parts, X.shape), codes, costs)
        elif X.size <= _MAX_DIRECT_VALUES:
            weights, intercepts = _solve_liblinear((X - centre) / scale, codes, costs)
        else:
            description = self._get_description("Training the SVMs")
            weights, intercepts = _solve_in_subspaces(X, centre, scale, codes, costs, description)
        if len(weights) == 1:  # two languages share one SVM
            weights, intercepts = np.vstack([-weights, weights]) / 2, intercepts * [-0.5, 0.5]
        self.coef_ = (weights / scale).astype(X.dtype)
        self.intercept_ = intercepts - self.coef_ @ centre.astype(np.float64)

    def _compute_raw_scores(self, X: Any) -> Array:
        # In float64, so that rounding does not depend on the batch.
        weights = self._get_derived(lambda coef: coef.T.astype(np.float64, order="C"), self.coef_)
        blocks = [X[rows] @ weights for rows in gen_batches(X.shape[0], 64)]
        scores: Array = np.vstack(blocks) + self.intercept_
        return scores

    def check_parameters(self) -> None:
        check_number("C", self.C)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.sparse = True
        return tags
