"""Validation of frames, and a bounded sample of them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from .._base import Array
from ..execution import Frames, get_origins, map_frames

# More clips than this add little to a UBM, and a large corpus would be decoded twice.
_MAX_CLIPS = 2000


def check_frames(X: Any) -> Sequence[Array]:
    """Return `X` as lazy frames, or as finite float32 arrays of shape (n_frames, n_features)."""
    if isinstance(X, Frames):
        return X
    arrays: list[Array] = []
    for index, item in enumerate(X if np.iterable(X) else [X]):
        array: Array = np.asarray(item) if not isinstance(item, tuple) else np.empty(0)
        if array.dtype.kind not in "fiu" or array.ndim != 2 or not array.size:
            raise ValueError(
                f"Clip {index} is not a non-empty array of shape (n_frames, n_features). This "
                "stage takes a list of such arrays; for audio, put an MFCCFeaturizer before it."
            )
        if not np.abs(array).max() < 1e15:
            raise ValueError(f"Clip {index} has NaN, infinite or huge values in its frames.")
        if arrays and array.shape[1] != arrays[0].shape[1]:
            raise ValueError(
                f"Clip {index} has {array.shape[1]} features, but clip 0 has {arrays[0].shape[1]}."
            )
        arrays.append(array.astype(np.float32, copy=False))
    if not arrays:
        raise ValueError("The list of clips is empty.")
    return arrays


def _subsample_evenly(max_frames: int, frames: Array) -> Array:
    """Return at most `max_frames` frames, evenly spaced."""
    if len(frames) <= max_frames:
        return frames
    return frames[
        np.arange(max_frames) * len(frames) // max_frames + len(frames) // (2 * max_frames)
    ]


def sample_frames(
    frames: Sequence[Array],
    groups: Array,
    size: int,
    rng: np.random.Generator,
    *,
    n_jobs: int | None,
    description: str | None,
) -> Array:
    """Return at most `size` shuffled frames, equally many from each of the clips' `groups`."""
    origins, labels = get_origins(frames), np.unique(groups)
    group_size = max(1, size // len(labels))
    parts = []
    for label in labels:
        clips = rng.permutation(np.unique(origins[groups == label]))
        rows = np.flatnonzero(np.isin(origins, clips[: max(1, _MAX_CLIPS // len(labels))]))
        selected = _safe_indexing(frames, rows)
        subsample = partial(_subsample_evenly, -(-group_size // len(rows)))
        part = np.concatenate(
            list(
                map_frames(selected, subsample, retain=True, n_jobs=n_jobs, description=description)
            )
        )
        parts.append(part.take(rng.permutation(len(part))[:group_size], axis=0))
    min_size = min(map(len, parts))
    if len(parts) == 1:
        return parts[0]
    return np.stack([part[:min_size] for part in parts], axis=1).reshape(min_size * len(parts), -1)
