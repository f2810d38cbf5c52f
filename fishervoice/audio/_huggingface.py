"""Hugging Face `Audio` columns, read as encoded rows so that nothing is decoded in advance."""

from collections.abc import Iterator
from typing import Any

from .._base import UnreadableAudioError


def _is_local(row: dict[str, Any]) -> bool:
    return row["bytes"] is not None or "://" not in (row["path"] or "")


def get_encoded_row(item: Any) -> Any:
    """Return the bytes and the path behind a column's torchcodec decoder, or else `item`."""
    row = getattr(item, "_hf_encoded", None)
    return row if row and _is_local(row) and not item.stream_index else item


def _iterate_encoded_rows(column: Any) -> Iterator[Any]:
    dataset = column.source.select_columns([column.column_name]).with_format("arrow")
    for index, table in enumerate(dataset):
        scalar = table[column.column_name][0]
        if not scalar.is_valid:
            yield None
            continue
        # A view of the memory-mapped dataset, not a copy.
        row = {"bytes": scalar["bytes"].as_buffer(), "path": scalar["path"].as_py()}
        yield row if _is_local(row) else column[index]


def list_items(clips: Any) -> list[Any]:
    """Return the items of any collection of clips, those of an `Audio` column undecoded."""
    if type(clips).__module__.partition(".")[0] != "datasets":
        return list(clips)
    is_stored_audio = (
        getattr(getattr(clips, "features", None), "stream_index", 0) is None
        and getattr(clips.source, "format", {"type": "custom"})["type"] != "custom"
    )
    items: list[Any] = []
    try:
        items.extend(_iterate_encoded_rows(clips) if is_stored_audio else clips)
    except (RuntimeError, ValueError) as error:  # torchcodec opens each row as it is listed
        raise UnreadableAudioError(str(error), len(items), "a row of the dataset") from error
    return items
