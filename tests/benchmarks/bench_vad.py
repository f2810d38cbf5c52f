"""The voice activity detector alone: missed speech clips, rejected sounds and speed."""

import csv
import time

import numpy as np
from threadpoolctl import threadpool_limits

from fishervoice.audio import load
from fishervoice.vad import DETECTOR_SAMPLE_RATE, VoiceActivityDetector
from tests.benchmarks.measure import report
from tests.corpora import DATA, read_speech_list

CLIP_LENGTH = 5 * DETECTOR_SAMPLE_RATE
detect_speech = VoiceActivityDetector().detect_speech


def load_test_sounds(category, sample_rate):
    """Return the waveforms of the `test` part of "music" or "noise"."""
    with (DATA / "sounds" / "sounds.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["part"] == "test"]
    paths = [DATA / "sounds" / row["path"] for row in rows if row["path"].startswith(category)]
    return [load(path, sample_rate) for path in paths]


def split_clips(waveforms, length):
    """Return the consecutive clips of `length` samples of each waveform."""
    return [w[i : i + length] for w in waveforms for i in range(0, len(w) - length + 1, length)]


def count_rejections(waveforms):
    return sum(not len(detect_speech(samples, DETECTOR_SAMPLE_RATE)) for samples in waveforms)


def measure_speed(waveforms):
    """Return the best real-time factor of 20 runs, in CPU time."""
    durations = []
    for _ in range(20):
        start = time.process_time()
        count_rejections(waveforms)
        durations.append(time.process_time() - start)
    return sum(map(len, waveforms)) / DETECTOR_SAMPLE_RATE / min(durations)


def main():
    for list_path in sorted((DATA / "speech").glob("*.tsv")):
        paths = read_speech_list(list_path.stem).path
        n_rejected = count_rejections(load(path, DETECTOR_SAMPLE_RATE) for path in paths)
        report(f"{list_path.stem}, clips without speech", f"{n_rejected} of {len(paths)}", "0")

    music = load_test_sounds("music", DETECTOR_SAMPLE_RATE)
    for name, waveforms in {
        "music, 5 s": split_clips(music, CLIP_LENGTH),
        "music, 30 s": music,
        "noise, 5 s": load_test_sounds("noise", DETECTOR_SAMPLE_RATE),
    }.items():
        figure = f"{count_rejections(waveforms)} of {len(waveforms)}"
        report(f"{name}, clips without speech", figure, "97%")

    paths = read_speech_list("languages16").path[:60]
    speech = np.concatenate([load(path, DETECTOR_SAMPLE_RATE) for path in paths])
    inputs = {"5 s clips": split_clips([speech], CLIP_LENGTH), "one recording": [speech]}
    with threadpool_limits(1):
        for name, waveforms in inputs.items():
            report(f"speed, {name}", f"{measure_speed(waveforms):,.0f}x real time", "15,000x")


if __name__ == "__main__":
    main()
