"""The one loop over clips: batching, decoding, speech detection, caching and parallelism."""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from .._base import (
    Array,
    ClipError,
    NoSpeechError,
    UnreadableAudioError,
    compute_digest,
    show_progress,
)
from ..audio import (
    Augmentation,
    Samples,
    augment_waveform,
    check_audible,
    get_full_region,
    sum_durations,
)
from ._cache import Cache, fetch_cached
from ._clip_list import ClipList, ClipVariant, ErrorPolicy, annotate_clip_errors, detach_error
from ._function import ClipFunction
from ._loader import ClipLoader, LoadPolicy, open_loaders
from ._parallel import WorkerKind, map_tasks
from ._windows import WindowReducer

_RETURNED_ERRORS: dict[ErrorPolicy, tuple[type[ClipError], ...]] = {
    "raise": (),
    "return": (ClipError,),
    "return-no-speech": (NoSpeechError,),
}
_MAX_BATCH_CLIPS = 32
_MAX_VECTORIZED_BATCH_CLIPS = 64


def map_clips(
    clips: ClipList,
    functions: Sequence[ClipFunction],
    *,
    windows: WindowReducer | None = None,
    on_error: ErrorPolicy = "raise",
    cache: Cache | None = None,
    n_jobs: int | None = None,
    description: str | None = None,
) -> Iterator[Any]:
    """Yield, for each variant in order, a list with the result of each of the `functions`.

    A clip is decoded and searched for speech once, for all functions and adjacent variants.
    Workers read the clips themselves, so only results leave their machine.

    Parameters
    ----------
    clips : ClipList
        The variants to process.
    functions : sequence of ClipFunction
        Those with an equal `transform` share its result.
    windows : WindowReducer, optional
        For a clip with more speech than its maximum, apply the functions to windows, on demand,
        and yield a `ReducedClip` in place of the list. No clip is then held whole in memory.
    on_error : {"raise", "return", "return-no-speech"}, default="raise"
        With "return", a clip that is unusable, or too large for memory, yields a `ClipError` in
        place of the list. No search tolerates those, so no audio is cached for one either. With
        "return-no-speech", only a `NoSpeechError` is yielded.
    cache : Cache, optional
        Short for ``clips.with_cache(cache)``. It holds waveforms, regions and each `transform`.
    n_jobs : int, optional
        The number of joblib workers.
    description : str, optional
        Shows a progress bar with this text.
    """
    clips = clips.with_cache(cache)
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
    if any(function.postprocess_batch for function in functions):
        return min(_MAX_VECTORIZED_BATCH_CLIPS, math.ceil(clip_count / worker_count) or 1)
    return min(_MAX_BATCH_CLIPS, clip_count // 64 + 1) if worker_count > 1 else 1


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
    with suppress(MemoryError) if on_error == "return" else nullcontext():
        rows = [row for clip in _split_clips(batch, 1) for row in process(clip)]
        return _postprocess_rows(functions, rows)
    if len(clips := _split_clips(batch, 1)) > 1:  # a vectorized step does not say which clip failed
        return [row for clip in clips for row in _process_batch(functions, windows, on_error, clip)]
    cause = "there is not enough memory to process it"
    return [UnreadableAudioError(cause, item.origin, item.clip.name) for item in batch.variants]


def _process_clip(
    functions: Sequence[ClipFunction],
    windows: WindowReducer | None,
    on_error: ErrorPolicy,
    clip: ClipList,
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
        return _postprocess_rows(functions, [_compute_row(functions, loader, variant, window)])[0]

    def compute_result(loader: ClipLoader, variant: ClipVariant) -> Any:
        if windows is not None:
            regions = loader.load_regions(functions[0].sample_rate, detect=detect, required=detect)
            if sum_durations(regions) > windows.max_speech_duration:
                return windows.reduce_clip(regions, partial(compute_window, loader, variant))
        return _compute_row(functions, loader, variant, None)

    for variant in clip.variants:
        try:
            if variant.error is not None:
                raise variant.error
            with annotate_clip_errors(variant.clip, variant.origin):
                yield compute_result(loaders[variant.clip.channel], variant)
        except _RETURNED_ERRORS[on_error] as error:
            yield detach_error(error)


def _compute_row(
    functions: Sequence[ClipFunction],
    loader: ClipLoader,
    variant: ClipVariant,
    window: Array | None,
) -> list[Any]:
    """Return each function's result for the regions of `window`, or for the whole variant."""

    def get_key(function: ClipFunction) -> str:
        # A bounded loader gives only the speech of a long clip, without the audio around it.
        policy = loader.policy if loader.policy.bounded and function.reads_samples else None
        settings = function.sample_rate, function.detect_speech, policy
        span = None if window is None else window.tolist()
        return compute_digest(function.get_key(), settings, variant.get_key(), span)

    arrays: dict[Hashable, Array] = {}
    for function in functions:
        if function.transform not in arrays:
            array = function.buffer.get(variant.buffer_key) if function.buffer else None
            if array is None:
                compute = partial(_transform_variant, function, loader, variant, window)
                array = fetch_cached(loader.cache, partial(get_key, function), compute)
            arrays[function.transform] = array
    return [(item.postprocess or np.asarray)(arrays[item.transform]) for item in functions]


def _transform_variant(
    function: ClipFunction, loader: ClipLoader, variant: ClipVariant, window: Array | None
) -> Array:
    rate, regions = function.sample_rate, window
    if regions is None:
        detect = bool(function.detect_speech or variant.augmentation.excerpt_duration)
        regions = loader.load_regions(rate, detect=detect, required=function.detect_speech)
    if not function.reads_samples and variant.augmentation == Augmentation():
        return function.transform(np.empty(0), rate, regions)
    if window is None and not loader.is_truncated(rate):
        samples = loader.load_waveform(rate)
    else:
        check_audible(samples := loader.load_speech(rate, regions), rate)
        regions = get_full_region(samples, rate)
    samples, regions = augment_waveform(samples, rate, regions, variant.augmentation)
    if not function.detect_speech:
        regions = get_full_region(samples, rate)
    return function.transform(samples, rate, regions)


def _postprocess_rows(functions: Sequence[ClipFunction], rows: list[Any]) -> list[Any]:
    usable = [row for row in rows if isinstance(row, list)]
    for column, function in enumerate(functions):
        if function.postprocess_batch and usable:
            results = function.postprocess_batch([row[column] for row in usable])
            for row, result in zip(usable, results, strict=True):
                row[column] = result
    return rows
