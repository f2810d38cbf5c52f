"""The open set of a whisper verifier that was saved in format 2."""

import numpy as np
from scipy.special import logsumexp

from .._base import Array, Stage
from ._step import compute_duration_basis

# The key of the cohort's scores. A user's subsystem cannot have "/" in its name.
COHORT_KEY = "/cohort"


class CohortCalibration(Stage):
    """Append the log-likelihood of an unknown language, from the margin over a cohort.

    The scores hold, side by side, the known languages' log-likelihoods, the cosines of the cohort's
    classes, and the known languages' cosines in the same space. Only saved models have this
    step, so it has no `fit`: a `PretrainedClassifier` has its own cohort.

    Attributes
    ----------
    matches_ : ndarray of int of shape (n_languages,)
        Each language's cohort class, or -1.
    coef_ : ndarray of shape (3,)
        Maps the margin and the duration basis to the LLR of a known language.
    max_duration_ : float
        The duration in seconds past which the mapping stays constant.
    """

    matches_: Array
    coef_: Array
    max_duration_: float

    def transform(self, scores: Array, durations: Array) -> Array:
        """Return the log-likelihoods with one more column, (n_clips, n_languages + 1)."""
        n_languages = len(self.matches_)
        log_likelihoods, cohort, own = np.split(scores, [n_languages, -n_languages], axis=1)
        lead = self._merge_matches(cohort, own).max(axis=1) - self._score_others(cohort)
        basis = compute_duration_basis(durations, self.max_duration_)
        known = logsumexp(log_likelihoods, axis=1, b=1 / len(self.matches_))
        unknown = known - np.column_stack([lead, basis]) @ self.coef_
        return np.column_stack([log_likelihoods, unknown])

    def _merge_matches(self, cohort: Array, own: Array) -> Array:
        """Average each language's cosine with that of its cohort class, a second estimate of it."""
        return np.where(self.matches_ >= 0, (own + cohort[:, self.matches_]) / 2, own)

    def _score_others(self, cohort: Array) -> Array:
        others = np.delete(cohort, self.matches_[self.matches_ >= 0], axis=1)
        best: Array = others.max(axis=1, initial=-1)
        return best
