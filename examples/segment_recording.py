"""List where each language is spoken in a recording, and draw it in timeline.png.

Usage: python examples/segment_recording.py [RECORDING [LANGUAGE ...]]

It uses the pretrained model. If you know the languages, such as "en es", list them. Without
RECORDING, a dialogue is joined from bundled clips. Needs the plot extra (matplotlib).
"""

import sys
from itertools import product

import numpy as np

from fishervoice import TimelineDisplay, load_pretrained, summarize_segments
from fishervoice.audio import load
from fishervoice.datasets import load_recordings

RATE = 16000


def join_dialogue():
    """Return a recording whose language changes with every sentence, after a short pause."""
    clips, languages, _ = load_recordings()
    parts = []
    for index, language in product(range(2), ["en", "es"]):
        parts += [load(clips[languages == language][index], RATE), np.zeros(RATE // 2)]
        print(f"Joined {language}, until {sum(map(len, parts)) / RATE:.1f} s")
    return np.concatenate(parts), RATE


def main(recording=None, *candidates):
    if recording is None:
        recording = join_dialogue()
    segments = load_pretrained().segment(recording, candidates=candidates or None)
    for start, end, language, confidence in segments:
        print(f"{start:7.1f} to {end:7.1f} s: {language} ({confidence:.0%})")
    for language, duration, fraction in zip(*summarize_segments(segments).values(), strict=True):
        print(f"{language}: {duration:.1f} s in all, {fraction:.0%} of the speech")
    TimelineDisplay(segments).plot().figure_.savefig("timeline.png", dpi=150)
    print("Saved timeline.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
