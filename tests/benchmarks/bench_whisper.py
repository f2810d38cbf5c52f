"""Footprint, speed and accuracy of the `whisper` recipe, against Whisper's own language detection.

FISHERVOICE_CACHE names a directory that keeps the embeddings between runs.
"""

import argparse
import json
import subprocess
import venv
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits
lazy import ctranslate2
lazy import torch
lazy import transformers

from fishervoice import make_pipeline, make_verifier
from fishervoice.audio import load
from fishervoice.metrics import cavg
from fishervoice.neural._checkpoint import Checkpoint
from tests.benchmarks.measure import open_shared_cache, report, time_functions
from tests.corpora import get_folds, read_speech_list

# The peer's size, our size, the stride between the peer's clips, and the target error ratio.
COMPARISONS = [("tiny", "base", 4, 0.4), ("base", "small", 8, 0.4), ("small", "small", 4, 0.5)]
# CPU time, so that other load on the machine does not count.
FIRST_RESULT_SCRIPT = r"""
import json, pathlib, re, sys, time
import joblib, fishervoice
import_time = time.process_time()
joblib.load(sys.argv[1]).predict(sys.argv[2:])
peak_kib = re.search(r"VmHWM:\s*(\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(json.dumps([import_time, time.process_time(), int(peak_kib) * 1024 / 1e6]))
"""


def make_recipe(size, memory=None):
    model = make_pipeline("whisper", memory=memory)
    return model.set_params(embedding__checkpoint=f"openai/whisper-{size}")


def fit_on_few_clips(speech, precision):
    model = make_recipe("small").set_params(embedding__precision=precision)
    return model.fit(speech.path[1::49], speech.language[1::49])


def select_five_second_clips(speech, n_clips):
    indices = np.flatnonzero(abs(speech.seconds - 5) < 0.2)
    return speech.path[indices[np.linspace(0, len(indices) - 1, n_clips).astype(int)]]


def compute_peer_features(path, n_mel_bands=80):
    extractor = transformers.WhisperFeatureExtractor(n_mel_bands)
    return extractor(load(path, 16000), sampling_rate=16000, return_tensors="np").input_features


def load_transformers_detector(size, languages):
    """Return Whisper's detection among `languages`, as a function of paths, in our precision."""
    checkpoint = Checkpoint.resolve(f"openai/whisper-{size}")
    model = checkpoint.load_model("WhisperForConditionalGeneration")
    settings = json.loads(checkpoint.fetch_file("generation_config.json").read_bytes())
    tokens = [settings["lang_to_id"][f"<|{language}|>"] for language in languages]
    start_token = torch.tensor([[settings["decoder_start_token_id"]]])

    def detect_language(path):
        log_mel = compute_peer_features(path, model.config.num_mel_bins)
        features = torch.tensor(log_mel, dtype=model.dtype)
        with torch.inference_mode():
            logits = model(features, decoder_input_ids=start_token, use_cache=False).logits
        return languages[int(logits[0, 0, tokens].argmax())]

    return lambda paths: np.array([detect_language(path) for path in paths])


def load_ctranslate2_detector(size):
    """Return Whisper's detection in int8 on one thread, as a function of paths."""
    with TemporaryDirectory() as directory:
        converter = ctranslate2.converters.TransformersConverter(f"openai/whisper-{size}")
        converter.convert(directory, quantization="int8", force=True)
        model = ctranslate2.models.Whisper(directory, compute_type="int8", intra_threads=1)

    def detect_language(path):
        features = np.ascontiguousarray(compute_peer_features(path))
        return model.detect_language(ctranslate2.StorageView.from_array(features))[0][0][0]

    return lambda paths: [detect_language(path) for path in paths]


def measure_footprint(speech):
    """Install the core package into a new environment, and predict one clip there."""
    with TemporaryDirectory() as name:
        directory = Path(name)
        venv.create(directory, with_pip=True)
        python = directory / "bin" / "python"
        subprocess.run(
            [python, "-m", "pip", "install", "-q", Path(__file__).parents[2]], check=True
        )
        size = sum(path.stat().st_size for path in (directory / "lib").rglob("*") if path.is_file())
        report("installed size", f"{size / 1e6:.0f} MB", "500 MB")
        joblib.dump(fit_on_few_clips(speech, "float32"), directory / "model")
        command = [python, "-I", "-c", FIRST_RESULT_SCRIPT, directory / "model"]
        command += list(select_five_second_clips(speech, 1))
        runs = [json.loads(subprocess.check_output(command)) for _ in range(3)]
    import_time, total_time, peak_memory = np.min(runs, axis=0)
    report("peak memory for one clip", f"{peak_memory:.0f} MB", "700 MB")
    report(
        "new process to first result", f"{total_time:.2f} s (import: {import_time:.2f} s)", "2 s"
    )


def measure_speed(speech):
    paths = select_five_second_clips(speech, 6)
    peers = {
        "transformers": load_transformers_detector("small", np.unique(speech.language)),
        "CTranslate2 int8": load_ctranslate2_detector("small"),
    }
    precisions = sorted({"float32", Checkpoint.resolve("openai/whisper-small").precision})
    functions = peers | {name: fit_on_few_clips(speech, name).predict for name in precisions}
    times = time_functions(
        *(partial(function, paths) for function in functions.values()), repeats=1
    )
    clip_times = dict(zip(functions, np.divide(times, len(paths)), strict=True))
    for name in peers:
        report(f"{name}, per 5 s clip", f"{clip_times[name]:.2f} s")
    for name in precisions:
        speedup = min(clip_times[peer] for peer in peers) / clip_times[name]
        target = "10x" if name == "float32" else "20x"
        report(f"ours in {name}", f"{clip_times[name]:.2f} s, {speedup:.1f}x", target)


def cross_validate_clips(model, speech, clips_per_language=None):
    """Return whether each clip is classified correctly by the model of the other folds."""
    rng = np.random.default_rng(0)
    is_correct = np.empty(len(speech.path), bool)
    for train, test in get_folds(speech):
        masks = (train & (speech.language == language) for language in np.unique(speech.language))
        rows = np.concat([rng.permutation(np.flatnonzero(m))[:clips_per_language] for m in masks])
        fitted = clone(model).fit(speech.path[rows], speech.language[rows])
        is_correct[test] = fitted.predict(speech.path[test]) == speech.language[test]
    return is_correct


def format_accuracy(speech, is_correct):
    return f"{np.mean([is_correct[test].mean() for _, test in get_folds(speech)]):.1%}"


def measure_accuracy(speech):
    cross_corpus, rare = read_speech_list("cross-corpus"), read_speech_list("rare8")
    with open_shared_cache() as memory:
        results = {}
        for size, target in ("small", "95%"), ("base", ""):
            results[size] = cross_validate_clips(make_recipe(size, memory), speech)
            report(f"Whisper {size}, languages16", format_accuracy(speech, results[size]), target)
        model = make_recipe("small", memory).fit(speech.path, speech.language)
        accuracy = model.score(cross_corpus.path, cross_corpus.language)
        report("cross-corpus", f"{accuracy:.1%}", "98%")
        report("rare8", format_accuracy(rare, cross_validate_clips(model, rare)), "93%")
        for count in 5, 20, 80:
            figure = format_accuracy(speech, cross_validate_clips(model, speech, count))
            report(f"languages16, up to {count} clips a language", figure)
        costs = []
        for train, test in get_folds(speech):
            verifier = make_verifier("whisper", memory=memory)
            verifier.fit(speech.path[train], speech.language[train], groups=speech.speaker[train])
            llr = verifier.llr(speech.path[test])
            costs.append(cavg(speech.language[test], llr, verifier.classes_))
        report("verifier, Cavg on languages16", f"{np.mean(costs):.3f}", "0.02")

    for peer_size, size, stride, target in COMPARISONS:
        detect_languages = load_transformers_detector(peer_size, np.unique(speech.language))
        peer_accuracy = np.mean(
            detect_languages(speech.path[::stride]) == speech.language[::stride]
        )
        accuracy = results[size][::stride].mean()
        error_ratio = (1 - accuracy) / (1 - peer_accuracy)
        report(
            f"error ratio, ours with {size} against Whisper {peer_size}",
            f"{error_ratio:.2f}x ({accuracy:.1%} against {peer_accuracy:.1%})",
            f"{target}x",
        )


def main():
    sections = {
        "footprint": measure_footprint,
        "speed": measure_speed,
        "accuracy": measure_accuracy,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=sections, help="default: all")
    with threadpool_limits(1):
        for name in parser.parse_args().sections or sections:
            sections[name](read_speech_list("languages16"))


if __name__ == "__main__":
    main()
