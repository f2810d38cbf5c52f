"""Search e1 and e2, and plot the accuracy of each pair.

    python examples/tune_surface.py [corpus] [--output surface.png]

The corpus is a directory laid out as language/speaker/clip. Without one, the bundled synthetic
speech is used, whose accuracy does not predict that on real speech.
"""

import argparse
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold

from fishervoice import make_pipeline
from fishervoice.datasets import load_sample, read_folders

FRACTIONS = [0.2, 0.4, 0.6, 0.8, 1.0]


def search_fractions(clips, languages, speakers):
    """Return the accuracies in percent, with a row for each e1 and a column for each e2."""
    with TemporaryDirectory() as cache:  # a persistent directory would also speed up the next run
        search = GridSearchCV(
            make_pipeline(memory=cache),
            {"subspace__e1": FRACTIONS, "subspace__e2": FRACTIONS},
            cv=StratifiedGroupKFold(3),
            refit=False,
            error_score="raise",
        ).fit(clips, languages, groups=speakers)
    print(f"Best: {search.best_params_}, {search.best_score_:.1%}")
    return 100 * search.cv_results_["mean_test_score"].reshape(len(FRACTIONS), -1)


def plot_surface(surface, title):
    figure, axes = plt.subplots(figsize=(6, 4.8), layout="constrained")
    image = axes.imshow(surface, origin="lower")
    for row, scores in enumerate(surface):
        for column, score in enumerate(scores):
            colour = "black" if image.norm(score) > 0.6 else "white"
            axes.text(column, row, f"{score:.0f}", ha="center", va="center", color=colour)
    axes.set_xticks(range(len(FRACTIONS)), FRACTIONS)
    axes.set_yticks(range(len(FRACTIONS)), FRACTIONS)
    axes.set(
        xlabel="e2, the fraction of LDA energy",
        ylabel="e1, the fraction of PCA energy",
        title=title,
    )
    figure.colorbar(image, label="accuracy on unseen speakers (%)")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", nargs="?", help="a directory laid out as language/speaker/clip")
    parser.add_argument("--output", default="surface.png", help="the image to write")
    arguments = parser.parse_args()
    corpus = read_folders(arguments.corpus) if arguments.corpus else load_sample()
    if corpus.speakers is None:
        parser.error("the corpus needs speaker directories, for speaker-disjoint folds")
    plot_surface(search_fractions(*corpus), arguments.corpus or "Synthetic speech").savefig(
        arguments.output
    )
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
