"""Learning languages from few clips, with and without the pretrained prior.

It trains on one of the first two folds of a list and tests on the other, since the bundled models
were trained on speakers of later folds. FISHERVOICE_CACHE names a directory that keeps the
embeddings between runs.
"""

import argparse
from itertools import permutations

import numpy as np
from sklearn.utils import Bunch

from fishervoice import CosineClassifier, LanguageVerifier, PretrainedClassifier, load_pretrained
from fishervoice.neural._embedding import _estimate_scale
from tests.benchmarks.measure import open_shared_cache, report
from tests.corpora import read_speech_list

N_DECODER_FEATURES = 101


def embed_list(verifier, name, max_clips):
    """Return the `X`, `y` and `fold` of up to `max_clips` clips with speech, and their `scale`."""
    speech = read_speech_list(name)
    folds = speech.get("fold", np.zeros(len(speech.path), int))
    rows = np.flatnonzero(folds < 2)
    rows = rows[:: -(-len(rows) // max_clips)]
    rows = rows[verifier.identify_clips(speech.path[rows])["speech_duration"] > 0]
    embedding = verifier.estimators_["estimator"]["embedding"]
    X, scale = embedding.transform(speech.path[rows]), embedding.scale_[:-N_DECODER_FEATURES]
    return Bunch(X=X, y=speech.language[rows], fold=folds[rows], scale=scale)


def iterate_splits(data, clip_count, n_draws=2):
    """Yield training rows, up to `clip_count` for each language, and test rows."""
    rng = np.random.default_rng(0)
    for train_fold, test_fold in list(permutations([0, 1])) * n_draws:
        masks = ((data.fold == train_fold) & (data.y == code) for code in np.unique(data.y))
        rows = [rng.permutation(np.flatnonzero(mask))[:clip_count] for mask in masks]
        yield np.concat(rows), np.flatnonzero(data.fold == test_fold)


def measure_few_clips(description, data, other=None, clip_counts=(1, 2, 3, 5, 10, 20)):
    """Compare accuracies on the other fold or, if given, on the list `other`."""
    for clip_count in clip_counts:
        accuracies = []
        for train, test in iterate_splits(data, clip_count):
            X, y = (data.X[test], data.y[test]) if other is None else (other.X, other.y)
            X, y = X[np.isin(y, data.y[train])], y[np.isin(y, data.y[train])]
            # Random numbers, so that no label names its language.
            names = dict(
                zip(np.unique(data.y), np.random.default_rng(0).permutation(999), strict=False)
            )
            training_labels, labels = (
                [names[code] for code in item] for item in (data.y[train], y)
            )
            with_prior = PretrainedClassifier().fit(data.X[train], training_labels)
            # As the recipe trains a checkpoint without a bundled model, on the same layers.
            activations = data.X[train, :-N_DECODER_FEATURES] * data.scale
            scale = _estimate_scale(activations)
            without = CosineClassifier().fit(activations / scale, training_labels)
            baseline = without.score(X[:, :-N_DECODER_FEATURES] * (data.scale / scale), labels)
            accuracies.append([with_prior.score(X, labels), baseline])
        accuracy, baseline = np.mean(accuracies, axis=0)
        figure = (
            f"{accuracy:.1%} against {baseline:.1%}, {(accuracy - baseline) / (1 - baseline):.0%}"
        )
        report(f"{description}, {clip_count} clips: fewer errors", figure, "40%")


def measure_adaptation(name, data):
    """Adapt each language in turn, and count the errors on new speakers."""
    bundled, errors = PretrainedClassifier.from_bundled(name), []
    for train, test in iterate_splits(data, 20, n_draws=1):
        X, y = data.X[test], data.y[test]
        before = bundled.predict(X) != y
        for code in np.unique(y):
            rows = train[data.y[train] == code]
            after = bundled.add_classes(data.X[rows], data.y[rows]).predict(X) != y
            errors.append(
                [item[mask].mean() for mask in (y == code, y != code) for item in (before, after)]
            )
    figures = np.mean(errors, axis=0)
    report("adapted language, errors", "{:.1%} to {:.1%}".format(*figures[:2]), "a third fewer")
    report("other languages, errors", "{:.1%} to {:.1%}".format(*figures[2:]), "1 point more")


def measure_open_set(description, data):
    """Train on four languages, and perhaps on examples of four others, and test all the rest."""
    for has_examples in False, True:
        rng, rates = np.random.default_rng(0), []
        for train, test in iterate_splits(data, 10, n_draws=3):
            known, examples, _ = np.split(rng.permutation(np.unique(data.y)), [4, 7])
            y = np.where(np.isin(data.y, known), data.y, "other")
            train = train[np.isin(data.y[train], [*known, *examples] if has_examples else known)]
            verifier = LanguageVerifier(PretrainedClassifier(), unknown_label="other")
            test = test[~np.isin(data.y[test], examples)]
            is_rejected = verifier.fit(data.X[train], y[train]).predict(data.X[test]) == "other"
            is_known = y[test] != "other"
            rates.append([1 - is_rejected[is_known].mean(), is_rejected[~is_known].mean()])
        figure = "{:.1%} kept, {:.1%} rejected".format(*np.mean(rates, axis=0))
        report(f"{description}, open set, {has_examples=}", figure, "95%, 92%")


def measure_extension(data, n_old, n_new):
    """Compare `add_languages` with retraining, without a prior."""
    vectors, rng, results = (
        data.X[:, :-N_DECODER_FEATURES] * data.scale,
        np.random.default_rng(1),
        [],
    )
    vectors = vectors / _estimate_scale(vectors)
    for train, test in iterate_splits(data, 20, n_draws=4):
        languages = rng.permutation(np.unique(data.y))[: n_old + n_new]
        old, new = (train[np.isin(data.y[train], part)] for part in np.split(languages, [n_old]))
        extended = LanguageVerifier(CosineClassifier()).fit(vectors[old], data.y[old])
        extended = extended.add_languages(vectors[new], data.y[new])
        retrained = LanguageVerifier(CosineClassifier()).fit(
            vectors[[*old, *new]], data.y[[*old, *new]]
        )
        test = test[np.isin(data.y[test], languages)]
        X, y = vectors[test], data.y[test]
        confidence = extended.predict_proba(X).max(axis=1).mean()
        results.append([extended.score(X, y), confidence, retrained.score(X, y)])
    figure = "{:.1%} at a confidence of {:.1%}, against {:.1%}".format(*np.mean(results, axis=0))
    report(f"no prior, {n_old} languages + {n_new}, against retraining", figure, "within 3 points")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--name", choices=["base", "small"], default="base")
    name = parser.parse_args().name
    with open_shared_cache() as memory:
        verifier = load_pretrained(name, memory=memory)
        common, rare, other = (
            embed_list(verifier, *item)
            for item in [("languages16", 700), ("rare8", 170), ("other-sources", 225)]
        )
    measure_few_clips("languages16", common)
    measure_few_clips("languages16 to other-sources", common, other, (2, 5, 10))
    measure_few_clips("rare8", rare, clip_counts=(2, 5, 10))
    measure_adaptation(name, common)
    measure_open_set("languages16", common)
    for counts in (2, 2), (4, 4), (12, 4):
        measure_extension(common, *counts)


if __name__ == "__main__":
    main()
