"""The pretrained models and the whisper recipe through every interface, by CPU time on one thread.

The inputs are those of `sweep`, to which nothing was tuned. In brackets is the fraction of the time
that is spent outside Whisper's network.
"""

import argparse
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

import fishervoice as fv
from fishervoice.neural.whisper._decoder import WhisperDecoder
from fishervoice.neural.whisper._encoder import WhisperEncoder
from tests.benchmarks.bench_sweep import LONG_DURATION, RATE, follow_stream, write_inputs
from tests.benchmarks.measure import report

NAMES = ["base", "small", "large", "whisper"]
FILE_COUNT, TRAINING_FILE_COUNT, STREAM_DURATION = 2000, 32, 12


def measure_call(description, function):
    network_times = []

    def time_method(method, *arguments):
        start, result = time.process_time(), method(*arguments)
        network_times.append(time.process_time() - start)
        return result

    with ExitStack() as stack:
        for owner, name in (WhisperEncoder, "encode_windows"), (WhisperDecoder, "compute_logits"):
            timed = partial(time_method, getattr(owner, name))
            stack.enter_context(mock.patch.object(owner, name, autospec=True, side_effect=timed))
        start = time.process_time()
        function()
        total = time.process_time() - start
    report(description, f"{total:.2f} s ({1 - sum(network_times) / total:.0%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=NAMES, help="default: all")
    parser.add_argument("--fraction", type=float, default=1, help="of the files and the timeline")
    arguments = parser.parse_args()
    count, duration = (round(arguments.fraction * size) for size in (FILE_COUNT, LONG_DURATION))
    with TemporaryDirectory() as directory, threadpool_limits(1):
        files, languages, waveforms = write_inputs(Path(directory), FILE_COUNT)
        soundfile.write(
            path := Path(directory, "long.wav"), np.resize(waveforms, LONG_DURATION * RATE), RATE
        )
        word, call = (
            [(waveforms[0][: RATE // 2], RATE)],
            np.resize(waveforms, STREAM_DURATION * RATE),
        )
        for name in arguments.names or NAMES:
            if name == "whisper":
                verifier, rows = fv.make_verifier(name), slice(-TRAINING_FILE_COUNT, None)
                fit = partial(verifier.fit, files["wav"][rows], languages[rows])
                measure_call(f"{name}, fit, {TRAINING_FILE_COUNT} files of 2 s", fit)
            else:
                verifier = fv.load_pretrained(name)
            calls = {
                "the first predict, which loads the weights": (verifier.predict, word),
                "predict, one clip of 0.5 s": (verifier.predict, word),
                f"predict, {count} WAV files of 2 s": (verifier.predict, files["wav"][:count]),
                "identify_clips, the same as M4A": (verifier.identify_clips, files["m4a"][:count]),
                "identify_clips, 3 hours": (verifier.identify_clips, [path]),
                f"segment, {duration} s": (verifier.segment, fv.Clip(path, end=duration)),
                f"stream, {STREAM_DURATION} s, a query each second": (
                    follow_stream,
                    verifier,
                    call,
                ),
            }
            for description, item in calls.items():
                measure_call(f"{name}, {description}", partial(*item))


if __name__ == "__main__":
    main()
