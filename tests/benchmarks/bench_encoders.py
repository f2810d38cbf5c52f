"""The "w2v-bert" recipe beside "whisper" and their fusion, on a few languages of two lists.

Each trains on the first fold's speakers and is tested on the second's, which no bundled model saw.
The arguments are the clips per language for training and for testing.
"""

import sys

import numpy as np

from fishervoice import make_pipeline, make_verifier
from tests.benchmarks.measure import open_shared_cache, report
from tests.corpora import read_speech_list

LANGUAGES = {"languages16": ["ca", "es", "it", "pt"], "rare8": ["cnh", "kab", "rm", "rw"]}


def select_clips(speech, languages, fold, count):
    masks = ((speech.language == language) & (speech.fold == fold) for language in languages)
    rows = np.concat([np.flatnonzero(mask)[:count] for mask in masks])
    return speech.path[rows], speech.language[rows]


def main(train_count=3, test_count=4):
    with open_shared_cache() as memory:
        models = {name: make_pipeline(name, memory=memory) for name in ("w2v-bert", "whisper")}
        models["fused"] = make_verifier(["whisper", "w2v-bert"], memory=memory)
        for name, model in models.items():
            for list_name, languages in LANGUAGES.items():
                speech = read_speech_list(list_name)
                model.fit(*select_clips(speech, languages, 0, train_count))
                X, y = select_clips(speech, languages, 1, test_count)
                report(f"{name}, {list_name}, {len(y)} clips", f"{model.score(X, y):.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
