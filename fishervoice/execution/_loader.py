"""One clip's waveforms and speech regions, each computed at most once."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from .._base import Array, NoSpeechError, compute_digest
from ..audio import (
    Augmentation,
    Clip,
    Samples,
    check_audible,
    extract_regions,
    get_full_region,
    read_waveforms,
    stream_waveforms,
)
from ..vad import DETECTOR_SAMPLE_RATE, VoiceActivityDetector, detect_speech_blockwise
from ._cache import fetch_cached
from ._clip_list import ClipList

# Seconds. Longer audio is never cached, and is held whole only for a function that reads it all.
_HEAD_DURATION = 600


class LoadPolicy(NamedTuple):
    """What a job needs of each clip.

    If `bounded`, a loader holds only the head of a long clip: the clip is streamed through the
    detector, and `load_speech` seeks. With `detect_speech`, it then gives only that clip's speech,
    even to a function that takes whole clips. Waveforms are cached only with `cache_audio`.
    """

    bounded: bool
    detect_speech: bool
    cache_audio: bool


def open_loaders(
    clips: ClipList, sample_rates: set[float], policy: LoadPolicy
) -> dict[int | None, ClipLoader]:
    """Return a loader for each channel in `clips`, the variants of one clip; all share a decode."""
    variants = {variant.clip.channel: variant for variant in clips.variants}
    decoded: dict[int | None, dict[float, Array]] = {channel: {} for channel in variants}
    return {
        channel: ClipLoader(replace(clips, variants=[variant]), sample_rates, policy, decoded)
        for channel, variant in variants.items()
    }


class ClipLoader:
    """Decodes the one clip in `clips` on demand, at all `sample_rates` in one pass.

    That pass fills `decoded`, by channel and rate, for every channel that is a key of it.
    """

    def __init__(
        self,
        clips: ClipList,
        sample_rates: set[float],
        policy: LoadPolicy,
        decoded: dict[int | None, dict[float, Array]],
    ) -> None:
        self._variant = variant = clips.variants[0]._replace(augmentation=Augmentation())
        self._sample_rates, self._buffer, self.cache = sample_rates, clips.buffer, clips.cache
        self.policy, self._decoded = policy, decoded
        # A later pass reads the buffer, and may need the whole waveform.
        self._is_bounded = policy.bounded and clips.buffer is None and not variant.is_speech
        self._caches_audio = policy.cache_audio and not isinstance(variant.clip.source, Samples)
        self._fetched: dict[Hashable, Array] = {}

    def load_waveform(self, rate: float) -> Array:
        """Return the samples at `rate`, or their head. The caller must not modify them."""
        max_bytes = 4 * rate * _HEAD_DURATION if self._caches_audio else 0
        return self._fetch(rate, lambda: self._decode(rate), max_bytes)

    def is_truncated(self, rate: float) -> bool:
        """Return whether `load_waveform` gives only the head of the clip."""
        return self._is_head(self.load_waveform(rate), rate)

    def load_speech(self, rate: float, regions: Array) -> Array:
        """Return the samples in `regions`, concatenated."""
        if not self.is_truncated(rate):
            return extract_regions(self.load_waveform(rate), rate, regions)
        # A decoder raises for an empty span, which rounding can leave at the edge of a window.
        spans = regions[regions[:, 1] - regions[:, 0] > 1e-3].tolist()
        parts = [read_waveforms(self._crop_clip(*span), [rate])[0] for span in spans]
        return _limit_level(np.concatenate(parts))

    def load_regions(self, rate: float, *, detect: bool = True, required: bool = True) -> Array:
        """Return the speech regions if `detect` finds any, and otherwise the whole clip.

        Raise `NoSpeechError` for a silent clip, or if speech is `required` and there is none.
        """
        detect = detect or (self.policy.detect_speech and self.is_truncated(rate))
        if detect and not self._variant.is_speech:
            regions = self._fetch("regions", self._detect_speech, math.inf)
            if len(regions):
                return regions
        if self.is_truncated(rate):
            if detect:
                raise NoSpeechError("no speech: it is silent, or holds only other sounds")
            return self._fetch(("span", rate), lambda: self._measure_span(rate), math.inf)
        samples = self.load_waveform(rate)
        if not self._variant.is_speech:
            check_audible(samples, rate)
            if required:
                raise NoSpeechError("no speech: it holds only other sounds, such as noise or music")
        return get_full_region(samples, rate)

    def _fetch(self, name: Hashable, compute: Callable[[], Array], max_bytes: float) -> Array:
        if name not in self._fetched:
            key = self._variant.origin, name
            if self._buffer is None or (array := self._buffer.get(key)) is None:
                array = fetch_cached(
                    self.cache if max_bytes else None,
                    lambda: compute_digest(name, self._variant.get_key()),
                    compute,
                    max_bytes=max_bytes,
                )
                if self._buffer is not None:
                    self._buffer.put(key, array)
            self._fetched[name] = array
        return self._fetched[name]

    def _crop_clip(self, start: float, end: float) -> Clip:
        """Return the span between two times that count from the start of the clip."""
        clip = self._variant.clip
        offset = clip.start or 0
        return replace(clip, start=offset + start, end=min(offset + end, clip.end or math.inf))

    def _is_head(self, samples: Array, rate: float) -> bool:
        return self._is_bounded and len(samples) > _HEAD_DURATION * rate

    def _decode(self, rate: float) -> Array:
        decoded = self._decoded[self._variant.clip.channel]
        if rate not in decoded:
            rates = list({rate, *self._sample_rates} - self._fetched.keys())
            # Reading past the head shows whether the clip goes on; a header may be wrong.
            clip = (
                self._crop_clip(0, _HEAD_DURATION + 1) if self._is_bounded else self._variant.clip
            )
            if len(self._decoded) == 1:
                decoded |= zip(rates, read_waveforms(clip, rates), strict=True)
            else:
                arrays = read_waveforms(replace(clip, channel=None), rates, split_channels=True)
                for channel, waveforms in self._decoded.items():
                    columns = (array[:, channel].copy() for array in arrays)
                    waveforms |= zip(rates, columns, strict=True)
        samples = decoded[rate]
        return samples if self._is_head(samples, rate) else _limit_level(samples)

    def _measure_span(self, rate: float) -> Array:
        length = sum(len(block) for (block,) in stream_waveforms(self._variant.clip, [rate]))
        return np.array([[0, length / rate]])

    def _detect_speech(self) -> Array:
        rate = DETECTOR_SAMPLE_RATE
        if not self.is_truncated(rate):
            return VoiceActivityDetector().detect_speech(self.load_waveform(rate), rate)
        # From the start: a span is resampled with other rounding, which can move a region's edge.
        blocks = stream_waveforms(self._variant.clip, [rate])
        return detect_speech_blockwise(chain.from_iterable(blocks), rate)


def _limit_level(samples: Array) -> Array:
    """Normalize, in place, samples whose squares would leave float32's range."""
    peak = max(samples.max(initial=0), -samples.min(initial=0))
    if peak > 0 and not 1e-9 < peak < 1e12:
        samples /= peak
    return samples
