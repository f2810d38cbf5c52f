"""Packets to frames with an FFmpeg codec, and frames to arrays."""

from collections.abc import Iterator, Sequence
from itertools import batched, chain
from typing import Any

import numpy as np
lazy import av

from ..._base import Array
from ._byte_range import TAG_SIGNATURES
from ._demux import Demuxer
from ._timeline import Timeline

# These demuxers skip damaged data without an error, so only byte offsets reveal it.
_RESYNCHRONIZING_FORMATS = ("mp3", "aac", "flac", "ogg", "matroska")
_PACKET_OVERHEAD_BYTES = 16
MAX_PADDING_BYTES = 2**14
_MAX_FIFO_SAMPLES = 2**14  # a FIFO copies itself as it grows
# Timestamps are checked for groups of frames, which is faster than one by one.
_GROUP_SIZE = 16
# Contiguous frames, and whether a packet near them failed to decode.
type FrameGroup = tuple[Sequence[Any], bool]


class FrameReader:
    """The frames of those `packets` that can be decoded, and an account of the others."""

    def __init__(self, codec: Any, packets: Iterator[Any]) -> None:
        self.decoded_bytes = self.failed_bytes = 0
        self.is_exhausted = False
        self.first_packet: Any = None
        self.last_packet: Any = None  # the last one that was decoded
        self.frames = self._decode_packets(codec, packets)

    def _decode_packets(self, codec: Any, packets: Iterator[Any]) -> Iterator[Any]:
        decode = codec.decode
        for packet in packets:
            size = packet.size
            if self.first_packet is None:
                self.first_packet = self.last_packet = packet
            try:
                frames = decode(packet)
            except av.FFmpegError:
                self.failed_bytes += size
                continue
            if size > 2048 and frames:  # a parser may have prepended junk to the frame
                size = min(size, 8 * codec.channels * sum(frame.samples for frame in frames))
            self.decoded_bytes += size + _PACKET_OVERHEAD_BYTES
            self.last_packet = packet
            yield from frames
        self.is_exhausted = True
        try:
            yield from codec.decode(None)
        except av.FFmpegError:
            return

    def group_frames(self, first_frame: Any, timeline: Timeline) -> Iterator[FrameGroup]:
        """Yield `first_frame` and the remaining frames, singly where timestamps are irregular."""
        failed_bytes = self.failed_bytes
        for frames in batched(chain([first_frame], self.frames), _GROUP_SIZE, strict=False):
            has_failed, failed_bytes = self.failed_bytes > failed_bytes, self.failed_bytes
            first, last = frames[0].pts, frames[-1].pts
            sample_count = sum([frame.samples for frame in frames[:-1]])
            if None not in (first, last) and (
                abs((last - first) * timeline.samples_per_tick - sample_count)
                <= timeline.rounding_error + 0.5
            ):
                yield frames, has_failed
            else:
                yield from (([frame], has_failed) for frame in frames)

    def compute_lost_fraction(self, demuxer: Demuxer, ignored_bytes: int) -> float:
        """Return the fraction of the bytes read, less `ignored_bytes`, that gave no audio."""
        first, last, file = self.first_packet, self.last_packet, demuxer.file
        total_bytes = self.decoded_bytes + self.failed_bytes
        if (
            demuxer.format_name in _RESYNCHRONIZING_FORMATS
            and len(demuxer.container.streams) == 1
            and first is not None
            and None not in (first.pos, last.pos)
        ):
            end = last.pos + min(last.size, MAX_PADDING_BYTES)
            if self.is_exhausted and file.size - end > MAX_PADDING_BYTES:
                trailer = file.read_at(last.pos, MAX_PADDING_BYTES)
                if not any(signature in trailer for signature in TAG_SIGNATURES):
                    end = file.size
            total_bytes = end - first.pos - ignored_bytes
        return 1 - self.decoded_bytes / total_bytes if total_bytes > 0 else 0


class FrameBuffer:
    """Frames in the sample format of `template`, at one sample rate and channel count."""

    def __init__(self, template: Any, rate: int, channel_count: int) -> None:
        self.channel_count, self.sample_count = channel_count, 0
        has_layout = template.layout.nb_channels == channel_count
        self._layout = template.layout if has_layout else f"{channel_count}c"
        self._format, self._rate = template.format, rate
        self._arrays: list[Array] = []
        # A FIFO checks and copies frames faster than Python. Its first frame sets its format; since
        # that has no time base, it ignores timestamps.
        self._fifo, first_frame = av.AudioFifo(), av.AudioFrame(self._format, self._layout, 1)
        first_frame.sample_rate = rate
        self._fifo.write(first_frame)
        self._empty = self._read_fifo()[:, :0]
        self.resampler: Any = None
        self._resampler_key: object = None

    def _read_fifo(self) -> Array:
        samples: Array = self._fifo.read().to_ndarray()
        return samples if self._format.is_planar else samples.reshape(-1, self.channel_count).T

    def _convert_frame(self, frame: Any) -> Any:
        if self._resampler_key != (key := (frame.sample_rate, frame.layout, frame.format.name)):
            self.resampler = av.AudioResampler(self._format, self._layout, self._rate)
            self._resampler_key = key
        return self.resampler.resample(frame)

    def append_frames(self, frames: Sequence[Any]) -> int:
        """Append `frames`, and return the number of samples that they added."""
        write, previous_count = self._fifo.write, self._fifo.samples
        for frame in frames:
            try:
                write(frame)
            except ValueError:  # another format
                for converted in self._convert_frame(frame):
                    write(converted)
        added_count: int = self._fifo.samples - previous_count
        self.sample_count += added_count
        if previous_count + added_count > _MAX_FIFO_SAMPLES:
            self._arrays.append(self._read_fifo())
        return added_count

    def pop_samples(self) -> Array:
        """Remove and return all samples, with the shape (n_samples, n_channels)."""
        remainder = self._read_fifo() if self._fifo.samples else self._empty
        samples, self._arrays = np.concatenate([*self._arrays, remainder], axis=1).T, []
        return samples
