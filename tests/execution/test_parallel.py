"""Threads, processes, Dask and progress bars."""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from fishervoice import (
    NoSpeechError,
    UnreadableAudioError,
    make_pipeline,
    make_verifier,
)
from fishervoice.audio import find_unusable, load
from fishervoice.execution import _executor, map_frames
from fishervoice.execution._parallel import map_tasks
from tests.fixtures import (
    count_decodings,
    get_sample_arrays,
    get_sample_files,
    get_small_model,
    score_magnitude,
)

SILENCE = np.zeros(8000), 8000


def get_blas_threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    with threadpool_limits(2):
        if get_blas_threads() != {2}:
            pytest.skip("this BLAS has no threads to set")
        yield


def assert_agree(scores, expected):
    assert_allclose(scores, expected, atol=1e-3 * np.ptp(expected))


@pytest.mark.parametrize("n_jobs", [2, -1])
def test_threads_agree_with_one_job(n_jobs):
    clips, languages, _ = get_sample_arrays()
    model = clone(get_small_model()).set_params(ubm__n_jobs=n_jobs).fit(clips, languages)
    assert_agree(model.decision_function(clips), get_small_model().decision_function(clips))


def test_workers_run_together_on_one_blas_thread_each(two_blas_threads):
    barrier = threading.Barrier(2, timeout=30)
    assert list(map_tasks(lambda _: get_blas_threads(barrier.wait()), range(2), 2)) == [{1}, {1}]
    assert get_blas_threads() == {2}


def test_blas_is_restored_by_the_last_of_overlapping_callers(two_blas_threads):
    first, second = map_tasks(abs, range(3), 2), map_tasks(abs, range(3), 2)
    next(first), next(second), list(first)
    assert get_blas_threads() == {1}
    list(second)
    assert get_blas_threads() == {2}


def test_a_worker_s_error_names_the_clip_and_restores_blas(two_blas_threads):
    clips, languages, _ = get_sample_arrays()
    with pytest.raises(NoSpeechError, match="Clip 24"):
        make_pipeline(n_jobs=2).fit([*clips, SILENCE], [*languages, "de"])
    assert get_blas_threads() == {2}


@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_one_loaded_model_serves_many_threads(tmp_path, two_blas_threads, n_jobs):
    joblib.dump(get_small_model(), tmp_path / "model")
    model = joblib.load(tmp_path / "model").set_params(ubm__n_jobs=n_jobs)
    requests = [get_sample_files()[0][row : row + 2] for row in range(12)]
    expected, state = [model.decision_function(clips) for clips in requests], joblib.hash(model)
    with ThreadPoolExecutor(6) as pool:
        assert_agree(list(pool.map(model.decision_function, requests)), expected)
    assert (get_blas_threads(), joblib.hash(model)) == ({2}, state)


def test_a_first_caller_that_finishes_first_leaves_blas_unchanged(two_blas_threads):
    first, second = map_tasks(abs, range(3), 2), map_tasks(abs, range(3), 2)
    with ThreadPoolExecutor(1) as first_thread, ThreadPoolExecutor(1) as second_thread:
        for function in next, list:
            first_thread.submit(function, first).result()
            second_thread.submit(function, second).result()
    assert get_blas_threads() == {2}


@pytest.mark.parametrize("recipe", ["fishervoice", "dot-scoring"])
def test_predict_without_n_jobs_sets_no_thread_limit(recipe):
    clips, languages, speakers = get_sample_arrays()
    verifier = make_verifier(recipe, M=4).set_params(estimator__max_rows=0)
    verifier.fit(clips, languages, speakers)
    with mock.patch.object(ThreadpoolController, "limit") as limit:
        verifier.predict(clips[:3])
    assert not limit.called


@pytest.mark.parametrize(
    "config",
    [
        {"require": "sharedmem"},
        pytest.param({"backend": "multiprocessing"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_other_joblib_configurations(config):
    paths = get_sample_files()[0][:6]
    model = deepcopy(get_small_model()).set_params(ubm__n_jobs=2)
    with joblib.parallel_config(**config):
        scores = model.decision_function(paths)
    assert_agree(scores, get_small_model().decision_function(paths))


def test_audio_in_memory_is_read_in_threads():
    frames = make_pipeline()["mfcc"].fit_transform(get_sample_arrays()[0][:4])
    assert set(map_frames(frames, lambda _: os.getpid(), n_jobs=2)) == {os.getpid()}


def test_only_the_main_thread_starts_processes():
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(list, map_tasks(lambda _: os.getpid(), range(2), 2, "processes"))
    assert result.result() == [os.getpid()] * 2


def test_progress_bars_show_only_when_asked_for(capsys):
    clips, languages, _ = get_sample_arrays()
    for verbose in False, True:
        make_pipeline("nmfvoice", M=2, verbose=verbose).fit(clips[::6], languages[::6])
        find_unusable(clips, verbose=verbose)
        output, bars = capsys.readouterr()
        assert (output, bool(bars)) == ("", verbose)
    assert "Checking: 100%" in bars
    assert len(set(re.findall(r"([A-Z][\w ]+): 100%", bars))) >= 5


@pytest.fixture(scope="module")
def processes():
    yield
    get_reusable_executor(reuse=True).shutdown()


@pytest.mark.slow
def test_files_are_read_in_processes_with_the_same_scores(processes):
    paths, languages, _ = get_sample_files()
    expected = make_pipeline(M=8).fit(paths, languages).decision_function(paths)
    with count_decodings() as read:
        model = make_pipeline(M=8, n_jobs=2).fit(paths, languages)
        assert_agree(model.decision_function(paths), expected)
        with pytest.raises(UnreadableAudioError, match="Clip 24"):
            model.predict([*paths, b"not audio"])
    assert not read.called


@pytest.mark.slow
def test_frames_from_processes_are_kept_for_the_next_pass(processes):
    frames = make_pipeline()["mfcc"].fit_transform(get_sample_files()[0])
    with count_decodings() as read:
        lengths = list(map_frames(frames, len, retain=True, n_jobs=2))
        assert list(map(len, frames)) == lengths
        assert set(map_frames(frames, lambda _: os.getpid(), n_jobs=2)) == {os.getpid()}
    assert not read.called


@pytest.mark.slow
def test_a_parallel_search_shares_its_cache_and_agrees(processes, tmp_path):
    paths, languages, speakers = get_sample_files()

    def search(n_jobs, memory):
        model = make_pipeline(M=4, n_jobs=n_jobs, memory=memory)
        grid = {"subspace__e2": [0.5, 1.0]}
        searcher = GridSearchCV(
            model, grid, cv=GroupKFold(2), scoring=score_magnitude, n_jobs=n_jobs
        )
        return searcher.fit(paths, languages, groups=speakers).cv_results_["mean_test_score"]

    with count_decodings() as read:
        scores = search(2, tmp_path)
    assert not read.called  # the refit finds the workers' results
    assert_agree(scores, search(None, None))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("get_data", [get_sample_files, get_sample_arrays])
def test_dask_workers_do_the_reading_and_return_no_frames(client, get_data, monkeypatch):
    clips, languages, _ = get_data()
    model = make_pipeline(M=8).set_params(ubm__max_frames=960)
    expected = clone(model).fit(clips, languages).decision_function(clips)
    shapes = set()

    def record_shapes(*arguments, **options):
        for batch in map_tasks(*arguments, **options):
            shapes.update(result.shape for (result,) in batch)
            yield batch

    monkeypatch.setattr(_executor, "map_tasks", record_shapes)
    with count_decodings() as read, joblib.parallel_config(backend="dask"):
        assert_agree(model.fit(clips, languages).decision_function(clips), expected)
    assert not read.called
    assert max(row_count for row_count, _ in shapes) <= 10  # sampled frames and supervectors


def exit_once(marker, length, transform, samples, *arguments):
    """Call `transform`, except that the first worker with a clip of that `length` exits."""
    if len(samples) == length and not marker.exists():
        marker.touch()
        os._exit(9)
    return transform(samples, *arguments)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["files", "arrays"])
def test_a_dask_worker_killed_midway_changes_nothing(client, form, tmp_path):
    client.wait_for_workers(2)
    arrays = [(load(path, 8000), 8000) for path in get_sample_files()[0]]
    frames = get_small_model()["mfcc"].transform(
        arrays if form == "arrays" else get_sample_files()[0]
    )
    expected = get_small_model()["ubm"].transform(frames)
    transform = partial(
        exit_once, tmp_path / "died", len(arrays[12][0]), frames._function.transform
    )
    frames._function = frames._function._replace(transform=transform)
    with count_decodings() as read, joblib.parallel_config(backend="dask"):
        assert_allclose(get_small_model()["ubm"].transform(frames), expected, atol=1e-5)
    assert (tmp_path / "died").exists()
    assert not read.called


@pytest.mark.slow
def test_dask_workers_identify_batches_and_stop_early(client, verifier, make_speech):
    client.wait_for_workers(2)  # with only one, the caller would do the work
    clips = [*get_sample_files()[0][::6], "missing.wav", (make_speech("fi", 60), 8000)]
    expected = verifier.identify_clips(clips, split_channels=True)
    with count_decodings() as read, joblib.parallel_config(backend="dask"):
        tables = list(verifier.identify_batches(iter(clips), batch_size=3, split_channels=True))
    assert not read.called
    actual = pd.concat(map(pd.DataFrame, tables), ignore_index=True)
    pd.testing.assert_frame_equal(actual, pd.DataFrame(expected), atol=1e-5)
