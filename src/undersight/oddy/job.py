"""The `JobSpec` of `oddy grade`. Its heavy modules are imported on first use."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from undersight.core.job_options import JobOptions, PathList
from undersight.core.job_spec import InputGroup, JobSpec, Tables
from undersight.core.outcome import Outcome
from undersight.core.result import Finding, Result
from undersight.oddy.batch_summary import judge_tests
from undersight.oddy.coupons import CLASSES, METALS
from undersight.oddy.file_names import assign_tests
from undersight.oddy.rating.verdicts import DEFAULT_RISK
from undersight.oddy.results import JOB_NAME, update_result


class OddyOptions(JobOptions, frozen=True):
    """The options of `oddy.grade`, and ``tests``: a table with the columns photo and test."""

    library: Path | None = None
    model: Path | None = None
    control: PathList | None = None
    tests: Path | None = None
    risk: float = DEFAULT_RISK


def validate_options(options: OddyOptions) -> None:
    """Raise `InputError` for an unusable option or file, and cache the models."""
    from undersight.oddy.library.rating_tables import read_tests
    from undersight.oddy.pipeline import load_grading_inputs

    load_grading_inputs(options.library, options.model, options.control, options.risk)
    if options.tests:
        read_tests(options.tests, [], is_partial=True)


def list_inputs(paths: Sequence[Path], options: OddyOptions) -> list[InputGroup]:
    """Expand directories into photos. A control is no input, unless there is no other photo."""
    from undersight.io.images import list_photos
    from undersight.oddy.library.rating_tables import read_tests

    photos = list_photos(paths)
    controls = {path.resolve() for path in list_photos(options.control or [])}
    photos = [photo for photo in photos if photo.resolve() not in controls] or photos
    if options.tests and len(photos) > 1:  # reject a table for other photos before any grading
        read_tests(options.tests, photos)
    return [(photo,) for photo in photos]


def grade_photo(
    inputs: InputGroup, options: OddyOptions, findings: Sequence[Finding] | None = None
) -> Result:
    """Grade one photo: the coupons of a reviewer's ``findings``, or else the locator's."""
    from undersight.oddy.pipeline import grade

    boxes = None if findings is None else [(finding.box, finding.label) for finding in findings]
    result = grade(
        inputs[0], options.library, options.model, options.control, boxes, risk=options.risk
    )
    tests = options.tests and str(options.tests)
    return replace(result, settings=result.settings | {"tests": tests})


def summarize_batch(outcomes: Sequence[Outcome], options: OddyOptions) -> Tables:
    """Build the table "tests". A failed photo sends its test to review."""
    from undersight.oddy.library.rating_tables import read_tests

    photos = [outcome.input for outcome in outcomes]
    overrides = read_tests(options.tests, photos, is_partial=True) if options.tests else None
    done = [
        outcome.details | {"input": outcome.input, "source": outcome.source or outcome.input.name}
        for outcome in outcomes
        if outcome.error is None
    ]
    return judge_tests(done, dict(zip(photos, assign_tests(photos, overrides), strict=True)))


ODDY_JOB = JobSpec(
    JOB_NAME,
    OddyOptions,
    run=grade_photo,
    list_inputs=list_inputs,
    validate_options=validate_options,
    update_result=update_result,
    summarize_batch=summarize_batch,
    valid_labels=(*METALS, *CLASSES),
    run_reviewed=grade_photo,
)
