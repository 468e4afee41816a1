"""The contract between a job and the command, the batch runner, the workbench and `watch`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from undersight.core.job_options import JobOptions
from undersight.core.outcome import Outcome
from undersight.core.result import Finding, Result, Row

OptionsT = TypeVar("OptionsT", bound=JobOptions)
InputGroup = tuple[Path, ...]  # the paths that make one result
Tables = Mapping[str, list[Row]]  # by file stem


def list_separate_inputs(paths: Sequence[Path], options: JobOptions) -> list[InputGroup]:
    """Treat each path as one input."""
    return [(path,) for path in paths]


@dataclass(frozen=True)
class JobSpec(Generic[OptionsT]):
    """All that shared code knows about a job. Its callables are module-level functions.

    Attributes
    ----------
    name : the ``job`` field of its results.
    options_type : its options, which are validated once per run.
    run : computes the result of one input group. It writes no files.
    list_inputs : expands the paths that the user gave into one group per result.
    validate_options : raises ``InputError`` for options that no input could succeed with, such as
        a damaged model. It is called once before the first input, and should load models into
        their cache.
    update_result : recomputes the verdict, status, headline, severity, totals, tables and maps of
        a result whose findings and labels a review has changed. It must not modify its argument.
        The result may have been stored by an earlier release, or loaded without maps and figures.
    summarize_batch : builds the job's own tables from all outcomes, failed inputs included. Each
        table is written as ``<name>.csv``, for a single input too.
    valid_labels : the labels that a reviewer may assign. Default: any.
    run_reviewed : like ``run``, but measures the findings that a reviewer has drawn or relabelled.
    """

    name: str
    options_type: type[OptionsT]
    run: Callable[[InputGroup, OptionsT], Result]
    list_inputs: Callable[[Sequence[Path], OptionsT], list[InputGroup]] = list_separate_inputs
    validate_options: Callable[[OptionsT], object] | None = None
    update_result: Callable[[Result], Result] | None = None
    summarize_batch: Callable[[Sequence[Outcome], OptionsT], Tables] | None = None
    valid_labels: Collection[str] | None = None
    run_reviewed: Callable[[InputGroup, OptionsT, Sequence[Finding]], Result] | None = None

    def parse_options(self, values: Mapping[str, object]) -> OptionsT:
        """Return validated options. Raises ``InputError`` for invalid ones."""
        options = self.options_type.parse(values)
        if self.validate_options:
            self.validate_options(options)
        return options
