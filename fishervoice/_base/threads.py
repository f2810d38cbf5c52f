"""Thread pools for in-memory work, and the BLAS thread limit that goes with them."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from joblib import cpu_count, effective_n_jobs
from threadpoolctl import ThreadpoolController

_get_controller = cache(ThreadpoolController)  # finding the libraries takes 10 ms
_blas_limit = ExitStack()
_blas_user_count = 0


def is_main_thread() -> bool:
    """Return whether the caller runs in the main thread."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, if the caller is the main thread.

    The limit is process-wide, and only the thread that set it can restore it, so concurrent
    callers such as a server's request handlers leave it alone.
    """
    global _blas_user_count
    if not is_main_thread():
        yield
        return
    # Counted, because generators can leave the context in any order.
    if not _blas_user_count:
        _blas_limit.enter_context(_get_controller().limit(limits=1, user_api="blas"))
    _blas_user_count += 1
    try:
        yield
    finally:
        _blas_user_count -= 1
        if not _blas_user_count:
            _blas_limit.close()


@contextmanager
def open_thread_map(n_jobs: int | None) -> Iterator[Callable[..., Iterator[Any]]]:
    """Provide a `map` over this process's threads, for short tasks on data in memory.

    joblib polls for results every 10 ms, which is longer than such a task.
    """
    worker_count = effective_n_jobs(n_jobs)
    if worker_count == 1:
        yield map
        return
    with limit_blas_threads(), ThreadPoolExecutor(min(worker_count, cpu_count())) as pool:
        yield pool.map
