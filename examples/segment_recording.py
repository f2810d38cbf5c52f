"""List where each language is spoken in a recording, and draw it in timeline.png.

Usage: python examples/segment_recording.py [RECORDING [DIRECTORY]]

DIRECTORY holds the training clips: a subdirectory a language, and in those one a speaker.
Without it, the bundled sample of synthetic speech is used, which will not do for real speech.
Without RECORDING, one is joined from held-out speakers. Needs the plot extra.
"""

import sys

import numpy as np

from fishervoice import TimelineDisplay, make_verifier
from fishervoice.audio import load
from fishervoice.datasets import load_sample, read_folders

RATE = 16000


def join_turns(clips, languages):
    """Return a recording with a turn in each language, and a pause after each."""
    parts = []
    for language in np.unique(languages):
        parts += [load(clip, RATE) for clip in clips[languages == language]]
        print(f"Joined {language}, until {sum(map(len, parts)) / RATE:.1f} s")
        parts.append(np.zeros(3 * RATE))
    return np.concatenate(parts), RATE


def main(recording=None, directory=None):
    clips, languages, speakers = read_folders(directory) if directory else load_sample()
    train = np.ones(len(clips), bool)
    if recording is None:
        train = speakers < "voice20"
        recording = join_turns(clips[~train], languages[~train])

    print(f"Training on {train.sum()} clips of {directory or 'synthetic speech'}")
    verifier = make_verifier(n_jobs=-1).fit(clips[train], languages[train], groups=speakers[train])

    segments = verifier.segment(recording)
    for start, end, language, confidence in segments:
        print(f"{start:7.1f} to {end:7.1f} s: {language} ({confidence:.0%})")
    TimelineDisplay(segments).plot().figure_.savefig("timeline.png", dpi=150)
    print("Saved timeline.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
