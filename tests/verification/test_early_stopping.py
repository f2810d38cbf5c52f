"""`identify_clips` on long recordings, and on audio that is not searched for speech."""

from copy import deepcopy
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fishervoice as fv
from fishervoice.audio import sum_durations
from fishervoice.calibration import ClipScores, DecisionRule
from fishervoice.execution import _loader
from fishervoice.verification._early_stopping import pool_until_settled
from tests.fixtures import get_small_verifier


class IdentityBackEnd:
    def transform(self, scores, durations, select):
        return scores["rows"]

    def get_selections(self):
        return []


def pool_rows(*rows, priors=(1 / 3, 1 / 3, 1 / 3, 0)):
    """Return the label, its probability and the number of windows read."""
    rule = DecisionRule(np.array(priors), np.array(list("abc")))
    windows = iter([ClipScores({"rows": np.array([[*row, 0.0]])}, np.full(1, 3)) for row in rows])
    labels, probabilities = rule.predict_labels(
        pool_until_settled(IdentityBackEnd(), rule, windows)
    )
    return labels.item(), probabilities.item(), len(rows) - len(list(windows))


def test_two_certain_windows_that_agree_suffice():
    assert pool_rows(*[[20, 0, 0]] * 10) == ("a", pytest.approx(1, abs=0.002), 2)


def test_uncertain_windows_are_all_read():
    # Ten windows of 3 s have a total weight of 10 * (3 + 3) / (30 + 3).
    odds = np.exp(60 / 33)
    assert pool_rows(*[[1, 0, 0]] * 10) == ("a", pytest.approx(odds / (odds + 2), abs=0.01), 10)


def test_an_extreme_window_does_not_outweigh_the_majority():
    label, _, count = pool_rows([-200, 0, -50], *[[0, -9, -6]] * 9)
    assert label == "a"
    assert 2 < count < 10


def test_an_impossible_language_does_not_hide_the_evidence_for_candidates():
    assert pool_rows(*[[-40, -50, 0]] * 10, priors=(0.5, 0.5, 0, 0))[::2] == ("a", 2)


def identify_clip(verifier, samples, **options):
    """Return the clip's row, and the durations of speech that its features were computed for."""
    original = fv.MFCCFeaturizer.transform_waveform
    with mock.patch.object(
        fv.MFCCFeaturizer, "transform_waveform", autospec=True, side_effect=original
    ) as transform:
        table = verifier.identify_clips([(samples, 8000)], **options)
    durations = [sum_durations(call.args[3]) for call in transform.call_args_list]
    return {name: column.item() for name, column in table.items()}, durations


def test_a_recording_of_one_language_stops_early(verifier, make_speech):
    samples = make_speech("fi", 60)
    row, durations = identify_clip(verifier, samples)
    assert row["language"] == "fi"
    assert 2 <= len(durations) <= 3
    assert_allclose(durations, 5, atol=0.01)
    assert row["speech_duration"] > 50
    streamed = verifier.stream(8000).push(samples).predict_proba().max()
    assert row["probability"] == pytest.approx(streamed, abs=0.05)


def test_a_recording_that_opens_in_another_language_gets_its_main_one(verifier, make_speech):
    samples = np.concatenate([make_speech("en", 35), make_speech("de", 65)])
    row, durations = identify_clip(verifier, samples)
    assert row["language"] == "de"
    assert 2 < len(durations) <= 6
    assert sum(identify_clip(verifier, samples, max_speech_duration=8)[1]) == pytest.approx(8, 0.01)


@pytest.mark.parametrize(("duration", "options"), [(28, {}), (45, {"max_speech_duration": None})])
def test_speech_within_the_maximum_is_scored_whole(verifier, make_speech, duration, options):
    samples = make_speech("es", duration)
    row, durations = identify_clip(verifier, samples, top_k=2, **options)
    assert durations == [pytest.approx(row["speech_duration"])]
    expected = np.sort(verifier.predict_proba([(samples, 8000)])[0])[[-1, -2]]
    assert_allclose([row["probability"], row["probability_2"]], expected)


@pytest.fixture(scope="module")
def whole_clip_verifier():
    verifier = deepcopy(get_small_verifier())
    verifier.estimators_["estimator"]["mfcc"].detect_speech = False
    with pytest.raises(fv.NoSpeechError):  # it was calibrated on durations of speech
        verifier.predict([(np.random.default_rng(0).normal(size=32000), 8000)])
    verifier.back_end_.set_params(calibrated=True)  # as a pretrained verifier's is
    return verifier


def test_without_detection_a_clip_is_scored_whole_with_its_duration(whole_clip_verifier):
    noise = np.random.default_rng(0).normal(size=32000)
    with mock.patch.object(fv.VoiceActivityDetector, "detect_speech") as detect:
        row, durations = identify_clip(whole_clip_verifier, noise)
        probabilities = whole_clip_verifier.predict_proba([(noise, 8000)])
    assert not detect.called
    assert (row["speech_duration"], row["error"], durations) == (4, "", [4])
    assert row["probability"] == pytest.approx(probabilities.max())
    assert "silent" in identify_clip(whole_clip_verifier, noise * 0)[0]["error"]


@pytest.mark.parametrize("head_duration", [5, 600])
def test_without_detection_windows_span_the_clip(whole_clip_verifier, head_duration, monkeypatch):
    monkeypatch.setattr(_loader, "_HEAD_DURATION", head_duration)
    noise = np.random.default_rng(0).normal(size=40 * 8000)
    noise[: 20 * 8000] = 0
    row, durations = identify_clip(whole_clip_verifier, noise)
    assert (row["speech_duration"], row["error"]) == (40, "")
    assert_allclose(durations, 5, atol=0.01)
    assert "silent" in identify_clip(whole_clip_verifier, noise * 0)[0]["error"]
