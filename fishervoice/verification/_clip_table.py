"""A table of per-clip results, whose column types do not depend on its rows."""

from numbers import Real
from typing import Any

import numpy as np

from .._base import Array
from ..audio import Clip, get_source_path
from ..metrics import escape_unprintable

_PRINTED_ROW_COUNT = 20
_PRINTED_CELL_WIDTH = 40


class ClipTable(dict[str, Array]):
    """Columns by name, printed as aligned rows."""

    def __repr__(self) -> str:
        count = min(map(len, self.values()), default=0)
        half, is_abridged = _PRINTED_ROW_COUNT // 2, count > _PRINTED_ROW_COUNT
        rows = [*range(half), *range(count - half, count)] if is_abridged else range(count)
        columns = []
        for name, values in self.items():
            cells = [name, *(_format_cell(values[row], name) for row in rows)]
            align = str.rjust if count and isinstance(values[0], Real) else str.ljust
            columns.append([align(cell, max(map(len, cells))) for cell in cells])
        lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
        if is_abridged:
            lines.insert(1 + half, f"... {count - 2 * half} more rows")
        return "\n".join(lines)


def _format_cell(value: Any, column_name: str) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.3f}"
    text = escape_unprintable(value)
    if len(text) <= _PRINTED_CELL_WIDTH:
        return text
    length = _PRINTED_CELL_WIDTH - 3
    return f"...{text[-length:]}" if column_name == "clip" else f"{text[:length]}..."


def make_text_column(texts: list[str]) -> Array:
    """Return an array that pandas, Polars and PyArrow all read as strings.

    They infer an object array's type from its values, so it must be neither empty nor hold None.
    """
    # A file name that is not valid Unicode has surrogates, which Arrow rejects.
    encodable = [text.encode(errors="backslashreplace").decode() for text in texts]
    return np.array(encodable, object if texts else str)


def make_label_column(labels: Array, indices: Array) -> Array:
    """Return ``labels[indices]``: floats if all `labels` are numbers, and otherwise text.

    The index -1 gives NaN or the empty string.
    """
    if all(isinstance(label, Real) for label in labels.tolist()):
        numbers: Array = np.append(labels.astype(float), np.nan)[indices]
        return numbers
    column: Array = make_text_column([*labels.astype(str).tolist(), ""])[indices]
    return column if len(column) else make_text_column([])


def describe_clip(item: Any, index: int) -> str:
    """Return the path of `item`, or else its `index`, with any span as a media fragment."""
    clip = item if isinstance(item, Clip) else Clip(item)
    path = get_source_path(clip.source)
    name = f"<clip {index}>" if path is None else path
    fragment = []
    if clip.start or clip.end:
        fragment.append(f"t={clip.start or 0:.12g}" + (f",{clip.end:.12g}" if clip.end else ""))
    if clip.channel is not None:
        fragment.append(f"channel={clip.channel}")
    return f"{name}#{'&'.join(fragment)}" if fragment else name
