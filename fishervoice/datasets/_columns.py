"""The roles of a list's columns, inferred from its header."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._records import FRAME_NAME, convert_frame, is_json, parse_json_table
from ._table import Table, normalize_column_name, parse_table, read_lines

type _ColumnNames = Mapping[str, str | None]

_SECONDS = "(time)?(s|secs?|seconds)?"
# Matched against normalized column names.
_COLUMN_PATTERNS = {
    "path": "(audio|wav|clip)?(file(path|name)?|path)|audio|wav",
    "language": "(lang|language|locale)(id|code|name|label)?",
    "speaker": "(speaker|spk|spkr|talker)(id|name)?|clientid",
    "start": f"(start|begin){_SECONDS}",
    "end": f"(end|stop){_SECONDS}",
    "channel": "channel(id|index)?",
}
# `duration` is read only on request: most lists that have one give the file's, in any unit.
_ROLES = [*_COLUMN_PATTERNS, "duration"]
_REQUIRED_ROLES = ("path", "language")
_PREFIX = "(seg|segment|clip|utt|span|time|t)?"
_UNIT = "(time|ms|msec|s|secs?|seconds|samples?|frames?)?"
# Matched against the words of an unread column's name, whose unit or meaning is uncertain.
_SELECTION_PATTERNS = {
    "start": rf"\b({_PREFIX}(start|begin|beg|onset){_UNIT}|[tx] ?min|t ?0|[bs]time)\b"
    rf"|^{_PREFIX} ?from ?{_UNIT}$",
    "end": rf"\b({_PREFIX}(end|stop|finish){_UNIT}|[tx] ?max|etime)\b"
    rf"|^{_PREFIX} ?(to|until) ?{_UNIT}$",
    "offset": rf"\b{_PREFIX}offset{_UNIT}\b",
    "duration": rf"\b{_PREFIX}(dur|duration|len|length){_UNIT}\b",
    "channel": r"^(audio |call )?(channel|chan|chnl|side|leg)( (no|num|number|id|idx))?$",
}
SIDE_CHANNELS = {"a": 0, "b": 1, "left": 0, "right": 1}


def read_list_table(
    source: Any, names: dict[str, str | None], encoding: str
) -> tuple[Table, dict[str, int]]:
    """Return the table of a `Path` or a data frame, and the column index of each role.

    `names` overrides the inference.
    """
    if unknown_roles := names.keys() - set(_ROLES):
        raise ValueError(f"columns has the keys {sorted(unknown_roles)}; expected any of {_ROLES}.")
    if names.get("duration") and names.setdefault("end", None):
        raise ValueError("columns names both 'end' and 'duration'; pass only one.")

    def is_header(row: list[str]) -> bool:
        row_names = _add_nemo_names(row, names)
        return all(_match_columns(role, row, row_names) for role in _REQUIRED_ROLES)

    expected = (
        f"the columns {[names.get(role, role) for role in _REQUIRED_ROLES]}. Add them, or name the "
        "list's own columns, as in columns={'path': 'recording', 'language': 'label'}."
    )
    if not isinstance(source, Path):
        table, source = convert_frame(source), FRAME_NAME
    elif is_json(lines := read_lines(source, encoding)):
        table = parse_json_table(lines, source)
    else:
        table = parse_table(lines, source, is_header, expected)
    if not is_header(table.header):
        raise ValueError(f"{source} has {table.header}, but needs {expected}")
    names = _add_nemo_names(table.header, names)
    indices, rows = _find_columns(table.header, names, source), list(table.rows)
    candidates = [
        name
        for index, name in enumerate(table.header)
        if index not in indices.values() and any(_is_time_or_channel(row[index]) for _, row in rows)
    ]
    _check_unread_columns(candidates, indices, names, source)
    return table._replace(rows=rows), indices


def _add_nemo_names(header: list[str], names: _ColumnNames) -> dict[str, str | None]:
    """Return `names`, with NeMo's keys for the other roles if `header` is that of its manifests."""
    keys, defaults = set(map(normalize_column_name, header)), {}
    if "audiofilepath" in keys:
        if not _match_columns("language", header, {}):
            defaults["language"] = "source_lang" if "sourcelang" in keys else "label"
        # Without an offset, the duration is that of the whole file.
        if "offset" in keys and "start" not in names and not _match_columns("start", header, {}):
            defaults["start"] = "offset"
            if "duration" in keys and not _match_columns("end", header, names):
                defaults["duration"] = "duration"
    return {**defaults, **names}


def _match_columns(role: str, header: list[str], names: _ColumnNames) -> list[int]:
    """Return the indices of a role's candidate columns. An exact name excludes synonyms."""
    requested_name = names.get(role, role if role in _COLUMN_PATTERNS else None)
    if not requested_name:
        return []
    candidates = {index: normalize_column_name(name) for index, name in enumerate(header) if name}
    exact_matches = [
        index for index, name in candidates.items() if name == normalize_column_name(requested_name)
    ]
    if exact_matches or role in names:
        return exact_matches
    return [
        index for index, name in candidates.items() if re.fullmatch(_COLUMN_PATTERNS[role], name)
    ]


def _find_columns(header: list[str], names: _ColumnNames, file: Path | str) -> dict[str, int]:
    """Return the column index of each role that the list has."""
    indices = {}
    for role in _ROLES:
        matches = _match_columns(role, header, names)
        if len(matches) > 1:
            raise ValueError(
                f"{file}, header: the {role} could be any of {[header[i] for i in matches]}. "
                f"Rename one, or choose with columns={{{role!r}: ...}}."
            )
        if matches:
            indices[role] = matches[0]
        elif names.get(role) is not None:
            raise ValueError(f"{file}, header: {names[role]!r} is not among the columns {header}.")
    return indices


def _is_time_or_channel(cell: Any) -> bool:
    text = "" if isinstance(cell, bytes | dict) else str(cell)  # those may hold audio
    return text.lower() in SIDE_CHANNELS or any(map(str.isdigit, text))


def _check_unread_columns(
    unread_columns: list[str], indices: Mapping[str, int], names: _ColumnNames, file: Path | str
) -> None:
    """Raise if an unread column is named like a span or a channel, which must not be ignored."""
    matches: dict[str, str] = {}
    for name in unread_columns:
        words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).casefold().strip()
        for role, pattern in _SELECTION_PATTERNS.items():
            if re.search(pattern, words):
                matches.setdefault(role, name)
                break
    has_start = "start" in matches or "start" in indices
    # An offset is the end in `onset,offset`, and the start in `offset,duration`.
    if offset := matches.pop("offset", None):
        matches.setdefault("end" if has_start else "start", offset)
    resolved_roles = indices.keys() | names.keys()
    duration = matches.pop("duration", None)
    suggestion = {role: name for role, name in matches.items() if role not in resolved_roles}
    if (
        duration
        and ("start" in suggestion or "start" in indices)
        and not {"end", "duration"} & (resolved_roles | suggestion.keys())
    ):
        suggestion["duration"] = duration
    if suggestion:
        raise ValueError(
            f"{file}, header: the columns {list(suggestion.values())} may select a span or a "
            f"channel. If they do (in seconds, or from 0), pass "
            f"columns={dict(names) | suggestion}; "
            f"to ignore them, pass columns={dict(names) | dict.fromkeys(suggestion)}."
        )
