"""A model of many languages: how it scores embeddings, and how it learns from more of them."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from .._base import Array, average_by_class
from ..calibration import OpenSetCalibration
from ..classifiers import CosineClassifier
from ._fusion import add_log_likelihoods, fill_missing, interpolate_weights

# In nats: a label that is a language's code is that language, unless its clips clearly are not.
_CODE_EVIDENCE = 15


class LanguageModel(NamedTuple):
    """Calibrated log-likelihoods of languages, which are known by their indices.

    Attributes
    ----------
    codes : ndarray of str of shape (n_languages,)
        Empty for a language that a user added.
    classifiers : list of CosineClassifier
        Of the encoder's activations, of the decoder's logits (ATVS's anchor model), and perhaps of
        the large encoder's activations. Their classes are indices.
    spans : ndarray of int of shape (n_classifiers, 2)
        Each one's first and end column in an embedding, counted from its end.
    tokens : ndarray of int of shape (n_languages,)
        Each language's index among the decoder's logits, or -1.
    token_offsets : ndarray of shape (n_tokens,)
        Added to the logits, to remove the decoder's preference for common languages.
    knots : ndarray of shape (n_knots,)
        Seconds of speech.
    weights : ndarray of shape (5, n_knots)
        At each knot, the first two classifiers' weights for languages without a token, and then
        theirs and the logits' for the others.
    large_weights : ndarray of shape (2,)
        Where the large encoder was run, the factors of that sum and of the third classifier.
    open_set : OpenSetCalibration
        Appends the log-likelihood of any other language.
    """

    codes: Array
    classifiers: list[CosineClassifier]
    spans: Array
    tokens: Array
    token_offsets: Array
    knots: Array
    weights: Array
    large_weights: Array
    open_set: OpenSetCalibration

    def compute_log_likelihoods(self, vectors: Array) -> Array:
        """Return an array of shape (n_clips, n_languages + 1); the last is for other languages."""
        scores = self.fuse_sources(self.score_sources(vectors), vectors[:, -1])
        return self.open_set.transform(scores, vectors[:, -1])

    def score_sources(self, vectors: Array) -> Array:
        """Return the logits, then each classifier's cosines: (n_sources, n_clips, n_languages).

        A language that a source lacks, and a clip for which it was not run, get NaN.
        """
        sources = np.full((1 + len(self.classifiers), len(vectors), len(self.codes)), np.nan)
        has_token = self.tokens >= 0
        sources[0][:, has_token] = vectors[:, slice(*self.spans[1])][:, self.tokens[has_token]]
        for scores, classifier, span in zip(sources[1:], self.classifiers, self.spans, strict=True):
            features, rows = _select_features(vectors, span)
            if len(rows):
                scores[np.ix_(rows, classifier.classes_)] = classifier.decision_function(features)
        return sources

    def fuse_sources(self, sources: Array, durations: Array) -> Array:
        """Return log-likelihoods of shape (n_clips, n_languages), from `score_sources`."""
        logits, encoder, anchors, *large = sources
        weights = interpolate_weights(self.knots, self.weights, durations)
        cosines = np.where(self.tokens >= 0, weights[2] * encoder + weights[3] * anchors, np.nan)
        fused = add_log_likelihoods(
            cosines, weights[4] * (logits + self.token_offsets[self.tokens])
        )
        # The logits say nothing of a language that Whisper lacks, so the classifiers decide alone.
        fused = fill_missing(fused, weights[0] * encoder + weights[1] * anchors)
        for cosines in large:
            rows = ~np.isnan(cosines).all(axis=1)
            fused[rows] = add_log_likelihoods(
                self.large_weights[0] * fused[rows],
                self.large_weights[1] * (weights[0] * cosines)[rows],
            )
        return fused

    def match_languages(self, vectors: Array, codes: Array, labels: Array) -> Array:
        """Return the index of the language of each of `labels`, or -1 if the model lacks it.

        `codes` gives each vector's index in `labels`.
        """
        evidence = average_by_class(self.compute_log_likelihoods(vectors), codes)
        evidence[:, :-1] += _CODE_EVIDENCE * (labels.astype(str)[:, None] == self.codes)
        posteriors = softmax(evidence, axis=1)[:, :-1]
        matches: Array = np.where(posteriors.max(axis=1) > 0.5, posteriors.argmax(axis=1), -1)
        return matches

    def append_languages(self, matches: Array) -> Self:
        """Return a model with more indices, for `learn_languages`, with their matches' tokens."""
        tokens = np.append(self.tokens, np.where(matches < 0, -1, self.tokens[matches]))
        return self._replace(codes=np.append(self.codes, [""] * len(matches)), tokens=tokens)

    def learn_languages(self, vectors: Array, indices: Array) -> Self:
        """Return the MAP update of each classifier, from vectors of the languages at `indices`."""
        classifiers = []
        for classifier, span in zip(self.classifiers, self.spans, strict=True):
            features, rows = _select_features(vectors, span)
            if len(rows):
                classifier = classifier.add_classes(features, indices[rows])
                classifier = classifier.adapt_covariance(features, indices[rows])
            classifiers.append(classifier)
        return self._replace(classifiers=classifiers)


def _select_features(vectors: Array, span: Array) -> tuple[Array, Array]:
    """Return the columns `span` of the rows where they are not all 0, and those rows' indices."""
    features = vectors[:, slice(*span)]
    rows = np.flatnonzero(features.any(axis=1))
    return features[rows], rows
