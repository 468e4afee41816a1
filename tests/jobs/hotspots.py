"""A complete small job: the pixels of a text matrix that exceed a threshold."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np

from undersight import Finding, InputError, Result
from undersight.core.job_options import JobOptions
from undersight.core.job_spec import JobSpec


class HotspotOptions(JobOptions, frozen=True):
    threshold: float = 50
    log: str | None = None  # a file that gets one line per run
    kill_at: str | None = None  # the stem of an input at which the process is killed


def run_job(inputs, options):
    (path,) = inputs
    if options.log:
        with Path(options.log).open("a") as log:
            print(path.stem, file=log)
    if path.stem == options.kill_at:
        os.kill(os.getpid(), signal.SIGKILL)
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    try:
        values = np.vstack([np.loadtxt(file, ndmin=2) for file in files])
    except ValueError:
        raise InputError(f"{path} is not a matrix") from None
    labels, findings = np.zeros(values.shape, np.uint16), []
    for number, (y, x) in enumerate(np.argwhere(values > options.threshold).tolist(), 1):
        labels[y, x] = number
        findings.append(Finding(number, "hotspot", 1.0, (x, y, x + 1, y + 1), 1))
    return update_result(Result(path.name, "", labels, findings, job="hotspots"))


def update_result(result):
    count = len(result.findings)
    return replace(
        result,
        verdict="hot" if count else "cool",
        status="flagged" if count else "clear",
        headline=f"Hotspots: {count}",
        details=result.details | {"count": count},
    )


def summarize_batch(outcomes, options):
    total = sum(outcome.details["count"] for outcome in outcomes if not outcome.error)
    failed = sum(outcome.error is not None for outcome in outcomes)
    return {"totals": [{"threshold": options.threshold, "hotspots": total, "failed": failed}]}


HOTSPOT_JOB = JobSpec(
    "hotspots",
    HotspotOptions,
    run_job,
    update_result=update_result,
    summarize_batch=summarize_batch,
    valid_labels=("hotspot", "reflection"),
)
