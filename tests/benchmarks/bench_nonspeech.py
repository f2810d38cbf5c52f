"""Verification and segmentation of recordings that hold tones, music and noise.

The arguments are recipes, by default `dot-scoring` and `whisper` (with Whisper base). A verifier of
six languages trains on four folds of languages16 and is tested on the fifth, with the `test` part
of the sounds.
"""

import sys
from itertools import cycle

import numpy as np

from fishervoice import make_verifier
from fishervoice.audio import HOP_DURATION, compute_hop_energies, estimate_loud_energy, load
from tests.benchmarks.bench_vad import load_test_sounds, split_clips
from tests.benchmarks.measure import open_shared_cache, report
from tests.corpora import get_folds, read_speech_list

SAMPLE_RATE = 16_000
HOP_LENGTH = round(HOP_DURATION * SAMPLE_RATE)
LANGUAGES = ["ca", "de", "en", "es", "eu", "fr"]
UNKNOWN_LABEL = "other"


def make_tone(duration, *frequencies):
    times = np.arange(round(duration * SAMPLE_RATE)) / SAMPLE_RATE
    return sum(np.sin(2 * np.pi * frequency * times) for frequency in frequencies)


def make_prefixes(music, rng):
    """Return, by name, the sounds that precede speech, and their level over the speech in dB."""
    ring = np.r_[make_tone(2, 440, 480), np.zeros(4 * SAMPLE_RATE)]
    return {
        "a 0.5 s beep, then speech": ([make_tone(0.5, 1000)], 20),
        "three rings, then speech": ([np.tile(ring, 3)], 10),
        "10 s of music, then speech": (split_clips(music, 10 * SAMPLE_RATE), 0),
        "25 s of hiss 23 dB below the speech": (rng.normal(size=(8, 25 * SAMPLE_RATE)), -23),
        "a 0.5 s burst 30 dB above the speech": (rng.normal(size=(8, SAMPLE_RATE // 2)), 30),
    }


def match_level(sound, speech, level_db):
    return (sound * (10 ** (level_db / 20) * speech.std() / sound.std())).astype(np.float32)


def count_accepted_claims(verifier, waveforms, languages):
    return np.sum(verifier.verify([(samples, SAMPLE_RATE) for samples in waveforms], languages))


def measure_claims(recipe, verifier, waveforms, languages, prefixes):
    n_clean = count_accepted_claims(verifier, waveforms, languages)
    report(f"{recipe}, true claims accepted on clean clips", f"{n_clean} of {len(languages)}")
    for name, (sounds, level_db) in prefixes.items():
        recordings = (
            np.r_[match_level(sound, speech, level_db), speech]
            for speech, sound in zip(waveforms, cycle(sounds))
        )
        fraction = count_accepted_claims(verifier, recordings, languages) / n_clean
        report(f"{recipe}, {name}", f"{fraction:.2f}", "0.97")


def measure_rejection(recipe, verifier, name, sounds):
    labels = verifier.predict([(samples, SAMPLE_RATE) for samples in sounds])
    fraction = np.mean(labels == UNKNOWN_LABEL)
    report(f"{recipe}, {name} alone given no language", f"{fraction:.2f} of {len(sounds)}", "0.97")


def measure_segments(recipe, verifier, waveforms, languages, interludes):
    """Alternate turns of four clips with 10 s interludes, and compare the labels of each hop."""
    parts, expected = [], []
    turns = [
        (language, indices)
        for turn in range(3)
        for language in LANGUAGES
        if len(indices := np.flatnonzero(languages == language)[4 * turn : 4 * turn + 4])
    ]
    for (language, indices), interlude in zip(turns, interludes, strict=False):
        for index in indices:
            energies = compute_hop_energies(waveforms[index], SAMPLE_RATE)
            parts.append(waveforms[index][: len(energies) * HOP_LENGTH])
            expected += np.where(
                energies > estimate_loud_energy(energies) / 100, language, "pause"
            ).tolist()
        parts.append(match_level(interlude, parts[-1], 0))
        expected += [""] * (len(interlude) // HOP_LENGTH)
    expected, actual = np.array(expected), np.full(len(expected), "", object)
    for segment in verifier.segment((np.concatenate(parts), SAMPLE_RATE), candidates=LANGUAGES):
        hops = slice(round(segment.start / HOP_DURATION), round(segment.end / HOP_DURATION))
        actual[hops] = segment.language
    labelled = np.mean(actual[expected == ""] != "")
    accuracy = np.mean((actual == expected)[np.isin(expected, LANGUAGES)])
    report(f"{recipe}, non-speech time that `segment` labels", f"{labelled:.1%}", "under 3%")
    target = "95%" if recipe == "whisper" else ""
    report(f"{recipe}, speech time that `segment` labels correctly", f"{accuracy:.1%}", target)


def main(recipes):
    speech = read_speech_list("languages16")
    train, test = (mask & np.isin(speech.language, LANGUAGES) for mask in get_folds(speech)[0])
    waveforms = [load(path, SAMPLE_RATE) for path in speech.path[test]]
    music, noises = (load_test_sounds(name, SAMPLE_RATE) for name in ("music", "noise"))
    prefixes = make_prefixes(music, np.random.default_rng(0))
    music_clips = split_clips(music, 10 * SAMPLE_RATE)
    noise_clips = split_clips([np.concatenate(noises)], 10 * SAMPLE_RATE)
    interludes = [
        clip for pair in zip(music_clips[::2], noise_clips[::4], strict=False) for clip in pair
    ]
    for recipe in recipes:
        with open_shared_cache() as memory:
            verifier = make_verifier(recipe, unknown_label=UNKNOWN_LABEL, memory=memory)
            if recipe == "whisper":
                verifier.set_params(estimator__embedding__checkpoint="openai/whisper-base")
            verifier.fit(speech.path[train], speech.language[train], speech.speaker[train])
            measure_claims(recipe, verifier, waveforms, speech.language[test], prefixes)
            measure_rejection(recipe, verifier, "music", split_clips(music, 5 * SAMPLE_RATE))
            measure_rejection(recipe, verifier, "noise", noises)
            measure_segments(recipe, verifier, waveforms, speech.language[test], interludes)


if __name__ == "__main__":
    main(sys.argv[1:] or ["dot-scoring", "whisper"])
