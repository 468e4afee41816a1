"""What a batch keeps of each input."""

from dataclasses import dataclass, field
from pathlib import Path

from undersight.core.result import Details, Disposition, Status


@dataclass
class Outcome:
    """The summary of one input's result, or its error. Whole results would fill memory.

    Attributes
    ----------
    input : the input's path; the first, where several make one result.
    output_directory : where its result is.
    error : why it has no result. The fields after ``skipped`` are then empty.
    skipped : whether an earlier run had finished it, with the same input and options.
    findings : the number of findings.
    details : the result's details, in JSON's types.
    """

    input: Path
    output_directory: Path
    error: str | None = None
    skipped: bool = False
    source: str | None = None
    verdict: str | None = None
    headline: str | None = None
    severity: float | None = None
    findings: int | None = None
    warnings: list[str] = field(default_factory=list)
    details: Details = field(default_factory=dict)
    status: Status | None = None
    disposition: Disposition | None = None
