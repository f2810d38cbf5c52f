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
from ._parallel import WorkerKind, map_tasks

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
        Short for ``clips.with_cache(cache)``. It holds waveforms, regions and each `transform`.
    n_jobs : int, optional
        The number of joblib workers.
    description : str, optional
        Shows a progress bar with this text.
    """
    clips = clips.with_cache(cache)
    if clips.cache is not None:  # computed once, not for each clip
        functions = [item._replace(get_key=partial(str, item.get_key())) for item in functions]
    batches = _split_batches(clips, functions, effective_n_jobs(n_jobs))
    process = partial(_process_batch, functions, on_error)
    results = map_tasks(process, batches, n_jobs, _choose_workers(clips, functions))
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
        size = min(_MAX_BATCH_CLIPS, len(starts) // 64 + 1) if worker_count > 1 else 1
    return [clips[start:stop] for start, stop in pairwise([*starts[:: size or 1], len(clips)])]


def _choose_workers(clips: ClipList, functions: Sequence[ClipFunction]) -> WorkerKind:
    """Resolve the functions' preferences. Threads share the audio that is in memory."""
    kinds = {function.workers for function in functions}
    has_samples = any(isinstance(variant.clip.source, Samples) for variant in clips.variants)
    if kinds == {"auto"} and clips.buffer is None and not has_samples:
        return "processes"
    return "processes" if "processes" in kinds else "threads"


def _process_batch(
    functions: Sequence[ClipFunction], on_error: ErrorPolicy, batch: ClipList
) -> list[Any]:
    sample_rates = {function.sample_rate for function in functions}
    rows: list[Any] = []
    for _, group in groupby(batch.variants, lambda variant: variant.origin):
        variants = list(group)
        loader = ClipLoader(variants[0], sample_rates, batch.buffer, batch.cache)
        for variant in variants:
            try:
                rows.append(_transform_variant(variant, functions, loader, batch.cache))
            except ClipError as error:
                if not isinstance(error, _RETURNED_ERRORS[on_error]):
                    raise
                rows.append(detach_error(error))
    return _postprocess_rows(functions, rows)


def _transform_variant(
    variant: ClipVariant, functions: Sequence[ClipFunction], loader: ClipLoader, cache: Cache | None
) -> list[Any]:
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
                array = function.buffer.get(variant.buffer_key) if function.buffer else None
                if array is None:
                    array = fetch_cached(
                        cache, partial(get_key, function), partial(compute, function)
                    )
                arrays[function.transform] = array
    return [(item.postprocess or np.asarray)(arrays[item.transform]) for item in functions]


def _postprocess_rows(functions: Sequence[ClipFunction], rows: list[Any]) -> list[Any]:
    usable = [row for row in rows if not isinstance(row, ClipError)]
    for column, function in enumerate(functions):
        if function.postprocess_batch and usable:
            results = function.postprocess_batch([row[column] for row in usable])
            for row, result in zip(usable, results, strict=True):
                row[column] = result
    return rows
