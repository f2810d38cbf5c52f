"""`load_pretrained` and the whisper recipe, on the real "base" network."""

import json
import pickle
import shutil
from functools import partial
from itertools import groupby
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fishervoice as fv
from fishervoice.audio import load
from fishervoice.datasets import load_recordings
from fishervoice.neural import Checkpoint
from fishervoice.neural.whisper import _network
from fishervoice.pretrained import ENCODERS, _embedding, compute_population_priors
from tests.corpora import DATA, needs_data, read_speech_list
from tests.neural.checkpoints import N_UNITS, write_random_whisper


def test_invalid_name_directory_or_encoder_raises(tmp_path):
    with pytest.raises(ValueError, match="name must be one of 'base', 'small', 'large'"):
        fv.load_pretrained("tiny")
    with pytest.raises(NotADirectoryError, match="missing"):
        fv.load_pretrained(directory=tmp_path / "missing")
    with pytest.raises(ValueError, match="needs the weights of openai/whisper-small"):
        fv.load_pretrained(directory=write_random_whisper(tmp_path))
    with pytest.raises(ValueError, match="needs the weights of openai/whisper-large"):
        fv.load_pretrained("large", directory=(tmp_path, tmp_path))


def test_checkpoint_without_a_bundled_model_is_embedded_as_usual(tmp_path):
    clips, directory = load_recordings().clips[:3], write_random_whisper(tmp_path)
    vectors = fv.PretrainedEmbedding(directory).fit_transform(clips)
    assert vectors.shape == (3, N_UNITS)
    assert_array_equal(vectors, fv.WhisperEmbedding(directory).fit_transform(clips))


def test_large_encoder_runs_only_on_unsettled_clips():
    def embed_speech(checkpoint, layers, uses_decoder, clips):
        n_features = ENCODERS[checkpoint].n_features + 101 * uses_decoder
        return np.repeat(np.array(clips, np.float32)[:, None], n_features, axis=1)

    model = mock.Mock()
    model.compute_log_likelihoods.return_value = np.log([[0.9, 0.1, 1], [0.6, 0.4, 1]])
    with mock.patch.multiple(_embedding, embed_speech=embed_speech, load_model=lambda name: model):
        vectors = _embedding.embed_in_cascade(
            partial(embed_speech, "small", (), True), "large", [1, 2]
        )
    assert vectors[:, [0, -1]].tolist() == [[0, 1], [2, 2]]


@pytest.mark.slow
class TestBase:
    @pytest.fixture(scope="class")
    @classmethod
    def pretrained(cls, tmp_path_factory):
        return fv.load_pretrained("base", memory=tmp_path_factory.mktemp("cache"))

    @pytest.fixture(scope="class")
    @classmethod
    def recordings(cls):
        return load_recordings()

    def test_recordings_are_identified_and_cached(self, pretrained, recordings):
        assert pretrained.score(recordings.clips, recordings.languages) > 0.8
        with mock.patch.object(_network, "pool_windows", side_effect=AssertionError):
            router = pretrained.select_languages(np.unique(recordings.languages))
            assert router.score(recordings.clips, recordings.languages) == 1

    def test_shortcuts_barely_change_the_probabilities(self, pretrained, recordings):
        exact, clips = fv.load_pretrained("base"), recordings.clips[::3]
        exact.estimators_["estimator"]["embedding"].shortcuts_ = {}
        differences = abs(pretrained.predict_proba(clips) - exact.predict_proba(clips))
        assert 1e-4 < differences.max() < 0.1

    def test_tokens_are_those_of_the_checkpoint(self, pretrained):
        path = Checkpoint.resolve(*ENCODERS["base"][:2]).fetch_file("generation_config.json")
        tokens = json.loads(path.read_bytes())["lang_to_id"]
        codes = fv.get_language_table()["whisper_code"]
        expected = [tokens[f"<|{code}|>"] - tokens["<|en|>"] if code else -1 for code in codes]
        assert pretrained.estimators_["estimator"][-1].model_["tokens"].tolist() == expected

    def test_only_default_decisions_use_the_population_prior(self, pretrained, recordings):
        clips, equal = recordings.clips[:2], np.ones(130)
        assert_allclose(pretrained.llr(clips), pretrained.llr(clips, priors=equal))
        expected = pretrained.predict_proba(clips, priors=equal) * compute_population_priors()
        assert_allclose(pretrained.predict_proba(clips), expected / expected.sum(1, keepdims=True))
        router = pretrained.select_languages(["cy", "en"])
        assert_allclose(router.predict_proba(clips), router.predict_proba(clips, priors=[1, 1]))

    def test_a_copy_of_the_weights_and_a_pickle_give_the_same_scores(
        self, pretrained, recordings, tmp_path
    ):
        checkpoint, clips = Checkpoint.resolve(*ENCODERS["base"][:2]), recordings.clips[:1]
        for name in "config.json", "model.safetensors":
            shutil.copy(checkpoint.fetch_file(name), tmp_path)
        local = fv.load_pretrained("base", directory=tmp_path)
        for verifier in local, pickle.loads(pickle.dumps(pretrained)):
            assert_allclose(verifier.llr(clips), pretrained.llr(clips), atol=1e-3)

    def test_a_song_is_scored_whole_without_speech_detection(self):
        chord = np.sin(np.outer(np.arange(16000), [0.1, 0.125, 0.15])).sum(axis=1)
        verifier = fv.load_pretrained("base", detect_speech=False)
        table = verifier.add_languages([(chord, 16000)], ["song"]).identify_clips([(chord, 16000)])
        assert (table["language"][0], table["speech_duration"][0]) == ("song", 1)

    def test_a_clone_of_a_router_keeps_what_the_model_knows(self, pretrained, recordings):
        clips, languages, _ = recordings
        is_served = np.isin(languages, ["de", "fr"])
        router = clone(pretrained.select_languages(["de", "fr"], unknown_label="other"))
        router.fit(clips[is_served], languages[is_served])
        assert np.mean(router.predict(clips) == np.where(is_served, languages, "other")) > 0.9

    def test_add_languages_adapts_a_language_by_any_tag(self, pretrained, recordings):
        clips = recordings.clips[recordings.languages == "es"]
        adapted = pretrained.add_languages(clips[:1], ["es-MX"])
        assert_array_equal(adapted.classes_, pretrained.classes_)
        assert adapted.pair_llr(clips[:1], "es", "gl") > pretrained.pair_llr(clips[:1], "es", "gl")

    @needs_data
    def test_calls_are_identified_down_to_single_words(self, pretrained):
        speech = read_speech_list("calls")
        for kind, minimum in ("turn", 0.85), ("word", 0.4):
            paths = speech.path[speech.kind == kind][::5]
            assert np.mean(pretrained.identify_clips(paths)["language"] == "en") > minimum

    @needs_data
    def test_the_default_model_is_not_confidently_wrong_on_a_short_span(self):
        clip = fv.Clip(DATA / "speech/fleurs/de_de_00008.ogg", start=8.35, end=10.05)
        table = fv.load_pretrained().identify_clips([clip])
        assert table["language"][0] == "de" or table["probability"][0] < 0.7

    def test_segments_follow_a_change_of_language(self, pretrained, recordings):
        paths = recordings.clips[np.isin(recordings.languages, ["de", "ru"])]
        segments = pretrained.segment((np.concat([load(path, 16000) for path in paths]), 16000))
        assert [key for key, _ in groupby(item.language for item in segments)] == ["de", "ru"]
