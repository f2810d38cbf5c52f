"""A classifier that starts from a bundled model."""

from copy import copy
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import unique_labels

from .._base import Array, check_choice, check_vectors, encode_labels, find_indices
from ..classifiers import CosineClassifier
from ._model import LanguageModel
from ._weights import ENCODERS, count_features, load_model

_UNLISTED_FRACTION = 0.2  # of the other languages, those outside the cohort too


class PretrainedClassifier(CosineClassifier):
    """Learn languages from a `PretrainedEmbedding`, as a MAP update of a bundled model.

    A label whose clips are in one of the model's languages, whatever its name, starts from that
    language's means and Whisper's logit for it. Any other starts from the model's covariance. The
    remaining languages form the cohort, which models the languages outside `classes_`.

    Parameters
    ----------
    prior : {"auto", "base", "small", "large"} or None, default="auto"
        The model to start from. "auto" selects the one that takes vectors of this length, if any.
        Without a model, this is a `CosineClassifier`, with the same attributes.
    shrinkage, n_components, power
        As in `CosineClassifier`. They apply only without a model.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted languages.
    model_ : dict or None
        The arrays and classifiers of the updated model.
    indices_ : ndarray of int of shape (n_classes,)
        With a model, each class's index among its languages.
    is_cohort_ : bool ndarray of shape (n_languages,)
        With a model, which of its languages are in the cohort.

    Examples
    --------
    >>> PretrainedClassifier.from_bundled("base").classes_.shape
    (130,)
    """

    model_: dict[str, Any] | None

    def __init__(
        self,
        prior: str | None = "auto",
        *,
        shrinkage: float = 0.65,
        n_components: int = 256,
        power: float = 1.0,
    ) -> None:
        super().__init__(shrinkage, n_components=n_components, power=power)
        self.prior = prior

    @classmethod
    def from_bundled(cls, name: str) -> Self:
        """Return a fitted classifier for all languages of the bundled model `name`."""
        classifier, model = cls(name), load_model(name)
        classifier.classes_, classifier.indices_ = model.codes, np.arange(len(model.codes))
        classifier.model_ = model._asdict()
        classifier.is_cohort_ = np.zeros(len(model.codes), bool)
        classifier.n_features_in_ = count_features(name)
        classifier.input_shape_ = (classifier.n_features_in_,)
        return classifier

    @property
    def is_calibrated(self) -> bool:
        """Whether `compute_log_likelihoods` is available, as it is with a model."""
        return getattr(self, "model_", None) is not None

    def fit(self, X: Any, y: Any) -> Self:
        """Update the prior's means and covariance.

        Parameters
        ----------
        X : array-like of shape (n_clips, n_features)
            The training vectors. One for each language is enough.
        y : array-like of shape (n_clips,)
            Their languages.

        Returns
        -------
        self : PretrainedClassifier
            The fitted classifier.
        """
        self.check_parameters()
        vectors = check_vectors(self, X, reset=True)
        classes, codes = encode_labels(vectors, y)
        name = {count_features(name): name for name in ENCODERS}.get(vectors.shape[1])
        if self.prior not in ("auto", None, name):
            raise ValueError(
                f"prior={self.prior!r} takes the vectors of a PretrainedEmbedding with that "
                f"model's checkpoint; got {vectors.shape[1]} features. Set prior='auto'."
            )
        if self.prior is None or name is None:
            self.model_ = None
            return super().fit(X, y)
        self.model_ = load_model(name)._asdict()
        self.classes_, self.indices_ = classes[:0], np.empty(0, int)
        self.is_cohort_ = np.ones(len(self.model_["codes"]), bool)
        self._learn_classes(vectors, classes[codes])
        return self

    def add_classes(self, X: Any, y: Any) -> Self:
        """Return a copy that has learned the languages in `y`.

        Parameters
        ----------
        X : array-like of shape (n_clips, n_features)
            The new vectors only.
        y : array-like of shape (n_clips,)
            Their languages, one or more, new or in `classes_`.

        Returns
        -------
        classifier : PretrainedClassifier
            A fitted classifier for the old and new languages.
        """
        if not self.is_calibrated:
            return super().add_classes(X, y)
        vectors, labels, result = check_vectors(self, X, reset=False), column_or_1d(y), copy(self)
        check_consistent_length(vectors, labels)
        unique_labels(self.classes_, labels)  # raises for a mix of text and numbers
        result._learn_classes(vectors, labels)
        return result

    def adapt_covariance(self, X: Any, y: Any) -> Self:
        """As in `CosineClassifier`. With a model, use `add_classes`, which includes this."""
        if self.is_calibrated:
            raise ValueError("With a prior, use add_classes, which also adapts the covariance.")
        return super().adapt_covariance(X, y)

    def learn_classes(self, X: Any, y: Any) -> tuple[Self, float]:
        """As in `CosineClassifier`. With a model, this is `add_classes`, and the scale is 1."""
        return (self.add_classes(X, y), 1.0) if self.is_calibrated else super().learn_classes(X, y)

    def compute_log_likelihoods(self, X: Any) -> Array:
        """Return log-likelihoods that are calibrated for each clip's duration of speech.

        Parameters
        ----------
        X : array-like of shape (n_clips, n_features)
            The vectors.

        Returns
        -------
        log_likelihoods : ndarray of shape (n_clips, n_classes + 1)
            Columns follow `classes_`. The last is for all other languages.
        """
        vectors = check_vectors(self, X, reset=False)
        scores = self._get_model().compute_log_likelihoods(vectors)
        weights = np.append(self.is_cohort_ * (1 - _UNLISTED_FRACTION), 0) / len(self.is_cohort_)
        weights[-1] = _UNLISTED_FRACTION
        others = logsumexp(scores, axis=1, b=weights / weights.sum())
        return np.column_stack([scores[:, self.indices_], others])

    def _learn_classes(self, vectors: Array, y: Array) -> None:
        model, (labels, codes) = self._get_model(), np.unique(y, return_inverse=True)
        columns = find_indices(self.classes_, labels.tolist())
        is_new = columns < 0
        indices = model.match_languages(vectors, codes, labels)
        indices[~is_new] = self.indices_[columns[~is_new]]
        matches = indices[is_new]
        # Labels that share a language, such as dialects, are told apart by their own clips alone.
        claims = np.append(self.indices_, matches)
        is_appended = is_new & ((indices < 0) | ((indices[:, None] == claims).sum(axis=1) > 1))
        model = model.append_languages(indices[is_appended])
        indices[is_appended] = len(self.is_cohort_) + np.arange(is_appended.sum())

        self.model_ = model.learn_languages(vectors, indices[codes])._asdict()
        self.is_cohort_ = np.append(self.is_cohort_, np.zeros(is_appended.sum(), bool))
        self.is_cohort_[matches[matches >= 0]] = False
        classes = np.concat([self.classes_, labels[is_new]])
        order = np.argsort(classes)
        self.classes_ = classes[order]
        self.indices_ = np.append(self.indices_, indices[is_new])[order]

    def _get_model(self) -> LanguageModel:
        if self.model_ is None:
            raise ValueError("This classifier has no pretrained model, so it is not calibrated.")
        return LanguageModel(**self.model_)

    def _take_classes(self, indices: Array) -> Self:
        if not self.is_calibrated:
            return super()._take_classes(indices)
        result = copy(self)
        result.classes_, result.indices_ = self.classes_[indices], self.indices_[indices]
        result.is_cohort_ = self.is_cohort_.copy()
        result.is_cohort_[np.delete(self.indices_, indices)] = True
        return result

    def _compute_scores(self, X: Any) -> Array:
        if self.is_calibrated:
            return self.compute_log_likelihoods(X)[:, :-1]
        return super()._compute_scores(X)

    def check_parameters(self) -> None:
        check_choice("prior", self.prior, ("auto", *ENCODERS, None))
        super().check_parameters()
