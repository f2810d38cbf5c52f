"""Every classical recipe through every interface, on inputs that nothing was tuned to. One thread.

Name some recipes to run only those. `neural` has the systems that use Whisper.
The audio is cut from rare8, and its 100 languages are random labels, so only times are reported.
"""

import argparse
import os
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import fishervoice as fv
from fishervoice.audio import find_unusable, load
from tests.benchmarks.measure import time_call, time_functions
from tests.corpora import read_speech_list

RATE, CLIP_COUNT, TRAINING_CLIP_COUNT, LONG_DURATION = 16000, 20_000, 1000, 3 * 3600
SOURCE_COUNT, STREAM_DURATION = 200, 20
RECIPES = ["fishervoice", "nmfvoice", "dot-scoring", "supervector-svm", "ivector", "phone-svm"]


def write_inputs(directory, count):
    """Return 2 s files in each format, hard-linked to `count`, their languages and samples."""
    speech = read_speech_list("rare8")
    rows = np.random.default_rng(0).permutation(len(speech.path))[:SOURCE_COUNT]
    waveforms, detector = [], fv.VoiceActivityDetector()
    for path in speech.path[rows]:
        samples = load(path, RATE).clip(-1, 1)
        start = round(detector.detect_speech(samples, RATE)[0, 0] * RATE)
        waveforms.append(np.resize(samples[start:], 2 * RATE))
    is_usable = np.array([len(detector.detect_speech(item, RATE)) > 0 for item in waveforms])
    waveforms, files = np.array(waveforms)[is_usable], {}
    for suffix in "wav", "mp3", "m4a":
        files[suffix] = paths = np.array([directory / f"{i}.{suffix}" for i in range(count)])
        for index, path in enumerate(paths):
            if index >= len(waveforms):
                os.link(paths[index % len(waveforms)], path)
            elif suffix == "m4a":
                subprocess.run(
                    ["ffmpeg", "-v", "error", "-i", files["wav"][index], path], check=True
                )
            else:
                soundfile.write(path, waveforms[index], RATE)
    if errors := [
        error for paths in files.values() for error in find_unusable(paths[:SOURCE_COUNT])
    ]:
        raise errors[0]
    return files, np.resize(speech.language[rows][is_usable], count), waveforms


def time_once(function, *arguments):
    return f"{time_call(partial(function, *arguments))[0]:.1f}"


def follow_stream(verifier, samples):
    stream = verifier.stream(RATE)
    for second in samples.reshape(-1, 50, RATE // 50):
        for packet in second:
            stream.push(packet)
        stream.llr()


def time_training(recipe, paths, languages, directory):
    """Return the times of training, and a verifier of 100 languages."""
    model, verifier = fv.make_pipeline(recipe), fv.make_verifier(recipe)
    hundred = np.arange(len(paths)) % min(100, len(paths) // 4)
    grid = {"telephone": [model.telephone]}
    search = GridSearchCV(fv.make_pipeline(recipe, memory=directory), grid, cv=3)
    return verifier, {
        "fit, 2 languages": time_once(model.fit, paths, languages < "f"),
        "verifier's fit, 100 languages": time_once(verifier.fit, paths, hundred),
        "GridSearchCV": time_once(search.fit, paths, languages < "f"),
    }


def time_inference(verifier, files, waveforms, long_path):
    model, second = verifier.estimators_["estimator"], [(waveforms[0][:RATE], RATE)]
    best_times = time_functions(
        partial(model.predict, second), partial(verifier.llr, second), repeats=10
    )
    stream_samples = np.resize(waveforms, STREAM_DURATION * RATE)
    return {
        "predict; llr, 1 s (ms)": "; ".join(f"{1000 * value:.1f}" for value in best_times),
        "predict, WAV": time_once(model.predict, files["wav"]),
        "llr, MP3": time_once(verifier.llr, files["mp3"]),
        "identify_clips, M4A": time_once(verifier.identify_clips, files["m4a"]),
        "identify_clips, long file": time_once(verifier.identify_clips, [long_path]),
        "segment, long file": time_once(verifier.segment, long_path),
        "stream, 20 s": time_once(follow_stream, verifier, stream_samples),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--fraction", type=float, default=1, help="of the sizes")
    arguments = parser.parse_args()
    fraction = arguments.fraction
    with TemporaryDirectory() as name, threadpool_limits(1):
        files, languages, waveforms = write_inputs(Path(name), CLIP_COUNT)
        for recipe in arguments.recipes:
            long_path, rows = Path(name, "long.wav"), slice(round(fraction * TRAINING_CLIP_COUNT))
            samples = np.resize(waveforms, round(fraction * LONG_DURATION * RATE))
            soundfile.write(long_path, samples, RATE)
            verifier, times = time_training(recipe, files["wav"][rows], languages[rows], name)
            subset = {key: paths[: round(fraction * CLIP_COUNT)] for key, paths in files.items()}
            times |= time_inference(verifier, subset, waveforms, long_path)
            print(f"{recipe}, at {fraction} of the sizes: {times}", flush=True)


if __name__ == "__main__":
    main()
