"""`watch`: run a registered job unattended on the inputs that arrive in a directory."""

import threading
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from undersight.batch.alarms import AlarmAction
from undersight.batch.arrivals import ArrivalTiming
from undersight.batch.runner import OutcomeCallback
from undersight.batch.watcher import DirectoryWatcher
from undersight.core.recording import check_positive
from undersight.jobs.registry import get_job


def watch(
    directory: str | PathLike[str],
    job: str,
    output: str | PathLike[str],
    *,
    on_alarm: AlarmAction | None = None,
    settle: float | None = None,
    on_ready: Callable[[], object] | None = None,
    on_done: OutcomeCallback | None = None,
    stop: threading.Event | None = None,
    **options: object,
) -> None:
    """Run ``job`` on each file or frame directory in ``directory``, present or future.

    Each result goes into ``output/<input stem>/``, and summary.csv, index.html and the job's own
    tables are kept current. After a restart, finished inputs are neither repeated nor lost.

    Parameters
    ----------
    job : the job's name, such as "defects", "cracks", "oddy" or "condition".
    on_alarm : a command or a function to call with the directory of each flagged result. A command
        is a string or a list of arguments, and is never run through a shell.
    settle : seconds for which an input must be unchanged before it is read. Default: 0.5 for a
        file, and 5 for a directory.
    on_ready : called once the options are validated and the models are loaded.
    on_done : called with each new ``batch.Outcome``.
    stop : ends the call when it is set. Without it, only ``KeyboardInterrupt`` does.
    options : the job's options, named as for its command.

    Raises
    ------
    InputError : the job, an option or a directory is invalid, or another call is writing to
        ``output``. An input that fails is recorded in the summary, and raises nothing.
    """
    check_positive("settle", settle)
    spec = get_job(job)
    watcher = DirectoryWatcher(
        spec,
        spec.parse_options(options),
        Path(directory).expanduser(),
        Path(output).expanduser(),
        ArrivalTiming() if settle is None else ArrivalTiming(settle, settle),
        on_done,
    )
    watcher.run_until_stopped(stop or threading.Event(), on_alarm, on_ready)
