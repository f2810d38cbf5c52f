"""Scoring audio while it arrives."""

import hashlib
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._base import Array, check_choice, check_number
from ..audio import MAX_RATE, MIN_DURATION, MIN_RATE, extract_regions
from ..calibration import BackEnd, ClipScores, DecisionRule, concatenate_scores
from ..execution import ClipList, wrap_speech
from ._chunks import G711_SUBTYPES, check_channels, check_chunk, decode_packet
from ._detection import BlockDetector, DetectedBlock

# In seconds.
_BLOCK_DURATION = 2
_WINDOW_DURATION = 10


class LanguageStream:
    """The scores of audio that arrives in chunks. `LanguageVerifier.stream` creates one.

    Only speech is scored. Every 10 s of it are scored once and then discarded, so neither time nor
    memory grows with the stream. The result does not depend on the chunk lengths.
    """

    def __init__(
        self,
        score_clips: Callable[[ClipList], ClipScores],
        back_end: BackEnd,
        rule: DecisionRule,
        sample_rate: float | None,
        encoding: str | None,
    ) -> None:
        check_choice("encoding", encoding, (None, *G711_SUBTYPES))
        if sample_rate is None and encoding is None:
            raise ValueError("A stream needs the sample_rate of its chunks, or an encoding.")
        sample_rate = 8000 if sample_rate is None else sample_rate
        check_number("sample_rate", sample_rate, MIN_RATE, MAX_RATE, include_low=True)
        self._rate = round(sample_rate)
        self._encoding = encoding
        self._score_clips, self._back_end, self._rule = score_clips, back_end, rule
        self._detector: BlockDetector | None = None
        self._sample_count = 0
        self._pending_speech = np.empty(0, np.float32)
        self._past_scores: list[ClipScores] = []
        self._recent_scores: dict[bytes, ClipScores] = {}

    @property
    def seconds(self) -> float:
        """The duration of the audio pushed so far."""
        return self._sample_count / self._rate

    def push(self, piece: Any) -> Self:
        """Append the next chunk of audio.

        Parameters
        ----------
        piece : array-like of shape (n_samples,) or (n_samples, n_channels), or bytes
            Samples or, if the stream has an `encoding`, a packet's payload. Of any length.

        Returns
        -------
        self : LanguageStream
            So that ``stream.push(chunk).llr()`` works.
        """
        chunk = decode_packet(piece, self._encoding) if self._encoding else check_chunk(piece)
        if not len(chunk):
            return self
        check_channels(chunk, self._detector.channel_count if self._detector else None)
        if self._detector is None:
            self._detector = BlockDetector(self._rate, chunk.shape[1], _BLOCK_DURATION)
        for block in self._detector.push(chunk):
            self._past_scores, self._pending_speech = self._append_block(block)
        self._sample_count += len(chunk)
        return self

    def llr(self) -> Array:
        """Return the LLRs of all speech so far. After new speech, this scores up to 15 s of it.

        Returns
        -------
        llr : ndarray of shape (n_languages,)
            As `LanguageVerifier.llr` gives for one clip; zeros until there is speech.
        """
        if (log_likelihoods := self._compute_log_likelihoods()) is None:
            return np.zeros(len(self._rule.priors) - 1)
        llr: Array = self._rule.compute_llr(log_likelihoods)[0]
        return llr

    def predict_proba(self) -> Array:
        """Return each language's probability, given all speech so far.

        Returns
        -------
        probabilities : ndarray of shape (n_languages,)
            As `LanguageVerifier.predict_proba` gives for one clip; the priors before any speech.
        """
        if (log_likelihoods := self._compute_log_likelihoods()) is None:
            return self._rule.priors[:-1].copy()
        return self._rule.compute_posteriors(log_likelihoods)[0, :-1]

    def predict(self) -> Any:
        """Return the likeliest language of all speech so far.

        Returns
        -------
        language : label or None
            As `LanguageVerifier.predict` gives for one clip. Until there is speech, the verifier's
            `unknown_label`, which is None for a closed set.
        """
        if (log_likelihoods := self._compute_log_likelihoods()) is None:
            return self._rule.predict_no_speech()[0]
        return self._rule.predict_labels(log_likelihoods)[0].item()

    def _compute_log_likelihoods(self) -> Array | None:
        """Return one row for all speech so far, or None without any."""
        if self._detector is None:
            return None
        scores = self._pool_scores(*self._append_block(self._detector.detect_remainder()))
        return self._back_end.transform(*scores[0]) if scores else None

    def _append_block(self, block: DetectedBlock) -> tuple[list[ClipScores], Array]:
        """Return the past scores and the pending speech, as they are after `block`."""
        scores, speech = self._past_scores, self._pending_speech
        if len(block.regions):
            speech = np.append(speech, extract_regions(block.samples, self._rate, block.regions))
        # One more second is required, so that the remainder is never too short to score.
        if len(speech) < (_WINDOW_DURATION + 1) * self._rate:
            return scores, speech
        window, remainder = np.split(speech, [_WINDOW_DURATION * self._rate])
        return self._pool_scores(scores, window), remainder

    def _pool_scores(self, scores: list[ClipScores], speech: Array) -> list[ClipScores]:
        """Return `scores` and those of `speech` as one row, or as none without speech."""
        if len(speech) < MIN_DURATION * self._rate:
            return scores
        return [concatenate_scores([*scores, self._score_speech(speech)]).pool_rows()]

    def _score_speech(self, speech: Array) -> ClipScores:
        """Score `speech`, unless it equals one of the two waveforms that were requested last.

        Queries repeat the pending speech during a pause, and a full window until `push` pools it.
        """
        key, recent = hashlib.sha256(speech).digest(), self._recent_scores
        scores = (
            recent.pop(key)
            if key in recent
            else self._score_clips(wrap_speech([speech], self._rate))
        )
        self._recent_scores = dict([*recent.items(), (key, scores)][-2:])
        return scores
