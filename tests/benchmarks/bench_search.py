"""Grid searches on languages16 with a cache that starts empty, on one thread."""

from functools import partial
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from threadpoolctl import threadpool_limits

from fishervoice import make_pipeline
from fishervoice.subspace import _nmf
from tests.benchmarks.measure import report, time_call
from tests.corpora import read_speech_list
from tests.fixtures import count_decodings

ENERGY_FRACTIONS = [0.6, 0.7, 0.8, 0.9, 1.0]


def run_search(speech, grid, recipe="fishervoice", *, cache=True):
    """Return a search's seconds, its scores, and how often it decoded the average file."""
    with (
        TemporaryDirectory() as directory,
        count_decodings() as read,
    ):
        model = make_pipeline(recipe, memory=directory if cache else None)
        searcher = GridSearchCV(model, grid, cv=StratifiedGroupKFold(3), error_score="raise")
        seconds, _ = time_call(
            partial(searcher.fit, speech.path, speech.language, groups=speech.speaker)
        )
    return seconds, searcher.cv_results_["mean_test_score"], read.call_count / len(speech.path)


def report_search(description, result, single, target=""):
    seconds, _, decodings_per_file = result
    report(description, f"{seconds:.0f} s, {seconds / single:.1f}x one pair's time", target)
    report("Its decodings of each file", f"{decodings_per_file:.2f}", "1")


def main():
    speech = read_speech_list("languages16")
    pair = {"subspace__e1": [1.0], "subspace__e2": [1.0]}
    with threadpool_limits(1):
        single, _, _ = run_search(speech, pair)
        report("One (e1, e2) pair, 3 folds and the refit", f"{single:.0f} s")
        surface = run_search(speech, dict.fromkeys(pair, ENERGY_FRACTIONS))
        report_search("25 (e1, e2) pairs", surface, single, "at most 3x")
        seconds, scores, _ = run_search(speech, pair, cache=False)
        report("One pair without a cache", f"{seconds:.0f} s")
        report(
            "Its score, less the cached search's", f"{np.squeeze(scores - surface[1][-1]):g}", "0"
        )
        report_search("M = 32, 64 and 128", run_search(speech, {"ubm__M": [32, 64, 128]}), single)

        factorisations, factorize = [], _nmf.factorize

        def factorize_timed(*arguments):
            seconds, basis = time_call(partial(factorize, *arguments))
            factorisations.append(seconds)
            return basis

        with mock.patch.object(_nmf, "factorize", factorize_timed):
            result = run_search(speech, {"subspace__R": [50, 100, 200]}, "nmfvoice")
        report_search("R = 50, 100 and 200", result, single)
        report("Its time in the factorisation itself", f"{sum(factorisations):.0f} s")


if __name__ == "__main__":
    main()
