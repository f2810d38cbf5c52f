"""The result of every reader, and the checks that they share."""

import os
import re
import sys
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import category, normalize

import numpy as np

from .._base import Array
from ..audio import Clip

_CONTROL_CHARACTER = re.compile(r"[\0-\x1f]")


class Corpus(NamedTuple):
    """Clips with their languages and speakers, as object arrays of equal length.

    Attributes
    ----------
    clips : ndarray of shape (n_clips,)
        Absolute paths as strings; a `Clip` where the corpus gives a span or a channel.
    languages : ndarray of shape (n_clips,)
        Each clip's language, as a string: the `y` of `fit`.
    speakers : ndarray of shape (n_clips,) or None
        Each clip's speaker, as a string: the `groups` of a split. None if the corpus has none.
    """

    clips: Array
    languages: Array
    speakers: Array | None


class Entry(NamedTuple):
    """One clip of a corpus. `location` prefixes error messages; `speaker` is empty if unknown."""

    location: str
    path: str
    language: str
    speaker: str = ""
    start: float | None = None
    end: float | None = None
    channel: int | None = None


def make_corpus(
    entries: Iterable[Entry], source: Path | str, *, check_files: bool, conflict_hint: str = ""
) -> Corpus:
    """Validate a reader's entries and collect them into arrays.

    `conflict_hint` ends the error for the same audio under different labels.
    """
    clips, languages, speakers, missing_file_errors = [], [], [], []
    first_occurrences: dict[Hashable, tuple[str, str, str]] = {}
    location_without_speaker = None
    for entry in entries:
        language = _normalize_label(entry.language, entry.location)
        speaker = _normalize_label(entry.speaker, entry.location)
        if not language:
            raise ValueError(f"{entry.location}: the language is empty.")
        if not speaker:
            location_without_speaker = location_without_speaker or entry.location
        if check_files and not os.path.isfile(entry.path):  # noqa: PTH113 (Path is slower)
            missing_file_errors.append(f"{entry.location}: there is no file {entry.path!r}.")
        key = os.path.normpath(entry.path), entry.start or 0, entry.end, entry.channel
        first = first_occurrences.setdefault(key, (entry.location, language, speaker))
        if first[1:] != (language, speaker):
            role, label, first_label = (
                ("language", language, first[1])
                if language != first[1]
                else ("speaker", speaker, first[2])
            )
            raise ValueError(
                f"{entry.location}: {entry.path!r} has the {role} {label!r}, but the same audio "
                f"has {first_label!r} at {first[0]}. Give each its own span or channel, or remove "
                f"one.{conflict_hint}"
            )
        clips.append(_make_clip(entry))
        languages.append(language)
        speakers.append(speaker)
    if not clips:
        raise ValueError(f"{source} contains no clips.")
    if missing_file_errors:
        raise ValueError(
            "\n".join(missing_file_errors[:5])
            + f"\n{len(missing_file_errors)} of {len(clips)} clips have no file. With "
            "check_files=False they are kept, and fishervoice.audio.find_unusable lists them all."
        )
    if location_without_speaker and any(speakers):
        # A placeholder could put one speaker on both sides of a split.
        raise ValueError(
            f"{location_without_speaker}: this clip has no speaker, but others have one. Give "
            "every clip a speaker, or pass speakers=False to read none."
        )
    return Corpus(
        _to_object_array(clips),
        _to_object_array(languages),
        None if location_without_speaker else _to_object_array(speakers),
    )


def _normalize_label(label: str, location: str) -> str:
    if not label.isascii():
        # Pasted text has no-break spaces, zero-width spaces and direction marks.
        label = "".join(" " if category(char) == "Zs" else char for char in label)
        format_characters = "".join(char for char in label if category(char) == "Cf")
        label = normalize("NFC", label.strip(format_characters + " "))
    if _CONTROL_CHARACTER.search(label := label.strip()):
        raise ValueError(f"{location}: the label {label!r} contains a control character.")
    return sys.intern(label)


def _make_clip(entry: Entry) -> str | Clip:
    if entry.start is None and entry.end is None and entry.channel is None:
        return entry.path
    try:
        return Clip(entry.path, channel=entry.channel, start=entry.start, end=entry.end)
    except ValueError as error:
        raise ValueError(f"{entry.location}: {error}") from None


def _to_object_array(values: Sequence[object]) -> Array:
    # A fixed-width dtype would pad every row, and truncate a longer label assigned later.
    return np.fromiter(values, dtype=object, count=len(values))
