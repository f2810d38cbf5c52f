"""Identifying the clips of a corpus, of which an unusable one stops nothing."""

from collections.abc import Iterator, Sized
from dataclasses import dataclass
from functools import partial
from itertools import batched, repeat
from typing import Any

import numpy as np

from .._base import (
    Array,
    NoSpeechError,
    check_choice,
    check_integer,
    check_number,
    find_label_indices,
    show_progress,
)
from ..audio import iterate_clips
from ..calibration import BackEnd, DecisionRule
from ..execution import ClipList, WindowReducer, check_clips
from ._clip_table import ClipTable, describe_clip, make_label_column, make_text_column
from ._early_stopping import WINDOW_DURATION, pool_until_settled
from ._scoring import ClipScorer
from ._subsystems import get_sample_rate


@dataclass(frozen=True)
class ClipIdentifier:
    """A verifier's fitted parts, with the options of `LanguageVerifier.identify_clips`."""

    scorer: ClipScorer
    back_end: BackEnd
    rule: DecisionRule
    top_k: int
    split_channels: bool
    max_speech_duration: float | None

    def __post_init__(self) -> None:
        check_integer("top_k", self.top_k, 1)
        check_choice("split_channels", self.split_channels, (True, False))
        if self.max_speech_duration is not None:
            check_number("max_speech_duration", self.max_speech_duration, 1, include_low=True)

    def identify_clips(self, clips: Any, claimed: Any) -> ClipTable:
        """Return one table for all `clips`."""
        pairs = list(_pair_claims(clips, claimed))
        return self._make_table(self.scorer, pairs, 0, has_claims=claimed is not None)

    def identify_batches(self, clips: Any, claimed: Any, batch_size: int) -> Iterator[ClipTable]:
        """Validate the arguments now, and return a lazy iterator over the batches' tables."""
        check_integer("batch_size", batch_size, 1)
        total = len(clips) if isinstance(clips, Sized) else None
        pairs = show_progress(_pair_claims(clips, claimed), self.scorer.description, total)
        scorer = self.scorer._replace(description=None)
        return (
            self._make_table(scorer, list(batch), i * batch_size, has_claims=claimed is not None)
            for i, batch in enumerate(batched(pairs, batch_size, strict=False))
        )

    def _make_table(
        self, scorer: ClipScorer, pairs: list[tuple[Any, Any]], offset: int, *, has_claims: bool
    ) -> ClipTable:
        """Return the table of (clip, claim) `pairs`, the first of which has the index `offset`."""
        sample_rate = get_sample_rate(scorer.subsystems)
        clips = check_clips([clip for clip, _ in pairs], sample_rate, on_error="return")
        if self.split_channels:
            clips = clips.split_channels()
        labels, origins, count = self.rule.labels, clips.origins, len(clips)
        claims = find_label_indices(labels, (claim for _, claim in pairs))[origins]
        ranking = np.full((count, self.top_k), -1)
        probabilities = np.full((count, self.top_k), np.nan)
        claimed_probabilities, durations = np.full((2, count), np.nan)
        messages = [""] * count
        for row, posteriors, duration, message in self._iterate_results(scorer, clips):
            durations[row], messages[row] = duration, message
            if posteriors is not None:
                columns = np.argsort(-posteriors, kind="stable")[: self.top_k]
                columns = columns[posteriors[columns] > 0]
                ranking[row, : len(columns)] = columns
                probabilities[row, : len(columns)] = posteriors[columns]
                claimed_probabilities[row] = posteriors[claims[row]] if claims[row] >= 0 else np.nan

        names = [describe_clip(pairs[origin][0], offset + origin) for origin in origins]
        table = ClipTable(clip=make_text_column(names))
        if self.split_channels:
            table["channel"] = np.array([item.clip.channel or 0 for item in clips.variants], int)
        for rank in range(self.top_k):
            suffix = f"_{rank + 1}" if rank else ""
            table[f"language{suffix}"] = make_label_column(labels, ranking[:, rank])
            table[f"probability{suffix}"] = probabilities[:, rank].copy()
        if has_claims:
            table["claimed_probability"] = claimed_probabilities
        table |= {"speech_duration": durations, "error": make_text_column(messages)}
        return table

    def _iterate_results(
        self, scorer: ClipScorer, clips: ClipList
    ) -> Iterator[tuple[int, Array | None, float, str]]:
        """Yield each clip's index, posteriors, speech duration and error message, in any order."""
        rule, windows = self.rule, None
        if self.max_speech_duration is not None:
            pool = partial(pool_until_settled, self.back_end, rule)
            windows = WindowReducer(pool, WINDOW_DURATION, self.max_speech_duration)
        # In an open set, a clip without speech certainly has the unknown label.
        no_speech = np.eye(len(rule.priors))[-1] if rule.priors[-1] else None
        for batch in scorer.score_batches(clips, on_error="return", windows=windows):
            for row, error in batch.errors.items():
                if isinstance(error, NoSpeechError):
                    yield row, no_speech, 0, error.cause
                else:
                    yield row, None, np.nan, error.cause
            for row, (log_likelihoods, duration) in batch.reduced.items():
                yield row, rule.compute_posteriors(log_likelihoods)[0], duration, ""
            if batch.scores is not None:
                posteriors = rule.compute_posteriors(self.back_end.transform(*batch.scores))
                yield from zip(batch.rows, posteriors, batch.scores.durations, repeat(""))


def _pair_claims(clips: Any, claimed: Any) -> Iterator[tuple[Any, Any]]:
    """Return a lazy iterator over each clip and its claim; known lengths are compared now."""
    items = iterate_clips(clips)
    if claimed is None or np.isscalar(claimed):
        return zip(items, repeat(claimed))
    if isinstance(clips, Sized) and isinstance(claimed, Sized) and len(clips) != len(claimed):
        raise ValueError(f"There are {len(clips)} clips, but claimed has {len(claimed)} languages.")
    return _zip_claims(items, iter(claimed))


def _zip_claims(items: Iterator[Any], claims: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
    end: Any = object()
    for index, item in enumerate(items):
        if (claim := next(claims, end)) is end:
            raise ValueError(f"claimed has {index} languages, but there are more clips.")
        yield item, claim.as_py() if hasattr(claim, "as_py") else claim  # PyArrow scalars
    if next(claims, end) is not end:
        raise ValueError("claimed has more languages than there are clips.")
