"""Calibration, open sets and speed of `load_pretrained`, beside Whisper's own detection.

examples/reproduce/train_pretrained.py prints the accuracy on each test list. FISHERVOICE_CACHE
names a directory that keeps the embeddings between runs.
"""

import argparse
import time
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from fishervoice import VoiceActivityDetector, get_language_table, load_pretrained
from fishervoice.audio import extract_regions, load
from fishervoice.pretrained import ENCODERS
from tests.benchmarks.bench_whisper import load_ctranslate2_detector, select_five_second_clips
from tests.benchmarks.measure import open_shared_cache, report
from tests.corpora import read_speech_list

SAMPLE_RATE = 16000


def load_excerpt(path, duration):
    """Return the middle `duration` seconds of a clip's speech."""
    samples = load(path, SAMPLE_RATE)
    regions = VoiceActivityDetector().detect_speech(samples, SAMPLE_RATE)
    speech, length = extract_regions(samples, SAMPLE_RATE, regions), round(duration * SAMPLE_RATE)
    return speech[max(len(speech) - length, 0) // 2 :][:length], SAMPLE_RATE


def measure_calibration(name, verifier, paths, languages):
    for duration in 0.4, 1, 2:
        table = verifier.identify_clips([load_excerpt(path, duration) for path in paths])
        has_speech = table["error"] == ""
        is_correct = (table["language"] == languages)[has_speech]
        probabilities = table["probability"][has_speech]
        is_confident = probabilities > 0.9
        report(
            f"{name}, {len(is_correct)} excerpts of {duration} s: accuracy, mean probability",
            f"{is_correct.mean():.1%}, {probabilities.mean():.2f}; "
            f"{is_correct[is_confident].sum()} of {is_confident.sum()} above 0.9 are correct",
            "within 0.05; 90%",
        )


def measure_selection(name, verifier, paths, languages):
    rates = []
    for subset in np.random.default_rng(0).permutation(np.unique(languages))[:16].reshape(-1, 4):
        router = verifier.select_languages(subset, unknown_label="other")
        is_rejected, is_known = router.predict(paths) == "other", np.isin(languages, subset)
        rates.append([1 - is_rejected[is_known].mean(), is_rejected[~is_known].mean()])
    figure = "{:.1%} kept, {:.1%} rejected".format(*np.mean(rates, axis=0))
    report(f"{name}, select_languages", figure, "95%, 92%")


def measure_peer(name, verifier, paths, languages):
    """Compare with the padded detection of the same checkpoint, among all of its 99 languages."""
    table = get_language_table()
    tokens = dict(zip(table["code"], table["whisper_code"], strict=True))
    detect_languages = load_ctranslate2_detector(ENCODERS[name].checkpoint.partition("whisper-")[2])
    expected = [f"<|{tokens[language]}|>" for language in languages]
    peer_accuracy = np.mean(np.array(detect_languages(paths)) == expected)
    accuracy = np.mean(verifier.identify_clips(paths)["language"] == languages)
    figure = f"{accuracy:.1%} against {peer_accuracy:.1%}"
    report(f"{name}, {len(paths)} clips, against Whisper's detection", figure, "half its errors")


def measure_speed(names):
    """Alternate the models and the peer on each 5 s clip, by CPU time on one thread."""
    functions = {"Whisper small on CTranslate2 int8": load_ctranslate2_detector("small")}
    functions |= {name: load_pretrained(name).predict for name in names}
    paths = select_five_second_clips(read_speech_list("languages16"), 5)
    times = np.zeros((len(paths), len(functions)))
    with threadpool_limits(1):
        for (row, path), (column, function) in product(
            enumerate(paths), enumerate(functions.values())
        ):
            start = time.process_time()
            function([path])
            times[row, column] = time.process_time() - start
    means = times[1:].mean(axis=0)  # the first clip loads the weights
    for name, mean in zip(functions, means, strict=True):
        report(f"{name}, per 5 s clip", f"{mean:.2f} s, {means[0] / mean:.1f}x")


def main():
    sections = {
        "calibration": measure_calibration,
        "selection": measure_selection,
        "peer": measure_peer,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=[*sections, "speed"], help="default: all")
    parser.add_argument("--names", nargs="+", choices=ENCODERS, default=["base", "small"])
    parser.add_argument("--stride", type=int, default=1, help="use every n-th clip")
    arguments = parser.parse_args()
    requested = arguments.sections or [*sections, "speed"]
    speech = read_speech_list("other-sources")
    columns = speech.path[:: arguments.stride], speech.language[:: arguments.stride]
    with open_shared_cache() as memory:
        for name, section in product(arguments.names, sections):
            if section in requested:
                sections[section](name, load_pretrained(name, memory=memory), *columns)
    if "speed" in requested:
        measure_speed(arguments.names)


if __name__ == "__main__":
    main()
