"""Corpus readers, and the bundled speech.

A reader yields an `Entry` for each clip to `make_corpus`, which validates the labels and files.
"""

from ._common_voice import read_common_voice
from ._corpus import Corpus
from ._directories import read_folders
from ._files import find_audio_files
from ._kaldi import read_kaldi
from ._list import read_list
from ._sample import load_recordings, load_sample

__all__ = [
    "Corpus",
    "find_audio_files",
    "load_recordings",
    "load_sample",
    "read_common_voice",
    "read_folders",
    "read_kaldi",
    "read_list",
]
