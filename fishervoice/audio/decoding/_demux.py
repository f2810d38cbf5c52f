"""Containers to packets with FFmpeg: opening, stream selection and seeking."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any

lazy import av

from ..._base import UnreadableAudioError
from ._byte_range import ByteRange
from ._timeline import MAX_OVERLAP_SECONDS

# Only containers that hold their own audio: FFmpeg would follow a playlist to other files or hosts.
_OPTIONS = {
    "format_whitelist": "mov,matroska,aac,mp3,ogg,wav,w64,flac,caf,aiff,au,amr,asf,avi,flv,mpeg,"
    "mpegts,ac3,eac3,wv,mxf,rm,tta,dts,dtshd,gsm,ape,tak,shn,mpc,mpc8,oma,qcp,dss,avr,pvf,wve",
    "protocol_whitelist": "none",
}
# Probing otherwise initializes a codec of its own, which is a fifth of a short file's time.
_HEADER_ONLY = {"codec_whitelist": "none"}
# The demuxers that a file's first bytes identify, with options that shorten their probing.
_FORMATS = {
    rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]": ("mp3", _HEADER_ONLY | {"probesize": "32"}),
    rb"\xff[\xf0\xf1\xf8\xf9]": ("aac", {}),
    rb"(?s)RIFF....WAVE": ("wav", {"probesize": "32", "ignore_length": "1"}),
    rb"(?s)....(ftyp|moov|mdat|wide)": ("mov", _HEADER_ONLY),
    rb"fLaC": ("flac", _HEADER_ONLY),
    rb"OggS": ("ogg", _HEADER_ONLY),
}
_MAX_DEMUX_ERRORS = 10_000
_MAX_PAGE_SECONDS = 10
_FIXED_RATE_CODECS = ("pcm", "adpcm", "gsm", "g722", "g726")


def _open_container(file: ByteRange) -> Any:
    header = file.read_at(0, 12)
    matches = (value for signature, value in _FORMATS.items() if re.match(signature, header))
    format_name, options = next(matches, (None, {}))
    container = av.open(file, "r", format_name, container_options=_OPTIONS | options)
    streams = container.streams
    # The choice among streams needs decoded frames, as do headers without a channel count.
    is_ambiguous = len(streams.audio) != 1 or streams.best("audio") is None
    if is_ambiguous and "codec_whitelist" in options:
        container.close()
        file.seek(0)
        return av.open(file, "r", format_name, container_options=_OPTIONS)
    return container


class Demuxer:
    """The packets of a file's default audio stream."""

    def __init__(self, file: ByteRange) -> None:
        self.file = file.select_range(0, file.size)
        self.container = _open_container(self.file)
        self.format_name: str = self.container.format.name.partition(",")[0]
        self.duration: float = (self.container.duration or 0) / av.time_base  # 0 if unknown
        self.stream = self.container.streams.best("audio")
        if self.stream is None or self.stream.cctx is None:
            self.container.close()
            raise UnreadableAudioError(
                f"not audio: this {self.format_name} file has no audio stream in a supported codec"
            )
        for stream in self.container.streams:
            if stream.index != self.stream.index:
                stream.discard = av.stream.Discard.all

    def read_packets(self) -> Iterator[Any]:
        """Yield the packets from the current position on, resuming after damaged data."""
        for _ in range(_MAX_DEMUX_ERRORS):
            with suppress(av.FFmpegError):
                # An empty packet would end the decoding.
                yield from filter(attrgetter("size"), self.container.demux(self.stream))
                return

    def read_first_packets(self) -> Iterator[Any]:
        """Return the packets of a demuxer that has not been read yet."""
        packets = self.read_packets()
        if self.format_name != "ogg" or self.stream.cctx.name != "vorbis":
            return packets
        # FFmpeg starts the first page of Vorbis at 0, even in a capture of a running stream.
        page: list[Any] = []
        for packet in packets:
            if page and packet.pos != page[0].pos and None not in (packet.pts, page[-1].pts):
                shift = packet.pts - page[-1].pts - page[-1].duration
                if shift * self.stream.time_base > _MAX_PAGE_SECONDS:
                    self.duration -= float(shift * self.stream.time_base)
                    for earlier in page:
                        earlier.pts = earlier.dts = (earlier.pts or 0) + shift
                return chain(page, [packet], packets)
            page.append(packet)
        return iter(page)

    @cached_property
    def _has_single_clock(self) -> bool:
        """Whether timestamps never restart or change their unit, by a scan of all packets."""
        demuxer = Demuxer(self.file)
        with demuxer.container:
            packets = demuxer.read_packets()
            if self.format_name == "aac":  # FFmpeg counts time at the first header's sample rate
                return len({int.from_bytes(bytes(packet)[2:3]) & 0x3C for packet in packets}) == 1
            timestamps = (packet.pts or 0 for packet in packets)
            step = min((later - earlier for earlier, later in pairwise(timestamps)), default=0)
            return bool(step * self.stream.time_base > -MAX_OVERLAP_SECONDS)

    def _can_seek(self, timestamp: int) -> bool:
        """Return whether `timestamp` identifies one position, as it may not in joined files."""
        if self.format_name == "rm":  # its packets may all have the timestamp 0
            return False
        if self.format_name == "ogg":  # FFmpeg misplaces other codecs after a seek
            return self.stream.cctx.name in ("vorbis", "opus")
        if self.format_name in ("flac", "matroska"):
            end = self.duration + (self.container.start_time or 0) / av.time_base
            return timestamp * float(self.stream.time_base) < end or self._has_single_clock
        return self.format_name not in ("aac", "mpeg", "mpegts") or self._has_single_clock

    def _seek_by_offset(self, timestamp: int, first: Any) -> Iterator[Any]:
        """Seek in a WAV file by packet size: FFmpeg trusts the header's rounded byte rate."""
        packet_index = timestamp // first.duration
        offset = min(first.pos + packet_index * first.size, self.file.size)
        self.container.seek(offset, unsupported_byte_offset=True)
        for index, packet in enumerate(self.read_packets(), packet_index):
            packet.pts = packet.dts = index * first.duration
            yield packet

    def seek_packets(self, timestamp: int, first_packet: Any) -> Iterator[Any] | None:
        """Return the packets from the last one at or before `timestamp`, or None on failure."""
        if self.format_name == "wav" and self.stream.cctx.name.startswith(_FIXED_RATE_CODECS):
            return self._seek_by_offset(timestamp, first_packet)
        if not self._can_seek(timestamp):
            return None
        for seconds_early in 0, 5:  # some demuxers land after the requested timestamp
            with suppress(av.FFmpegError):
                target = timestamp - int(seconds_early / self.stream.time_base)
                self.container.seek(target, stream=self.stream)
                packets, preceding = self.read_packets(), []
                for packet in packets:
                    if packet.pts is not None and packet.pts <= timestamp:
                        preceding = [packet]
                    elif preceding:
                        return chain(preceding, [packet], packets)
                    elif packet.pts is not None:
                        break
                if preceding:
                    return iter(preceding)
        return None
