"""A job's batch tables, recomputed from the reviewed results."""

import csv
from collections.abc import Callable
from pathlib import Path

from undersight.batch.summary import SUMMARY_FILE
from undersight.batch.task import build_outcome
from undersight.core.job_spec import Tables
from undersight.core.outcome import Outcome
from undersight.io.storage.results import FINDINGS_FILE
from undersight.io.storage.run_record import RunRecord, map_paths, read_run_record
from undersight.io.storage.serialization import unescape_csv_cell
from undersight.jobs.registry import get_job
from undersight.jobs.review import load_reviewed


def summarize_reviewed_batch(
    directory: Path,
    job: str,
    *,
    include_unlisted: bool = False,
    restrict_path: Callable[[Path], Path] = Path,
) -> Tables:
    """Run the ``summarize_batch`` of ``job`` as the command did, but on the reviewed results.

    Parameters
    ----------
    directory : the output of a run on one input or several.
    include_unlisted : whether to add the results in it that its last run did not cover.
    restrict_path : applied to each result directory and option file before it is read.

    Returns
    -------
    The job's tables, which cover failed inputs too; none if ``directory`` has no result of ``job``.
    """
    spec = get_job(job)
    record = read_run_record(directory) or RunRecord(job, {}, _read_summary(directory))
    entries = list(record.outcomes)
    if include_unlisted or not entries:
        listed = {entry.output_directory.resolve() for entry in entries if not entry.error}
        files = [*directory.glob(FINDINGS_FILE)] or sorted(directory.glob(f"*/{FINDINGS_FILE}"))
        entries += [Outcome(Path(), f.parent) for f in files if f.parent.resolve() not in listed]
    outcomes = []
    for entry in entries:
        if not entry.error and not (entry.output_directory / FINDINGS_FILE).is_file():
            if include_unlisted:
                continue
            entry.error = "its result was deleted"
        if entry.error:
            outcomes.append(entry)
            continue
        result = load_reviewed(restrict_path(entry.output_directory), pictures=False)
        if result.job == job:
            path = entry.input if entry.input.name else result.input_path or Path(result.source)
            outcomes.append(build_outcome(result, path, entry.output_directory))
    if record.job != job or not spec.summarize_batch or not outcomes:
        return {}
    options = spec.options_type.parse(map_paths(record.options, restrict_path))
    return spec.summarize_batch(outcomes, options)


def _read_summary(directory: Path) -> list[Outcome]:
    """List the inputs of a batch without a run record, such as one from `batch.run_many`."""
    if not (path := directory / SUMMARY_FILE).is_file():
        return []
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            Outcome(
                Path(unescape_csv_cell(row["input"])),
                directory / Path(unescape_csv_cell(row["folder"])).name,
                row["error"] or None,
            )
            for row in csv.DictReader(file, restval="")
            if row.keys() >= {"input", "folder", "error"}
        ]
