import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning

from fishervoice import LinearSVM
from fishervoice.classifiers import _svm


def make_vectors(sizes=(40, 20, 10), d=30, dtype=np.float64):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = 0.4 * rng.normal(size=(len(sizes), d))[y] + rng.normal(size=(len(y), d)) + 2
    return X.astype(dtype), y


def compute_reference_scores(X, y, language, C, centre):
    X = X - centre
    X = np.column_stack([X / np.sqrt(np.mean(np.sum(X**2, axis=1))), np.ones(len(X))])
    signs = np.where(y == language, 1, -1)
    costs = C * len(y) / len(set(y)) / np.bincount(y)[y]

    def compute_objective(w):
        return w @ w / 2 + costs @ np.maximum(0, 1 - signs * (X @ w)) ** 2

    return X @ minimize(compute_objective, np.zeros(X.shape[1])).x


@pytest.mark.parametrize("sizes", [(40, 20, 10), (40, 10)])
@pytest.mark.parametrize("form", ["small", "large", "sparse"])
def test_every_path_minimises_the_documented_objective(form, sizes, monkeypatch):
    X, y = make_vectors(sizes, d=12)
    centre = np.mean([X[y == language].mean(axis=0) for language in set(y)], axis=0)
    if form == "large":
        monkeypatch.setattr(_svm, "_MAX_DIRECT_VALUES", 0)
    features, centre = (csr_array(X), 0) if form == "sparse" else (X, centre)
    model = LinearSVM(C=2).fit(features, y)
    model.biases_[:] = 0
    scores = model.decision_function(features)
    last = scores if len(sizes) == 2 else scores[:, -1]
    np.testing.assert_allclose(last, compute_reference_scores(X, y, y.max(), 2, centre), atol=0.02)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_does_not_matter(unit):
    X, y = make_vectors()
    expected = LinearSVM().fit(X, y).decision_function(X)
    scores = LinearSVM().fit(X * unit, y).decision_function(X * unit)
    np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize("direct_values", [0, 2**19])
def test_identical_vectors_give_equal_scores(direct_values, monkeypatch):
    monkeypatch.setattr(_svm, "_MAX_DIRECT_VALUES", direct_values)
    X, y = np.ones((12, 5), np.float32), [0] * 8 + [1, 1, 2, 2]
    assert np.ptp(LinearSVM().fit(X, y).decision_function(X)) < 1e-3


@pytest.mark.slow
def test_large_dense_input_is_not_copied():
    X, y = make_vectors((600, 300, 100), d=2000, dtype=np.float32)
    LinearSVM().fit(X[::100], y[::100])  # imports the solver
    tracemalloc.start()
    model = LinearSVM().fit(X, y)
    accuracy = model.score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy == 1
    assert peak < X.nbytes / 4


def test_an_unconverged_solver_warns(monkeypatch):
    monkeypatch.setattr(_svm, "_MAX_DIRECT_VALUES", 0)
    monkeypatch.setattr(_svm, "_MAX_NEWTON_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="in 1 Newton steps"):
        LinearSVM().fit(*make_vectors())


def test_only_weights_are_stored():
    stored = pickle.dumps(LinearSVM().fit(*make_vectors((400, 200, 100))))
    assert b"sklearn" not in stored
    assert len(stored) < 2000


def test_an_invalid_cost_raises():
    with pytest.raises(ValueError, match="C == 0"):
        LinearSVM(C=0).fit(*make_vectors())
