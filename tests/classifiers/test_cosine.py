import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import recall_score

from fishervoice import CosineClassifier

N_FEATURES = 600


def make_vectors(counts, seed=0, *, separation=0.3, nuisance_std=1.5):
    """Return vectors and labels; classes "a" and "b" are similar, and all share 5 nuisance axes."""
    structure = np.random.default_rng(1)
    means = separation * structure.normal(size=(6, N_FEATURES))
    means[1] = 0.85 * means[0] + 0.53 * means[1]
    nuisance = nuisance_std * structure.normal(size=(5, N_FEATURES))
    rng = np.random.default_rng([seed, 2])
    codes = np.repeat(np.arange(len(counts)), counts)
    noise = rng.normal(size=(len(codes), N_FEATURES)) + rng.normal(size=(len(codes), 5)) @ nuisance
    return 3 + means[codes] + noise, np.array(list("abcdef"))[codes]


def test_scores_equal_cosines_under_the_dense_covariance():
    model = CosineClassifier(n_components=8).fit(*make_vectors([30, 20, 40, 30]))
    X = make_vectors([2] * 4, seed=1)[0] - model.center_
    covariance = model.components_.T @ model.components_ + np.diag(model.noise_variance_)
    precision = np.linalg.inv(covariance)
    mean_norms = np.diag(model.means_ @ precision @ model.means_.T) - model.mean_errors_
    mean_norms += model.mean_errors_.mean()
    norms = np.sqrt(np.outer(np.diag(X @ precision @ X.T), mean_norms))
    expected = (X @ precision @ model.means_.T + model.intercept_) / norms
    assert_allclose(model.decision_function(X + model.center_), expected)


def test_whitening_removes_nuisance_directions():
    train, test = make_vectors([30] * 6), make_vectors([50] * 6, seed=1)
    assert CosineClassifier().fit(*train).score(*test) > 0.9
    assert CosineClassifier(shrinkage=1).fit(*train).score(*test) < 0.7


@pytest.mark.parametrize("is_added", [False, True])
def test_small_class_keeps_its_recall_beside_a_similar_large_class(is_added):
    X, y = make_vectors([150, 10, 40, 40, 40, 40])
    if is_added:
        model = CosineClassifier().fit(X[y != "b"], y[y != "b"])
        model = model.add_classes(X[y == "b"], y[y == "b"])
    else:
        model = CosineClassifier().fit(X, y)
    X_test, y_test = make_vectors([200, 200], seed=1)
    assert np.all(
        recall_score(y_test, model.predict(X_test), labels=["a", "b"], average=None) > 0.55
    )


def test_add_classes_keeps_old_scores_and_matches_refitting():
    (X, y), test = make_vectors([30] * 6), make_vectors([50] * 6, seed=1)
    is_new = np.isin(y, ["c", "e"])
    original = CosineClassifier().fit(X[~is_new], y[~is_new])
    extended = original.add_classes(X[is_new], y[is_new])
    assert_array_equal(original.classes_, list("abdf"))
    assert_array_equal(extended.classes_, list("abcdef"))
    assert_allclose(
        extended.decision_function(test[0])[:, [0, 1, 3, 5]], original.decision_function(test[0])
    )
    assert extended.score(*test) > CosineClassifier().fit(X, y).score(*test) - 0.03


def test_power_applies_in_fit_add_classes_and_scoring():
    X, y = make_vectors([10] * 4)
    scores = [
        CosineClassifier(power=power)
        .fit(vectors[:30], y[:30])
        .add_classes(vectors[30:], y[30:])
        .decision_function(vectors)
        for power, vectors in [(1, X), (0.5, X * np.abs(X))]
    ]
    assert_allclose(*scores)


def test_select_classes_keeps_their_scores():
    X, y = make_vectors([10] * 5)
    model = CosineClassifier().fit(X, y)
    selected = model.select_classes(["e", "a", "c"])
    assert_array_equal(selected.classes_, list("ace"))
    assert_allclose(selected.decision_function(X), model.decision_function(X)[:, [0, 2, 4]])


def test_known_class_gets_a_map_update_less_the_corpus_shift():
    means, noise = np.array([[4.0, 0], [0, 4]]), np.tile([[1.0, 1], [-1, -1]], (8, 1))
    model = CosineClassifier.from_arrays(
        np.array(["a", "b"]), np.zeros(2), means, np.full(2, 1e-3), np.zeros((1, 2)), np.ones(2)
    )
    adapted = model.add_classes(noise + np.array([4, 3]), ["a"] * 16)
    # A third of the shift of 3 is the corpus's, and 16 clips have half of the weight.
    np.testing.assert_allclose(adapted.means_, [[4, 1], [0, 4]])


def test_invalid_classes_raise():
    X, y = make_vectors([5] * 3)
    model = CosineClassifier().fit(X, y)
    with pytest.raises(ValueError, match="string and number"):
        model.add_classes(X[:2], [1, 1])
    for classes in ["a"], ["a", "a"], ["a", "z"]:
        with pytest.raises(ValueError, match="classes must be two or more of"):
            model.select_classes(classes)
    with pytest.raises(NotFittedError):
        CosineClassifier().add_classes(X, y)


def test_stored_size_does_not_grow_with_the_number_of_clips():
    small, large = (
        len(pickle.dumps(CosineClassifier(n_components=8).fit(*make_vectors([count] * 3))))
        for count in (20, 200)
    )
    assert small == large


def test_one_clip_per_class_gives_finite_scores():
    X, y = make_vectors([1, 1, 1])
    model = CosineClassifier().fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert np.isfinite(model.decision_function([model.center_])).all()
