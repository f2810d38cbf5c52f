from collections import Counter
from pathlib import Path

import pytest
import soundfile

from fishervoice.audio import find_unusable
from fishervoice.datasets import load_sample


def test_sample_is_balanced_over_languages_and_speakers():
    _, languages, speakers = load_sample()
    counts = Counter(zip(languages, speakers, strict=True))
    assert set(languages) == {"de", "en", "es", "fi"}
    assert len(counts) == 4 * 25
    assert set(counts.values()) == {2}


def test_clips_are_short_wideband_and_small():
    clips = load_sample().clips
    headers = [soundfile.info(clip) for clip in clips]
    assert {(header.samplerate, header.channels) for header in headers} == {(16_000, 1)}
    assert all(2.5 < header.duration < 5 for header in headers)
    assert sum(Path(clip).stat().st_size for clip in clips) < 2_000_000


def test_a_corpus_in_place_of_its_clips_raises():
    with pytest.raises(ValueError, match=r"got a Corpus\. Pass its `clips`"):
        find_unusable(load_sample())
