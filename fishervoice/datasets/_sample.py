"""The speech that ships with the package."""

from pathlib import Path

from ._corpus import Corpus
from ._directories import read_folders


def load_sample() -> Corpus:
    """Return 200 clips of synthetic speech in German, English, Spanish and Finnish.

    Each of 25 espeak-ng voices says two sentences in each language, and no sentence is
    repeated. The clips are Ogg Opus files of about four seconds, at 16 kHz. They serve examples and
    tests: accuracy on synthetic speech says nothing about accuracy on real speech.

    Returns
    -------
    Corpus
        Paths, languages and speakers, each of shape (200,).

    Examples
    --------
    >>> from fishervoice.datasets import load_sample
    >>> clips, languages, speakers = load_sample()
    >>> len(clips), sorted(set(languages)), len(set(speakers))
    (200, ['de', 'en', 'es', 'fi'], 25)
    """
    return read_folders(Path(__file__).parent / "sample")


def load_recordings() -> Corpus:
    """Return 12 real clips of about five seconds, for trying the pretrained models.

    There are two speakers each of German, English, Spanish, French, Russian and Mandarin. The clips
    are from Mozilla Common Voice 6.1 (CC0), recorded and validated by its volunteers, as Ogg Opus.

    Returns
    -------
    Corpus
        Paths and languages, each of shape (12,). Each clip has its own speaker.

    Examples
    --------
    >>> from fishervoice.datasets import load_recordings
    >>> load_recordings().languages[::2].tolist()
    ['de', 'en', 'es', 'fr', 'ru', 'zh']
    """
    return read_folders(Path(__file__).parent / "recordings")
