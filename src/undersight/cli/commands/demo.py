"""The demo command: each job on simulated data."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from undersight.cli.execution import run_and_save
from undersight.cli.options import OutputDirectory
from undersight.jobs.registry import DEMO_NAMES, run_demo

DemoName = StrEnum("DemoName", DEMO_NAMES)  # type: ignore[misc]
_DEFAULT_DEMO = DemoName(DEMO_NAMES[0])


def demo(
    job: Annotated[DemoName, typer.Argument(help="The job to show.")] = _DEFAULT_DEMO,
    output: OutputDirectory = Path("undersight-demo"),
) -> None:
    """Run a job on simulated data, and write its report."""
    run_and_save(partial(run_demo, job), output, [])


COMMANDS = (demo,)
