"""The clips behind the pretrained models: their partition, crops and embeddings."""

import argparse
import csv
from collections import Counter
from functools import cache
from itertools import batched
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
from pretrained_augmentation import SAMPLE_RATE, augment
from sklearn.utils import Bunch
from tqdm import tqdm

from fishervoice import VoiceActivityDetector
from fishervoice.audio import load, sum_durations
from fishervoice.neural import Checkpoint
from fishervoice.pretrained import ENCODERS

CROP_DURATION = 4  # seconds, on average
EXCERPT_DURATIONS = 0.25, 2.5
FIRST_TRAINING_FOLD = 2  # the speakers of earlier folds are left for tests
ANCHOR_CLIPS = 8  # of each language
RARE_CLIPS = 64
BATCH_SIZE = 32
TEST_LISTS = "other-sources", "calls", "english-accents"


class Row(NamedTuple):
    path: str
    language: str
    speaker: str
    fold: int


def parse_arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("name", choices=ENCODERS)
    parser.add_argument("cache_directory", type=Path, help="keeps the embeddings between runs")
    return vars(parser.parse_args()).values()


def resolve_checkpoint(name):
    return Checkpoint.resolve(*ENCODERS[name][:2], precision="float32")


def read_table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def interleave_languages(rows):
    """Order `rows` so that any prefix has about equally many of each language."""
    counts = Counter()

    def get_rank(row):
        counts[row.language] += 1
        return counts[row.language]

    return sorted(rows, key=get_rank)


def partition_clips(data_directory):
    """Return the rows of each part. No known speaker of a test is in any other part."""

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
    development = [
        row
        for row in read_rows("languages16") + read_rows("rare8")
        if row.language in languages
        and row.speaker not in test_speakers
        and row.fold >= FIRST_TRAINING_FOLD
    ]
    additional = [row for row in common_voice if row.speaker not in test_speakers]
    anchors = interleave_languages(fleurs + additional)
    seen_speakers = {row.speaker for row in common_voice}
    rare = interleave_languages(
        [row for row in read_rows("rare8") if row.speaker not in seen_speakers]
    )
    development_languages = {row.language for row in development}
    return {
        "fleurs": fleurs,
        "additional": additional,
        "accented": [row for row in accented if not crc32(row.speaker.encode()) % 2],
        "development": development,
        "anchors": anchors[: ANCHOR_CLIPS * len({row.language for row in anchors})],
        "recent": interleave_languages(read_rows("common-voice24")),
        "rare": [row for row in rare if row.fold == 1][:RARE_CLIPS],
        "rare-test": [row for row in rare if row.fold == 0][:RARE_CLIPS],
        "test": [row for row in test if row.language not in development_languages],
        **{name: read_rows(name) for name in TEST_LISTS},
    }


@cache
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


def cut_waveform(samples, cut, clip_index, sounds):
    """Return the part of a clip that `cut` names, or None. Every second part is augmented.

    `cut` is "whole", "excerpt" for a short one, or the index of one of the consecutive crops.
    """
    if cut == "whole":
        return samples
    regions = VoiceActivityDetector().detect_speech(samples, SAMPLE_RATE)
    if not len(regions):
        return None
    start, end = regions.flat[[0, -1]]
    speech = samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
    if cut == "excerpt":
        rng = np.random.default_rng([clip_index, crc32(cut.encode())])
        length = round(SAMPLE_RATE * np.exp(rng.uniform(*np.log(EXCERPT_DURATIONS))))
        excerpt = speech[rng.integers(max(len(speech) - length, 0) + 1) :][:length]
        return augment(excerpt, rng, sounds) if rng.random() < 0.5 else excerpt
    crops = np.array_split(speech, max(round((end - start) / CROP_DURATION), 1))
    if cut >= len(crops):
        return None
    rng = np.random.default_rng([clip_index, cut])
    return augment(crops[cut], rng, sounds) if (clip_index + cut) % 2 else crops[cut]


def embed_batch(embed, data_directory, indexed_rows, cut):
    """Return the `vectors`, speech `durations` and `clip_indices` of the clips with speech."""
    sounds, clips, indices = load_training_sounds(data_directory), [], []
    for index, row in indexed_rows:
        samples = load(data_directory / "speech" / row.path, SAMPLE_RATE)
        if (samples := cut_waveform(samples, cut, index, sounds)) is None:
            continue
        if len(regions := VoiceActivityDetector().detect_speech(samples, SAMPLE_RATE)):
            clips.append((samples, SAMPLE_RATE, regions))
            indices.append(index)
    return {
        "vectors": embed(clips) if clips else [],
        "durations": [sum_durations(regions) for _, _, regions in clips],
        "clip_indices": indices,
    }


def embed_part(embed, data_directory, cache_directory, indexed_rows, cuts):
    """Return the columns of `embed_batch` and `languages`, for each of the rows' `cuts`.

    Each batch is kept in `cache_directory`, so that an interrupted run resumes.
    """
    cache_directory.mkdir(parents=True, exist_ok=True)
    batches = []
    for cut in cuts:
        for batch in tqdm(list(batched(indexed_rows, BATCH_SIZE, strict=False)), f"cut {cut}"):
            path = cache_directory / f"{cut}-{crc32(repr(batch).encode()):08x}.npz"
            if not path.exists():
                np.savez(
                    path.with_suffix(".part.npz"), **embed_batch(embed, data_directory, batch, cut)
                )
                path.with_suffix(".part.npz").replace(path)
            with np.load(path) as arrays:
                batches += [dict(arrays)] if len(arrays["durations"]) else []
    part = Bunch(**{key: np.concat([batch[key] for batch in batches]) for key in batches[0]})
    languages = {index: row.language for index, row in indexed_rows}
    part.languages = np.array([languages[index] for index in part.clip_indices])
    return part
