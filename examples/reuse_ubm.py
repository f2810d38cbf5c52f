"""Train a UBM on one list of clips, then freeze it under models trained on another.

Usage: python examples/reuse_ubm.py [DIRECTORY]

UVigo's paper halves its training clips in this way. DIRECTORY is laid out as language/speaker/clip.
Without it, the bundled sample of synthetic speech is used.
"""

import sys

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedGroupKFold

from fishervoice import make_pipeline
from fishervoice.datasets import load_sample, read_folders


def main(directory=None):
    clips, languages, speakers = read_folders(directory) if directory else load_sample()
    if speakers is None or len(set(speakers)) < 3:
        sys.exit("The three lists are speaker-disjoint, so they need three or more speakers.")
    splits = StratifiedGroupKFold(3).split(clips, languages, speakers)
    background, train, test = (rows for _, rows in splits)

    front_end = make_pipeline()[:2].fit(clips[background])  # needs no languages
    print(f"Trained a UBM on {len(background)} clips of {directory or 'synthetic speech'}")

    # The featurizer is frozen too: a UBM suits only the features that it was trained on.
    frozen = {name: FrozenEstimator(stage) for name, stage in front_end.steps}
    for system in "fishervoice", "nmfvoice":
        model = make_pipeline(system).set_params(**frozen).fit(clips[train], languages[train])
        accuracy = model.score(clips[test], languages[test])
        print(f"{system}, trained on {len(train)} others: accuracy {accuracy:.0%} on {len(test)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
