"""Held-out scores of plain classifiers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from fishervoice.classifiers import cross_fit


def test_scores_equal_those_of_scikit_learn(draw_vectors):
    data, folds = draw_vectors([10] * 3), np.arange(30) % 4

    def fit_ridge(is_training):
        model = RidgeClassifier().fit(data.X[is_training], data.y[is_training])
        return lambda rows: model.decision_function(data.X[rows])

    expected = cross_val_predict(
        RidgeClassifier(), data.X, data.y, cv=PredefinedSplit(folds), method="decision_function"
    )
    assert_allclose(cross_fit(fit_ridge, folds)[0], expected)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_every_fold_scores_the_probe_and_fold_minus_one_is_never_held_out(n_jobs):
    def fit_counter(is_training):
        return lambda rows: np.full((len(rows), 1), is_training.sum())

    folds = np.array([2, 0, -1, 2])
    held_out, probes = cross_fit(fit_counter, folds, probe_rows=np.arange(2), n_jobs=n_jobs)
    assert_array_equal(held_out[:, 0], [2, 3, 0, 2])
    assert_array_equal(probes[..., 0], [[3, 3], [2, 2]])
