"""The command that finds hidden defects."""

from pathlib import Path
from typing import Annotated

import typer

from undersight.cli.execution import run_job
from undersight.cli.options import (
    BatchOptions,
    OutputDirectory,
    ReadingOptions,
    Roi,
    with_batch_options,
    with_reading_options,
)

Paths = Annotated[
    list[Path],
    typer.Argument(metavar="PATH", help="Each is one recording: a file, or a directory of frames."),
]

Material = Annotated[
    str | None, typer.Option(metavar="NAME", help="The part's material, such as cfrp, for depths.")
]
Diffusivity = Annotated[
    float | None,
    typer.Option(metavar="MM2_PER_S", help="Thermal diffusivity, instead of --material."),
]
Thickness = Annotated[
    float | None,
    typer.Option(metavar="MM", help="The nominal thickness, for remaining wall and wall loss."),
]
Model = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A model instead of the shipped one.")
]
ProcedureFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.toml", help="Settings and acceptance criteria; options override it."
    ),
]


@with_batch_options
@with_reading_options
def inspect(
    paths: Paths,
    output: OutputDirectory,
    reading: ReadingOptions,
    batch: BatchOptions,
    material: Material = None,
    diffusivity: Diffusivity = None,
    thickness: Thickness = None,
    roi: Roi = None,
    model: Model = None,
    fuse: Annotated[
        bool, typer.Option("--fuse", help="All PATHs show one object; make one result of them.")
    ] = False,
    reference: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A recording of a sound part; report only what differs."),
    ] = None,
    procedure: ProcedureFile = None,
    part_id: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The part, for reports.")
    ] = None,
    operator: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The operator, for reports.")
    ] = None,
    fail_on_reject: Annotated[
        bool, typer.Option("--fail-on-reject", help="Exit with 3 if a part is rejected.")
    ] = False,
) -> None:
    """Find, outline and size hidden defects, and measure their depth."""
    run_job(
        "defects",
        paths,
        output,
        batch,
        fail_on_reject=fail_on_reject,
        material=material,
        diffusivity=diffusivity,
        thickness=thickness,
        roi=roi,
        model=model,
        fuse=fuse,
        reference=reference,
        procedure=procedure,
        part_id=part_id,
        operator=operator,
        **reading,
    )


COMMANDS = (inspect,)
