"""Rebuild the real recordings of `datasets.load_recordings`.

    python examples/reproduce/make_recordings.py DATA_DIRECTORY

The rule looks at no model's answers: for each language, the first two speakers in
speech/common-voice43.tsv with a clip of 4 to 6 s. The bundled models leave those speakers out.
"""

import sys
from pathlib import Path

import soundfile
from pretrained_corpus import SAMPLE_RATE, read_table

import fishervoice.datasets
from fishervoice.audio import load

LANGUAGES = "de", "en", "es", "fr", "ru", "zh"
OUTPUT_DIRECTORY = Path(fishervoice.datasets.__file__).with_name("recordings")
COMPRESSION_LEVEL = 0.935  # about 22 kbit/s


def main():
    speech_directory = Path(sys.argv[1]) / "speech"
    rows = read_table(speech_directory / "common-voice43.tsv")
    for language in LANGUAGES:
        paths = {}
        for row in rows:
            if row["language"] == language and 4 <= float(row["seconds"]) <= 6:
                paths.setdefault(row["speaker"], speech_directory / row["path"])
        (OUTPUT_DIRECTORY / language).mkdir(parents=True, exist_ok=True)
        for path in list(paths.values())[:2]:
            soundfile.write(
                OUTPUT_DIRECTORY / language / f"{path.stem}.ogg",
                load(path, SAMPLE_RATE),
                SAMPLE_RATE,
                subtype="OPUS",
                compression_level=COMPRESSION_LEVEL,
            )


if __name__ == "__main__":
    main()
