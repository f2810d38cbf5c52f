"""Identifying an archive, and finding mislabelled clips."""

from copy import copy
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import fishervoice as fv
from fishervoice.audio import sum_durations
from tests.fixtures import count_decodings, get_sample_files

NOISE = np.random.default_rng(0).normal(size=16000), 8000


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_unusable_clips_fill_the_error_column_and_stop_nothing(verifier, n_jobs):
    paths = list(get_sample_files()[0][::8])
    clips = [
        paths[0],
        "missing.wav",
        NOISE,
        paths[1],
        b"not audio",
        (np.zeros(800), 8000),
        paths[2],
    ]
    with count_decodings() as read:
        table = copy(verifier).set_params(n_jobs=n_jobs).identify_clips(clips)
    assert read.call_count == 6
    assert list(pd.DataFrame(table)) == [
        "clip",
        "language",
        "probability",
        "speech_duration",
        "error",
    ]
    assert all(actual is clip for actual, clip in zip(table["clip"], clips, strict=True))
    usable = np.array([error is None for error in table["error"]])
    assert np.flatnonzero(usable).tolist() == [0, 3, 6]
    assert table["language"][usable].tolist() == verifier.predict(paths).tolist()
    assert set(table["language"][~usable]) == {None}
    np.testing.assert_allclose(table["probability"][usable], verifier.predict_proba(paths).max(1))
    assert table["speech_duration"][usable].min() > 1
    assert table["speech_duration"][2] == 0
    assert "no speech" in table["error"][2]


def test_no_clips_and_only_unusable_clips(verifier):
    assert len(pd.DataFrame(verifier.identify_clips([]))) == 0
    assert verifier.identify_clips([NOISE])["language"].tolist() == [None]


def test_the_unknown_label_has_a_probability(verifier, make_speech):
    open_set = copy(verifier).set_params(unknown_label="other", unknown_prior=0.9)
    clips = [NOISE, (make_speech("fi", 3), 8000)]
    table = open_set.identify_clips(clips, candidates=["en"])
    assert table["language"].tolist() == ["other", "other"]
    expected = 1 - open_set.predict_proba(clips, candidates=["en"]).sum(axis=1)
    np.testing.assert_allclose(table["probability"], expected)


def test_a_long_clip_is_scored_on_windows_from_all_its_speech(verifier, make_speech):
    clip = np.concatenate([make_speech("en", 35), make_speech("de", 145)]), 8000
    original = fv.MFCCFeaturizer.transform_waveform
    with mock.patch.object(
        fv.MFCCFeaturizer, "transform_waveform", autospec=True, side_effect=original
    ) as transform:
        table = verifier.identify_clips([clip])
    assert sum_durations(transform.call_args.args[3]) == pytest.approx(30, abs=0.01)
    assert table["language"][0] == "de"
    assert table["speech_duration"][0] > 150
    whole = verifier.identify_clips([clip], max_speech_duration=None)
    assert whole["probability"][0] == pytest.approx(verifier.predict_proba([clip]).max())


def test_flipped_labels_are_ranked_first(draw_vectors):
    data = draw_vectors([100] * 4, lead=6, per_speaker=5)
    flipped = np.arange(3, 400, 20)
    labels = data.y.copy()
    labels[flipped] = (labels[flipped] + 1) % 4
    estimator = fv.NearestTemplateClassifier()
    table = fv.find_label_issues(estimator, data.X, labels, groups=data.groups)
    assert list(pd.DataFrame(table)) == ["index", "label", "predicted_label", "probability"]
    assert set(table["index"][:20]) == set(flipped)
    np.testing.assert_array_equal(table["label"], labels[table["index"]])
    np.testing.assert_array_equal(table["predicted_label"][:20], data.y[table["index"][:20]])
    assert (np.diff(table["probability"]) <= 0).all()
    assert not hasattr(estimator, "classes_")


def test_a_label_with_one_clip_is_ranked_first(draw_vectors):
    data = draw_vectors([40] * 3, lead=6)
    data.y[50] = 7
    table = fv.find_label_issues(fv.NearestTemplateClassifier(), data.X, data.y)
    assert [column[0] for column in table.values()] == [50, 7, 1, 1]


def test_label_issues_of_clips_with_a_verifier(sample):
    labels = sample.train.y.copy()
    labels[5] = "fi"
    verifier = fv.make_verifier(M=16).set_params(estimator__max_rows=0)
    table = fv.find_label_issues(verifier, sample.train.X, labels, groups=sample.train.groups)
    assert 5 in table["index"][:3]
