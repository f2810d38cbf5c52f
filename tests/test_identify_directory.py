"""examples/identify_directory.py."""

import json
import runpy
import shutil
import subprocess
import sys
from copy import deepcopy
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
import soundfile

import fishervoice
from tests.fixtures import get_sample_files, get_small_model, get_small_verifier

SCRIPT_PATH = Path(__file__).parents[1] / "examples" / "identify_directory.py"
SCRIPT = runpy.run_path(SCRIPT_PATH)


@pytest.fixture(autouse=True)
def create_archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("archive/año 1").mkdir(parents=True)


def test_every_file_gets_a_row(monkeypatch, capsys):
    verifier = get_small_verifier()
    monkeypatch.setattr(fishervoice, "load_pretrained", lambda: deepcopy(verifier))
    paths = get_sample_files()[0][[0, -1]]
    shutil.copy(paths[0], "archive/=1+1.ogg")
    shutil.copy(paths[1], "archive/año 1/a,b;c.ogg")
    Path("archive/broken.wav").write_text("<html>")
    Path("archive/notes.txt").write_text("not audio")
    soundfile.write("archive/silence.wav", np.zeros(8000), 8000)
    SCRIPT["main"](["archive"])

    actual, expected = pd.read_csv("languages.csv"), verifier.identify_clips(paths)
    assert list(actual) == list(expected)
    assert list(actual["clip"]) == ["./=1+1.ogg", "año 1/a,b;c.ogg", "broken.wav", "silence.wav"]
    assert list(actual["language"][:2]) == list(expected["language"])
    np.testing.assert_allclose(
        actual["probability"], [*expected["probability"], np.nan, np.nan], atol=1e-4
    )
    assert list(actual["error"].notna()) == [False, False, True, True]
    assert "4 rows to languages.csv, 2 with an error" in capsys.readouterr().out


def test_saved_model_and_output_path():
    joblib.dump(get_small_verifier(), "model")
    path = shutil.copy(get_sample_files()[0][0], "archive")
    SCRIPT["main"](["archive", "--model", "model", "--output", "result.csv"])
    assert list(pd.read_csv("result.csv")["language"]) == list(get_small_verifier().predict([path]))


@pytest.fixture
def load_pretrained(monkeypatch):
    """Replace the pretrained models with a small verifier."""
    load = mock.Mock(side_effect=lambda *_: deepcopy(get_small_verifier()))
    monkeypatch.setattr(fishervoice, "load_pretrained", load)
    return load


def write_manifest():
    """Write spans, a repeated clip and paths that need quoting; return the script's arguments."""
    shutil.copy(get_sample_files()[0][0], "archive/a.ogg")
    rows = [
        {"audio_filepath": "archive/a.ogg", "offset": 0.5, "duration": 1.25, "lang": "de-AT"},
        {"audio_filepath": 'año "1"\n,.wav', "lang": "en"},
        {"audio_filepath": "=missing.wav", "lang": "=en"},
        {"audio_filepath": "=missing.wav", "lang": "=en"},
        {"audio_filepath": "archive/a.ogg", "offset": 0, "duration": 1, "lang": "gl"},
    ]
    Path("manifest.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return ["manifest.jsonl", "--model", "base", "--batch-size", "2"]


def test_a_manifest_s_languages_are_checked_as_claims(load_pretrained):
    SCRIPT["main"](write_manifest())
    load_pretrained.assert_called_once_with("base")
    table = pd.read_csv("languages.csv")
    assert list(table["claimed"]) == ["de-AT", "en", "'=en", "'=en", "gl"]
    assert table.loc[0, ["clip", "start", "end"]].tolist() == ["archive/a.ogg", 0.5, 1.75]
    clip = fishervoice.Clip("archive/a.ogg", start=0.5, end=1.75)
    expected = [get_small_verifier().predict_proba([clip])[0, 0], *[np.nan] * 4]
    np.testing.assert_allclose(table["claimed_probability"], expected, atol=1e-4)


def test_a_write_cut_at_any_byte_resumes_without_a_lost_or_doubled_row(load_pretrained, capsys):
    arguments, output = write_manifest(), Path("languages.csv")
    SCRIPT["main"](arguments)
    expected = output.read_bytes()
    line_ends = [index for index, byte in enumerate(expected) if byte == ord("\n")]
    sizes = [0, 2, 20, expected.index("ñ".encode()) + 1]
    for size in sizes + [index + shift for index in line_ends for shift in (0, 1)]:
        output.write_bytes(expected[:size])
        SCRIPT["main"](arguments)
        assert output.read_bytes() == expected, size
    assert "Wrote 0 rows" in capsys.readouterr().out.splitlines()[-2]


def test_an_interrupted_run_keeps_its_batches_and_a_new_file_is_added(load_pretrained, capsys):
    for name in "bcd":
        Path(f"archive/{name}.wav").touch()
    with (
        mock.patch("os.fsync", side_effect=KeyboardInterrupt),
        pytest.raises(SystemExit, match="resume"),
    ):
        SCRIPT["main"](["archive", "--batch-size", "2"])
    assert list(pd.read_csv("languages.csv")["clip"]) == ["b.wav", "c.wav"]
    Path("archive/a.wav").touch()
    SCRIPT["main"](["archive"])
    assert list(pd.read_csv("languages.csv")["clip"]) == ["b.wav", "c.wav", "a.wav", "d.wav"]
    assert "Skipped 2 clips" in capsys.readouterr().out


def test_another_file_at_the_output_path_is_unchanged(load_pretrained, capsys):
    Path("languages.csv").write_text("notes")
    with pytest.raises(SystemExit, match="2"):
        SCRIPT["main"](write_manifest())
    assert "use another --output" in capsys.readouterr().err
    assert Path("languages.csv").read_text() == "notes"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it needs RLIMIT_FSIZE")
def test_a_process_killed_in_mid_write_resumes():
    joblib.dump(get_small_verifier(), "model")
    arguments = [*write_manifest(), "--model", "model"]
    SCRIPT["main"]([*arguments, "--output", "expected.csv"])
    expected = Path("expected.csv").read_bytes()
    size = expected.rindex(b"missing.wav")
    # The kernel writes up to the limit, and then kills the process.
    script = f"""
import resource, runpy, signal
main = runpy.run_path({str(SCRIPT_PATH)!r})["main"]
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))
main({arguments})
"""
    assert subprocess.run([sys.executable, "-B", "-c", script], capture_output=True).returncode < 0
    assert Path("languages.csv").read_bytes() == expected[:size]
    SCRIPT["main"](arguments)
    assert Path("languages.csv").read_bytes() == expected


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1"])
def test_formulas_stay_text(text):
    assert SCRIPT["format_cell"](text) == f"'{text}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "is not a directory"),
        (["archive/año 1"], "contains no audio files"),
        (["archive", "--output", "missing/result.csv"], "missing/result.csv"),
        (["archive/a.wav"], "a.wav"),
        (["archive"], "must be a LanguageVerifier"),
    ],
)
def test_invalid_arguments_exit_with_the_cause(arguments, message, capsys):
    Path("archive/a.wav").touch()
    joblib.dump(get_small_model(), "model")
    with pytest.raises(SystemExit, match="2"):
        SCRIPT["main"]([*arguments, "--model", "model"])
    assert message in capsys.readouterr().err
