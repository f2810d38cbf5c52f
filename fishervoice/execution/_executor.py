"""The one loop over clips: batching, decoding, speech detection, caching and parallelism."""

import math
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby, pairwise
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from .._base import Array, ClipError, NoSpeechError, compute_digest, show_progress
from ..audio import Samples, augment_waveform, extract_regions, get_full_region, subsample_regions
from ._cache import Cache, fetch_cached
from ._clip_list import ClipList, ClipVariant, ErrorPolicy, annotate_clip_errors, detach_error
from ._function import ClipFunction
from ._loader import ClipLoader
from ._parallel import WorkerKind, map_tasks, uses_local_processes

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
    on_error: ErrorPolicy = "raise",
    cache: Cache | None = None,
    n_jobs: int | None = None,
    retain: bool = False,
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
    on_error : {"raise", "return", "return-no-speech"}, default="raise"
        With "return", an unusable clip yields its `ClipError` in place of the list. With
        "return-no-speech", only a `NoSpeechError` is yielded.
    cache : Cache, optional
        Where to cache waveforms, speech regions and each `transform`; by default `clips.cache`.
    n_jobs : int, optional
        The number of joblib workers.
    retain : bool, default=False
        Put each `transform`'s results in its function's buffer, for a later pass.
    description : str, optional
        Shows a progress bar with this text.
    """
    cache = cache or clips.cache
    if cache is not None:  # computed once, not for each clip
        functions = [item._replace(get_key=item.get_key().__str__) for item in functions]
    batches = _split_batches(clips, functions, effective_n_jobs(n_jobs))
    process = partial(_process_batch, on_error=on_error, cache=cache, retain=retain)
    workers = _choose_workers(clips, functions)
    if retain and uses_local_processes(n_jobs, workers):
        # On one machine, sending the arrays back costs far less than computing them twice.
        raw_functions = [
            item._replace(postprocess=None, postprocess_batch=None) for item in functions
        ]
        arrays = map_tasks(partial(process, raw_functions), batches, n_jobs, workers)
        results: Iterator[list[Any]] = map(
            partial(_retain_batch, functions), batches, arrays, strict=True
        )
    else:
        task = partial(process, functions)
        results = map_tasks(task, batches, n_jobs, workers)
    yield from show_progress(chain.from_iterable(results), description, len(clips))


def apply_function(clips: ClipList, function: ClipFunction, **options: Any) -> Any:
    """Run `map_clips` with one function, and return its results as an array or a list."""
    results = (result for (result,) in map_clips(clips, [function], **options))
    return function.collect_results(results, len(clips))


def _split_batches(
    clips: ClipList, functions: Sequence[ClipFunction], worker_count: int
) -> list[ClipList]:
    """Split the list between clips, so that a clip's variants share its decoding."""
    starts = np.flatnonzero(np.diff(clips.origins, prepend=-1))
    if any(function.postprocess_batch for function in functions):
        size = min(_MAX_VECTORIZED_BATCH_CLIPS, math.ceil(len(starts) / worker_count))
    else:
        size = min(_MAX_BATCH_CLIPS, len(starts) // 64 + 1)
    return [clips[start:stop] for start, stop in pairwise([*starts[:: size or 1], len(clips)])]


def _choose_workers(clips: ClipList, functions: Sequence[ClipFunction]) -> WorkerKind:
    """Allow processes for files that are still to be decoded.

    Threads contend for the interpreter lock, but they share audio and frames that are in memory.
    """
    kinds = {function.workers for function in functions}
    if kinds != {"auto"} or clips.buffer is not None:
        return "processes" if "processes" in kinds else "threads"
    buffer = functions[0].buffer
    pending_count = sum(
        buffer is None or buffer.get(_get_buffer_key(variant)) is None for variant in clips.variants
    )
    has_samples = any(isinstance(variant.clip.source, Samples) for variant in clips.variants)
    return "auto" if pending_count > len(clips) / 2 and not has_samples else "threads"


def _get_buffer_key(variant: ClipVariant) -> Hashable:
    return variant.origin, variant.augmentation


def _process_batch(
    functions: Sequence[ClipFunction],
    batch: ClipList,
    *,
    on_error: ErrorPolicy,
    cache: Cache | None,
    retain: bool,
) -> list[Any]:
    sample_rates = {function.sample_rate for function in functions}
    rows: list[Any] = []
    for _, group in groupby(batch.variants, lambda variant: variant.origin):
        variants = list(group)
        loader = ClipLoader(variants[0], sample_rates, batch.buffer, cache)
        for variant in variants:
            try:
                arrays = _transform_variant(variant, functions, loader, cache)
                rows.append(_postprocess_variant(variant, functions, arrays, retain))
            except ClipError as error:
                if not isinstance(error, _RETURNED_ERRORS[on_error]):
                    raise
                rows.append(detach_error(error))
    return _postprocess_rows(functions, rows)


def _retain_batch(functions: Sequence[ClipFunction], batch: ClipList, rows: list[Any]) -> list[Any]:
    """Buffer and postprocess the arrays that another process computed for `batch`."""
    pairs = zip(batch.variants, rows, strict=True)
    rows = [_postprocess_variant(variant, functions, arrays, True) for variant, arrays in pairs]
    return _postprocess_rows(functions, rows)


def _transform_variant(
    variant: ClipVariant, functions: Sequence[ClipFunction], loader: ClipLoader, cache: Cache | None
) -> list[Array]:
    if variant.error is not None:
        raise variant.error

    def compute(function: ClipFunction) -> Array:
        rate, limit = function.sample_rate, function.max_speech_duration
        detect = bool(function.detect_speech or limit or variant.augmentation.excerpt_duration)
        regions = loader.load_regions(rate, detect=detect, required=function.detect_speech)
        samples = loader.load_waveform(rate)
        if limit and (windows := subsample_regions(regions, limit)) is not regions:
            samples = extract_regions(samples, rate, windows)
            regions = get_full_region(samples, rate)
        samples, regions = augment_waveform(samples, rate, regions, variant.augmentation)
        if not function.detect_speech:
            regions = get_full_region(samples, rate)
        return function.transform(samples, rate, regions)

    def get_key(function: ClipFunction) -> str:
        settings = function.sample_rate, function.detect_speech, function.max_speech_duration
        return compute_digest(function.get_key(), settings, variant.get_key())

    arrays: dict[Hashable, Array] = {}
    with annotate_clip_errors(variant.clip, variant.origin):
        for function in functions:
            if function.transform not in arrays:
                array = function.buffer.get(_get_buffer_key(variant)) if function.buffer else None
                if array is None:
                    array = fetch_cached(
                        cache, partial(get_key, function), partial(compute, function)
                    )
                arrays[function.transform] = array
    return [arrays[function.transform] for function in functions]


def _postprocess_variant(
    variant: ClipVariant, functions: Sequence[ClipFunction], arrays: list[Array], retain: bool
) -> list[Any]:
    results = []
    for function, array in zip(functions, arrays, strict=True):
        if retain and function.buffer is not None:
            function.buffer.put(_get_buffer_key(variant), array)
        results.append(function.postprocess(array) if function.postprocess else array)
    return results


def _postprocess_rows(functions: Sequence[ClipFunction], rows: list[Any]) -> list[Any]:
    usable = [row for row in rows if not isinstance(row, ClipError)]
    for column, function in enumerate(functions):
        if function.postprocess_batch and usable:
            results = function.postprocess_batch([row[column] for row in usable])
            for row, result in zip(usable, results, strict=True):
                row[column] = result
    return rows
