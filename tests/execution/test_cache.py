import errno
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import FeatureUnion

from fishervoice import (
    Cache,
    Clip,
    HMMTokenizer,
    MFCCFeaturizer,
    SpeechPipeline,
    UnreadableAudioError,
    make_pipeline,
    make_verifier,
)
from fishervoice.execution import _cache
from fishervoice.ubm import _background
from tests.fixtures import (
    RATE,
    count_decodings,
    get_sample_arrays,
    get_sample_files,
    load_speech,
    score_magnitude,
)


def list_entries(directory):
    return sorted((directory / "fishervoice-cache").iterdir())


def fetch_value(cache, key, value):
    return _cache.fetch_cached(cache, lambda: key, lambda: np.full(1000, value))[0]


def rewrite_audio(path, samples):
    """Put other audio in a file, keeping its size and date."""
    status = path.stat()
    soundfile.write(path, samples, RATE)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size


@pytest.fixture
def corpus(tmp_path):
    """Provide eight WAV files of two languages."""
    paths = [tmp_path / f"{index}.wav" for index in range(8)]
    for index, path in enumerate(paths):
        soundfile.write(path, load_speech(index)[:20000], RATE)
    return paths, list("aaaabbbb")


def fit_and_score(model, clips, languages):
    return model.fit(clips, languages).decision_function(clips)


def test_a_second_run_decodes_nothing_even_after_the_files_move(corpus, tmp_path):
    paths, languages = corpus
    expected = fit_and_score(make_pipeline(M=4), paths, languages)
    assert_array_equal(
        fit_and_score(make_pipeline(M=4, memory=tmp_path), paths, languages), expected
    )
    moved, written = [path.rename(path.with_suffix(".x")) for path in paths], list_entries(tmp_path)
    for memory in tmp_path, str(tmp_path), Cache(tmp_path, 1), joblib.Memory(tmp_path):
        with count_decodings() as read:
            model = make_pipeline(M=4, memory=memory, n_jobs=2)
            assert_array_equal(fit_and_score(model, moved, languages), expected)
        assert (read.call_count, list_entries(tmp_path)) == (0, written)


def test_a_changed_file_is_never_served(corpus, tmp_path):
    model = make_pipeline(M=4, memory=tmp_path)
    before = fit_and_score(model, *corpus)
    rewrite_audio(corpus[0][0], load_speech(9)[:20000])
    assert model.decision_function(corpus[0])[0] != before[0]
    assert_array_equal(fit_and_score(model, *corpus), fit_and_score(make_pipeline(M=4), *corpus))


def test_a_file_that_changes_between_hashing_and_reading_raises(corpus, tmp_path):
    frames = MFCCFeaturizer(memory=tmp_path).fit_transform(corpus[0])
    frames._get_key()
    soundfile.write(corpus[0][0], load_speech(9), RATE)
    with pytest.raises(UnreadableAudioError, match="changed while it was in use"):
        frames[0]


def test_arrays_are_distinguished_by_values_rate_span_and_channel(tmp_path):
    stereo = np.column_stack([load_speech(0)[:20000], load_speech(1)[:20000]])
    clips = [(stereo, RATE), (stereo[::-1], RATE), (stereo, 12000)]
    clips += [Clip(clips[0], **part) for part in ({"channel": 1}, {"start": 0.2}, {"end": 1})]
    stages = MFCCFeaturizer(memory=tmp_path), MFCCFeaturizer()
    for actual, expected in zip(*(stage.fit_transform(clips) for stage in stages), strict=True):
        assert_array_equal(actual, expected)


@pytest.mark.slow
def test_a_changed_parameter_is_never_served(corpus, tmp_path):
    model = make_pipeline(M=4, memory=tmp_path).set_params(ubm__max_frames=999)
    base = fit_and_score(model, *corpus)
    for name, value in {
        "speeds": (0.9, 1.1),
        "mfcc__analysis_rate": 16000,
        "mfcc__n_filters": 20,
        "mfcc__detect_speech": False,
        "ubm__M": 3,
        "ubm__n_iter": 2,
        "ubm__max_frames": 500,
        "ubm__random_state": 1,
        "ubm__balance": True,
        "ubm__relevance": 1,
        "ubm__temperature": 1,
        "ubm__m_norm": False,
    }.items():
        changed = clone(model).set_params(**{name: value})
        actual = fit_and_score(changed, *corpus)
        assert (actual != base).any(), name
        assert_array_equal(
            actual,
            fit_and_score(changed.set_params(mfcc__memory=None, ubm__memory=None), *corpus),
            name,
        )


def test_another_version_of_the_source_or_a_library_is_never_served(tmp_path, monkeypatch):
    monkeypatch.setattr(_cache, "_compute_code_digest", _cache._compute_code_digest.__wrapped__)
    package = tmp_path / "package"
    (package / "execution").mkdir(parents=True)
    monkeypatch.setattr(_cache, "__file__", str(package / "execution" / "_cache.py"))
    cache = Cache(tmp_path)
    assert [fetch_value(cache, "key", value) for value in (1, 2)] == [1, 1]
    (package / "stage.py").write_text("new = True")
    assert fetch_value(cache, "key", 3) == 3
    monkeypatch.setattr(_cache.metadata, "distributions", lambda name: [mock.Mock(version="99")])
    assert fetch_value(cache, "key", 4) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "grid", "ubms"),
    [
        ("fishervoice", {"subspace__e1": [0.5, 1.0], "subspace__e2": [0.5, 1.0]}, 3),
        ("fishervoice", {"ubm__M": [3, 4]}, 5),
        ("nmfvoice", {"subspace__R": [3, 4]}, 3),
    ],
)
def test_a_search_does_each_costly_step_once_and_gives_the_uncached_scores(
    tmp_path, system, grid, ubms
):
    def search(memory):
        paths, languages, speakers = (column[::3] for column in get_sample_files())
        model = make_pipeline(system, M=4, memory=memory)
        searcher = GridSearchCV(model, grid, cv=GroupKFold(2), scoring=score_magnitude)
        return searcher.fit(paths, languages, groups=speakers).cv_results_["mean_test_score"]

    with (
        count_decodings() as read,
        mock.patch.object(_background, "train_mixture", wraps=_background.train_mixture) as train,
        mock.patch.object(_background, "stack_results", wraps=_background.stack_results) as adapt,
    ):
        cached = search(tmp_path)
    # Each fold's UBM adapts to its training and test clips; the refit's has no test clips.
    assert (read.call_count, train.call_count, adapt.call_count) == (8, ubms, 2 * ubms - 1)
    assert_array_equal(cached, search(None))


def test_a_loaded_model_writes_nothing_and_needs_no_directory(tmp_path):
    clips, languages, _ = get_sample_arrays()
    model = make_pipeline(M=4, memory=tmp_path / "cache").fit(clips, languages)
    expected, stored = model.decision_function(get_sample_files()[0][:2]), pickle.dumps(model)
    shutil.rmtree(tmp_path / "cache")
    assert_array_equal(pickle.loads(stored).decision_function(get_sample_files()[0][:2]), expected)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("kept", [0, 50, 4000])
def test_a_damaged_entry_is_computed_again(tmp_path, kept):
    fetch_value(Cache(tmp_path), "key", 1)
    os.truncate(list_entries(tmp_path)[0], kept)
    assert [fetch_value(Cache(tmp_path), "key", value) for value in (2, 3)] == [2, 2]


@pytest.mark.parametrize("offset", [0, 10, 30, 60, 2000, -4])
def test_an_entry_with_zeroed_bytes_is_computed_again(tmp_path, offset):
    fetch_value(Cache(tmp_path), "key", -1)
    with list_entries(tmp_path)[0].open("r+b") as file:
        file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
        file.write(bytes(4))
    assert [fetch_value(Cache(tmp_path), "key", value) for value in (2, 3)] == [2, 2]


@pytest.mark.parametrize(
    ("owner", "name", "code"),
    [(np, "save", errno.ENOSPC), (Path, "mkdir", errno.EROFS), (Path, "replace", errno.ENOENT)],
    ids=["full", "read-only", "deleted"],
)
def test_a_failing_directory_does_not_stop_the_job(corpus, tmp_path, owner, name, code):
    expected = fit_and_score(make_pipeline(M=4), *corpus)
    with mock.patch.object(owner, name, side_effect=OSError(code, os.strerror(code))) as failure:
        actual = fit_and_score(make_pipeline(M=4, memory=tmp_path / "cache"), *corpus)
    assert failure.called
    assert_array_equal(actual, expected)
    assert list(tmp_path.glob("cache/*/*")) == []


def test_the_memory_of_the_pipeline_itself_is_never_stale(corpus, tmp_path):
    model = make_pipeline(M=4).set_params(memory=tmp_path)
    clone(model).fit(*corpus)
    with count_decodings() as read:
        clone(model).fit(*corpus)
    assert not read.called
    rewrite_audio(corpus[0][0], load_speech(9)[:20000])
    assert_array_equal(fit_and_score(model, *corpus), fit_and_score(make_pipeline(M=4), *corpus))
    assert model.memory == tmp_path


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(M=4),
        make_pipeline("phone-svm").set_params(tokenizer=HMMTokenizer(4, max_clips=4)),
        make_verifier(M=4),
    ],
    ids=["acoustic", "phonotactic", "verifier"],
)
def test_nothing_is_written_after_memory_is_set_to_none(corpus, tmp_path, model):
    names = [name for name in model.get_params() if name.endswith("memory")]
    model = clone(model).set_params(**dict.fromkeys(names, tmp_path / "cache")).fit(*corpus)
    shutil.rmtree(tmp_path / "cache")
    model.set_params(**dict.fromkeys(names)).predict(get_sample_files()[0][:2])
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("make_model", [make_pipeline, make_verifier])
def test_a_recipes_own_memory_parameter_stops_caching(corpus, tmp_path, make_model):
    model = make_model(M=4, memory=tmp_path / "cache").fit(*corpus)
    shutil.rmtree(tmp_path / "cache")
    model.set_params(memory=None).predict(get_sample_files()[0][:2])
    assert not (tmp_path / "cache").exists()


def test_a_feature_union_is_neither_stale_nor_changed_by_a_failed_refit(corpus, tmp_path):
    union = FeatureUnion([("first", make_pipeline(M=4)[:2].set_params(ubm__flatten=True))])
    model = SpeechPipeline([("union", union), ("last", RidgeClassifier())], memory=tmp_path)
    before = fit_and_score(model, *corpus)
    rewrite_audio(corpus[0][0], load_speech(9)[:20000])
    after = fit_and_score(model, *corpus)
    assert not np.allclose(after, before)
    assert_array_equal(after, fit_and_score(clone(model).set_params(memory=None), *corpus))
    with pytest.raises(ValueError, match="alpha"):
        model.set_params(last__alpha=-1).fit(corpus[0][2:], corpus[1][2:])
    assert_array_equal(model.decision_function(corpus[0]), after)


def test_eviction_spares_foreign_files(tmp_path):
    (tmp_path / "fishervoice-cache").mkdir()
    foreign_paths = [tmp_path / "fishervoice-cache" / name for name in ("notes.txt", "mine.npy")]
    for path in foreign_paths:
        path.write_bytes(bytes(200_000))
    for number in range(40):
        fetch_value(Cache(tmp_path, max_gigabytes=1e-4), str(number), number)
    assert set(foreign_paths) <= set(list_entries(tmp_path))
    assert len(list_entries(tmp_path)) < 20


def test_the_size_limit_evicts_the_least_recently_used_and_nothing_else(tmp_path):
    cache = Cache(tmp_path, max_gigabytes=1e-4)
    (tmp_path / "mine.npy").write_bytes(bytes(200_000))
    for number in range(40):
        assert fetch_value(cache, "favourite", number) == 0
        fetch_value(cache, f"key {number}", number)
        assert sum(path.stat().st_size for path in list_entries(tmp_path)) <= 100_000
        for path in list_entries(tmp_path):  # some file systems have coarse clocks
            os.utime(path, (0, path.stat().st_mtime - 10))
    assert (fetch_value(cache, "key 39", -1), fetch_value(cache, "key 0", -1)) == (39, -1)
    assert (tmp_path / "mine.npy").exists()


def test_threads_share_a_directory_while_it_evicts(tmp_path):
    cache, numbers = Cache(tmp_path, max_gigabytes=5e-5), [n % 9 for n in range(400)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: fetch_value(cache, str(n), n), numbers)) == numbers


KILLED_WRITER = """
import os, sys, numpy as np
from fishervoice.execution import _cache

def exit_after_saving(file, array, save=np.save, **options):
    save(file, array)
    file.flush()
    os._exit(9)

np.save = exit_after_saving
_cache._compute_code_digest = str
_cache.fetch_cached(_cache.Cache(sys.argv[1]), lambda: "key", lambda: np.ones(1000))
"""


@pytest.mark.slow
def test_a_killed_writer_leaves_nothing_that_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(_cache, "_compute_code_digest", str)
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path]).returncode == 9
    assert len(list_entries(tmp_path)) == 1
    assert fetch_value(Cache(tmp_path), "key", 2) == 2
