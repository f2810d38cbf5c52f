"""JSON Lines manifests and data frames."""

import gzip
import json
import re

import pandas as pd
import pytest

from fishervoice import Clip
from fishervoice.datasets import read_list

RECORDS = [
    {"audio_filepath": "x/a.wav", "offset": 0, "duration": 1.5, "lang": "no", "speaker": 7},
    {"audio_filepath": "x/a.wav", "offset": 2.25, "duration": 1e-1, "lang": "nan", "speaker": 8},
    {"audio_filepath": "x/ñ.wav", "offset": None, "duration": None, "lang": "NA", "speaker": 8},
]


def dump_lines(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


CLEAN = dump_lines(RECORDS)
VARIANTS = {
    "clean": CLEAN,
    "byte-order marks": "\ufeff" + CLEAN.replace("\n{", "\n\ufeff{"),
    "CRLF and empty lines": "\r\n" + CLEAN.replace("\n", "\r\n\r\n"),
    "concatenated without a newline": CLEAN.replace("\n", ""),
    "unescaped text": dump_lines(
        [row | {"text": "a\u2028b", "words": [{"start": 1}]} for row in RECORDS], ensure_ascii=False
    ),
    "missing keys": CLEAN.replace('"offset": null, "duration": null, ', ""),
    "zero duration": CLEAN.replace('"duration": null', '"duration": 0'),
    "NaN": CLEAN.replace("null", "NaN"),
    "quoted numbers": CLEAN.replace("2.25", '"2.25"'),
    "backslashes": CLEAN.replace("/", "\\\\"),
    "label": CLEAN.replace('"lang"', '"label"'),
    "lang beside a label": CLEAN.replace('"lang"', '"label": "infer", "lang"'),
    "Canary": CLEAN.replace('"lang"', '"target_lang": "en", "source_lang"'),
    "indented": dump_lines(RECORDS, indent=2),
    "array": json.dumps(RECORDS, indent=2),
    "pandas": pd.DataFrame(RECORDS).to_json(orient="records", lines=True),
    "CSV": pd.DataFrame(RECORDS).to_csv(index=False),
}


@pytest.fixture
def expected(write_file):
    first, second = write_file("x/a.wav"), write_file("x/ñ.wav")
    clips = [Clip(first, start=0, end=1.5), Clip(first, start=2.25, end=2.35), second]
    return [clips, ["no", "nan", "NA"], ["7", "8", "8"]]


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_result(variant, write_file, expected):
    corpus = read_list(write_file("manifest.json", VARIANTS[variant]))
    assert [column.tolist() for column in corpus] == expected


def test_durations_without_offsets_give_whole_files(write_file):
    path = write_file("a.wav")
    file = write_file("list.jsonl", '{"audio_filepath": "a.wav", "duration": 3.1, "lang": "de"}')
    assert read_list(file).clips.tolist() == [path]


def test_columns_override_the_nemo_keys(write_file, expected):
    file = write_file("manifest.json", dump_lines(RECORDS[1:]))
    corpus = read_list(file, columns={"start": None, "language": "speaker"})
    assert corpus.clips.tolist() == [expected[0][1].source, expected[0][2]]
    assert corpus.languages.tolist() == ["8", "8"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN[:-9], "row 3: this is not valid JSON"),
        ("// exported today\n" + CLEAN, "row 1: this is not valid JSON"),
        (CLEAN.replace("2.25", "Infinity"), "row 2: the start 'Infinity' is not a decimal number"),
        (str(RECORDS[0]), "row 1: this is not valid JSON"),
        (CLEAN + '\n"text"', "row 5: expected a JSON object"),
        (CLEAN.replace('"nan"', '["a", "b"]'), "row 2: the language must be text .* a list"),
        (CLEAN.replace('"no"', "false"), "row 1: the language must be text .* a bool"),
        (CLEAN.replace('"NA"', "null"), "row 3: the language is empty"),
        (CLEAN.replace('"lang"', '"text"'), r"has \['audio_filepath', .* but needs the columns"),
        (CLEAN.replace("2.25", "-1"), "row 2: .*start"),
        (gzip.compress(CLEAN.encode(), mtime=0), "compressed with gzip"),
    ],
    ids=lambda value: str(value)[-20:],
)
@pytest.mark.usefixtures("expected")
def test_errors_name_the_row_and_cause(text, message, write_file):
    with pytest.raises(ValueError, match=message):
        read_list(write_file("manifest.json", text))


FRAMES = {
    "pandas": lambda: pd.DataFrame(RECORDS, index=[5, 5, 1]).astype({"speaker": float}),
    "nullable pandas": lambda: pd.DataFrame(RECORDS).convert_dtypes().astype({"lang": "category"}),
    "Polars": lambda: pytest.importorskip("polars").DataFrame(RECORDS),
    "lazy Polars": lambda: pytest.importorskip("polars").LazyFrame(RECORDS),
    "PyArrow": lambda: pytest.importorskip("pyarrow").Table.from_pylist(RECORDS),
}


@pytest.mark.parametrize("name", FRAMES)
def test_data_frames_give_the_clean_result(name, expected, tmp_path, monkeypatch):
    assert [column.tolist() for column in read_list(FRAMES[name](), root=tmp_path)] == expected
    monkeypatch.chdir(tmp_path)
    assert [column.tolist() for column in read_list(FRAMES[name]())] == expected


def test_invalid_frames_raise():
    with pytest.raises(ValueError, match="The data frame, row 1: the language is empty"):
        read_list(pd.DataFrame({"path": ["a", "b"], "lang": ["de", None]}), check_files=False)
    with pytest.raises(TypeError, match="a path or a data frame; got a list"):
        read_list(RECORDS)


def test_a_parquet_path_raises_with_a_call_that_works(expected, tmp_path):
    pytest.importorskip("pyarrow")
    pd.DataFrame(RECORDS).to_parquet(tmp_path / "list.parquet")
    with pytest.raises(ValueError, match="is a Parquet file") as error:
        read_list(tmp_path / "list.parquet")
    call = re.search(r"read_list\(.*\)", str(error.value))[0]
    corpus = eval(call, {"read_list": read_list, "pandas": pd})
    assert [column.tolist() for column in corpus] == expected
