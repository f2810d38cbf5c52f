"""Each verifier's accuracy and calibration; in brackets, the minimum cost over all calibrations.

Name some recipes to run only those; a name that ends in ``:published`` takes the paper's settings.
Each table pools the folds of languages16 so far. Cross-corpus is scored by fold 0's model.
The noise rows give the true claims accepted at 10 dB SNR, as a fraction of those on clean speech.
"""

import sys
from contextlib import suppress
from unittest import mock

import joblib
import numpy as np

from fishervoice import NoSpeechError, make_verifier
from fishervoice.audio import find_unusable, load
from fishervoice.metrics import cavg, cllr, min_cavg, min_cllr
from fishervoice.verification import _verifier
from tests.benchmarks.bench_vad import load_test_sounds
from tests.benchmarks.measure import open_shared_cache
from tests.corpora import get_folds, read_speech_list, simulate_calls

ACOUSTIC = ["fishervoice", "dot-scoring", "supervector-svm", "ivector"]
RECIPES = [*ACOUSTIC, "nmfvoice", "phone-svm", "acoustic", "atvs4", "atvs2", "atvs1"]
RECIPES += ["whisper", *(f"atvs{number}:published" for number in (3, 4, 2, 1))]
WIDEBAND_RECIPES = ["atvs2", "atvs1"]  # some subsystems use frequencies above the telephone band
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


def score_calls(verifier, paths):
    """Return the LLRs over a telephone line, or 0 for a clip that then has no detected speech."""
    calls, llr = simulate_calls(paths), np.zeros((len(paths), len(verifier.classes_)))
    rows = np.delete(np.arange(len(paths)), [error.index for error in find_unusable(calls)])
    llr[rows] = verifier.llr([calls[row] for row in rows])
    return llr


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


def share_subsystems():
    """Return a context in which verifiers with one development set train equal subsystems once."""
    fit_subsystems, results = _verifier.fit_subsystems, {}

    def fit_missing(subsystems, development, *arguments, **options):
        keys = {
            name: joblib.hash((model, development.trials)) for name, model in subsystems.items()
        }
        if missing := {name: subsystems[name] for name in keys if keys[name] not in results}:
            models, scores = fit_subsystems(missing, development, *arguments, **options)
            results.update({keys[name]: (models[name], scores[name]) for name in missing})
        return [{name: results[key][index] for name, key in keys.items()} for index in (0, 1)]

    return mock.patch.object(_verifier, "fit_subsystems", fit_missing)


class RecipeResults:
    """One recipe's scores, fold by fold."""

    def __init__(self, recipe):
        self.recipe, self.cross_corpus_cells = recipe, []
        self.languages, self.llr, self.telephone_llr = [], [], []
        self.accepted = dict.fromkeys(["music", "noise"] * (recipe in NOISE_RECIPES), 0)

    def score_fold(self, verifier, paths, languages):
        self.labels = verifier.classes_
        self.languages.append(languages)
        self.llr.append(verifier.llr(paths))
        if self.recipe in WIDEBAND_RECIPES:
            self.telephone_llr.append(score_calls(verifier, paths))
        for category in self.accepted:
            self.accepted[category] += count_accepted_in_noise(verifier, paths, languages, category)
        if not self.cross_corpus_cells:
            # The other corpus lacks one language, which is left out of the costs.
            other = read_speech_list("cross-corpus")
            labels = np.intersect1d(self.labels, other.language)
            scores = verifier.llr(other.path)[:, np.isin(self.labels, labels)]
            self.cross_corpus_cells = format_metrics(other.language, scores, labels)[::2]

    def print_rows(self):
        y, llr = np.concat(self.languages), np.concat(self.llr)
        rows = [[self.recipe, *format_metrics(y, llr, self.labels), *self.cross_corpus_cells]]
        clean_count = np.sum(llr[y[:, None] == self.labels] > 0)
        for category, count in self.accepted.items():
            rows.append([f"{self.recipe}, {category}", f"{count / clean_count:.2f}"])
        if self.telephone_llr:
            cells = format_metrics(y, np.concat(self.telephone_llr), self.labels)
            rows.append([f"{self.recipe}, telephone", *cells])
        for row in rows:
            print("|", " | ".join(row), "|", flush=True)


def main(recipes):
    speech, results = read_speech_list("languages16"), [RecipeResults(name) for name in recipes]
    with open_shared_cache() as memory:
        for fold_count, (train, test) in enumerate(get_folds(speech), 1):
            print(f"\n| {fold_count} fold(s) | accuracy | Cavg | Cllr | cross-corpus | its Cllr |")
            with share_subsystems():
                for result in results:
                    verifier = build_verifier(result.recipe, memory=memory)
                    verifier.fit(speech.path[train], speech.language[train], speech.speaker[train])
                    result.score_fold(verifier, speech.path[test], speech.language[test])
                    result.print_rows()


if __name__ == "__main__":
    main(sys.argv[1:] or RECIPES)
