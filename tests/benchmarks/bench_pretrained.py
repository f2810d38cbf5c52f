"""Calibration, open sets and speed of `load_pretrained`, beside Whisper's own detection.

examples/reproduce/train_pretrained.py prints the accuracy on each test list. FISHERVOICE_CACHE
names a directory that keeps the embeddings between runs.
"""

import argparse
import time
from functools import partial
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from fishervoice import VoiceActivityDetector, get_language_table, load_pretrained
from fishervoice.audio import extract_regions, load
from fishervoice.pretrained import ENCODERS
from tests.benchmarks.bench_whisper import load_ctranslate2_detector, select_five_second_clips
from tests.benchmarks.measure import open_shared_cache, report, time_functions
from tests.corpora import read_speech_list

SAMPLE_RATE = 16000
BATCH_SIZE, BATCH_COUNT = 8, 4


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
    """Alternate the models and the peer on batches of 5 s clips, by CPU time on one thread."""
    detect_languages = load_ctranslate2_detector("small")
    # The peer pads every clip to 30 s, so one clip of a batch gives its time.
    functions = {"Whisper small on CTranslate2 int8": (detect_languages, 1)}
    for name in names:
        fast, exact = load_pretrained(name), load_pretrained(name)
        exact.estimators_["estimator"]["embedding"].shortcuts_ = {}
        functions[name] = fast.predict, BATCH_SIZE
        functions[f"{name}, one clip a call"] = partial(predict_singly, fast), BATCH_SIZE
        functions[f"{name}, without shortcuts"] = exact.predict, BATCH_SIZE
    paths = select_five_second_clips(read_speech_list("languages16"), BATCH_SIZE * BATCH_COUNT)
    times = dict.fromkeys(functions, 0.0)
    with threadpool_limits(1):
        for function, _ in functions.values():
            function(paths[:1])  # loads the weights
        for batch, name in product(paths.reshape(-1, BATCH_SIZE), functions):
            (function, count), start = functions[name], time.process_time()
            function(batch[:count])
            times[name] += (time.process_time() - start) / count / BATCH_COUNT
    for name, mean in times.items():
        report(f"{name}, per 5 s clip", f"{mean:.2f} s, {next(iter(times.values())) / mean:.1f}x")


def predict_singly(verifier, paths):
    return [verifier.predict([path]) for path in paths]


def measure_jobs(names):
    """Compare two workers with one thread, by wall-clock time."""
    paths = select_five_second_clips(read_speech_list("languages16"), 32)
    for name in names:
        verifiers = [load_pretrained(name, n_jobs=n_jobs) for n_jobs in (1, 2)]
        one, two = time_functions(*(partial(item.predict, paths) for item in verifiers), repeats=2)
        report(f"{name}, n_jobs=2", f"{one / two:.2f}x", "1.8x")


def main():
    sections = {
        "calibration": measure_calibration,
        "selection": measure_selection,
        "peer": measure_peer,
    }
    timings = {"speed": measure_speed, "jobs": measure_jobs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=[*sections, *timings], help="default: all")
    parser.add_argument("--names", nargs="+", choices=ENCODERS, default=["base", "small"])
    parser.add_argument("--stride", type=int, default=1, help="use every n-th clip")
    arguments = parser.parse_args()
    requested = arguments.sections or [*sections, *timings]
    speech = read_speech_list("other-sources")
    columns = speech.path[:: arguments.stride], speech.language[:: arguments.stride]
    with open_shared_cache() as memory:
        for name, section in product(arguments.names, sections):
            if section in requested:
                sections[section](name, load_pretrained(name, memory=memory), *columns)
    for section in requested:
        if section in timings:
            timings[section](arguments.names)


if __name__ == "__main__":
    main()
