"""The recipes built on statistics, from audio to languages."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator

from fishervoice import make_pipeline
from fishervoice.audio import load
from fishervoice.datasets import load_sample
from fishervoice.ubm._mixture import Scorer
from tests.corpora import needs_data, read_speech_list

SYSTEMS = ["dot-scoring", "supervector-svm", "ivector"]
CLIPS, LANGUAGES, SPEAKERS = map(np.array, load_sample())
SPEAKER_INDICES = np.unique(SPEAKERS, return_inverse=True)[1]


@cache
def decode_clip(path):
    return load(path, 8000), 8000


def select_speakers(speaker_indices):
    mask = np.isin(SPEAKER_INDICES, speaker_indices)
    return [decode_clip(path) for path in CLIPS[mask]], LANGUAGES[mask]


@pytest.mark.slow
@pytest.mark.parametrize("system", SYSTEMS)
def test_defaults_learn_from_five_clips_per_language_and_can_be_stored(system):
    german, spanish = np.flatnonzero(LANGUAGES == "de"), np.flatnonzero(LANGUAGES == "es")
    train, test = np.r_[german[:5], spanish[:5]], np.r_[german[-10:], spanish[-10:]]
    model = make_pipeline(system).fit(CLIPS[train], LANGUAGES[train])
    assert pickle.loads(pickle.dumps(model)).score(CLIPS[test], LANGUAGES[test]) >= 0.8


@pytest.mark.slow
@pytest.mark.parametrize(("system", "M"), [("dot-scoring", 1024), ("supervector-svm", 512)])
def test_published_settings_are_the_papers(system, M):
    model = make_pipeline(system, published=True)
    ubm = model["ubm"]
    assert (ubm.M, ubm.top, ubm.temperature, ubm.balance) == (M, 5, 1, True)
    assert (model.speeds, model.telephone) == ((), False)
    model.set_params(ubm__M=32).fit(*select_speakers(range(12)))
    assert model["compensate"].loadings_.shape == (50, 32, 56)
    assert model.score(*select_speakers(range(20, 25))) > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("system", SYSTEMS[:2])
def test_compensation_can_be_left_out(system):
    model = make_pipeline(system, M=32).set_params(compensate="passthrough")
    assert model.fit(*select_speakers(range(4))).score(*select_speakers(range(20, 25))) > 0.6


@pytest.mark.slow
def test_the_ubm_and_the_subspace_can_come_from_other_lists():
    model = make_pipeline("dot-scoring", M=32)
    means = model[:2].fit(select_speakers([0, 1])[0])["ubm"].means_.copy()
    model.set_params(ubm=FrozenEstimator(model["ubm"]))
    loadings = model[:3].fit(*select_speakers([2, 3, 4]))["compensate"].loadings_.copy()
    model.set_params(compensate=FrozenEstimator(model["compensate"]))
    assert model.fit(*select_speakers([5, 6, 7])).score(*select_speakers(range(20, 25))) > 0.6
    assert_array_equal(model["ubm"].means_, means)
    assert_array_equal(model["compensate"].loadings_, loadings)


@pytest.mark.slow
@pytest.mark.parametrize("system", SYSTEMS)
def test_workers_and_the_cache_change_nothing(system, tmp_path, monkeypatch):
    clips, languages = CLIPS[SPEAKER_INDICES < 2], LANGUAGES[SPEAKER_INDICES < 2]

    def compute_scores(**options):
        return make_pipeline(system, M=8, **options).fit(clips, languages).decision_function(clips)

    expected = compute_scores()
    assert_allclose(compute_scores(n_jobs=2, memory=tmp_path), expected, atol=1e-4)
    monkeypatch.delattr(Scorer, "accumulate_sums")
    assert_allclose(compute_scores(memory=tmp_path), expected, atol=1e-4)


@needs_data
@pytest.mark.slow
def test_all_real_speech_is_usable_and_compensation_lowers_the_error_on_another_corpus():
    speech, cross_corpus = read_speech_list("languages16"), read_speech_list("cross-corpus")
    model = make_pipeline("dot-scoring", M=128).set_params(speeds=(), telephone=False)
    # Both calls raise a ClipError for an unusable clip.
    train, test = model[:2].fit_transform(speech.path), model[:2].transform(cross_corpus.path)
    compensated = model[2:].fit(train, speech.language).score(test, cross_corpus.language)
    plain = model[3:].fit(train, speech.language).score(test, cross_corpus.language)
    assert compensated > plain + 0.1
