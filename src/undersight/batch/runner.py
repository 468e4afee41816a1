"""Run a job on one input, or on many with a summary."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from undersight.batch.dask_executor import run_on_cluster
from undersight.batch.local_executor import run_locally
from undersight.batch.output_directories import DirectoryAllocator
from undersight.batch.plan import JobPlan
from undersight.batch.summary import (
    INDEX_FILE,
    SUMMARY_FILE,
    warn_about_unlisted_results,
    write_summary,
)
from undersight.batch.task import BatchTask, build_outcome, compute_result, read_outcome, run_task
from undersight.core import progress
from undersight.core.errors import InputError
from undersight.core.job_spec import InputGroup, Tables
from undersight.core.outcome import Outcome
from undersight.core.result import Result, Row
from undersight.io.storage.output_directory import check_output_directory, replace_output_files
from undersight.io.storage.run_record import RUN_RECORD_FILE
from undersight.io.storage.serialization import write_csv
from undersight.report import RESULT_FILES, RESULT_KIND, save, write_files

BATCH_STEP = "Inputs"  # the description of the progress step that counts inputs
_INTERRUPTED = "stopped before this input was done"
_NOT_SHARED = "the worker's result is not in the output directory, which all machines must share"

OutcomeCallback = Callable[[Outcome], object]


def run_single_input(
    job: Callable[[], Result], output_directory: Path, inputs: Sequence[Path] = ()
) -> Result:
    """Run ``job`` and save its result. The directory is checked before the job starts.

    Parameters
    ----------
    inputs : the files and directories that the job reads, which saving must not change.
    """
    check_output_directory(output_directory.expanduser(), RESULT_KIND, RESULT_FILES, inputs)
    result = job()
    save(result, output_directory)
    return result


def run_group(plan: JobPlan, inputs: InputGroup, output_directory: Path) -> Result:
    """Run ``plan`` on one input group, and save its result with the job's batch tables."""
    directory = output_directory.expanduser()
    check_output_directory(directory, RESULT_KIND, RESULT_FILES, [*inputs, *plan.shared_inputs])
    result = compute_result(plan.job, inputs)
    if plan.summarize:
        for name, rows in plan.summarize([build_outcome(result, inputs[0], directory)]).items():
            result.files[f"{name}.csv"] = partial(write_csv, rows=rows)
    with replace_output_files(directory, RESULT_KIND) as staging:
        write_files(result, staging)
        if run_record := plan.encode_run_record(inputs, directory):
            (staging / RUN_RECORD_FILE).write_text(run_record, "ascii")
    return result


def run_many(
    job: Callable[[Path], Result],
    paths: Sequence[str | os.PathLike[str]],
    folder: str | os.PathLike[str],
    shared_inputs: Sequence[Path] = (),
    on_done: OutcomeCallback | None = None,
    *,
    sheets: Callable[[list[Row]], Tables] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    redo: bool = False,
    summary: bool = True,
) -> list[Outcome]:
    """Run ``job`` on each path, into ``folder/<stem>/``, and write summary.csv and index.html.

    An input that fails is recorded, and the rest are processed. If all fail, nothing is written.

    Parameters
    ----------
    job : computes the result of one path. Finished inputs can be skipped only if it is a
        module-level function or a ``functools.partial`` of one, with its files as ``Path``.
    shared_inputs : the files that the job reads for every input, such as a mask.
    on_done : called with each outcome as it becomes known.
    sheets : builds further tables by name. It gets one row per successful input: the result's
        details, with ``input``, ``source`` and ``verdict``.
    workers : the number of local processes. Default: one per core, if the batch is long enough.
    scheduler : the address of a dask.distributed scheduler, instead of ``workers``.
    redo : whether to repeat inputs that an earlier run finished with the same options and code.
    summary : whether to write summary.csv, index.html and the further tables.

    Returns
    -------
    The outcomes, in the order of ``paths``.

    Raises
    ------
    InputError : an option is invalid, or writing would change an input or a foreign file.
    """
    plan = JobPlan(job, shared_inputs, partial(_summarize_details, sheets) if sheets else None)
    groups = [(Path(path),) for path in paths]
    return run_batch(
        plan,
        groups,
        Path(folder),
        on_done,
        workers=workers,
        scheduler=scheduler,
        redo=redo,
        summary=summary,
    )


def run_batch(
    plan: JobPlan,
    groups: Sequence[InputGroup],
    output_directory: Path,
    on_done: OutcomeCallback | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    redo: bool = False,
    summary: bool = True,
) -> list[Outcome]:
    """Run ``plan`` on each input group. The parameters and the result are those of `run_many`."""
    if workers is not None and scheduler:
        raise InputError("workers: give it or a scheduler, not both")
    if workers is not None and workers < 1:
        raise InputError(f"workers: expected 1 or more, but got {workers}")
    directory, report_outcome = output_directory.expanduser(), on_done or (lambda outcome: None)
    all_inputs = [*(path for group in groups for path in group), *plan.shared_inputs]
    check_output_directory(directory, RESULT_KIND, (SUMMARY_FILE, INDEX_FILE), all_inputs)
    directories = DirectoryAllocator(directory).assign_directories([group[0] for group in groups])
    tasks = plan.build_tasks(groups, directories)
    outcomes = [
        (None if redo else read_cached_outcome(task))
        or Outcome(task.inputs[0], task.output_directory, _INTERRUPTED)
        for task in tasks
    ]
    pending_indices = [index for index, outcome in enumerate(outcomes) if not outcome.skipped]
    pending = [tasks[index] for index in pending_indices]
    completions = (
        run_on_cluster(pending, scheduler)
        if scheduler and pending
        else run_locally(pending, workers)
    )
    try:
        for outcome in outcomes:
            if outcome.skipped:
                report_outcome(outcome)
        with progress.track_step(BATCH_STEP, len(pending)) as advance, closing(completions):
            for index, error in completions:
                outcome = outcomes[pending_indices[index]] = _get_outcome(pending[index], error)
                report_outcome(outcome)
                advance(1)
    finally:  # also after Ctrl-C, or an earlier summary would misstate the replaced results
        if summary and not all(outcome.error for outcome in outcomes):
            write_summary(outcomes, directory, plan.build_tables(outcomes), plan.run_record)
            warn_about_unlisted_results(outcomes, directory)
    return outcomes


def run_task_in_process(task: BatchTask) -> Outcome:
    """Run one task in this process, and return its outcome."""
    return _get_outcome(task, run_task(task))


def read_cached_outcome(task: BatchTask) -> Outcome | None:
    """Return the outcome that an earlier run left for the same input, options and code."""
    outcome = read_outcome(task) if task.cache_key else None
    return outcome and replace(outcome, skipped=True)


def get_exit_code(outcomes: Sequence[Outcome]) -> int:
    """Return 0 if every input succeeded, 1 if some failed, and 2 if all failed."""
    failure_count = sum(outcome.error is not None for outcome in outcomes)
    if not failure_count:
        return 0
    return 1 if failure_count < len(outcomes) else 2


def _get_outcome(task: BatchTask, error: str | None) -> Outcome:
    outcome = None if error else read_outcome(task)
    return outcome or Outcome(task.inputs[0], task.output_directory, error or _NOT_SHARED)


def _summarize_details(
    build_tables: Callable[[list[Row]], Tables], outcomes: Sequence[Outcome]
) -> Tables:
    rows = [
        outcome.details
        | {"input": str(outcome.input), "source": outcome.source, "verdict": outcome.verdict}
        for outcome in outcomes
        if not outcome.error
    ]
    return build_tables(rows)
