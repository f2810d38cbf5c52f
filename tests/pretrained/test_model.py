import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import fishervoice as fv
from fishervoice.pretrained import ENCODERS, compute_population_priors
from fishervoice.pretrained._fusion import add_log_likelihoods, interpolate_weights
from fishervoice.pretrained._weights import WEIGHTS_DIRECTORY, load_model
from tests.pretrained.simulation import draw_embeddings


def test_bundled_files_are_small_and_cover_every_language():
    assert sum(path.stat().st_size for path in WEIGHTS_DIRECTORY.iterdir()) < 15e6
    table = fv.get_language_table()
    assert table["code"].tolist() == sorted(fv.get_language_names())
    assert len(table["code"]) == 130
    for name in ENCODERS:
        model = load_model(name)
        assert_array_equal(model.tokens >= 0, table["whisper_code"] != "")
        assert sorted(model.tokens[model.tokens >= 0]) == list(range(99))
        assert_array_equal(model.classifiers[0].classes_, np.flatnonzero(table["training_minutes"]))


def test_language_table_has_each_spelling():
    table = fv.get_language_table()
    rows = {row[0]: row[1:4] for row in zip(*table.values(), strict=True)}
    assert rows["tl"] == ("Tagalog", "tgl", "tl")
    assert rows["jv"] == ("Javanese", "jav", "jw")
    assert rows["kab"] == ("Kabyle", "kab", "")


def test_population_priors_favor_only_widely_spoken_languages():
    priors = dict(zip(fv.get_language_names(), compute_population_priors(), strict=True))
    assert priors["en"] / priors["cy"] == pytest.approx(12, abs=0.5)
    assert priors["cy"] == priors["la"] == priors["nl"] < priors["de"]
    assert sum(priors.values()) == pytest.approx(1)


def test_a_language_that_one_source_lacks_keeps_the_other_sources_odds():
    first, second = 3 * np.random.default_rng(0).normal(size=(2, 4, 6))
    first[:, 0] = second[:, 5] = np.nan
    fused = add_log_likelihoods(first, second)
    assert_allclose(fused[:, 1:5], (first + second)[:, 1:5])
    assert_allclose(softmax(fused[:, 1:], axis=1)[:, -1], softmax(first[:, 1:], axis=1)[:, -1])
    assert_allclose(softmax(fused[:, :5], axis=1)[:, 0], softmax(second[:, :5], axis=1)[:, 0])


def test_weights_are_never_extrapolated_into_more_confidence():
    weights = interpolate_weights(np.array([1, 4]), np.array([[2, 6]]), np.array([0.5, 1, 2, 60]))
    assert_allclose(weights.ravel(), [1, 2, 4, 6])


def test_a_language_without_training_clips_is_found_by_its_logit():
    model, vectors = load_model("base"), draw_embeddings(["hi"])
    sinhala = np.searchsorted(model.codes, "si")
    vectors[0, model.spans[1, 0] + model.tokens[sinhala]] = 40
    assert model.compute_log_likelihoods(vectors)[0, :-1].argmax() == sinhala


def test_large_model_equals_small_where_its_encoder_was_not_run():
    small, large = load_model("small"), load_model("large")
    vectors = np.random.default_rng(0).uniform(1, 2, (2, -large.spans.min())).astype(np.float32)
    vectors[0, : ENCODERS["large"].n_features] = 0
    actual, expected = (model.compute_log_likelihoods(vectors) for model in (large, small))
    assert_allclose(actual[0], expected[0])
    assert np.isfinite(actual).all()
    assert not np.allclose(actual[1], expected[1], atol=0.01)
