"""One input of a batch: run the job, and save the result with its completion record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from undersight.batch.completion_record import (
    CompletionRecord,
    get_input_ids,
    read_completion_record,
    write_completion_record,
)
from undersight.core.errors import format_error
from undersight.core.files.fingerprint import compute_fingerprint
from undersight.core.job_spec import InputGroup, JobSpec, OptionsT
from undersight.core.outcome import Outcome
from undersight.core.result import Result
from undersight.io.storage.output_directory import (
    check_output_directory,
    list_written_files,
    recover_interrupted_writes,
    replace_output_files,
)
from undersight.io.storage.run_record import RUN_RECORD_FILE
from undersight.io.storage.serialization import to_json_value
from undersight.report import RESULT_FILES, RESULT_KIND, formatting, images, write_files

JobFunction = Callable[..., Result]  # called with the paths of one input group


@dataclass
class BatchTask:
    """All that a worker needs to produce one result.

    Attributes
    ----------
    protected_paths : inputs that saving the result must not change.
    cache_key : identifies the input, options and code; None if they cannot be identified.
    run_record : the content of the result's run record, if the job has a spec.
    original_paths : the user's spelling of each path that was made absolute for a worker.
    """

    job: JobFunction
    inputs: InputGroup
    output_directory: Path
    protected_paths: Sequence[Path]
    cache_key: str | None
    run_record: str | None = None
    original_paths: dict[str, str] = field(default_factory=dict)


def build_job_function(spec: JobSpec[OptionsT], options: OptionsT) -> JobFunction:
    """Return a picklable function that runs ``spec`` on the paths of one input group."""
    return partial(_run_on_group, spec.run, options)


def compute_result(job: JobFunction, inputs: InputGroup) -> Result:
    """Run ``job``, and record the fingerprint that its first input had beforehand."""
    fingerprint = compute_fingerprint(inputs[0].expanduser())
    result = job(*inputs)
    if fingerprint:
        result.settings.setdefault("inputs", [str(path) for path in inputs])
        if result.input_path == inputs[0]:
            result.input_fingerprint = fingerprint
    return result


def run_task(task: BatchTask) -> str | None:
    """Run ``task`` and save its result. Returns an error message, or None on success."""
    try:
        directory = task.output_directory
        check_output_directory(directory, RESULT_KIND, RESULT_FILES, task.protected_paths)
        input_ids = get_input_ids(task.inputs[0])
        result = compute_result(task.job, task.inputs)
        if task.original_paths:
            result.settings = _restore_paths(to_json_value(result.settings), task.original_paths)
        outcome = build_outcome(result, task.inputs[0], directory)
        record = CompletionRecord(
            task.cache_key, input_ids, images.render_thumbnail(result), outcome
        )
        with replace_output_files(directory, RESULT_KIND) as staging:
            write_files(result, staging)
            write_completion_record(record, staging)
            if task.run_record:
                (staging / RUN_RECORD_FILE).write_text(task.run_record, "ascii")
    except Exception as error:  # not even an internal error may stop the other inputs
        path = str(task.inputs[0])
        return format_error(error).replace(path, task.original_paths.get(path, path))
    return None


def read_outcome(task: BatchTask) -> Outcome | None:
    """Return the outcome of ``task`` if its directory holds the complete result, else None."""
    directory = task.output_directory
    recover_interrupted_writes(directory)
    record = read_completion_record(directory)
    if record is None or record.cache_key != task.cache_key:
        return None
    if not all((directory / name).is_file() for name in list_written_files(directory, RESULT_KIND)):
        return None
    return replace(record.outcome, input=task.inputs[0])


def build_outcome(result: Result, input_path: Path, output_directory: Path) -> Outcome:
    """Return what a batch keeps of ``result``."""
    return Outcome(
        input_path,
        output_directory,
        source=result.source,
        verdict=result.verdict,
        headline=formatting.format_headline(result),
        severity=result.severity,
        findings=len(result.findings),
        warnings=result.warnings,
        details=to_json_value(result.details),
        status=result.status,
        disposition=result.disposition,
    )


def _run_on_group(
    run: Callable[[InputGroup, OptionsT], Result], options: OptionsT, *inputs: Path
) -> Result:
    return run(inputs, options)


def _restore_paths(value: Any, original_paths: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _restore_paths(item, original_paths) for key, item in value.items()}
    if isinstance(value, list):
        return [_restore_paths(item, original_paths) for item in value]
    return original_paths.get(value, value) if isinstance(value, str) else value
