"""The one loop over clips: batching, decoding, speech detection, caching and parallelism."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from .._base import Array, ClipError, NoSpeechError, UnreadableAudioError, show_progress
from ..audio import Samples, sum_durations
from ._clip_list import ClipList, ClipVariant, ErrorPolicy, annotate_clip_errors, detach_error
from ._function import ClipFunction
from ._loader import ClipLoader, LoadPolicy, open_loaders
from ._parallel import WorkerKind, map_tasks
from ._rows import complete_rows, compute_row
from ._windows import WindowReducer

_RETURNED_ERRORS: dict[ErrorPolicy, tuple[type[ClipError], ...]] = {
    "raise": (),
    "return": (ClipError,),
    "return-no-speech": (NoSpeechError,),
}
_MAX_BATCH_CLIPS = 32
_MAX_TRANSFORM_BATCH_CLIPS = 16
_MAX_POSTPROCESS_BATCH_CLIPS = 64


def map_clips(
    clips: ClipList,
    functions: Sequence[ClipFunction],
    *,
    windows: WindowReducer | None = None,
    on_error: ErrorPolicy = "raise",
    n_jobs: int | None = None,
    description: str | None = None,
) -> Iterator[Any]:
    """Yield, for each variant in order, a list with the result of each of the `functions`.

    A clip is decoded and searched for speech once, for all functions and adjacent variants.
    Workers read the clips themselves, so only results leave their machine.

    Parameters
    ----------
    clips : ClipList
        The variants to process. Their `cache` holds waveforms, regions and each `transform`.
    functions : sequence of ClipFunction
        Those with an equal `transform` share its result.
    windows : WindowReducer, optional
        For a clip with more speech than its maximum, apply the functions to windows, on demand,
        and yield a `ReducedClip` in place of the list. No clip is then held whole in memory.
    on_error : {"raise", "return", "return-no-speech"}, default="raise"
        With "return", a clip that is unusable, or too large for memory, yields a `ClipError` in
        place of the list. No search tolerates those, so no audio is cached for one either. With
        "return-no-speech", only a `NoSpeechError` is yielded.
    n_jobs : int, optional
        The number of joblib workers.
    description : str, optional
        Shows a progress bar with this text.
    """
    if clips.cache is not None:  # computed once, not for each clip
        functions = [item._replace(get_key=partial(str, item.get_key())) for item in functions]
    batches = _split_clips(clips, _choose_batch_size(clips, functions, n_jobs))
    process = partial(_process_batch, functions, windows, on_error)
    results = map_tasks(process, batches, n_jobs, _choose_workers(clips, functions))
    yield from show_progress(chain.from_iterable(results), description, len(clips))


def apply_function(clips: ClipList, function: ClipFunction, **options: Any) -> Any:
    """Run `map_clips` with one function, and return its results as an array or a list."""
    results = (result for (result,) in map_clips(clips, [function], **options))
    return function.collect_results(results, len(clips))


def _choose_batch_size(
    clips: ClipList, functions: Sequence[ClipFunction], n_jobs: int | None
) -> int:
    clip_count, worker_count = len(set(clips.origins)), effective_n_jobs(n_jobs)
    if any(function.transform_batch for function in functions):
        limit = _MAX_TRANSFORM_BATCH_CLIPS
    elif any(function.postprocess_batch for function in functions):
        limit = _MAX_POSTPROCESS_BATCH_CLIPS
    else:
        return min(_MAX_BATCH_CLIPS, clip_count // 64 + 1) if worker_count > 1 else 1
    # Every worker gets equally many batches.
    batch_count = worker_count * math.ceil(clip_count / (worker_count * limit))
    return math.ceil(clip_count / batch_count) if clip_count else 1


def _split_clips(clips: ClipList, size: int) -> list[ClipList]:
    """Split the list after every `size` clips, so that a clip's variants share its decoding."""
    starts = np.flatnonzero(np.diff(clips.origins, prepend=-1))
    return [clips[start:stop] for start, stop in pairwise([*starts[::size], len(clips)])]


def _choose_workers(clips: ClipList, functions: Sequence[ClipFunction]) -> WorkerKind:
    """Resolve the functions' preferences. Threads share the audio that is in memory."""
    kinds = {function.workers for function in functions}
    has_samples = any(isinstance(variant.clip.source, Samples) for variant in clips.variants)
    if kinds == {"auto"} and clips.buffer is None and not has_samples:
        return "processes"
    return "processes" if "processes" in kinds else "threads"


def _process_batch(
    functions: Sequence[ClipFunction],
    windows: WindowReducer | None,
    on_error: ErrorPolicy,
    batch: ClipList,
) -> list[Any]:
    process = partial(_process_clip, functions, windows, on_error)
    if len(clips := _split_clips(batch, 1)) > 1:
        # A batched step does not say which clip failed, so each is then processed alone.
        with suppress(MemoryError, ClipError):
            rows = [row for clip in clips for row in process(clip, defer=True)]
            return complete_rows(functions, rows)
        return [row for clip in clips for row in _process_batch(functions, windows, on_error, clip)]
    with suppress(MemoryError) if on_error == "return" else nullcontext():
        return complete_rows(functions, list(process(batch, defer=False)))
    cause = "there is not enough memory to process it"
    return [UnreadableAudioError(cause, item.origin, item.clip.name) for item in batch.variants]


def _process_clip(
    functions: Sequence[ClipFunction],
    windows: WindowReducer | None,
    on_error: ErrorPolicy,
    clip: ClipList,
    *,
    defer: bool,
) -> Iterator[Any]:
    """Yield the row of each variant of one clip."""
    detect = any(function.detect_speech for function in functions)
    loaders = open_loaders(
        clip,
        {function.sample_rate for function in functions},
        LoadPolicy(
            bounded=windows is not None or not any(item.reads_samples for item in functions),
            detect_speech=detect,
            cache_audio=on_error != "return",
        ),
    )

    def compute_window(loader: ClipLoader, variant: ClipVariant, window: Array) -> Any:
        return complete_rows(functions, [compute_row(functions, loader, variant, window)])[0]

    def compute_result(loader: ClipLoader, variant: ClipVariant) -> Any:
        if windows is not None:
            regions = loader.load_regions(functions[0].sample_rate, detect=detect, required=detect)
            if sum_durations(regions) > windows.max_speech_duration:
                return windows.reduce_clip(regions, partial(compute_window, loader, variant))
        return compute_row(functions, loader, variant, defer=defer)

    for variant in clip.variants:
        try:
            if variant.error is not None:
                raise variant.error
            with annotate_clip_errors(variant.clip, variant.origin):
                yield compute_result(loaders[variant.clip.channel], variant)
        except _RETURNED_ERRORS[on_error] as error:
            yield detach_error(error)
