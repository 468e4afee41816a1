"""A batch's summary.csv, index.html and the job's own tables."""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from undersight.batch.completion_record import read_completion_record
from undersight.core.job_spec import Tables
from undersight.core.outcome import Outcome
from undersight.core.result import Row
from undersight.io.names import format_names
from undersight.io.storage.output_directory import replace_output_files
from undersight.io.storage.results import FINDINGS_FILE
from undersight.io.storage.run_record import RUN_RECORD_FILE, RunRecord, encode_run_record
from undersight.io.storage.serialization import write_csv
from undersight.report import REPORT_FILE, RESULT_KIND, html_report

SUMMARY_FILE, INDEX_FILE = "summary.csv", "index.html"
_MAX_THUMBNAILS = 500
_MAX_LISTED_NAMES = 10

_log = logging.getLogger("undersight")


def write_summary(
    outcomes: Sequence[Outcome], directory: Path, tables: Tables, run: RunRecord | None = None
) -> None:
    """Write the files that cover all inputs, by decreasing severity where the job has one.

    Parameters
    ----------
    tables : the job's own tables.
    run : the job and options to record, if the job has a spec.
    """
    has_severity = any(outcome.severity is not None for outcome in outcomes)
    has_disposition = any(outcome.disposition for outcome in outcomes)
    ranked = sorted(outcomes, key=_get_sort_key)
    summary_rows = [
        _build_summary_row(outcome, has_severity, has_disposition) for outcome in ranked
    ]
    index_rows = [
        _build_index_row(outcome, rank < _MAX_THUMBNAILS) for rank, outcome in enumerate(ranked)
    ]
    with replace_output_files(directory, RESULT_KIND) as staging:
        write_csv(staging / SUMMARY_FILE, summary_rows)
        for name, rows in tables.items():
            write_csv(staging / f"{name}.csv", rows)
        html_report.write_index(index_rows, tables, staging / INDEX_FILE)
        if run:
            content = encode_run_record(replace(run, outcomes=list(outcomes)), directory)
            (staging / RUN_RECORD_FILE).write_text(content, "ascii")


def warn_about_unlisted_results(outcomes: Sequence[Outcome], directory: Path) -> None:
    """Log the results in ``directory`` that are not among the successful ``outcomes``."""
    listed = {outcome.output_directory.name.casefold() for outcome in outcomes if not outcome.error}
    names = sorted(path.parent.name for path in directory.glob(f"*/{FINDINGS_FILE}"))
    if unlisted := [name for name in names if name.casefold() not in listed]:
        _log.warning(
            "%s also holds results of an earlier run, which the summary leaves out: %s",
            directory,
            format_names(unlisted, _MAX_LISTED_NAMES),
        )


def _get_sort_key(outcome: Outcome) -> float:
    return math.inf if outcome.severity is None else -outcome.severity


def _build_index_row(outcome: Outcome, has_thumbnail: bool) -> Row:
    directory = outcome.output_directory
    record = read_completion_record(directory) if has_thumbnail and not outcome.error else None
    return vars(outcome) | {
        "report": f"{quote(os.fsencode(directory.name))}/{REPORT_FILE}",
        "thumbnail": record and record.thumbnail,
    }


def _build_summary_row(outcome: Outcome, has_severity: bool, has_disposition: bool) -> Row:
    return {
        "input": outcome.input,
        "verdict": outcome.verdict or "failed",
        **({"severity": outcome.severity} if has_severity else {}),
        "findings": outcome.findings,
        "headline": outcome.headline,
        "folder": None if outcome.error else outcome.output_directory.name,
        "warnings": " | ".join(outcome.warnings),
        "error": outcome.error,
        "status": outcome.status,
        **({"disposition": outcome.disposition} if has_disposition else {}),
    }
