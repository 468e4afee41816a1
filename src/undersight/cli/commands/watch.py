"""The command that runs a job on each input that arrives in a directory."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undersight.cli import console
from undersight.cli.options import OptionValues, OutputDirectory
from undersight.core.errors import InputError
from undersight.jobs.registry import get_job, list_job_names

if TYPE_CHECKING:
    from undersight.core.job_options import JobOptions


def watch(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="DIRECTORY [JOB OPTIONS]",
            help="Where inputs arrive, and the options of the job's own command, such as --model.",
        ),
    ],
    job: Annotated[
        str, typer.Option(metavar="NAME", help=f"One of: {', '.join(list_job_names())}.")
    ],
    output: OutputDirectory,
    on_alarm: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND", help="A program to run with the path of each flagged result."
        ),
    ] = None,
    settle: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="How long an input must be unchanged. Default: 0.5, or 5 for a directory.",
        ),
    ] = None,
) -> None:
    """Run a job on each input that arrives in a directory, until Ctrl-C."""
    from undersight.batch import INDEX_FILE
    from undersight.jobs import watching

    directory, options = parse_job_arguments(arguments, get_job(job).options_type)
    watching.watch(
        directory,
        job,
        output,
        on_alarm=on_alarm,
        settle=settle,
        on_ready=lambda: console.print_line(
            f"Watching {directory}. Index: {output / INDEX_FILE}. Ctrl-C stops it."
        ),
        on_done=console.show_outcome,
        **options,
    )


def parse_job_arguments(
    arguments: Sequence[str], options_type: "type[JobOptions]"
) -> tuple[Path, OptionValues]:
    """Split ``arguments`` into the directory and the unvalidated values of the job's options."""
    directories: list[str] = []
    values: dict[str, list[object]] = {}
    remaining = iter(arguments)
    for argument in remaining:
        if not argument.startswith("--"):
            directories.append(argument)
            continue
        option, separator, text = argument.partition("=")
        name = option.removeprefix("--").replace("-", "_")
        if (field := options_type.model_fields.get(name)) is None:
            raise InputError(options_type.format_unknown_option(name))
        is_flag = field.annotation in (bool, bool | None)
        value = text if separator else True if is_flag else next(remaining, None)
        if value is None:
            raise InputError(f"{option} needs a value")
        values.setdefault(name, []).append(value)
    if len(directories) != 1:
        raise InputError(f"expected one DIRECTORY, but got {', '.join(directories) or 'none'}")
    return Path(directories[0]), {
        name: items if len(items) > 1 else items[0] for name, items in values.items()
    }
