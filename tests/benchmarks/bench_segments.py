"""Segments of recordings that change language, and live decisions on a telephone line.

The argument is a recipe, by default `whisper`. It trains on four folds of languages16; the
recordings are joined from the clips of the fifth, without added pauses.
"""

import io
import sys

import numpy as np
import soundfile
from sklearn.metrics import confusion_matrix

from fishervoice import make_verifier
from fishervoice.audio import HOP_DURATION, compute_hop_energies, load, simulate_telephone
from fishervoice.features._gate import select_loud_frames
from tests.benchmarks.measure import open_shared_cache, report, time_call
from tests.corpora import get_folds, read_speech_list

RATE = 16000
ROUTED_LANGUAGES = ["es", "ca", "eu", "en"]


def join_turns(speech, test, turns, rng):
    """Join `turns` of (language, seconds); return samples, and each 10 ms's language or ""."""
    parts, truth = [], []
    for language, seconds in turns:
        paths = rng.permutation(speech.path[test & (speech.language == language)])
        clips = [load(path, RATE) for path in paths[: int(seconds)]]
        length = 0
        while length < seconds:
            samples = clips[len(parts) % len(clips)]
            mask = select_loud_frames(compute_hop_energies(samples, RATE))
            parts.append(samples[: len(mask) * round(HOP_DURATION * RATE)])
            truth.append(np.where(mask, language, ""))
            length += len(mask) * HOP_DURATION
    return np.concatenate(parts), np.concatenate(truth)


def label_frames(segments, length):
    labels = np.full(length, "", object)
    for start, end, language, _ in segments:
        labels[round(start / HOP_DURATION) : round(end / HOP_DURATION)] = language
    return labels


def measure_segments(verifier, speech, test):
    rng = np.random.default_rng(0)
    languages = np.concatenate([rng.permutation(verifier.classes_) for _ in range(3)])
    samples, truth = join_turns(speech, test, [(language, 15) for language in languages], rng)
    seconds, segments = time_call(lambda: verifier.segment((samples, RATE)))
    accuracy = (label_frames(segments, len(truth)) == truth)[truth != ""].mean()
    speed = len(truth) * HOP_DURATION / seconds
    figure = f"{accuracy:.1%} of speech correct, at {speed:.0f}x real time"
    report("48 turns of 15 s or a little more, in 16 languages", figure, "90%")

    samples, truth = join_turns(speech, test, [("en", 180), ("de", 2400)], rng)
    is_correct = label_frames(verifier.segment((samples, RATE)), len(truth)) == truth
    figure = (
        f"the whole is {verifier.predict([(samples, RATE)])[0]}; correct for "
        f"{is_correct[truth == 'en'].mean():.0%} of the English, "
        f"{is_correct[truth == 'de'].mean():.0%} of the German"
    )
    report("3 minutes of English, then 40 of German", figure)


def predict_call(verifier, path):
    """Return the stream's prediction after 1, 2 and 4 s of speech, or at the end of the clip."""
    samples = simulate_telephone(load(path, 8000), 8000)
    line = io.BytesIO()
    soundfile.write(line, samples / 2, 8000, "ULAW", format="RAW")
    speech_durations = (
        select_loud_frames(compute_hop_energies(samples, 8000)).cumsum() * HOP_DURATION
    )
    stream, sent, predictions = verifier.stream(encoding="mulaw"), 0, []
    for end in speech_durations.searchsorted([1, 2, 4]) * 80:
        predictions.append(stream.push(line.getvalue()[sent:end]).predict() or "none")
        sent = end
    return predictions


def measure_calls(recipe, speech, memory):
    is_routed, truth, predictions = np.isin(speech.language, ROUTED_LANGUAGES), [], []
    for train, test in get_folds(speech):
        verifier = make_verifier(recipe, memory=memory)
        if recipe == "whisper":
            verifier.set_params(estimator__embedding__analysis_rate=8000)
        train, test = train & is_routed, test & is_routed
        verifier.fit(speech.path[train], speech.language[train], speech.speaker[train])
        truth += list(speech.language[test])
        predictions += [predict_call(verifier, path) for path in speech.path[test]]
    for seconds, column in zip((1, 2, 4), np.array(predictions).T, strict=True):
        table = confusion_matrix(truth, column, labels=ROUTED_LANGUAGES).tolist()
        report(
            f"calls, after {seconds} s",
            f"{np.mean(column == truth):.1%}; {ROUTED_LANGUAGES}: {table}",
        )


def main(recipe="whisper"):
    speech = read_speech_list("languages16")
    train, test = get_folds(speech)[0]
    with open_shared_cache() as memory:
        verifier = make_verifier(recipe, memory=memory)
        verifier.fit(speech.path[train], speech.language[train], speech.speaker[train])
        measure_segments(verifier, speech, test)
        measure_calls(recipe, speech, memory)


if __name__ == "__main__":
    main(*sys.argv[1:])
