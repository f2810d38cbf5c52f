"""Classes with few clips get the same recall as classes with many."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import recall_score
from sklearn.pipeline import Pipeline

from fishervoice import (
    DotScoringClassifier,
    LanguageVerifier,
    LinearSVM,
    NearestTemplateClassifier,
    SessionCompensator,
    SpeechPipeline,
    make_pipeline,
)
from tests.fixtures import count_decodings, get_sample_arrays

MODELS = {
    "templates": NearestTemplateClassifier(),
    "dot": DotScoringClassifier(),
    "svm": LinearSVM(),
    "compensated": SpeechPipeline(
        [("compensate", SessionCompensator()), ("classifier", DotScoringClassifier())]
    ),
}


@cache
def generate_statistics(class_sizes, seed):
    """Return statistics whose class means differ less than a small class's sampling noise."""
    y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    means = 0.11 * np.random.default_rng(0).normal(size=(len(class_sizes), 10, 50))
    sums = means[y] + np.random.default_rng(seed + 1).normal(size=(len(y), 10, 50))
    return np.dstack([np.ones((len(y), 10, 1)), sums]).astype(np.float32), y


@pytest.mark.parametrize("name", MODELS)
def test_a_small_class_has_the_recall_of_a_large_one(name):
    X, y = generate_statistics((200, 200), 99)
    corrected, uncorrected = [], []
    for seed in range(5):
        model = clone(MODELS[name]).fit(*generate_statistics((60, 8), seed))
        corrected.append(recall_score(y, model.predict(X), average=None))
        (model[-1] if name == "compensated" else model).biases_[:] = 0
        uncorrected.append(recall_score(y, model.predict(X), average=None))
    assert np.ptp(np.mean(uncorrected, axis=0)) > 0.5
    assert np.ptp(np.mean(corrected, axis=0)) < 0.15


@pytest.mark.parametrize("class_sizes", [(20, 20), (100, 90, 80), (30, 1)])
def test_similar_sizes_or_a_single_clip_get_no_biases(class_sizes):
    assert_array_equal(DotScoringClassifier().fit(*generate_statistics(class_sizes, 0)).biases_, 0)


def test_a_single_clip_does_not_disable_the_other_biases():
    biases = DotScoringClassifier().fit(*generate_statistics((40, 3, 1), 0)).biases_
    assert biases[0] < biases[2] == 0 < biases[1]


@pytest.mark.parametrize("container", [SpeechPipeline, Pipeline])
@pytest.mark.parametrize("cut", [1, 2, 3])
def test_a_nested_pipeline_trains_as_a_flat_one(container, cut):
    clips, languages, _ = get_sample_arrays()
    rows = np.r_[np.flatnonzero(languages == "de"), np.flatnonzero(languages == "es")[:2]]
    X, y = [clips[row] for row in rows], languages[rows]
    flat = make_pipeline("dot-scoring", M=4)
    front, back = clone(flat)[:cut], container(clone(flat).steps[cut:])
    # Only the inner pipeline augments.
    nested = SpeechPipeline([("front", front), ("back", back)], max_rows=0).fit(X, y)
    assert flat.fit(X, y)[-1].biases_.all()
    assert_array_equal(nested.decision_function(clips), flat.decision_function(clips))


def test_an_overridden_fit_is_called_in_a_pipeline_and_a_verifier():
    class CountingSVM(LinearSVM):
        def fit(self, X, y):
            self.row_count_ = len(X)
            return super().fit(X, y)

    model, data = SpeechPipeline([("svm", CountingSVM())]), generate_statistics((20, 4), 0)
    assert LanguageVerifier(model).fit(*data).estimators_["estimator"]["svm"].row_count_ == 24
    assert model.fit(*data)["svm"].row_count_ == 24


def test_a_rank_that_suits_the_training_set_suits_its_folds():
    model = clone(MODELS["compensated"]).set_params(compensate__rank=22)
    assert np.isfinite(model.fit(*generate_statistics((20, 4), 0))[-1].biases_).all()


def test_a_pipeline_decodes_once_keeps_frozen_steps_and_holds_variants_out_together():
    clips, languages, _ = get_sample_arrays()
    rows = np.r_[np.flatnonzero(languages == "de"), np.flatnonzero(languages == "es")[:2]]
    X, y = [clips[row] for row in rows], languages[rows]
    with count_decodings() as read:
        model = make_pipeline(M=4).set_params(speeds=(), telephone=False).fit(X, y)
    assert read.call_count == len(X)
    assert model[-1].biases_[1] > 0

    # These variants equal their clips, so any in a fold's training set would hide the bias.
    frozen = {name: FrozenEstimator(model[name]) for name in ("mfcc", "ubm")}
    repeated = clone(model).set_params(speeds=(1, 1, 1), noise=0, **frozen).fit(X, y)
    assert_allclose(repeated[-1].biases_, model[-1].biases_, rtol=0.3)
