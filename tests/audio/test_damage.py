"""Damaged files: generated ones, and those of faults/."""

import io
import re
from contextlib import suppress

import av
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fishervoice import Clip, UnreadableAudioError
from fishervoice.audio import load
from tests.audio.encoding import (
    RATE,
    compute_correlation,
    encode_signal,
    encode_soundfile,
    make_signal,
    overwrite_bytes,
)
from tests.corpora import DATA, needs_data
from tests.fixtures import QUICK_SETTINGS

FORMATS = [
    ("mp3", "libmp3lame"),
    ("ipod", "aac"),
    ("adts", "aac"),
    ("ogg", "libopus"),
    ("flac", "flac"),
    ("webm", "libopus"),
]


@pytest.fixture(autouse=True)
def assert_no_output(capfd):
    yield
    assert capfd.readouterr() == ("", "")


def overwrite_fraction(content, start, stop, fill=bytes):
    offset = int(start * len(content))
    return overwrite_bytes(content, offset, fill(int(stop * len(content)) - offset))


def test_a_damaged_packet_is_silence():
    content = encode_signal("ipod", "aac")
    with av.open(io.BytesIO(content)) as container:
        packet = list(container.demux())[100]
    samples = load(overwrite_bytes(content, packet.pos, bytes(packet.size)), RATE)
    changed_indices = np.flatnonzero(samples != load(content, RATE))
    assert packet.pts <= changed_indices.min() < changed_indices.max() < packet.pts + 2048
    assert not samples[packet.pts : packet.pts + 1024].any()


@pytest.mark.parametrize("is_framing_damaged", [False, True], ids=["packets", "block"])
@pytest.mark.parametrize(
    ("container", "codec"),
    [
        *[("ipod", "aac"), ("flac", "flac"), ("ogg", "libopus")],
        *[("matroska", "aac"), ("matroska", "flac"), ("webm", "libopus")],
    ],
)
def test_leading_damage_is_silence_and_later_audio_keeps_its_time(
    container, codec, is_framing_damaged
):
    content = damaged = encode_signal(container, codec)
    with av.open(io.BytesIO(content)) as file:
        packets = [p for p in file.demux() if p.size and p.pts * p.time_base < 3]
    if is_framing_damaged or container == "ogg":
        damaged = overwrite_bytes(content, packets[0].pos, bytes(packets[-1].pos - packets[0].pos))
    else:
        for packet in packets:
            offset = content.index(bytes(packet), packet.pos)
            damaged = overwrite_bytes(damaged, offset, b"\xff" * packet.size)
    actual, expected = load(damaged, RATE), load(content, RATE)
    assert len(actual) == pytest.approx(len(expected), abs=0.002 * RATE)
    assert np.abs(actual[RATE // 10 : 2 * RATE]).max() < 0.05
    for start in 7, 12:
        span = load(Clip(damaged, start=start, end=start + 1), RATE)
        assert_allclose(span, actual[start * RATE : (start + 1) * RATE], atol=1e-4)


@pytest.mark.parametrize("fill", [bytes, np.random.default_rng(0).bytes], ids=["zeros", "noise"])
@pytest.mark.parametrize(("container", "codec"), FORMATS)
def test_audio_after_a_damaged_block_is_read(container, codec, fill):
    content = encode_signal(container, codec)
    samples = load(overwrite_fraction(content, 0.4, 0.45, fill), RATE)
    assert 15 < len(samples) / RATE < 16.3
    assert np.abs(samples).max() < 4
    assert np.abs(np.fft.rfft(samples[-RATE:])).argmax() > 2000  # the end of the sweep


@pytest.mark.parametrize(("start", "stop"), [(0.1, 0.9), (0.2, 0.97)])
@pytest.mark.parametrize(("container", "codec"), FORMATS)
def test_a_mostly_undecodable_file_raises_with_the_lost_fraction(container, codec, start, stop):
    content = overwrite_fraction(encode_signal(container, codec), start, stop)
    with pytest.raises(UnreadableAudioError, match="cannot be decoded") as error:
        load(content, RATE)
    assert 65 <= int(re.search(r"(\d+)%", error.value.cause)[1]) <= 96
    assert len(load(Clip(content, end=0.5), RATE)) == RATE / 2


@pytest.mark.parametrize(("container", "codec"), [pair for pair in FORMATS if pair[0] != "ipod"])
def test_a_truncated_file_is_read_to_its_last_packet(container, codec):
    content = encode_signal(container, codec)
    samples = load(content[: len(content) // 3], RATE)
    assert 4 < len(samples) / RATE < 6.5
    assert_allclose(samples[: 4 * RATE], load(content, RATE)[: 4 * RATE], atol=1e-6)


def test_a_short_opus_file_with_a_damaged_page_keeps_its_times():
    content = encode_signal("ogg", "libopus", 5, RATE, 12000)
    samples = load(overwrite_fraction(content, 0.5, 0.51), RATE)
    assert len(samples) == 5 * RATE
    assert not samples[round(2.3 * RATE) : round(2.7 * RATE)].any()


@QUICK_SETTINGS
@given(st.floats(0, 1), st.binary(min_size=1, max_size=8), st.booleans())
def test_any_damage_gives_finite_samples_or_a_clip_error(fraction, noise, is_truncated):
    contents = [encode_signal(*pair, 0.5) for pair in FORMATS]
    containers = "WAV", "RF64", "W64", "NIST", "AIFF", "CAF", "AU"
    contents += [encode_soundfile(make_signal(0.5), name) for name in containers]
    for content in contents:
        offset = int(fraction**3 * (len(content) - 1))  # mostly in the header
        damaged = content[:offset] if is_truncated else overwrite_bytes(content, offset, noise)
        with suppress(UnreadableAudioError):
            assert np.isfinite(load(damaged, 8000)).all()


def load_fault(name, rate=RATE, **span):
    return load(Clip(DATA / "faults" / name, **span), rate)


@needs_data
@pytest.mark.parametrize(
    ("name", "expected_seconds"),
    [
        *[(name, 16) for name in ("mp3-inside.wav", "cut.aac", "joined.opus", "gap.webm")],
        *[("late-audio.mp4", 19), ("leading-damage.m4a", 16)],
        *[("damaged-packet.m4a", 20), ("zeroed-block.mp3", 18.8)],
    ],
)
def test_real_faults_have_their_full_duration(name, expected_seconds):
    assert len(load_fault(name)) / RATE == pytest.approx(expected_seconds, abs=0.3)


@needs_data
@pytest.mark.parametrize("name", ["joined.wav", "unclosed.wav", "tagged.flac"])
def test_real_lossless_faults_give_the_original_samples(name):
    assert_array_equal(load_fault(name), load_fault("speech.wav"))


@needs_data
@pytest.mark.parametrize(
    ("name", "delay"),
    # The WebM file's header understates the encoder's delay by 69 samples.
    [
        *[("second-track.mp4", 0), ("late-audio.mp4", 3), ("gap.webm", 69 / RATE)],
        *[("joined.opus", 0), ("leading-damage.m4a", 0)],
    ],
)
def test_real_spans_are_at_their_true_times(name, delay):
    for start in 8, 12:
        span = load_fault(name, start=start + delay, end=start + delay + 2)
        assert compute_correlation(span, load_fault("speech.wav", start=start, end=start + 2)) > 0.9


@needs_data
def test_the_real_gap_is_silent():
    assert not load_fault("gap.webm", start=2.1, end=5.9).any()


@needs_data
@pytest.mark.parametrize("rate", [44100, RATE])
def test_spans_of_the_real_low_rate_mp3_equal_slices(rate):
    whole = load_fault("low-rate.mp3", rate)
    for start in np.arange(0.37, 15, 1.3):
        span = load_fault("low-rate.mp3", rate, start=start, end=start + 1)
        assert_allclose(span, whole[round(start * rate) : round((start + 1) * rate)], atol=1e-6)
