"""Add languages to a saved verifier, without its training clips.

Usage: python examples/add_languages.py [MODEL DIRECTORY OUTPUT]

MODEL is a saved make_verifier("whisper"). DIRECTORY has a subdirectory for each new language, and
in those one for each speaker. Without arguments, Finnish is added to a model of the other
languages of the bundled synthetic sample.
"""

import sys

import joblib

from fishervoice import make_verifier
from fishervoice.datasets import load_sample, read_folders


def extend_saved_model(model_path, directory, output_path):
    clips, languages, speakers = read_folders(directory)
    extended = joblib.load(model_path).add_languages(clips, languages, groups=speakers)
    joblib.dump(extended, output_path)
    print(f"{output_path} has {len(extended.classes_)} languages")


def extend_sample_model():
    clips, languages, speakers = (column[::2] for column in load_sample())
    train = speakers < "voice12"
    old, new = train & (languages != "fi"), train & (languages == "fi")
    verifier = make_verifier("whisper")
    verifier.set_params(estimator__embedding__checkpoint="openai/whisper-tiny")
    verifier.fit(clips[old], languages[old], groups=speakers[old])
    extended = verifier.add_languages(clips[new], languages[new], groups=speakers[new])
    accuracy = extended.score(clips[~train], languages[~train])
    print(f"{extended.classes_.tolist()}: {accuracy:.0%} accuracy on held-out speakers")


if __name__ == "__main__":
    if sys.argv[1:]:
        extend_saved_model(*sys.argv[1:])
    else:
        extend_sample_model()
