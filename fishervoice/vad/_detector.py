"""The voice activity detector: blockwise inference and the smoothing of its frame decisions."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._base import Array, check_number
from ..audio import MAX_RATE, MIN_RATE, as_float, resample
from ._features import DETECTOR_SAMPLE_RATE, FRAME_RATE, compute_features, sum_windows
from ._network import compute_logits, load_weights

# Seconds. It bounds the radii of the features (0.25), the network (0.95) and the smoothing (0.75).
CONTEXT_DURATION = 2
_BLOCK_DURATION = 30

_FRAME_THRESHOLD = -0.5
_ONSET_THRESHOLD = 2.0
# Radii, in frames.
_ONSET_RADIUS = 6
_HYSTERESIS_RADIUS = 20
_GAP_RADIUS = 3
_BLIP_RADIUS = 2


def _dilate(mask: Array, radius: int) -> Array:
    return sum_windows(mask, radius) > 0


def _erode(mask: Array, radius: int) -> Array:
    return sum_windows(~mask, radius) == 0


def smooth_decisions(logits: Array) -> Array:
    """Return the speech mask: the probable frames near a run of confident ones, less blips."""
    is_confident = sum_windows(logits, _ONSET_RADIUS) > _ONSET_THRESHOLD * (2 * _ONSET_RADIUS + 1)
    # The padding keeps a gap at either end open, as it would be next to silence.
    padding = np.zeros(_GAP_RADIUS, bool)
    mask = np.concatenate([padding, logits > _FRAME_THRESHOLD, padding])
    mask = _erode(_dilate(mask, _GAP_RADIUS), _GAP_RADIUS)[_GAP_RADIUS:-_GAP_RADIUS]
    mask &= _dilate(is_confident, _HYSTERESIS_RADIUS)
    return _dilate(_erode(mask, _BLIP_RADIUS), _BLIP_RADIUS)


def _classify_block(samples: Array, sample_rate: float, start: int) -> Array:
    """Return the speech mask of the `_BLOCK_DURATION` seconds from second `start`."""
    first, last = max(0, start - CONTEXT_DURATION), start + _BLOCK_DURATION + CONTEXT_DURATION
    block = as_float(samples[round(first * sample_rate) : round(last * sample_rate)])
    features = compute_features(resample(block, sample_rate, DETECTOR_SAMPLE_RATE))
    mask = smooth_decisions(compute_logits(features, load_weights()))
    return mask[(start - first) * FRAME_RATE :][: _BLOCK_DURATION * FRAME_RATE]


class VoiceActivityDetector:
    """Find the speech in a waveform, with a small pretrained convolutional network.

    Music, ring tones, beeps and noise are not speech, however loud. The decision does not depend on
    the gain or on a DC offset, and at each time it depends only on the audio within 2 s. The
    weights are bundled, and one instance may be used from several threads.

    Examples
    --------
    >>> import numpy as np
    >>> from fishervoice import VoiceActivityDetector
    >>> beep = np.sin(2 * np.pi * 1000 * np.arange(8000) / 8000)
    >>> VoiceActivityDetector().detect_speech(beep, 8000).shape
    (0, 2)
    """

    def detect_speech(self, samples: ArrayLike, sample_rate: float) -> Array:
        """Return the regions of a waveform that hold speech.

        Parameters
        ----------
        samples : array-like of shape (n_samples,)
            One channel of finite integer or floating-point samples, at any scale.
        sample_rate : float
            The sample rate, in Hz.

        Returns
        -------
        speech_regions : ndarray of shape (n_regions, 2)
            The start and end of each region in seconds, sorted and disjoint. A region includes
            short pauses and a margin of about 0.1 s. Without speech, `n_regions` is 0.
        """
        check_number("sample_rate", sample_rate, MIN_RATE, MAX_RATE, include_low=True)
        sample_rate, samples = float(sample_rate), np.asarray(samples)
        if samples.ndim != 1 or samples.dtype.kind not in "iuf":
            raise ValueError(
                "samples must be a 1-D array of integers or floats; "
                f"got shape {samples.shape} and dtype {samples.dtype}."
            )
        duration = len(samples) / sample_rate
        if duration < (2 * _BLIP_RADIUS + 1) / FRAME_RATE:
            return np.empty((0, 2))
        starts = range(0, math.ceil(duration), _BLOCK_DURATION)
        masks = [_classify_block(samples, sample_rate, start) for start in starts]
        mask = np.concatenate([[False], *masks, [False]])
        edges = np.minimum(np.flatnonzero(mask[1:] != mask[:-1]) / FRAME_RATE, duration)
        return edges.reshape(-1, 2)
