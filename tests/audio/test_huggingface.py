"""Hugging Face `Audio` columns. The slow tests need `datasets`."""

import pickle
import tracemalloc
import zipfile
from types import SimpleNamespace

import pytest
from numpy.testing import assert_array_equal

from fishervoice import Clip, UnreadableAudioError
from fishervoice.audio import find_unusable, list_clips, load
from fishervoice.execution import check_clips
from fishervoice.verification._clip_table import describe_clip
from tests.audio.encoding import RATE, encode_soundfile, make_signal
from tests.fixtures import get_sample_files, get_small_model


def raise_decoding_error():
    raise RuntimeError("Invalid data")


def test_a_decoder_is_read_from_its_encoded_row():
    row = {"bytes": encode_soundfile(make_signal(3)), "path": "row.wav"}
    item = SimpleNamespace(get_all_samples=raise_decoding_error, _hf_encoded=row, stream_index=0)
    assert_array_equal(load(Clip(item, start=1), RATE), make_signal(3)[RATE:])
    row["bytes"] = b"text"
    with pytest.raises(UnreadableAudioError, match=r"'row\.wav'.*not audio"):
        load(item, RATE)


def test_a_failing_decoder_raises_a_clip_error():
    with pytest.raises(UnreadableAudioError, match="Invalid data"):
        load(SimpleNamespace(get_all_samples=raise_decoding_error), RATE)


@pytest.fixture
def make_dataset():
    datasets = pytest.importorskip("datasets")
    return lambda rows: datasets.Dataset.from_dict({"audio": rows}).cast_column(
        "audio", datasets.Audio()
    )


@pytest.mark.slow
def test_every_view_of_a_column_gives_the_scores_of_its_files(make_dataset):
    paths = [str(path) for path in get_sample_files()[0][:3]]
    rows = [{"bytes": None, "path": path} for path in paths]
    with open(paths[1], "rb") as file:  # noqa: PTH123
        rows[1] = {"bytes": file.read(), "path": "embedded.ogg"}
    dataset, model = make_dataset(rows[::-1]).select([2, 1, 0]), get_small_model()
    column, streamed = dataset["audio"], dataset.to_iterable_dataset()["audio"]
    for clips in column, streamed, pickle.loads(pickle.dumps(check_clips(column))):
        assert_array_equal(model.decision_function(clips), model.decision_function(paths))


@pytest.mark.slow
def test_bad_rows_are_clip_errors_with_index_and_path(make_dataset):
    good = {"bytes": None, "path": str(get_sample_files()[0][0])}
    bad = [{"bytes": b"text", "path": "bad.mp3"}, {"bytes": None, "path": "missing.wav"}, None]
    dataset = make_dataset([good, *bad, good])
    with pytest.raises(UnreadableAudioError, match=r"Clip 1 \('bad\.mp3'\)"):
        get_small_model().predict(dataset.select([0, 1])["audio"])
    for column in dataset["audio"], dataset.to_iterable_dataset()["audio"]:
        errors = find_unusable(column)
        assert [error.index for error in errors] == [1, 2, 3]
        assert errors[1].name == "'missing.wav'"


@pytest.mark.slow
def test_rows_inside_an_archive_are_read_through_the_dataset(make_dataset, tmp_path):
    with zipfile.ZipFile(tmp_path / "clips.zip", "w") as archive:
        archive.writestr("a.wav", encode_soundfile(make_signal(3)))
    paths = [f"zip://{name}::{tmp_path / 'clips.zip'}" for name in ("a.wav", "missing.wav")]
    dataset = make_dataset([{"bytes": None, "path": path} for path in paths])
    for column in dataset["audio"], dataset.to_iterable_dataset()["audio"]:
        present, missing = list_clips(column)
        assert_array_equal(load(present, RATE), make_signal(3))
        with pytest.raises(UnreadableAudioError, match=r"missing\.wav.*reading it raised"):
            load(missing, RATE)


@pytest.mark.slow
def test_listed_decoders_give_the_samples_of_their_files(make_dataset):
    pytest.importorskip("torchcodec")
    (decoder,) = make_dataset([{"bytes": encode_soundfile(make_signal(3)), "path": None}])["audio"]
    assert_array_equal(load(decoder, RATE), make_signal(3))


@pytest.mark.slow
def test_listing_a_column_neither_decodes_nor_copies_it(make_dataset):
    content = encode_soundfile(make_signal())
    column = make_dataset(50 * [{"bytes": content, "path": None}])["audio"]
    check_clips(column)
    tracemalloc.start()
    try:
        clips = check_clips(column)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(clips) == 50
    assert peak_bytes < len(content)


def test_a_table_names_a_decoder_by_the_path_of_its_row():
    row = {"bytes": b"text", "path": "row.wav"}
    assert describe_clip(SimpleNamespace(_hf_encoded=row, stream_index=0), 0) == "row.wav"
