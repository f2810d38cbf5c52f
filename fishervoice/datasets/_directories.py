"""Corpora with one directory per language."""

import re
from collections.abc import Iterator
from locale import windows_locale
from pathlib import Path

from .._base import StrPath
from ._corpus import Corpus, Entry, make_corpus
from ._files import iter_audio_files, resolve_directory

_SPLIT_NAME = re.compile(r"(?<![a-z])(train(ing)?|test(ing)?|validation|evaluation)(set)?(?![a-z])")
# Each of these alone could be a label (`dev` and `val` are ISO 639-3 codes), but not all labels.
_GENERIC_NAME = re.compile(
    r"(dev|devel|development|val|valid|eval|split|fold|part|batch"
    r"|audios?|clips|data|recordings|wavs?|mp3s?|flac)[\W_]*\d*"
)
_LANGUAGE_CODES = {name[:2] for name in windows_locale.values() if name[2:3] in ("", "_")}


def read_folders(folder: StrPath, *, speakers: bool = True) -> Corpus:
    """Read a corpus laid out as ``language/clip`` or ``language/speaker/clip``.

    The clips are the files that `find_audio_files` lists, at any depth.

    Parameters
    ----------
    folder : path
        The directory that contains one directory per language.
    speakers : bool, default=True
        Whether the second level of directories is speakers. The same name under two languages
        is one speaker, so that a split never puts a bilingual speaker on both sides.

    Returns
    -------
    Corpus
        Sorted by path.

    Raises
    ------
    ValueError
        If there is no audio, a clip has no language directory, only some clips have a speaker
        directory, or the directories are named like splits, as in ``train/de/clip``.
    """
    root = resolve_directory(folder)
    entries = list(_iter_entries(root, speakers))
    if entries:
        _check_layout(root, entries)
    return make_corpus(entries, root, check_files=False)


def _iter_entries(root: Path, speakers: bool) -> Iterator[Entry]:
    for path in iter_audio_files(root):
        directories = path.parts[len(root.parts) : -1]
        if not directories:
            raise ValueError(
                f"{path} has no language: {root} must contain one directory per language, "
                "with the audio inside those."
            )
        speaker = directories[1] if speakers and len(directories) > 1 else ""
        yield Entry(str(path), str(path), directories[0], speaker)


def _check_layout(root: Path, entries: list[Entry]) -> None:
    """Raise if the directory names show that a level is not the languages or the speakers."""
    languages = sorted({entry.language for entry in entries})
    speakers = sorted({entry.speaker for entry in entries})
    suspects = [name for name in languages if _SPLIT_NAME.search(name.casefold())]
    if not suspects and (
        all(map(_is_generic_name, languages))
        or (
            len(speakers) > 1
            and all(map(_is_language_code, speakers))
            and not any(map(_is_language_code, languages))
        )
    ):
        suspects = languages
    if suspects:
        example = next((name for name in suspects if "train" in name.casefold()), suspects[0])
        raise ValueError(
            f"The directories {suspects[:5]} in {root} are not named like languages. If the "
            f"languages are one level down, call read_folders({str(root / example)!r}). "
            "Otherwise rename the directories, or list the clips for read_list."
        )
    if all(map(_is_generic_name, speakers)):
        raise ValueError(
            f"The second-level directories {speakers[:5]} are not named like speakers. "
            f"Call read_folders({str(root)!r}, speakers=False)."
        )


def _is_generic_name(name: str) -> bool:
    name = name.strip().casefold()
    return bool(_SPLIT_NAME.search(name) or _GENERIC_NAME.fullmatch(name))


def _is_language_code(name: str) -> bool:
    return re.sub(r"[-_][A-Z]{2}$", "", name.strip()) in _LANGUAGE_CODES
