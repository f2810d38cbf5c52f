"""Encoders that build audio files in memory."""

import io
import struct
from fractions import Fraction
from functools import cache

import av
import numpy as np
import soundfile

from fishervoice.audio import load

RATE = 16000


@cache
def make_signal(seconds=16, rate=RATE):
    """Return a sweep with noise, in which no two spans are alike; 16 bits hold it exactly."""
    times = np.arange(round(seconds * rate)) / rate
    sweep = np.sin(2 * np.pi * (200 * times + 1000 * times**2 / seconds))
    noise = np.random.default_rng(0).normal(size=len(times))
    return (np.round(8000 * sweep + 100 * noise) / 32768).astype(np.float32)


def encode_soundfile(samples, container="WAV", subtype=None, rate=RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=container, **options)
    return file.getvalue()


def encode_packets(output, samples, codec, rate=RATE, bit_rate=32000, layout="mono"):
    """Add a stream to an open container, and return its packets."""
    stream = output.add_stream(codec, rate, layout=layout)
    stream.cctx.bit_rate = bit_rate
    stream.cctx.options = {
        "aac": {"aac_coder": "fast", "aac_pns": "0"},  # substituted noise differs after a seek
        "libopus": {"compression_level": "0"},
        "libmp3lame": {"compression_level": "9"},
    }.get(codec, {})
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
    return [*stream.encode(frame), *stream.encode(None)]


def encode_ffmpeg(samples, container, codec, *, map_time=None, **options):
    """Encode a file; `map_time` gives each packet's new time in seconds, or None to drop it."""
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        for packet in encode_packets(output, samples, codec, **options):
            if map_time:
                tick = float(packet.time_base)
                if (time := map_time(packet.pts * tick)) is None:
                    continue
                packet.pts = packet.dts = round(time / tick)
            output.mux(packet)
    return file.getvalue()


@cache
def encode_signal(container, codec, seconds=16, rate=RATE, bit_rate=32000):
    return encode_ffmpeg(make_signal(seconds, rate), container, codec, rate=rate, bit_rate=bit_rate)


def overwrite_bytes(content, offset, replacement):
    return content[:offset] + replacement + content[offset + len(replacement) :]


def compute_correlation(first, second):
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def encode_flac_with_size(sample_count):
    return overwrite_bytes(
        encode_soundfile(make_signal(3), "FLAC"), 22, struct.pack(">I", sample_count)
    )


def measure_duration(clip):
    return len(load(clip, RATE)) / RATE
