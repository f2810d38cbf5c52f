"""`load_pretrained` and the cohort, on a random encoder and, under `slow`, on the real "base"."""

import pickle
from itertools import groupby
from unittest import mock

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fishervoice as fv
from fishervoice.audio import load, resample
from fishervoice.calibration import COHORT_KEY
from fishervoice.classifiers import PRETRAINED_NAMES, _pretrained, read_pretrained
from fishervoice.neural.whisper import _embedding
from tests.corpora import needs_data, read_speech_list, simulate_calls
from tests.fixtures import get_sample_arrays
from tests.neural.checkpoints import N_UNITS, write_random_whisper


def get_wideband_clips():
    clips, languages, speakers = get_sample_arrays()
    return [(resample(*clip, 16000), 16000) for clip in clips], languages, speakers


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_random_whisper(tmp_path_factory.mktemp("whisper"))


@pytest.fixture
def reference(directory, tmp_path, monkeypatch):
    """Replace the bundled weights by those of a pipeline on a random encoder, and provide it."""
    clips, languages, _ = get_wideband_clips()
    embedding = fv.WhisperEmbedding(directory, layers=(2, 3))._fit_without_clips()
    classifier = fv.CosineClassifier(power=_pretrained.POWER)
    classifier.fit(embedding.transform(clips), languages)
    weights = _pretrained.PretrainedWeights.from_classifier(classifier, embedding)._replace(
        calibration_scales=[20.0, 20.0], open_set_coef=[1.0, 0, 0], max_duration=8.0
    )
    for name in PRETRAINED_NAMES:
        np.savez(tmp_path / f"{name}.npz", **weights._asdict())
    monkeypatch.setattr(_pretrained, "WEIGHTS_DIRECTORY", tmp_path)
    return fv.SpeechPipeline([("embedding", embedding), ("classifier", classifier)])


def make_open_verifier(checkpoint, **options):
    verifier = fv.make_verifier("whisper", unknown_label="other")
    return verifier.set_params(estimator__embedding=fv.WhisperEmbedding(checkpoint, **options))


def test_bundled_files_are_small_and_have_every_named_language():
    assert sum(path.stat().st_size for path in _pretrained.WEIGHTS_DIRECTORY.iterdir()) < 15e6
    assert len(fv.get_language_names()) == 116
    for weights in map(read_pretrained, PRETRAINED_NAMES):
        assert weights.classes.tolist() == sorted(fv.get_language_names())
        assert len(weights.revision.item()) == 40


def test_loaded_verifier_scales_the_cosines_of_the_trained_classifier(reference, directory):
    clips = get_wideband_clips()[0][::5]
    verifier, cosines = (
        fv.load_pretrained(directory=directory),
        reference.decision_function(clips),
    )
    expected = 20 * (cosines - cosines.mean(axis=1, keepdims=True))
    assert_allclose(verifier.decision_function(clips), expected, atol=0.1)
    stored = skops.io.dumps(verifier)
    untrusted = skops.io.get_untrusted_types(data=stored)
    assert {name.rpartition(".")[0] for name in untrusted} == {"fishervoice"}
    for restored in pickle.loads(pickle.dumps(verifier)), skops.io.loads(stored, untrusted):
        assert_array_equal(restored.llr(clips), verifier.llr(clips))


def test_memory_caches_the_embeddings(reference, directory, tmp_path):
    clips = get_wideband_clips()[0][:2]
    with mock.patch.object(_embedding, "embed_speech", wraps=_embedding.embed_speech) as pool:
        for _ in range(2):
            verifier = fv.load_pretrained(directory=directory, memory=tmp_path / "cache")
            verifier.predict(clips)
        verifier.select_languages(["de", "en"]).predict(clips)
    assert pool.call_count == len(clips)


def test_invalid_name_directory_or_encoder_raises(reference, tmp_path):
    with pytest.raises(ValueError, match="name must be one of 'base', 'small', 'large'"):
        fv.load_pretrained("tiny")
    with pytest.raises(NotADirectoryError, match="missing"):
        fv.load_pretrained(directory=tmp_path / "missing")
    with pytest.raises(ValueError, match="needs the weights of"):
        fv.load_pretrained(directory=write_random_whisper(tmp_path / "other", seed=1))


def test_classifier_uses_only_the_shared_layers_at_any_scale(reference, directory):
    clips, weights = get_wideband_clips()[0][::5], read_pretrained("base")
    scaled = fv.WhisperEmbedding(directory, layers=(1, 2)).fit(clips)
    unscaled = fv.WhisperEmbedding(directory, layers=(2, 2))._fit_without_clips()
    vectors = scaled.transform(clips)
    vectors[:, :N_UNITS] = 1e6
    assert_allclose(
        weights.build_classifier(scaled).decision_function(vectors),
        weights.build_classifier(unscaled).decision_function(unscaled.transform(clips)),
        atol=1e-4,
    )


def test_cohort_needs_an_open_set_and_the_pretrained_encoder(reference, directory, tmp_path):
    clips, languages, speakers = get_wideband_clips()
    verifier = make_open_verifier(directory, layers=(2, 3))
    for name, value in [
        ("unknown_label", None),
        ("estimator__embedding__layers", (1, 1)),
        ("estimator__embedding__checkpoint", write_random_whisper(tmp_path / "other", seed=1)),
    ]:
        model = clone(verifier).set_params(**{name: value}).fit(clips, languages, speakers)
        assert list(model.estimators_) == ["estimator"]


def test_cohort_matches_renamed_languages_and_costs_no_encoder_pass(reference, directory):
    clips, languages, speakers = get_wideband_clips()
    labels = 3 - np.unique(languages, return_inverse=True)[1]
    old, new = np.flatnonzero(labels % 2), np.flatnonzero(labels == 2)
    verifier = make_open_verifier(directory, layers=(2, 3)).set_params(unknown_label=-1)
    verifier.fit([clips[row] for row in old], labels[old], speakers[old])
    assert verifier.back_end_.steps_[1].matches_.tolist() == [2, 0]
    extended = verifier.add_languages([clips[row] for row in new], labels[new])
    assert extended.back_end_.steps_[1].matches_.tolist() == [2, 1, 0]
    assert extended.estimators_[COHORT_KEY].classes_.tolist() == list(range(-4, 3))
    with mock.patch.object(_embedding, "embed_speech", wraps=_embedding.embed_speech) as pool:
        pickle.loads(pickle.dumps(extended)).predict(clips[:3])
    assert pool.call_count == 3


def test_cohort_calibration_rejects_languages_inside_and_outside_the_cohort():
    rng = np.random.default_rng(0)

    def draw_scores(languages):
        """Languages 0 to 9 are in the cohort; the known ones are 3, 7 and 10."""
        targets = 0.4 * np.eye(12)[languages]
        cosines = targets[:, [*range(10), 3, 7, 10]] + rng.normal(0, 0.07, (len(languages), 13))
        return np.hstack([20 * cosines[:, -3:], cosines]), np.full(len(languages), 5.0)

    scores, durations = draw_scores(np.repeat([3, 7, 10], 60))
    step = fv.CohortCalibration().fit(scores, np.repeat(range(3), 60), durations)
    assert step.matches_.tolist() == [3, 7, -1]
    for language, column in {3: 0, 7: 1, 10: 2, 5: 3, 11: 3}.items():
        predictions = step.transform(*draw_scores([language] * 200)).argmax(axis=1)
        assert np.mean(predictions == column) > 0.9


@pytest.mark.slow
class TestBase:
    @pytest.fixture(scope="class")
    @classmethod
    def pretrained(cls):
        return fv.load_pretrained("base")

    def test_every_method_works_on_synthetic_speech(self, pretrained, make_speech):
        router = pretrained.select_languages(["en", "fi"])
        english, finnish = make_speech("en", 8), make_speech("fi", 8)
        clips = [(english, 8000), (finnish, 8000)]
        assert pretrained.predict_proba(clips).shape == (2, 116)
        assert router.predict(clips).tolist() == ["en", "fi"]
        assert router.verify(clips, "fi").tolist() == [False, True]
        assert {segment.language for segment in router.segment(clips[1])} == {"fi"}
        stream = router.stream(8000)
        stream.push(finnish)
        assert stream.predict() == "fi"

    @needs_data
    def test_real_speech_is_identified_and_calibrated(self, pretrained):
        speech = read_speech_list("common-voice43")
        rows = np.flatnonzero(np.isin(speech.language, ["de", "en", "fr", "ru", "zh"]))[::2]
        for clips in speech.path[rows], simulate_calls(speech.path[rows]):
            table = pretrained.identify_clips(clips)
            accuracy = np.mean(table["language"] == speech.language[rows])
            assert accuracy > 0.6
            assert abs(table["probability"].mean() - accuracy) < 0.15

    @needs_data
    def test_spanish_is_not_mostly_taken_for_its_neighbors(self, pretrained):
        speech = read_speech_list("common-voice43")
        assert np.mean(pretrained.predict(speech.path[speech.language == "es"]) == "es") > 0.5

    @needs_data
    def test_segments_follow_a_change_of_language(self, pretrained):
        speech = read_speech_list("common-voice43")
        paths = [path for code in ("de", "ru") for path in speech.path[speech.language == code][:5]]
        segments = pretrained.segment((np.concat([load(path, 16000) for path in paths]), 16000))
        assert [language for language, _ in groupby(item.language for item in segments)] == [
            "de",
            "ru",
        ]

    @needs_data
    def test_cohort_rejects_other_languages_without_examples(self):
        speech = read_speech_list("languages16")
        is_known = np.isin(speech.language, ["es", "de", "en"])
        train = np.flatnonzero(is_known & (speech.fold > 0))[::4]
        revision = read_pretrained("base").revision.item()
        verifier = make_open_verifier("openai/whisper-base", revision=revision)
        verifier.fit(speech.path[train], speech.language[train], speech.speaker[train])
        for mask, stride in (is_known, 2), (~is_known, 6):
            test = np.flatnonzero(mask & (speech.fold == 0))[::stride]
            expected = np.where(is_known[test], speech.language[test], "other")
            assert np.mean(verifier.predict(speech.path[test]) == expected) > 0.75
