"""Compare two recipes on held-out speakers, and save the plots to comparison.png.

Usage: python examples/compare_systems.py [DIRECTORY [BASELINE [CANDIDATE]]]

DIRECTORY has a subdirectory for each language, and in those one for each speaker. Without it, the
bundled sample of synthetic speech is used, which is far easier than real speech.
"""

import sys

from matplotlib import pyplot
from sklearn.model_selection import StratifiedGroupKFold

from fishervoice import make_verifier, metrics
from fishervoice.datasets import load_sample, read_folders


def main(directory=None, baseline="dot-scoring", candidate="fishervoice"):
    clips, languages, speakers = read_folders(directory) if directory else load_sample()
    train, test = next(StratifiedGroupKFold(2).split(clips, languages, speakers))
    displays = metrics.DetDisplay, metrics.LanguageCostDisplay, metrics.ConfusionDisplay
    figure, axes = pyplot.subplots(1, 3, figsize=(9.9, 3.3), layout="constrained")

    scores = []
    for recipe, linestyle in (baseline, "--"), (candidate, "-"):
        verifier = make_verifier(recipe).fit(clips[train], languages[train], groups=speakers[train])
        llr, labels = verifier.llr(clips[test]), verifier.classes_
        scores.append(llr)
        for display, ax in zip(displays, axes, strict=True):
            display.from_predictions(
                languages[test], llr, labels, name=recipe, ax=ax, linestyle=linestyle
            )
    figure.savefig("comparison.png", dpi=150)

    table = metrics.compare_systems(languages[test], *scores, labels, groups=speakers[test])
    print(f"{baseline} -> {candidate}, on {len(test)} clips of {directory or 'synthetic speech'}")
    for row in zip(*table.values(), strict=True):
        print("{:8} {:.3f} -> {:.3f}: {:+.3f}, 95% interval [{:+.3f}, {:+.3f}]".format(*row))


if __name__ == "__main__":
    main(*sys.argv[1:])
