"""JSON Lines manifests and data frames, as tables."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

lazy import narwhals as nw

from ._table import Table

FRAME_NAME = "The data frame"
# Numbers keep their spelling, as in a CSV file. pandas writes NaN for a missing value.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda text: None if text == "NaN" else text
)
_OBJECT_START = re.compile(r"[^\s,\[\]]")  # after the punctuation of an array


def is_json(lines: list[str]) -> bool:
    """Return whether `lines` start with a JSON object or an array of them, after any comments."""
    head = "".join(
        "".join(line.split()) for line in lines[:50] if not line.startswith(("//", "#", "`"))
    )
    return head.removeprefix("[").startswith(('{"', "{'"))


def _iter_json_records(text: str, file: Path) -> Iterator[tuple[str, Any]]:
    """Yield each object with its location. An object may span several lines."""
    offset, row_number = 0, 1
    while match := _OBJECT_START.search(text, offset):
        start = match.start()
        row_number += text.count("\n", offset, start)
        location = f"{file}, row {row_number}"
        try:
            record, offset = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise ValueError(
                f"{location}: this is not valid JSON ({error.msg}). Write one object per line, "
                "as json.dumps does."
            ) from None
        if not isinstance(record, dict):
            raise ValueError(f"{location}: expected a JSON object; got {str(record)[:200]!r}.")
        row_number += text.count("\n", start, offset)
        yield location, record


def parse_json_table(lines: list[str], file: Path) -> Table:
    """Return JSON Lines, or a JSON array of objects, with one column per key."""
    records = list(_iter_json_records("".join(lines), file))
    header = list({key: None for _, record in records for key in record})
    return Table(header, [(location, [*map(row.get, header)]) for location, row in records])


def convert_frame(native_frame: Any) -> Table:
    """Return a data frame of any library that narwhals supports, with None for missing values."""
    try:
        frame = nw.from_native(native_frame)
    except TypeError:
        raise TypeError(
            f"file must be a path or a data frame; got a {type(native_frame).__name__}."
        ) from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    columns = [
        [
            None if is_null or (isinstance(value, float) and math.isnan(value)) else value
            for value, is_null in zip(column.to_list(), column.is_null().to_list(), strict=True)
        ]
        for column in frame.iter_columns()
    ]
    rows = enumerate(zip(*columns, strict=True))
    return Table(
        [str(name) for name in frame.columns],
        [(f"{FRAME_NAME}, row {index}", list(cells)) for index, cells in rows],
    )
