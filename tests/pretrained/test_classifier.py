"""Learning languages as a MAP update of a bundled model."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
lazy import skops.io

import fishervoice as fv
from tests.pretrained.simulation import draw_embeddings


@pytest.fixture(scope="module")
def bundled():
    return fv.PretrainedClassifier.from_bundled("base")


def get_codes(classifier):
    return classifier.model_["codes"][classifier.indices_].tolist()


def get_cohort(classifier):
    return set(classifier.model_["codes"][classifier.is_cohort_])


@pytest.mark.parametrize("labels", [["de", "es", "xx"], ["german", "spanish", "x"], [1, 2, 3]])
def test_one_clip_finds_each_labels_language_whatever_its_name(labels):
    classifier = fv.PretrainedClassifier().fit(draw_embeddings(["de", "es", "xx"]), labels)
    assert get_codes(classifier) == ["de", "es", ""]
    assert len(get_cohort(classifier) - {"de", "es"}) == 128
    scores = classifier.compute_log_likelihoods(draw_embeddings(["de", "es", "xx", "ja"], seed=1))
    assert scores.argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_a_code_does_not_override_clips_of_another_language():
    classifier = fv.PretrainedClassifier().fit(draw_embeddings(["ja", "ar"]), ["no", "yes"])
    assert get_codes(classifier) == ["ja", "ar"]


def test_dialects_of_one_language_are_learned_from_their_own_clips():
    def draw_dialects(seed):
        parts = [draw_embeddings(["es"] * 10, seed=seed + s, shift=0.3 * (-1) ** s) for s in (0, 1)]
        return np.vstack(parts), np.repeat(["north", "south"], 10)

    classifier = fv.PretrainedClassifier().fit(*draw_dialects(0))
    assert get_codes(classifier) == ["", ""]
    assert "es" not in get_cohort(classifier)
    assert classifier.score(*draw_dialects(2)) == 1


def test_known_and_new_languages_are_learned_in_one_call(bundled):
    y = ["gl"] * 20 + ["xx"] * 2
    X = draw_embeddings(["gl", "xx", "de"], seed=1, shift=1.5)
    before = bundled.compute_log_likelihoods(X)
    adapted = bundled.add_classes(draw_embeddings(y, shift=1.5), y)
    assert adapted.classes_.tolist() == sorted([*bundled.classes_, "xx"])
    assert adapted.predict(X[:2]).tolist() == ["gl", "xx"]
    galician = np.searchsorted(bundled.classes_, "gl")
    assert adapted.decision_function(X)[0, galician] > before[0, galician] + 1
    assert_array_equal(bundled.compute_log_likelihoods(X), before)


def test_dropped_classes_join_the_cohort(bundled):
    selected = bundled.select_classes(["de", "es"])
    assert selected.compute_log_likelihoods(draw_embeddings(["es", "ja"])).argmax(1).tolist() == [
        1,
        2,
    ]


@pytest.mark.slow
def test_prior_survives_clone_and_every_stored_form(bundled):
    X, y = draw_embeddings(["de", "es"]), ["de", "es"]
    classifier = clone(bundled).fit(X, y)
    assert classifier.is_calibrated
    stored = skops.io.dumps(classifier)
    untrusted = skops.io.get_untrusted_types(data=stored)
    assert {name.rpartition(".")[0] for name in untrusted} == {"fishervoice"}
    for restored in pickle.loads(pickle.dumps(classifier)), skops.io.loads(stored, untrusted):
        assert_array_equal(restored.decision_function(X), classifier.decision_function(X))


def test_without_a_model_it_equals_a_cosine_classifier(draw_vectors):
    X, y, _ = draw_vectors([9, 9, 9]).values()
    actual, expected = fv.PretrainedClassifier().fit(X, y), fv.CosineClassifier().fit(X, y)
    assert not actual.is_calibrated
    assert_allclose(actual.decision_function(X), expected.decision_function(X))
    with pytest.raises(ValueError, match="prior='base' takes the vectors of"):
        fv.PretrainedClassifier("base").fit(X, y)


@pytest.fixture(scope="module")
def open_verifier():
    y = ["de", "es", "xx"] * 3
    return fv.LanguageVerifier(fv.PretrainedClassifier(), unknown_label="other").fit(
        draw_embeddings(y), y
    )


def test_verifier_rejects_the_cohort_without_examples(open_verifier):
    assert list(open_verifier.estimators_) == ["estimator"]
    X = draw_embeddings(["de", "es", "xx", "ja", "ru"], seed=1)
    assert open_verifier.predict(X).tolist() == ["de", "es", "xx", "other", "other"]


def test_a_language_with_one_clip_is_learned_and_the_set_stays_open():
    y = ["de", "es"] * 3 + ["fr"]
    verifier = fv.LanguageVerifier(fv.PretrainedClassifier(), unknown_label="other")
    verifier = verifier.fit(draw_embeddings(y), y).add_languages(draw_embeddings(["ja"]), ["ja"])
    X = draw_embeddings(["de", "fr", "ja", "ru"], seed=1)
    assert verifier.predict(X).tolist() == ["de", "fr", "ja", "other"]


def test_covariance_is_adapted_only_with_the_means(bundled):
    with pytest.raises(ValueError, match="use add_classes"):
        bundled.adapt_covariance(draw_embeddings(["de"] * 2), ["de"] * 2)


def test_added_language_leaves_the_cohort(open_verifier):
    extended = open_verifier.add_languages(draw_embeddings(["ja"]), ["japanese"])
    X = draw_embeddings(["de", "ja", "ru"], seed=1)
    assert extended.predict(X).tolist() == ["de", "japanese", "other"]


def test_label_issues_use_the_model_where_labels_alone_cannot():
    languages = np.array(["de", "es", "ja"] * 2)
    y = np.where(np.arange(6) == 4, "ja", languages)
    y, languages = np.append(y, "es"), np.append(languages, "es")
    table = fv.find_label_issues(fv.PretrainedClassifier(), draw_embeddings(languages), y)
    assert (table["index"][0], table["predicted_label"][0]) == (4, "es")
    assert table["probability"][1] < 0.1


def test_calibrated_subsystem_can_be_fused():
    y = ["de", "es", "ja"] * 6
    subsystems = [("a", fv.PretrainedClassifier()), ("b", fv.CosineClassifier())]
    verifier = fv.LanguageVerifier(subsystems).fit(draw_embeddings(y), y)
    assert verifier.score(draw_embeddings(y, seed=1), y) == 1
