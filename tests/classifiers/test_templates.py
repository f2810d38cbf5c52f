import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from fishervoice import NearestTemplateClassifier
from tests.fixtures import QUICK_SETTINGS


def make_labelled_data(counts=(150, 100, 20, 30), d=12):
    """Return vectors whose languages differ less than two shared directions vary."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    speaker_offsets = rng.normal(size=(len(y), 2)) @ rng.normal(0, 5, size=(2, d))
    return 50 + rng.normal(size=(len(counts), d))[y] + speaker_offsets + rng.normal(
        size=(len(y), d)
    ), y


def test_the_published_rule_is_the_euclidean_nearest_clip():
    X, y = make_labelled_data()
    model = NearestTemplateClassifier("clips").fit(X[:40], y[:40])
    distances = cdist(X[40:], X[:40])
    nearest = np.column_stack([distances[:, y[:40] == label].min(axis=1) for label in range(4)])
    assert_array_equal(model.predict(X[40:]), y[distances.argmin(axis=1)])
    assert_allclose(model.transform(X[40:]), nearest)
    assert_allclose(model.decision_function(X[40:]), -nearest)


@pytest.mark.parametrize(("shrinkage", "n_nuisance"), [(1, 0), (0.2, 0), (1, 2), (0.65, 2)])
def test_means_are_compared_by_centred_cosine_in_the_whitened_space(shrinkage, n_nuisance):
    X, y = make_labelled_data()
    means = np.array([X[y == label].mean(axis=0) for label in range(4)])
    values, vectors = np.linalg.eigh(np.cov((X - means[y]).T, bias=True))
    whitening = vectors / np.sqrt((1 - shrinkage) * values + shrinkage * values.mean())
    points, templates = (
        (part - means.mean(axis=0)) @ whitening[:, : 12 - n_nuisance] for part in (X, means)
    )
    radii = np.linalg.norm(templates, axis=1, keepdims=True)
    expected = points @ (templates / radii).T * radii.mean() - radii.mean() ** 2 / 2

    model = NearestTemplateClassifier(shrinkage=shrinkage, n_nuisance=n_nuisance).fit(X, y)
    scores = model.decision_function(X) - model.biases_
    assert_allclose(scores, expected, atol=2e-3 * np.ptp(expected))
    assert_array_equal(model.transform(X).argmin(axis=1), scores.argmax(axis=1))


def test_whitening_finds_languages_under_larger_variation():
    X, y = make_labelled_data()
    plain, whitened = (
        NearestTemplateClassifier(shrinkage=shrinkage).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for shrinkage in (1, 0.1)
    )
    assert whitened > plain + 0.15


@QUICK_SETTINGS
@given(
    st.sampled_from(["means", "clips"]),
    st.lists(st.integers(1, 5), min_size=2, max_size=4),
    st.integers(2, 30),
    st.sampled_from([1e-6, 1e6]),
)
def test_predictions_follow_the_scores_at_any_scale(templates, counts, d, scale):
    X, y = make_labelled_data(counts, d)
    labels = np.array(["no", "nan", "NA", "gl"])[y]
    model = NearestTemplateClassifier(templates).fit(X, labels)
    scores = model.decision_function(X)
    indices = (scores > 0).astype(int) if len(counts) == 2 else scores.argmax(axis=1)
    assert_array_equal(model.predict(X), model.classes_[indices])
    scaled = NearestTemplateClassifier(templates).fit(scale * X, labels)
    assert_array_equal(scaled.predict(scale * X), model.predict(X))


def test_languages_that_do_not_differ_get_equal_scores():
    model = NearestTemplateClassifier().fit(np.ones((4, 3)), list("aabb"))
    assert_array_equal(model.decision_function(np.eye(3)), 0)


@pytest.mark.parametrize(
    "setting", [{"templates": "mean"}, {"shrinkage": 0}, {"n_nuisance": 12}], ids=str
)
def test_invalid_parameter_is_named(setting):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(setting))}[ =]"):
        NearestTemplateClassifier(**setting).fit(*make_labelled_data())
