"""Accuracy and memory of the recipes built on statistics, and recall for small classes."""

import tracemalloc

import numpy as np
from sklearn.metrics import recall_score

from fishervoice import make_pipeline
from tests.benchmarks.measure import open_shared_cache, report, report_accuracy
from tests.corpora import read_speech_list

TARGETS = {
    "dot-scoring": ("49%", "52%"),
    "supervector-svm": ("49%", "52%"),
    "ivector": ("47%", "45%"),
}


def report_memory(model, description):
    """Trace the stages after the UBM, on its statistics for languages16 repeated eight times."""
    speech = read_speech_list("languages16")
    statistics = model[:2].transform(speech.path)
    tracemalloc.start()
    # Passed from stage to stage as in a pipeline, where nothing else references them.
    X, y = np.tile(statistics, (8, 1, 1)), np.tile(speech.language, 8)
    size = X.nbytes
    for _, stage in model.steps[2:-1]:
        X = stage.fit_transform(X, y)
    model[-1].fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    description += f", peak memory from {size / 1e6:.0f} MB of statistics on"
    report(description, f"{peak / size:.2f}x the statistics", "2x")


def report_small_class_recall(model, description):
    """Train on 60 clips of each language in turn and 8 of another, and test on other speakers."""
    speech, rng = read_speech_list("languages16"), np.random.default_rng(0)
    languages, recalls = np.unique(speech.language), []
    for pair in zip(languages, np.roll(languages, 5), strict=True):
        train, test = [], []
        for language, n_clips, n_folds in zip(pair, (60, 8), (3, 1), strict=True):
            is_language = speech.language == language
            candidates = np.flatnonzero(is_language & (speech.fold < n_folds))
            train += rng.permutation(candidates)[:n_clips].tolist()
            test += np.flatnonzero(is_language & (speech.fold >= n_folds)).tolist()
        predictions = model.fit(speech.path[train], speech.language[train]).predict(
            speech.path[test]
        )
        recalls.append(recall_score(speech.language[test], predictions, labels=pair, average=None))
    figure = "{:.2f} and {:.2f}".format(*np.mean(recalls, axis=0))
    figure += f"; mean difference in a pair {np.ptp(recalls, axis=1).mean():.2f}"
    report(f"{description}, mean recall from 60 and 8 clips", figure, "within 0.15")


def main():
    with open_shared_cache() as directory:
        for system in "fishervoice", "dot-scoring", "supervector-svm":
            report_small_class_recall(make_pipeline(system, memory=directory), f"`{system}`")
        for system, targets in TARGETS.items():
            model = make_pipeline(system, memory=directory)
            report_accuracy(model, f"`{system}`", targets)
            report_memory(model, f"`{system}`")
        for system in "dot-scoring", "supervector-svm":
            report_accuracy(
                make_pipeline(system, published=True, memory=directory), f"`{system}` as published"
            )


if __name__ == "__main__":
    main()
