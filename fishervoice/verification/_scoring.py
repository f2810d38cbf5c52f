"""Scoring input with a verifier's fitted subsystems."""

from collections.abc import Hashable, Iterator
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from .._base import ClipError
from ..calibration import ClipScores, concatenate_scores
from ..execution import (
    SPEECH_DURATION,
    Cache,
    ClipFunction,
    ClipList,
    ErrorPolicy,
    FrameStage,
    map_clips,
    overrides_transform,
)
from ..pipeline import flatten_steps, unfreeze
from ._subsystems import Chains, Subsystems, score_chains

NOMINAL_DURATION = 10.0  # for input that is not audio
_BATCH_CLIPS = 256


def score_data(subsystems: Subsystems, data: Any) -> ClipScores:
    """Return the fitted subsystems' scores for input of any form, with a nominal duration."""
    scores = score_chains({name: flatten_steps(item) for name, item in subsystems.items()}, data)
    return ClipScores(scores, np.full(len(next(iter(scores.values()))), NOMINAL_DURATION))


class ScoredBatch(NamedTuple):
    """The `errors` of unusable clips by index, and the `scores` of those at `rows`, if any."""

    errors: dict[int, ClipError]
    rows: list[int]
    scores: ClipScores | None


class ClipScorer(NamedTuple):
    """Scores clips with fitted `subsystems`, decoding each clip once for all of them."""

    subsystems: Subsystems
    cache: Cache | None = None
    n_jobs: int | None = None
    description: str | None = None

    def get_sample_rate(self) -> int:
        """Return the highest rate that a subsystem analyses."""
        stages = (unfreeze(flatten_steps(model)[0]) for model in self.subsystems.values())
        return int(max(stage._get_clip_function().sample_rate for stage in stages))

    def score_clips(self, clips: ClipList) -> ClipScores:
        """Return the scores of all clips, or raise for the first unusable one."""
        return concatenate_scores(
            [item.scores for item in self.score_batches(clips) if item.scores]
        )

    def score_batches(
        self,
        clips: ClipList,
        *,
        on_error: ErrorPolicy = "raise",
        max_speech_duration: float | None = None,
    ) -> Iterator[ScoredBatch]:
        """Yield the clips' scores in batches. Durations count all speech, even past the maximum."""
        branches, other_chains = self._group_chains()
        functions = [item._replace(max_speech_duration=max_speech_duration) for item, _ in branches]
        results = map_clips(
            clips,
            [*functions, SPEECH_DURATION],
            on_error=on_error,
            cache=self.cache,
            n_jobs=self.n_jobs,
            description=self.description,
        )
        for batch in batched(enumerate(results), _BATCH_CLIPS, strict=False):
            errors = {row: result for row, result in batch if isinstance(result, ClipError)}
            if not (rows := {row: result for row, result in batch if row not in errors}):
                yield ScoredBatch(errors, [], None)
                continue
            *outputs, durations = zip(*rows.values(), strict=True)
            scores = score_chains(other_chains, clips[list(rows)]) if other_chains else {}
            for (function, chains), output in zip(branches, outputs, strict=True):
                scores |= score_chains(chains, function.collect_results(output, len(rows)))
            yield ScoredBatch(errors, list(rows), ClipScores(scores, np.array(durations, float)))

    def _group_chains(self) -> tuple[list[tuple[ClipFunction, Chains]], Chains]:
        """Return each distinct clip function with its later steps, and the chains without one."""
        other_chains: Chains = {}
        clip_functions: dict[Hashable, ClipFunction] = {}
        branches: dict[Hashable, tuple[ClipFunction, Chains]] = {}
        for name, model in self.subsystems.items():
            first, *steps = map(unfreeze, flatten_steps(model))
            if overrides_transform(first):
                other_chains[name] = [first, *steps]
                continue
            if id(first) not in clip_functions:
                clip_functions[id(first)] = first._get_clip_function()
            function = clip_functions[id(first)]
            is_reducer = isinstance(steps[0], FrameStage) and not overrides_transform(steps[0])
            reducer = steps.pop(0) if is_reducer else None
            if (key := (id(first), id(reducer))) not in branches:
                if reducer is not None:
                    function = function._replace(
                        postprocess=reducer._get_frame_function(), stack=True
                    )
                branches[key] = function, {}
            branches[key][1][name] = steps
        return list(branches.values()), other_chains
