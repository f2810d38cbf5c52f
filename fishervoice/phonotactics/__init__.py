"""Waveforms to tokens to n-grams: phone recognisers, and the vectors that an SVM classifies."""

from ._ctc import CTCTokenizer
from ._hmm import HMMTokenizer
from ._ngrams import NGramVectorizer
from ._pocketsphinx import PocketsphinxTokenizer

__all__ = ["CTCTokenizer", "HMMTokenizer", "NGramVectorizer", "PocketsphinxTokenizer"]
