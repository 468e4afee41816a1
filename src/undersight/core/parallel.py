"""Spread tasks that release the GIL over the cores."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

ItemT = TypeVar("ItemT")
OutputT = TypeVar("OutputT")
_THREAD_NAME_PREFIX = "undersight-worker"


def count_cores() -> int:
    """Return the number of cores that this process may use: 1 in a worker process."""
    if multiprocessing.parent_process():
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_threads(function: Callable[[ItemT], OutputT], items: Iterable[ItemT]) -> list[OutputT]:
    """Return ``function(item)`` for each item. An error or Ctrl-C cancels those not yet started."""
    items = list(items)
    is_nested = threading.current_thread().name.startswith(_THREAD_NAME_PREFIX)  # would deadlock
    if len(items) < 2 or count_cores() < 2 or is_nested:
        return [function(item) for item in items]
    futures = [_get_pool(count_cores()).submit(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        wait([future for future in futures if not future.cancel()])


@cache
def _get_pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, _THREAD_NAME_PREFIX)


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_get_pool.cache_clear)


def limit_blas_threads() -> AbstractContextManager[object]:
    """Return a context in which BLAS uses one thread, so that ours are not oversubscribed."""
    return _get_blas_controller().limit(limits=1)


@cache
def _get_blas_controller() -> Any:
    return ThreadpoolController().select(user_api="blas")
