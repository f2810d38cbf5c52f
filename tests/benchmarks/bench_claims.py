"""The threshold on `claimed_probability` that separates true claims from neighbouring languages.

The argument is a pretrained model, by default `base`. No pretrained model is trained on the clips.
"""

import sys

import numpy as np

from fishervoice import load_pretrained
from tests.benchmarks.bench_segments import list_test_sources
from tests.benchmarks.measure import open_shared_cache, report

# Each language's false claim: a close relative or, if it has none, a language spoken beside it.
NEIGHBORS = {
    **{"ar": "mt", "as": "bn", "ca": "es", "cs": "sk", "el": "bg", "en": "nl", "es": "gl"},
    **{"fa": "tg", "fr": "oc", "hu": "fi", "it": "es", "kn": "te", "ky": "kk", "lg": "sw"},
    **{"nl": "af", "or": "bn", "pl": "cs", "pt": "gl", "ro": "it", "ru": "uk", "sl": "hr"},
    **{"th": "lo", "zh": "yue"},
}
THRESHOLDS = np.outer(10.0 ** np.arange(-4, 0), [1, 2, 3, 5]).ravel()


def choose_threshold(true_claims, false_claims):
    """Return the threshold at which the larger of the two error rates is least."""
    errors = [max(np.mean(true_claims < t), np.mean(false_claims >= t)) for t in THRESHOLDS]
    return THRESHOLDS[np.argmin(errors)]


def report_claims(probabilities, classes, languages):
    """Choose the threshold on half of the rows of `probabilities`, and report on the others.

    Alternate clips share their speakers, so a second split is by language, which shares none.
    """
    rows, columns = np.arange(len(languages)), {code: i for i, code in enumerate(classes)}
    true_claims = probabilities[rows, [columns[code] for code in languages]]
    false_claims = probabilities[rows, [columns[NEIGHBORS[code]] for code in languages]]
    ranks = np.sum(probabilities > true_claims[:, None], axis=1)
    report(f"{len(rows)} clips: the language is the first", f"{np.mean(ranks < 1):.1%}")
    report(f"{len(rows)} clips: it is among the top three", f"{np.mean(ranks < 3):.1%}", "90%")
    for unit, indices in ("clips", rows), ("languages", np.unique_inverse(languages)[1]):
        is_test = indices % 2 == 1
        threshold = choose_threshold(true_claims[~is_test], false_claims[~is_test])
        report(f"threshold chosen on half of the {unit}", f"{threshold:g}")
        for kind, claims, target in ("true", true_claims, "90%"), ("false", false_claims, "10%"):
            accepted = claims[is_test] >= threshold
            figure = f"{accepted.mean():.1%} of {len(accepted)}"
            report(f"{kind} claims accepted in the other half", figure, target)


def main(name="base"):
    sources = list_test_sources()[:-2]  # other-sources, and seven languages of common-voice43
    paths = np.concatenate([paths for _, paths in sources])
    languages = np.array([language for language, paths in sources for _ in paths])
    with open_shared_cache() as memory:
        # In an open set, a clip without speech rejects every claim instead of raising.
        verifier = load_pretrained(name, unknown_label="other", memory=memory)
        probabilities = verifier.set_params(unknown_prior=1e-9).predict_proba(paths)
    report_claims(probabilities, verifier.classes_, languages)


if __name__ == "__main__":
    main(*sys.argv[1:])
