"""The `enhance` command."""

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

# Literal copies, because importing the methods would slow --help. A test keeps them current.
METHOD_NAMES = (
    "pct, espct, spct, ict, plst, tsr, ppt, modulus, patdt, dtt, dac, moments, polynomial, lockin"
)
SCALING_NAMES = "centre, standardise, pixel-centre, pixel-standardise, none"


@with_batch_options
@with_reading_options
def enhance(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH", help="Each is one recording: a file or a frame directory."),
    ],
    output: OutputDirectory,
    reading: ReadingOptions,
    batch: BatchOptions,
    method: Annotated[
        list[str],
        typer.Option(metavar="NAME", help=f"all, or one or several of: {METHOD_NAMES}."),
    ] = ["pct"],  # noqa: B006
    roi: Roi = None,
    mask: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE|DIR",
            help="A mask of the defects, or a result of inspect: tabulate their SNR by method.",
        ),
    ] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Do not remove uneven heating and the surface pattern.")
    ] = False,
    components: Annotated[
        int | None,
        typer.Option(metavar="N", help="Number of maps for pct, espct, spct, ict and plst."),
    ] = None,
    scaling: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"For pct and spct: {SCALING_NAMES}.")
    ] = None,
    edges: Annotated[
        int | None, typer.Option(metavar="K", help="Edges that espct keeps. Default: estimated.")
    ] = None,
    degree: Annotated[
        int | None, typer.Option(metavar="N", help="Degree for tsr and polynomial.")
    ] = None,
    bins: Annotated[
        int | None, typer.Option(metavar="N", help="Number of frequencies for ppt and modulus.")
    ] = None,
    frequency: Annotated[
        float | None,
        typer.Option(metavar="HZ", help="Modulation frequency for lockin. Default: estimated."),
    ] = None,
) -> None:
    """Make maps with the classical methods, and compare them."""
    run_job(
        "enhance",
        paths,
        output,
        batch,
        method=",".join(method),
        roi=roi,
        mask=mask,
        raw=raw,
        components=components,
        scaling=scaling,
        edges=edges,
        degree=degree,
        bins=bins,
        frequency=frequency,
        **reading,
    )


COMMANDS = (enhance,)
