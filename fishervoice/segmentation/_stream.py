"""Scoring audio while it arrives."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from .._base import Array, check_number
from ..audio import MAX_RATE, MIN_DURATION, MIN_RATE, extract_regions, sum_durations
from ..calibration import (
    BackEnd,
    ClipScores,
    DecisionRule,
    apply_selections,
    calibrate_windows,
    is_settled,
    pool_log_likelihoods,
)
from ..execution import ClipList, wrap_speech
from ..vad import BlockDetector, DetectedBlock
from ._chunks import ChunkReader

# In seconds.
_BLOCK_DURATION = 2
_WINDOW_DURATION = 10
_MAX_BACKLOG = 60  # of speech that `push` leaves unscored once a call is decided
_POLL_INTERVAL = 0.2  # of audio, between the times that `decide` looks for new speech
_FIRST_TEST_DURATION = 1
_MIN_PAUSE, _MIN_NEW_SPEECH = 0.1, 0.3  # such a pause after such speech prompts a test
# Each test has this much more speech than the last, so that their total cost stays linear.
_TEST_GROWTH = 1.4


class _Speech(NamedTuple):
    """Scored windows as one pooled row of `duration` seconds, and the `unscored` samples after."""

    log_likelihoods: Array | None
    duration: float
    unscored: Array


class _Test(NamedTuple):
    """The likeliest `label` and its `probability`, after `duration` seconds of speech."""

    label: Any
    probability: float
    duration: float


class LanguageStream:
    """The scores of audio that arrives in chunks. `LanguageVerifier.stream` creates one.

    Only speech is scored. Every 10 s of it are scored once and then discarded, so neither time nor
    memory grows with the stream. The scores do not depend on the chunk lengths.
    """

    def __init__(
        self,
        score_clips: Callable[[ClipList], ClipScores],
        back_end: BackEnd,
        rule: DecisionRule,
        sample_rate: float | None,
        encoding: str | None,
        n_channels: int | None,
        channel: int | None,
    ) -> None:
        self._reader = ChunkReader(encoding, n_channels, channel)
        if sample_rate is None and encoding is None:
            raise ValueError("A stream needs the sample_rate of its chunks, or an encoding.")
        sample_rate = 8000 if sample_rate is None else sample_rate
        check_number("sample_rate", sample_rate, MIN_RATE, MAX_RATE, include_low=True)
        self._rate = round(sample_rate)
        self._score_clips, self._back_end, self._rule = score_clips, back_end, rule
        self._detector: BlockDetector | None = None
        self._sample_count = 0
        self._speech = _Speech(None, 0, np.empty(0, np.float32))
        self._recent_rows: dict[bytes, Array] = {}
        self._last_test = _Test(None, 0, 0)
        self._poll_time = self._polled_duration = self._backlog = 0.0

    @property
    def seconds(self) -> float:
        """The duration of the audio pushed so far."""
        return self._sample_count / self._rate

    @property
    def speech_duration(self) -> float:
        """The seconds of speech so far. Later audio can revise the last 2 s of the detection."""
        return self._measure_speech()[0]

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
        if not len(chunk := self._reader.read_chunk(piece)):
            return self
        if self._detector is None:
            self._detector = BlockDetector(self._rate, chunk.shape[1], _BLOCK_DURATION)
        for block in self._detector.push(chunk):
            self._speech = self._pool_windows(self._append_block(block), self._backlog)
        self._sample_count += len(chunk)
        return self

    def decide(self, min_probability: float = 0.95, max_speech_duration: float | None = 6) -> Any:
        """Return the language once the evidence suffices, and None until then.

        Call it after every packet: it scores only when the speech has grown enough or has paused.
        After a label, the same arguments keep giving that label, at no cost.

        Parameters
        ----------
        min_probability : float, default=0.95
            The label's least probability. Early tests require more, since each is a chance to err.
        max_speech_duration : float or None, default=6
            After this many seconds of speech, the likeliest label is returned whatever its
            probability. None waits for `min_probability`.

        Returns
        -------
        language : label or None
            A member of the verifier's `classes_`, or its `unknown_label`. None without speech.
        """
        check_number("min_probability", min_probability, 0, 1)
        if max_speech_duration is not None:
            check_number("max_speech_duration", max_speech_duration, MIN_DURATION)
        limit = max_speech_duration or np.inf

        def is_decided() -> bool:
            _, probability, duration = self._last_test
            return duration >= limit or is_settled(probability, duration, min_probability)

        poll_interval = min(_POLL_INTERVAL, limit - self._polled_duration)
        if not is_decided() and self.seconds - self._poll_time >= poll_interval:
            self._poll_speech(limit)
        if not is_decided():
            return None
        self._backlog = _MAX_BACKLOG
        return self._last_test.label

    def llr(self) -> Array:
        """Return the LLRs of all speech so far. This scores any speech that `push` has not.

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

    def _poll_speech(self, limit: float) -> None:
        """Test all speech so far, if it has grown enough, paused or reached `limit` seconds."""
        (duration, pause), tested = self._measure_speech(), self._last_test.duration
        is_due = duration >= min(max(_FIRST_TEST_DURATION, _TEST_GROWTH * tested), limit)
        has_paused = pause >= _MIN_PAUSE and duration >= tested + _MIN_NEW_SPEECH
        if (is_due or has_paused) and (row := self._compute_log_likelihoods()) is not None:
            labels, probabilities = self._rule.predict_labels(row)
            self._last_test = _Test(labels.item(), probabilities.item(), duration)
        self._poll_time, self._polled_duration = self.seconds, duration

    def _measure_speech(self) -> tuple[float, float]:
        """Return the seconds of speech so far, and of the pause since, up to the last block."""
        block = self._detect_remainder()
        unscored = len(self._speech.unscored) / self._rate + sum_durations(block.regions)
        pause = len(block.samples) / self._rate - block.regions.max(initial=0)
        return self._speech.duration + unscored, pause

    def _compute_log_likelihoods(self) -> Array | None:
        """Return one row for all speech so far, or None without any."""
        self._speech = self._pool_windows(self._speech)
        speech = self._pool_windows(self._append_block(self._detect_remainder()))
        if len(speech.unscored) >= MIN_DURATION * self._rate:
            speech = self._pool_window(speech, len(speech.unscored))
        row = speech.log_likelihoods
        return None if row is None else apply_selections(self._back_end, row)

    def _detect_remainder(self) -> DetectedBlock:
        if self._detector is None:
            return DetectedBlock(np.empty(0), np.empty((0, 2)))
        return self._detector.detect_remainder()

    def _append_block(self, block: DetectedBlock) -> _Speech:
        if not len(block.regions):
            return self._speech
        samples = extract_regions(block.samples, self._rate, block.regions)
        return self._speech._replace(unscored=np.append(self._speech.unscored, samples))

    def _pool_windows(self, speech: _Speech, backlog: float = 0) -> _Speech:
        """Score the whole windows that precede the last `backlog` seconds."""
        # One more second is required, so that the remainder is never too short to score.
        while len(speech.unscored) >= (_WINDOW_DURATION + 1 + backlog) * self._rate:
            speech = self._pool_window(speech, _WINDOW_DURATION * self._rate)
        return speech

    def _pool_window(self, speech: _Speech, length: int) -> _Speech:
        """Score the first `length` unscored samples."""
        row, duration = self._score_window(speech.unscored[:length]), length / self._rate
        if speech.log_likelihoods is not None:
            rows = np.vstack([speech.log_likelihoods, row])
            row = pool_log_likelihoods(rows, np.array([speech.duration, duration]))
        return _Speech(row, speech.duration + duration, speech.unscored[length:])

    def _score_window(self, samples: Array) -> Array:
        """Score `samples`, unless they equal one of the two waveforms that were requested last.

        Queries repeat the unscored speech during a pause, and a full window until `push` pools it.
        """
        key, recent = hashlib.sha256(samples).digest(), self._recent_rows
        if (row := recent.pop(key, None)) is None:
            scores = self._score_clips(wrap_speech([samples], self._rate))
            row = calibrate_windows(self._back_end, scores)
        self._recent_rows = dict([*recent.items(), (key, row)][-2:])
        return row
