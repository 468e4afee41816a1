"""The commands that find cracks and print scale markers."""

from pathlib import Path
from typing import Annotated

import typer

from undersight.cli.console import print_line
from undersight.cli.execution import run_job
from undersight.cli.options import BatchOptions, OutputDirectory, with_batch_options

_SCALE_PANEL, _PAPER_PANEL = "Scale (give one)", "Edge pipeline and image analysis"


def _build_option(metavar: str, help_text: str, panel: str | None = None) -> object:
    return typer.Option(metavar=metavar, help=help_text, rich_help_panel=panel)


@with_batch_options
def find(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH", help="Photos, thermal stills, or directories of photos."),
    ],
    output: OutputDirectory,
    batch: BatchOptions,
    pixel_size: Annotated[
        float | None, _build_option("MM", "Millimetres on the surface per pixel.", _SCALE_PANEL)
    ] = None,
    marker_size: Annotated[
        float | None,
        _build_option("MM", "Side of the black square of an ArUco marker.", _SCALE_PANEL),
    ] = None,
    scale_points: Annotated[
        str | None,
        _build_option("X0,Y0,X1,Y1", "Two pixels that are --scale-length apart.", _SCALE_PANEL),
    ] = None,
    scale_length: Annotated[
        float | None, _build_option("MM", "Distance between the --scale-points.", _SCALE_PANEL)
    ] = None,
    distance: Annotated[
        float | None,
        _build_option("M", "Lens to surface; uses the EXIF focal length.", _SCALE_PANEL),
    ] = None,
    procedure: Annotated[
        Path | None, _build_option("FILE.toml", "Width classes and acceptance criteria.")
    ] = None,
    part_id: Annotated[str | None, _build_option("TEXT", "Recorded in the result.")] = None,
    operator: Annotated[str | None, _build_option("TEXT", "Recorded in the result.")] = None,
    model: Annotated[
        Path | None, _build_option("FILE", "A model from `cracks train`, to give the verdict.")
    ] = None,
    method: Annotated[
        str, _build_option("NAME", "network, or paper for the edge pipeline.", _PAPER_PANEL)
    ] = "network",
    edges: Annotated[
        str | None,
        _build_option("NAME", "sobel, canny, prewitt, roberts or laplacian.", _PAPER_PANEL),
    ] = None,
    analysis: Annotated[
        bool,
        typer.Option(
            "--analysis",
            help="Add histogram, tonal zones and image quality.",
            rich_help_panel=_PAPER_PANEL,
        ),
    ] = False,
    reference: Annotated[
        Path | None,
        _build_option("FILE", "The reference for MSE, PSNR, SNR and MS-SSIM.", _PAPER_PANEL),
    ] = None,
    brisque_model: Annotated[
        Path | None,
        _build_option("PATH", "OpenCV's BRISQUE model, if not installed.", _PAPER_PANEL),
    ] = None,
) -> None:
    """Decide which surfaces are cracked, and outline and measure each crack."""
    run_job(
        "cracks",
        paths,
        output,
        batch,
        pixel_size=pixel_size,
        marker_size=marker_size,
        scale_points=scale_points,
        scale_length=scale_length,
        distance=distance,
        procedure=procedure,
        part_id=part_id,
        operator=operator,
        method=method,
        edges=edges,
        model=model,
        analysis=analysis,
        reference=reference,
        brisque_model=brisque_model,
    )


def marker(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.pdf", help="The sheet to write.")
    ],
    marker_size: Annotated[float, _build_option("MM", "Side of each black square.")] = 50.0,
) -> None:
    """Write a printable sheet of scale markers for `cracks find --marker-size`."""
    from undersight.cracks import marker_sheet

    print_line(f"Wrote {marker_sheet.marker(output, marker_size)}. Print it at 100%.")


COMMANDS = (find, marker)
