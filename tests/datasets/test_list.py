import ast
import csv
import io
import re
from contextlib import suppress
from operator import itemgetter

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from fishervoice.audio import Clip
from fishervoice.datasets import read_list
from tests.corpora import DATA, needs_data, read_speech_list

CLEAN = "path,language,speaker\nx/a.wav,no,007\nx/b.wav,nan,7\nx/ñ.wav,NA,None\n"
WITH_NOTES = CLEAN.replace("\n", ",\n").replace("speaker,", "speaker,note")
VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "padding": CLEAN.replace(",", " ,\xa0"),
    "header": CLEAN.replace("path,language,speaker", "File Name, LANG ,Speaker-ID"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "delimiter after each row": CLEAN.replace("\n", ",\n").replace("speaker,", "speaker"),
    "decomposed accent": CLEAN.replace("ñ", "n\u0303"),
    "title": '"Our" clips, by language\n;;\n' + CLEAN.replace(",", ";"),
    "delimiter hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "backslashes": CLEAN.replace("/", "\\"),
    "repeated header": CLEAN.replace("x/b", "path,language,speaker\nx/b"),
    "concatenated": CLEAN.replace("x/b", "\ufeffpath,language,speaker\nx/b"),
    "multiline cell": WITH_NOTES.replace("007,", '007,"a,\nb"'),
    "unescaped quotes in a TSV": WITH_NOTES.replace("007,", '007,"Well')
    .replace("None,", 'None,then"')
    .replace(",", "\t"),
}
QUICK_SETTINGS = settings(
    derandomize=True,
    max_examples=80,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture
def paths(write_file):
    return [write_file(f"x/{name}.wav") for name in "abñ"]


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_result(variant, write_file, paths):
    corpus = read_list(write_file("list.csv", VARIANTS[variant]))
    expected = [paths, ["no", "nan", "NA"], ["007", "7", "None"]]
    assert [column.tolist() for column in corpus] == expected


@pytest.mark.parametrize(("encoding", "row"), [("cp1252", 4), ("utf-16", 1)])
def test_other_encodings_must_be_explicit(encoding, row, write_file, paths):
    file = write_file("list.csv", CLEAN.encode(encoding))
    with pytest.raises(ValueError, match=f"row {row}: this is not utf-8"):
        read_list(file)
    assert read_list(file, encoding=encoding).clips.tolist() == paths


def test_only_spans_and_channels_become_clips(write_file, paths):
    rows = "file;lang;Start (s);End time;channel\nx/a.wav;de;;;\nx/a.wav;de;1,125;2.5;\n"
    corpus = read_list(write_file("list.csv", rows + "x/b.wav;de;;;0\nx/b.wav;de;0;;B\n"))
    assert corpus.speakers is None
    assert corpus.clips.tolist() == [
        paths[0],
        Clip(paths[0], start=1.125, end=2.5),
        Clip(paths[1], channel=0),
        Clip(paths[1], start=0, channel=1),
    ]


@pytest.mark.parametrize(
    ("header", "end"),
    [
        ("segStart,segEnd", 2),
        ("SEGSTART,SEGEND", 2),
        ("onsetSec,offsetSec", 2),
        ("tmin,tmax", 2),
        ("xmin,xmax", 2),
        ("from,to", 2),
        ("From (s),To (s)", 2),
        ("t_start,t_end", 2),
        ("tbeg,tdur", 2.5),
        ("offset,duration", 2.5),
        ("start,length", 2.5),
    ],
)
def test_unread_span_columns_raise_with_both_remedies(header, end, write_file, paths):
    file = write_file("list.csv", f"path,language,{header}\nx/a.wav,de,0.5,2\n")
    with pytest.raises(ValueError, match="may select a span") as error:
        read_list(file)
    used, ignored = map(ast.literal_eval, re.findall("columns=({.*?})", str(error.value)))
    assert read_list(file, columns=used).clips.tolist() == [Clip(paths[0], start=0.5, end=end)]
    expected = Clip(paths[0], start=0.5) if header == "start,length" else paths[0]
    assert read_list(file, columns=ignored).clips.tolist() == [expected]


def test_other_columns_are_not_mistaken_for_spans(write_file, paths):
    header = "path,language,from,to,duration,gender,weekend,channels,signal_to_noise"
    file = write_file("list.csv", header + "\nx/a.wav,de,Bonn,Kiel,3,1,0,2,20" * 2)
    assert read_list(file).clips.tolist() == [paths[0]] * 2


def test_columns_can_be_named_or_left_unread(write_file, paths, tmp_path):
    rows = (
        f"take,language,dialect,channel,speaker\na.wav,es,es-MX,radio,s1\n{paths[1]},es,es-AR,,\n"
    )
    columns = {"path": "Take", "language": "dialect", "channel": None}
    clips, languages, speakers = read_list(
        write_file("list.csv", rows), columns=columns, root=tmp_path / "x", speakers=False
    )
    assert (clips.tolist(), languages.tolist(), speakers) == (paths[:2], ["es-MX", "es-AR"], None)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": "language"}, r"the keys \['label'\]"),
        ({"end": "speaker", "duration": "speaker"}, "both 'end' and 'duration'"),
        ({"speaker": "who"}, "'who' is not among the columns"),
        ({"language": "dialect"}, r"no header row with the columns \['path', 'dialect'\]"),
    ],
)
def test_invalid_columns_parameter_raises(columns, message, write_file):
    with pytest.raises(ValueError, match=message):
        read_list(write_file("list.csv", CLEAN), columns=columns)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        ("x/a.wav,de\nx/b.wav,en", "starts with 'x/a.wav,de' and has no header row"),
        ("path,language\n", "contains no clips"),
        ("path,language,Language\nx/a.wav,de,en", "the language could be any of"),
        ("path,language,start_ms\nx/a.wav,de,500", r"\['start_ms'\] may select a span"),
        ("path,language,side\nx/a.wav,de,B", "columns={'channel': 'side'}"),
        ("path,language,fold\nx/a.wav,de,0\nx/b.wav,1", "row 3: there are fewer cells"),
        ("path\tlanguage\tfold\nx/a.wav\t1", "row 2: there are fewer cells"),
        ("path,language,fold,\nx/a.wav,1,\nx/b.wav,de,0,", "row 2: there are fewer cells"),
        (
            "path,language,inicio,fin\nx/a.wav,de,0,1\n./x/a.wav,en,1,2",
            r"row 3: .* language 'en', but the same audio has 'de' at .*row 2.*\['inicio', 'fin'\]",
        ),
        ("path,language,speaker\nx/a.wav,de,s1\nx/a.wav,de,s2", "row 3: .* the speaker 's2'"),
        ("path,language,start\nx/a.wav,de,\nx/a.wav,en,0", "row 3: .* the same audio"),
        ("Title\npath,language\n\nx/a.wav,", "row 4: the language is empty"),
        ("path,language\n,de", "row 2: the path is empty"),
        ("path,language\nx/a.wav,de\nTotal,1", "row 3: there is no file .*Total"),
        ("path,language\nx/a.wav,Chinese, Mandarin", "row 2: there are more cells"),
        ("path,text,language,note\nx/a.wav,a,b,de,\nx/b.wav,c,de,", "row 2: there are more cells"),
        ("path,text,language,note\nx/b.wav,c,de,\nx/a.wav,a,b,de,", "row 3: there are more cells"),
        ("path,language\nx/a.wav,de\0", "row 2: the label .* contains a control character"),
        ("path,language,speaker\nx/a.wav,de,s1\nx/b.wav,de,", "row 3: this clip has no speaker"),
        ('path,language,text\nx/a.wav,de,"Well\nx/b.wav,de,then', "row 2: a quote is unmatched"),
        ('path,language,text\nx/a.wav,de,"Well\nx/b.wav,de,then"', "row 2: a quote is unmatched"),
        ("path,language,end\nx/a.wav,de,nan", "row 2: the end 'nan' is not a decimal number"),
        ("path,language,end\nx/a.wav,de,1:30", "row 2: the end '1:30' is not a decimal number"),
        ("path\tlanguage\tend\nx/a.wav\tde\t1,250", "row 2: the end '1,250' may be 1.250 or 1250"),
        ("path,language,start,end\nx/a.wav,de,3,2", "row 2: .*end"),
        ("path,language,channel\nx/a.wav,de,radio", "row 2: the channel 'radio'"),
    ],
)
@pytest.mark.usefixtures("paths")
def test_errors_name_the_row_and_cause(text, message, write_file):
    with pytest.raises(ValueError, match=message):
        read_list(write_file("list.csv", text))


def test_labels_are_normalized_to_nfc(write_file, paths):
    file = write_file("list.csv", "path,language\nx/a.wav,español\nx/b.wav,espan\u0303ol")
    assert read_list(file).languages.tolist() == ["español"] * 2


def test_no_break_space_inside_a_label_is_a_space(write_file, paths):
    file = write_file("list.csv", "path,language\nx/a.wav,Swiss German\nx/b.wav,Swiss\xa0German")
    assert read_list(file).languages.tolist() == ["Swiss German"] * 2


def test_missing_files_are_counted_or_kept(write_file):
    file = write_file("list.csv", "path,language\n" + "".join(f"{n}.wav,de\n" for n in range(9)))
    with pytest.raises(ValueError, match="9 of 9 clips have no file"):
        read_list(file)
    assert len(read_list(file, check_files=False).clips) == 9


words = st.text("aNñ語0 ,;|\"'#=", min_size=1, max_size=8).map(str.strip).filter(bool)


@QUICK_SETTINGS
@given(
    rows=st.lists(st.tuples(words, words, words), min_size=1, max_size=5, unique_by=itemgetter(0)),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n"]),
    order=st.permutations(range(3)),
)
def test_csv_writer_round_trip(rows, delimiter, quoting, newline, order, write_file, tmp_path):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=newline)
    writer.writerows([row[i] for i in order] for row in [("path", "language", "speaker"), *rows])
    corpus = read_list(write_file("list.csv", text.getvalue()), check_files=False)
    expected = [(str(tmp_path / path), language, speaker) for path, language, speaker in rows]
    assert list(zip(*corpus, strict=True)) == expected


@QUICK_SETTINGS
@given(st.lists(st.text('ab1,;"\t\0 ', max_size=6), min_size=1, max_size=4), st.sampled_from(",\t"))
def test_no_row_is_lost_silently_for_any_last_cell(write_file, notes, delimiter):
    rows = [("path", "language", "note"), *((f"{n}.wav", "de", x) for n, x in enumerate(notes))]
    file = write_file("list.csv", "\n".join(map(delimiter.join, rows)))
    with suppress(ValueError):
        assert read_list(file, check_files=False).languages.tolist() == ["de"] * len(notes)


@needs_data
def test_real_list():
    corpus, speech = read_list(DATA / "speech" / "languages16.tsv"), read_speech_list("languages16")
    assert corpus.clips.tolist() == speech.path.tolist()
    assert corpus.languages.tolist() == speech.language.tolist()
    assert corpus.speakers.tolist() == speech.speaker.tolist()
