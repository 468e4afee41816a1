"""Run a job on each input that arrives in a directory, and keep the summary current."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Generic

from undersight.batch.alarms import AlarmAction, AlarmDispatcher, is_alarm
from undersight.batch.arrivals import ArrivalMonitor, ArrivalTiming
from undersight.batch.cache_keys import compute_input_key
from undersight.batch.completion_record import read_completion_record
from undersight.batch.local_executor import PROCESS_DIED
from undersight.batch.output_directories import DirectoryAllocator
from undersight.batch.plan import JobPlan
from undersight.batch.runner import OutcomeCallback, read_cached_outcome, run_task_in_process
from undersight.batch.summary import INDEX_FILE, SUMMARY_FILE, write_summary
from undersight.batch.task import JobFunction
from undersight.batch.watch_state import STATE_DIRECTORY, InputState, WatchStateStore
from undersight.core.errors import InputError, format_error
from undersight.core.files.locking import lock_file
from undersight.core.job_spec import InputGroup, JobSpec, OptionsT
from undersight.core.outcome import Outcome
from undersight.core.result import Result
from undersight.io.storage.output_directory import check_output_directory
from undersight.report import RESULT_KIND

MAX_ATTEMPTS = 3  # an input during which the process died this often is recorded as failed
_MAX_WORK_SECONDS = 0.5  # between two polls of the directory
_MAX_SUMMARY_DELAY_SECONDS = 5.0  # while inputs are waiting
_MAX_SUMMARY_TIME_FRACTION = 0.2
_SUMMARY_RETRY_SECONDS = 10.0

_log = logging.getLogger("undersight")


class DirectoryWatcher(Generic[OptionsT]):
    """The state of `undersight.watch`, which documents the parameters."""

    def __init__(
        self,
        spec: JobSpec[OptionsT],
        options: OptionsT,
        directory: Path,
        output_directory: Path,
        timing: ArrivalTiming,
        on_done: OutcomeCallback | None = None,
    ) -> None:
        self._spec, self._options, self._on_done = spec, options, on_done
        self._directory, self._output_directory = directory, output_directory
        self._plan = JobPlan.from_spec(spec, options)
        if not directory.is_dir():
            raise InputError(f"directory: there is no directory {directory}")
        inputs = [directory, *self._plan.shared_inputs]
        check_output_directory(output_directory, RESULT_KIND, (SUMMARY_FILE, INDEX_FILE), inputs)
        # An entry is no input if it is or contains the output, or a file such as the model.
        real_paths = [path.expanduser().resolve() for path in (output_directory, *inputs[1:])]
        excluded = {ancestor for path in real_paths for ancestor in (path, *path.parents)}
        self._monitor = ArrivalMonitor(directory, timing, lambda path: path.resolve() in excluded)
        self._alarms: AlarmDispatcher | None = None
        self._stale_since: float | None = None  # when the summary became out of date
        self._next_summary_time = 0.0

    def run_until_stopped(
        self,
        stop: threading.Event,
        on_alarm: AlarmAction | None,
        on_ready: Callable[[], object] | None,
    ) -> None:
        """Process inputs until ``stop`` is set or the process is interrupted."""
        self._alarms = None if on_alarm is None else AlarmDispatcher(on_alarm)
        with ExitStack() as cleanup:
            try:
                lock = lock_file(self._output_directory / STATE_DIRECTORY / "watcher", timeout=0)
                cleanup.enter_context(lock)
            except InputError:
                message = f"output: another `watch` is writing to {self._output_directory}"
                raise InputError(message) from None
            self._allocator = DirectoryAllocator(self._output_directory)
            self._store = WatchStateStore(self._output_directory)
            if alarms := self._alarms:
                cleanup.callback(lambda: alarms.close(cancel_pending=not stop.is_set()))
            cleanup.callback(self._write_summary)
            for state in self._store.states.values():  # a kill may have cut these short
                self._mark_summary_stale()
                self._submit_alarm(state, self._read_outcome(state))
            if on_ready:
                on_ready()
            for _ in self._monitor.poll_changes(stop):
                deadline = time.monotonic() + _MAX_WORK_SECONDS
                for entry in self._monitor.pop_complete_entries():
                    self._process_entry(entry)
                    if stop.is_set() or time.monotonic() > deadline:
                        break
                if self._is_summary_due():
                    self._write_summary()

    def _process_entry(self, entry: Path) -> None:
        """Process the inputs in one file or directory. A job may find several in a directory."""
        job: JobFunction | None = None
        try:
            groups = self._spec.list_inputs([entry], self._options)
        except Exception as error:
            groups, job = [(entry,)], partial(_raise_error, error)
        if (entry,) not in groups:
            self._store.delete_state(entry.name)  # it may have failed while it was still empty
        for group in groups:
            if not self._process_group(group, job or self._plan.job):
                self._monitor.reset_entry(entry)
                return

    def _process_group(self, inputs: InputGroup, job: JobFunction) -> bool:
        """Returns False if the inputs changed or disappeared meanwhile, so that nothing counts."""
        try:
            modified_ns = inputs[0].stat().st_mtime_ns
        except OSError:
            return False
        input_key = compute_input_key(inputs)
        (task,) = self._plan.build_tasks([inputs], self._allocator.assign_directories(inputs[:1]))
        name = Path(os.path.relpath(inputs[0], self._directory)).as_posix()
        state = InputState(name, task.output_directory.name, input_key, task.cache_key, modified_ns)
        previous = self._store.states.get(name)
        is_known = previous and (previous.input_key, previous.cache_key) == (
            input_key,
            task.cache_key,
        )
        earlier = previous if previous and is_known else state
        outcome = read_cached_outcome(task)
        if earlier.error or (outcome and previous == state):
            return True
        if outcome is None and earlier.attempt_count >= MAX_ATTEMPTS:
            outcome = Outcome(inputs[0], task.output_directory, PROCESS_DIED)
        elif outcome is None:
            self._store.save_state(replace(state, attempt_count=earlier.attempt_count + 1))
            try:
                outcome = run_task_in_process(
                    replace(task, job=partial(_run_if_stable, job, input_key))
                )
            except KeyboardInterrupt:
                self._store.save_state(replace(state, attempt_count=earlier.attempt_count))
                raise
            if outcome.error and compute_input_key(inputs) != input_key:
                self._store.save_state(state)
                return False
        self._store.save_state(replace(state, error=outcome.error))
        self._mark_summary_stale()
        self._submit_alarm(state, outcome)
        if self._on_done:
            self._on_done(outcome)
        return True

    def _submit_alarm(self, state: InputState, outcome: Outcome | None) -> None:
        if self._alarms and outcome and is_alarm(outcome):
            self._alarms.submit_alarm(outcome.output_directory, self._store.get_alarm_marker(state))

    def _read_outcome(self, state: InputState) -> Outcome | None:
        """Return None for an input that is unfinished, or that failed and has been removed."""
        path, directory = self._directory / state.name, self._output_directory / state.result_name
        if state.error:
            is_removed = os.path.isdir(self._directory) and not os.path.exists(path)  # noqa: PTH110, PTH112
            return None if is_removed else Outcome(path, directory, state.error)
        record = read_completion_record(directory)
        is_current = record and record.cache_key == state.cache_key
        return replace(record.outcome, input=path) if record and is_current else None

    def _mark_summary_stale(self) -> None:
        self._stale_since = self._stale_since or time.monotonic()

    def _is_summary_due(self) -> bool:
        now = time.monotonic()
        if self._stale_since is None or now < self._next_summary_time:
            return False
        is_overdue = now - self._stale_since > _MAX_SUMMARY_DELAY_SECONDS
        return is_overdue or not self._monitor.has_pending_entries

    def _write_summary(self) -> None:
        if self._stale_since is None:
            return
        start_time = time.monotonic()
        states = sorted(self._store.states.values(), key=lambda s: (s.modified_ns, s.name))
        outcomes = [outcome for state in states if (outcome := self._read_outcome(state))]
        try:
            tables = self._plan.build_tables(outcomes)
            write_summary(outcomes, self._output_directory, tables, self._plan.run_record)
        except Exception as error:  # such as summary.csv being open in a spreadsheet on Windows
            _log.warning("the summary could not be updated: %s", format_error(error))
            self._next_summary_time = time.monotonic() + _SUMMARY_RETRY_SECONDS
            return
        duration = time.monotonic() - start_time
        self._stale_since = None
        self._next_summary_time = start_time + duration / _MAX_SUMMARY_TIME_FRACTION


def _run_if_stable(job: JobFunction, input_key: str, *inputs: Path) -> Result:
    """Run ``job``, but discard its result if the inputs changed while it was reading them."""
    result = job(*inputs)
    if compute_input_key(inputs) != input_key:
        raise InputError(f"{inputs[0]} changed while it was being read")
    return result


def _raise_error(error: Exception, *inputs: Path) -> Result:
    raise error
