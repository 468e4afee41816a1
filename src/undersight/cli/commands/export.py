"""The command that exports a result."""

from pathlib import Path
from typing import Annotated

import typer

from undersight.cli import console


def export(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A result directory.")],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="A .pdf, .geojson, .dxf or .dcm file."),
    ],
) -> None:
    """Write a reviewed result as a PDF report, GeoJSON, DXF or DICONDE."""
    from undersight.jobs.export import export as export_result

    console.print_line(f"Wrote {export_result(result, output)}")


COMMANDS = (export,)
