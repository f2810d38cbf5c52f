"""Each annotation format, read back by an independent parser."""

import numpy as np
import pytest
import srt
import webvtt
from praatio import textgrid
lazy from crowsetta.formats.seq import AudSeq
lazy from pyannote.database.util import load_rttm

from fishervoice import Segment, write_segments


def read_audacity(path):
    labels = AudSeq.from_file(path)
    return list(zip(labels.start_times, labels.end_times, labels.labels, strict=True))


def read_textgrid(path, *, include_gaps=False):
    grid = textgrid.openTextgrid(str(path), include_gaps, reportingMode="error")
    assert grid.validate("error")
    return [tuple(interval) for interval in grid.getTier("language").entries]


def read_webvtt(path):
    def to_seconds(timestamp):
        return round(np.dot(timestamp.to_tuple(), [3600, 60, 1, 0.001]), 3)

    return [
        (to_seconds(cue.start_time), to_seconds(cue.end_time), cue.text)
        for cue in webvtt.read(str(path))
    ]


def read_srt(path):
    cues = list(srt.parse(path.read_text(encoding="utf-8")))
    assert [cue.index for cue in cues] == list(range(1, len(cues) + 1))
    return [(cue.start.total_seconds(), cue.end.total_seconds(), cue.content) for cue in cues]


def read_rttm(path, recording_id="call"):
    tracks = load_rttm(path)[recording_id].itertracks(yield_label=True)
    return [(span.start, round(span.end, 6), label) for span, _, label in tracks]


READERS = {
    ".txt": read_audacity,
    ".TextGrid": read_textgrid,
    ".rttm": read_rttm,
    ".vtt": read_webvtt,
    ".srt": read_srt,
}


def make_segments(intervals):
    return [Segment(*interval, confidence=0.9) for interval in intervals]


@pytest.mark.parametrize("suffix", READERS)
def test_round_trip_is_sorted_by_time(suffix, tmp_path):
    expected = [(0.25, 1.5, "gl"), (1.5, 59.999, "español"), (3599.5, 86_400.01, "日本語")]
    path = tmp_path / f"call{suffix}"
    write_segments(reversed(make_segments(expected)), str(path))
    assert READERS[suffix](path) == expected


@pytest.mark.parametrize("suffix", READERS)
def test_labels_stay_text(suffix, tmp_path):
    labels = ['say "hi"', "a\tb", "a --> b", "<b>x</b> &amp; <", "a\n\n00:09.000 --> 00:10.000", 7]
    path = tmp_path / f"call{suffix}"
    write_segments(make_segments((i, i + 1, label) for i, label in enumerate(labels)), path)
    expected = [str(label).replace("\n", " ") for label in labels]
    if suffix == ".txt":
        expected[1] = "a b"
    if suffix == ".rttm":
        expected[:5] = (
            "say__hi_",
            "a_b",
            "a_-->_b",
            "<b>x</b>_&amp;_<",
            "a__00:09.000_-->_00:10.000",
        )
    if suffix == ".srt":
        expected = [label.replace("<", "\uff1c").replace(">", "\uff1e") for label in expected]
    assert READERS[suffix](path) == [(i, i + 1, label) for i, label in enumerate(expected)]


def test_rttm_names_the_recording_in_one_field(tmp_path):
    write_segments(make_segments([(1, 2.5, "de")]), path := tmp_path / "my call.rttm")
    assert read_rttm(path, "my_call") == [(1, 2.5, "de")]


def test_textgrid_fills_gaps_and_doubles_quotes(tmp_path):
    path = tmp_path / "call.textgrid"
    write_segments(make_segments([(0.1, 0.1 + 0.2, "de"), (0.3, 1, '"en"'), (2, 3, "de")]), path)
    expected = [(0, 0.1, ""), (0.1, 0.3, "de"), (0.3, 1, '"en"'), (1, 2, ""), (2, 3, "de")]
    assert read_textgrid(path, include_gaps=True) == expected
    assert 'text = """en"""' in path.read_text()


def test_webvtt_rounding_carries_and_keeps_a_positive_duration(tmp_path):
    path = tmp_path / "call.vtt"
    write_segments(make_segments([(np.float64(3599.9997), 3600.0001, "de")]), path)
    assert path.read_bytes() == b"WEBVTT\n\n01:00:00.000 --> 01:00:00.001\nde\n\n"


def test_no_segments_give_valid_files(tmp_path):
    for suffix in READERS:
        write_segments([], tmp_path / f"silence{suffix}")
    for suffix in ".txt", ".rttm", ".srt":
        assert (tmp_path / f"silence{suffix}").read_bytes() == b""
    assert read_textgrid(tmp_path / "silence.TextGrid") == []
    assert read_webvtt(tmp_path / "silence.vtt") == []


@pytest.mark.parametrize(
    ("name", "times", "message"),
    [
        ("call.wav", (1, 2), r"\.txt, \.TextGrid, \.rttm, \.vtt or \.srt; got 'call\.wav'"),
        ("call.txt", (2, 2), "Segment 1 must have 0 <= start < end"),
        ("call.txt", (-1, 2), "start=-1"),
        ("call.vtt", (1, np.inf), "end=inf"),
        ("call.vtt", (np.nan, 2), "start=nan"),
        ("call.TextGrid", (0.5, 2), r"cannot overlap; one starts at 0\.5 s"),
    ],
)
def test_invalid_input_raises_and_keeps_the_file(name, times, message, tmp_path):
    path = tmp_path / name
    path.write_text("original")
    with pytest.raises(ValueError, match=message):
        write_segments(make_segments([(0, 1, "de"), (*times, "en")]), path)
    assert path.read_text() == "original"
