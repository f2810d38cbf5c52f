"""Decoding with FFmpeg: frames to blocks of samples at their true times."""

import io
import math
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
lazy import av

from ..._base import Array, UnreadableAudioError
from ._byte_range import ByteRange
from ._decoder import BLOCK_SIZE, Decoder
from ._demux import Demuxer
from ._frames import MAX_PADDING_BYTES, FrameBuffer, FrameGroup, FrameReader
from ._pool import Pool
from ._timeline import MAX_GAP_SECONDS, Timeline

# Lossy frames depend on earlier ones: through the bit reservoir of 8 kbit/s MP3, for 0.6 s.
_PRE_ROLL_SECONDS = 1
_MIN_SEEK_SECONDS = 10
_MAX_SILENCE_RATIO = 20
_MAX_DELAY_SECONDS = 0.25  # of an encoder
# A corrupt packet of a lossy codec can decode to any level, which would mask the speech.
_MAX_AMPLITUDE = 4
_MAX_PAGE_BYTES = 2**16
# In its speech mode, FFmpeg's Opus decoder lags its timestamps by fewer samples than this.
_OPUS_DELAY = 60
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)


def check_loss(lost_fraction: float) -> None:
    """Raise if most of the encoded audio cannot be decoded."""
    if lost_fraction > 0.5:
        raise UnreadableAudioError(f"it is damaged: {lost_fraction:.0%} of it cannot be decoded")


class _Stream:
    """A file's default audio stream, decoded up to its first frame."""

    def __init__(self, file: ByteRange) -> None:
        self.demuxer = Demuxer(file)
        self.codec = self.demuxer.stream.cctx
        self.codec.thread_count = 1
        self.codec_name: str = self.codec.name
        self.reader = FrameReader(self.codec, self.demuxer.read_first_packets())
        # Only a decoded frame gives the true rate and channels: HE-AAC headers understate both.
        self.first_frame: Any = next(self.reader.frames, None)
        self.first_packet = self.reader.first_packet
        if self.first_frame is None:
            is_empty = self.first_packet is None and file.size < MAX_PADDING_BYTES
            raise UnreadableAudioError(
                "it has no samples" if is_empty else "not audio, or damaged: 100% cannot be decoded"
            )
        self.first_time = float((self.first_frame.pts or 0) * self.demuxer.stream.time_base)
        self.origin_time = self._find_origin()

    def _find_origin(self) -> float:
        """Return the time at which the recording starts, at or before that of its first frame."""
        demuxer, times = self.demuxer, []
        for video in demuxer.container.streams.video:
            is_picture = av.stream.Disposition.attached_pic in video.disposition
            if video.start_time is not None and not is_picture:
                times.append(float(video.start_time * video.time_base))
        if self.reader.failed_bytes:  # a negative time is the encoder's delay
            times.append(max(0, float((self.first_packet.pts or 0) * demuxer.stream.time_base)))
        # A demuxer skips damaged data without a packet. Unlike the capture of a running stream,
        # such a file has bytes for the missing time: at least a quarter of its mean bit rate.
        preceding_fraction = (self.reader.last_packet.pos or 0) / demuxer.file.size
        if _MAX_DELAY_SECONDS < self.first_time < 4 * preceding_fraction * demuxer.duration:
            times.append(0)
        earlier_times = [time for time in times if 0 < self.first_time - time < MAX_GAP_SECONDS]
        return min(earlier_times, default=self.first_time)

    def get_recorded_rate(self) -> int:
        """Return the rate of the encoder's input, which an Opus header stores."""
        rate: int = self.first_frame.sample_rate
        if self.codec_name == "opus" and self.codec.extradata:
            input_rate = int.from_bytes(self.codec.extradata[12:16], "little")
            return next((item for item in _OPUS_RATES if 0 < input_rate <= item), rate)
        return rate

    def create_timeline(self, rate: int) -> tuple[Timeline, int]:
        """Return the timeline at `rate`, and the first frame's position on it."""
        position = round((self.first_time - self.origin_time) * rate)
        packet, trimmed_count = self.first_packet, self.codec.delay
        if packet.has_sidedata("skip_samples"):
            trimmed_count = int.from_bytes(bytes(packet.get_sidedata("skip_samples"))[:4], "little")
        tick = self.demuxer.stream.time_base * rate
        error = 0 if tick.numerator == 1 else 2 * float(tick) + 1
        if self.codec_name == "opus":
            error += _OPUS_DELAY
        offset = position - self.first_time * rate
        return Timeline(rate, float(tick), offset, position - trimmed_count, error), position

    def get_frame_size(self, frame: Any) -> int:
        """Return a divisor of the stream's frame sizes, which vary in Vorbis."""
        if self.codec_name == "opus":  # the first frame lacks the delay; others last 2.5 ms * n
            return math.ceil(int(frame.samples) / 120) * 120 or 1
        return 64 if self.codec_name == "vorbis" else frame.samples or 1

    def seek_frames(self, timeline: Timeline, start: int) -> FrameReader | None:
        """Return the frames from a pre-roll before `start`, or None if the seek fails."""
        target = start - self.codec.codec.lossy * _PRE_ROLL_SECONDS * timeline.rate
        timestamp = int((target - timeline.offset) // timeline.samples_per_tick)
        if (packets := self.demuxer.seek_packets(timestamp, self.first_packet)) is None:
            return None
        codec = self.codec
        codec.flush_buffers()
        if self.codec_name == "aac":  # a flush keeps its noise generator's state
            codec = av.CodecContext.create("aac", "r")
            codec.extradata, codec.layout = self.codec.extradata, self.codec.layout
            codec.sample_rate = self.codec.sample_rate
        return FrameReader(codec, packets)


_STREAMS = Pool[_Stream]()


def _open_stream(file: ByteRange, stack: ExitStack, *, should_seek: bool) -> _Stream:
    """Return a new stream, or for a seek one with the index that earlier seeks have built."""
    if not should_seek:
        stream = _Stream(file)
        stack.callback(stream.demuxer.container.close)
        return stream
    stream = _STREAMS.acquire_item(file.compute_key(), lambda: _Stream(file), stack)
    stream.demuxer.file.file = file.file
    stack.callback(setattr, stream.demuxer.file, "file", io.BytesIO())
    return stream


def _read_runs(
    stream: _Stream,
    groups: Iterator[FrameGroup],
    timeline: Timeline,
    buffer: FrameBuffer,
    position: int,
    stop: int,
) -> Iterator[tuple[int, Array]]:
    """Yield the position and the samples of contiguous runs of frames, up to `stop`."""
    run_start, previous_timestamp = position, 0
    for frames, is_near_failure in groups:
        timestamp, jump = frames[0].pts, 0
        # FFmpeg counts the time of raw AAC at the first sample rate, even after a change.
        if timestamp is not None and not (buffer.resampler and stream.demuxer.format_name == "aac"):
            frame_size, tick_count = (
                stream.get_frame_size(frames[0]),
                timestamp - previous_timestamp,
            )
            jump = timeline.compute_jump(
                timestamp, tick_count, frame_size, position, allow_jitter=not is_near_failure
            )
            previous_timestamp = frames[-1].pts
        if jump or (position - run_start) * buffer.channel_count >= BLOCK_SIZE:
            yield run_start, buffer.pop_samples()
            run_start = position = position + jump
        position += buffer.append_frames(frames)
        if position >= stop:
            break
    yield run_start, buffer.pop_samples()


def _fill_gaps(
    runs: Iterator[tuple[int, Array]], start: int, stop: int, rate: int
) -> Iterator[Array]:
    """Yield the samples of `runs` from `start` to `stop`, with silence between the runs."""
    position, silent_count = start, 0
    for run_start, run in runs:
        gap_end, step = min(run_start, stop), BLOCK_SIZE // run.shape[1]
        decoded_count = position - start - silent_count
        silent_count += max(0, gap_end - position)
        if silent_count > MAX_GAP_SECONDS * rate + _MAX_SILENCE_RATIO * decoded_count:
            raise UnreadableAudioError(
                f"it is damaged: its timestamps put {silent_count / rate:.0f} s of gaps "
                f"among {decoded_count / rate:.0f} s of audio"
            )
        for offset in range(position, gap_end, step):
            yield np.zeros((min(step, gap_end - offset), run.shape[1]), np.float32)
        position = max(position, gap_end)
        if position < stop and len(block := run[position - run_start : stop - run_start]):
            position += len(block)
            yield block


def _limit_amplitude(block: Array) -> Array:
    """Return `block`, silenced wherever a corrupt packet gave an impossible value."""
    if block.dtype.kind != "f" or (block.min() > -_MAX_AMPLITUDE and block.max() < _MAX_AMPLITUDE):
        return block
    return np.where(np.abs(block) < _MAX_AMPLITUDE, block, 0)


def open_ffmpeg(
    file: ByteRange, start_time: float, stack: ExitStack, template: Decoder | None = None
) -> Decoder:
    """Return a decoder that `stack` closes, at the rate and channel count of any `template`."""
    should_seek = start_time > _MIN_SEEK_SECONDS
    try:
        opened = _open_stream(file, stack, should_seek=should_seek)
    except av.FFmpegError as error:
        raise UnreadableAudioError(f"not audio, or damaged ({error.strerror})") from None
    rate = int(template.rate) if template else opened.first_frame.sample_rate
    channel_count = template.channel_count if template else opened.first_frame.layout.nb_channels

    def decode_span(start: int, stop: int) -> Iterator[Array]:
        stream, (timeline, position) = opened, opened.create_timeline(rate)
        if should_seek and (reader := stream.seek_frames(timeline, start)):
            first_frame = next((frame for frame in reader.frames if frame.pts is not None), None)
            if first_frame is None:
                return
            frame_size = stream.get_frame_size(first_frame)
            position = timeline.convert_timestamp(first_frame.pts, frame_size)
        else:
            stream = _open_stream(file, stack, should_seek=False) if should_seek else opened
            reader, first_frame = stream.reader, stream.first_frame
        buffer = FrameBuffer(stream.first_frame, rate, channel_count)
        groups = reader.group_frames(first_frame, timeline)
        runs = _read_runs(stream, groups, timeline, buffer, position, stop)
        is_lossy = stream.codec.codec.lossy and not stream.codec.codec.lossless
        is_empty = True
        for block in _fill_gaps(runs, start, stop, rate):
            is_empty = False
            yield _limit_amplitude(block) if is_lossy else block
        if 2 * buffer.sample_count < stop - min(start, position) and not (is_empty and start):
            # A seek may start within an Ogg page, whose offset all its packets share.
            check_loss(reader.compute_lost_fraction(stream.demuxer, _MAX_PAGE_BYTES * (start > 0)))

    def read_blocks(start: int, stop: int) -> Iterator[Array]:
        try:
            yield from decode_span(start, stop)
        except av.FFmpegError as error:
            raise UnreadableAudioError(f"it is damaged ({error.strerror})") from None

    sample_count = round(opened.demuxer.duration * rate)
    return Decoder(rate, opened.get_recorded_rate(), channel_count, sample_count, read_blocks)
