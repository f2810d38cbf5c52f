"""Whether the default verifier stays calibrated when its data is not ideal, and what it costs."""

import numpy as np
from sklearn.base import clone

from fishervoice import make_pipeline, make_verifier
from fishervoice.audio import load
from fishervoice.metrics import cavg
from tests.benchmarks.bench_recipes import format_metrics
from tests.benchmarks.measure import report, time_functions
from tests.corpora import get_folds, read_speech_list


def decode_list(name):
    speech = read_speech_list(name)
    speech.clips = np.fromiter(((load(path, 8000), 8000) for path in speech.path), object)
    return speech


def cross_predict(speech, verifier, *, groups=None, keep=None, y=None):
    """Return held-out LLRs, and the languages. `keep` marks the clips that may be trained on."""
    y = speech.language if y is None else y
    llr = np.empty((len(y), len(set(y))))
    for train, test in get_folds(speech):
        rows = np.flatnonzero(train) if keep is None else keep(train)
        model = clone(verifier).fit(
            speech.clips[rows], y[rows], None if groups is None else groups[rows]
        )
        llr[test] = model.llr(speech.clips[test])
    return y, llr, model.classes_


def report_quality(description, result, target=""):
    report(description, "accuracy {}, Cavg {}, Cllr {}".format(*format_metrics(*result)), target)


def make_subsampler(speech, counts):
    """Return a function that draws up to `counts[i]` training clips of the i-th language."""
    rng, languages = np.random.default_rng(0), np.unique(speech.language)
    return lambda train: np.concatenate(
        [
            rng.permutation(np.flatnonzero(train & (speech.language == language)))[:count]
            for language, count in zip(languages, counts, strict=True)
        ]
    )


def measure_open_set(speech, rare):
    """Train with four of rare8's languages as examples of others, or none; test on the rest."""
    seen = np.isin(rare.language, np.unique(rare.language)[::2])
    train, test = get_folds(speech)[0]
    clips = np.concatenate([speech.clips[test], rare.clips[~seen]])
    truth = np.append(speech.language[test], ["other"] * (~seen).sum())
    for description, examples in ("without", seen & False), ("with", seen):
        verifier = make_verifier(unknown_label="other").fit(
            np.concatenate([speech.clips[train], rare.clips[examples]]),
            np.append(speech.language[train], ["other"] * examples.sum()),
            np.append(speech.speaker[train], rare.speaker[examples]),
        )
        predictions = verifier.predict(clips)
        is_rejected, is_other = predictions == "other", truth == "other"
        weights = np.where(is_other, 0.2 / is_other.sum(), 0.8 / (~is_other).sum())
        never_rejecting = verifier.classes_[verifier.decision_function(clips).argmax(axis=1)]
        report(
            f"open set, `fishervoice`, {description} examples of other languages",
            f"Cavg {cavg(truth, verifier.llr(clips), verifier.classes_):.3f}; unknown: "
            f"{is_rejected[is_other].mean():.0%} of others, "
            f"{is_rejected[~is_other].mean():.0%} of its own; accuracy "
            f"{weights @ (predictions == truth):.1%}, and "
            f"{weights @ (never_rejecting == truth):.1%} without rejection",
        )


def main():
    speech, rare = decode_list("languages16"), decode_list("rare8")
    verifier = make_verifier()
    distinct_speakers = np.arange(len(rare.path))
    report_quality("rare8, speakers given", cross_predict(rare, verifier, groups=rare.speaker))
    report_quality("rare8, speakers found by clustering", cross_predict(rare, verifier))
    report_quality(
        "rare8, speakers ignored", cross_predict(rare, verifier, groups=distinct_speakers)
    )

    shuffled = np.random.default_rng(0).permutation(speech.language)
    report_quality(
        "shuffled labels",
        cross_predict(speech, verifier, groups=speech.speaker, y=shuffled),
        "0.98-1.05",
    )
    few, uneven = make_subsampler(speech, [4] * 16), make_subsampler(speech, [10, 100] * 8)
    report_quality(
        "4 clips a language", cross_predict(speech, verifier, groups=speech.speaker, keep=few)
    )
    y, llr, labels = cross_predict(speech, verifier, groups=speech.speaker, keep=uneven)
    report_quality("10 clips for half the languages, 80 for the rest", (y, llr, labels))
    accepted = [(llr[:, half::2] > 0).mean() for half in (0, 1)]
    report("trials accepted for the first half, and the second", "{:.0%}, {:.0%}".format(*accepted))
    measure_open_set(speech, rare)

    train = get_folds(speech)[0][0]
    data = speech.path[train], speech.language[train]
    for recipe in "fishervoice", "supervector-svm", "ivector":
        models = make_pipeline(recipe), make_verifier(recipe)
        plain, calibrated = time_functions(*(lambda m=m: m.fit(*data) for m in models), repeats=1)
        report(
            f"verifier's fit against the plain fit, `{recipe}`", f"{calibrated / plain:.1f}x", "3x"
        )


if __name__ == "__main__":
    main()
