"""Run a request through its job's spec. The working directory is the served directory."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from undersight.batch.plan import JobPlan
from undersight.batch.runner import OutcomeCallback, run_batch, run_task_in_process
from undersight.batch.task import build_job_function, compute_result
from undersight.core.files.atomic import write_atomically
from undersight.core.job_options import JobOptions
from undersight.core.job_spec import JobSpec
from undersight.core.outcome import Outcome
from undersight.core.result import Result
from undersight.io.storage.run_record import (
    RUN_RECORD_FILE,
    RunRecord,
    encode_run_record,
    read_run_record,
)
from undersight.jobs.registry import get_job, run_demo
from undersight.review.decisions import list_decided_findings
from undersight.review.storage import read_review
from undersight.web.demos import DEMO_REQUEST_BUILDERS
from undersight.web.job_request import JobRequest
from undersight.web.workspace import DEFAULT_LIBRARY, RESULTS_DIRECTORY, Workspace


def import_main_job() -> None:
    """Import the main job while the user is still choosing a file."""
    import_module("undersight.defects.pipeline")


def run_request(
    request: JobRequest, workspace: Workspace, on_done: OutcomeCallback
) -> list[Outcome]:
    """Run ``request``, and return the outcome of each input."""
    request.check_request(workspace)  # again: the directory may have changed while it was queued
    directory = Path(RESULTS_DIRECTORY, "demos" if request.demo else request.job)
    workspace.resolve_path(directory.as_posix())
    if request.demo and request.job in DEMO_REQUEST_BUILDERS:
        request = DEMO_REQUEST_BUILDERS[request.job](workspace)
    # One worker leaves a core for the pages. A summary would cover only the latest request.
    run_groups = partial(run_batch, output_directory=directory, workers=1, summary=False)
    if request.demo:
        plan = JobPlan(partial(_run_demo, request.job))
        return run_groups(plan, [(Path(f"{request.job}-demo"),)], on_done=on_done)
    spec = get_job(request.job)
    options = _parse_options(request, spec, workspace)
    plan = JobPlan.from_spec(spec, options)
    groups = spec.list_inputs([Path(path) for path in request.inputs], options)
    if request.into is not None:
        plan = replace(plan, job=partial(_run_with_review, spec, options, Path(request.into)))
        (task,) = plan.build_tasks(groups[:1], [Path(request.into)])
        on_done(outcome := run_task_in_process(task))
        return [outcome]

    def record_outcome(outcome: Outcome) -> None:
        _update_failures(directory, spec.name, outcome)
        on_done(outcome)

    return run_groups(plan, groups, on_done=record_outcome if spec.summarize_batch else on_done)


def _parse_options(request: JobRequest, spec: JobSpec[Any], workspace: Workspace) -> JobOptions:
    values = request.options.to_arguments()
    if (
        not values.keys() & {"library", "model"}
        and workspace.resolve_path(DEFAULT_LIBRARY).exists()
    ):
        values["library"] = DEFAULT_LIBRARY
    names = values.keys() & spec.options_type.model_fields.keys()
    return spec.parse_options({name: values[name] for name in names})


def _run_demo(job: str, _name: Path) -> Result:
    return run_demo(job)


def _run_with_review(
    spec: JobSpec[Any], options: JobOptions, directory: Path, *inputs: Path
) -> Result:
    """Run the job, and let it measure the findings that the review has drawn or relabelled."""
    result = compute_result(build_job_function(spec, options), inputs)
    if spec.run_reviewed is None:
        return result
    pairs = list_decided_findings(result, read_review(directory, result))
    if not any(decision.drawn or decision.relabelled for _, decision in pairs):
        return result
    return spec.run_reviewed(inputs, options, [finding for finding, _ in pairs])


def _update_failures(directory: Path, job: str, outcome: Outcome) -> None:
    """Record failed inputs, which the job's batch tables must cover but which have no result.

    A later input with the same file name, such as a repaired upload, replaces the failure.
    """
    record = read_run_record(directory) or RunRecord(job, {})
    failures = [entry for entry in record.outcomes if entry.input.name != outcome.input.name]
    if outcome.error:
        failures.append(outcome)
    if failures != record.outcomes:
        with write_atomically(directory / RUN_RECORD_FILE) as temporary_path:
            content = encode_run_record(replace(record, outcomes=failures), directory)
            temporary_path.write_text(content, "ascii")
