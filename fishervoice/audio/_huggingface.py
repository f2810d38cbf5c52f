"""Hugging Face `Audio` columns, read as encoded rows so that nothing is decoded in advance."""

from collections.abc import Iterator
from typing import Any

from ._source import FailedRead


def _is_local(row: dict[str, Any]) -> bool:
    return row["bytes"] is not None or "://" not in (row["path"] or "")


def get_encoded_row(item: Any) -> Any:
    """Return the bytes and the path behind a column's torchcodec decoder, or else `item`."""
    row = getattr(item, "_hf_encoded", None)
    return row if row and _is_local(row) and not item.stream_index else item


def _iterate_stored_rows(column: Any) -> Iterator[Any]:
    dataset = column.source.select_columns([column.column_name]).with_format("arrow")
    for table in dataset:
        if (scalar := table[column.column_name][0]).is_valid:
            # A view of the memory-mapped dataset, not a copy.
            yield {"bytes": scalar["bytes"].as_buffer(), "path": scalar["path"].as_py()}
        else:
            yield None


def _fetch_row(row: Any) -> Any:
    """Return `row`, with the bytes of a file that the dataset keeps in an archive or on the Hub."""
    if row is None or _is_local(row):
        return row
    from datasets.utils.file_utils import xopen  # type: ignore[import-not-found, unused-ignore]

    try:
        with xopen(row["path"], "rb") as file:
            return {"bytes": file.read(), "path": row["path"]}
    except Exception as error:  # each file system has its own error types
        return FailedRead(f"reading it raised {type(error).__name__}: {error}", row["path"])


def iterate_audio_column(column: Any) -> Iterator[Any] | None:
    """Return the encoded rows of a stored or streaming `Audio` column; None for other input."""
    dataset: Any = getattr(column, "source", None)
    features = getattr(dataset, "features", None) or {}
    feature = features.get(getattr(column, "column_name", None))
    # Only torchcodec selects a stream other than the default.
    if getattr(feature, "stream_index", 0) is not None or not hasattr(feature, "sampling_rate"):
        return None
    if hasattr(dataset, "decode"):
        rows = dataset.with_format(None).decode(False)[column.column_name]
    elif getattr(dataset, "format", {"type": "custom"})["type"] != "custom":
        rows = _iterate_stored_rows(column)
    else:
        return None
    return map(_fetch_row, rows)
