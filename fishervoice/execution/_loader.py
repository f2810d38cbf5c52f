"""One clip's waveforms and speech regions, each computed at most once."""

from collections.abc import Callable, Hashable

from .._base import Array, NoSpeechError, compute_digest
from ..audio import Augmentation, Samples, check_audible, get_full_region, read_waveforms
from ..vad import DETECTOR_SAMPLE_RATE, VoiceActivityDetector
from ._buffer import Buffer
from ._cache import Cache, fetch_cached
from ._clip_list import ClipVariant

# Longer audio would evict many clips' frames from the cache.
_MAX_CACHED_DURATION = 600


class ClipLoader:
    """Decodes the clip of `variant` on demand, at all `sample_rates` in one pass."""

    def __init__(
        self,
        variant: ClipVariant,
        sample_rates: set[float],
        buffer: Buffer | None,
        cache: Cache | None,
    ) -> None:
        self._variant = variant._replace(augmentation=Augmentation())
        self._sample_rates, self._buffer, self._cache = sample_rates, buffer, cache
        self._decoded: dict[float, Array] = {}
        self._fetched: dict[Hashable, Array] = {}

    def load_waveform(self, rate: float) -> Array:
        """Return the samples at `rate`. The caller must not modify them."""
        is_decoded = isinstance(self._variant.clip.source, Samples)
        max_bytes = 0 if is_decoded else 4 * rate * _MAX_CACHED_DURATION
        return self._fetch(rate, lambda: self._decode(rate), max_bytes)

    def load_regions(self, rate: float, *, detect: bool, required: bool) -> Array:
        """Return the speech regions if `detect` finds any, and otherwise the whole clip.

        Raise `NoSpeechError` for a silent clip, or if speech is `required` and there is none.
        """
        if detect and not self._variant.is_speech:
            regions = self._fetch("regions", self._detect_speech, float("inf"))
            if len(regions):
                return regions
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
                    self._cache if max_bytes else None,
                    lambda: compute_digest(name, self._variant.get_key()),
                    compute,
                    max_bytes=max_bytes,
                )
                if self._buffer is not None:
                    self._buffer.put(key, array)
            self._fetched[name] = array
        return self._fetched[name]

    def _decode(self, rate: float) -> Array:
        if rate not in self._decoded:
            rates = list({rate, *self._sample_rates} - self._fetched.keys())
            self._decoded |= zip(rates, read_waveforms(self._variant.clip, rates), strict=True)
        samples = self._decoded[rate]
        # The squares of such samples would leave float32's range.
        peak = max(samples.max(initial=0), -samples.min(initial=0))
        if peak > 0 and not 1e-9 < peak < 1e12:
            samples /= peak
        return samples

    def _detect_speech(self) -> Array:
        samples = self.load_waveform(DETECTOR_SAMPLE_RATE)
        return VoiceActivityDetector().detect_speech(samples, DETECTOR_SAMPLE_RATE)
