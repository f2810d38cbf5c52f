import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fishervoice import TwoDFisherVoice
from fishervoice.subspace import _fishervoice
from tests.fixtures import QUICK_SETTINGS


def make_labelled_data(shape=(6, 4), seed=0):
    """Return matrices of three languages with unequal priors."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat([0, 1, 2], [25, 10, 5]))
    deviations = rng.uniform(0.5, 2, shape)
    return 3 + rng.normal(size=(3, *shape))[y] + deviations * rng.normal(size=(40, *shape)), y


def compute_scatters(matrices, y, square):
    means = {label: matrices[y == label].mean(axis=0) for label in set(y)}
    centre = matrices.mean(axis=0)
    between = sum(np.mean(y == label) * square(mean - centre) for label, mean in means.items())
    within = sum(square(matrix - means[label]) for matrix, label in zip(matrices, y, strict=True))
    return between, within


def select_eigenvectors(values, vectors, fraction):
    order = np.argsort(-values.real)
    values, vectors, count = values.real[order], vectors.real[:, order], 1
    while values[:count].sum() < fraction * values.sum() * (1 - 1e-12):
        count += 1
    return values, vectors[:, :count]


def assert_same_directions(actual, expected_basis):
    cosines = (actual * expected_basis).sum(axis=0) / np.linalg.norm(
        [actual, expected_basis], axis=1
    ).prod(axis=0)
    assert_allclose(np.abs(cosines), 1, atol=1e-8)


@QUICK_SETTINGS
@given(st.integers(0, 999), st.floats(0.05, 1), st.floats(0.05, 1), st.sampled_from([1e-12, 0.9]))
def test_equations_1_to_7(seed, e1, e2, shrinkage):
    A, y = make_labelled_data(seed=seed)
    stage = TwoDFisherVoice(e1, e2, shrinkage=shrinkage).fit(A, y)

    pca_spectrum, X = select_eigenvectors(
        *scipy.linalg.eig(sum(compute_scatters(A, y, lambda a: a.T @ a))), e1
    )
    between, within = compute_scatters(A @ X, y, lambda b: b @ b.T)
    within = (1 - shrinkage) * within + shrinkage * np.trace(within) / 6 * np.eye(6)
    lda_spectrum, Y = select_eigenvectors(*scipy.linalg.eig(np.linalg.inv(within) @ between), e2)

    assert (stage.pca_rank_, stage.lda_rank_) == (X.shape[1], Y.shape[1])
    assert_allclose(stage.pca_spectrum_, pca_spectrum)
    assert_allclose(stage.lda_spectrum_, lda_spectrum, atol=1e-12)
    assert_same_directions(stage.pca_basis_, X)
    assert_same_directions(stage.lda_basis_, Y)
    expected = [(stage.lda_basis_.T @ matrix @ stage.pca_basis_).ravel() for matrix in A]
    assert_allclose(stage.transform(A), expected, atol=1e-9)


@pytest.mark.parametrize("whitening", [0.6, 1])
def test_whitening_scales_the_principal_axes(whitening):
    A, y = make_labelled_data()
    total = sum(compute_scatters(A, y, lambda a: a.T @ a))
    shrunk = whitening * total * 4 / np.trace(total) + (1 - whitening) * np.eye(4)
    basis = TwoDFisherVoice(whitening=whitening).fit(A, y).pca_basis_
    assert_allclose(basis.T @ shrunk @ basis, np.eye(4), atol=1e-9)


def test_vectors_get_plain_lda():
    vectors, y = make_labelled_data((5,))
    stage = TwoDFisherVoice(shrinkage=1e-12).fit(vectors, y)
    expected_basis = LinearDiscriminantAnalysis(solver="eigen").fit(vectors, y).scalings_[:, :2]
    assert_same_directions(stage.lda_basis_, expected_basis)


def test_signs_are_fixed_and_order_blocks_and_precision_do_not_matter(monkeypatch):
    A, y = make_labelled_data()
    expected = TwoDFisherVoice().fit_transform(A, y)
    monkeypatch.setattr(_fishervoice, "_BLOCK_VALUES", 100)
    stage = TwoDFisherVoice().fit(A[::-1].astype(np.float32), y[::-1])
    for basis in stage.pca_basis_, stage.lda_basis_:
        assert_array_equal(basis.max(axis=0), np.abs(basis).max(axis=0))
    assert_allclose(stage.transform(A), expected, atol=1e-3)


def test_one_clip_per_language_has_no_within_class_scatter():
    A = make_labelled_data()[0][:2]
    first, second = TwoDFisherVoice().fit_transform(A, ["a", "b"])
    assert np.linalg.norm(first - second) == pytest.approx(np.linalg.norm(A[0] - A[1]), rel=0.1)


@pytest.mark.parametrize(
    "setting", [{"e1": 60}, {"e2": 0}, {"e1": "1"}, {"shrinkage": 0}, {"whitening": 2}], ids=str
)
def test_invalid_parameter_is_named(setting):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(setting))} .*must be"):
        TwoDFisherVoice(**setting).fit(*make_labelled_data())


def test_invalid_matrices_raise():
    A, y = make_labelled_data()
    stage = TwoDFisherVoice().fit(A, y)
    for bad, cause in (A[:, :, :3], r"shape \(6, 4\)"), (A * np.nan, "NaN"), (A[:0], "0 sample"):
        with pytest.raises(ValueError, match=cause):
            stage.transform(bad)
