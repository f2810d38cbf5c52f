import tracemalloc

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls

from fishervoice import NMFVoice
from fishervoice.subspace._nmf_solvers import find_most_distant
from tests.fixtures import QUICK_SETTINGS, get_sample_arrays, get_small_model

SOLVERS = ["admm", "multiplicative"]


def make_low_rank(n_clips=40, d=30):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_clips, 4)) @ rng.normal(size=(4, d)) + 0.1 * rng.normal(
        size=(n_clips, d)
    )


def test_equations_10_to_14():
    train, test = np.split(make_low_rank(d=300), [30])
    V, new = (np.maximum(part.T - train.min(), 0) + 1e-6 for part in (train, 2 * test))
    distances = [sum(np.linalg.norm(row - V, axis=1)) for row in V]
    H = V[np.argsort(distances)[::-1][:5]]
    W = V @ H.T
    for _ in range(20):
        H = H * (W.T @ V) / (W.T @ W @ H)
        W = W * (V @ H.T) / (W @ H @ H.T)
    codes = W.T @ new
    for _ in range(20):
        codes = codes * (W.T @ new) / (W.T @ W @ codes)

    stage = NMFVoice(5, solver="multiplicative", n_iter=20).fit(train)
    assert (2 * test).min() < train.min()
    assert_allclose(stage.components_, W.T)
    assert_allclose(stage.transform(2 * test), codes.T)


def test_ties_in_distance_go_to_the_first_dimension():
    column = np.random.default_rng(0).normal(size=(9, 1))
    assert_array_equal(find_most_distant(column * [0, 0, 1, 0, 1, 0], 4), [2, 4, 0, 1])


def test_all_distances_are_never_held_at_once():
    vectors = make_low_rank(5, 3000)
    tracemalloc.start()
    find_most_distant(vectors, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 2


def test_admm_fits_supervectors_as_well_and_encodes_by_least_squares():
    vectors = get_small_model()[:2].transform(get_sample_arrays()[0]).reshape(24, -1)
    shifted = vectors - vectors.min()
    fast, published = (NMFVoice(6, solver=solver).fit(vectors) for solver in SOLVERS)
    ours, theirs = (
        np.linalg.norm(stage.transform(vectors) @ stage.components_ - shifted)
        for stage in (fast, published)
    )
    least = np.linalg.norm([nnls(fast.components_.T, row)[1] for row in shifted])
    assert ours < 1.005 * theirs
    assert ours == pytest.approx(least, rel=0.02)


@QUICK_SETTINGS
@given(
    st.sampled_from(SOLVERS),
    st.integers(2, 12),
    st.integers(2, 12),
    st.sampled_from([0, 1e-3, 1, 1e3]),
)
def test_codes_are_non_negative_and_independent_of_their_batch(solver, n_clips, d, scale):
    vectors = scale * make_low_rank(n_clips, d)
    stage = NMFVoice(solver=solver, n_iter=10)
    codes = stage.fit_transform(vectors)
    assert min(codes.min(), stage.components_.min()) >= 0
    mixed = stage.transform([vectors[1], np.full(d, -1e4)])
    assert_allclose(mixed[0], codes[1], atol=1e-6 * codes.max())


def test_matrices_are_read_row_by_row():
    vectors = make_low_rank()
    ours = NMFVoice(3).fit_transform(vectors.reshape(40, 6, 5))
    assert_array_equal(ours, NMFVoice(3).fit_transform(vectors))


@pytest.mark.parametrize("setting", [{"R": 31}, {"R": 0}, {"R": 2.5}, {"solver": "cd"}], ids=str)
def test_invalid_parameter_is_named(setting):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(setting))}[ =]"):
        NMFVoice(**setting).fit(make_low_rank())


def test_a_refit_encodes_with_the_new_basis():
    first, second = np.random.default_rng(0).random((2, 30, 12))
    stage = NMFVoice(4)
    stage.fit_transform(first)
    np.testing.assert_array_equal(stage.fit_transform(second), NMFVoice(4).fit_transform(second))
