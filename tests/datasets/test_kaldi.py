import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings, strategies as st

from fishervoice.audio import Clip, load
from fishervoice.datasets import read_kaldi
from tests.audio.encoding import encode_signal


@pytest.fixture
def make_data_directory(tmp_path, write_file):
    """Return a function that writes a recipe's data/train, with the given files replaced."""

    def make_data_directory(**files):
        write_file("audio/a.wav")
        write_file("audio/b c.sph")
        defaults = {"wav": "a audio/a.wav\nb audio/b c.sph\n", "utt2lang": "b nan\r\n\r\na\tno\r\n"}
        for name, text in (defaults | files).items():
            write_file(f"data/train/{'wav.scp' if name == 'wav' else name}", text)
        return tmp_path / "data" / "train"

    return make_data_directory


def test_whole_recordings(make_data_directory, tmp_path):
    clips, languages, speakers = read_kaldi(make_data_directory())
    assert clips.tolist() == [str(tmp_path / "audio" / name) for name in ("a.wav", "b c.sph")]
    assert (languages.tolist(), speakers) == (["no", "nan"], None)
    assert read_kaldi(make_data_directory(utt2spk="b 2\na 01\n")).speakers.tolist() == ["01", "2"]
    assert read_kaldi(make_data_directory(), speakers=False).speakers is None


def test_segments(make_data_directory, tmp_path):
    directory = make_data_directory(segments="u a 0 1.5\nv a 1.5 -1 1\n", utt2lang="u de\nv en\n")
    path = str(tmp_path / "audio" / "a.wav")
    expected = [Clip(path, start=0, end=1.5), Clip(path, start=1.5, channel=1)]
    assert read_kaldi(directory).clips.tolist() == expected


def test_sides_of_a_stereo_file_are_its_channels(make_data_directory, tmp_path):
    path = str(tmp_path / "call.wav")
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, (8000, 2)).astype(np.float32)
    soundfile.write(path, samples, 8000, "FLOAT")
    files = {"wav": f"a {path}\nb {path}", "reco2file_and_channel": "b call B\na call A"}
    clips = read_kaldi(make_data_directory(**files)).clips
    np.testing.assert_allclose(np.column_stack([load(clip, 8000) for clip in clips]), samples)

    # A subset with only side B, in which a segment's own channel takes precedence.
    files |= {"wav": f"b {path}", "segments": "a b 0 1\nb b 0 1 0"}
    expected = [Clip(path, start=0, end=1, channel=channel) for channel in (1, 0)]
    assert read_kaldi(make_data_directory(**files)).clips.tolist() == expected


@pytest.mark.parametrize(("container", "codec"), [("wav", "pcm_s16le"), ("ipod", "aac")])
def test_sides_in_mono_files_select_no_channel(make_data_directory, write_file, container, codec):
    paths = [write_file(f"call-{side}", encode_signal(container, codec, 0.5)) for side in "AB"]
    directory = make_data_directory(
        wav=f"a {paths[0]}\nb {paths[1]}", reco2file_and_channel="a call A\nb call B"
    )
    assert read_kaldi(directory).clips.tolist() == paths


def test_relative_paths_are_resolved_unless_ambiguous(
    make_data_directory, write_file, tmp_path, monkeypatch
):
    directory = make_data_directory(wav="a x.wav\n", utt2lang="a de\n")
    outside = write_file("elsewhere/x.wav")
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert read_kaldi(directory).clips.tolist() == [outside]
    inside = write_file("data/train/x.wav")
    with pytest.raises(ValueError, match=r"line 1: 'x\.wav' may be any of"):
        read_kaldi(directory)
    assert read_kaldi(directory, root=directory).clips.tolist() == [inside]


@pytest.mark.parametrize("source", ["sph2pipe -f wav b.sph |", "cat b.wav|  ", "-", "b.ark:17"])
def test_extended_filenames_raise(source, make_data_directory):
    with pytest.raises(ValueError, match=r"wav\.scp, line 2: .* is a command, pipe or archive"):
        read_kaldi(make_data_directory(wav=f"a audio/a.wav\nb {source}\n"), check_files=False)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"wav": "a audio/a.wav\nb missing.wav"}, r"wav\.scp, line 2: there is no file"),
        ({"utt2lang": "a de"}, r"wav\.scp, line 2: the utterance 'b' is not in utt2lang"),
        ({"utt2lang": "a de\nb de\nc de"}, "utt2lang, line 3: the utterance 'c' has no audio"),
        ({"utt2lang": "a de\na en"}, "line 2: the id 'a' is also at .*line 1"),
        ({"utt2lang": "a de\nb"}, "line 2: nothing follows"),
        ({"utt2lang": "a de\nb de 0.9"}, "line 2: expected one field"),
        (
            {"wav": "a audio/a.wav\nb ./audio/a.wav"},
            "line 2: .* 'nan', but the same audio has 'no'",
        ),
        ({"segments": "a a 0 1\nb a 0.0 1"}, "line 2: .* the same audio has 'no' at .*line 1"),
        ({"reco2file_and_channel": "a a A"}, "line 2: the recording 'b' is not in reco2file"),
        ({"reco2file_and_channel": "a a A\nb b C"}, "line 2: expected 'recording file side'"),
        ({"utt2spk": "a s1"}, "'b' is not in utt2spk"),
        ({"segments": "a a 0 1\nb c 0 1"}, "line 2: the recording 'c' is not in"),
        ({"segments": "a a 0 1\nb a 0"}, "line 2: expected 'utterance recording start end"),
        ({"segments": "a a 0 1\nb a 0 inf"}, "line 2: the time 'inf'"),
        ({"segments": "a a 0 1\nb a 2 1"}, "segments, line 2: .*end"),
    ],
)
def test_errors_name_the_line_and_cause(files, message, make_data_directory):
    with pytest.raises(ValueError, match=message):
        read_kaldi(make_data_directory(**files))


@settings(
    derandomize=True,
    max_examples=30,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.permutations(range(6)), st.permutations(range(6)))
def test_labels_follow_ids_in_any_line_order(make_data_directory, first, second):
    directory = make_data_directory(
        segments="".join(f"u{n} a {n} {n + 1}\n" for n in range(6)),
        utt2lang="".join(f"u{n} l{n}\n" for n in first),
        utt2spk="".join(f"u{n} s{n}\n" for n in second),
    )
    rows = [(clip.start, *labels) for clip, *labels in zip(*read_kaldi(directory), strict=True)]
    assert rows == [(n, f"l{n}", f"s{n}") for n in range(6)]
