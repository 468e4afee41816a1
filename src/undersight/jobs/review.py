"""Apply a review through the job's spec, so that everything derived from the findings follows."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from undersight.core.errors import InputError
from undersight.core.result import Result
from undersight.io.storage.results import load
from undersight.jobs.registry import find_job
from undersight.review.decisions import apply_decisions
from undersight.review.storage import Review, read_review


def apply_review(result: Result, review: Review) -> Result:
    """Return ``result`` with the findings, verdict, totals, maps and dispositions as reviewed."""
    if review.warning:
        result = replace(result, warnings=[*result.warnings, review.warning])
    if not review.decisions:
        return result
    reviewed = apply_decisions(result, review)
    spec = find_job(result.job)
    if spec and spec.update_result:
        reviewed = spec.update_result(reviewed)
    return reviewed


def load_reviewed(folder: str | PathLike[str], *, pictures: bool = True) -> Result:
    """Read a result, and apply its review.

    Parameters
    ----------
    folder : the result directory.
    pictures : whether to load the maps, the photo and the figures.

    Returns
    -------
    The result as reviewed. A review of another input is not applied, and adds a warning.

    Raises
    ------
    InputError : the directory holds no result.
    FormatError : a file is damaged, or has a newer format.
    """
    directory = Path(folder).expanduser()
    result = load(directory, pictures=pictures)
    return apply_review(result, read_review(directory, result))


def check_label(result: Result, label: str | None) -> None:
    """Raise ``InputError`` if the job of ``result`` does not allow a reviewer to set ``label``."""
    spec = find_job(result.job)
    if spec and spec.valid_labels and label is not None and label not in spec.valid_labels:
        raise InputError(
            f"label: expected one of {', '.join(spec.valid_labels)}, but got {label!r}"
        )
