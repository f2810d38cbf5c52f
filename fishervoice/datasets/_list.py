"""Lists of clips: CSV, TSV, JSON Lines and data frames."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .._base import StrPath
from ._columns import SIDE_CHANNELS, read_list_table
from ._corpus import Corpus, Entry, make_corpus
from ._files import resolve_directory, resolve_path
from ._records import FRAME_NAME
from ._table import Table, parse_number


def read_list(
    file: Any,
    *,
    columns: Mapping[str, str | None] | None = None,
    root: StrPath | None = None,
    speakers: bool = True,
    encoding: str = "utf-8",
    check_files: bool = True,
) -> Corpus:
    """Read a CSV, TSV or JSON Lines list, or a data frame, that has one row per clip.

    The columns are ``path`` and ``language``, and optionally ``speaker``, ``start`` and ``end``
    (in seconds) and ``channel`` (from 0, or A and B). Their case, spaces and order do not matter,
    and common synonyms such as ``file_name`` and ``lang`` are accepted. Other columns, title rows
    and empty rows are ignored. Labels remain strings, including ``NA`` and ``007``.

    A list with the column ``audio_filepath`` is a NeMo manifest: ``offset`` and ``duration`` give
    the span, and the language is ``lang``, or else ``source_lang`` or ``label``.

    Parameters
    ----------
    file : path or data frame
        JSON Lines, or text with a header, delimited by commas, semicolons, tabs or vertical bars.
        A data frame may be of pandas, Polars, PyArrow or any library that narwhals supports.
    columns : mapping, optional
        The list's own name for any of the six columns, such as ``{"language": "dialect"}``, or
        None to leave an optional column unread. The key ``"duration"`` names a column of span
        durations in seconds, which replaces ``end``.
    root : path, optional
        The base of relative paths; by default the list's directory, or for a data frame the
        working directory.
    speakers : bool, default=True
        Whether to read the speakers.
    encoding : str, default="utf-8"
        The list's encoding. Excel's plain "CSV" is often ``"cp1252"``, and its "Unicode text"
        is ``"utf-16"``.
    check_files : bool, default=True
        Whether a missing audio file raises an error.

    Returns
    -------
    Corpus
        In row order.

    Raises
    ------
    ValueError
        With the row and the cause.
    """
    path = Path(file).expanduser().absolute() if isinstance(file, str | os.PathLike) else None
    names = dict(columns or {}) | ({} if speakers else {"speaker": None})
    table, indices = read_list_table(path or file, names, encoding)
    if root is None:
        root = path.parent if path else Path.cwd()
    entries = _iter_entries(table, indices, resolve_directory(root))
    unread = [name for index, name in enumerate(table.header) if index not in indices.values()]
    hint = f" If {unread} include the span or channel, name them in columns=." if unread else ""
    return make_corpus(entries, path or FRAME_NAME, check_files=check_files, conflict_hint=hint)


def _iter_entries(table: Table, indices: Mapping[str, int], root: Path) -> Iterator[Entry]:
    # Spreadsheets delimit with semicolons in locales that have a decimal comma.
    decimal_comma = table.delimiter == ";"
    for location, cells in table.rows:
        row = {
            role: text
            for role, index in indices.items()
            if (text := _format_cell(cells[index], role, location))
        }
        if "path" not in row:
            raise ValueError(f"{location}: the path is empty.")
        times = {}
        for role in ("start", "end", "duration"):
            try:
                if role in row:
                    times[role] = parse_number(row[role], decimal_comma=decimal_comma)
            except ValueError as error:
                raise ValueError(
                    f"{location}: the {role} {error}. Write seconds, such as 75.5."
                ) from None
        if times.get("duration"):  # in NeMo's manifests, 0 means the rest of the file
            times["end"] = times.get("start", 0) + times["duration"]
        yield Entry(
            location,
            resolve_path(row["path"], root),
            row.get("language", ""),
            row.get("speaker", ""),
            times.get("start"),
            times.get("end"),
            _parse_channel(row["channel"], location) if "channel" in row else None,
        )


def _format_cell(value: Any, role: str, location: str) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool | Iterable):
        raise ValueError(
            f"{location}: the {role} must be text or a number; got a {type(value).__name__}."
        )
    # pandas stores integers as floats in a column that has missing values.
    is_integer = isinstance(value, float) and value.is_integer()
    return "" if value is None else str(int(value) if is_integer else value)


def _parse_channel(text: str, location: str) -> int:
    if text.lower() in SIDE_CHANNELS:
        return SIDE_CHANNELS[text.lower()]
    # pandas writes 1.0 in a column that has missing values.
    if match := re.fullmatch(r"(\d{1,4})([.,]0+)?", text):
        return int(match[1])
    raise ValueError(
        f"{location}: the channel {text!r} is not an index from 0, A, B, left or right. If the "
        "column means something else, pass columns={'channel': None}."
    )
