"""Scoring input with a verifier's fitted subsystems."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from .._base import Array, ClipError
from ..calibration import ClipScores, concatenate_scores
from ..execution import (
    SPEECH_DURATION,
    Cache,
    ClipFunction,
    ClipList,
    ErrorPolicy,
    FrameStage,
    ReducedClip,
    WindowReducer,
    map_clips,
    overrides_transform,
)
from ..pipeline import flatten_steps, unfreeze
from ._subsystems import Chains, Subsystems, score_chains

NOMINAL_DURATION = 10.0  # for input that is not audio
_BATCH_CLIPS = 256

type _Branches = list[tuple[ClipFunction, Chains]]


def score_data(subsystems: Subsystems, data: Any) -> ClipScores:
    """Return the fitted subsystems' scores for input of any form, with a nominal duration."""
    scores = score_chains({name: flatten_steps(item) for name, item in subsystems.items()}, data)
    return ClipScores(scores, np.full(len(next(iter(scores.values()))), NOMINAL_DURATION))


class ScoredBatch(NamedTuple):
    """By index, the `errors` of unusable clips and the results of those `reduced` from windows.

    The other clips are at `rows`, with their `scores` if there are any.
    """

    errors: dict[int, ClipError]
    reduced: dict[int, ReducedClip]
    rows: list[int]
    scores: ClipScores | None


class ClipScorer(NamedTuple):
    """Scores clips with fitted `subsystems`, decoding each clip once for all of them.

    Unless it `requires_speech`, stages that detect none get whole clips, with their whole duration.
    """

    subsystems: Subsystems
    cache: Cache | None = None
    n_jobs: int | None = None
    description: str | None = None
    requires_speech: bool = True

    def get_sample_rate(self) -> int:
        """Return the highest rate that a subsystem analyses."""
        stages = (unfreeze(flatten_steps(model)[0]) for model in self.subsystems.values())
        return int(max(stage.get_clip_function().sample_rate for stage in stages))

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
        windows: WindowReducer | None = None,
    ) -> Iterator[ScoredBatch]:
        """Yield the clips' scores in batches. ``windows.reduce`` gets a `ClipScores` iterator."""
        branches, other_chains = self._group_chains()
        functions = [function for function, _ in branches]
        detect_speech = self.requires_speech or bool(other_chains)
        detect_speech |= any(function.detect_speech for function in functions)
        if other_chains:  # their `transform` takes only whole clips
            windows = None
        elif windows is not None:
            windows = windows._replace(reduce=partial(_reduce_scores, branches, windows.reduce))
        results = map_clips(
            clips.with_cache(self.cache),
            [*functions, SPEECH_DURATION._replace(detect_speech=detect_speech)],
            windows=windows,
            on_error=on_error,
            n_jobs=self.n_jobs,
            description=self.description,
        )
        for batch in batched(enumerate(results), _BATCH_CLIPS, strict=False):
            errors = {row: result for row, result in batch if isinstance(result, ClipError)}
            reduced = {row: result for row, result in batch if isinstance(result, ReducedClip)}
            rows = {row: result for row, result in batch if isinstance(result, list)}
            scores = _score_rows(branches, list(rows.values())) if rows else None
            if scores is not None and other_chains:
                scores.scores.update(score_chains(other_chains, clips[list(rows)]))
            yield ScoredBatch(errors, reduced, list(rows), scores)

    def _group_chains(self) -> tuple[_Branches, Chains]:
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
                clip_functions[id(first)] = first.get_clip_function()
            function = clip_functions[id(first)]
            is_reducer = isinstance(steps[0], FrameStage) and not overrides_transform(steps[0])
            reducer = steps.pop(0) if is_reducer else None
            if (key := (id(first), id(reducer))) not in branches:
                if reducer is not None:
                    function = function._replace(
                        postprocess=reducer.get_frame_function(), stack=True
                    )
                branches[key] = function, {}
            branches[key][1][name] = steps
        return list(branches.values()), other_chains


def _score_rows(branches: _Branches, rows: list[list[Any]]) -> ClipScores:
    """Return the scores of `rows`, each with every branch's result and then the duration."""
    *outputs, durations = zip(*rows, strict=True)
    scores: dict[str, Array] = {}
    for (function, chains), output in zip(branches, outputs, strict=True):
        scores |= score_chains(chains, function.collect_results(output, len(rows)))
    return ClipScores(scores, np.array(durations, float))


def _reduce_scores(
    branches: _Branches, reduce: Callable[[Iterator[ClipScores]], Any], rows: Iterable[list[Any]]
) -> Any:
    return reduce(_score_rows(branches, [row]) for row in rows)
