"""The forms that clips and lists of clips take, and the errors for bad ones."""

import io
import pickle
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fishervoice import (
    Clip,
    ClipError,
    NoSpeechError,
    UnreadableAudioError,
    make_pipeline,
)
from fishervoice.audio import find_unusable
from fishervoice.execution import check_clips
from tests.fixtures import (
    QUICK_SETTINGS,
    RATE,
    count_decodings,
    get_sample_arrays,
    get_sample_files,
    get_small_model,
    load_speech,
)

NOISE = np.random.default_rng(0).normal(size=8000)
INVALID_CLIPS = {
    "missing": ("missing.wav", UnreadableAudioError, "no such file|cannot find"),
    "no bytes": (b"", UnreadableAudioError, "the file is empty"),
    "text": (b"some text" * 99, UnreadableAudioError, "not audio"),
    "text file": (io.StringIO("a"), UnreadableAudioError, "binary mode"),
    "None": (None, UnreadableAudioError, "not audio"),
    "empty cell": (np.nan, UnreadableAudioError, "not audio"),
    "ragged": (([[1, 2], [3]], 8000), UnreadableAudioError, "not audio"),
    "complex": ((NOISE * 1j, 8000), UnreadableAudioError, "real numbers"),
    "no rate": (NOISE, UnreadableAudioError, "sample_rate="),
    "swapped": ((8000, NOISE), UnreadableAudioError, "in that order"),
    "kHz": ((NOISE, 16), UnreadableAudioError, "sample rate, 16,"),
    "no samples": ((NOISE[:0], 8000), UnreadableAudioError, "no samples"),
    "NaN": ((np.append(NOISE, np.nan), 8000), UnreadableAudioError, "NaN"),
    "infinite": ((np.append(NOISE, np.inf), 16000), UnreadableAudioError, "infinite"),
    "late span": (Clip((NOISE, 8000), start=5), UnreadableAudioError, "in that span"),
    "short": ((NOISE[:400], 8000), NoSpeechError, "too short"),
    "zeros": ((0 * NOISE, 8000), NoSpeechError, "silent"),
    "constant": ((0 * NOISE + 0.2, 44100), NoSpeechError, "silent"),
    "dither": ((NOISE.round().astype(np.int16), 8000), NoSpeechError, "silent"),
    "noise": ((NOISE, 8000), NoSpeechError, "noise or music"),
    "click": ((np.eye(1, 8000, 99)[0], 8000), NoSpeechError, "no speech"),
}


class Unseekable(io.BytesIO):
    def seekable(self):
        return False


def test_every_form_of_a_clip_gives_the_same_scores(tmp_path):
    path, samples = tmp_path / "a.wav", load_speech()
    soundfile.write(path, samples, RATE)
    content = path.read_bytes()
    decoded = SimpleNamespace(data=samples[None], sample_rate=RATE)
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        file.read(10)
        forms = [str(path), np.str_(path), Clip(path, speaker="a"), (samples, RATE)]
        forms += [content, bytearray(content), memoryview(content), file, Unseekable(content)]
        # A Hugging Face Audio column: decoded by older and newer releases, then not decoded.
        forms += [
            {"array": samples.astype(float), "sampling_rate": RATE, "path": None},
            SimpleNamespace(get_all_samples=lambda: decoded),
            {"bytes": content, "path": "elsewhere.wav"},
            {"bytes": None, "path": str(path)},
        ]
        expected = get_small_model().decision_function([path])
        for form in forms:
            assert_array_equal(get_small_model().decision_function([form]), expected)
        assert file.tell() == 10


def test_every_form_of_a_list_gives_the_same_scores():
    paths = get_sample_files()[0][:2]
    expected = get_small_model().decision_function(list(paths))
    for clips in (
        tuple(paths),
        paths.astype(object),
        paths[:, None],
        iter(paths),
        pd.Series(paths, index=[1, 0]),
        pd.Series(paths, index=["a", "a"], dtype="category"),
        pd.DataFrame({"path": paths}),
    ):
        assert_array_equal(get_small_model().decision_function(clips), expected)


def test_fit_indexes_a_series_by_position():
    clips, languages, _ = get_sample_arrays()
    index = np.arange(len(clips))[::-1] // 2
    model = clone(get_small_model()).fit(pd.Series(clips, index), pd.Series(languages, index))
    assert_array_equal(model.decision_function(clips), get_small_model().decision_function(clips))


def test_bare_arrays_use_the_sample_rate_parameter():
    rows = np.array([samples for samples, _ in get_sample_arrays()[0][:2]])
    stage = clone(get_small_model()["mfcc"]).set_params(sample_rate=8000).fit(rows)
    expected = get_small_model()["mfcc"].transform([(rows[1], 8000), (load_speech(), RATE)])
    assert_array_equal(stage.transform(rows)[1], expected[0])
    assert_array_equal(stage.transform([(load_speech(), RATE)])[0], expected[1])


@pytest.mark.parametrize(
    "clip",
    [
        "a.wav",
        b"RIFF",
        io.BytesIO(),
        Clip("a.wav"),
        NOISE,
        NOISE[:, None],
        (NOISE, 8000),
        {"array": NOISE},
    ],
    ids=lambda clip: type(clip).__name__,
)
def test_a_single_clip_is_not_a_list(clip):
    with pytest.raises(ValueError, match=r"Wrap it: \[clip\]"):
        get_small_model().predict(clip)


@pytest.mark.parametrize("clips", [[], {"a.wav"}, pd.DataFrame({"a": ["a.wav"], "b": ["gl"]})])
def test_an_empty_list_a_set_or_a_table_raises(clips):
    with pytest.raises(ValueError, match="list"):
        get_small_model().predict(clips)


@pytest.mark.parametrize("kind", INVALID_CLIPS)
def test_a_bad_clip_is_named_with_its_cause(kind):
    bad, error, cause = INVALID_CLIPS[kind]
    clips = [*get_sample_arrays()[0][:2], bad]
    message = f"Clip 2 .*({cause}).*find_unusable"
    with pytest.raises(error, match=message):
        make_pipeline(M=2).fit(clips, ["a", "b", "b"])
    with pytest.raises(error, match=message) as caught:
        get_small_model().predict(clips)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_find_unusable_lists_every_bad_clip(n_jobs):
    clips = [
        clip for bad, _, _ in INVALID_CLIPS.values() for clip in (get_sample_arrays()[0][0], bad)
    ]
    errors = find_unusable(pd.Series(clips, range(9, 9 + len(clips))), n_jobs=n_jobs)
    expected = [(2 * row + 1, error) for row, (_, error, _) in enumerate(INVALID_CLIPS.values())]
    assert [(error.index, type(error)) for error in errors] == expected
    assert errors[0].name == "'missing.wav'"
    assert find_unusable([load_speech()], sample_rate=RATE) == []


def test_errors_name_the_path_that_came_with_audio_in_memory():
    for clip in {"bytes": b"text", "path": "x.mp3"}, {"array": [], "path": "x.mp3"}:
        with pytest.raises(ClipError, match=r"'x\.mp3'"):
            get_small_model().predict([clip])


def test_a_missing_file_raises_before_any_decoding():
    with count_decodings() as read, pytest.raises(UnreadableAudioError, match="Clip 24"):
        make_pipeline().fit([*get_sample_files()[0], "missing.wav"], [*get_sample_files()[1], "de"])
    assert not read.called


def test_spans_share_one_copy_of_their_recording():
    file = Unseekable(b"content")
    first, second = check_clips([Clip(file, end=1), Clip(file, start=1)]).variants
    assert first.clip.source is second.clip.source


@QUICK_SETTINGS
@given(
    st.sampled_from([4000, 8000, 22050]),
    st.lists(
        st.tuples(st.integers(1, 3000), st.floats(-1e30, 1e30), st.booleans()),
        min_size=1,
        max_size=4,
    ),
)
def test_any_signal_is_scored_or_reported_as_unusable(rate, chunks):
    """Each chunk is noise or a constant, at any level."""
    clip = np.concatenate([gain * NOISE[:size] ** noisy for size, gain, noisy in chunks]), rate
    if find_unusable([clip]):
        with pytest.raises(ClipError):
            get_small_model().predict([clip])
    else:
        assert np.isfinite(get_small_model().decision_function([clip])).all()


@QUICK_SETTINGS
@given(st.lists(st.integers(0, 23), min_size=1, max_size=4))
def test_scores_do_not_depend_on_batch_or_order(rows):
    clips = [get_sample_arrays()[0][row] for row in rows]
    alone = np.vstack([get_small_model().decision_function([clip]) for clip in clips])
    assert_allclose(get_small_model().decision_function(clips), alone, atol=1e-4 * np.ptp(alone))
