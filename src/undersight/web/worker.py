"""The workbench's worker process: requests on standard input, events on standard output."""

import _thread
import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from undersight.batch.runner import BATCH_STEP
from undersight.core import progress
from undersight.core.errors import format_error
from undersight.core.outcome import Outcome
from undersight.web.job_execution import import_main_job, run_request
from undersight.web.job_request import JobRequest
from undersight.web.workspace import Workspace

_MIN_EVENT_INTERVAL_SECONDS = 0.1


class _EventWriter:
    def __init__(self, channel: TextIO) -> None:
        self._channel, self._lock, self._last_event_time = channel, threading.Lock(), 0.0
        self._input_counts = (0, 1)  # finished, total

    def send_event(self, **event: Any) -> None:
        with self._lock:
            print(json.dumps(event), file=self._channel, flush=True)

    def send_outcome(self, outcome: Outcome) -> None:
        result = None if outcome.error else outcome.output_directory.as_posix()
        self.send_event(
            input=outcome.input.as_posix(),
            result=result,
            headline=outcome.headline,
            error=outcome.error,
        )

    @contextmanager
    def track_step(self, description: str, total: int) -> Iterator[progress.Advance]:
        """Report the progress of the current step for one input, and the count for several."""
        done = 0

        def add_progress(units: int) -> None:
            nonlocal done
            done += units
            if description == BATCH_STEP:
                self._input_counts = done, total
            if units and time.monotonic() - self._last_event_time < _MIN_EVENT_INTERVAL_SECONDS:
                return
            self._last_event_time = time.monotonic()
            finished, count = self._input_counts
            if count > 1:
                self.send_event(step=f"{finished} of {count} inputs", progress=finished / count)
            elif description != BATCH_STEP:
                self.send_event(step=description, progress=min(1, done / max(total, 1)))

        add_progress(0)
        yield add_progress


def main() -> None:
    # What libraries print must not mix with the events.
    writer = _EventWriter(os.fdopen(os.dup(1), "w", encoding="utf-8"))
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(os, "nice"):
        os.nice(10)  # serving frames has priority over the job
    import_main_job()  # first, because on Windows a blocked read can stall an import
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests,), daemon=True).start()
    workspace = Workspace(Path())
    while line := requests.get():
        try:
            with progress.attach_listener(writer.track_step):
                outcomes = run_request(
                    JobRequest.model_validate_json(line), workspace, writer.send_outcome
                )
            errors = [outcome.error for outcome in outcomes]
            error = errors[0] if errors and all(errors) else None
        except Exception as exception:
            error = format_error(exception)
        writer.send_event(state="failed" if error else "done", error=error)


def _read_requests(requests: "queue.SimpleQueue[str]") -> None:
    """The input ends when the server cancels, stops or dies."""
    with os.fdopen(os.dup(0), encoding="utf-8") as lines:
        for line in lines:
            requests.put(line)
    _thread.interrupt_main()
    requests.put("")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        main()
    sys.stderr.flush()
    os._exit(0)
