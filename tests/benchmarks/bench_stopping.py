"""Early stopping on recordings of three minutes, against a fixed excerpt of 30 s of speech.

The argument is a pretrained model, by default `base`. A recording repeats the clips of one source
that no pretrained model is trained on. With a recipe in place of the model, it trains on four folds
of languages16, and the sources are from the fifth.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import soundfile

from fishervoice import VoiceActivityDetector, load_pretrained, make_verifier
from fishervoice.audio import extract_regions, load
from fishervoice.execution import _windows, wrap_speech
from fishervoice.verification import _early_stopping
from tests.benchmarks.bench_segments import list_test_sources
from tests.benchmarks.measure import report
from tests.corpora import get_folds, read_speech_list

RATE = 16000
DURATION, OPENING_DURATION = 180, 60


def prepare_verifier(name):
    """Return a verifier, and a language and its paths for each source."""
    if name in ("base", "small", "large"):
        return load_pretrained(name), list_test_sources()
    speech = read_speech_list("languages16")
    train, test = get_folds(speech)[0]
    verifier = make_verifier(name)
    verifier.fit(speech.path[train], speech.language[train], speech.speaker[train])
    return verifier, [
        (language, paths)
        for language in verifier.classes_
        for paths in np.array_split(speech.path[test & (speech.language == language)], 3)
    ]


def write_recordings(sources, directory, *, has_opening=False):
    """Write a file for each source. An opening is from the next source in another language."""
    paths = []
    for index, (language, clips) in enumerate(sources):
        others = (item for item in sources[index:] + sources if item[0] != language)
        parts = [(next(others)[1], OPENING_DURATION)] if has_opening else []
        parts.append((clips, DURATION - OPENING_DURATION * has_opening))
        samples = [
            np.resize(np.concatenate([load(path, RATE) for path in items[:20]]), duration * RATE)
            for items, duration in parts
        ]
        paths.append(Path(directory, f"{index}.wav"))
        soundfile.write(paths[-1], np.concatenate(samples), RATE)
    return paths


def identify_excerpts(verifier, paths):
    """Score ten evenly spaced windows of 3 s as one clip; return labels and probabilities."""
    excerpts = []
    for path in paths:
        regions = VoiceActivityDetector().detect_speech(samples := load(path, RATE), RATE)
        windows = np.vstack(_windows.select_windows(regions, 3, 30))
        excerpts.append(extract_regions(samples, RATE, windows))
    probabilities = verifier.predict_proba(wrap_speech(excerpts, RATE))
    return verifier.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1)


def report_predictions(description, is_correct, probabilities):
    report(f"{description}: correct", f"{is_correct.sum()} of {len(is_correct)}")
    report(f"{description}: mean probability", f"{probabilities.mean():.3f}")


def report_stopping(verifier, paths, languages, description):
    """Report `identify_clips` on `paths`, and return its CPU time."""
    start, calibrate = time.process_time(), _early_stopping.calibrate_windows
    with mock.patch.object(_early_stopping, "calibrate_windows", wraps=calibrate) as spy:
        table = verifier.identify_clips(paths)
    cpu_time = time.process_time() - start
    report_predictions(description, table["language"] == languages, table["probability"])
    duration = sum(call.args[1].durations.sum() for call in spy.call_args_list) / len(paths)
    report(f"{description}: mean seconds of speech scored", f"{duration:.1f}")
    return cpu_time


def main(name="base"):
    verifier, sources = prepare_verifier(name)
    languages = np.array([language for language, _ in sources])
    with TemporaryDirectory() as directory:
        paths = write_recordings(sources, directory)
        verifier.predict(sources[0][1][:1])  # loads the weights
        start = time.process_time()
        labels, probabilities = identify_excerpts(verifier, paths)
        excerpt_time = time.process_time() - start
        report_predictions("an excerpt of 30 s", labels == languages, probabilities)
        cpu_time = report_stopping(verifier, paths, languages, "early stopping")
        report("early stopping: speed, by CPU time", f"{excerpt_time / cpu_time:.1f}x", "3x")
        paths = write_recordings(sources, directory, has_opening=True)
        report_stopping(verifier, paths, languages, "a first minute in another language")


if __name__ == "__main__":
    main(*sys.argv[1:])
