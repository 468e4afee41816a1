"""The ``undersight`` command: parse the arguments, run one job, print the result.

Nothing heavy is imported until a command runs, so that ``--help`` is quick.
"""

import io
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from undersight.cli import console
from undersight.cli.commands import (
    calibration,
    condition,
    cracks,
    cracks_training,
    defects,
    demo,
    detection,
    enhance,
    export,
    files,
    handheld,
    labels,
    oddy,
    oddy_training,
    serve,
    watch,
)
from undersight.core.errors import UndersightError, format_error
from undersight.core.version import VERSION

EXIT_ERROR, EXIT_INTERRUPTED = 2, 130

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # rich's help takes longer to import than all the rest
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in (demo, defects, calibration, export, enhance, files, detection, labels, serve):
    for command in module.COMMANDS:
        app.command()(command)
app.command(context_settings={"ignore_unknown_options": True})(watch.watch)
for name, description, commands in (
    ("cracks", "Find and measure cracks in concrete.", cracks.COMMANDS + cracks_training.COMMANDS),
    ("oddy", "Find and rate the coupons of Oddy tests.", oddy.COMMANDS + oddy_training.COMMANDS),
    ("condition", "Name the state of equipment, and its faults.", condition.COMMANDS),
    ("handheld", "Follow a device with a hand-held colour and thermal rig.", handheld.COMMANDS),
):
    group = typer.Typer(help=description, no_args_is_help=True, rich_markup_mode=None)
    for command in commands:
        group.command()(command)
    app.add_typer(group, name=name)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        console.print_line(f"undersight {VERSION}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find hidden damage in thermal recordings. Start with: undersight demo"""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with one of the codes in docs/commands.md."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot encode most characters
        sys.stdout.reconfigure(errors="backslashreplace")
    # SIGTERM cleans up as Ctrl-C does.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with console.print_logged_warnings():
            app(arguments, prog_name="undersight")
    except (UndersightError, OSError, MemoryError) as error:
        console.print_error(format_error(error))
        sys.exit(EXIT_ERROR)
    except SystemExit as exit_request:
        if exit_request.code == EXIT_INTERRUPTED:
            console.print_line("Stopped. Nothing was left half-written.", error=True)
        raise
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
