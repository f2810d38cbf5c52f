"""Accuracy of `phone-svm`, and the HMM recogniser's speed and phone error rate."""

import shutil
from copy import deepcopy
from functools import partial
from importlib.util import find_spec

import numpy as np

from examples.train_phone_recogniser import train_and_test
from fishervoice import PocketsphinxTokenizer, make_pipeline
from fishervoice.audio import load
from tests.benchmarks.measure import open_shared_cache, report, report_accuracy, time_functions
from tests.corpora import DATA, read_speech_list


def measure_accuracy(published, memory):
    """Report the recipe's accuracy, and return its tokenizer."""
    name, target = ("`phone-svm`, published", "") if published else ("`phone-svm`", "30%")
    model = make_pipeline("phone-svm", published=published, memory=memory)
    report_accuracy(model, name, (target, ""))
    return model["tokenizer"]


def measure_phones():
    """Report the error rates, and return the last recogniser."""
    for language in "de", "it", "pl", "es":
        recogniser, errors = train_and_test(DATA / "speech" / "common-voice" / language)
        report(f"phone error rate, {language}, trained on about 80 clips", f"{errors:.1%}")
    return recogniser


def measure_speed(speech, tokenizers):
    clips = [(load(path, 16000), 16000) for path in speech.path[::50]]
    stages = [PocketsphinxTokenizer().fit(clips), *tokenizers.values()]
    seconds = time_functions(*(partial(stage.transform, clips) for stage in stages), repeats=2)
    peer, *rates = speech.seconds[::50].sum() / np.array(seconds)
    for name, rate in zip(tokenizers, rates, strict=True):
        figure = f"{rate / peer:.0f}x ({rate:.0f}x real time against {peer:.0f}x)"
        report(f"decoding 16 kHz samples, {name} against pocketsphinx", figure, "20x")


def main():
    speech = read_speech_list("languages16")
    with open_shared_cache() as memory:
        tokenizers = {
            "discovered units": measure_accuracy(None, memory),
            "published units": measure_accuracy(True, memory),
        }
    # A copy has no cache, so decoding is really timed.
    tokenizers = deepcopy(tokenizers)
    if shutil.which("espeak-ng"):
        tokenizers["Spanish phones"] = measure_phones()
    else:
        print("Phone error rates skipped: espeak-ng is not installed.")
    if find_spec("pocketsphinx"):
        measure_speed(speech, tokenizers)
    else:
        print("Speed skipped: the phones extra is not installed.")


if __name__ == "__main__":
    main()
