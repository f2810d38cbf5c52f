"""Validation and encoding of symbol sequences."""

from collections.abc import Mapping, Set
from itertools import chain, repeat
from typing import Any

import numpy as np

from .._base import Array

_NOT_SEQUENCES = bytes, bytearray, Mapping, Set


def check_sequences(X: Any, name: str) -> tuple[list[list[str]], list[str]]:
    """Return `X` as lists of symbols, with strings split at whitespace, and the sorted symbols."""
    if isinstance(X, (str, *_NOT_SEQUENCES)) or hasattr(X, "columns") or not np.iterable(X):
        raise ValueError(
            f"{name} must be a list with one sequence of symbols for each clip; "
            f"got a {type(X).__name__}."
        )
    sequences, symbols = [], set[str]()
    for index, item in enumerate(X):
        if isinstance(item, str):
            item = item.split()
        elif isinstance(item, np.ndarray):
            item = item.tolist()
        is_sequence = np.iterable(item) and not isinstance(item, _NOT_SEQUENCES)
        sequence: list[Any] = list(item) if is_sequence else [None]
        if not all(issubclass(item_type, str) for item_type in set(map(type, sequence))):
            raise ValueError(
                f"Clip {index} of {name} is neither a list of strings nor a string of "
                f"space-separated symbols: {item!r:.60}."
            )
        sequences.append(sequence)
        symbols.update(sequence)
    if not sequences:
        raise ValueError(f"{name} is empty.")
    return sequences, sorted(map(str, symbols))


def encode_sequences(sequences: list[list[str]], symbols: list[str]) -> tuple[Array, Array]:
    """Return all the tokens' indices in `symbols`, -1 if absent, and each sequence's length."""
    indices = {symbol: index for index, symbol in enumerate(symbols)}
    codes = map(indices.get, chain.from_iterable(sequences), repeat(-1))
    return np.fromiter(codes, np.int64), np.array(list(map(len, sequences)))
