"""examples/identify_directory.py."""

import runpy
import shutil
from copy import deepcopy
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import soundfile

import fishervoice
from tests.fixtures import get_sample_files, get_small_model, get_small_verifier

SCRIPT = runpy.run_path(Path(__file__).parents[1] / "examples" / "identify_directory.py")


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


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1"])
def test_formulas_stay_text(text):
    assert SCRIPT["format_cell"](text) == f"'{text}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "is not a directory"),
        (["archive/año 1"], "contains no audio files"),
        (["archive", "--output", "missing/result.csv"], "missing/result.csv"),
        (["archive"], "must be a LanguageVerifier"),
    ],
)
def test_invalid_arguments_exit_with_the_cause(arguments, message, capsys):
    Path("archive/a.wav").touch()
    joblib.dump(get_small_model(), "model")
    with pytest.raises(SystemExit, match="2"):
        SCRIPT["main"]([*arguments, "--model", "model"])
    assert message in capsys.readouterr().err
