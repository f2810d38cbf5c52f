"""Iterators of clips that reuse buffers, close files or fail to read, and PyArrow columns."""

import io
import zlib
from itertools import count, islice

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fishervoice import Clip, UnreadableAudioError
from fishervoice.audio import find_unusable, iterate_clips, list_clips, load
from tests.audio.encoding import RATE, encode_soundfile, make_signal
from tests.fixtures import get_sample_files

SIGNALS = np.split(make_signal(3), 3)


class UnseekableFile(io.BytesIO):
    def seekable(self):
        return False


def reuse_array(wrap):
    buffer = np.empty(RATE, np.float32)
    for signal in SIGNALS:
        buffer[:] = signal
        yield wrap(buffer)


def reuse_bytes(wrap):
    buffer = bytearray(len(encode_soundfile(SIGNALS[0])))
    for signal in SIGNALS:
        buffer[:] = encode_soundfile(signal)
        yield wrap(buffer)


def reuse_mapping():
    row = {}
    for signal in SIGNALS:
        row["bytes"] = encode_soundfile(signal)
        yield row


def reuse_file():
    file = io.BytesIO()
    for signal in SIGNALS:
        file.seek(0)
        file.write(encode_soundfile(signal))
        yield file


def close_files(file_type, wrap=lambda file: file):
    for signal in SIGNALS:
        with file_type(encode_soundfile(signal)) as file:
            yield wrap(file)


GENERATORS = {
    "pair": lambda: reuse_array(lambda buffer: (buffer, RATE)),
    "view": lambda: reuse_array(lambda buffer: [buffer[None], RATE]),
    "array in a Clip": lambda: reuse_array(lambda buffer: Clip((buffer, RATE), end=5)),
    "array in a mapping": lambda: reuse_array(lambda x: {"array": x, "sampling_rate": RATE}),
    "bytearray": lambda: reuse_bytes(lambda buffer: buffer),
    "memoryview": lambda: reuse_bytes(memoryview),
    "mapping": reuse_mapping,
    "rewritten file": reuse_file,
    "closed files": lambda: close_files(io.BytesIO),
    "closed streams in a Clip": lambda: close_files(UnseekableFile, Clip),
}


@pytest.mark.parametrize("name", GENERATORS)
def test_each_item_of_a_generator_keeps_its_content(name):
    assert_array_equal([load(clip, RATE) for clip in list_clips(GENERATORS[name]())], SIGNALS)


@pytest.mark.parametrize("file_type", [io.BytesIO, UnseekableFile])
def test_spans_from_a_generator_share_one_copy(file_type):
    file = file_type(encode_soundfile(make_signal(3)))
    for source, key in (file, "bytes"), ((make_signal(3), RATE), 0):
        clips = list_clips(Clip(source, start=start, end=start + 1) for start in range(3))
        assert_array_equal([load(clip, RATE) for clip in clips], SIGNALS)
        assert clips[0].source[key] is clips[2].source[key]


def test_iteration_is_lazy_and_lists_are_not_copied():
    assert list(islice(iterate_clips(map(str, count())), 2)) == ["0", "1"]
    clips = [(SIGNALS[0], RATE), io.BytesIO()]
    assert list(map(id, iterate_clips(clips))) == list(map(id, clips))


@pytest.mark.parametrize("collect", [list, iter])
@pytest.mark.parametrize("method", ["read", "seek", "tell"])
@pytest.mark.parametrize("error_type", [ConnectionResetError, EOFError, zlib.error])
def test_a_failing_file_object_is_that_clips_error(collect, method, error_type):
    def raise_error(*_):
        raise error_type("interrupted")

    file = type("FailingFile", (io.BytesIO,), {method: raise_error, "name": "call.wav"})()
    path = get_sample_files()[0][0]
    (error,) = find_unusable(collect([path, file, path]))
    assert (type(error), error.index, error.name) == (UnreadableAudioError, 1, "'call.wav'")
    assert error.cause == f"reading it raised {error_type.__name__}: interrupted"


def test_pyarrow_columns_give_python_values():
    pa = pytest.importorskip("pyarrow")
    paths = ["a.wav", None, "b.wav"]
    chunked = pa.chunked_array([paths[:1], paths[1:]])
    for column in pa.array(paths), chunked, chunked.dictionary_encode(), list(chunked):
        assert list_clips(column) == paths
    rows = [{"bytes": b"content", "path": "a.wav"}]
    assert list_clips(pa.array(rows)) == rows
