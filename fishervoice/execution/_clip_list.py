"""A validated list of clips and their augmented variants."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

import numpy as np

from .._base import Array, ClipError
from ..audio import Augmentation, Clip, Source, as_source, list_clips, read_format
from ._buffer import Buffer
from ._cache import Cache

type ErrorPolicy = Literal["raise", "return", "return-no-speech"]


class ClipVariant(NamedTuple):
    """A `clip` with a resolved source, its index in the caller's list, and an `augmentation`.

    `error` says why the source could not be resolved. `is_speech` skips speech detection, for
    audio that was cut from speech regions.
    """

    clip: Clip
    origin: int
    augmentation: Augmentation = Augmentation()
    error: ClipError | None = None
    is_speech: bool = False

    @property
    def buffer_key(self) -> tuple[int, Augmentation]:
        """What identifies the variant within its list, without hashing the audio."""
        return self.origin, self.augmentation

    def get_key(self) -> str:
        """Identify the variant by its content, span, channel and augmentation."""
        clip = self.clip
        with annotate_clip_errors(clip, self.origin):
            settings = clip.channel, clip.start, clip.end, self.is_speech, *self.augmentation
            return f"{clip.source.get_digest()}{settings}"


@contextmanager
def annotate_clip_errors(clip: Clip, index: int) -> Iterator[None]:
    """Set the clip's index and name on any `ClipError` raised inside."""
    try:
        yield
    except ClipError as error:
        error.index, error.name = index, clip.name
        raise


def detach_error(error: ClipError) -> ClipError:
    """Return a copy of `error` without its traceback, which holds decoded audio."""
    return type(error)(error.cause, error.index, error.name)


@dataclass(frozen=True, eq=False)
class ClipList:
    """Variants, indexed like an array of shape (n_variants,).

    A job with many passes sets `buffer`, which holds decoded audio between them. `cache` is the
    one that the executor uses; a stage sets its own with `with_cache`.
    """

    variants: list[ClipVariant]
    buffer: Buffer | None = None
    cache: Cache | None = None

    def __len__(self) -> int:
        return len(self.variants)

    def __getitem__(self, rows: Any) -> ClipList:
        if isinstance(rows, slice):
            return replace(self, variants=self.variants[rows])
        return replace(self, variants=[self.variants[row] for row in np.arange(len(self))[rows]])

    @property
    def shape(self) -> tuple[int]:
        """The number of variants, as a tuple."""
        return (len(self),)

    @property
    def origins(self) -> Array:
        """Each variant's index in the caller's list."""
        return np.array([variant.origin for variant in self.variants], int)

    def with_cache(self, cache: Cache | None) -> ClipList:
        """Return the list with `cache` or, if that is None, with the cache that it has."""
        return replace(self, cache=cache or self.cache)

    def augment(self, rows: Iterable[int], augmentations: Iterable[Augmentation]) -> ClipList:
        """Return the clips at `rows`, each with its augmentation."""
        pairs = zip(rows, augmentations, strict=True)
        variants = [self.variants[row]._replace(augmentation=item) for row, item in pairs]
        return replace(self, variants=variants)

    def split_channels(self) -> ClipList:
        """Return a variant for each channel of each clip that does not select one.

        A clip whose header is unreadable stays one variant, for which `map_clips` gives the error.
        """
        variants = []
        for variant in self.variants:
            channels = [variant.clip.channel]
            if variant.error is None and variant.clip.channel is None:
                with suppress(ClipError):
                    channels = list(range(read_format(variant.clip.source)[1]))
            variants += [variant._replace(clip=replace(variant.clip, channel=i)) for i in channels]
        return replace(self, variants=variants)

    def find_common_rate(self, max_rate: int) -> int:
        """Return the highest rate, from 8 kHz to `max_rate`, whose band every clip covers.

        Analysis above it would let a model identify languages by their sample rate.
        """
        rate = float(max_rate)
        for variant in {variant.clip.source: variant for variant in self.variants}.values():
            if rate <= 8000:
                break
            with annotate_clip_errors(variant.clip, variant.origin):
                rate = min(rate, read_format(variant.clip.source)[0])
        return min(max_rate, max(8000, int(rate)))


def check_clips(
    X: Any, sample_rate: float | None = None, *, on_error: ErrorPolicy = "raise"
) -> ClipList:
    """Validate a collection of clips as far as is possible without decoding."""
    if isinstance(X, ClipList):
        return X
    clips = [item if isinstance(item, Clip) else Clip(item) for item in list_clips(X)]
    if not clips and on_error == "raise":
        raise ValueError("The list of clips is empty.")
    variants = []
    # The spans and channels of one recording share its source, which is held and hashed once.
    sources: dict[object, Source] = {}
    for index, clip in enumerate(clips):
        key = clip.source if isinstance(clip.source, str | PurePath) else id(clip.source)
        try:
            if key not in sources:
                with annotate_clip_errors(clip, index):
                    sources[key] = as_source(clip.source, sample_rate)
            variants.append(ClipVariant(replace(clip, source=sources[key]), index))
        except ClipError as error:
            if on_error == "raise":
                raise
            variants.append(
                ClipVariant(replace(clip, source=None), index, error=detach_error(error))
            )
    return ClipList(variants)


def wrap_speech(waveforms: Iterable[Array], sample_rate: float) -> ClipList:
    """Return waveforms that were cut from speech regions as clips that need no detection."""
    clips = check_clips([(samples, sample_rate) for samples in waveforms])
    return ClipList([variant._replace(is_speech=True) for variant in clips.variants])
