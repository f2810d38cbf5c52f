"""The prediction methods of a classifier that scores each language."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from .._base import Array, Stage


class ScoringClassifier(ClassifierMixin, Stage):
    """A classifier whose `_compute_scores` gives an array of shape (n_clips, n_languages)."""

    classes_: Array

    def _compute_scores(self, X: Any) -> Array:
        raise NotImplementedError

    def decision_function(self, X: Any) -> Array:
        """Score each clip for each language; higher is more likely.

        Parameters
        ----------
        X : array-like of shape (n_clips, ...)
            Input in the form given to `fit`.

        Returns
        -------
        scores : ndarray of shape (n_clips, n_languages), or (n_clips,) for two languages
            Columns follow `classes_`. With two, the second score minus the first.
        """
        scores = self._compute_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        """Return the highest-scoring language of each clip.

        Parameters
        ----------
        X : array-like of shape (n_clips, ...)
            Input in the form given to `fit`.

        Returns
        -------
        languages : ndarray of shape (n_clips,)
            Elements of `classes_`.
        """
        indices = np.argmax(self._compute_scores(X), axis=1)
        languages: Array = self.classes_[indices]
        return languages
