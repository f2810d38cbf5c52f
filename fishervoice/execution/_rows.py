"""A variant's row: the result of each function, from a buffer, the cache or the audio."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._base import Array, compute_digest
from ..audio import Augmentation, augment_waveform, check_audible, get_full_region
from ._cache import CacheEntry
from ._clip_list import ClipVariant
from ._function import ClipFunction, Speech
from ._loader import ClipLoader

# Seconds. A longer waveform gains nothing from a batch, and holding it would cost memory.
_MAX_DEFERRED_DURATION = 30


class _DeferredTransform(NamedTuple):
    """The `speech` that awaits `transform_batch`, and the cache `entry` for its result."""

    speech: Speech
    entry: CacheEntry


def compute_row(
    functions: Sequence[ClipFunction],
    loader: ClipLoader,
    variant: ClipVariant,
    window: Array | None = None,
    *,
    defer: bool = False,
) -> list[Any]:
    """Return the input of `complete_rows` for the regions of `window`, or the whole variant.

    With `defer`, a short waveform is kept for its function's `transform_batch`, if there is one.
    """

    def get_key(function: ClipFunction) -> str:
        # A bounded loader gives only the speech of a long clip, without the audio around it.
        policy = loader.policy if loader.policy.bounded and function.reads_samples else None
        settings = function.sample_rate, function.detect_speech, policy
        span = None if window is None else window.tolist()
        return compute_digest(function.get_key(), settings, variant.get_key(), span)

    def fetch_transform(function: ClipFunction) -> Array | _DeferredTransform:
        if function.buffer and (array := function.buffer.get(variant.buffer_key)) is not None:
            return array
        entry = CacheEntry(loader.cache, partial(get_key, function))
        if (array := entry.read()) is not None:
            return array
        samples, rate, regions = speech = _load_speech(function, loader, variant, window)
        if defer and function.transform_batch and len(samples) <= _MAX_DEFERRED_DURATION * rate:
            # An excerpt is a view, which would keep its whole recording in memory.
            return _DeferredTransform((samples.copy(), rate, regions), entry)
        return entry.write(function.transform(*speech))

    transforms: dict[Hashable, Any] = {}
    for function in functions:
        if function.transform not in transforms:
            transforms[function.transform] = fetch_transform(function)
    return [_postprocess(item, transforms[item.transform]) for item in functions]


def complete_rows(functions: Sequence[ClipFunction], rows: list[Any]) -> list[Any]:
    """Run the batched steps on those `rows` that `compute_row` returned, in place."""
    usable = [row for row in rows if isinstance(row, list)]
    for column, function in enumerate(functions):
        deferred = [row for row in usable if isinstance(row[column], _DeferredTransform)]
        if function.transform_batch and deferred:
            arrays = function.transform_batch([row[column].speech for row in deferred])
            for row, array in zip(deferred, arrays, strict=True):
                row[column] = _postprocess(function, row[column].entry.write(array))
        if function.postprocess_batch and usable:
            results = function.postprocess_batch([row[column] for row in usable])
            for row, result in zip(usable, results, strict=True):
                row[column] = result
    return rows


def _postprocess(function: ClipFunction, result: Array | _DeferredTransform) -> Any:
    if isinstance(result, _DeferredTransform):
        return result
    return (function.postprocess or np.asarray)(result)


def _load_speech(
    function: ClipFunction, loader: ClipLoader, variant: ClipVariant, window: Array | None
) -> Speech:
    rate, regions = function.sample_rate, window
    if regions is None:
        detect = bool(function.detect_speech or variant.augmentation.excerpt_duration)
        regions = loader.load_regions(rate, detect=detect, required=function.detect_speech)
    if not function.reads_samples and variant.augmentation == Augmentation():
        return np.empty(0), rate, regions
    if window is None and not loader.is_truncated(rate):
        samples = loader.load_waveform(rate)
    else:
        check_audible(samples := loader.load_speech(rate, regions), rate)
        regions = get_full_region(samples, rate)
    samples, regions = augment_waveform(samples, rate, regions, variant.augmentation)
    if not function.detect_speech:
        regions = get_full_region(samples, rate)
    return samples, rate, regions
