"""The files of audio-forms/, each with its expected outcome."""

import csv
from functools import cache

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fishervoice import ClipError, make_pipeline
from fishervoice.audio import find_unusable
from tests.corpora import DATA, needs_data, read_speech_list
from tests.fixtures import cosine_similarity

pytestmark = [needs_data, pytest.mark.slow]
DIRECTORY = DATA and DATA / "audio-forms"
TABLE = (DIRECTORY / "expected.tsv").read_text("utf-8") if DATA else ""
ROWS = list(csv.DictReader(TABLE.splitlines(), delimiter="\t"))


@cache
def fit_model():
    speech = read_speech_list("languages16")
    return make_pipeline().fit(speech.path[::24], speech.language[::24])


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_expected_outcome(row):
    path, reference = DIRECTORY / row["file"], DIRECTORY / "reference.wav"
    if row["outcome"] == "refuse":
        with pytest.raises(ClipError, match=f"Clip 1 .*{path.name}.*{row['cause']}"):
            fit_model().predict([reference, path])
    elif row["outcome"] == "same":
        assert_array_equal(*(fit_model().decision_function([clip]) for clip in (path, reference)))
    else:
        assert (
            cosine_similarity(path, reference, fit_model())
            >= {"close": 0.95, "lossy": 0.9}[row["outcome"]]
        )


def test_a_dc_offset_changes_no_score():
    clips = [DIRECTORY / "dc-offset.wav", DIRECTORY / "reference.wav"]
    actual, expected = fit_model().decision_function(clips)
    assert_allclose(actual, expected, atol=1e-3 * expected.std())


def test_find_unusable_lists_the_unusable_files_without_output(capfd):
    errors = find_unusable([DIRECTORY / row["file"] for row in ROWS])
    expected = [index for index, row in enumerate(ROWS) if row["outcome"] == "refuse"]
    assert [error.index for error in errors] == expected
    assert capfd.readouterr() == ("", "")
