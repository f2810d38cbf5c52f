"""Segments of long recordings, and their timeline."""

import itertools
import tracemalloc

import numpy as np
import pytest
import soundfile

import fishervoice as fv


def get_language_at(segments, second):
    return next((s.language for s in segments if s.start <= second < s.end), None)


def test_turns_are_found_and_silence_gets_no_language(verifier, make_speech):
    hiss = np.random.default_rng(0).normal(0, 1e-3, 8 * 8000)
    parts = (
        make_speech("en", 20),
        make_speech("de", 30),
        np.zeros(40000),
        make_speech("fi", 16) / 100,
        hiss,
        make_speech("es", 16),
    )
    segments = verifier.segment((np.concatenate(parts), 8000))
    seconds = 1, 17, 23, 49, 52, 56, 70, 75, 80, 94
    expected = ["en", "en", "de", "de", None, "fi", "fi", None, "es", "es"]
    assert [get_language_at(segments, second) for second in seconds] == expected
    assert all(a.start < a.end <= b.start for a, b in itertools.pairwise(segments))
    assert all(0.5 < segment.confidence <= 1 for segment in segments)


@pytest.mark.slow
def test_the_whole_is_its_main_language_and_memory_is_bounded(verifier, make_speech, tmp_path):
    def measure_peak_memory(minutes):
        path = tmp_path / f"{minutes}.wav"
        soundfile.write(
            path, np.concatenate([make_speech("en", 45), make_speech("de", 60 * minutes)]), 8000
        )
        tracemalloc.start()
        segments = verifier.segment(path)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert verifier.predict([path]) == ["de"]
        english = [segment for segment in segments if segment.language == "en"]
        assert (english[0].start, english[-1].end) == pytest.approx((0, 45), abs=3)
        return used

    assert measure_peak_memory(45) < 1.3 * measure_peak_memory(15)


def test_spans_candidates_and_no_speech(verifier, make_speech):
    recording = np.concatenate([make_speech("en", 20), make_speech("de", 20)]), 8000
    (segment,) = verifier.segment(fv.Clip(recording, start=22))
    assert segment[:3] == (pytest.approx(22, abs=0.5), pytest.approx(40, abs=0.5), "de")
    restricted = verifier.segment(recording, candidates=["en", "fi"])
    assert get_language_at(restricted, 10) == "en"
    assert get_language_at(restricted, 30) in ("en", "fi")
    noise = np.random.default_rng(0).normal(size=80000)
    for samples in np.zeros(80000), noise, noise[:50]:
        assert verifier.segment((samples, 8000)) == []
    with pytest.raises(ValueError, match="one recording"):
        verifier.segment(["call.wav"])
    with pytest.raises(fv.UnreadableAudioError, match=r"missing\.wav"):
        verifier.segment("missing.wav")


def test_max_pause_joins_a_turn_across_shorter_pauses(verifier, make_speech):
    speech = make_speech("de", 3)
    clip = np.concatenate([speech, np.zeros(5600), speech, np.zeros(20000), speech]), 8000
    counts = [len(verifier.segment(clip, max_pause=seconds)) for seconds in (0.3, 1, 3)]
    assert counts == [3, 2, 1]
    with pytest.raises(ValueError, match="max_pause"):
        verifier.segment(clip, max_pause=-1)


def test_alternating_sentences_are_followed(verifier, sample):
    languages = ["en", "fi"] * 2
    clips = [sample.test.X[sample.test.y == name][index] for index, name in enumerate(languages)]
    recording = np.concatenate([np.pad(samples, (0, 4000)) for samples, _ in clips]), 8000
    assert [segment.language for segment in verifier.segment(recording)] == languages


def test_summary_adds_each_languages_segments():
    segments = [fv.Segment(0, 1, 7, 0.9), fv.Segment(2, 8, "x", 0.5), fv.Segment(9, 10, 7, 0.9)]
    table = {
        name: column.tolist() for name, column in fv.summarize_segments(iter(segments)).items()
    }
    assert table == {"language": ["x", 7], "duration": [6, 2], "fraction": [0.75, 0.25]}
    assert [len(column) for column in fv.summarize_segments([]).values()] == [0, 0, 0]


def test_timeline():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    segments = [fv.Segment(0, 700, "$en", 0.9), fv.Segment(720, 900, "de", 0.5)]
    display = fv.TimelineDisplay(segments).plot()
    display.figure_.canvas.draw()
    assert display.ax_.get_xlim() == (0, 15)
    assert [label.get_text() for label in display.ax_.get_yticklabels()] == [r"\$en", "de"]
    pyplot.close(display.figure_)


def test_beeps_get_no_language(verifier):
    beeps = np.sin(np.arange(120000) / 3) * (np.arange(120000) % 24000 < 2400)
    assert verifier.segment((beeps, 8000)) == []


def test_timeline_of_a_late_span_and_of_no_segments(verifier, make_speech):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    span = fv.Clip((make_speech("de", 60), 8000), start=50)
    late = fv.TimelineDisplay.from_estimator(verifier, span, candidates=["fi"]).ax_
    assert late.get_xlim() == pytest.approx((50, 60), abs=0.5)
    assert [label.get_text() for label in late.get_yticklabels()] == ["fi"]
    assert [text.get_text() for text in fv.TimelineDisplay([]).plot().ax_.texts] == ["No speech"]
    pyplot.close("all")


def test_segments_do_not_depend_on_block_boundaries(verifier, make_speech):
    samples = np.concatenate([make_speech("en", 9), np.zeros(24000), make_speech("de", 9)])
    expected = verifier.segment((np.pad(samples, 24000), 8000))
    assert [segment.language for segment in expected] == ["en", "de"]
    for shift in 45, 49, 56:
        shifted = verifier.segment((np.pad(samples, (24000 + 8000 * shift, 24000)), 8000))
        assert [segment.language for segment in shifted] == ["en", "de"]
        times = np.array([segment[:2] for segment in shifted]) - shift
        np.testing.assert_allclose(times, [segment[:2] for segment in expected], atol=0.03)
