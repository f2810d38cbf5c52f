"""Train a language identifier, test it on held-out speakers, then save and reload it.

Usage: python examples/quickstart.py [DIRECTORY]

DIRECTORY has a subdirectory for each language, and in those, if known, one for each speaker.
Without it, the bundled sample of synthetic speech is used, which is far easier than real speech.
"""

import sys

import joblib
import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from fishervoice import make_pipeline
from fishervoice.datasets import load_sample, read_folders


def count_min_speakers(speakers, languages):
    return min(len(set(speakers[languages == language])) for language in set(languages))


def main(directory=None):
    clips, languages, speakers = read_folders(directory) if directory else load_sample()
    source = directory or "synthetic speech"
    print(f"{len(clips)} clips of {source}: {', '.join(sorted(set(languages)))}")

    # With a speaker on both sides, a model would score well by recognising the voice.
    if speakers is None or count_min_speakers(speakers, languages) < 2:
        print("Some language has under two speaker directories, so the test may repeat speakers")
        speakers = np.arange(len(clips))
    folds = StratifiedGroupKFold(np.clip(count_min_speakers(speakers, languages), 2, 4))
    train, test = next(folds.split(clips, languages, speakers))
    model = make_pipeline(n_jobs=-1).fit(clips[train], languages[train])
    print(f"Accuracy: {model.score(clips[test], languages[test]):.0%} on {len(test)} test clips")

    joblib.dump(model, "languages.joblib")
    prediction = joblib.load("languages.joblib").predict(clips[test[:1]])[0]
    print(f"Saved languages.joblib. Reloaded, it predicts {prediction} for {languages[test[0]]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
