"""Peak memory and time on large inputs, and what a second core gives."""

import multiprocessing
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from fishervoice import make_pipeline, make_verifier
from fishervoice.audio import load
from tests.benchmarks.measure import report, time_call, time_functions
from tests.corpora import read_speech_list


def _run_measured(function):
    with threadpool_limits(1):
        seconds = function()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def run_in_new_process(function):
    """Return the result of `function` on one thread, and its process's peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run_measured, function).result()


def time_fit_and_predict(paths, languages):
    model = make_pipeline()
    return time_call(partial(model.fit, paths, languages))[0], time_call(
        partial(model.predict, paths)
    )[0]


def time_predict(model, paths):
    return time_call(partial(model.predict, paths))[0]


def measure_many_files(wav_paths, languages, directory):
    """Measure on hard links to 30 s files; without a cache, each link is decoded on its own."""
    originals = []
    for language in np.unique(languages):
        speech = np.concatenate(
            [soundfile.read(path)[0] for path in wav_paths[languages == language]]
        )
        for start in range(0, len(speech) - 480_000, 480_000):
            originals.append((directory / f"{language}-{start}.wav", language))
            soundfile.write(originals[-1][0], speech[start : start + 480_000], 16000)
    paths, labels = [directory / f"link-{index}.wav" for index in range(6000)], []
    for index, path in enumerate(paths):
        original, language = originals[index % len(originals)]
        os.link(original, path)
        labels.append(language)
    times = []
    for hours in 5, 50:
        function = partial(time_fit_and_predict, paths[: 120 * hours], labels[: 120 * hours])
        (fit, test), peak = run_in_new_process(function)
        figure = f"{fit:.1f} s and {test:.1f} s, {peak:.2f} GB"
        report(f"`fit` and `predict` on {hours} hours of 30 s files", figure, "under 1.5 GB")
        times.append((fit, test))
    growth = "{:.1f}x and {:.1f}x".format(*np.divide(times[1], times[0]))
    report("Their time at 10x the data", growth, "at most 11x")


def measure_long_file(model, wav_paths, directory):
    minute = np.concatenate([load(path, 48000) for path in wav_paths[:20]])[: 60 * 48000].clip(
        -1, 1
    )
    stereo = (32767 * np.column_stack([minute, minute / 2])).astype(np.int16)
    with soundfile.SoundFile(directory / "long.wav", "w", 48000, 2) as file:
        for _ in range(180):
            file.write(stereo)
    seconds, peak = run_in_new_process(partial(time_predict, model, [directory / "long.wav"]))
    (directory / "long.wav").unlink()
    figure = f"{seconds:.1f} s, {peak:.2f} GB"
    report("`predict` on one 3-hour 48 kHz stereo file", figure, "under 1 GB")


def time_identify_clips(verifier, path):
    seconds, table = time_call(partial(verifier.identify_clips, [path]))
    assert not table["error"][0]
    return seconds


def measure_identification(verifier, wav_paths, directory, hours=10):
    minute = np.concatenate([load(path, 16000) for path in wav_paths[:20]])[: 60 * 16000]
    with soundfile.SoundFile(path := directory / "long.wav", "w", 16000, 1) as file:
        for _ in range(60 * hours):
            file.write(minute.clip(-1, 1))
    _, short_peak = run_in_new_process(partial(time_identify_clips, verifier, wav_paths[0]))
    seconds, peak = run_in_new_process(partial(time_identify_clips, verifier, path))
    path.unlink()
    figure = f"{seconds:.1f} s, {peak - short_peak:.3f} GB more than a short clip"
    report(f"`identify_clips` on one {hours}-hour file", figure, "under 0.2 GB more")


def measure_two_cores(kind, paths, languages):
    """Compare best times, so joblib's processes have started already."""
    models = [make_pipeline(n_jobs=n_jobs) for n_jobs in (1, 2)]
    searches = [
        GridSearchCV(model, {"subspace__e2": [1.0]}, cv=2, refit=False, n_jobs=n_jobs)
        for model, n_jobs in zip(models, (1, 2), strict=True)
    ]
    half = paths[::2], languages[::2]
    for description, functions in {
        "`fit`": [partial(model.fit, *half) for model in models],
        "`predict`": [partial(model.predict, paths) for model in models],
        "inside `GridSearchCV(n_jobs=2)`": [partial(search.fit, *half) for search in searches],
    }.items():
        one, two = time_functions(*functions, repeats=2)
        report(f"`n_jobs=2` on {kind} clips, {description}", f"{one / two:.2f}x", "1.7x")


def main():
    speech = read_speech_list("languages16")
    with TemporaryDirectory() as name:
        directory = Path(name)
        wav_paths = np.array([directory / f"{index}.wav" for index in range(len(speech.path))])
        for path, wav_path in zip(speech.path, wav_paths, strict=True):
            soundfile.write(wav_path, load(path, 16000).clip(-1, 1), 16000)
        # Memory first: a new process's peak starts from its parent's.
        verifier = make_verifier().fit(wav_paths[::16], speech.language[::16])
        measure_identification(verifier, wav_paths, directory)
        measure_long_file(
            make_pipeline().fit(wav_paths[::16], speech.language[::16]), wav_paths, directory
        )
        measure_many_files(wav_paths, speech.language, directory)
        measure_two_cores("MP3", speech.path, speech.language)
        measure_two_cores("WAV", wav_paths, speech.language)


if __name__ == "__main__":
    main()
