"""Train a speaker identifier, and test it on other clips of the same speakers.

Usage: python examples/identify_speakers.py [DIRECTORY]

DIRECTORY has a subdirectory for each speaker. Clips from one session share a microphone and a room,
so the accuracy is optimistic unless each clip was recorded separately. Without DIRECTORY, the
bundled synthetic speech is used.
"""

import sys

from sklearn.model_selection import train_test_split

from fishervoice import MFCCFeaturizer, make_pipeline
from fishervoice.datasets import load_sample, read_folders


def main(directory=None):
    if directory:  # the first level of directories gives the labels, whatever they are
        clips, speakers, _ = read_folders(directory, speakers=False)
    else:
        clips, _, speakers = load_sample()
    print(f"{len(clips)} clips of {directory or 'synthetic speech'}: {len(set(speakers))} speakers")
    train_clips, test_clips, train_speakers, test_speakers = train_test_split(
        clips, speakers, stratify=speakers, random_state=0
    )

    # A variant at another speed resembles another speaker, so it must not get this label.
    # MFCCFeaturizer's 13 cepstra keep more of the speaker than the recipe's 8.
    model = make_pipeline().set_params(speeds=(), mfcc=MFCCFeaturizer())
    model.fit(train_clips, train_speakers)
    print(f"Accuracy {model.score(test_clips, test_speakers):.0%} on {len(test_clips)} test clips")


if __name__ == "__main__":
    main(*sys.argv[1:])
