"""The training clips as a development set: with excerpts, speakers, durations and folds."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._base import Array, encode_labels, encode_values, find_indices, normalize_label
from ..audio import Augmentation
from ..calibration import DETECTOR_DURATIONS, Trials, assign_folds
from ..execution import SPEECH_DURATION, ClipList, map_clips
from ._excerpts import plan_excerpts
from ._scoring import NOMINAL_DURATION
from ._speakers import (
    VOICE_PROFILE,
    encode_speakers,
    get_dense_vectors,
    impute_speakers,
    mask_single_speakers,
)

_EXCERPT_WEIGHT = 0.5  # of all of a clip's excerpts, relative to the clip


class Annotations(NamedTuple):
    """The per-clip arguments of `fit`. `codes` are indices into `classes`, or -1 out of set."""

    classes: Array
    languages: Array
    codes: Array
    speakers: Array
    condition_names: list[Any]
    conditions: Array

    def repeat_clips(self, origins: Array) -> Annotations:
        """Return the annotations of the clips at `origins`. A repeated clip has one speaker."""
        speakers = self.speakers.copy()
        is_anonymous = (speakers < 0) & (np.bincount(origins) > 1)
        speakers[is_anonymous] = speakers.max() + 1 + np.arange(is_anonymous.sum())
        return self._replace(
            languages=self.languages[origins],
            codes=self.codes[origins],
            speakers=speakers[origins],
            conditions=self.conditions[origins],
        )


class DevelopmentSet(NamedTuple):
    """The clips, then their excerpts, with each one's language and fold.

    `single_speaker_classes` lists the languages whose only speaker is split over the folds.
    """

    data: Any
    languages: Array
    folds: Array
    trials: Trials
    single_speaker_classes: Array


def check_annotations(
    data: Any, y: Any, groups: Any, conditions: Any, unknown_label: Any
) -> Annotations:
    """Validate the columns given to `fit`, before any audio is decoded."""
    labels, codes = encode_labels(data, y)
    languages, count = labels[codes], len(codes)
    for label in labels.tolist() if isinstance(unknown_label, str) else ():
        if label != unknown_label and normalize_label(label) == normalize_label(unknown_label):
            raise ValueError(
                f"y has {label!r}, but unknown_label={unknown_label!r}. Use one spelling."
            )
    known = languages[np.array([label != unknown_label for label in labels.tolist()])[codes]]
    classes, _ = encode_labels(known, known)
    codes = find_indices(classes, labels.tolist())[codes]
    speakers = encode_speakers(data, groups, count)
    condition_names, condition_codes = [None], np.zeros(count, int)
    if conditions is not None:
        condition_names, condition_codes = encode_values("conditions", conditions, count)
        if condition_codes.min() < 0:
            raise ValueError(f"Clip {condition_codes.argmin()} has no condition.")
    return Annotations(classes, languages, codes, speakers, condition_names, condition_codes)


def build_development_set(
    data: Any,
    annotations: Annotations,
    rng: np.random.Generator,
    *,
    cv: int,
    fixed_durations: bool,
    **execution: Any,
) -> DevelopmentSet:
    """Measure the clips, cut excerpts from them, and assign their speakers to `cv` folds."""
    codes, count = annotations.codes, len(annotations.codes)
    speakers, single_speaker_classes = mask_single_speakers(annotations.speakers, codes)
    if isinstance(data, ClipList):
        functions = [SPEECH_DURATION, *[VOICE_PROFILE] * bool(speakers.min() < 0)]
        durations, *others = map(
            np.array, zip(*map_clips(data, functions, **execution), strict=True)
        )
        profiles = others[0] if others else None
        fixed = DETECTOR_DURATIONS if fixed_durations else None
        rows, lengths = plan_excerpts(durations, codes, fixed, rng)
        augmentations = [
            Augmentation(excerpt_duration=length, excerpt_position=rng.random())
            for length in lengths.tolist()
        ]
        data = replace(data, variants=data.variants + data.augment(rows, augmentations).variants)
        durations = np.append(durations, lengths)
    else:
        durations, rows = np.full(count, NOMINAL_DURATION), np.empty(0, int)
        profiles = get_dense_vectors(data)
    speakers = impute_speakers(speakers, codes, profiles, cv)
    strata = (codes + 1) * len(annotations.condition_names) + annotations.conditions
    folds = assign_folds(speakers, strata, cv, rng)
    origins = np.append(np.arange(count), rows)
    weights = np.append(np.ones(count), _EXCERPT_WEIGHT / np.bincount(rows, minlength=1)[rows])
    for code in single_speaker_classes:
        # The weights count independent trials, and one speaker gives no more than one in each fold.
        weights[codes[origins] == code] *= min(cv / np.count_nonzero(codes == code), 1)
    trials = Trials(codes[origins], durations, speakers[origins], weights)
    languages = annotations.languages[origins]
    return DevelopmentSet(data, languages, folds[origins], trials, single_speaker_classes)
