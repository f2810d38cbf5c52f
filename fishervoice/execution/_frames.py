"""A lazy view of clips' frames."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np

from .._base import Array, compute_digest
from ._buffer import Buffer
from ._cache import Cache
from ._clip_list import ClipList
from ._executor import map_clips
from ._function import ClipFunction
from ._parallel import uses_local_workers


class Frames(Sequence[Array]):
    """A lazy sequence with each clip's frames, which `MFCCFeaturizer.transform` returns.

    It holds the clips and a snapshot of the parameters, so a corpus of any size takes no memory
    until it is read. It is indexed like an array of shape (n_clips,): an integer gives a float32
    array of shape (n_frames, n_features), and any other index gives a `Frames`.
    """

    def __init__(self, clips: ClipList, function: ClipFunction, cache: Cache | None) -> None:
        self.clips = clips.with_cache(cache)
        self._function = function
        self._buffer = Buffer()

    @property
    def shape(self) -> tuple[int]:
        """The number of clips, as a tuple."""
        return self.clips.shape

    def __len__(self) -> int:
        return len(self.clips)

    def __repr__(self) -> str:
        return f"<Frames of {len(self)} clips>"

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            row = range(len(self))[index]
            return next(iter(self[row : row + 1]))
        selected = copy(self)
        selected.clips = self.clips[index]
        return selected

    def __iter__(self) -> Iterator[Array]:
        return map_frames(self, np.copy, retain=True)

    def _get_key(self) -> str:
        keys = "".join(variant.get_key() for variant in self.clips.variants)
        return compute_digest(self._function.get_key(), keys)


def map_frames(
    frames: Sequence[Array],
    postprocess: Callable[[Array], Any] = np.asarray,
    *,
    retain: bool = False,
    n_jobs: int | None = None,
    description: str | None = None,
) -> Iterator[Any]:
    """Yield ``postprocess(array)`` for each clip. `retain` buffers lazy frames for a later pass."""
    if not isinstance(frames, Frames):
        yield from map(postprocess, frames)
        return
    # On one machine, sending the frames back costs far less than computing them twice.
    retain = retain and uses_local_workers(n_jobs)
    function, buffer = frames._function, frames._buffer
    function = function._replace(postprocess=None if retain else postprocess, buffer=buffer)
    keys = [variant.buffer_key for variant in frames.clips.variants]
    if sum(buffer.get(key) is not None for key in keys) >= len(keys) / 2:
        function = function._replace(workers="threads")  # a process would compute them again
    rows = map_clips(frames.clips, [function], n_jobs=n_jobs, description=description)
    for key, (result,) in zip(keys, rows, strict=True):
        if retain:
            buffer.put(key, result)
        yield postprocess(result) if retain else result


def get_origins(frames: Sequence[Array]) -> Array:
    """Return, for each array, the index of the clip that it is a variant of."""
    return frames.clips.origins if isinstance(frames, Frames) else np.arange(len(frames))
