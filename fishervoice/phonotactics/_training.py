"""Viterbi training, from transcriptions or unsupervised."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
lazy from sklearn.cluster import KMeans

from .._base import Array, show_progress
from ._splicer import FrameSplicer, Scatter
from ._units import (
    Decoder,
    Units,
    estimate_units,
    expand_to_state_labels,
    extract_units,
    resample_rows,
)

_MIN_FRAMES_PER_STATE = 20  # on average, when units are discovered
_SEGMENTS_PER_UNIT = 40
_CLUSTERING_STEPS = 8


class TrainingSettings(NamedTuple):
    """The resolved parameters of an `HMMTokenizer`."""

    n_states: int
    n_gaussians: int
    stride: int
    penalty: float
    n_iter: int
    n_components: int | None
    neighbours: int


class _Trainer:
    """Clips, and their frames under the current projection."""

    def __init__(self, clips: Sequence[Array], settings: TrainingSettings) -> None:
        self._clips, self._settings = clips, settings
        splicer = FrameSplicer(settings.stride, settings.neighbours)
        if settings.n_components is None:
            self._set_splicer(splicer)
        else:
            self._scatter = Scatter(clips, splicer)
            self._set_splicer(self._scatter.fit_pca(settings.n_components))

    def _set_splicer(self, splicer: FrameSplicer) -> None:
        self._splicer = splicer
        self.frames = [splicer.transform_frames(clip) for clip in self._clips]

    def refine_units(
        self, units: Units, relabel: Callable[[Decoder], list[Array]], description: str | None
    ) -> tuple[FrameSplicer, Units]:
        """Alternate labelling and estimation. The mixtures double in the last iterations."""
        settings = self._settings
        for remaining_iterations in show_progress(range(settings.n_iter - 1, -1, -1), description):
            labels = relabel(Decoder(units, settings.penalty))
            if settings.n_components is not None:
                self._set_splicer(self._scatter.fit_lda(labels, settings.n_components))
            shape = -(-settings.n_gaussians // 2**remaining_iterations), *units.stay.shape
            units = estimate_units(np.concatenate(self.frames), np.concatenate(labels), shape)
        return self._splicer, units


def train_phones(
    clips: Sequence[Array],
    sequences: Sequence[Array],
    n_units: int,
    settings: TrainingSettings,
    description: str | None,
) -> tuple[FrameSplicer, Units]:
    """Fit units to the clips' phone `sequences`, from a uniform alignment."""
    trainer = _Trainer(clips, settings)
    labels = [
        resample_rows(expand_to_state_labels(sequence, settings.n_states, n_units), len(frames))
        for sequence, frames in zip(sequences, trainer.frames, strict=True)
    ]
    shape = 1, settings.n_states, n_units
    units = estimate_units(np.concatenate(trainer.frames), np.concatenate(labels), shape)
    return trainer.refine_units(
        units, lambda decoder: decoder.align_clips(trainer.frames, sequences), description
    )


def discover_units(
    clips: Sequence[Array],
    n_variants: int,
    n_units: int,
    settings: TrainingSettings,
    seed: int,
    description: str | None,
) -> tuple[FrameSplicer, Units]:
    """Find at most `n_units` units in clips that are each followed by `n_variants` variants.

    Each variant is aligned to the units decoded in its clip. The units and the projection thus
    become invariant to the speaker and the channel, which would otherwise dominate them.
    """
    trainer, group_size = _Trainer(clips, settings), 1 + n_variants
    variant_rows = [row for row in range(len(clips)) if row % group_size]

    def relabel(decoder: Decoder) -> list[Array]:
        paths = list(decoder.decode_clips(trainer.frames[::group_size]))
        unit_sequences = [extract_units(path, decoder.n_units) for path in paths]
        frames = [trainer.frames[row] for row in variant_rows]
        aligned = iter(
            decoder.align_clips(frames, [unit_sequences[row // group_size] for row in variant_rows])
        )
        return [
            next(aligned) if row % group_size else paths[row // group_size]
            for row in range(len(clips))
        ]

    frames = np.concatenate(trainer.frames)
    max_units = len(frames) // (group_size * settings.n_states * _MIN_FRAMES_PER_STATE)
    if max_units < 2:
        raise ValueError("X has too little speech to discover two units; add training clips.")
    units = _initialize_units(
        frames, settings.n_states, min(n_units, max_units), np.random.default_rng(seed)
    )
    return trainer.refine_units(units, relabel, description)


def _initialize_units(
    frames: Array, n_states: int, n_units: int, rng: np.random.Generator
) -> Units:
    """Initialize the units by k-means on segments of one frame per state."""
    starts = rng.permutation(len(frames) - n_states + 1)[: _SEGMENTS_PER_UNIT * n_units]
    segments = frames[starts[:, None] + np.arange(n_states)]
    kmeans = KMeans(n_units, init="random", n_init=1, max_iter=_CLUSTERING_STEPS, random_state=0)
    nearest = kmeans.fit_predict(segments.reshape(len(segments), -1))
    labels = expand_to_state_labels(nearest, n_states, n_units)
    units = estimate_units(segments.reshape(len(labels), -1), labels, (1, n_states, n_units))
    return units._replace(stay=np.full_like(units.stay, 0.5))
