"""What the executor computes for each clip."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from .._base import Array
from ._buffer import Buffer
from ._parallel import WorkerKind

type Speech = tuple[Array, float, Array]  # samples, sample rate and speech regions


class ClipFunction(NamedTuple):
    """A computation on one clip. Its callables must be picklable and must not modify their input.

    Attributes
    ----------
    transform : callable
        ``transform(samples, sample_rate, speech_regions)`` returns an array, which is cached.
    sample_rate : float
        The rate that `transform` takes.
    get_key : callable
        Returns a cache key for everything besides the audio that `transform` depends on.
    detect_speech : bool
        If False, the one speech region is the whole clip.
    reads_samples : bool
        If False, `transform` depends only on the speech regions, and may get no samples.
    transform_batch : callable or None
        Returns `transform` of each tuple in a list, and is faster than a loop for short clips.
    postprocess : callable or None
        Applied to each result of `transform`, in the worker.
    postprocess_batch : callable or None
        Applied to a list of such results, for work that is vectorized over clips.
    buffer : Buffer or None
        Holds results of `transform` for later passes.
    workers : {"threads", "processes", "auto"}
        What runs it with `n_jobs`. "auto" is processes for files, and threads for audio in memory.
    stack : bool
        The results have one shape, and form the rows of an array.
    """

    transform: Callable[[Array, float, Array], Array]
    sample_rate: float
    get_key: Callable[[], str]
    detect_speech: bool = True
    reads_samples: bool = True
    transform_batch: Callable[[list[Speech]], Iterable[Array]] | None = None
    postprocess: Callable[[Array], Any] | None = None
    postprocess_batch: Callable[[list[Any]], list[Any]] | None = None
    buffer: Buffer | None = None
    workers: WorkerKind | Literal["auto"] = "threads"
    stack: bool = False

    def collect_results(self, results: Iterable[Any], count: int) -> Any:
        """Return `count` results as a list or, with `stack`, as one array."""
        return stack_results(results, count) if self.stack else list(results)


def stack_results(results: Iterable[Array], count: int) -> Array:
    """Return `count` arrays as one, without holding them twice as `np.stack` would."""
    stacked = np.empty(0)
    for row, result in enumerate(results):
        if not row:
            stacked = np.empty((count, *result.shape), result.dtype)
        stacked[row] = result
    return stacked
