"""The recordings that `train_vad.py` trains on, and their frame labels."""

import csv

import numpy as np
from scipy import ndimage, signal
from sklearn.utils import Bunch
from vad_sounds import SAMPLE_RATE, make_calls, make_music, synthesize_pseudowords

from fishervoice.audio import load
from fishervoice.vad._features import HOP_LENGTH


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [Bunch(**row | {"path": path.parent / row["path"]}) for row in rows]


def select_speech(data_directory):
    """Return the training paths of each corpus, without the benchmarks' test clips."""
    lists = {path.stem: read_rows(path) for path in (data_directory / "speech").glob("*.tsv")}
    test_languages = {row.language for row in lists["cross-corpus"]}
    test_speakers = {row.speaker for row in lists["languages16"] + lists["common-voice43"]}
    learners = sorted({row.speaker for row in lists["accented"]})[::2]
    return {
        "fleurs": [row.path for row in lists["fleurs102"] if row.language not in test_languages],
        "common-voice": [row.path for row in lists["rare8"] if row.speaker not in test_speakers],
        "voxforge": [row.path for row in lists["speakers"] if row.part == "train"],
        "speechocean": [row.path for row in lists["accented"] if row.speaker in learners],
    }


def load_corpus(data_directory):
    """Return the waveforms of each source of speech, music and noise."""
    rng = np.random.default_rng(0)
    paths = select_speech(data_directory)
    for row in read_rows(data_directory / "sounds" / "sounds.tsv"):
        if row.part == "train":
            paths.setdefault(row.path.relative_to(data_directory).parts[1], []).append(row.path)
    corpus = {name: [load(path, SAMPLE_RATE) for path in paths[name]] for name in paths}
    corpus["espeak"] = [synthesize_pseudowords(rng) for _ in range(200)]
    return corpus | generate_sounds(rng)


def generate_sounds(rng):
    """Return the generated sounds that are too slow to make for each mixture."""
    generators = {"generated-music": (make_music, 1500), "generated-calls": (make_calls, 400)}
    return {
        name: [generate(rng, 5 * SAMPLE_RATE).astype(np.float32) for _ in range(count)]
        for name, (generate, count) in generators.items()
    }


def label_frames(samples):
    """Label a clean utterance from its energy: 1 is speech, 0 a pause and NaN undecided."""
    band = signal.sosfilt(signal.butter(2, 200, "high", fs=SAMPLE_RATE, output="sos"), samples)
    frames = band[: len(band) // HOP_LENGTH * HOP_LENGTH].reshape(-1, HOP_LENGTH)
    levels = 10 * np.log10(frames.var(axis=1) + 1e-14)
    peak = np.quantile(levels, 0.97)
    floor = np.quantile(levels[levels > peak - 70], 0.1)
    is_active = levels > np.clip(floor + 9, peak - 35, peak - 15)
    # A click or a breath has no 100 ms of high energy: speech extends from vowels.
    is_vowel = ndimage.binary_opening(levels > max(peak - 20, min(floor + 12, peak - 12)), [1] * 4)
    is_speech = is_active & ndimage.maximum_filter1d(is_vowel, 21)
    is_speech = ndimage.minimum_filter1d(ndimage.maximum_filter1d(is_speech, 15), 7)
    is_undecided = ndimage.maximum_filter1d(is_speech, 5) | is_active
    return np.where(is_speech, 1, np.where(is_undecided, np.nan, 0)).astype(np.float32)
