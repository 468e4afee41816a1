"""Run tasks on a dask.distributed cluster whose workers share the file system."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from undersight.batch.local_executor import PROCESS_DIED, Completions
from undersight.batch.task import BatchTask, run_task
from undersight.core.errors import InputError, format_error
from undersight.core.extras import require_extra
from undersight.core.job_options import JobOptions
from undersight.io.storage.run_record import map_paths

_CONNECT_TIMEOUT_SECONDS = 10
_WORKER_TIMEOUT_SECONDS = 120


def run_on_cluster(tasks: Sequence[BatchTask], address: str) -> Completions:
    """Submit ``tasks`` to the scheduler at ``address``, which reassigns those of a dead worker."""
    with require_extra("cluster", "a scheduler"):
        import distributed
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise InputError(
            f"scheduler: cannot connect to {address!r}; start one with `dask scheduler`, "
            "and give the address that it prints"
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"scheduler: it has no workers; start some with `dask worker {address}`"
            ) from None
        futures = client.map(run_task, [_make_paths_absolute(task) for task in tasks], pure=False)
        indices = {future.key: index for index, future in enumerate(futures)}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                error = future.result()
            except distributed.KilledWorker:
                error = PROCESS_DIED
            except distributed.CancelledError:
                error = "the connection to the scheduler was lost"
            except Exception as worker_error:  # such as a worker without Undersight
                error = f"on the worker: {format_error(worker_error)}"
            yield indices[future.key], error
            future.release()  # or the scheduler would repeat it if its worker died


def _make_paths_absolute(task: BatchTask) -> BatchTask:
    """Workers have their own working directories."""
    original_paths: dict[str, str] = {}

    def convert_path(path: Path) -> Path:
        absolute_path = path.expanduser().absolute()
        original_paths[str(absolute_path)] = str(path)
        return absolute_path

    def convert_value(value: Any) -> Any:
        if isinstance(value, JobOptions):
            return value.model_copy(update=map_paths(dict(value), convert_path))
        return map_paths(value, convert_path)

    job = task.job
    if isinstance(job, partial):
        job = partial(job.func, *map(convert_value, job.args), **convert_value(job.keywords))
    return replace(
        task,
        job=job,
        inputs=convert_value(task.inputs),
        output_directory=convert_value(task.output_directory),
        protected_paths=convert_value(task.protected_paths),
        original_paths=original_paths,
    )
