"""Cavg, Cllr and the equal error rate."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from .._base import Array
from ._llr import check_log_likelihoods
from ._roc import Roc
from ._trials import OUT_OF_SET_PRIOR, check_trials, sum_weighted


def cavg(
    y_true: ArrayLike,
    llr: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    out_of_set_prior: float = OUT_OF_SET_PRIOR,
) -> float:
    """Return NIST's average detection cost, accepting each trial whose LLR is above 0.

    With ``L`` languages and ``Pn = (0.5 - Poos) / (L - 1)``, it is the mean over targets ``T`` of::

        0.5 Pmiss(T) + Pn Σ_{N≠T} Pfa(T, N) + Poos Pfa(T, out of set)

    If a language has no clips, each of the three terms is a mean over the rates that can be
    measured, so false alarms of its detector still count.

    Parameters
    ----------
    y_true : array-like of shape (n_clips,)
        Each clip's language. Those that are not in `labels` are out of set.
    llr : array-like of shape (n_clips, n_languages) or (n_clips,)
        Detection log-likelihood ratios, in natural logarithms; they may be infinite. One
        dimension means binary trials, whose target is the second of two labels.
    labels : array-like of shape (n_languages,), optional
        The language of each column, such as a model's ``classes_``. By default, a DataFrame's
        column names, or else the sorted values of `y_true`.
    out_of_set_prior : float, default=0.2
        ``Poos``, from 0 to 0.5. When no clip is out of set it is 0: the closed-set cost.

    Returns
    -------
    float
        0 is perfect, and 0.5 is the cost of rejecting everything.

    Examples
    --------
    >>> cavg(["es", "gl", "gl"], [[2, -2], [-1, 1], [1, -1]], labels=["es", "gl"])
    0.25
    """
    return check_trials(y_true, llr, labels, out_of_set_prior).compute_cavg()


def min_cavg(
    y_true: ArrayLike,
    llr: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    out_of_set_prior: float = OUT_OF_SET_PRIOR,
) -> float:
    """Return the lowest Cavg that one threshold, shared by all languages, can give.

    Parameters
    ----------
    y_true, llr, labels, out_of_set_prior
        As for :func:`cavg`. The scores need not be calibrated.

    Returns
    -------
    float
        From 0 to 0.5.
    """
    trials = check_trials(y_true, llr, labels, out_of_set_prior, probability_fix=None)
    return Roc.from_trials(trials, balanced=True).compute_min_cost()


def cavg_by_pair(y_true: ArrayLike, llr: ArrayLike, labels: ArrayLike | None = None) -> Array:
    """Return the cost of detecting each language against each other one.

    Parameters
    ----------
    y_true, llr, labels
        As for :func:`cavg`, with one column per language. Out-of-set clips belong to no pair.

    Returns
    -------
    ndarray of shape (n_languages, n_languages)
        ``0.5 Pmiss(T) + 0.5 Pfa(T, N)`` in row ``T``, column ``N``. It is NaN on the diagonal,
        and where either language has no clips.
    """
    trials = check_trials(y_true, llr, labels, allow_binary=False)
    rates = trials.compute_error_rates()[:-1].T
    costs: Array = (rates.diagonal()[:, None] + rates) / 2
    np.fill_diagonal(costs, np.nan)
    return costs


def min_cavg_by_pair(y_true: ArrayLike, llr: ArrayLike, labels: ArrayLike | None = None) -> Array:
    """Return the cost of each pair of languages at that pair's best threshold.

    Parameters
    ----------
    y_true, llr, labels
        As for :func:`cavg_by_pair`.

    Returns
    -------
    ndarray of shape (n_languages, n_languages)
        Rows and columns are as in :func:`cavg_by_pair`.
    """
    trials = check_trials(y_true, llr, labels, allow_binary=False, probability_fix=None)
    n_classes = len(trials.clip_counts)
    clip_counts = np.where(trials.clip_counts, trials.clip_counts, np.nan)[:, None]
    costs = np.full((n_classes - 1, n_classes - 1), np.nan)
    for target in np.flatnonzero(trials.clip_counts[:-1]):
        # The best threshold lies just below a target's score, or above them all.
        scores = trials.llr[:, target]
        thresholds = np.unique(scores[trials.class_indices == target])
        n_bins = len(thresholds) + 1
        bins = trials.class_indices * n_bins + np.searchsorted(thresholds, scores, side="right")
        histogram = np.bincount(bins, minlength=n_classes * n_bins).reshape(n_classes, n_bins)
        rejection_rates = histogram.cumsum(axis=1) / clip_counts
        costs[target] = (rejection_rates[target] + 1 - rejection_rates[:-1]).min(axis=1) / 2
    np.fill_diagonal(costs, np.nan)
    return costs


def cllr(
    y_true: ArrayLike,
    llr: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    out_of_set_prior: float = OUT_OF_SET_PRIOR,
) -> float:
    """Return the log-likelihood-ratio cost: binary, or of each language against all others.

    A target trial costs ``log2(1 + exp(-llr))`` and any other ``log2(1 + exp(llr))``. These
    replace misses and false alarms in the formula of :func:`cavg`.

    Parameters
    ----------
    y_true, llr, labels, out_of_set_prior
        As for :func:`cavg`.

    Returns
    -------
    float
        In bits: 0 is perfect, 1 is the cost of LLRs that are all 0, and more is worse than that.

    Examples
    --------
    >>> round(cllr([True, True, False], [3.0, 0.5, -2.0]), 3)
    0.28
    """
    return check_trials(y_true, llr, labels, out_of_set_prior).compute_cllr()


def min_cllr(
    y_true: ArrayLike,
    llr: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    out_of_set_prior: float = OUT_OF_SET_PRIOR,
) -> float:
    """Return the lowest Cllr that one monotone map, shared by all languages, can give.

    Parameters
    ----------
    y_true, llr, labels, out_of_set_prior
        As for :func:`cavg`. The scores need not be calibrated.

    Returns
    -------
    float
        From 0 to 1 bit. What :func:`cllr` has above it is lost to poor calibration.
    """
    trials = check_trials(y_true, llr, labels, out_of_set_prior, probability_fix=None)
    return Roc.from_trials(trials, balanced=True).compute_min_cllr()


def multiclass_cllr(
    y_true: ArrayLike, log_likelihoods: ArrayLike, labels: ArrayLike | None = None
) -> float:
    """Return the mean of ``-log2 softmax(log_likelihoods)[true]``, with languages weighted equally.

    Parameters
    ----------
    y_true, labels
        As for :func:`cavg`, but every clip's language needs a column.
    log_likelihoods : array-like of shape (n_clips, n_languages)
        Log-likelihoods, or log-probabilities under equal priors. These are not detection LLRs.

    Returns
    -------
    float
        In bits: 0 is perfect, and ``log2(n_languages)`` is the cost of uniform probabilities.
    """
    trials = check_trials(
        y_true, log_likelihoods, labels, allow_binary=False, probability_fix="np.log(p)"
    )
    if trials.clip_counts[-1]:
        raise ValueError(
            f"Row {trials.class_indices.argmax()} of y_true is out of set, so it has no "
            "likelihood. Give out-of-set clips a label and a column, or use cllr."
        )
    with np.errstate(over="ignore"):
        bits = -log_softmax(check_log_likelihoods(trials.llr), axis=1) / np.log(2)
    return float(sum_weighted(2 * trials.weights * trials.is_target, bits))


def eer(y_true: ArrayLike, llr: ArrayLike, labels: ArrayLike | None = None) -> float:
    """Return the equal error rate on the convex hull of the ROC.

    All trials are pooled with equal weights, so a language with more clips weighs more. Those of
    out-of-set clips are non-targets.

    Tied scores are accepted or rejected together, so the order of the trials has no effect. The
    ROC is interpolated linearly across a tie, as if tied trials were accepted at random. Scores
    that are all equal give 0.5.

    Parameters
    ----------
    y_true, llr, labels
        As for :func:`cavg`. The scores need not be calibrated.

    Returns
    -------
    float
        From 0 to 0.5.

    Examples
    --------
    >>> eer([False, True, False, True], [1, 2, 3, 4])
    0.25
    """
    trials = check_trials(y_true, llr, labels, probability_fix=None)
    return Roc.from_trials(trials, balanced=False).compute_eer()
