"""Training on one long recording for each language."""

import numpy as np
import pytest

from fishervoice import Clip, make_verifier
from fishervoice.execution import check_clips
from fishervoice.verification._recordings import split_recordings

LANGUAGES = ["de", "en", "fi"]


@pytest.fixture(scope="module")
def recordings(sample):
    def join_clips(language):
        clips = sample.train.X[sample.train.y == language]
        return np.concat([samples for samples, _ in clips]), 8000

    return list(map(join_clips, LANGUAGES))


def test_windows_stay_inside_the_span_and_other_clips_keep_their_indices(recordings):
    clips = check_clips([recordings[0], Clip(recordings[1], start=10, end=40), recordings[2]])
    result, origins = split_recordings(clips, np.array(["a", "b", "a"]), 2)
    assert origins.tolist() == [0, 1, 2] + [1] * (len(origins) - 3)
    assert result.variants[0] is clips.variants[0]
    assert result.variants[2] is clips.variants[2]
    bounds = [[item.clip.start, item.clip.end] for item in result[origins == 1].variants]
    assert len(bounds) == 4
    assert np.diff(np.r_[10, np.ravel(bounds), 40]).min() > -1e-6


def test_one_recording_of_each_language_trains_a_verifier(recordings, sample):
    verifier = make_verifier(M=16).fit(recordings, LANGUAGES)
    rows = np.isin(sample.test.y, LANGUAGES)
    accuracy = verifier.score(sample.test.X[rows], sample.test.y[rows])
    assert accuracy > 0.7
    assert verifier.predict_proba(sample.test.X[rows]).max(axis=1).mean() < accuracy + 0.1
