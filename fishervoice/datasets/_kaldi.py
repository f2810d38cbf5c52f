"""Kaldi data directories."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._base import ClipError, StrPath
from ..audio import as_source, read_format
from ._corpus import Corpus, Entry, make_corpus
from ._files import resolve_directory, resolve_path
from ._table import parse_number, read_lines

_EXTENDED_FILENAME = re.compile(r"^\||\|$|^-$|:\d+$")
# NIST's scoring tools number the sides from 1.
_SIDE_CHANNELS = {"A": 0, "B": 1, "1": 0, "2": 1}


class _Record(NamedTuple):
    """A line of a Kaldi table: its location, and the text after the id."""

    location: str
    value: str


type _Records = dict[str, _Record]


def read_kaldi(
    folder: StrPath, *, root: StrPath | None = None, speakers: bool = True, check_files: bool = True
) -> Corpus:
    """Read a Kaldi data directory.

    ``wav.scp`` and ``utt2lang`` are required; ``utt2spk``, ``segments`` and
    ``reco2file_and_channel`` are optional. Commands and archive offsets in ``wav.scp`` raise an
    error; nothing is executed.

    Parameters
    ----------
    folder : path
        The data directory, such as ``data/train``.
    root : path, optional
        The base of relative paths in ``wav.scp``. By default, whichever contains them of the data
        directory, the Kaldi recipe's directory two levels above it and the working directory.
    speakers : bool, default=True
        Whether to read ``utt2spk``.
    check_files : bool, default=True
        Whether a missing audio file raises an error.

    Returns
    -------
    Corpus
        In the order of ``segments``, or without it of ``wav.scp``.

    Raises
    ------
    ValueError
        With the file, the line and the cause.
    """
    directory = resolve_directory(folder)
    return make_corpus(_iter_entries(directory, root, speakers), directory, check_files=check_files)


def _iter_entries(directory: Path, root: StrPath | None, speakers: bool) -> Iterator[Entry]:
    recordings = _read_records(directory / "wav.scp")
    for location, path in recordings.values():
        if _EXTENDED_FILENAME.search(path):
            raise ValueError(
                f"{location}: {path!r} is a command, pipe or archive offset, which is never run or "
                "opened. List the audio file itself, or save the command's output and list that."
            )
    root = _find_root(directory, recordings) if root is None else resolve_directory(root)
    paths = {name: resolve_path(record.value, root) for name, record in recordings.items()}
    channels = _read_channels(directory / "reco2file_and_channel", recordings, paths)
    has_segments = (directory / "segments").exists()
    utterances = _read_records(directory / "segments") if has_segments else recordings
    languages = _read_labels(directory / "utt2lang", utterances)
    has_speakers = speakers and (directory / "utt2spk").exists()
    speaker_labels = _read_labels(directory / "utt2spk", utterances) if has_speakers else {}
    for name, record in utterances.items():
        recording, start, end, channel = (
            _parse_segment(record, recordings) if has_segments else (name, None, None, None)
        )
        channel = channels.get(recording) if channel is None else channel
        labels = languages[name], speaker_labels.get(name, "")
        yield Entry(record.location, paths[recording], *labels, start, end, channel)


def _read_records(file: Path) -> _Records:
    records: _Records = {}
    for line_number, line in enumerate(read_lines(file), 1):
        location = f"{file}, line {line_number}"
        match line.strip().split(maxsplit=1):
            case [name]:
                raise ValueError(f"{location}: nothing follows the id {name!r}.")
            case [name, _] if name in records:
                raise ValueError(
                    f"{location}: the id {name!r} is also at {records[name].location}."
                )
            case [name, value]:
                records[name] = _Record(location, value)
    return records


def _check_ids_listed(expected: _Records, actual: _Records, kind: str, file: Path) -> None:
    for name, (location, _) in expected.items():
        if name not in actual:
            raise ValueError(f"{location}: the {kind} {name!r} is not in {file.name}.")


def _read_labels(file: Path, utterances: _Records) -> dict[str, str]:
    records = _read_records(file)
    for name, (location, label) in records.items():
        if name not in utterances:
            raise ValueError(f"{location}: the utterance {name!r} has no audio.")
        if len(label.split()) > 1:
            raise ValueError(f"{location}: expected one field after the id, got {label!r}.")
    _check_ids_listed(utterances, records, "utterance", file)
    return {name: record.value for name, record in records.items()}


def _read_channels(file: Path, recordings: _Records, paths: dict[str, str]) -> dict[str, int]:
    """Return the channel of each recording that is one side of a multichannel file."""
    if not file.exists():
        return {}
    records = _read_records(file)
    _check_ids_listed(recordings, records, "recording", file)
    channels = {}
    for name, path in paths.items():
        location, value = records[name]
        fields = value.upper().split()
        if len(fields) < 2 or fields[-1] not in _SIDE_CHANNELS:
            raise ValueError(f"{location}: expected 'recording file side', with side A or B.")
        # The table also describes sides that were already extracted into mono files.
        if not _is_mono(path):
            channels[name] = _SIDE_CHANNELS[fields[-1]]
    return channels


def _is_mono(path: str) -> bool:
    try:
        return read_format(as_source(path, None))[1] == 1
    except ClipError:  # `fit` reports it
        return False


def _parse_segment(
    record: _Record, recordings: _Records
) -> tuple[str, float, float | None, int | None]:
    """Return a segment's recording, start, end and channel."""
    location, value = record
    fields = re.fullmatch(r"(\S+)\s+(\S+)\s+(\S+)(?:\s+(\d{1,4}))?", value)
    if not fields:
        raise ValueError(f"{location}: expected 'utterance recording start end [channel]'.")
    recording, channel = fields[1], fields[4]
    if recording not in recordings:
        raise ValueError(f"{location}: the recording {recording!r} is not in wav.scp.")
    try:
        start, end = parse_number(fields[2]), parse_number(fields[3])
    except ValueError as error:
        raise ValueError(f"{location}: the time {error}.") from None
    # In Kaldi, an end of -1 is the end of the recording.
    return recording, start, None if end == -1 else end, int(channel) if channel else None


def _find_root(directory: Path, recordings: _Records) -> Path:
    """Find the base of relative paths: Kaldi's working directory, which is not recorded."""
    candidates = (directory, directory.parent.parent, Path.cwd())
    for location, path in recordings.values():
        roots = {resolve_path(path, root): root for root in candidates}
        if len(roots) == 1:  # an absolute path
            continue
        matches = {
            Path(file).resolve(): root for file, root in roots.items() if Path(file).is_file()
        }
        if len(matches) > 1:
            raise ValueError(
                f"{location}: {path!r} may be any of {sorted(map(str, matches))}. Pass root=."
            )
        if matches:
            return matches.popitem()[1]
    return directory
