import re
from pathlib import Path

import pytest

from fishervoice.datasets import find_audio_files, load_sample, read_folders
from tests.corpora import DATA, needs_data


def test_one_directory_per_language(tmp_path, write_file, monkeypatch):
    paths = [
        write_file("NA/b.WAV"),
        write_file("nan/a.m4a"),
        write_file("no/a.webm"),
        write_file("no/ñ 語.Sph"),
    ]
    monkeypatch.chdir(tmp_path)
    clips, languages, speakers = read_folders(".")
    assert clips.tolist() == paths
    assert clips[languages == "no"].tolist() == paths[2:]
    assert languages.tolist() == ["NA", "nan", "no", "no"]
    assert speakers is None


def test_same_name_under_two_languages_is_one_speaker(tmp_path, write_file):
    for name in ["es/s1/a.wav", "gl/s1/day1/b.opus", "gl/s2/c.mp3"]:
        write_file(name)
    assert read_folders(tmp_path).speakers.tolist() == ["s1", "s1", "s2"]


def test_non_audio_files_are_skipped(tmp_path, write_file):
    clip = write_file("de/a.wav")
    other_files = [".DS_Store", "README", "de/._a.wav", "de/a.txt", "de/Thumbs.db", "de/list.m3u"]
    for name in [*other_files, "de/.trash/b.wav", "__MACOSX/de/a.wav", "docs/notes.pdf"]:
        write_file(name, "text".encode("utf-16"))
    assert read_folders(tmp_path).clips.tolist() == [clip]


def test_audio_is_detected_by_signature(tmp_path, write_file):
    ogg = Path(load_sample().clips[0]).read_bytes()
    paths = [write_file("de/2024.01.05", ogg), write_file("de/memo", ogg)]
    assert read_folders(tmp_path).clips.tolist() == paths


@needs_data
def test_real_formats_are_detected_without_a_suffix(tmp_path, write_file):
    not_audio = {"expected.tsv", "empty.wav", "web-page.mp3"}
    expected = set()
    for index, file in enumerate((DATA / "audio-forms").iterdir()):
        path = write_file(f"de/{index}", file.read_bytes()[:100])
        if file.name not in not_audio:
            expected.add(path)
    assert set(read_folders(tmp_path).clips) == expected


def test_links_are_followed_unless_cyclic_or_broken(tmp_path, write_file):
    write_file("disk/a.wav")
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    (corpus / "gl").symlink_to(tmp_path / "disk")
    assert read_folders(corpus).languages.tolist() == ["gl"]
    (tmp_path / "disk" / "up").symlink_to(corpus)
    with pytest.raises(ValueError, match="up is a cyclic link"):
        read_folders(corpus)
    (corpus / "es").symlink_to(tmp_path / "unmounted")
    with pytest.raises(ValueError, match="es is a broken link"):
        read_folders(corpus)


def test_partial_speakers_raise_unless_disabled(tmp_path, write_file):
    paths = [write_file("de/direct.wav"), write_file("de/s1/a.wav")]
    with pytest.raises(ValueError, match=r"direct\.wav: this clip has no speaker"):
        read_folders(tmp_path)
    clips, _, speakers = read_folders(tmp_path, speakers=False)
    assert (clips.tolist(), speakers) == (paths, None)


def test_invalid_directory_raises(tmp_path, write_file):
    with pytest.raises(ValueError, match="missing is not a directory"):
        read_folders(tmp_path / "missing")
    with pytest.raises(ValueError, match="contains no clips"):
        read_folders(tmp_path)
    write_file("de/a.wav")
    write_file("stray.wav")
    with pytest.raises(ValueError, match=r"stray\.wav has no language"):
        read_folders(tmp_path)


def test_invisible_characters_around_a_name_are_stripped(tmp_path, write_file):
    for name in ["de/s1/a.wav", "de /s1 /b.wav", "\xa0de/ s1/c.wav", "de\u200b/\u200es1/d.wav"]:
        write_file(name)
    _, languages, speakers = read_folders(tmp_path)
    assert (languages.tolist(), speakers.tolist()) == (["de"] * 4, ["s1"] * 4)


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        (["test", "train"], "train"),
        (["Dev", "Training_Set"], "Training_Set"),
        (["train-clean-100"], "train-clean-100"),
        (["dev", "eval"], "dev"),
        (["fold1", "fold2"], "fold1"),
        (["audio"], "audio"),
        (["2024", "2025"], "2024"),
    ],
)
def test_level_above_the_languages_raises_with_the_correct_call(
    directories, expected, tmp_path, write_file
):
    for directory in directories:
        write_file(f"{directory}/de/x.ogg")
        write_file(f"{directory}/pt-BR/y.ogg")
    call = f"read_folders({str(tmp_path / expected)!r})"
    with pytest.raises(ValueError, match=re.escape(call)):
        read_folders(tmp_path)
    assert read_folders(tmp_path / expected).languages.tolist() == ["de", "pt-BR"]


@pytest.mark.parametrize("directories", [["train", "test"], ["clips"]])
def test_second_level_that_is_not_speakers_raises(directories, tmp_path, write_file):
    for directory in directories:
        write_file(f"de/{directory}/x.ogg")
    with pytest.raises(ValueError, match="speakers=False"):
        read_folders(tmp_path)
    assert set(read_folders(tmp_path, speakers=False).languages) == {"de"}


def test_labels_that_resemble_splits_or_codes_are_read(tmp_path, write_file):
    for name in ["ca/test/a.wav", "dev/Dev/a.wav", "val/es/a.wav", "val/Testa/a.wav"]:
        write_file(name)
    assert read_folders(tmp_path).languages.tolist() == ["ca", "dev", "val", "val"]


def test_find_audio_files_lists_every_depth_sorted(tmp_path, write_file, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_audio_files(".") == []
    names = ["a b/x.MP3", "a.wav", "a/b/c/x.mp4", "train/x.ogg"]
    paths = [*(write_file(name) for name in names), write_file("voicemail", b"OggS")]
    for name in ["a/._x.wav", ".cache/x.wav", "__MACOSX/x.wav", "notes.txt"]:
        write_file(name)
    assert find_audio_files(".") == paths
    with pytest.raises(ValueError, match=r"a\.wav is not a directory"):
        find_audio_files("a.wav")
