"""Live audio."""

import io
import pickle
from unittest import mock

import numpy as np
import pytest
import soundfile

import fishervoice as fv
from fishervoice.segmentation import _stream
from tests.fixtures import get_sample_arrays


def test_a_stream_agrees_with_llr_for_any_chunk_lengths(verifier, make_speech):
    samples = make_speech("fi", 25)
    stream = verifier.stream(8000)
    assert not stream.llr().any()
    early = stream.push(samples[:30000]).push([]).llr()
    np.testing.assert_allclose(early, verifier.llr([(samples[:30000], 8000)])[0], atol=1e-4)
    for chunk in np.array_split(samples[30000:], 37):
        stream.push(chunk)
    np.testing.assert_array_equal(stream.llr(), verifier.stream(8000).push(samples).llr())
    assert (stream.seconds, verifier.classes_[stream.llr().argmax()]) == (25, "fi")


def test_silence_and_ringing_do_not_count(verifier, make_speech):
    ringing = np.sin(np.arange(160000) / 3) * (np.arange(160000) % 16000 < 8000)
    stream = verifier.stream(8000).push(np.zeros(80000))
    assert not stream.llr().any()
    assert not stream.push(ringing).llr().any()
    assert (stream.predict(), stream.predict_proba().tolist()) == (None, [0.25] * 4)
    alone = verifier.stream(8000).push(make_speech("es", 8)).llr()
    np.testing.assert_allclose(stream.push(make_speech("es", 8)).llr(), alone, rtol=0.1)
    assert stream.predict() == "es"


def test_a_long_pause_changes_nothing(verifier, make_speech):
    speech = make_speech("de", 8)
    pause = np.random.default_rng(0).normal(0, speech.std() * 10**-2.5, 120 * 8000)
    clip = np.concatenate([speech[:32000], pause, speech[32000:]]).astype(np.float32), 8000
    stream = verifier.stream(8000).push(clip[0])
    np.testing.assert_allclose(stream.llr(), verifier.llr([clip])[0], atol=0.05)
    np.testing.assert_allclose(stream.predict_proba(), verifier.predict_proba([clip])[0], atol=0.01)
    assert stream.predict() == "de"


def test_a_streams_work_does_not_grow(verifier, make_speech):
    stream = verifier.stream(8000).push(make_speech("de", 125))
    with mock.patch.object(_stream, "wrap_speech", wraps=_stream.wrap_speech) as wrap:
        stream.llr()
        stream.predict()
    assert 0 < sum(len(call.args[0][0]) for call in wrap.call_args_list) <= 15 * 8000


def test_queries_score_no_waveform_twice_and_change_no_result(verifier, make_speech):
    samples = np.append(make_speech("de", 14), np.zeros(10 * 8000))
    stream = verifier.stream(8000)
    with mock.patch.object(_stream, "wrap_speech", wraps=_stream.wrap_speech) as wrap:
        call_counts = []
        for chunk in np.split(samples, 24):
            stream.push(chunk).llr()
            call_counts.append(wrap.call_count)
    lengths = [len(call.args[0][0]) for call in wrap.call_args_list]
    assert lengths.count(10 * 8000) == 1
    assert call_counts[15] == call_counts[-1]
    np.testing.assert_array_equal(stream.llr(), verifier.stream(8000).push(samples).llr())


@pytest.mark.parametrize(("encoding", "subtype"), [("mulaw", "ULAW"), ("alaw", "ALAW")])
def test_telephone_packets(verifier, make_speech, encoding, subtype):
    file = io.BytesIO()
    soundfile.write(file, make_speech("es", 6), 8000, subtype, format="WAV")
    payload, stream = file.getvalue()[-48000:], verifier.stream(encoding=encoding)
    for start in range(0, len(payload), 160):
        stream.push(payload[start : start + 160])
    np.testing.assert_allclose(stream.llr(), verifier.llr([file])[0], atol=1e-4)


def test_bad_chunks_raise_and_change_nothing(verifier, make_speech):
    with pytest.raises(ValueError, match="sample_rate"):
        verifier.stream()
    stream = verifier.stream(8000).push(make_speech("en", 2))
    for chunk, message in (b"\xff" * 160, "mulaw"), ([0.1, np.nan], "NaN"), ("a.wav", "not audio"):
        with pytest.raises(ValueError, match=message):
            stream.push(chunk)
    for chunk, message in [
        ((np.ones(160), 8000), "only samples"),
        (np.ones((160, 2)), "has 1 channel"),
    ]:
        with pytest.raises(ValueError, match=message):
            stream.push(chunk)
    assert stream.seconds == 2
    with pytest.raises(ValueError, match="takes bytes"):
        verifier.stream(encoding="mulaw").push(np.zeros(160))


def test_a_stream_writes_nothing_to_the_cache(make_speech, tmp_path):
    verifier = fv.make_verifier(M=4, memory=tmp_path).fit(*get_sample_arrays())
    before = sorted(tmp_path.rglob("*"))
    assert verifier.stream(8000).push(make_speech("en", 12)).llr().any()
    assert sorted(tmp_path.rglob("*")) == before


NOISE = np.random.default_rng(0).normal(0, 0.01, 96000)
TONE = 0.2 * np.sin(np.arange(96000) / 3)


@pytest.mark.parametrize("sound", [NOISE, TONE], ids=["noise", "tone"])
def test_a_stream_of_other_sound_has_no_evidence(verifier, sound):
    stream = verifier.stream(8000).push(sound[:80000])
    assert not any(stream.push(chunk).llr().any() for chunk in np.split(sound[80000:], 10))


@pytest.mark.parametrize(("sound", "seconds"), [(TONE, 2), (TONE, 4.5), (NOISE, 9)])
def test_speech_is_scored_after_ringing_or_noise(verifier, make_speech, sound, seconds):
    stream = verifier.stream(8000).push(sound[: int(seconds * 8000)]).push(make_speech("fi", 5))
    assert stream.llr()[verifier.classes_ == "fi"] > 3


def test_stereo_gives_the_same_for_any_chunk_lengths(verifier, make_speech):
    samples, stream = make_speech("es", 6).reshape(2, -1).T, verifier.stream(8000)
    for chunk in np.split(samples, [1, *range(160, len(samples), 160)]):
        stream.push(chunk)
    assert stream.seconds == 3
    np.testing.assert_array_equal(stream.llr(), verifier.stream(8000).push(samples).llr())


@pytest.mark.parametrize("shape", [(1, 3), (1, 64), (1, 160), (2, 64), (2, 8000)])
def test_a_transposed_chunk_raises_at_any_length(verifier, shape):
    with pytest.raises(ValueError, match="transpose"):
        verifier.stream(8000).push(np.ones(shape))


def test_a_stream_outlives_a_refit_and_a_pickle(make_speech):
    X, y, groups = get_sample_arrays()
    verifier = fv.make_verifier(M=4, sample_rate=8000).fit(X, y, groups)
    stream = verifier.stream().push(make_speech("en", 3))
    expected = pickle.loads(pickle.dumps(stream)).llr()
    verifier.fit(X[:12], y[:12], groups[:12])
    np.testing.assert_array_equal(stream.llr(), expected)


def test_trailing_silence_does_not_change_a_long_stream(verifier, make_speech):
    stream = verifier.stream(8000).push(make_speech("de", 12)).push(np.zeros(4000))
    expected = stream.llr()
    np.testing.assert_allclose(stream.push(np.zeros(80000)).llr(), expected, atol=0.05)


def push_packets(stream, samples, **options):
    """Push 20 ms packets, and return the result of `decide` after each."""
    return [stream.push(chunk).decide(**options) for chunk in samples.reshape(-1, 160)]


def test_speech_duration_counts_only_speech(verifier, make_speech):
    stream = verifier.stream(8000)
    assert stream.speech_duration == stream.push(TONE).speech_duration == 0
    samples = make_speech("de", 15)
    expected = verifier.identify_clips([(samples, 8000)])["speech_duration"][0]
    assert stream.push(samples).speech_duration == pytest.approx(expected, abs=0.3)


def test_decide_waits_for_speech_and_then_keeps_its_label_without_scoring(verifier, make_speech):
    stream, samples = verifier.stream(8000), make_speech("fi", 40)
    with mock.patch.object(_stream, "wrap_speech", wraps=_stream.wrap_speech) as wrap:
        assert set(push_packets(stream, TONE[:16000])) == {None}
        decisions = push_packets(stream, samples)
    first = decisions.index("fi")
    assert decisions == [None] * first + ["fi"] * (len(decisions) - first)
    assert 25 < first < 350
    assert wrap.call_count <= 6
    expected = verifier.stream(8000).push(TONE[:16000]).push(samples).llr()
    np.testing.assert_array_equal(stream.llr(), expected)


def test_decide_stops_at_max_speech_duration(verifier, make_speech):
    stream, options = verifier.stream(8000), {"min_probability": 1, "max_speech_duration": 2.5}
    for chunk in make_speech("es", 4).reshape(-1, 160):
        if label := stream.push(chunk).decide(**options):
            break
    assert (label, stream.speech_duration) == ("es", pytest.approx(2.5, abs=0.1))
    assert stream.decide(1, max_speech_duration=None) is None


def test_decide_gives_the_unknown_label(verifier, make_speech):
    router = verifier.select_languages(["de", "en"], unknown_label="other")
    assert push_packets(router.stream(8000), make_speech("fi", 8))[-1] == "other"


def test_decide_tests_a_short_answer_in_the_pause_after_it(verifier, make_speech):
    stream = verifier.stream(8000).push(make_speech("de", 1)[:5600]).push(np.zeros(4000))
    assert stream.speech_duration < 1
    with mock.patch.object(_stream, "is_settled", lambda probability, *_: probability > 0):
        assert stream.decide() == stream.predict() is not None


@pytest.mark.parametrize("options", [{"min_probability": 95}, {"max_speech_duration": 0}])
def test_decide_checks_its_arguments(verifier, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        verifier.stream(8000).decide(**options)


@pytest.mark.parametrize("channel", [0, 1])
def test_interleaved_packets_may_end_between_channels(verifier, make_speech, channel):
    samples = np.column_stack([make_speech("es", 4), make_speech("fi", 4)])
    soundfile.write(file := io.BytesIO(), samples, 8000, "ULAW", format="RAW")
    payload = file.getvalue()
    stream = verifier.stream(encoding="mulaw", n_channels=2, channel=channel)
    for start in range(0, len(payload), 333):
        stream.push(payload[start : start + 333])
    assert (stream.seconds, stream.predict()) == (4, ["es", "fi"][channel])
    mono = verifier.stream(encoding="mulaw").push(payload[channel::2])
    np.testing.assert_array_equal(stream.llr(), mono.llr())
    for chunk in samples, samples.ravel():
        stream = verifier.stream(8000, n_channels=2, channel=channel).push(chunk)
        assert stream.predict() == mono.predict()


@pytest.mark.parametrize(
    "options", [{"channel": 0}, {"channel": 2, "n_channels": 2}, {"n_channels": 0}], ids=str
)
def test_invalid_channels_raise(verifier, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        verifier.stream(8000, **options)
