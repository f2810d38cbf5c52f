"""Restricting a verifier to some of its languages."""

import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from fishervoice import CosineClassifier, LanguageVerifier, SpeechPipeline, TwoDFisherVoice


def fit_verifier(data, **options):
    return LanguageVerifier(CosineClassifier(), **options).fit(data.X, data.y)


@pytest.mark.parametrize("calibration", ["joint", "per-language"])
def test_closed_subset_equals_candidates(draw_vectors, calibration):
    verifier = fit_verifier(draw_vectors([30] * 6), calibration=calibration)
    X = draw_vectors([5] * 6).X
    selected = verifier.select_languages([4, 1, 2, 1])
    assert_array_equal(selected.classes_, [1, 2, 4])
    assert_array_equal(verifier.classes_, range(6))
    for method in "llr", "predict_proba":
        expected = getattr(verifier, method)(X, candidates=[1, 2, 4])[:, [1, 2, 4]]
        assert_allclose(getattr(selected, method)(X), expected)


def test_other_languages_are_predicted_as_unknown(draw_vectors):
    verifier, test = fit_verifier(draw_vectors([40] * 6, lead=5)), draw_vectors([50] * 6, lead=5)
    selected = pickle.loads(pickle.dumps(verifier.select_languages([0, 3], unknown_label=-1)))
    expected = np.where(np.isin(test.y, [0, 3]), test.y, -1)
    assert np.mean(selected.predict(test.X) == expected) > 0.95
    assert verifier.unknown_label is None


def test_unknown_probability_is_the_sum_of_the_rest_at_the_same_priors(draw_vectors):
    verifier = fit_verifier(draw_vectors([30] * 4), unknown_label=-1, unknown_prior=0.2)
    X = draw_vectors([5] * 5).X
    selected = verifier.select_languages([1, 2, 3], unknown_label=-1).set_params(unknown_prior=0.4)
    assert_allclose(selected.predict_proba(X), verifier.predict_proba(X)[:, 1:])
    nested = selected.select_languages([3], unknown_label=-1).set_params(unknown_prior=0.8)
    assert_allclose(nested.predict_proba(X), verifier.predict_proba(X)[:, 3:])
    complete = verifier.select_languages(range(4), unknown_label=-1)
    assert_allclose(complete.llr(X), verifier.llr(X))


@pytest.mark.parametrize("first_label", [None, -1])
@pytest.mark.parametrize("first", [[0, 1, 2, 4, 6], [0, 2, 6], range(8)])
def test_selecting_twice_equals_selecting_once(draw_vectors, first, first_label):
    verifier, X = fit_verifier(draw_vectors([20] * 8)), draw_vectors([5] * 9).X
    intermediate = verifier.select_languages(first, unknown_label=first_label)
    twice, once = (
        model.select_languages([0, 2, 6], unknown_label=-1) for model in (intermediate, verifier)
    )
    assert_allclose(twice.llr(X), once.llr(X))
    assert_allclose(twice.predict_proba(X), once.predict_proba(X))


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("method", ["select_languages", "add_languages"])
def test_parameters_of_a_derived_verifier_are_independent(draw_vectors, method, is_named):
    data, pipeline = draw_vectors([10] * 4), SpeechPipeline([("classifier", CosineClassifier())])
    name = "cosine" if is_named else "estimator"
    parent = LanguageVerifier([(name, pipeline)] if is_named else pipeline)
    parent.fit(data.X[:30], data.y[:30])
    arguments = [[0, 1]] if method == "select_languages" else [data.X[30:], data.y[30:]]
    derived = getattr(parent, method)(*arguments)
    for changed, other, value in (derived, parent, 0.1), (parent, derived, 0.2):
        before = joblib.hash(other)
        changed.set_params(
            unknown_prior=value,
            **{f"{name}__classifier__shrinkage": value, f"{name}__verbose": value == 0.1},
        )
        changed.estimators_[name].set_params(classifier__power=value)
        assert joblib.hash(other) == before


def test_a_selection_shares_arrays_and_keeps_shared_steps_shared(draw_vectors):
    subsystems = [
        (name, SpeechPipeline([("subspace", TwoDFisherVoice()), ("last", CosineClassifier(value))]))
        for name, value in [("a", 0.5), ("b", 1)]
    ]
    verifier = LanguageVerifier(subsystems).fit(**draw_vectors([10] * 3))
    first, second = verifier.select_languages([0, 1]).estimators_.values()
    assert first["subspace"] is second["subspace"]
    assert first["last"].means_ is verifier.estimators_["a"]["last"].means_


@pytest.mark.parametrize("label", ["en", "EN ", np.str_("en")])
def test_unknown_label_cannot_be_a_language(draw_vectors, label):
    data = draw_vectors([10] * 3)
    verifier = LanguageVerifier(CosineClassifier()).fit(
        data.X, np.array(["de", "en", "fi"])[data.y]
    )
    template = LanguageVerifier(CosineClassifier(), unknown_label=label)
    parts = verifier.estimators_, verifier.classes_, verifier.back_end_
    with pytest.raises(ValueError, match="is also in languages, as 'en'"):
        LanguageVerifier.from_fitted(template, *parts)
    with pytest.raises(ValueError, match="is also in languages"):
        verifier.select_languages(["de", "en"], unknown_label=label)
    with pytest.raises(ValueError, match="is also in languages"):
        verifier.set_params(unknown_label=label)
    assert verifier.unknown_label is None
    assert label in verifier.select_languages(["de", "fi"], unknown_label=label).predict(data.X)
    verifier.unknown_label = label
    with pytest.raises(ValueError, match="is also in languages"):
        verifier.predict(data.X)


def test_extra_scores_keep_their_training_columns(draw_vectors):
    train, test = draw_vectors([30] * 4), draw_vectors([5] * 4)
    verifier = LanguageVerifier(CosineClassifier())
    verifier.fit(train.X, train.y, extra_scores=draw_vectors([30] * 4).X[:, :4])
    inputs = {"X": test.X, "extra_scores": draw_vectors([5] * 4).X[:, :4]}
    expected = verifier.predict_proba(**inputs, candidates=[0, 2])[:, [0, 2]]
    assert_allclose(verifier.select_languages([0, 2]).predict_proba(**inputs), expected)


def test_one_language_against_the_rest_in_every_method(verifier, make_speech):
    english, finnish = make_speech("en", 8), make_speech("fi", 8)
    selected = verifier.select_languages("en", unknown_label="other")
    clips = [(english, 8000), (finnish, 8000)]
    assert selected.predict(clips).tolist() == ["en", "other"]
    assert selected.verify(clips, "en").tolist() == [True, False]
    assert selected.identify_clips(clips)["language"].tolist() == ["en", "other"]
    segments = selected.segment((np.concatenate([english, finnish]), 8000), turn_seconds=8)
    assert [segments[0].language, segments[-1].language] == ["en", "other"]
    stream = selected.stream(8000)
    stream.push(finnish)
    assert stream.predict() == "other"


def test_invalid_selections_raise(draw_vectors):
    verifier = fit_verifier(draw_vectors([10] * 3))
    with pytest.raises(ValueError, match="languages: 7 is not among"):
        verifier.select_languages([0, 7])
    for languages, unknown_label in ([0, 0], None), ([], -1):
        with pytest.raises(ValueError, match="needs two languages, or one and an unknown_label"):
            verifier.select_languages(languages, unknown_label=unknown_label)
    with pytest.raises(ValueError, match="unknown_label=1 is also in languages"):
        verifier.select_languages([0, 1], unknown_label=1)
    with pytest.raises(NotFittedError):
        LanguageVerifier(CosineClassifier()).select_languages([0, 1])
