"""Validated trials, and the weights with which NIST's costs average over them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import Array, check_number, encode_values, find_indices, normalize_label, sum_by_class

OUT_OF_SET_PRIOR = 0.2
LLR_FROM_PROBABILITIES = "detection_llr(np.log(p))"
TARGET, NONTARGET, OUT_OF_SET = range(3)


@dataclass(frozen=True)
class Trials:
    """The score of every clip by every detector.

    A *class* is a language in `labels` or, last, all out-of-set languages together. A *condition*
    holds the trials of one class against one detector. Binary trials have one detector, that of
    the second label.
    """

    llr: Array  # (n_clips, n_detectors)
    class_indices: Array  # (n_clips,)
    labels: list[Any]
    out_of_set_prior: float

    @cached_property
    def clip_counts(self) -> Array:
        """The number of clips in each class, of shape (n_classes,)."""
        return np.bincount(self.class_indices, minlength=len(self.labels) + 1)

    @cached_property
    def trial_types(self) -> Array:
        """Each condition's TARGET, NONTARGET or OUT_OF_SET, of shape (n_classes, n_detectors)."""
        types = np.full((len(self.labels) + 1, len(self.labels)), NONTARGET, dtype=np.int8)
        np.fill_diagonal(types, TARGET)
        types[-1] = OUT_OF_SET
        return types[:, -self.llr.shape[1] :]

    @cached_property
    def is_target(self) -> Array:
        """The mask of target trials, of shape (n_clips, n_detectors)."""
        return np.take(self.trial_types == TARGET, self.class_indices, axis=0)

    @cached_property
    def is_error(self) -> Array:
        """The mask of misses and false alarms at threshold 0, of shape (n_clips, n_detectors)."""
        return np.asarray((self.llr > 0) != self.is_target)

    @cached_property
    def log_losses(self) -> Array:
        """Each trial's cost in bits, of shape (n_clips, n_detectors)."""
        return compute_log_loss(self.llr, self.is_target)

    @cached_property
    def weights(self) -> Array:
        """Each trial's weight in a cost, of shape (n_clips, n_detectors). Targets sum to 0.5."""
        weights = self.compute_condition_weights(self.clip_counts > 0)
        weights /= np.maximum(self.clip_counts, 1)[:, None]
        return np.take(weights, self.class_indices, axis=0)

    def compute_cavg(self) -> float:
        """Return the average detection cost."""
        return float(sum_weighted(self.weights, self.is_error))

    def compute_cllr(self) -> float:
        """Return the log-likelihood-ratio cost."""
        return float(sum_weighted(self.weights, self.log_losses))

    def compute_condition_weights(self, has_clips: Array, *, by_detector: bool = False) -> Array:
        """Divide each trial type's prior equally among its conditions whose class has clips.

        `has_clips` has shape (..., n_classes) and the result (..., n_classes, n_detectors). The
        result sums to 1, in each column if `by_detector`. It is NaN where a trial type with a
        positive prior has no condition.
        """
        out_of_set_prior = self.out_of_set_prior if self.clip_counts[-1] else 0.0
        weights = np.zeros(has_clips.shape + self.trial_types.shape[1:])
        for trial_type, prior in enumerate([0.5, 0.5 - out_of_set_prior, out_of_set_prior]):
            if prior:
                mask = has_clips[..., None] & (self.trial_types == trial_type)
                count = mask.sum(axis=-2 if by_detector else (-2, -1), keepdims=True)
                weights += mask * (prior / np.where(count, count, np.nan))
        return weights

    def compute_error_rates(self) -> Array:
        """Return each condition's error rate, of shape (n_classes, n_detectors); NaN if empty."""
        error_counts = np.zeros(self.trial_types.shape)
        sums = sum_by_class(self.is_error.astype(float), self.class_indices)
        error_counts[: len(sums)] = sums
        clip_counts = np.where(self.clip_counts, self.clip_counts, np.nan)[:, None]
        return np.asarray(error_counts / clip_counts)

    def select_clips(self, mask: Array) -> Trials:
        """Return the trials of the clips in `mask`."""
        return replace(self, llr=self.llr[mask], class_indices=self.class_indices[mask])


def compute_log_loss(llr: Array, is_target: Array | bool) -> Array:
    """Return each LLR's cost in bits, at a target prior of 0.5."""
    with np.errstate(over="ignore"):
        return np.asarray(np.logaddexp(0, np.where(is_target, -llr, llr)) / np.log(2))


def sum_weighted(weights: Array, values: Array, axis: int | tuple[int, int] | None = None) -> Array:
    """Sum ``weights * values``, where a weight of 0 masks even an infinite or NaN value."""
    return np.asarray((weights * np.where(weights > 0, values, 0)).sum(axis=axis))


def encode_column(
    name: str, values: ArrayLike, count: int | None = None
) -> tuple[list[Any], Array]:
    """Return the distinct values as built-in types, and each row's index; none may be missing."""
    column = np.asarray(values, dtype=object)
    if column.ndim != 1 or not column.size:
        raise ValueError(f"{name} must be a list of one or more values; got shape {column.shape}.")
    distinct, codes = encode_values(name, column, count or len(column))
    if codes.min() < 0:
        raise ValueError(f"{name} has a missing value in row {codes.argmin()}.")
    return [value.item() if isinstance(value, np.generic) else value for value in distinct], codes


def check_unique(name: str, values: ArrayLike, count: int | None = None) -> list[Any]:
    """Return `values` as a list, or raise if one is repeated."""
    distinct, codes = encode_column(name, values, count)
    if len(distinct) < len(codes):
        raise ValueError(f"{name} contains {distinct[np.bincount(codes).argmax()]!r} twice.")
    return distinct


def check_trials(
    y_true: ArrayLike,
    llr: ArrayLike,
    labels: ArrayLike | None,
    out_of_set_prior: float = OUT_OF_SET_PRIOR,
    *,
    allow_binary: bool = True,
    probability_fix: str | None = LLR_FROM_PROBABILITIES,
) -> Trials:
    """Validate the arguments that every metric takes.

    `probability_fix` converts probabilities to the metric's scores; None accepts them as they are.
    """
    check_number("out_of_set_prior", out_of_set_prior, 0, 0.5, include_low=True)
    true_labels, codes = encode_column("y_true", y_true)
    languages, scores = _align_columns(llr, labels, true_labels)
    if len(languages) < 2:
        raise ValueError(f"Detection needs two or more languages in labels; got {languages}.")
    is_binary = allow_binary and scores.ndim == 1 and len(languages) == 2
    if scores.shape != ((len(codes),) if is_binary else (len(codes), len(languages))):
        hint = " Pass labels= with the language of each column." if labels is None else ""
        raise ValueError(
            f"The scores have shape {scores.shape}, but need a row for each of {len(codes)} clips "
            f"and a column for each of {len(languages)} languages.{hint}"
        )
    scores = scores.reshape(len(codes), -1)
    if np.isnan(scores).any():
        row, column = np.argwhere(np.isnan(scores))[0]
        raise ValueError(f"The score in row {row} for {languages[column + is_binary]!r} is NaN.")
    # Scores of only 0 and 1 are decisions. LLRs that accept every trial do not occur otherwise.
    if probability_fix and scores.min() >= 0 and scores.max() <= 1 and (scores % 1).any():
        raise ValueError(
            "The scores all lie between 0 and 1, as probabilities do, but this metric needs "
            f"logarithms. For probabilities p with one column per language, pass {probability_fix}."
        )
    class_indices = _find_class_indices(true_labels, languages)[codes]
    trials = Trials(scores, class_indices, languages, out_of_set_prior)
    if is_binary and not trials.clip_counts[:2].all():
        raise ValueError(f"Binary trials need clips of both labels, {languages}, in y_true.")
    return trials


def _align_columns(
    llr: Any, labels: ArrayLike | None, true_labels: list[Any]
) -> tuple[list[Any], Array]:
    """Return the scored languages, and the scores with their columns in that order."""
    columns = list(getattr(llr, "columns", []))
    has_names = columns != list(range(len(columns)))
    if labels is None:
        # By type first, so that a mixture of strings and numbers can be sorted.
        labels = (
            columns if has_names else sorted(true_labels, key=lambda y: (isinstance(y, str), y))
        )
    languages = check_unique("labels", labels)
    if has_names:
        if missing := [language for language in languages if language not in columns]:
            raise ValueError(
                f"The table of scores has no column {missing[0]!r}. Name its columns as in labels, "
                "or pass an array."
            )
        llr = llr[languages]
    try:
        return languages, np.asarray(llr, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The scores must be a table of numbers: {error}") from error


def _find_class_indices(true_labels: list[Any], languages: list[Any]) -> Array:
    """Return each true label's class index. Raise if one is out of set only by its spelling."""
    indices = find_indices(np.array(languages, dtype=object), true_labels)
    spellings = {normalize_label(language): language for language in languages}
    for label in compress(true_labels, indices < 0):
        if (key := normalize_label(label)) in spellings:
            raise ValueError(
                f"y_true has {label!r} where labels has {spellings[key]!r}, so its clips would "
                "count as out of set. Use one spelling."
            )
    if indices.max() < 0:
        raise ValueError(
            f"No clip is in a language that was scored: y_true has {true_labels[:5]}, and labels "
            f"has {languages[:5]}."
        )
    return np.where(indices < 0, len(languages), indices)
