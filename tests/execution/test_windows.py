"""Long clips: bounded memory, windows of speech and early stopping."""

import tracemalloc
from functools import partial
from itertools import islice, starmap
from unittest import mock

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from fishervoice import (
    Cache,
    Clip,
    MFCCFeaturizer,
    NoSpeechError,
    UnreadableAudioError,
    VoiceActivityDetector,
)
from fishervoice.audio import extract_regions, load, sum_durations
from fishervoice.execution import (
    SPEECH_DURATION,
    ClipFunction,
    WindowReducer,
    _loader,
    _windows,
    check_clips,
    map_clips,
)
from fishervoice.vad import _blocks
from tests.fixtures import RATE, count_decodings, get_sample_files, load_speech


def get_samples(samples, sample_rate, speech_regions):
    return samples


def get_regions(samples, sample_rate, speech_regions):
    return speech_regions


SAMPLES = ClipFunction(get_samples, RATE, partial(str, "samples"))
REGIONS = ClipFunction(get_regions, RATE, partial(str, "regions"))
EXCERPT = WindowReducer(list, 3, 6)


def compute_row(clip, functions, cache=None, **options):
    (row,) = map_clips(check_clips([clip]).with_cache(cache), functions, **options)
    return row


def read_windows(count, windows):
    return list(islice(windows, count))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "recording.wav"
    parts = [part for index in range(12) for part in (load_speech(index), np.zeros(RATE // 2))]
    soundfile.write(path, np.concatenate(parts), RATE)
    return path


@pytest.fixture
def short_head(monkeypatch):
    """Make a clip of over 5 s a long one, with many block boundaries."""
    monkeypatch.setattr(_loader, "_HEAD_DURATION", 5)
    monkeypatch.setattr(_blocks, "_BLOCK_DURATION", 3)


@pytest.mark.parametrize(
    "span", [{}, {"start": 1.3, "end": 17.1}, {"end": 5}, {"end": 5.5}], ids=str
)
def test_a_long_clip_has_the_regions_of_whole_clip_detection(recording, short_head, span):
    clip = Clip(recording, **span)
    expected = VoiceActivityDetector().detect_speech(load(clip, 8000), 8000)
    assert_allclose(compute_row(clip, [REGIONS._replace(reads_samples=False)])[0], expected)


@pytest.mark.parametrize("span", [{}, {"start": 1.3, "end": 17.1}], ids=str)
def test_seeking_gives_the_windows_of_a_whole_decode(recording, span, request):
    clip = Clip(recording, **span)
    expected = compute_row(clip, [SAMPLES], windows=EXCERPT)
    request.getfixturevalue("short_head")
    actual = compute_row(clip, [SAMPLES], windows=EXCERPT)
    assert np.shape(actual.result) == (2, 1, pytest.approx(3 * RATE, abs=5))
    assert_allclose(actual.result, expected.result, atol=1e-5)
    assert actual.speech_duration == pytest.approx(expected.speech_duration)


def test_speech_after_a_silent_head_is_found(short_head):
    silence = np.zeros(10 * RATE)
    clip = np.concatenate([silence, load_speech()]), RATE
    functions = [
        SAMPLES,
        SPEECH_DURATION,
        SAMPLES._replace(transform=partial(get_samples), detect_speech=False),
    ]
    excerpt, duration, undetected = compute_row(clip, functions, windows=EXCERPT)
    assert_array_equal(undetected, excerpt)
    assert len(excerpt) == pytest.approx(duration * RATE, abs=5)
    assert excerpt.std() == pytest.approx(load_speech().std(), rel=0.1)
    with pytest.raises(NoSpeechError, match=r"Clip 0.*silent"):
        compute_row((silence, RATE), [SAMPLES], windows=EXCERPT)


def test_peak_memory_does_not_grow_with_duration(recording, short_head, tmp_path, monkeypatch):
    monkeypatch.setattr(_blocks, "_BLOCK_DURATION", 26)
    minute, peaks = np.resize(load(recording, 8000), 60 * 8000), []
    for minute_count in 5, 20:
        soundfile.write(tmp_path / "long.wav", np.tile(minute, minute_count), 8000)
        tracemalloc.start()
        compute_row(tmp_path / "long.wav", [SAMPLES], windows=EXCERPT)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 2 * minute.nbytes


def test_windows_are_evenly_spaced_in_speech_time():
    regions = np.array([[0.0, 5.0], [100.0, 115.0]])
    first, second = _windows.select_windows(regions, 3, 6)
    assert_allclose(first, [[3.5, 5], [100, 101.5]])
    assert_allclose(second, [[108.5, 111.5]])
    assert_allclose(
        np.vstack(_windows.select_windows(regions, 12, np.inf)), [[0, 5], [100, 105], [105, 115]]
    )


def test_every_window_is_visited_once_and_distant_ones_first():
    assert _windows._order_by_distance(8) == [2, 6, 4, 0, 3, 7, 5, 1]
    for count in range(2, 70):
        order = _windows._order_by_distance(count)
        assert sorted(order) == list(range(count))
        assert order[1] - order[0] >= count // 2


def test_only_the_windows_that_are_read_are_computed_and_cached(recording, tmp_path):
    transform = mock.Mock(side_effect=get_samples)
    function = SAMPLES._replace(
        transform=transform, postprocess_batch=lambda rows: [-row for row in rows]
    )

    def compute_windows(count):
        windows = WindowReducer(partial(read_windows, count), 3, 12)
        with count_decodings() as read:
            row = compute_row(
                recording, [function], windows=windows, cache=Cache(tmp_path), on_error="return"
            )
        return *row, (read.call_count, transform.call_count)

    first, speech_duration, counts = compute_windows(2)
    (regions,) = compute_row(recording, [REGIONS])
    assert (speech_duration, counts) == (sum_durations(regions), (1, 2))
    second, _, counts = compute_windows(2)
    assert counts == (0, 2)
    assert_array_equal(second[1], first[1])
    rows, _, counts = compute_windows(None)
    assert counts == (1, 4)
    chronological = np.concatenate([rows[index][0] for index in (3, 0, 2, 1)])
    excerpt = np.vstack(_windows.select_windows(regions, 3, 12))
    assert_array_equal(-chronological, extract_regions(load(recording, RATE), RATE, excerpt))


def test_a_clip_within_the_maximum_is_not_cut():
    clip, functions = get_sample_files()[0][0], [SAMPLES, REGIONS, SPEECH_DURATION]
    row = compute_row(clip, functions, windows=WindowReducer(list, 1, 15))
    for actual, expected in zip(row, compute_row(clip, functions), strict=True):
        assert_array_equal(actual, expected)


def test_unusable_clips_give_errors_in_place_of_windows(recording):
    clips = check_clips([b"text", recording, (np.zeros(RATE), RATE)], on_error="return")
    windows = WindowReducer(lambda rows: len(list(rows)), 3, 12)
    first, (count, _), last = map_clips(
        clips, [SAMPLES], windows=windows, on_error="return", n_jobs=2
    )
    assert (type(first), count, type(last), last.index) == (
        UnreadableAudioError,
        4,
        NoSpeechError,
        2,
    )


def check_length(samples, *_):
    if len(samples) > 10 * RATE:
        raise MemoryError
    return samples


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize(
    "step",
    [
        {"transform": check_length},
        {"transform": check_length, "transform_batch": lambda rows: starmap(check_length, rows)},
        {"postprocess": check_length},
        {"postprocess_batch": lambda rows: list(map(check_length, rows))},
    ],
    ids=lambda step: list(step)[-1],
)
def test_a_memory_error_loses_only_its_clip(recording, step, n_jobs):
    speech = load_speech()
    clips = check_clips([(speech, RATE), recording, (speech, RATE)])
    functions = [SAMPLES._replace(**step)]
    first, error, last = map_clips(clips, functions, on_error="return", n_jobs=n_jobs)
    assert_array_equal([*first, *last], [speech, speech])
    assert (error.index, error.cause) == (1, "there is not enough memory to process it")
    with pytest.raises(MemoryError):
        list(map_clips(clips, functions, n_jobs=n_jobs))


@pytest.mark.parametrize("windows", [EXCERPT, None])
def test_a_pass_that_returns_errors_caches_no_audio_and_a_rerun_decodes_nothing(
    recording, tmp_path, windows
):
    function = MFCCFeaturizer().fit([recording]).get_clip_function()

    def compute_frames():
        options = {"windows": windows, "cache": Cache(tmp_path), "on_error": "return"}
        result = compute_row(recording, [function, SPEECH_DURATION], **options)
        return np.vstack([frames for frames, _ in (result.result if windows else [result])])

    frames = compute_frames()
    assert sum(path.stat().st_size for path in tmp_path.glob("*/*")) < frames.nbytes + 2000
    with count_decodings() as read:
        assert_array_equal(compute_frames(), frames)
    assert not read.called


def test_the_cache_keeps_a_long_clip_s_speech_apart_from_the_whole_clip(
    recording, short_head, tmp_path
):
    compute = partial(compute_row, recording, [SAMPLES], cache=Cache(tmp_path))
    (speech,) = compute(windows=WindowReducer(list, 3, 600))
    assert len(speech) < len(compute()[0]) == len(load(recording, RATE))


def test_each_channel_of_a_long_clip_has_its_own_windows(recording, short_head):
    samples = load(recording, RATE)
    clip = np.column_stack([samples, np.roll(samples, 7 * RATE)]), RATE
    results = map_clips(check_clips([clip]).split_channels(), [SAMPLES], windows=EXCERPT)
    for channel, result in zip(range(2), results, strict=True):
        expected = compute_row(Clip(clip, channel=channel), [SAMPLES], windows=EXCERPT)
        assert_array_equal(result.result, expected.result)
