"""Sample rates, bit depths, levels, channels and spans."""

import numpy as np
import pytest
import soxr
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fishervoice import Clip, UnreadableAudioError, make_pipeline
from fishervoice.audio import as_source, load, read_waveforms, resample
from fishervoice.audio.decoding import _decoder
from tests.fixtures import (
    QUICK_SETTINGS,
    RATE,
    cosine_similarity,
    get_sample_files,
    get_small_model,
    load_speech,
)


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100, 96000, 44100.5])
def test_features_do_not_depend_on_the_sample_rate(rate):
    assert (
        cosine_similarity((soxr.resample(load_speech(), RATE, rate), rate), (load_speech(), RATE))
        > 0.99
    )


@pytest.mark.parametrize(
    ("gain", "offset"), [(1e-3, 0), (1e-15, 0), (32768, 0), (1e20, 0), (1, 0.3), (0.003, -0.5)]
)
def test_features_do_not_depend_on_gain_or_dc_offset(gain, offset):
    assert cosine_similarity((load_speech() * gain + offset, RATE), (load_speech(), RATE)) > 0.99


@pytest.mark.parametrize("rate", [6000, 16000, 44100, 44100.5])
@pytest.mark.parametrize("offset", [0.001, -0.5])
def test_resampling_equals_soxr_but_a_dc_offset_adds_no_transient(rate, offset):
    samples = np.random.default_rng(0).normal(0, 0.1, 9001).astype(np.float32)
    expected = resample(samples, rate, 8000)
    assert_allclose(expected[200:-200], soxr.resample(samples, rate, 8000)[200:-200], atol=1e-5)
    for actual in resample(samples + offset, rate, 8000), load((samples + offset, rate), 8000):
        assert_allclose(actual, expected + offset, atol=1e-6)


@pytest.mark.parametrize("offset", [0.001, 0.1, -0.4])
@pytest.mark.parametrize("silence", [(0, 0), (0, 200), (380, 220), (8000, 8000)], ids=str)
def test_a_dc_offset_changes_no_frame_next_to_digital_silence(offset, silence):
    samples = np.pad(load_speech()[8000:30000], silence)
    expected, actual = get_small_model()["mfcc"].transform(
        [(samples, RATE), (samples + offset, RATE)]
    )
    assert_allclose(actual, expected, atol=0.02)


def test_long_digital_silence_is_ignored():
    padded = np.concatenate([np.zeros(60 * RATE), load_speech(), np.zeros(60 * RATE)])
    assert cosine_similarity((padded, RATE), (load_speech(), RATE)) > 0.95


def test_integer_samples_are_scaled_by_their_type():
    integers = (load_speech() * 32768).astype(np.int64)
    for samples in (
        integers.astype(np.int16),
        integers.astype(">i2"),
        (integers << 16).astype(np.int32),
        (integers + 32768).astype(np.uint16),
        integers.tolist(),
    ):
        assert_array_equal(load((samples, RATE), RATE), load_speech())
    assert_allclose(
        load(((integers // 256 + 128).astype(np.uint8), RATE), RATE), load_speech(), atol=0.008
    )
    assert cosine_similarity((integers.astype(np.int32), RATE), (load_speech(), RATE)) > 0.99


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("gains", [(1,), (1, 1), (0, 1), (1, -1), (-0.9, 1), (0, 1, -1, 0, 0.5, 0)])
def test_channels_first_or_last_silent_or_cancelling(axis, gains):
    channels = np.stack([gain * load_speech() for gain in gains], axis)
    assert cosine_similarity((channels, RATE), (load_speech(), RATE)) > 0.999


def test_a_channel_is_selected_by_index():
    sides = np.column_stack([load_speech(0)[:30000], load_speech(1)[:30000]])
    for channel in 0, 1:
        assert_array_equal(load(Clip((sides, RATE), channel=channel), RATE), sides[:, channel])
    assert_allclose(load((sides, RATE), RATE), sides.mean(axis=1), atol=1e-7)
    with pytest.raises(UnreadableAudioError, match="no channel 2"):
        load(Clip((sides, RATE), channel=2), RATE)


@pytest.mark.parametrize(("channel", "expected_channels"), [(None, [0, 1, 2]), (1, [1])])
def test_split_channels_equal_the_selected_channels(channel, expected_channels):
    source = as_source((np.random.default_rng(0).normal(size=(RATE, 3)), RATE), None)
    clip = Clip(source, channel=channel, start=0.25)
    rates = [8000, RATE]
    for rate, actual in zip(rates, read_waveforms(clip, rates, split_channels=True), strict=True):
        expected = [load(Clip(source, channel=i, start=0.25), rate) for i in expected_channels]
        assert_array_equal(actual.T, expected)


@QUICK_SETTINGS
@given(st.integers(0, 7999), st.integers(1, 9000), st.integers(0, 1), st.integers(200, 20000))
def test_a_span_is_a_slice_whatever_the_block_size(start, length, channel, block_size):
    samples = np.random.default_rng(0).normal(size=(8000, 2)).astype(np.float32)
    clip = Clip((samples, 8000), channel=channel, start=start / 8000, end=(start + length) / 8000)
    expected = samples[start : start + length, channel]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_decoder, "BLOCK_SIZE", block_size)
        assert_array_equal(load(clip, 8000), expected)
        for rate in 6000, 11025:
            whole = resample(samples[:, channel], 8000, rate)
            expected = whole[round(clip.start * rate) : round(clip.end * rate)]
            assert_allclose(load(clip, rate), expected, atol=1e-5)


def test_span_times_that_overflow_a_sample_index():
    assert_array_equal(load(Clip((load_speech(), RATE), end=1e308), RATE), load_speech())
    with pytest.raises(UnreadableAudioError, match="no samples in that span"):
        load(Clip((load_speech(), RATE), start=1e308), 8000)


@pytest.mark.parametrize(
    "span", [{"start": -1}, {"start": 2, "end": 1}, {"end": np.nan}, {"channel": 0.5}]
)
def test_an_invalid_span_or_channel_raises(span):
    with pytest.raises((TypeError, ValueError), match=list(span)[-1]):
        Clip("call.wav", **span)


@pytest.mark.parametrize(
    ("published", "file_rate"), [(None, 8000), (None, 16000), ("clean", 8000)], ids=str
)
def test_the_rate_of_one_language_is_not_learned(published, file_rate):
    """German training clips are band-limited to 4 kHz; scores must not depend on bandwidth."""

    def limit_bandwidth(samples):
        return soxr.resample(soxr.resample(samples, RATE, 8000, "VHQ"), 8000, file_rate), file_rate

    paths, languages, _ = get_sample_files()
    wide = [(load(path, RATE)[:24000], RATE) for path in paths[::2]]
    mixed = [
        limit_bandwidth(c[0]) if y == "de" else c for c, y in zip(wide, languages[::2], strict=True)
    ]
    model = make_pipeline(published=published, M=8).fit(mixed, languages[::2])
    assert model["mfcc"].analysis_rate_ == 8000
    scores = [
        model.decision_function([clip])
        for clip in ((load_speech(7), RATE), limit_bandwidth(load_speech(7)))
    ]
    assert_allclose(*scores, atol=0.05 * np.ptp(scores[0]))
