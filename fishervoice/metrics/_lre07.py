"""The trial lines of the scoring script of NIST's 2007 Language Recognition Evaluation."""

import re
import warnings
from array import array
from collections.abc import Container, Iterator
from itertools import accumulate
from operator import itemgetter
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from .._base import StrPath, normalize_label
from ._trials import check_trials, check_unique, encode_column

# Each segment's true language, and the index of its trial against each normalized target.
type Segments = dict[str, tuple[str, dict[str, int]]]

FIELDS = "test target closed_set|open_set segment t|f score true_language"
DECISIONS = {"t": True, "T": True, "f": False, "F": False}
# Whitespace would split a field, and a leading # would make the line a comment.
RESERVED = re.compile(r"[\s\x00-\x1f\ufeff%]|^#")


def write_lre07(
    target_file: StrPath,
    nontarget_file: StrPath,
    y_true: ArrayLike,
    llr: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    segments: ArrayLike | None = None,
    test: str = "general_lr",
) -> None:
    """Write the two files that NIST's LRE07 script takes as ``-t`` and ``-n``.

    A line is ``test target closed_set|open_set segment t|f score true_language``. Whitespace,
    "%" and a language's dots are percent-encoded, as in a URL. The script takes no infinity, so
    that becomes 1e300.

    Parameters
    ----------
    target_file, nontarget_file : path
        The output files, in UTF-8.
    y_true, llr, labels
        As for :func:`cavg`, with one column per language. Out-of-set clips make it an open set.
        Labels must differ by more than case, which the script ignores.
    segments : array-like of shape (n_clips,), optional
        A unique name for each clip. By default, its row index.
    test : str, default="general_lr"
        The name of the test. NIST's script accepts only its own tests and target languages.
    """
    trials = check_trials(y_true, llr, labels, allow_binary=False)
    if Path(target_file).resolve() == Path(nontarget_file).resolve():
        raise ValueError(f"target_file and nontarget_file are both {str(target_file)!r}.")
    n_clips = len(trials.llr)
    names = check_unique("segments", range(n_clips) if segments is None else segments, n_clips)
    names = [_escape_field(name, f"Row {row} of segments") for row, name in enumerate(names)]
    check_unique("labels, ignoring case,", [normalize_label(label) for label in trials.labels])

    test = _escape_field(test, "test")
    condition = "open_set" if trials.clip_counts[-1] else "closed_set"
    prefixes = [f"{test} {_escape_language(label)} {condition}" for label in trials.labels]
    true_labels, codes = encode_column("y_true", y_true)
    suffixes = np.array([_escape_language(label) for label in true_labels])[codes].tolist()
    scores = np.nan_to_num(trials.llr, posinf=1e300, neginf=-1e300)
    for path, mask in (target_file, trials.is_target), (nontarget_file, ~trials.is_target):
        rows, columns = np.argwhere(mask).T.tolist()
        with Path(path).open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(
                f"{prefixes[column]} {names[row]} {'ft'[score > 0]} {score!r} {suffixes[row]}\n"
                for row, column, score in zip(rows, columns, scores[mask].tolist(), strict=True)
            )


def read_lre07(*files: StrPath) -> Any:
    """Read the trials of one test in the format of :func:`write_lre07`.

    Parameters
    ----------
    *files : path
        UTF-8 files that together have one trial for every segment and target language. Empty
        lines, and those that start with ``#``, are skipped.

    Returns
    -------
    sklearn.utils.Bunch
        ``y_true`` and ``segments`` of shape (n_clips,), in order of appearance; the sorted
        ``labels``; ``llr`` and the boolean ``decisions`` of shape (n_clips, n_languages); ``test``
        and ``condition``. Names are strings. As in NIST's script, languages match in any case;
        each target keeps its first spelling. A true language with subcategories, such as
        ``english.american``, becomes the one among them that is a target.

    Warns
    -----
    UserWarning
        If the condition is ``closed_set``, but a true language matches no target.
    """
    (test, condition), spellings, segments, values = _parse_files(files)
    # In reverse, so that each target's first spelling is assigned last.
    labels = {key: unquote(spelling) for spelling, key in reversed(spellings.items())}
    keys = sorted(labels, key=lambda key: labels[key])
    for segment, (_, indices) in segments.items():
        if len(indices) < len(keys):
            missing = labels[min(labels.keys() - indices.keys())]
            raise ValueError(
                f"There is no trial of segment {segment!r} against {missing!r}. "
                "Pass both the target and the non-target file."
            )
    trial_indices = np.array([itemgetter(*keys)(indices) for _, indices in segments.values()])
    table = np.reshape(values, (-1, 2))[trial_indices.reshape(len(segments), -1)]

    languages = [language for language, _ in segments.values()]
    matches = {language: _match_target(language, labels) for language in set(languages)}
    unmatched = sorted(language for language, key in matches.items() if key is None)
    if unmatched and condition.lower() == "closed_set":
        warnings.warn(
            f"The condition is closed_set, but the true languages {unmatched[:5]} match none of "
            f"the targets {sorted(labels.values())}, so their segments count as out of set.",
            stacklevel=2,
        )
    names = {name: labels[key] if key else unquote(name) for name, key in matches.items()}
    return Bunch(
        y_true=np.array([names[language] for language in languages]),
        llr=table[..., 0].copy(),
        decisions=table[..., 1] > 0,
        labels=np.array([labels[key] for key in keys]),
        segments=np.array([unquote(segment) for segment in segments], dtype=object),
        test=unquote(test),
        condition=condition.lower(),
    )


def _match_target(language: str, targets: Container[str]) -> str | None:
    """Return the longest prefix of ``a.b.c`` in `targets`, or else the first such subcategory."""
    parts = normalize_label(language).split(".")
    prefixes = list(accumulate(parts, "{}.{}".format))
    return next((key for key in [*reversed(prefixes), *parts] if key in targets), None)


def _parse_files(
    files: tuple[StrPath, ...],
) -> tuple[tuple[str, str], dict[str, str], Segments, array[float]]:
    """Return (test, condition), each target spelling's key, the segments, and the trials' values.

    The values alternate between a trial's score and its decision.
    """
    header = None
    spellings: dict[str, str] = {}
    segments: Segments = {}
    values = array("d")
    for path in files:
        for line_number, fields in _read_fields(path):
            try:
                if len(fields) != 7:
                    raise ValueError(f"expected the 7 fields `{FIELDS}`, got {len(fields)}")
                test, target, condition, segment, decision, score, language = fields
                if (test, condition) != header:
                    header = _check_header((test, condition), header)
                if decision not in DECISIONS:
                    raise ValueError(f"the decision is {decision!r}, not t or f")
                if (value := float(score)) != value:
                    raise ValueError("the score is NaN")
                previous, indices = segments.get(segment) or segments.setdefault(
                    segment, (language, {})
                )
                if language != previous and normalize_label(language) != normalize_label(previous):
                    raise ValueError(f"{segment!r} is in {language!r}, but was in {previous!r}")
                key = spellings.get(target) or spellings.setdefault(target, normalize_label(target))
                if key in indices:
                    raise ValueError(f"duplicate trial of {segment!r} against {target!r}")
            except ValueError as error:
                raise ValueError(f"{path}, line {line_number}: {error}.") from None
            indices[key] = len(values) // 2
            values.append(value)
            values.append(DECISIONS[decision])
    if header is None:
        raise ValueError(f"There are no trials in {[str(path) for path in files]}.")
    return header, spellings, segments, values


def _escape_field(name: object, description: str) -> str:
    text = RESERVED.sub(lambda match: quote(match[0]), str(name))
    if not text:
        raise ValueError(f"{description} is empty, so its lines would lack a field.")
    # A name that UTF-8 cannot encode must fail here, before any file is overwritten.
    return text.encode().decode()


def _escape_language(label: object) -> str:
    # The script reads a dot as the start of a subcategory.
    return _escape_field(label, "A language's name").replace(".", "%2E")


def _read_fields(path: StrPath) -> Iterator[tuple[int, list[str]]]:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            for line_number, fields in enumerate(map(str.split, file), start=1):
                if fields and fields[0][0] != "#":
                    yield line_number, fields
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text: {error}.") from None


def _check_header(header: tuple[str, str], previous: tuple[str, str] | None) -> tuple[str, str]:
    """Raise on a second test or condition, whose trials would be pooled with the first's."""
    if header[1].lower() not in ("closed_set", "open_set"):
        raise ValueError(f"the condition is {header[1]!r}, not closed_set or open_set")
    if previous and " ".join(header).lower() != " ".join(previous).lower():
        raise ValueError(f"the test is {' '.join(header)!r}, but was {' '.join(previous)!r}")
    return header
