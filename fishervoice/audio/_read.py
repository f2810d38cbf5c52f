"""A clip to float32 samples at a chosen rate."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import soxr

from .._base import Array, UnreadableAudioError
from ._clip import Clip, check_layout
from ._samples import as_float, compute_padding, mix_channels
from ._source import open_decoder
from .decoding import END, Decoder


def _convert_span(clip: Clip, rate: float) -> tuple[int, int]:
    """Return the indices at which the clip starts and stops, at `rate`."""
    end = END if clip.end is None else min(float(clip.end) * rate, END)
    return round(min(float(clip.start or 0) * rate, END)), round(end)


class _SpanResampler:
    """Resample a clip's span to that slice of the whole recording at `new_rate`.

    It takes input from `input_start` to `input_stop`, which lie a filter's length beyond the span.
    """

    def __init__(self, clip: Clip, rate: float, new_rate: float) -> None:
        self._start, self._stop = _convert_span(clip, new_rate)
        self._position = self._start
        self.input_start, self.input_stop = _convert_span(clip, rate)
        self._stream = None
        if rate != new_rate:
            self._stream = soxr.ResampleStream(rate, new_rate, 1)
            ratio, period_count = compute_padding(rate, new_rate)
            self._input_padding = period_count * ratio.denominator
            self._output_padding = period_count * ratio.numerator
            self._last_sample = np.empty(0, np.float32)
            # Starting on a sample that both rates share keeps the phase of the output.
            first_period = max(0, self.input_start // ratio.denominator - period_count)
            self.input_start = first_period * ratio.denominator
            self.input_stop += self._input_padding
            self._position = first_period * ratio.numerator - self._output_padding

    def convert_block(self, block: Array, block_start: int, *, last: bool = False) -> Array:
        """Return the output for a `block` whose first sample has the index `block_start`."""
        block = block[
            max(0, self.input_start - block_start) : max(0, self.input_stop - block_start)
        ]
        if self._stream and last:
            padding = self._last_sample.repeat(self._input_padding)
            block = self._stream.resample_chunk(padding, last)[: -self._output_padding]
        elif self._stream and len(block):
            if not len(self._last_sample):
                block = np.concatenate([block[:1].repeat(self._input_padding), block])
            self._last_sample = block[-1:].copy()
            block = self._stream.resample_chunk(block)
        position, self._position = self._position, self._position + len(block)
        return block[max(0, self._start - position) : max(0, self._stop - position)]


def _check_clip(clip: Clip, decoder: Decoder) -> None:
    """Raise if the header shows that the clip is past a limit, or has no such channel."""
    check_layout(decoder.rate, decoder.channel_count)
    start, stop = _convert_span(clip, decoder.rate)
    check_layout(decoder.rate, 1, (min(stop, decoder.sample_count) - start) / decoder.rate)
    if (clip.channel or 0) >= decoder.channel_count:
        raise UnreadableAudioError(
            f"it has {decoder.channel_count} channel(s), counted from 0: no channel {clip.channel}"
        )


def stream_waveforms(
    clip: Clip, rates: Sequence[float], *, split_channels: bool = False
) -> Iterator[list[Array]]:
    """Decode a resolved clip once, and yield each block of bounded size at all `rates`.

    A block has shape (n_samples,), or (n_samples, n_channels) with `split_channels`. Column ``i``
    then equals the clip with ``channel=i``; a clip that selects a channel has that column only.
    """
    with open_decoder(clip.source, clip.start or 0) as decoder:
        _check_clip(clip, decoder)
        start, stop = _convert_span(clip, decoder.rate)
        column_count = decoder.channel_count if split_channels and clip.channel is None else 1
        resamplers = [
            [_SpanResampler(clip, decoder.rate, rate) for _ in range(column_count)]
            for rate in rates
        ]

        def convert_block(columns: Sequence[Array], *, last: bool = False) -> list[Array]:
            outputs = [
                [item.convert_block(columns[i], position, last=last) for i, item in enumerate(row)]
                for row in resamplers
            ]
            return [np.stack(row, axis=1) if split_channels else row[0] for row in outputs]

        position = min(row[0].input_start for row in resamplers)
        input_stop = max(row[0].input_stop for row in resamplers)
        for block in decoder.read_blocks(position, input_stop) if start < stop else ():
            # A header may understate the duration.
            check_layout(decoder.rate, 1, (min(position + len(block), stop) - start) / decoder.rate)
            samples = as_float(block if clip.channel is None else block[:, [clip.channel]])
            yield convert_block(list(samples.T) if split_channels else [mix_channels(samples)])
            position += len(block)
        if position <= start or start == stop:
            raise UnreadableAudioError("it has no samples" + (" in that span" if start else ""))
        yield convert_block([np.empty(0, np.float32)] * column_count, last=True)


def read_waveforms(
    clip: Clip, rates: Sequence[float], *, split_channels: bool = False
) -> list[Array]:
    """Return all the samples of `stream_waveforms`, as one array for each of `rates`."""
    # A bytearray grows in place: joining a list would hold a long recording twice, and sizing
    # an array from the header would trust it.
    buffers = [bytearray() for _ in rates]
    for blocks in stream_waveforms(clip, rates, split_channels=split_channels):
        for buffer, block in zip(buffers, blocks, strict=True):
            buffer += block.ravel().data
    shape = -1, *blocks[0].shape[1:]
    return [np.frombuffer(buffer, np.float32).reshape(shape) for buffer in buffers]


def read_format(source: Any) -> tuple[float, int]:
    """Return the rate that a resolved `source` was recorded at, and its channel count."""
    with open_decoder(source) as decoder:
        check_layout(decoder.rate, decoder.channel_count)
        return decoder.recorded_rate, decoder.channel_count
