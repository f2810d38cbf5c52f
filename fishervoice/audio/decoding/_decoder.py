"""The interface that every decoder has."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..._base import Array

# The number of values in a block, over all its channels.
BLOCK_SIZE = 2**20
# A `stop` that is past the end of any recording.
END = 2**52


class Decoder(NamedTuple):
    """An open recording.

    ``read_blocks(start, stop)`` may be called once. It yields the samples with those indices, as
    arrays of shape (n_samples, n_channels). `sample_count` is the header's claim, or 0 if it has
    none. `recorded_rate` is below `rate` for Opus, which FFmpeg always decodes at 48 kHz.
    """

    rate: float
    recorded_rate: float
    channel_count: int
    sample_count: int
    read_blocks: Callable[[int, int], Iterator[Array]]


def create_array_decoder(samples: Array, rate: float) -> Decoder:
    """Return a decoder for `samples` of shape (n_samples, n_channels)."""
    sample_count, channel_count = samples.shape

    def read_blocks(start: int, stop: int) -> Iterator[Array]:
        span, step = samples[start:stop], BLOCK_SIZE // channel_count
        return (span[offset : offset + step] for offset in range(0, len(span), step))

    return Decoder(rate, rate, channel_count, sample_count, read_blocks)
