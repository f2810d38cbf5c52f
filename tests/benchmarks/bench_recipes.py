"""Each verifier's accuracy and calibration; in brackets, the minimum cost over all calibrations.

Name some recipes to run only those; a name that ends in ``:published`` takes the paper's settings.
The five folds of languages16 are pooled. Cross-corpus is scored by fold 0's model.
The noise rows give the true claims accepted at 10 dB SNR, as a fraction of those on clean speech.
"""

import sys
from contextlib import suppress

import numpy as np

from fishervoice import NoSpeechError, make_verifier
from fishervoice.audio import load
from fishervoice.metrics import cavg, cllr, min_cavg, min_cllr
from tests.benchmarks.bench_vad import load_test_sounds
from tests.benchmarks.measure import open_shared_cache
from tests.corpora import get_folds, read_speech_list, simulate_calls

ACOUSTIC = ["fishervoice", "dot-scoring", "supervector-svm", "ivector"]
RECIPES = [*ACOUSTIC, "nmfvoice", "phone-svm", "acoustic", "atvs4", "atvs2", "atvs1"]
RECIPES += ["whisper", "atvs3:published", "atvs2:published"]
WIDEBAND_RECIPES = [
    "atvs2",
    "atvs1",
]  # they have subsystems that use frequencies above the telephone band
NOISE_RECIPES = ["fishervoice", "dot-scoring"]


def count_accepted_in_noise(verifier, paths, languages, category):
    """Return how many true claims are accepted with "music" or "noise" mixed in at 10 dB SNR."""
    rng, sounds, count = np.random.default_rng(0), load_test_sounds(category, 8000), 0
    for path, language in zip(paths, languages, strict=True):
        samples, sound = load(path, 8000), sounds[rng.integers(len(sounds))]
        noise = np.resize(np.roll(sound, rng.integers(len(sound))), len(samples))
        mixture = samples + noise * samples.std() / (noise.std() or 1) / np.sqrt(10)
        with suppress(NoSpeechError):
            count += verifier.verify([(mixture, 8000)], language)[0]
    return count


def format_metrics(y, llr, labels):
    """Return accuracy, Cavg and Cllr, the last two with their minima, as cells of a table."""
    accuracy = np.mean(labels[llr.argmax(axis=1)] == y)
    pairs = [(cavg, min_cavg), (cllr, min_cllr)]
    costs = [
        f"{cost(y, llr, labels):.3f} ({minimum(y, llr, labels):.3f})" for cost, minimum in pairs
    ]
    return [f"{accuracy:.1%}", *costs]


def build_verifier(recipe, **options):
    name, _, published = recipe.partition(":")
    system = ACOUSTIC if name == "acoustic" else name
    return make_verifier(system, published=bool(published), **options)


def report_recipe(recipe, speech, cross_corpus, memory):
    (llr, telephone_llr), cells = np.empty((2, len(speech.path), 16)), []
    accepted = dict.fromkeys(["music", "noise"] * (recipe in NOISE_RECIPES), 0)
    for train, test in get_folds(speech):
        verifier = build_verifier(recipe, memory=memory)
        verifier.fit(speech.path[train], speech.language[train], speech.speaker[train])
        llr[test] = verifier.llr(speech.path[test])
        if recipe in WIDEBAND_RECIPES:
            telephone_llr[test] = verifier.llr(simulate_calls(speech.path[test]))
        for category in accepted:
            claims = speech.path[test], speech.language[test]
            accepted[category] += count_accepted_in_noise(verifier, *claims, category)
        if not cells:
            # The other corpus lacks one language, which is left out of the costs.
            labels = np.intersect1d(verifier.classes_, cross_corpus.language)
            scores = verifier.llr(cross_corpus.path)[:, np.isin(verifier.classes_, labels)]
            cells = format_metrics(cross_corpus.language, scores, labels)[::2]
    cells = [recipe, *format_metrics(speech.language, llr, verifier.classes_), *cells]
    print("|", " | ".join(cells), "|", flush=True)
    clean_count = np.sum(llr[speech.language[:, None] == verifier.classes_] > 0)
    for category, count in accepted.items():
        print(f"| {recipe}, {category} | {count / clean_count:.2f} | | | | |", flush=True)
    if recipe in WIDEBAND_RECIPES:
        cells = format_metrics(speech.language, telephone_llr, verifier.classes_)
        print(f"| {recipe}, telephone |", " | ".join(cells), "| | |", flush=True)


if __name__ == "__main__":
    print("| recipe | accuracy | Cavg | Cllr | cross-corpus | its Cllr |")
    with open_shared_cache() as memory:
        for recipe in sys.argv[1:] or RECIPES:
            report_recipe(
                recipe, read_speech_list("languages16"), read_speech_list("cross-corpus"), memory
            )
