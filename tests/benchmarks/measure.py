"""Timing and reporting shared by the benchmarks."""

import os
import time
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from tests.corpora import get_folds, read_speech_list, simulate_calls


def time_call(function):
    """Return the seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def time_functions(*functions, repeats=5, threads=1):
    """Return each function's best time. They alternate, so that noise affects all equally."""
    with threadpool_limits(threads):
        rounds = [[time_call(function)[0] for function in functions] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


@contextmanager
def open_shared_cache():
    """Provide the directory that FISHERVOICE_CACHE names, or a temporary one."""
    with TemporaryDirectory() as directory:
        yield os.getenv("FISHERVOICE_CACHE") or directory


def report(description, figure, target=""):
    """Print one row of a Markdown table."""
    print(f"| {description} | {figure} | {target} |", flush=True)


def report_accuracy(model, description, targets=("", ""), *, calls=False):
    """Report languages16 and cross-corpus, and leave `model` fitted to all of the former.

    With `calls`, a third row and target give the loss over a telephone line.
    """
    speech, other = read_speech_list("languages16"), read_speech_list("cross-corpus")
    scores = []
    for train, test in get_folds(speech):
        model.fit(speech.path[train], speech.language[train])
        forms = [speech.path[test], *([simulate_calls(speech.path[test])] if calls else [])]
        scores.append([model.score(X, speech.language[test]) for X in forms])
    means = np.mean(scores, axis=0)
    score = model.fit(speech.path, speech.language).score(other.path, other.language)
    report(f"{description}, languages16", f"{means[0]:.1%}", targets[0])
    report(f"{description}, cross-corpus", f"{score:.1%}", targets[1])
    if calls:
        loss = 100 * (means[0] - means[1])
        report(f"{description}, points lost over a telephone line", f"{loss:.1f}", targets[2])
