"""Dispatch of tasks to joblib."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import BACKENDS, get_active_backend

from .._base import is_main_thread, limit_blas_threads

type WorkerKind = Literal["threads", "processes"]


def uses_local_workers(n_jobs: int | None) -> bool:
    """Return whether `map_tasks` runs in this process or in joblib's default processes."""
    backend, _ = get_active_backend()
    return effective_n_jobs(n_jobs) == 1 or isinstance(
        backend, BACKENDS["loky"] | BACKENDS["threading"]
    )


def _run_task[Task, Result](call: tuple[Callable[[Task], Result], Task]) -> Result:
    function, task = call
    return function(task)


def map_tasks[Task, Result](
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    n_jobs: int | None,
    workers: WorkerKind = "threads",
) -> Iterator[Result]:
    """Yield ``function(task)`` in order, from the configured joblib backend or from `workers`."""
    if len(tasks) <= 1 or effective_n_jobs(n_jobs) == 1:
        yield from map(function, tasks)
        return
    # All threads would share one process pool, which one caller's error shuts down.
    options = {} if workers == "processes" and is_main_thread() else {"prefer": "threads"}
    backend, _ = get_active_backend(**options)
    return_as = "generator" if backend.supports_return_generator else "list"
    with limit_blas_threads():
        # One tuple a call: Dask scatters bare arrays, and a lost worker then aborts the job.
        calls = (delayed(_run_task)((function, task)) for task in tasks)
        yield from Parallel(n_jobs, return_as=return_as, batch_size=1, **options)(calls)
