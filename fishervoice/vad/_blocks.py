"""Speech detection on audio that arrives in chunks."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .._base import Array
from ..audio import mix_channels
from ._detector import CONTEXT_DURATION, VoiceActivityDetector

_BLOCK_DURATION = 116  # with its context, a whole number of the detector's own blocks


class DetectedBlock(NamedTuple):
    """Mono `samples`, and their speech `regions` in seconds from the block's start."""

    samples: Array
    regions: Array


class BlockDetector:
    """Detects speech in blocks of `block_duration` whole seconds, as if in the whole recording."""

    def __init__(self, sample_rate: int, channel_count: int, block_duration: int) -> None:
        self._sample_rate = sample_rate
        self._block_length = block_duration * sample_rate
        self._context_length = CONTEXT_DURATION * sample_rate
        # Channels are mixed a block at a time, because their polarity depends on the samples.
        size = self._block_length + 2 * self._context_length
        self._buffer = np.empty((size, channel_count), np.float32)
        self._block_start = self._length = 0

    def push(self, chunk: Array) -> Iterator[DetectedBlock]:
        """Append `chunk`, of shape (n_samples, n_channels), and yield the blocks it completes."""
        while len(chunk):
            block_end = self._block_start + self._block_length
            part, chunk = np.split(chunk, [block_end + self._context_length - self._length])
            self._buffer[self._length : self._length + len(part)] = part
            self._length += len(part)
            if self._length == block_end + self._context_length:
                block = self._detect_block(block_end)
                retained = self._buffer[block_end - self._context_length : self._length]
                self._buffer[: len(retained)] = retained
                self._block_start, self._length = self._context_length, len(retained)
                yield block

    def detect_remainder(self) -> DetectedBlock:
        """Return the audio after the last complete block, as if the recording ended here."""
        return self._detect_block(self._length)

    def _detect_block(self, block_end: int) -> DetectedBlock:
        if not self._length:
            return DetectedBlock(np.empty(0, np.float32), np.empty((0, 2)))
        samples = mix_channels(self._buffer[: self._length])
        regions = VoiceActivityDetector().detect_speech(samples, self._sample_rate)
        start, end = self._block_start / self._sample_rate, block_end / self._sample_rate
        regions = np.clip(regions, start, end) - start
        block = samples[self._block_start : block_end].copy()
        return DetectedBlock(block, regions[regions[:, 1] - regions[:, 0] > 1e-6])


def detect_speech_blockwise(chunks: Iterable[Array], sample_rate: int) -> Array:
    """Return the speech regions of the concatenated mono `chunks`, in constant memory."""
    detector = BlockDetector(sample_rate, 1, _BLOCK_DURATION)
    parts = [block.regions for chunk in chunks for block in detector.push(chunk[:, None])]
    parts.append(detector.detect_remainder().regions)
    edges = np.vstack([part + index * _BLOCK_DURATION for index, part in enumerate(parts)])
    # An edge occurs twice where a region continues in the next block.
    edges, counts = np.unique(edges.round(9), return_counts=True)
    regions: Array = edges[counts == 1].reshape(-1, 2)
    return regions
