"""The likelihood of an unknown language, from a cohort of pretrained languages."""

import numpy as np
from scipy.special import logsumexp
from sklearn.utils.validation import check_is_fitted

from .._base import Array
from ._logistic import balance_weights, fit_binary_logistic
from ._step import CalibrationStep, Trials, compute_duration_basis, find_max_duration

# The key of the cohort's scores. A user's subsystem cannot have "/" in its name.
COHORT_KEY = "/cohort"
_MIN_MATCH_FRACTION = 1 / 3


class CohortCalibration(CalibrationStep):
    """Append the log-likelihood of an unknown language, from the known ones' lead over a cohort.

    The scores hold, side by side, the known languages' log-likelihoods, the cosines of the cohort's
    classes, and the known languages' cosines in the same space. A cohort class that a language's
    trials mostly score highest is that language, whatever its label. Each known language in turn
    stands in for an unknown one, beside any trials of other languages.

    Attributes
    ----------
    matches_ : ndarray of int of shape (n_languages,)
        Each language's cohort class, or -1.
    coef_ : ndarray of shape (3,)
        Maps the lead and the duration basis to the LLR of a known language.
    max_duration_ : float
        The duration in seconds past which the mapping stays constant.
    """

    def transform(self, scores: Array, durations: Array) -> Array:
        """Return the log-likelihoods with one more column, (n_clips, n_languages + 1)."""
        check_is_fitted(self)
        log_likelihoods, cohort, own = _split_columns(scores, len(self.matches_))
        lead = self._merge_matches(cohort, own).max(axis=1) - self._score_others(cohort)
        basis = compute_duration_basis(durations, self.max_duration_)
        known = logsumexp(log_likelihoods, axis=1, b=1 / len(self.matches_))
        unknown = known - np.column_stack([lead, basis]) @ self.coef_
        return np.column_stack([log_likelihoods, unknown])

    def _fit(self, scores: Array, trials: Trials) -> Array:
        _, cohort, own = _split_columns(scores, int(trials.codes.max()) + 1)
        self.matches_ = match_cohort(cohort, trials.codes)
        self.max_duration_ = find_max_duration(trials)
        merged, others = self._merge_matches(cohort, own), self._score_others(cohort)
        leads = merged.max(axis=1) - others

        rows = np.flatnonzero(trials.codes >= 0)
        codes = trials.codes[rows]
        merged[rows, codes] = -np.inf
        # Half of the stand-ins have a class in the cohort, as most unknown languages do.
        is_in_cohort = (self.matches_[codes] >= 0) & (rows % 2 == 0)
        matched = np.where(is_in_cohort, cohort[rows, self.matches_[codes]], -np.inf)
        stand_in_leads = merged[rows].max(axis=1) - np.maximum(others[rows], matched)

        weights = trials.weights.copy()
        weights[rows] = balance_weights(codes, weights[rows]) * weights[rows].sum()
        origins = np.append(np.arange(len(leads)), rows)
        is_known = np.append(trials.codes >= 0, np.zeros(len(rows), bool))
        leads = np.append(leads, stand_in_leads)
        basis = compute_duration_basis(trials.durations[origins], self.max_duration_)
        std = leads.std() or 1.0
        self.coef_ = fit_binary_logistic(leads / std, basis, is_known, weights[origins])
        self.coef_[0] /= std
        return self.transform(scores, trials.durations)

    def _merge_matches(self, cohort: Array, own: Array) -> Array:
        """Average each language's cosine with that of its cohort class, a second estimate of it."""
        return np.where(self.matches_ >= 0, (own + cohort[:, self.matches_]) / 2, own)

    def _score_others(self, cohort: Array) -> Array:
        others = np.delete(cohort, self.matches_[self.matches_ >= 0], axis=1)
        best: Array = others.max(axis=1, initial=-1)
        return best


def match_cohort(cohort_scores: Array, codes: Array) -> Array:
    """Return each language's most frequent top cohort class, or -1 if none is frequent enough."""
    best, matches = cohort_scores.argmax(axis=1), np.full(codes.max() + 1, -1)
    for code in range(len(matches)):
        counts = np.bincount(best[codes == code])
        if counts.max() >= _MIN_MATCH_FRACTION * counts.sum():
            matches[code] = counts.argmax()
    return matches


def _split_columns(scores: Array, n_languages: int) -> list[Array]:
    return np.split(scores, [n_languages, -n_languages], axis=1)
