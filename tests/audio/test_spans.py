"""Spans of compressed files: their samples, their times and their cost."""

import io
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fishervoice import Clip, UnreadableAudioError
from fishervoice.audio import as_source, load
from fishervoice.audio.decoding import _byte_range, _frames
from tests.audio.encoding import (
    RATE,
    encode_ffmpeg,
    encode_packets,
    encode_signal,
    encode_soundfile,
    make_signal,
)

SIGNAL = make_signal()
ENCODERS = {
    "MP3": lambda: encode_signal("mp3", "libmp3lame"),
    "MP3 at 8 kbit/s": lambda: encode_signal("mp3", "libmp3lame", 16, 22050, 8000),
    "MP3 in WAV": lambda: encode_signal("wav", "libmp3lame"),
    "M4A": lambda: encode_signal("ipod", "aac"),
    "AAC": lambda: encode_signal("adts", "aac"),
    "AAC in Matroska": lambda: encode_signal("matroska", "aac", 16, 11025),
    "WebM": lambda: encode_signal("webm", "libopus"),
    "WebM in speech mode": lambda: encode_signal("webm", "libopus", 16, 8000, 8000),
    "WebM with jitter": lambda: encode_ffmpeg(
        SIGNAL, "webm", "libopus", map_time=lambda time: time + 0.001 * np.sin(1000 * time) ** 2
    ),
    "Opus": lambda: encode_signal("ogg", "libopus"),
    "Vorbis": lambda: encode_soundfile(SIGNAL, "OGG"),
    "FLAC": lambda: encode_soundfile(SIGNAL, "FLAC"),
    "FLAC in Ogg": lambda: encode_signal("ogg", "flac"),
    "GSM": lambda: encode_soundfile(SIGNAL, "WAV", "GSM610", 11025),
    "ADPCM": lambda: encode_soundfile(SIGNAL, "WAV", "IMA_ADPCM"),
    "NMS ADPCM": lambda: encode_soundfile(SIGNAL, "WAV", "NMS_ADPCM_32"),
    "chained Opus": lambda: 4 * encode_signal("ogg", "libopus", 4),
    "concatenated MP3": lambda: 4 * encode_signal("mp3", "libmp3lame", 4),
    "concatenated WebM": lambda: 2 * encode_signal("webm", "libopus", 8),
    "concatenated MPEG-TS": lambda: 2 * encode_signal("mpegts", "aac", 8),
}


def assert_span_is_slice(source, whole, start, end, rate=RATE):
    expected = whole[round(start * rate) : round(end * rate)]
    assert_allclose(load(Clip(source, start=start, end=end), rate), expected, atol=1e-4)


@pytest.mark.parametrize("name", ENCODERS)
def test_a_span_equals_that_slice_of_the_whole_in_any_order(name):
    content = ENCODERS[name]()
    whole = load(content, 8000)
    for start, end in (14.3, 15), (11.0371, 12.5), (0.5, 1), (15.5, 1e9), (12.6, 12.7):
        assert_span_is_slice(content, whole, start, end, 8000)
    for start in 60, 1e308:
        with pytest.raises(UnreadableAudioError, match="no samples in that span"):
            load(Clip(content, start=start), 8000)


@cache
def encode_long_file(name):
    """Return four minutes of audio."""
    if name == "GSM":
        short = encode_soundfile(make_signal(4, 8000), "WAV", "GSM610", 8000)
        return short + 59 * short[short.index(b"data") + 8 :]
    if name == "chained Opus":
        return 60 * encode_signal("ogg", "libopus", 4)
    if name == "FLAC":
        return encode_soundfile(np.tile(make_signal(4, 8000), 60), "FLAC", rate=8000)
    container, codec = {"MP3": ("mp3", "libmp3lame"), "AAC": ("adts", "aac")}[name]
    return 60 * encode_signal(container, codec, 4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["GSM", "MP3", "AAC", "FLAC", "chained Opus"])
def test_many_shuffled_spans_decode_and_read_a_file_few_times(name, monkeypatch):
    content = encode_long_file(name)
    frame_counts, byte_counts = [], []
    append_frames, read = _frames.FrameBuffer.append_frames, _byte_range.ByteRange.read

    def count_frames(buffer, frames):
        frame_counts[-1] += len(frames)
        return append_frames(buffer, frames)

    def count_bytes(file, byte_count):
        byte_counts[-1] += len(block := read(file, min(byte_count, 2048)))
        return block

    monkeypatch.setattr(_frames.FrameBuffer, "append_frames", count_frames)
    monkeypatch.setattr(_byte_range.ByteRange, "read", count_bytes)
    starts = np.random.default_rng(0).permutation(range(0, 240, 6))
    for clips in [content], [Clip(content, start=start, end=start + 6) for start in starts]:
        frame_counts.append(0)
        byte_counts.append(0)
        for clip in clips:
            load(pickle.loads(pickle.dumps(clip)), 8000)
    # Starting from the beginning for each span would give 20.
    assert frame_counts[1] / frame_counts[0] < (3 if name == "chained Opus" else 1.4)
    assert byte_counts[1] / byte_counts[0] < (15 if name == "FLAC" else 7)


def test_spans_do_not_depend_on_order_or_threads():
    source = as_source(encode_signal("adts", "aac"), None)
    clips = [Clip(source, start=start, end=start + 0.5) for start in np.linspace(10, 15, 12)]
    expected = [load(clip, RATE) for clip in clips]
    with ThreadPoolExecutor(4) as executor:
        actual = list(executor.map(load, clips[::-1], [RATE] * len(clips)))
    assert_array_equal(actual[::-1], expected)
    assert_array_equal(load(pickle.loads(pickle.dumps(clips[0])), RATE), expected[0])


def test_spans_of_an_m4a_file_parse_its_index_once(monkeypatch):
    content = encode_ffmpeg(SIGNAL[::-1].copy(), "ipod", "aac")
    whole = load(content, RATE)
    for start in 14, 0, 1:
        assert_span_is_slice(content, whole, start, start + 1)
    monkeypatch.setattr("fishervoice.audio.decoding._demux._open_container", None)
    for start in 11, 15, 12:
        assert_span_is_slice(content, whole, start, start + 1)


def test_a_rewritten_file_does_not_use_the_old_seek_index(tmp_path):
    path = tmp_path / "clip"
    contents = [encode_signal("mp3", "libmp3lame", 16, RATE, rate) for rate in (32000, 24000)]
    for content in contents:
        path.write_bytes(content.ljust(len(contents[0]), b"\0"))
        os.utime(path, (0, 0))
        assert_span_is_slice(path, load(path, RATE), 12, 13)


@pytest.mark.parametrize(
    ("container", "codec"), [("webm", "libopus"), ("matroska", "aac"), ("ipod", "aac")]
)
def test_missing_packets_are_silence_and_later_audio_keeps_its_time(container, codec):
    def drop_packets(time):
        return None if 2 < time < 6 or 11 < time < 12 or 8 <= time < 8.02 else time

    content = encode_ffmpeg(SIGNAL, container, codec, map_time=drop_packets)
    whole, intact = load(content, RATE), load(encode_signal(container, codec), RATE)
    assert len(whole) == len(intact)
    assert not whole[round(2.2 * RATE) : round(5.8 * RATE)].any()
    assert_allclose(whole[9 * RATE : 10 * RATE], intact[9 * RATE : 10 * RATE], atol=0.01)
    for start, end in (3, 4), (5, 7), (11.3, 11.6), (11.5, 12.5), (12.5, 13), (14, 15):
        assert_span_is_slice(content, whole, start, end)


def test_a_span_inside_a_pause_of_an_ogg_file_is_silence():
    content = encode_ffmpeg(SIGNAL, "ogg", "libopus", map_time=lambda t: t + 60 * (t > 5))
    assert_array_equal(load(Clip(content, start=30, end=31), RATE), np.zeros(RATE))


@pytest.mark.parametrize("start_time", [500, 200_000])
def test_a_capture_of_a_running_vorbis_stream_starts_at_zero(start_time):
    content, file = encode_soundfile(SIGNAL, "OGG"), io.BytesIO()
    with av.open(io.BytesIO(content)) as source, av.open(file, "w", "ogg") as output:
        stream = output.add_stream_from_template(source.streams[0])
        for packet in source.demux():
            if packet.size:
                packet.pts = packet.dts = packet.pts + start_time * RATE
                packet.stream = stream
                output.mux(packet)
    whole = load(file.getvalue(), RATE)
    assert len(whole) == pytest.approx(len(SIGNAL), abs=512)
    assert_allclose(whole[: len(SIGNAL)], load(content, RATE), atol=1e-6)
    assert_span_is_slice(file.getvalue(), whole, 12, 13)


def test_audio_that_starts_after_the_video_keeps_its_time():
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as output:
        video = output.add_stream("mpeg4", 1, width=16, height=16)
        packets = encode_packets(output, SIGNAL, "alac")
        for packet in packets:
            packet.pts = packet.dts = packet.pts + 3 * RATE
        output.mux([*video.encode(av.VideoFrame(16, 16)), *video.encode(None), *packets])
    expected = np.concatenate([np.zeros(3 * RATE), SIGNAL])
    assert_array_equal(load(file.getvalue(), RATE), expected)
    for start, end in (1, 4), (15, 17):
        assert_span_is_slice(file.getvalue(), expected, start, end)


@pytest.mark.parametrize(
    "map_time",
    [
        lambda time: time + 36000,
        lambda time: time + 36000 * (time > 5),
        lambda time: time + 0.004 * np.sin(1000 * time) * (time > 1),
        lambda time: min(time, 5),
    ],
    ids=["late start", "ten-hour jump", "jitter", "stalled clock"],
)
def test_wrong_timestamps_add_and_drop_no_samples(map_time):
    content = encode_ffmpeg(SIGNAL, "matroska", "aac", map_time=map_time)
    assert_array_equal(load(content, RATE), load(encode_signal("matroska", "aac"), RATE))


def test_a_span_after_an_ignored_jump_equals_that_slice():
    content = encode_ffmpeg(SIGNAL, "webm", "libopus", map_time=lambda t: t + 36000 * (t > 5))
    assert_span_is_slice(content, load(content, RATE), 12, 13)


def test_hours_of_gaps_among_seconds_of_audio_raise():
    content = encode_ffmpeg(make_signal(1), "matroska", "aac", map_time=lambda t: max(0, t) * 15000)
    with pytest.raises(UnreadableAudioError, match=r"\d+ s of gaps among 0 s of audio"):
        load(content, RATE)
