"""Early stopping on recordings of three minutes, against a fixed excerpt of 30 s of speech.

The arguments are a pretrained model, by default `base`, and n, to use every n-th source. Each
recording repeats the clips of one source that no pretrained model is trained on. With a recipe in
place of the model, it trains on four folds of languages16, and the sources are from the fifth.
"""

import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import soundfile

from fishervoice import VoiceActivityDetector, load_pretrained, make_verifier
from fishervoice.audio import extract_regions, load
from fishervoice.execution import select_windows, wrap_speech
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


def identify_excerpt(verifier, path):
    """Score ten evenly spaced windows of 3 s as one clip; return its label and probability."""
    regions = VoiceActivityDetector().detect_speech(samples := load(path, RATE), RATE)
    excerpt = extract_regions(samples, RATE, np.vstack(select_windows(regions, 3, 30)))
    (probabilities,) = verifier.predict_proba(wrap_speech([excerpt], RATE))
    return verifier.classes_[probabilities.argmax()], probabilities.max()


def identify_recording(verifier, path):
    table = verifier.identify_clips([path])
    return table["language"][0], table["probability"][0]


def compare_methods(verifier, paths, languages, methods):
    """Report each of `methods`, and return their CPU times. They alternate, as the load varies."""
    results, cpu_times = {name: [] for name in methods}, dict.fromkeys(methods, 0.0)
    calibrate = _early_stopping.calibrate_windows
    with mock.patch.object(_early_stopping, "calibrate_windows", wraps=calibrate) as spy:
        for path, (name, identify) in product(paths, methods.items()):
            start = time.process_time()
            results[name].append(identify(verifier, path))
            cpu_times[name] += time.process_time() - start
    for name, pairs in results.items():
        labels, probabilities = zip(*pairs, strict=True)
        report(f"{name}: correct", f"{np.sum(languages == labels)} of {len(paths)}")
        report(f"{name}: mean probability", f"{np.mean(probabilities):.3f}")
    duration = sum(call.args[1].durations.sum() for call in spy.call_args_list) / len(paths)
    report("mean seconds of speech scored before stopping", f"{duration:.1f}")
    return cpu_times.values()


def main(name="base", step=1):
    verifier, sources = prepare_verifier(name)
    sources = sources[:: int(step)]
    languages = np.array([language for language, _ in sources])
    verifier.predict(sources[0][1][:1])  # loads the weights
    with TemporaryDirectory() as directory:
        paths = write_recordings(sources, directory)
        methods = {"an excerpt of 30 s": identify_excerpt, "early stopping": identify_recording}
        excerpt_time, stopping_time = compare_methods(verifier, paths, languages, methods)
        report("early stopping: speed, by CPU time", f"{excerpt_time / stopping_time:.1f}x", "3x")
        paths = write_recordings(sources, directory, has_opening=True)
        methods = {"a first minute in another language": identify_recording}
        compare_methods(verifier, paths, languages, methods)


if __name__ == "__main__":
    main(*sys.argv[1:])
