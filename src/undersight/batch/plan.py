"""A job with its options, in the form that the runner and the watcher execute."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from undersight.batch.cache_keys import compute_job_key, compute_task_key
from undersight.batch.task import BatchTask, JobFunction, build_job_function
from undersight.core.job_spec import InputGroup, JobSpec, OptionsT, Tables
from undersight.core.outcome import Outcome
from undersight.io.storage.run_record import RunRecord, encode_run_record


@dataclass(frozen=True)
class JobPlan:
    """What to run on each input, and how to summarise the outcomes.

    Attributes
    ----------
    shared_inputs : the files that the job reads for every input, such as a model.
    summarize : builds the job's own tables from all outcomes.
    run_record : the job's name and options, if it has a spec.
    """

    job: JobFunction
    shared_inputs: Sequence[Path] = ()
    summarize: Callable[[Sequence[Outcome]], Tables] | None = None
    run_record: RunRecord | None = None

    @classmethod
    def from_spec(cls, spec: JobSpec[OptionsT], options: OptionsT) -> Self:
        """Return the plan that runs ``spec`` with validated ``options``."""
        summarize = spec.summarize_batch
        return cls(
            build_job_function(spec, options),
            options.list_files(),
            (lambda outcomes: summarize(outcomes, options)) if summarize else None,
            RunRecord(spec.name, options.get_changed_values()),
        )

    def build_tables(self, outcomes: Sequence[Outcome]) -> Tables:
        """Return the job's own tables, if it has any."""
        return self.summarize(outcomes) if self.summarize else {}

    def build_tasks(
        self, groups: Sequence[InputGroup], directories: Sequence[Path]
    ) -> list[BatchTask]:
        """Return one task for each input group and its result directory."""
        # Index the inputs by the directories that could affect them, to keep the checks linear.
        paths_by_directory: dict[str, list[Path]] = {}
        for path in (*(path for group in groups for path in group), *self.shared_inputs):
            real_path = Path(os.path.realpath(path.expanduser()))
            for directory in (real_path, real_path.parent):
                paths_by_directory.setdefault(str(directory).casefold(), []).append(path)
        job_key = compute_job_key(self.job)
        return [
            BatchTask(
                self.job,
                group,
                directory,
                paths_by_directory.get(os.path.realpath(directory).casefold(), []),
                compute_task_key(job_key, group),
                self.encode_run_record(group, directory),
            )
            for group, directory in zip(groups, directories, strict=True)
        ]

    def encode_run_record(self, inputs: InputGroup, directory: Path) -> str | None:
        """Return the run record of one result, or None if the job has no spec."""
        if self.run_record is None:
            return None
        outcomes = [Outcome(inputs[0], directory)]
        return encode_run_record(replace(self.run_record, outcomes=outcomes), directory)
