"""The crack job's contract with the command, the batch runner, the workbench and `watch`."""

from collections.abc import Sequence
from pathlib import Path

from undersight.core.job_spec import InputGroup, JobSpec
from undersight.core.procedure import load_procedure
from undersight.core.result import Result
from undersight.cracks.options import CrackOptions


def list_inputs(paths: Sequence[Path], options: CrackOptions) -> list[InputGroup]:
    """List each photo, and each photo in a directory, as one input."""
    from undersight.io import list_photos

    return [(photo,) for photo in list_photos(paths)]


def validate_options(options: CrackOptions) -> None:
    """Raise InputError for an invalid procedure, method or model."""
    from undersight.cracks.models import load_models

    load_procedure(options.procedure)
    load_models(options)


def run_job(inputs: InputGroup, options: CrackOptions) -> Result:
    """Find the cracks in one photo."""
    from undersight.cracks.pipeline import find

    return find(inputs[0], **options.to_arguments())


def update_result(result: Result) -> Result:
    """Recompute the verdict, totals, headline and dispositions after a review."""
    from undersight.cracks.assessment import assess_result

    return assess_result(result)


CRACKS_JOB = JobSpec(
    "cracks",
    CrackOptions,
    run=run_job,
    list_inputs=list_inputs,
    validate_options=validate_options,
    update_result=update_result,
)
