"""The time of each metric on a million trials, and the coverage of the paired intervals."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fishervoice import metrics
from tests.benchmarks.measure import report, time_functions
from tests.metrics.simulation import measure_coverage

N_TRIALS = 1_000_000
POOLED_METRICS = [metrics.cavg, metrics.min_cavg, metrics.cllr, metrics.min_cllr, metrics.eer]
COLUMN_METRICS = [metrics.cavg_by_pair, metrics.min_cavg_by_pair, metrics.multiclass_cllr]


def make_trials(n_languages):
    rng = np.random.default_rng(0)
    codes = np.arange(N_TRIALS // n_languages) % n_languages
    labels = np.array([f"language{index}" for index in range(n_languages)])
    llr = 4 * np.eye(n_languages)[codes] - 2 + 2 * rng.normal(size=(len(codes), n_languages))
    return labels[codes], llr, labels


def main():
    cases = [make_trials(n_languages) for n_languages in (2, 16, 100)]
    y, llr, labels = cases[0]
    binary = np.equal.outer(y, labels).ravel(), llr.ravel()
    for metric in POOLED_METRICS + COLUMN_METRICS:
        inputs = [*cases, binary] if metric in POOLED_METRICS else cases
        seconds = time_functions(*(partial(metric, *case) for case in inputs), repeats=2)
        description = f"`{metric.__name__}`, a million trials, slowest of 2, 16 and 100 languages"
        report(description, f"{max(seconds):.2f} s", "under 1 s")
    seconds = time_functions(
        *(partial(metrics.detection_llr, case[1]) for case in cases), repeats=2
    )
    report("`detection_llr`, the same", f"{max(seconds):.2f} s", "under 1 s")

    case = cases[1]
    speakers = np.arange(len(case[0])) % 4000
    (seconds,) = time_functions(
        partial(metrics.evaluation_report, *case, groups=speakers), repeats=2
    )
    report(
        "`evaluation_report`, a million trials, 16 languages, 4,000 speakers", f"{seconds:.2f} s"
    )
    compare = partial(metrics.compare_systems, case[0], case[1], 2 * case[1], groups=speakers)
    report("`compare_systems`, the same", f"{time_functions(compare, repeats=2)[0]:.2f} s")
    with TemporaryDirectory() as directory:
        files = Path(directory, "targets"), Path(directory, "nontargets")
        functions = partial(metrics.write_lre07, *files, *case), partial(metrics.read_lre07, *files)
        for function, seconds in zip(functions, time_functions(*functions, repeats=1), strict=True):
            report(f"`{function.func.__name__}`, a million lines", f"{seconds:.2f} s")

    for n_languages, n_speakers, options in [
        (2, 5, {}),
        (4, 5, {}),
        (4, 30, {}),
        (16, 3, {}),
        (4, 5, {"multilingual": True}),
        (4, 30, {"use_groups": False}),
    ]:
        coverage = measure_coverage(n_languages, n_speakers, n_repeats=1000, **options)
        description = f"Coverage, {n_languages} languages of {n_speakers} speakers {options or ''}"
        report(description, ", ".join(f"{value:.1%}" for value in coverage), "95%")


if __name__ == "__main__":
    main()
