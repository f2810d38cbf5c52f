"""The paired comparison of two systems."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from .._base import Array, check_integer
from ._bootstrap import METRICS, SpeakerTotals, encode_speakers
from ._trials import OUT_OF_SET_PRIOR, check_trials


def compare_systems(
    y_true: ArrayLike,
    baseline_llr: ArrayLike,
    candidate_llr: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    out_of_set_prior: float = OUT_OF_SET_PRIOR,
    n_resamples: int = 1000,
    random_state: int | None = 0,
) -> dict[str, Array]:
    """Return the differences in accuracy, Cavg and Cllr between two systems, with 95% intervals.

    A paired bootstrap draws whole speakers with replacement, the same for both systems. With
    ``n`` speakers, ``m`` per language on average, and ``s`` the standard deviation of the
    resampled differences, the interval is::

        difference ± t(0.975, n (m - 1) / m) s sqrt(m / (m - 1))

    Student's quantile and the last factor correct the bootstrap's bias with few speakers.

    Parameters
    ----------
    y_true, labels, out_of_set_prior
        As for :func:`cavg`.
    baseline_llr, candidate_llr : array-like of shape (n_clips, n_languages)
        Each system's LLRs, for the same clips and languages.
    groups : array-like of shape (n_clips,), optional
        Each clip's speaker. Without it, clips are resampled, and the intervals are too narrow if
        speakers repeat.
    n_resamples : int, default=1000
        The number of resamples.
    random_state : int or None, default=0
        The seed of the resampling.

    Returns
    -------
    dict of ndarray of shape (3,)
        A table with the columns ``metric`` (``"accuracy"``, ``"cavg"``, ``"cllr"``),
        ``baseline``, ``candidate``, ``difference`` (candidate minus baseline), and its interval's
        ``low`` and ``high``. The interval is NaN for an infinite Cllr, or if no language has two
        speakers.

    See Also
    --------
    evaluation_report : One system's metrics, by language and by duration.

    Examples
    --------
    >>> baseline, candidate = [[2, -2], [-1, 1], [1, -1]], [[2, -2], [-1, 1], [-1, 1]]
    >>> table = compare_systems(["es", "gl", "gl"], baseline, candidate)
    >>> print(table["metric"][1], table["difference"][1])
    cavg -0.25
    """
    check_integer("n_resamples", n_resamples, 2)
    systems = []
    for name, llr in ("baseline_llr", baseline_llr), ("candidate_llr", candidate_llr):
        try:
            trials = check_trials(y_true, llr, labels, out_of_set_prior, allow_binary=False)
        except ValueError as error:
            error.add_note(f"Raised while validating the trials of {name}.")
            raise
        systems.append(SpeakerTotals(trials, encode_speakers(groups, len(trials.llr))))
    baseline, candidate = systems
    if unshared := set(baseline.trials.labels) ^ set(candidate.trials.labels):
        raise ValueError(
            f"Only one of baseline_llr and candidate_llr has a column for {unshared.pop()!r}. "
            "Pass labels= with the languages to compare."
        )

    def compute_both(speaker_weights: Array) -> Array:
        return np.stack([system.compute_metrics(speaker_weights)[:, 0] for system in systems])

    values = compute_both(np.ones((1, baseline.n_speakers)))[:, 0]
    batches = baseline.resample_speakers(n_resamples, np.random.default_rng(random_state))
    samples = np.concatenate([compute_both(weights) for weights in batches], axis=1)
    with np.errstate(invalid="ignore", over="ignore"):  # Cllr may be infinite
        difference = values[1] - values[0]
        # A resample that lacks a whole trial type, such as out-of-set trials, has NaN costs.
        std = np.ma.masked_invalid(samples[1] - samples[0]).std(axis=0, ddof=1).filled(np.nan)
    margin = np.where(np.isfinite(difference), std * _compute_critical_value(baseline), np.nan)
    return {
        "metric": np.array(METRICS),
        "baseline": values[0],
        "candidate": values[1],
        "difference": difference,
        "low": difference - margin,
        "high": difference + margin,
    }


def _compute_critical_value(totals: SpeakerTotals) -> float:
    """Return a 95% interval's half-width, in bootstrap standard deviations."""
    # Each class's mean takes one degree of freedom from that class's speakers.
    speaker_counts = [len(speakers) for speakers in totals.speakers_by_class if len(speakers)]
    fraction = 1 - len(speaker_counts) / sum(speaker_counts)
    if not fraction:
        return np.nan
    return float(stdtrit(fraction * totals.n_speakers, 0.975) / np.sqrt(fraction))
