"""Identifying an archive, and finding mislabelled clips."""

import io
import itertools
from copy import copy
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import fishervoice as fv
from fishervoice.verification import _scoring
from tests.fixtures import count_decodings, get_sample_arrays, get_sample_files

NOISE = np.random.default_rng(0).normal(size=16000), 8000
PATHS = [str(path) for path in get_sample_files()[0][::6]]  # de, en, es, fi
COLUMNS = ["clip", "language", "probability", "speech_duration", "error"]


def concatenate_tables(tables):
    return pd.concat(map(pd.DataFrame, tables), ignore_index=True)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_unusable_clips_fill_the_error_column_and_stop_nothing(verifier, n_jobs):
    paths, silence = PATHS[:3], (np.zeros(800), 8000)
    clips = [paths[0], "missing.wav", NOISE, paths[1], b"not audio", silence, paths[2]]
    with count_decodings() as read:
        table = copy(verifier).set_params(n_jobs=n_jobs).identify_clips(clips)
    assert read.call_count == 6
    assert list(table) == COLUMNS
    assert table["clip"][:3].tolist() == [paths[0], "missing.wav", "<clip 2>"]
    usable = table["error"] == ""
    assert np.flatnonzero(usable).tolist() == [0, 3, 6]
    assert table["language"][usable].tolist() == verifier.predict(paths).tolist()
    assert set(table["language"][~usable]) == {""}
    assert_allclose(table["probability"][usable], verifier.predict_proba(paths).max(1))
    assert table["speech_duration"][usable].min() > 1
    assert table["speech_duration"][2] == 0
    assert "no speech" in table["error"][2]


def test_the_unknown_label_has_a_probability(verifier, make_speech):
    open_set = copy(verifier).set_params(unknown_label="other", unknown_prior=0.9)
    clips = [NOISE, (make_speech("fi", 3), 8000)]
    table = open_set.identify_clips(clips, candidates=["en"], claimed="en", top_k=3)
    assert table["language"].tolist() == ["other", "other"]
    expected = open_set.predict_proba(clips, candidates=["en"]).sum(axis=1)
    assert_allclose(table["probability"], 1 - expected)
    assert_allclose(table["claimed_probability"], expected, atol=1e-12)
    assert table["language_2"].tolist() == ["", "en"]
    assert table["language_3"].tolist() == ["", ""]


def test_top_k_ranks_the_languages(verifier):
    table, expected = verifier.identify_clips(PATHS, top_k=5), verifier.predict_proba(PATHS)
    for rank, suffix in enumerate(["", "_2", "_3", "_4"], 1):
        assert_array_equal(
            table[f"language{suffix}"], verifier.classes_[expected.argsort()[:, -rank]]
        )
        assert_allclose(table[f"probability{suffix}"], np.sort(expected)[:, -rank])
    assert set(table["language_5"]) == {""}
    assert np.isnan(table["probability_5"]).all()


@pytest.mark.parametrize("column", [list, iter, pd.Series, pl.Series, pa.array])
def test_a_missing_or_unknown_claim_stops_nothing(verifier, column):
    clips, claims = [*PATHS, PATHS[0], "missing.wav"], ["ger", "es-MX", "gl", None, "", "en"]
    table = verifier.identify_clips(column(clips), claimed=column(claims))
    expected = verifier.predict_proba(PATHS[:2])[[0, 1], [0, 2]]
    assert_allclose(table["claimed_probability"], [*expected, *[np.nan] * 4])
    assert table["clip"].tolist() == clips
    assert (table["language"][:5] != "").all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"claimed": ["en"]}, "4 clips, but claimed has 1"),
        ({"top_k": 0}, "top_k == 0"),
        ({"batch_size": 0}, "batch_size == 0"),
        ({"split_channels": "yes"}, "split_channels='yes'"),
        ({"max_speech_duration": 0.5}, "max_speech_duration == 0.5"),
        ({"candidates": ["gl"]}, "'gl' is not among"),
        ({"clips": "a.wav"}, "single str"),
    ],
)
def test_invalid_options_raise_before_the_first_batch(verifier, options, message):
    with pytest.raises(ValueError, match=message):
        verifier.identify_batches(**{"clips": PATHS} | options)


@pytest.mark.parametrize("count", [1, 3])
def test_an_iterator_of_claims_must_end_with_the_clips(verifier, count):
    with pytest.raises(ValueError, match="claimed has"):
        verifier.identify_clips(["a", "b"], claimed=iter(["en"] * count))


def test_channels_get_their_own_rows_from_one_decode(verifier, make_speech, tmp_path):
    path = str(tmp_path / "call.wav")
    channels = [make_speech("en", 3), make_speech("fi", 3), np.zeros(24000)]
    soundfile.write(path, np.transpose(channels), 8000)
    clips = [path, "missing.wav", PATHS[0], fv.Clip(path, channel=1), b"text"]
    claims = ["fi", "en", "de", "en", "en"]
    with count_decodings() as read:
        table = verifier.identify_clips(clips, split_channels=True, claimed=claims)
    assert read.call_count == 4
    assert table["channel"].tolist() == [0, 1, 2, 0, 0, 1, 0]
    assert table["clip"][:4].tolist() == [path, path, path, "missing.wav"]
    assert table["language"].tolist() == ["en", "fi", "", "", "de", "fi", ""]
    expected = verifier.identify_clips([fv.Clip(path, channel=i) for i in range(3)], claimed="fi")
    for name in [*COLUMNS[1:], "claimed_probability"]:
        assert table[name][:3].tolist() == pytest.approx(expected[name].tolist(), nan_ok=True)


def test_every_form_of_clip_has_a_name(verifier):
    content = Path(PATHS[0]).read_bytes()
    with Path(PATHS[0]).open("rb") as file:
        names = {
            PATHS[0]: file,
            "a.wav": Path("a.wav"),
            "row.ogg": {"bytes": content, "path": "row.ogg"},
            "<clip 3>": content,
            "<clip 4>#t=0,1.5": fv.Clip(NOISE, end=1.5),
            "a.wav#t=12345.678&channel=1": fv.Clip("a.wav", start=12345.678, channel=1),
            "caf\\udce9.wav": "caf\udce9.wav",
            "<clip 7>": None,
        }
        table = verifier.identify_clips(list(names.values()))
    assert pa.table(table)["clip"].to_pylist() == list(names)


def get_parquet_schema(write):
    write(file := io.BytesIO())
    return pq.read_schema(file).remove_metadata()


@pytest.mark.parametrize("labels", ["text", "numbers", "both"])
def test_every_shard_has_one_schema(verifier, labels):
    verifier = copy(verifier).set_params(unknown_label="other" if labels == "both" else None)
    if labels != "text":
        verifier.classes_ = np.arange(4)
    shards = [PATHS[:1], ["missing.wav"], [], [NOISE, fv.Clip(get_sample_arrays()[0][0], end=1)]]
    tables = [
        verifier.identify_clips(clips, top_k=2, claimed="en", split_channels=True)
        for clips in shards
    ]
    assert tables[0]["language"][0] == {"text": "de", "numbers": 0, "both": "0"}[labels]
    for get_schema in (
        lambda table: get_parquet_schema(pd.DataFrame(table).to_parquet),
        lambda table: get_parquet_schema(pl.DataFrame(table).write_parquet),
        lambda table: pa.table(table).schema,
    ):
        first, *others = map(get_schema, tables)
        assert others == [first] * 3
        assert set(map(str, first.types)) <= {"string", "large_string", "double", "int64"}


def test_a_table_prints_as_rows(verifier):
    table = verifier.identify_clips([{"path": PATHS[0]}, "line\nbreak.wav"])
    table["clip"][0], table["probability"][0], table["speech_duration"][0] = "a.ogg", 0.98765, 12
    assert str(table).splitlines() == [
        "clip             language  probability  speech_duration  error",
        "a.ogg            de              0.988           12.000",
        "line\\nbreak.wav                                          no such file or directory",
    ]
    lines = repr(verifier.identify_clips([f"{'x' * 99}/{i}.wav" for i in range(50)])).splitlines()
    assert (len(lines), lines[11]) == (22, "... 30 more rows")
    assert lines[-1].startswith(f"...{'x' * 30}/49.wav  ")
    assert str(verifier.identify_clips([])).split() == COLUMNS


def test_batches_equal_the_whole_table(verifier):
    clips, options = [*PATHS, NOISE], {"top_k": 2, "claimed": ["de", "en", "en", "xx", "fi"]}
    tables = list(verifier.identify_batches(iter(clips), batch_size=2, **options))
    assert [len(table["clip"]) for table in tables] == [2, 2, 1]
    expected = pd.DataFrame(verifier.identify_clips(clips, **options))
    pd.testing.assert_frame_equal(concatenate_tables(tables), expected, atol=1e-5)
    assert list(verifier.identify_batches([])) == []


def test_batches_read_an_endless_iterator_lazily(verifier):
    counter = itertools.count()
    clips = (f"{index}.wav" for index in counter)
    tables = verifier.identify_batches(clips, batch_size=3, claimed=itertools.repeat("en"))
    assert next(tables)["clip"].tolist() == ["0.wav", "1.wav", "2.wav"]
    assert next(counter) == 3


def test_batches_show_one_progress_bar(verifier, capsys):
    list(copy(verifier).set_params(verbose=True).identify_batches(["a", "b", "c"], batch_size=1))
    output = capsys.readouterr().err
    assert (output.count("\n"), "3/3" in output) == (1, True)


def test_short_clips_are_classified_together(verifier):
    with mock.patch.object(_scoring, "score_chains", wraps=_scoring.score_chains) as score:
        verifier.identify_clips(PATHS)
    assert [len(call.args[1]) for call in score.call_args_list] == [len(PATHS)]


def test_flipped_labels_are_ranked_first(draw_vectors):
    data = draw_vectors([100] * 4, lead=6, per_speaker=5)
    flipped = np.arange(3, 400, 20)
    labels = data.y.copy()
    labels[flipped] = (labels[flipped] + 1) % 4
    estimator = fv.NearestTemplateClassifier()
    table = fv.find_label_issues(estimator, data.X, labels, groups=data.groups)
    assert list(pd.DataFrame(table)) == ["index", "label", "predicted_label", "probability"]
    assert set(table["index"][:20]) == set(flipped)
    np.testing.assert_array_equal(table["label"], labels[table["index"]])
    np.testing.assert_array_equal(table["predicted_label"][:20], data.y[table["index"][:20]])
    assert (np.diff(table["probability"]) <= 0).all()
    assert not hasattr(estimator, "classes_")


def test_a_label_with_one_clip_is_ranked_first(draw_vectors):
    data = draw_vectors([40] * 3, lead=6)
    data.y[50] = 7
    table = fv.find_label_issues(fv.NearestTemplateClassifier(), data.X, data.y)
    assert [column[0] for column in table.values()] == [50, 7, 1, 1]


def test_label_issues_of_clips_with_a_verifier(sample):
    labels = sample.train.y.copy()
    labels[5] = "fi"
    verifier = fv.make_verifier(M=16).set_params(estimator__max_rows=0)
    table = fv.find_label_issues(verifier, sample.train.X, labels, groups=sample.train.groups)
    assert 5 in table["index"][:3]
