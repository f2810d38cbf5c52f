"""Weighted n-gram frequencies."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, hstack
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from .._base import (
    Array,
    NoSpeechError,
    Stage,
    TransformerMixin,
    check_choice,
    check_integer,
    check_number,
)
from ._sequences import check_sequences, encode_sequences


def _iterate_ngrams(
    codes: Array, lengths: Array, base: int, order: int
) -> Iterator[tuple[Array, Array]]:
    """Yield the clip index and the ID of every 1-gram, then of every 2-gram, up to `order`.

    An n-gram's symbols are the digits of its ID. Those with an unknown symbol get -1.
    """
    clips = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    ngram_ids = codes
    for shift in range(order):
        if shift:
            prefix_ids, last = ngram_ids[:-1], codes[shift:]
            ngram_ids = np.where((prefix_ids < 0) | (last < 0), -1, prefix_ids * base + last)
        is_within_clip = clips[shift:] == clips[: len(ngram_ids)]
        yield clips[shift:][is_within_clip], ngram_ids[is_within_clip]


class NGramVectorizer(TransformerMixin, Stage):
    """Turn sequences of tokens into sparse vectors of weighted n-gram frequencies.

    An n-gram ``g`` gets the value ``p(g | clip) · min(max_weight, 1 / √p(g | all))``, where each
    probability is a fraction of the n-grams of that length. Symbols are any strings, and are
    compared exactly. N-grams not kept in `fit` have no column.

    Parameters
    ----------
    order : int, default=3
        The length of the longest n-grams.
    min_probability : float, default=1e-5
        Drop the n-grams with a lower ``p(g | all)``.
    max_weight : float, default=100
        The cap on the weight of rare n-grams.
    normalize : bool, default=True
        Scale the n-grams of each length, in each clip, to a Euclidean norm of ``√coverage_``.
        Otherwise short clips, whose frequencies are noisy, have the longest vectors.

    Attributes
    ----------
    symbols_ : list of str
        The sorted symbols.
    ngrams_ : list of ndarray
        For each length, the kept n-grams, as integers whose digits are indices in `symbols_`.
    weights_ : ndarray of shape (n_ngrams,)
        Each column's weight.
    coverage_ : ndarray of shape (order,)
        For each length, the fraction of the training n-grams that pruning kept.

    Examples
    --------
    >>> ngrams = NGramVectorizer(order=2).fit(["tʃ a: tʃ", ["A", "tʃ"]])
    >>> ngrams.get_feature_names_out().tolist()
    ['A', 'a:', 'tʃ', 'A tʃ', 'a: tʃ', 'tʃ a:']
    >>> ngrams.transform(["A tʃ"]).nnz
    3
    """

    def __init__(
        self,
        order: int = 3,
        *,
        min_probability: float = 1e-5,
        max_weight: float = 100,
        normalize: bool = True,
    ) -> None:
        self.order = order
        self.min_probability = min_probability
        self.max_weight = max_weight
        self.normalize = normalize

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the n-grams and their weights.

        Parameters
        ----------
        X : sequence of (list of str, or str)
            Each clip's tokens; a string is split at whitespace.
        y : ignored
            Present for scikit-learn's conventions.

        Returns
        -------
        self : NGramVectorizer
            The fitted stage.
        """
        self._fit(X)
        return self

    def transform(self, X: Any) -> csr_array:
        """Return the clips' vectors.

        Parameters
        ----------
        X : sequence of (list of str, or str)
            Each clip's tokens; a string is split at whitespace.

        Returns
        -------
        vectors : float32 csr_array of shape (n_clips, n_ngrams)
            The columns follow `get_feature_names_out`.

        Raises
        ------
        NoSpeechError
            If a clip has no known token: a classifier would still give it a language.
        """
        check_is_fitted(self)
        sequences, _ = check_sequences(X, "X")
        vectors = self._vectorize_codes(*encode_sequences(sequences, self.symbols_))
        for index in np.flatnonzero(np.diff(vectors.indptr) == 0).tolist():
            tokens = sequences[index]
            cause = "none of its tokens occurred in training" if tokens else "it has no tokens"
            raise NoSpeechError(cause, index, f"tokens {tokens[:5]!r:.60}")
        return vectors

    def fit_transform(self, X: Any, y: Any = None) -> csr_array:
        """Run `fit`, and return the vectors. A training clip without tokens gives zeros."""
        return self._vectorize_codes(*self._fit(X))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return each column's n-gram, with spaces between its symbols."""
        check_is_fitted(self)
        symbols, names = np.array(self.symbols_, object), list[str]()
        for length, ngram_ids in enumerate(self.ngrams_, 1):
            digits = ngram_ids[:, None] // len(symbols) ** np.arange(length)[::-1] % len(symbols)
            names += map(" ".join, symbols[digits])
        return np.array(names, object)

    def check_parameters(self) -> None:
        check_integer("order", self.order, 1, 8)
        check_number("min_probability", self.min_probability, 0, 1, include_low=True)
        check_number("max_weight", self.max_weight, 1, include_low=True)
        check_choice("normalize", self.normalize, (True, False))

    def _fit(self, X: Any) -> tuple[Array, Array]:
        self.check_parameters()
        sequences, symbols = check_sequences(X, "X")
        if len(symbols) ** int(self.order) >= 2**63:
            raise ValueError(f"order={self.order} is too high for {len(symbols)} symbols.")
        codes, lengths = encode_sequences(sequences, symbols)
        ngrams, probabilities = [], []
        for _, ngram_ids in _iterate_ngrams(codes, lengths, len(symbols), self.order):
            unique_ids, counts = np.unique(ngram_ids, return_counts=True)
            kept = counts >= self.min_probability * len(ngram_ids)
            ngrams.append(unique_ids[kept])
            probabilities.append(counts[kept] / len(ngram_ids))
        if not len(ngrams[0]):
            raise ValueError(
                f"None of the {len(codes)} training tokens has a symbol as common as "
                f"min_probability={self.min_probability}."
            )
        self.symbols_, self.ngrams_ = symbols, ngrams
        weights = np.minimum(np.concatenate(probabilities) ** -0.5, self.max_weight)
        self.weights_ = weights.astype(np.float32)
        self.coverage_ = np.array([probability.sum() for probability in probabilities], np.float32)
        return codes, lengths

    def _vectorize_codes(self, codes: Array, lengths: Array) -> csr_array:
        occurrences = _iterate_ngrams(codes, lengths, len(self.symbols_), len(self.ngrams_))
        weights = np.split(self.weights_, np.cumsum(list(map(len, self.ngrams_)))[:-1])
        blocks = []
        for (clips, ngram_ids), kept, weight, norm in zip(
            occurrences, self.ngrams_, weights, np.sqrt(self.coverage_), strict=True
        ):
            if not len(kept):
                continue
            columns = np.minimum(kept.searchsorted(ngram_ids), len(kept) - 1).astype(np.int32)
            is_known = kept[columns] == ngram_ids
            rows, columns = clips[is_known], columns[is_known]
            values = (weight[columns] / np.bincount(clips)[rows]).astype(np.float32)
            block = csr_array((values, (rows, columns)), (len(lengths), len(kept)))
            blocks.append(norm * normalize(block, copy=False) if self.normalize else block)
        return csr_array(hstack(blocks, format="csr"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags
