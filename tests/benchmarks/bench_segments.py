"""Segments of recordings that change language, and of recordings that do not.

The arguments are a pretrained model, by default `base`, and n, to use every n-th source. A source
is six sentences in one language, from lists that no pretrained model is trained on. With a recipe
in place of the model, it trains on four folds of languages16, and the sources are from the fifth.
"""

import sys
from itertools import batched, chain
from typing import NamedTuple

import numpy as np

from fishervoice import VoiceActivityDetector, load_pretrained, make_verifier
from fishervoice.audio import load
from tests.benchmarks.measure import open_shared_cache, report
from tests.corpora import get_folds, read_speech_list

RATE = 16000
FRAME_LENGTH = 800  # a multiple of the detector's step, so recordings share cached windows
DETECTOR_MARGIN = 2  # frames
SENTENCE_COUNT = 6
# The others' speakers may recur in the Common Voice clips that the models are trained on.
HELD_OUT_LANGUAGES = ["ar", "as", "en", "ky", "lg", "or", "sl"]


class Sentence(NamedTuple):
    """Speech without a margin, in `frames`, and each frame's language, or "" in a pause."""

    language: str
    frames: np.ndarray
    labels: np.ndarray


def list_test_sources():
    """Return a language and its paths for each speaker of other-sources and each other list."""
    other, common_voice = map(read_speech_list, ["other-sources", "common-voice43"])
    accents, calls = map(read_speech_list, ["english-accents", "calls"])
    speakers = [other.speaker == speaker for speaker in np.unique(other.speaker)]
    return [
        *((other.language[rows][0], other.path[rows]) for rows in speakers),
        *((name, common_voice.path[common_voice.language == name]) for name in HELD_OUT_LANGUAGES),
        ("en", accents.path),
        ("en", calls.path[calls.kind == "turn"]),
    ]


def load_sentence(path, language):
    samples = load(path, RATE)
    frames = samples[: len(samples) // FRAME_LENGTH * FRAME_LENGTH].reshape(-1, FRAME_LENGTH)
    regions = VoiceActivityDetector().detect_speech(samples, RATE)
    labels = label_frames([(*region, language, 1) for region in regions], len(frames))
    first, last = np.flatnonzero(labels != "")[[0, -1]]
    rows = slice(first + DETECTOR_MARGIN, last + 1 - DETECTOR_MARGIN)
    return Sentence(language, frames[rows], labels[rows])


def join_sentences(sentences, pause):
    """Return a clip with `pause` seconds after each sentence, and each frame's language."""
    length = round(pause * RATE / FRAME_LENGTH)
    frames = [np.pad(sentence.frames, ((0, length), (0, 0))) for sentence in sentences]
    labels = [[*sentence.labels, *[""] * length] for sentence in sentences]
    return (np.concatenate(frames).ravel(), RATE), np.concatenate(labels)


def label_frames(segments, length, field=2):
    """Return a field of the segment that covers each frame, or ""."""
    values = np.full(length, "", object)
    for segment in segments:
        start, end = (round(time * RATE / FRAME_LENGTH) for time in segment[:2])
        values[start:end] = segment[field]
    return values


def pair_sources(sources):
    """Pair the sources at random, in different languages, using each at most once."""
    remaining = [sources[index] for index in np.random.default_rng(0).permutation(len(sources))]
    while remaining:
        first = remaining.pop()
        for index, second in enumerate(remaining):
            if second[0].language != first[0].language:
                yield first, remaining.pop(index)
                break


def measure_dialogues(verifier, sources, turn_length, pause, *, has_candidates=False):
    """Return the accuracy over speech time, and that where the confidence is above 0.9."""
    is_correct, is_confident = [], []
    for pair in pair_sources(sources):
        turns = zip(*(batched(source, turn_length, strict=False) for source in pair), strict=False)
        clip, truth = join_sentences(list(chain(*chain(*turns))), pause)
        candidates = [source[0].language for source in pair] if has_candidates else None
        segments = verifier.segment(clip, candidates=candidates)
        confident = [segment for segment in segments if segment.confidence > 0.9]
        is_correct += list((label_frames(segments, len(truth)) == truth)[truth != ""])
        is_confident += list((label_frames(confident, len(truth)) != "")[truth != ""])
    return np.mean(is_correct), np.mean(is_correct, where=is_confident)


def report_dialogues(verifier, sources):
    for description, turn_length, pause, targets in [
        ("alternating sentences, 0.5 s pauses", 1, 0.5, ("88%", "95%")),
        ("alternating sentences, no pauses", 1, 0, ("", "")),
        ("turns of three sentences", 3, 0.5, ("94%", "")),
    ]:
        for has_candidates, target in zip((False, True), targets, strict=True):
            accuracy, confident_accuracy = measure_dialogues(
                verifier, sources, turn_length, pause, has_candidates=has_candidates
            )
            name = description + ", two candidates" * has_candidates
            report(f"{name}: speech time correct", f"{accuracy:.1%}", target)
            report(
                f"{name}: the same, at a confidence above 0.9", f"{confident_accuracy:.1%}", "90%"
            )


def report_monologues(verifier, sources):
    """Report how `segment` splits one language, and how well the three methods agree."""
    is_other, is_correct, probabilities = [], [], []
    for source in sources:
        clip, truth = join_sentences(source, 0.5)
        segments = verifier.segment(clip)
        labels, confidences = (label_frames(segments, len(truth), field) for field in (2, 3))
        main_language = max(set(labels) - {""}, key=list(labels).count)
        is_other += list(labels[labels != ""] != main_language)
        is_correct.append(main_language == source[0].language)
        streamed = verifier.stream(RATE).push(clip[0]).predict_proba().max()
        identified = verifier.identify_clips([clip])["probability"][0]
        probabilities.append([confidences[labels == main_language].mean(), streamed, identified])
    report("one language: time given to others", f"{np.mean(is_other):.1%}", "under 1%")
    report("one language: the main language is correct", f"{sum(is_correct)} of {len(sources)}")
    columns = np.transpose(probabilities)
    for name, column in zip(["segment", "stream", "identify_clips"], columns, strict=True):
        report(f"one language: mean probability from `{name}`", f"{column.mean():.3f}")
    spread = np.ptp(columns, axis=0)
    report("one language: mean range of those three", f"{spread.mean():.3f}", "0.05")
    report("one language: recordings with a range within 0.05", f"{np.mean(spread <= 0.05):.0%}")


def main(name="base", step=1):
    with open_shared_cache() as memory:
        if name in ("base", "small", "large"):
            verifier, listed = load_pretrained(name, memory=memory), list_test_sources()
        else:
            speech = read_speech_list("languages16")
            train, test = get_folds(speech)[0]
            verifier = make_verifier(name, memory=memory)
            verifier.fit(speech.path[train], speech.language[train], speech.speaker[train])
            listed = [
                (language, paths)
                for language in verifier.classes_
                for paths in np.array_split(speech.path[test & (speech.language == language)], 2)
            ]
        sources = [
            [load_sentence(path, language) for path in paths[:SENTENCE_COUNT]]
            for language, paths in listed[:: int(step)]
        ]
        report_dialogues(verifier, sources)
        report_monologues(verifier, sources)


if __name__ == "__main__":
    main(*sys.argv[1:])
