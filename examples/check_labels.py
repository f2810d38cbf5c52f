"""Print the clips of a corpus whose labels are most likely wrong.

Usage: python examples/check_labels.py [DIRECTORY [RECIPE]]

DIRECTORY has a subdirectory for each language, and in those one for each speaker. Without it, one
label of the bundled synthetic sample is changed. RECIPE defaults to "whisper" for a DIRECTORY.
"""

import sys

from fishervoice import find_label_issues, make_pipeline
from fishervoice.datasets import load_sample, read_folders


def main(directory=None, recipe="whisper"):
    clips, languages, speakers = read_folders(directory) if directory else load_sample()
    if directory is None:
        languages[3], recipe = "fi", "fishervoice"
    table = find_label_issues(make_pipeline(recipe), clips, languages, groups=speakers)
    for index, label, predicted_label, probability in list(zip(*table.values(), strict=True))[:10]:
        print(f"{probability:4.0%} {clips[index]}: labelled {label}, predicted {predicted_label}")


if __name__ == "__main__":
    main(*sys.argv[1:])
