import pytest

from fishervoice.datasets import read_common_voice
from tests.corpora import DATA, needs_data

HEADER = "client_id\tpath\tsentence\tlocale\tsegment\n"


def test_unescaped_quotes_merge_no_rows(tmp_path, write_file):
    paths = [write_file(f"renamed/clips/{name}.mp3") for name in "abc"]
    rows = 'x\ta.mp3\t"Well\tnan\t\ny\tb.mp3\t"so" it\u2028is\tnan\t\nx\tc.mp3\tthen"\tnan\t\n'
    write_file("renamed/validated.tsv", HEADER + rows)
    for directory in (tmp_path, tmp_path / "renamed"):
        columns = [column.tolist() for column in read_common_voice(directory)]
        assert columns == [paths, ["nan"] * 3, ["x", "y", "x"]]


def test_language_is_the_directory_name_without_a_locale_column(tmp_path, write_file):
    for language in ("ga-IE", "no"):
        write_file(f"{language}/dev.tsv", "client_id\tpath\nx\ta.mp3\n")
    corpus = read_common_voice(tmp_path, split="dev", speakers=False, check_files=False)
    assert (corpus.languages.tolist(), corpus.speakers) == (["ga-IE", "no"], None)


@pytest.mark.parametrize("sentence", ["one\ttwo", "one\ntwo"])
def test_delimiter_inside_a_sentence_raises(sentence, tmp_path, write_file):
    write_file("de/validated.tsv", f"{HEADER}x\ta.mp3\tJa.\tde\t\nx\tb.mp3\t{sentence}\tde\t\n")
    with pytest.raises(ValueError, match=r"row 3: there are (more|fewer) cells"):
        read_common_voice(tmp_path, check_files=False)


def test_incomplete_download_raises(tmp_path, write_file):
    with pytest.raises(ValueError, match=r"contains validated\.tsv"):
        read_common_voice(tmp_path)
    write_file("de/validated.tsv", HEADER + "x\ta.mp3\tJa.\tde\t\n")
    with pytest.raises(ValueError, match=r"validated\.tsv, row 2: there is no file"):
        read_common_voice(tmp_path)
    write_file("de/clips/a.mp3")
    write_file("en/clips/a.mp3")
    with pytest.raises(ValueError, match=r"en.validated\.tsv cannot be read"):
        read_common_voice(tmp_path)


def test_second_locale_in_a_table_raises(tmp_path, write_file):
    write_file("de/validated.tsv", f"{HEADER}x\ta.mp3\tJa.\tde\t\nx\tb.mp3\tYes.\ten\t\n")
    with pytest.raises(ValueError, match="row 3: the locale is 'en', but 'de'"):
        read_common_voice(tmp_path, check_files=False)


def test_path_without_suffix_is_an_mp3_file(tmp_path, write_file):
    paths = [
        write_file("cy/clips/0a1b.mp3"),
        write_file("cy/clips/2c3d.mp3"),
        write_file("cy/clips/4e5f"),
    ]
    write_file("cy/validated.tsv", "client_id\tpath\nx\t0a1b\nx\t2c3d.mp3\nx\t4e5f\n")
    assert read_common_voice(tmp_path).clips.tolist() == paths


@pytest.mark.parametrize(
    ("split", "indices"), [(None, [0, 1, 2, 3]), ("validated", [0, 2]), ("test", [2])]
)
def test_spontaneous_speech(split, indices, tmp_path, write_file):
    directory = "sps-corpus-3.0-2026-03-09-el-CY"
    names = [f"spontaneous-speech-el-CY-{index}.mp3" for index in range(4)]
    paths = [write_file(f"{directory}/audios/{name}") for name in names]
    rows = [
        f's{index}\t{index}\t{names[index]}\t4000\t"Yes\tCypriot Greek\t{subset}\t\n'
        for index, subset in enumerate(["train", "", "test", "unassigned"])
    ]
    header = "client_id audio_id audio_file duration_ms transcription language split quality_tags\n"
    write_file(f"{directory}/ss-corpus-el-CY.tsv", header.replace(" ", "\t") + "".join(rows))
    write_file(f"{directory}/ss-reported-audios-el-CY.tsv", "client_id\taudio_file\nx\tother.mp3\n")
    write_file(f"{directory}/ss-corpus-el-CY.qa-summary.json", "{}")
    write_file("README.md")
    for root in (tmp_path, tmp_path / directory):
        actual = list(zip(*read_common_voice(root, split=split), strict=True))
        assert actual == [(paths[index], "el-CY", f"s{index}") for index in indices]


def test_spontaneous_speech_without_its_table_raises(tmp_path, write_file):
    write_file("sps-corpus-3.0-2026-03-09-gl/audios/a.mp3")
    with pytest.raises(ValueError, match="gl contains audios but no ss-corpus-"):
        read_common_voice(tmp_path)


@needs_data
def test_real_corpus():
    directory = DATA / "speech" / "common-voice"
    clips, languages, _ = read_common_voice(directory)
    on_disk = [(str(path), path.parts[-3]) for path in directory.glob("*/clips/*.mp3")]
    assert sorted(zip(clips, languages, strict=True)) == sorted(on_disk)
