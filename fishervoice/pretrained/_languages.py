"""The languages of the bundled models."""

import csv
from pathlib import Path

import numpy as np

from .._base import Array

TABLE_PATH = Path(__file__).with_name("languages.tsv")
_COLUMN_TYPES = {"speakers": int, "training_minutes": float}
_PRIOR_EXPONENT = 0.7
_MIN_SPEAKERS = 50_000_000  # smaller languages have equal priors, since they are the least accurate


def get_language_table() -> dict[str, Array]:
    """Return a table of the languages of `load_pretrained`, in the order of its `classes_`.

    Returns
    -------
    table : dict of str to ndarray of shape (n_languages,)
        Each language's `code`, English `name`, `iso639_3` code and `whisper_code` (empty if
        Whisper lacks it), its number of `speakers` according to Unicode CLDR, and the
        `training_minutes` of audio behind the default model, besides Whisper's own.

    Examples
    --------
    >>> table = get_language_table()
    >>> table["whisper_code"][table["code"] == "jv"].tolist()
    ['jw']
    """
    with TABLE_PATH.open(encoding="utf-8", newline="") as file:
        columns = zip(*csv.reader(file, delimiter="\t"), strict=True)
        return {
            name: np.array(cells).astype(_COLUMN_TYPES.get(name, str)) for name, *cells in columns
        }


def get_language_names() -> dict[str, str]:
    """Return the English name of each language of `load_pretrained`, by its code.

    Examples
    --------
    >>> get_language_names()["gl"]
    'Galician'
    """
    table = get_language_table()
    return dict(zip(table["code"].tolist(), table["name"].tolist(), strict=True))


def compute_population_priors() -> Array:
    """Return each language's prior, which favors the most widely spoken; the sum is 1."""
    weights = np.maximum(get_language_table()["speakers"], _MIN_SPEAKERS) ** _PRIOR_EXPONENT
    priors: Array = weights / weights.sum()
    return priors
