"""The real speech and reference values in the directory that FISHERVOICE_DATA names."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
from sklearn.utils import Bunch

from fishervoice.audio import load, simulate_telephone

DATA = Path(os.environ["FISHERVOICE_DATA"]).resolve() if os.getenv("FISHERVOICE_DATA") else None
MISSING = "FISHERVOICE_DATA does not name the directory of real speech and reference values"
needs_data = pytest.mark.skipif(DATA is None, reason=MISSING)


def read_speech_list(name):
    """Return the columns of a list such as "languages16" as arrays, with whole paths."""
    with (DATA / "speech" / f"{name}.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    convert = {"path": lambda path: str(DATA / "speech" / path), "seconds": float, "fold": int}
    return Bunch(
        **{key: np.array([convert.get(key, str)(row[key]) for row in rows]) for key in rows[0]}
    )


def simulate_calls(paths):
    """Return the clips as a telephone line carries them."""
    return [(simulate_telephone(load(path, 8000), 8000), 8000) for path in paths]


def get_folds(speech):
    """Return the (train, test) masks of a list's five speaker-disjoint folds."""
    return [(speech.fold != fold, speech.fold == fold) for fold in np.unique(speech.fold)]
