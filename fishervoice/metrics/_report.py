"""One report of every metric, by language and by duration."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import Array, check_integer
from ._bootstrap import METRICS, bootstrap_metrics, encode_speakers
from ._roc import Roc
from ._text import escape_unprintable, get_terminal_width
from ._trials import OUT_OF_SET_PRIOR, Trials, check_trials

type Row = dict[str, Any]

# Two tables, because one would be too wide for a terminal.
ACTUAL_COLUMNS = {
    "clips": "clips",
    "speakers": "speakers",
    "accuracy": "accuracy",
    "cavg": "Cavg",
    "cllr": "Cllr",
}
POOLED_COLUMNS = {
    "out_of_set": "out-of-set clips",
    "min_cavg": "min Cavg",
    "min_cllr": "min Cllr",
    "eer": "EER",
}


@dataclass(frozen=True, repr=False)
class EvaluationReport:
    """What :func:`evaluation_report` returns: tables in a terminal or a notebook, and numbers.

    A row is a dict of ``clips``, ``accuracy``, ``cavg`` and ``cllr``, with ``(low, high)`` in
    ``accuracy_interval``, ``cavg_interval`` and ``cllr_interval``, and ``speakers`` if they are
    known. Rows other than a language's add ``min_cavg``, ``min_cllr``, ``eer`` and, in an open
    set, the number of clips ``out_of_set``. What cannot be measured is NaN.

    Attributes
    ----------
    overall : dict
        The row of all clips.
    closed_set : dict or None
        The row without the out-of-set clips, if there are any.
    by_duration : dict of dict
        A row for each range of durations that has clips.
    by_language : dict of dict
        A row for each label: the accuracy on its clips, and the costs of its detector.
    notes : list of str
        The out-of-set prior and the method of the intervals.
    """

    overall: Row
    closed_set: Row | None
    by_duration: dict[str, Row]
    by_language: dict[Any, Row]
    notes: list[str]

    def _format_tables(self) -> Iterator[list[list[str]]]:
        summary = {"all": self.overall}
        if self.closed_set:
            summary = {"open set": self.overall, "closed set": self.closed_set}
        summary |= self.by_duration
        for title, rows, headings in [
            ("", summary, ACTUAL_COLUMNS),
            ("", summary, POOLED_COLUMNS),
            ("language", self.by_language, ACTUAL_COLUMNS),
        ]:
            keys = [key for key in headings if key in next(iter(rows.values()))]
            body = [
                [escape_unprintable(name), *(_format_cell(row, key) for key in keys)]
                for name, row in rows.items()
            ]
            yield [[title, *(headings[key] for key in keys)], *body]

    def __repr__(self) -> str:
        return "\n\n".join([*map(_render_text_table, self._format_tables()), "\n".join(self.notes)])

    def _repr_html_(self) -> str:
        tables = "".join(map(_render_html_table, self._format_tables()))
        notes = "<br>".join(map(html.escape, self.notes))
        # These classes keep MathJax from typesetting the text between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{tables}<p>{notes}</p></div>'


def evaluation_report(
    y_true: ArrayLike,
    llr: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    durations: ArrayLike | None = None,
    duration_edges: Sequence[float] = (3, 10, 30),
    out_of_set_prior: float = OUT_OF_SET_PRIOR,
    n_resamples: int = 1000,
    random_state: int | None = 0,
) -> EvaluationReport:
    """Compute accuracy, Cavg, Cllr and EER, overall, by duration and by language.

    Accuracy is the fraction of in-set clips whose own language scores highest. It, Cavg and Cllr
    come with 95% percentile intervals, from resampling whole speakers with replacement.

    Parameters
    ----------
    y_true, llr, labels, out_of_set_prior
        As for :func:`cavg`, with one column per language.
    groups : array-like of shape (n_clips,), optional
        Each clip's speaker. Without them, each clip is taken to have its own.
    durations : array-like of shape (n_clips,), optional
        Each clip's duration in seconds, for rows by duration.
    duration_edges : sequence of float, default=(3, 10, 30)
        The lower bound of each range of durations after the first, in seconds.
    n_resamples : int, default=1000
        The number of resamples; 0 gives no intervals.
    random_state : int or None, default=0
        The seed of the resampling.

    Returns
    -------
    EvaluationReport

    Examples
    --------
    >>> report = evaluation_report(["es", "gl", "gl"], [[2, -2], [-1, 1], [1, -1]])
    >>> report.overall["cavg"], report.by_language["gl"]["accuracy"]
    (0.25, 0.5)
    """
    trials = check_trials(y_true, llr, labels, out_of_set_prior, allow_binary=False)
    n_clips = len(trials.llr)
    speaker_indices = encode_speakers(groups, n_clips)
    check_integer("n_resamples", n_resamples, 0)
    ranges = {} if durations is None else _split_by_duration(durations, duration_edges, n_clips)
    in_set = trials.class_indices < len(trials.labels)
    rng = np.random.default_rng(random_state)

    def compute_rows(mask: Array, by_language: bool = False) -> list[Row]:
        subset = trials.select_clips(mask)
        results = bootstrap_metrics(
            subset, speaker_indices[mask], n_resamples, rng, by_language=by_language
        )
        rows = []
        for clip_count, values, intervals, speaker_count in zip(
            [mask.sum(), *subset.clip_counts], *(array.tolist() for array in results), strict=False
        ):
            row: Row = {"clips": int(clip_count)}
            if groups is not None:
                row["speakers"] = speaker_count
            for name, value, interval in zip(METRICS, values, intervals, strict=True):
                row |= {name: value, f"{name}_interval": tuple(interval)}
            rows.append(row)
        rows[0] |= _compute_pooled_metrics(subset)
        if not in_set.all():
            rows[0]["out_of_set"] = int(subset.clip_counts[-1])
        return rows

    overall, *language_rows = compute_rows(np.ones(n_clips, dtype=bool), by_language=True)
    return EvaluationReport(
        overall=overall,
        closed_set=None if in_set.all() else compute_rows(in_set)[0],
        by_duration={name: compute_rows(mask)[0] for name, mask in ranges.items()},
        by_language=dict(zip(trials.labels, language_rows, strict=True)),
        notes=list(_generate_notes(trials, n_resamples, has_speakers=groups is not None)),
    )


def _compute_pooled_metrics(trials: Trials) -> Row:
    if not trials.clip_counts[:-1].any():
        return dict.fromkeys(["min_cavg", "min_cllr", "eer"], np.nan)
    roc = Roc.from_trials(trials, balanced=True)
    eer = Roc.from_trials(trials, balanced=False).compute_eer()
    return {"min_cavg": roc.compute_min_cost(), "min_cllr": roc.compute_min_cllr(), "eer": eer}


def _split_by_duration(
    durations: ArrayLike, edges: Sequence[float], n_clips: int
) -> dict[str, Array]:
    """Return a mask of the clips in each range that has any."""
    seconds = np.asarray(durations, dtype=np.float64)
    if seconds.shape != (n_clips,):
        raise ValueError(f"durations has shape {seconds.shape} for {n_clips} clips.")
    is_valid = np.isfinite(seconds) & (seconds >= 0)
    if not is_valid.all():
        row = is_valid.argmin()
        raise ValueError(f"durations needs seconds, 0 or more, in row {row}; got {seconds[row]}.")
    ranges = {}
    for low, high in pairwise([0, *edges, np.inf]):
        if not low < high:
            raise ValueError(
                f"duration_edges must be positive, finite and increasing; got {edges}."
            )
        if (mask := (low <= seconds) & (seconds < high)).any():
            ranges[f"{low:g}-{high:g} s" if high < np.inf else f"{low:g}+ s"] = mask
    return ranges


def _generate_notes(trials: Trials, n_resamples: int, *, has_speakers: bool) -> Iterator[str]:
    if trials.clip_counts[-1]:
        yield f"Out-of-set clips have a prior of {trials.out_of_set_prior:g} in Cavg and Cllr."
    if n_resamples:
        unit = "speakers" if has_speakers else "clips"
        yield f"In brackets: 95% intervals from {n_resamples} resamples of the {unit}."
        if not has_speakers:
            yield "They are too narrow if speakers repeat: pass groups= to resample speakers."


def _format_cell(row: Row, key: str) -> str:
    value = row[key]
    if isinstance(value, int):
        return str(value)
    if np.isnan(value):
        return "-"
    scale, spec, unit = (100, ".1f", "%") if key in ("accuracy", "eer") else (1, ".3f", "")
    low, high = row.get(f"{key}_interval", (np.nan, np.nan))
    interval = "" if np.isnan(low) else f" [{low * scale:{spec}}, {high * scale:{spec}}]"
    return f"{value * scale:{spec}}{unit}{interval}"


def _render_text_table(table: list[list[str]]) -> str:
    widths = [max(map(get_terminal_width, column)) for column in zip(*table, strict=True)]
    table = [table[0], ["-" * width for width in widths], *table[1:]]
    return "\n".join(
        "  ".join(
            [
                name + " " * (widths[0] - get_terminal_width(name)),
                *map(str.rjust, cells, widths[1:], strict=False),
            ]
        )
        for name, *cells in table
    )


def _render_html_table(table: list[list[str]]) -> str:
    head, *body = (
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
        for tag, cells in zip(["th"] + ["td"] * len(table), table, strict=False)
    )
    rows = "".join(f"<tr>{cells}</tr>" for cells in body)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"
