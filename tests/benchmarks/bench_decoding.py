"""Decoding speed against soundfile, and the cost of many spans of one file."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import soundfile
import soxr

from fishervoice import Clip
from fishervoice.audio import as_source, read_waveforms
from tests.audio.encoding import RATE, encode_ffmpeg, encode_soundfile
from tests.benchmarks.measure import report
from tests.corpora import read_speech_list

ENCODERS = {
    "WAV": encode_soundfile,
    "GSM WAV": partial(encode_soundfile, subtype="GSM610"),
    "FLAC": partial(encode_soundfile, container="FLAC"),
    "MP3": partial(encode_ffmpeg, container="mp3", codec="libmp3lame"),
    "Opus": partial(encode_ffmpeg, container="ogg", codec="libopus"),
    "AAC": partial(encode_ffmpeg, container="adts", codec="aac"),
    "M4A": partial(encode_ffmpeg, container="ipod", codec="aac"),
}


class SequentialFile(soundfile.SoundFile):
    """soundfile at its fastest: it otherwise seeks after every read."""

    def seekable(self):
        return False


def load(clip, rate):
    """Decode as `fishervoice.audio.load` does, without its validation of the arguments."""
    clip = clip if isinstance(clip, Clip) else Clip(clip)
    return read_waveforms(replace(clip, source=as_source(clip.source, None)), [rate])[0]


def load_with_soundfile(path, rate):
    with SequentialFile(path) as file:
        is_16_bit = file.subtype == "PCM_16"
        samples = file.read(file.frames, "int16" if is_16_bit else "float32")
        return soxr.resample(samples.astype(np.float32, copy=False), file.samplerate, rate)


def load_with_pyav(path, rate):
    with av.open(path) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
        return soxr.resample(samples, container.streams.audio[0].cctx.sample_rate, rate)


def measure_cpu_times(*jobs, repeats=5):
    """Return the least CPU time of each ``(load_function, clips)`` job; they are interleaved."""
    times = np.empty((repeats, len(jobs)))
    for repeat, index in np.ndindex(times.shape):
        load_function, clips = jobs[index]
        start = time.process_time()
        for clip in clips:
            load_function(clip, 8000)
        times[repeat, index] = time.process_time() - start
    return times.min(axis=0)


def report_speed(description, paths, repeats=5):
    peer = load_with_pyav if description.startswith(("AAC", "M4A")) else load_with_soundfile
    actual, expected = measure_cpu_times((load, paths), (peer, paths), repeats=repeats)
    report(
        f"{description}, speed against `{peer.__name__.removeprefix('load_with_')}`",
        f"{expected / actual:.2f}x ({1000 * actual / len(paths):.1f} ms a file)",
    )


def main():
    paths = list(read_speech_list("languages16").path[::20])
    report_speed("Common Voice MP3, 5 s", paths)
    report_speed("FLEURS Vorbis, 12 s", list(read_speech_list("cross-corpus").path[::8]))
    speech = np.resize(np.concatenate([load(path, RATE) for path in paths]), 1200 * RATE)
    with TemporaryDirectory() as directory:
        for name, encode in ENCODERS.items():
            short_path, long_path = (Path(directory, f"{name} {size}") for size in (5, 1200))
            short_path.write_bytes(encode(speech[: 5 * RATE]))
            long_path.write_bytes(encode(speech))
            report_speed(f"{name}, 5 s", [short_path] * 20)
            report_speed(f"{name}, 20 min", [long_path], repeats=2)
            starts = np.random.default_rng(0).permutation(range(0, 1200, 10))
            spans = [Clip(long_path, start=start, end=start + 10) for start in starts]
            span_time, whole_time = measure_cpu_times((load, spans), (load, [long_path]), repeats=1)
            report(
                f"{name}, 120 shuffled spans against the whole file",
                f"{span_time / whole_time:.1f}x the time",
                "about 1x",
            )


if __name__ == "__main__":
    main()
