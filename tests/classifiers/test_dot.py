import numpy as np
import pytest
from numpy.testing import assert_allclose

from fishervoice import DotScoringClassifier, SessionCompensator


def make_statistics():
    rng = np.random.default_rng(0)
    y = np.repeat(["eu", "gl", "pt"], [150, 20, 5])
    return np.dstack([rng.gamma(2, 5, (len(y), 4, 1)), rng.normal(1, 3, (len(y), 4, 3))]), y


def test_a_compensated_score_is_that_of_bob_learn_em():
    means, counts = np.array([[1, 6, 2], [4, 3, 2]]), np.array([[0.4], [0.6]])
    deviations = np.sqrt([[1, 2, 1], [2, 1, 2]])
    sums = (np.arange(1, 7).reshape(2, 3) - counts * means) / deviations
    X = np.hstack([counts, sums])[None]

    compensator = SessionCompensator().fit(np.vstack([X, X]), [0, 1])
    compensator.loadings_ = np.arange(1, 13).reshape(6, 2).T.reshape(2, 2, 3) / deviations
    # One frame a Gaussian and a relevance of 1 halve the sums; the other language is the UBM.
    offsets = np.array([np.zeros((2, 3)), [[0, 4, 0], [2, 0, 1]]]) / deviations
    training = np.dstack([np.ones((2, 2, 1)), 2 * offsets])
    classifier = DotScoringClassifier(1, normalize=False).fit(training, [0, 1])

    score = classifier.decision_function(compensator.transform(X))
    assert score == pytest.approx([-3.2804981930821], abs=1e-11)


@pytest.mark.parametrize("normalize", [False, True])
def test_scores_follow_their_equation(normalize):
    X, y = make_statistics()
    totals = [X[y == language].sum(axis=0) for language in sorted(set(y))]
    mean = np.mean([total / total[:, 0].sum() for total in totals], axis=0)
    centre = mean[:, 1:] / mean[:, :1] if normalize else 0
    expected = np.empty((len(X), 3))
    for column, total in enumerate(totals):
        offset = (total[:, 1:] - total[:, :1] * centre) / (total[:, :1] + 16)
        if normalize:
            offset /= np.sqrt(np.sum(mean[:, :1] * offset**2))
        for row, clip in enumerate(X):
            product = np.sum(offset * (clip[:, 1:] - clip[:, :1] * centre))
            expected[row, column] = product / clip[:, 0].sum()
    model = DotScoringClassifier(16, normalize=normalize).fit(X, y)
    assert model.biases_.any() == normalize
    assert_allclose(model.decision_function(X) - model.biases_, expected, atol=1e-7)


def test_a_language_far_from_the_ubm_does_not_attract_other_clips():
    X = np.array([[[1000, 1000, 100]], [[1000, 5000, -100]]])
    assert DotScoringClassifier().fit(X, ["near", "far"]).predict(X).tolist() == ["near", "far"]
    assert set(DotScoringClassifier(normalize=False).fit(X, ["near", "far"]).predict(X)) == {"far"}


def test_an_empty_gaussian_changes_no_score():
    X, y = make_statistics()
    wider = np.concatenate([X, np.zeros_like(X[:, :1])], axis=1)
    scores = [DotScoringClassifier().fit(each, y).decision_function(each) for each in (X, wider)]
    assert_allclose(*scores)
