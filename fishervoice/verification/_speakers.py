"""Each clip's speaker index: as given, or from clustering similar voices."""

from functools import partial
from typing import Any

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import issparse
lazy from scipy.cluster.hierarchy import cut_tree, linkage
lazy from sklearn.metrics import pairwise_distances_argmin

from .._base import Array, compute_digest, encode_values
from ..audio import Clip, extract_regions
from ..execution import ClipFunction, ClipList

_CLUSTERS_PER_FOLD = 2
_MAX_LINKED_CLIPS = 1000  # linkage is quadratic in this; further clips join their nearest
_WINDOW = np.hanning(512).astype(np.float32)
_HOP_LENGTH, _MAX_FRAMES = 256, 1024
_BAND_EDGES = np.unique(np.geomspace(2, 236, 28).astype(int))
_CONTEXT_DURATION = 0.25


def encode_speakers(data: Any, groups: Any, count: int) -> Array:
    """Return each clip's speaker index, from `groups` or else from the clips; -1 if unknown."""
    if groups is None:
        groups = _list_speakers(data) or [None] * count
    return encode_values("groups", groups, count)[1]


def _list_speakers(data: Any) -> list[Any]:
    """Return the speakers of `Clip` items, also where a foreign step takes them."""
    if isinstance(data, ClipList):
        return [variant.clip.speaker for variant in data.variants]
    is_column = isinstance(data, list | tuple) or getattr(data, "ndim", 0) == 1
    return [item.speaker if isinstance(item, Clip) else None for item in data] if is_column else []


def mask_single_speakers(speakers: Array, codes: Array) -> tuple[Array, Array]:
    """Return `speakers` with -1 for each single-speaker language, and those languages' indices.

    Such a speaker cannot be held out, so `impute_speakers` must split its clips.
    """
    classes = [
        code
        for code in range(codes.max() + 1)
        if len(own := speakers[codes == code]) > 1 and own.min() == own.max() >= 0
    ]
    return np.where(np.isin(codes, classes), -1, speakers), np.array(classes, int)


def _compute_voice_profile(samples: Array, sample_rate: float, speech_regions: Array) -> Array:
    """Return the mean log spectra of the loud frames (voice, microphone) and quiet ones (room)."""
    padded = np.maximum(speech_regions + np.array([-1, 1]) * _CONTEXT_DURATION, 0)
    frames = sliding_window_view(extract_regions(samples, sample_rate, padded), len(_WINDOW) + 1)
    # The difference flattens the spectrum and removes a DC offset.
    frames = np.diff(frames[:: max(_HOP_LENGTH, len(frames) // _MAX_FRAMES)])
    frames *= _WINDOW / max(np.abs(frames).max(), 1e-20)
    spectra = np.abs(scipy.fft.rfft(frames)) + 1e-6
    order = np.einsum("ij,ij->i", spectra, spectra).argsort()
    bands = np.log(np.add.reduceat(spectra, _BAND_EDGES, axis=1)[order, :-1])
    loud, quiet = bands[len(bands) // 2 :].mean(axis=0), bands[: len(bands) // 5 + 1].mean(axis=0)
    return np.concatenate([loud - loud.mean(), (quiet - loud.mean()) / 2])


VOICE_PROFILE = ClipFunction(
    _compute_voice_profile, 8000, partial(compute_digest, "voice profile"), stack=True
)


def get_dense_vectors(data: Any) -> Array | None:
    """Return input that is not audio as one dense vector a clip, or None if it has no such form."""
    if issparse(data):
        return None
    try:
        values = np.asarray(data)
    except ValueError:  # sequences of different lengths
        return None
    is_dense = values.dtype.kind == "f" and np.isfinite(values).all()
    return values.reshape(len(values), -1) if is_dense else None


def _cluster_profiles(profiles: Array, cluster_count: int) -> Array:
    if len(profiles) <= cluster_count:
        return np.arange(len(profiles))
    linked = profiles[:: -(-len(profiles) // _MAX_LINKED_CLIPS)].astype(float)
    labels: Array = cut_tree(linkage(linked, "ward"), cluster_count)[:, 0]
    if len(linked) < len(profiles):
        labels = labels[pairwise_distances_argmin(profiles, linked)]
    return labels


def impute_speakers(speakers: Array, codes: Array, profiles: Array | None, n_folds: int) -> Array:
    """Give each clip whose speaker is -1 its cluster of `profiles` within its language."""
    speakers = speakers.copy()
    for code in np.unique(codes[speakers < 0]):
        rows = np.flatnonzero((codes == code) & (speakers < 0))
        clusters = (
            np.arange(len(rows))
            if profiles is None
            else _cluster_profiles(profiles[rows], _CLUSTERS_PER_FOLD * n_folds)
        )
        speakers[rows] = speakers.max() + 1 + clusters
    return speakers
