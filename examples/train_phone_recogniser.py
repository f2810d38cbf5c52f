"""Train a phone recogniser on one language of Common Voice, and test it on other speakers.

    python examples/train_phone_recogniser.py cv-corpus/es --save spanish.joblib

The program espeak-ng turns the sentences into phones.
"""

import argparse
import csv
import re
import subprocess
from pathlib import Path

import joblib
import numpy as np
from sklearn.model_selection import GroupShuffleSplit

from fishervoice import HMMTokenizer


def transcribe_sentence(sentence, voice):
    """Return a sentence's IPA phones, without stress marks or language switches."""
    command = ["espeak-ng", "-q", "--ipa", "--sep= ", "-v", voice, "--stdin"]
    ipa = subprocess.check_output(command, input=sentence, encoding="utf-8")
    return re.sub(r"[ˈˌ]|\(.*?\)|-", "", ipa).split()


def compute_edit_distance(reference, hypothesis):
    """Count the substitutions, deletions and insertions that turn `reference` into `hypothesis`."""
    row = list(range(len(hypothesis) + 1))
    for count, phone in enumerate(reference, 1):
        previous_row, row = row, [count]
        for index, token in enumerate(hypothesis):
            row.append(
                min(
                    previous_row[index] + (phone != token),
                    previous_row[index + 1] + 1,
                    row[index] + 1,
                )
            )
    return row[-1]


def train_and_test(directory, voice=None):
    """Return a recogniser trained on 80% of the speakers, and its error rate on the others."""
    with (directory / "validated.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    rows = rows[:: 1 + len(rows) // 5000]  # the recogniser trains on 4000 clips at most
    clips = np.array([str(directory / "clips" / row["path"]) for row in rows])
    references = [transcribe_sentence(row["sentence"], voice or directory.name) for row in rows]
    speakers = [row["client_id"] for row in rows]
    train, test = next(GroupShuffleSplit(1, random_state=0).split(clips, groups=speakers))

    recogniser = HMMTokenizer().fit(clips[train], transcriptions=[references[row] for row in train])
    errors = sum(
        compute_edit_distance(references[row], [token for token in tokens if token != "<pause>"])
        for row, tokens in zip(test, recogniser.transform(clips[test]), strict=True)
    )
    return recogniser, errors / sum(len(references[row]) for row in test)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, help="contains validated.tsv and clips/")
    parser.add_argument("--voice", help="espeak-ng's voice; by default, the directory's name")
    parser.add_argument("--save", type=Path, help="where to store the recogniser")
    options = parser.parse_args()
    recogniser, error_rate = train_and_test(options.directory.resolve(), options.voice)
    print(f"{len(recogniser.symbols_) - 1} phones; {error_rate:.1%} errors on held-out speakers")
    if options.save:
        joblib.dump(recogniser, options.save)
