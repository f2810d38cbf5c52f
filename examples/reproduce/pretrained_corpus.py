"""The clips behind the pretrained models: their partition, training crops and embeddings."""

import csv
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

import numpy as np
from pretrained_augmentation import SAMPLE_RATE, augment
from sklearn.utils import Bunch
from tqdm import tqdm

from fishervoice import NoSpeechError, VoiceActivityDetector
from fishervoice.audio import load, sum_durations

CROP_DURATION = 4  # seconds, on average
FIRST_TRAINING_FOLD = 2  # the speakers of earlier folds are left for tests


class Row(NamedTuple):
    path: str
    language: str
    speaker: str
    fold: int


def read_table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def partition_clips(data_directory):
    """Return the rows of each part. No speaker of a test is in any other part."""

    def read_rows(name):
        rows = read_table(data_directory / "speech" / f"{name}.tsv")
        return [
            Row(row["path"], row["language"], row.get("speaker", ""), int(row.get("fold", 0)))
            for row in rows
        ]

    fleurs, common_voice, accented = map(read_rows, ["fleurs102", "common-voice43", "accented"])
    languages = {row.language for row in fleurs}
    test = [row for row in common_voice if row.language in languages]
    test_speakers = {row.speaker for row in test}
    additional = [row for row in common_voice if row.speaker not in test_speakers]
    development = [
        row
        for row in read_rows("languages16") + read_rows("rare8")
        if row.language in languages
        and row.speaker not in test_speakers
        and row.fold >= FIRST_TRAINING_FOLD
    ]
    return {
        "fleurs": fleurs,
        "additional": additional,
        "accented": [row for row in accented if not crc32(row.speaker.encode()) % 2],
        "development": development,
        "test": test,
    }


def load_training_sounds(data_directory):
    """Return the waveforms of the training part: a list of music and a list of noises."""
    rows = read_table(data_directory / "sounds" / "sounds.tsv")
    paths = [row["path"] for row in rows if row["part"] == "train"]
    return [
        [
            load(data_directory / "sounds" / path, SAMPLE_RATE)
            for path in paths
            if path.startswith(kind)
        ]
        for kind in ("music", "noise")
    ]


def make_crops(samples, clip_index, sounds, max_crops):
    """Yield consecutive crops of the speech, of which every second one is augmented."""
    regions = VoiceActivityDetector().detect_speech(samples, SAMPLE_RATE)
    if not len(regions):
        return
    start, end = regions.flat[[0, -1]]
    speech = samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
    crops = np.array_split(speech, max(round((end - start) / CROP_DURATION), 1))
    for crop_index, crop in enumerate(crops[:max_crops]):
        rng = np.random.default_rng([clip_index, crop_index])
        yield augment(crop, rng, sounds) if (clip_index + crop_index) % 2 else crop


def embed_clips(embedding, data_directory, max_crops):
    """Return each part's `vectors`, `languages`, speech `durations` and `clip_indices`."""
    sounds, detector, parts = load_training_sounds(data_directory), VoiceActivityDetector(), {}
    for part, rows in partition_clips(data_directory).items():
        results = []
        for index, row in enumerate(tqdm(rows, part)):
            waveforms = [load(data_directory / "speech" / row.path, SAMPLE_RATE)]
            if part == "fleurs":
                waveforms = make_crops(waveforms[0], index, sounds, max_crops)
            for samples in waveforms:
                regions = detector.detect_speech(samples, SAMPLE_RATE)
                with suppress(NoSpeechError):
                    vector = embedding.transform_waveform(samples, SAMPLE_RATE, regions)
                    results.append((vector, row.language, sum_durations(regions), index))
        columns = map(np.array, zip(*results, strict=True))
        keys = "vectors", "languages", "durations", "clip_indices"
        parts[part] = Bunch(**dict(zip(keys, columns, strict=True)))
    return parts
