"""Dispatch of tasks to joblib."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import BACKENDS, get_active_backend

from .._base import is_main_thread, limit_blas_threads

type WorkerKind = Literal["threads", "processes", "auto"]

# Seconds of serial work from which processes are faster, if they must start or already run.
_MIN_COLD_DURATION, _MIN_WARM_DURATION = 5.0, 0.1
_POOL_TIMEOUT = 290  # joblib stops idle processes after 300 s
_pool_used_at = -math.inf


def _get_backend_options(workers: WorkerKind) -> dict[str, Any]:
    # All threads would share one process pool, which one caller's error shuts down.
    return {} if workers != "threads" and is_main_thread() else {"prefer": "threads"}


def uses_local_processes(n_jobs: int | None, workers: WorkerKind) -> bool:
    """Return whether `map_tasks` may use processes on this machine."""
    backend, _ = get_active_backend(**_get_backend_options(workers))
    return effective_n_jobs(n_jobs) > 1 and isinstance(backend, BACKENDS["loky"])


def _run_task[Task, Result](call: tuple[Callable[[Task], Result], Task]) -> Result:
    function, task = call
    return function(task)


def map_tasks[Task, Result](
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    n_jobs: int | None,
    workers: WorkerKind = "threads",
) -> Iterator[Result]:
    """Yield ``function(task)`` in order, from the configured joblib backend or from `workers`.

    "auto" times the first tasks, and runs the rest in processes only if that is faster.
    """
    global _pool_used_at
    is_local = len(tasks) > 1 and uses_local_processes(n_jobs, workers)
    if is_local and workers == "auto":
        is_warm = time.monotonic() - _pool_used_at < _POOL_TIMEOUT
        # The very first task also pays for imports.
        probe_count, durations = 1 if is_warm else 2, []
        for task in tasks[:probe_count]:
            start = time.perf_counter()
            result = function(task)
            durations.append(time.perf_counter() - start)
            yield result
        tasks = tasks[probe_count:]
        if min(durations) * len(tasks) < (_MIN_WARM_DURATION if is_warm else _MIN_COLD_DURATION):
            n_jobs = 1
    if len(tasks) <= 1 or effective_n_jobs(n_jobs) == 1:
        yield from map(function, tasks)
        return
    options = _get_backend_options(workers)
    backend, _ = get_active_backend(**options)
    return_as = "generator" if backend.supports_return_generator else "list"
    with limit_blas_threads():
        # One tuple a call: Dask scatters bare arrays, and a lost worker then aborts the job.
        calls = (delayed(_run_task)((function, task)) for task in tasks)
        for result in Parallel(n_jobs, return_as=return_as, batch_size=1, **options)(calls):
            _pool_used_at = time.monotonic() if is_local else _pool_used_at
            yield result
