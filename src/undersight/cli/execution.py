"""Pass a command's job to the runner, and print the outcome."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from undersight.cli import console
from undersight.cli.options import BatchOptions

if TYPE_CHECKING:
    from undersight.batch.plan import JobPlan
    from undersight.core.job_spec import InputGroup
    from undersight.core.result import Result

EXIT_REJECTED = 3


def run_job(
    name: str,
    paths: Sequence[Path],
    output_directory: Path,
    batch: BatchOptions | None = None,
    /,
    *,
    fail_on_reject: bool = False,
    **option_values: object,
) -> None:
    """Run the registered job ``name`` on ``paths``. An option that is None takes its default.

    One result goes into ``output_directory``, and several into one subdirectory each. With
    ``fail_on_reject``, exit with 3 if no input failed but a disposition is "reject".
    """
    from undersight.batch.plan import JobPlan
    from undersight.jobs.registry import get_job

    spec = get_job(name)
    options = spec.parse_options(option_values)
    groups = spec.list_inputs(paths, options)
    _run_plan(JobPlan.from_spec(spec, options), groups, output_directory, batch, fail_on_reject)


def run_and_save(
    job: Callable[[], "Result"], output_directory: Path, inputs: Sequence[Path | None]
) -> None:
    """Run and save a ``job`` that has no spec. ``inputs`` are the files that it reads."""
    from undersight.batch import run_single_input

    with console.show_progress_bars():
        result = run_single_input(job, output_directory, [path for path in inputs if path])
    console.show_result(result, output_directory)


def _run_plan(
    plan: "JobPlan",
    groups: Sequence["InputGroup"],
    output_directory: Path,
    batch: BatchOptions | None,
    fail_on_reject: bool,
) -> None:
    from undersight.batch import INDEX_FILE, get_exit_code
    from undersight.batch.runner import run_batch, run_group

    if len(groups) == 1:
        with console.show_progress_bars():
            result = run_group(plan, groups[0], output_directory)
        console.show_result(result, output_directory)
        if fail_on_reject and result.disposition == "reject":
            raise typer.Exit(EXIT_REJECTED)
        return
    with console.show_progress_bars():
        outcomes = run_batch(plan, groups, output_directory, console.show_outcome, **batch or {})
    if success_count := sum(outcome.error is None for outcome in outcomes):
        message = f"{success_count} of {len(groups)} inputs done"
        if skipped_count := sum(outcome.skipped for outcome in outcomes):
            message += f", {skipped_count} of them skipped as already finished"
        console.print_line(f"{message}. Index: {output_directory / INDEX_FILE}")
    is_rejected = fail_on_reject and any(outcome.disposition == "reject" for outcome in outcomes)
    raise typer.Exit(get_exit_code(outcomes) or (EXIT_REJECTED if is_rejected else 0))
