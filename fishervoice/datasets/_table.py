"""Delimited text files, as spreadsheets export them and people type them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ._files import AUDIO_SUFFIXES

_DELIMITERS = "\t,;|"
_MAX_TITLE_ROWS = 50
# Binary tables by signature, with the pandas function that reads each.
_BINARY_FORMATS = {
    b"PAR1": ("a Parquet file", "read_parquet"),
    b"ARROW1": ("an Arrow file", "read_feather"),
    b"PK\3\4": ("a workbook or a ZIP archive", "read_excel"),
}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_NUMBER_WITH_THOUSANDS_COMMA = re.compile(r"[1-9]\d{0,2},\d{3}")


class Table(NamedTuple):
    """A header, and each row's location and cells, one per column: stripped text, or any values."""

    header: list[str]
    rows: Iterable[tuple[str, list[Any]]]
    delimiter: str = ""


def read_lines(file: Path, encoding: str = "utf-8") -> list[str]:
    """Return a text file's lines, with their terminators."""
    try:
        text = file.read_text(encoding=encoding)
    except OSError as error:
        raise ValueError(f"{file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        for signature, (description, function) in _BINARY_FORMATS.items():
            if error.object.startswith(signature):
                raise ValueError(
                    f"{file} is {description}. Pass it as a data frame: "
                    f"read_list(pandas.{function}({str(file)!r}), root={str(file.parent)!r})."
                ) from None
        if error.object.startswith(b"\x1f\x8b"):
            raise ValueError(f"{file} is compressed with gzip. Decompress it first.") from None
        row_number = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{file}, row {row_number}: this is not {encoding} text. Save the file as UTF-8 "
            "(in a spreadsheet, 'CSV UTF-8'), or pass encoding= to read_list."
        ) from None
    # Concatenated files have a byte-order mark at the start of each part.
    return [line.removeprefix("\ufeff") for line in io.StringIO(text)]


def parse_table(
    lines: list[str], file: Path, is_header: Callable[[list[str]], bool], expected: str
) -> Table:
    """Parse the table below the first row that `is_header` accepts, with any common delimiter."""
    readers = {
        delimiter: csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for delimiter in _DELIMITERS
    }
    for row_number in range(1, _MAX_TITLE_ROWS + 2):
        for delimiter, reader in readers.items():
            try:
                header = [name.strip() for name in next(reader, [])]
            except csv.Error:
                continue
            if is_header(header):
                body = _split_lines(islice(lines, reader.line_num, None), delimiter)
                column_count = max(index for index, name in enumerate(header, 1) if name)
                rows = _iter_rows(body, header, column_count, file, row_number + 1)
                return Table(header[:column_count], rows, delimiter)
    first_line = next((line.strip() for line in lines if line.strip()), "")
    raise ValueError(
        f"{file} starts with {first_line[:200]!r} and has no header row with {expected}"
    )


def normalize_column_name(name: str) -> str:
    """Return a column's name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def parse_number(text: str, *, decimal_comma: bool = False) -> float:
    """Parse a decimal number. Unless `decimal_comma`, a possible thousands comma is an error."""
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{text!r} is not a decimal number")
    if not decimal_comma and _NUMBER_WITH_THOUSANDS_COMMA.fullmatch(text):
        raise ValueError(f"{text!r} may be {text.replace(',', '.')} or {text.replace(',', '')}")
    return float(text.replace(",", "."))


def _split_lines(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == "\t":
        # Corpora leave quotes unescaped in TSV files, where a CSV parser would merge rows.
        return ([_unquote_cell(cell.strip()) for cell in line.split("\t")] for line in lines)
    return _split_csv_lines(lines, delimiter)


def _unquote_cell(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if cell[:1] == '"' == cell[-1] else cell


def _split_csv_lines(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
        # A multiline cell that lists audio files is the result of two stray quotes.
        for cell in cells:
            if "\n" in cell and delimiter in cell:
                fields = cell.lower().replace("\n", delimiter).split(delimiter)
                if any(field.strip().endswith(AUDIO_SUFFIXES) for field in fields):
                    raise csv.Error("a quoted cell includes the following rows")
        yield cells


def _make_cell_count_error(file: Path, row_number: int, *, too_many: bool) -> ValueError:
    cause = (
        "more cells than the header. Name every column, and remove any stray delimiter or, in a "
        "CSV file, quote the cell that contains it"
        if too_many
        else "fewer cells than the header or the other rows. Keep the delimiter of every empty "
        "cell, and remove any line break inside a cell"
    )
    return ValueError(f"{file}, row {row_number}: there are {cause}.")


def _iter_rows(
    body: Iterator[list[str]], header: list[str], column_count: int, file: Path, start: int
) -> Iterator[tuple[str, list[str]]]:
    row_number = start - 1
    first_row: tuple[int, int] | None = None  # cell count and row number
    try:
        for row_number, raw_cells in enumerate(body, start):
            cells = [cell.strip() for cell in raw_cells]
            # Concatenated lists repeat their header.
            if not any(cells) or cells == header:
                continue
            if len(cells) < column_count or any(cells[column_count:]):
                raise _make_cell_count_error(file, row_number, too_many=len(cells) > column_count)
            # Trailing delimiters are harmless on every row; on only some, cells have shifted.
            first_row = first_row or (len(cells), row_number)
            if len(cells) != first_row[0]:
                shorter, longer = sorted([first_row, (len(cells), row_number)])
                too_many = shorter[0] == len(header)
                raise _make_cell_count_error(
                    file, (longer if too_many else shorter)[1], too_many=too_many
                )
            yield f"{file}, row {row_number}", cells[:column_count]
    except csv.Error as error:
        raise ValueError(
            f"{file}, row {row_number + 1}: a quote is unmatched or misplaced ({error})."
        ) from None
