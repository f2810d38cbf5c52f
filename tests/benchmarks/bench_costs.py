"""What each verifier costs: fold 0 of languages16, from MP3 files, on two cores, without a cache.

Name some recipes to run only those, as for the `recipes` benchmark.
"""

import pickle
import sys
from functools import partial

from tests.benchmarks.bench_recipes import RECIPES, build_verifier
from tests.benchmarks.measure import time_call
from tests.corpora import get_folds, read_speech_list


def main(recipes):
    speech = read_speech_list("languages16")
    train, test = get_folds(speech)[0]
    data = speech.path[train], speech.language[train], speech.speaker[train]
    print("| recipe | fit | llr, times real time | size |")
    for recipe in recipes:
        training, verifier = time_call(partial(build_verifier(recipe, n_jobs=2).fit, *data))
        rate = speech.seconds[test].sum() / time_call(partial(verifier.llr, speech.path[test]))[0]
        size = len(pickle.dumps(verifier)) / 1e6
        print(f"| {recipe} | {training:.0f} s | {rate:,.0f} | {size:.1f} MB |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or RECIPES)
