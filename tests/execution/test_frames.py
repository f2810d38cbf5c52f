import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import train_test_split

from fishervoice import MFCCFeaturizer
from fishervoice.execution import _buffer, map_frames
from tests.fixtures import count_decodings, get_sample_files


@pytest.fixture
def frames():
    return MFCCFeaturizer().fit_transform(get_sample_files()[0][:4])


def test_frames_are_computed_when_read_and_then_buffered():
    with count_decodings() as read:
        frames = MFCCFeaturizer().fit_transform(get_sample_files()[0])
        assert (frames.shape, read.call_count) == ((24,), 0)
        frames[3][:] = 0
        assert frames[2:5][1].any()
        assert read.call_count == 1


@pytest.mark.parametrize(
    "index", [slice(None, None, -2), slice(9, 9), [3, 3, 0], np.array([True, False, True, False])]
)
def test_indexed_like_an_array(frames, index):
    lengths = np.array([len(array) for array in frames])
    assert [len(array) for array in frames[index]] == lengths[index].tolist()


def test_single_indices_and_splits(frames):
    assert_array_equal(frames[-1], frames[np.int64(3)])
    assert_array_equal(train_test_split(frames, shuffle=False)[1][0], frames[3])
    with pytest.raises(IndexError):
        frames[4]


def test_later_changes_of_parameters_or_directory_do_not_reach_frames(tmp_path, monkeypatch):
    path = Path(get_sample_files()[0][0])
    monkeypatch.chdir(path.parent)
    stage = MFCCFeaturizer()
    frames = stage.fit_transform([path.name])
    stage.set_params(deltas=0)
    monkeypatch.chdir(tmp_path)
    assert frames[0].shape[1] == 39


def test_the_buffer_is_never_pickled(frames):
    empty = len(pickle.dumps(frames))
    expected = list(frames)
    assert len(pickle.dumps(frames)) == empty
    assert_array_equal(pickle.loads(pickle.dumps(frames))[2], expected[2])


def test_the_buffer_is_bounded(frames, monkeypatch):
    monkeypatch.setattr(_buffer, "BUFFER_BYTES", frames[0].nbytes)
    bounded = MFCCFeaturizer().fit_transform(get_sample_files()[0][:4])
    list(bounded)
    with count_decodings() as read:
        list(bounded)
    assert read.call_count == 3


def test_a_last_pass_keeps_no_frames(frames):
    means = list(map_frames(frames, lambda array: array.mean(axis=0)))
    with count_decodings() as read:
        assert_array_equal(means, [array.mean(axis=0) for array in frames])
    assert read.call_count == 4
