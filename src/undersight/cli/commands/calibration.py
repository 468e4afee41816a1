"""The commands that qualify a procedure: calibrate and pod."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undersight.cli import console
from undersight.cli.commands.defects import Diffusivity, Material, Model, ProcedureFile, Thickness
from undersight.cli.execution import run_and_save
from undersight.cli.options import (
    OutputDirectory,
    ReadingOptions,
    Roi,
    drop_unset_options,
    parse_roi,
    with_reading_options,
)

if TYPE_CHECKING:
    from undersight.core.result import Result


@with_reading_options
def calibrate(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="The recording.")],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE.toml", help="The procedure to write or update."
        ),
    ],
    reading: ReadingOptions,
    thickness: Annotated[
        float | None, typer.Option(metavar="MM", help="The thickness of a sound plate.")
    ] = None,
    standard: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="The holes of a reference standard.")
    ] = None,
    roi: Roi = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The report's directory; default FILE-report."),
    ] = None,
) -> None:
    """Measure diffusivity on a sound plate, or fit corrections on a reference standard."""
    from undersight.defects.calibration import pipeline
    from undersight.io import read

    region, roi_file = parse_roi(roi)

    def run_calibration() -> "Result":
        recording = read(path, **reading)
        return pipeline.calibrate(
            recording, output, thickness=thickness, standard=standard, roi=region
        )

    directory = report or output.parent / f"{output.stem}-report"
    run_and_save(run_calibration, directory, [path, standard, roi_file, output])
    console.print_line(f"Procedure: {output}")


@with_reading_options
def pod(
    dataset: Annotated[
        Path, typer.Argument(metavar="DATASET", help="Recordings with their known defects.")
    ],
    output: OutputDirectory,
    reading: ReadingOptions,
    procedure: ProcedureFile = None,
    material: Material = None,
    diffusivity: Diffusivity = None,
    thickness: Thickness = None,
    model: Model = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="SNR", help="The signal-response decision threshold; default 3."),
    ] = None,
) -> None:
    """Fit probability-of-detection curves and the 90/95 size, after MIL-HDBK-1823A."""
    from undersight.defects.calibration import pod_study

    options = drop_unset_options(
        procedure=procedure,
        material=material,
        diffusivity=diffusivity,
        thickness=thickness,
        model=model,
        threshold=threshold,
    )
    run_and_save(
        lambda: pod_study.pod(dataset, **options, **reading), output, [dataset, procedure, model]
    )


COMMANDS = (calibrate, pod)
