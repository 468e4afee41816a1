"""Run tasks on this machine: in this process while that is fast, else in worker processes."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait

from undersight.batch.task import BatchTask, run_task
from undersight.core.errors import format_error
from undersight.core.parallel import count_cores

Completion = tuple[int, str | None]  # a task's index, and its error message or None
Completions = Generator[Completion, None, None]

PROCESS_DIED = "the process died on this input; it may have run out of memory"
_MIN_PARALLEL_SECONDS = 8.0  # of remaining work; a worker takes one or two to start
_RECENT_TASK_COUNT = 8
_MAX_WORKERS = 16
_IDLE_TIMEOUT_SECONDS = 30
_PARENT_POLL_SECONDS = 0.05
# The workers already use every core, so the libraries' own threads would oversubscribe them.
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


def run_locally(tasks: Sequence[BatchTask], workers: int | None) -> Completions:
    """With ``workers`` None, start processes once the first tasks show that to be faster."""
    pending = deque(range(len(tasks)))
    max_workers = workers or min(count_cores(), _MAX_WORKERS)
    durations: list[float] = []
    while pending and (
        max_workers == 1 or (workers is None and not _should_use_workers(durations, len(pending)))
    ):
        index, start_time = pending.popleft(), time.perf_counter()
        error = run_task(tasks[index])
        durations.append(time.perf_counter() - start_time)
        yield index, error
    while pending:
        # A crash breaks the whole pool, so each interrupted task is retried alone.
        for index in (yield from _run_in_pool(tasks, pending, max_workers)):
            if (yield from _run_in_pool(tasks, deque([index]), 1)):
                yield index, PROCESS_DIED


def _should_use_workers(durations: list[float], pending_count: int) -> bool:
    if not durations or pending_count < 2:
        return False
    # The first task includes the imports, so it counts only if it is long.
    recent = durations[1:][-_RECENT_TASK_COUNT:] or [durations[0] - _MIN_PARALLEL_SECONDS / 2]
    return sum(recent) / len(recent) * pending_count > _MIN_PARALLEL_SECONDS


def _run_in_pool(
    tasks: Sequence[BatchTask], pending: deque[int], max_workers: int
) -> Generator[Completion, None, list[int]]:
    """Take tasks from ``pending`` until a process dies. Returns the tasks that were interrupted."""
    import loky  # unlike multiprocessing, it does not run the user's script again in each worker

    worker_count = min(max_workers, len(pending))
    pool = loky.ProcessPoolExecutor(
        worker_count,
        timeout=_IDLE_TIMEOUT_SECONDS,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
        env=_SINGLE_THREAD_ENVIRONMENT,
    )
    running: dict[Future[str | None], int] = {}
    interrupted: list[int] = []
    try:
        while running or (pending and not interrupted):
            while pending and not interrupted and len(running) < 2 * worker_count:
                index = pending.popleft()
                try:
                    running[pool.submit(run_task, tasks[index])] = index
                except BrokenExecutor:
                    interrupted.append(index)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, error = running.pop(future), future.exception()
                if isinstance(error, BrokenExecutor):
                    interrupted.append(index)
                else:
                    yield index, format_error(error) if error else future.result()
    finally:
        pool.shutdown(kill_workers=bool(running))
    return interrupted


def _initialize_worker(parent_id: int) -> None:
    """Leave Ctrl-C to the parent, and exit with it, or a restarted batch would race this worker."""

    def watch_parent() -> None:
        while os.getppid() == parent_id:
            time.sleep(_PARENT_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.getppid() == parent_id:  # on Windows the direct parent may be a launcher
        threading.Thread(target=watch_parent, daemon=True).start()
