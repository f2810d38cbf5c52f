import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from fishervoice import (
    CosineClassifier,
    LanguageVerifier,
    MFCCFeaturizer,
    NearestTemplateClassifier,
    SpeechPipeline,
    make_verifier,
)
from tests.neural.checkpoints import write_random_whisper

LANGUAGES = np.array(["ar", "bn", "cs", "de", "el", "fi"])
OLD, NEW = ["bn", "de", "el"], ["ar", "cs", "fi"]


def draw_embeddings(languages, seed=0, n_speakers=40, speaker_std=0.5):
    """Return Gaussian vectors of equidistant languages, with three clips for each speaker."""
    rng = np.random.default_rng(seed)
    y = np.repeat(languages, 3 * n_speakers)
    groups = np.arange(len(y)) // 3
    X = 3.5 * np.eye(6, 40)[np.searchsorted(LANGUAGES, y)] + rng.normal(size=(len(y), 40))
    X += speaker_std * rng.normal(size=(len(y), 40))[groups]
    return {"X": X, "y": y, "groups": groups}


def fit_verifier(languages, estimator=None, **parameters):
    verifier = LanguageVerifier(estimator or CosineClassifier(), **parameters)
    return verifier.fit(**draw_embeddings(languages))


@pytest.fixture(scope="module")
def original():
    return fit_verifier(OLD)


@pytest.fixture(scope="module")
def extended(original):
    return original.add_languages(**draw_embeddings(NEW, seed=1))


@pytest.fixture(scope="module")
def trials():
    X, y, _ = draw_embeddings(LANGUAGES, seed=2, n_speakers=150).values()
    return X, y


@pytest.mark.parametrize("n_old", [2, 5])
def test_accuracy_and_calibration_match_retraining(trials, n_old):
    verifier = fit_verifier(LANGUAGES[-n_old:])
    verifier = verifier.add_languages(**draw_embeddings(LANGUAGES[:-n_old], seed=1))
    accuracy = verifier.score(*trials)
    assert_array_equal(verifier.classes_, LANGUAGES, strict=True)
    assert 0.8 < fit_verifier(LANGUAGES).score(*trials) - 0.03 < accuracy
    assert verifier.predict_proba(trials[0]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


def test_old_languages_keep_similar_probabilities_and_the_original_is_unchanged(
    original, extended, trials
):
    expected = fit_verifier(OLD).predict_proba(trials[0])
    assert_array_equal(original.predict_proba(trials[0]), expected)
    actual = extended.predict_proba(trials[0], candidates=OLD)[:, np.isin(LANGUAGES, OLD)]
    assert abs(actual - expected).mean() < 0.02


def test_languages_can_be_added_one_at_a_time_to_saved_models(original, extended, trials):
    verifier, data = original, draw_embeddings(NEW, seed=1)
    for language in NEW:
        rows = {name: column[data["y"] == language] for name, column in data.items()}
        verifier = pickle.loads(pickle.dumps(verifier)).add_languages(**rows)
    assert np.mean(verifier.predict(trials[0]) == extended.predict(trials[0])) > 0.96


def test_stored_size_is_bounded_in_the_number_of_new_clips(original, extended):
    from_more_clips = original.add_languages(**draw_embeddings(NEW, n_speakers=200))
    assert len(pickle.dumps(from_more_clips)) == len(pickle.dumps(extended))


@pytest.mark.parametrize(("n_speakers", "low", "high"), [(1, 1, 1.5), (40, 3, 30)])
def test_covariance_adapts_by_the_fraction_of_new_clips(original, n_speakers, low, high):
    data = draw_embeddings(NEW, n_speakers=n_speakers)
    data["X"][:, -1] *= 5
    variances = []
    for verifier in original, original.add_languages(**data):
        classifier = verifier.estimators_["estimator"]
        variances.append(
            classifier.noise_variance_[-1] + np.sum(classifier.components_[:, -1] ** 2)
        )
    assert 0.9 * low < variances[1] / variances[0] < high


def test_identical_clips_give_finite_probabilities(original, trials):
    verifier = original.add_languages(trials[0][[0, 0]], ["ar", "ar"])
    assert np.isfinite(verifier.predict_proba(trials[0])).all()


def test_language_with_one_speaker_is_learned(original, trials):
    data = draw_embeddings(["ar"], seed=1, n_speakers=5) | {"groups": ["speaker"] * 15}
    assert np.mean(original.add_languages(**data).predict(trials[0][:450]) == "ar") > 0.7


def test_selection_keeps_rejecting_the_dropped_languages(trials):
    router = fit_verifier(LANGUAGES[1:]).select_languages(["bn", "cs"], unknown_label="other")
    router = router.add_languages(**draw_embeddings(["ar"], seed=1))
    X, y = trials
    assert router.classes_.tolist() == ["ar", "bn", "cs"]
    assert np.mean(router.predict(X) == np.where(y > "cs", "other", y)) > 0.75
    router = router.add_languages(**draw_embeddings(["de"]))
    assert np.mean(router.predict(X[y == "de"]) == "de") > 0.75


def test_known_language_is_adapted_beside_a_new_one(original):
    def draw_shifted(seed):
        data = draw_embeddings(["ar", "de"], seed=seed)
        data["X"][data["y"] == "de", 2:4] += [3.5, -3]
        return data

    X, y, _ = draw_shifted(2).values()
    adapted = original.add_languages(**draw_shifted(1))
    assert adapted.classes_.tolist() == ["ar", *OLD]
    assert original.score(X[y == "de"], y[y == "de"]) < 0.6
    assert adapted.score(X, y) > 0.8


def test_integer_labels_are_accepted(trials):
    X, y = trials[0], np.searchsorted(LANGUAGES, trials[1]) * 10
    verifier = LanguageVerifier(CosineClassifier()).fit(X[y > 0][::5], y[y > 0][::5])
    verifier = verifier.add_languages(X[y == 0][::5], y[y == 0][::5].tolist())
    assert verifier.classes_.tolist() == [0, 10, 20, 30, 40, 50]
    assert verifier.score(X, y) > 0.8


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["DE"] * 4, "Use one spelling"),
        (["Other"] * 4, "y contains unknown_label='other'"),
        (["ar", None, "ar", "ar"], "Clip 1 has no language"),
        ([1, 1, 1, 1], "mix text and numbers"),
        (["ar"] * 3, "inconsistent numbers of samples"),
    ],
)
def test_invalid_labels_raise(y, message):
    with pytest.raises(ValueError, match=message):
        fit_verifier(OLD, unknown_label="other").add_languages(np.ones((4, 40)), y)


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"estimator": NearestTemplateClassifier()}, "NearestTemplateClassifier"),
        ({"estimator": [("a", CosineClassifier()), ("b", CosineClassifier(1))]}, "fuses"),
        ({"tnorm": True}, "tnorm"),
    ],
)
def test_other_verifiers_raise_an_error_that_says_to_refit(parameters, reason):
    with pytest.raises(ValueError, match=f"{reason}.*Refit"):
        fit_verifier(OLD, **parameters).add_languages(**draw_embeddings(NEW))


def test_unfitted_verifier_raises():
    with pytest.raises(NotFittedError):
        LanguageVerifier(CosineClassifier()).add_languages(**draw_embeddings(NEW))


def test_narrowband_clips_for_a_wideband_verifier_warn(sample, tmp_path):
    X, y, groups = (column[::6] for column in sample.train.values())
    wideband = [(samples.repeat(2), 16000) for samples, _ in X[y != "de"]]
    verifier = make_verifier("whisper").set_params(
        estimator__embedding__checkpoint=write_random_whisper(tmp_path), estimator__telephone=True
    )
    verifier.fit(wideband, y[y != "de"], groups[y != "de"])
    with pytest.warns(UserWarning, match="clips at 8000 Hz") as record:
        extended = verifier.add_languages(X[y == "de"], y[y == "de"])
    assert record[0].filename == __file__
    assert extended.llr(X[:2]).shape == (2, 4)


def test_new_clips_pass_through_an_overridden_transform(sample):
    class MeanFrame(MFCCFeaturizer):
        def transform(self, X):
            return np.array([frames.mean(axis=0) for frames in super().transform(X)])

    X, y, groups = (column[::6] for column in sample.train.values())
    steps = [("mfcc", MeanFrame(normalize_mean=False)), ("classifier", CosineClassifier())]
    verifier = LanguageVerifier(SpeechPipeline(steps, max_rows=0))
    verifier.fit(X[y != "de"], y[y != "de"], groups[y != "de"])
    assert verifier.add_languages(X[y == "de"], y[y == "de"]).llr(X[:2]).shape == (2, 4)


@pytest.mark.slow
def test_saved_whisper_verifier_learns_a_language_from_audio(sample):
    X, y, groups = (column[::3] for column in sample.train.values())
    verifier = make_verifier("whisper")
    verifier.set_params(estimator__embedding__checkpoint="openai/whisper-tiny")
    verifier = pickle.loads(
        pickle.dumps(verifier.fit(X[y != "en"], y[y != "en"], groups[y != "en"]))
    )
    extended = verifier.add_languages(X[y == "en"], y[y == "en"], groups=groups[y == "en"])
    predictions = extended.predict(sample.test.X)
    assert np.mean(predictions == sample.test.y) > 0.75
    assert np.mean(predictions[sample.test.y == "en"] == "en") > 0.7
