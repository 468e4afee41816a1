"""The commands for a hand-held rig."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from undersight.cli import console
from undersight.cli.execution import run_and_save, run_job
from undersight.cli.options import (
    OutputDirectory,
    ReadingOptions,
    with_reading_options,
)
from undersight.core.errors import InputError


def calibrate(
    colour: Annotated[
        Path,
        typer.Argument(metavar="COLOUR", help='A directory of views, or a pattern: "a/rgb_*".'),
    ],
    thermal: Annotated[
        Path, typer.Argument(metavar="THERMAL", help="The thermal views, likewise.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The calibration: rig.yaml.")
    ],
    board: Annotated[
        str, typer.Option(metavar="6x4", help="Inner corners or circles along a row, and rows.")
    ],
    spacing: Annotated[float, typer.Option(metavar="MM", help="The distance from row to row.")],
    pattern: Annotated[
        str, typer.Option(metavar="NAME", help="chessboard, circles or asymmetric-circles.")
    ] = "chessboard",
    report: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The directory for the report; by default FILE-report."),
    ] = None,
) -> None:
    """Estimate both cameras' intrinsics and relative pose from pairs of views of a board."""
    from undersight import handheld
    from undersight.handheld.job import parse_numbers

    counts = parse_numbers("--board", "6x4", board)
    assert isinstance(counts, tuple)
    if not all(count.is_integer() for count in counts):
        raise InputError(f"--board must be two whole numbers, such as 6x4, but got {board!r}")

    grid = [int(count) for count in counts]
    job = partial(
        handheld.calibrate, colour, thermal, output, board=grid, spacing=spacing, pattern=pattern
    )
    run_and_save(job, report or output.parent / f"{output.stem}-report", [colour, thermal])
    console.print_line(f"Calibration: {output}")


@with_reading_options
def track(
    colour: Annotated[
        Path, typer.Argument(metavar="COLOUR", help="A video, a directory of frames, or a pattern.")
    ],
    thermal: Annotated[Path, typer.Argument(metavar="THERMAL", help="The thermal recording.")],
    output: OutputDirectory,
    rig: Annotated[Path, typer.Option(metavar="FILE", help="From `handheld calibrate`.")],
    device: Annotated[
        Path,
        typer.Option(metavar="PATH", help="A mesh, a directory of meshes, or a board's photo."),
    ],
    reading: ReadingOptions,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The components: outlines on the photo, or 3D boxes."),
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="160x120", help="A board's width and height in mm.")
    ] = None,
    unit: Annotated[
        str | None, typer.Option(metavar="NAME", help="A mesh's unit: mm, cm, m or in.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="From `condition fit`, to name the state.")
    ] = None,
    limit: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]CELSIUS", help="Raise an alarm above this. May be repeated."),
    ] = None,
    show: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Overlay only this component. May be repeated."),
    ] = None,
    span: Annotated[
        str | None,
        typer.Option("--range", metavar="LOW,HIGH", help="Overlay only these temperatures."),
    ] = None,
    video: Annotated[bool, typer.Option(help="Write the overlay video.")] = True,
    depth: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Depth frames, registered to colour.")
    ] = None,
    depth_scale: Annotated[
        float | None, typer.Option(metavar="MM", help="Millimetres per depth unit.")
    ] = None,
    detector: Annotated[
        Path | None, typer.Option(metavar="FILE", help="From `train`, to narrow the search.")
    ] = None,
    pose: Annotated[
        str | None,
        typer.Option(metavar="X,Y,Z,RX,RY,RZ", help="The rough first pose, as in poses.csv."),
    ] = None,
    offset: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Add to the thermal times; estimated by default."),
    ] = None,
    times: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A list of the colour frames' times.")
    ] = None,
    thermal_times: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A list of the thermal frames' times.")
    ] = None,
    thermal_fps: Annotated[
        float | None, typer.Option(metavar="HZ", help="The thermal rate; --fps is the colour rate.")
    ] = None,
) -> None:
    """Track a device, read each component's temperature, and overlay it on the video."""
    run_job(
        "handheld",
        [colour, thermal],
        output,
        rig=rig,
        device=device,
        labels=labels,
        size=size,
        unit=unit,
        model=model,
        limit=limit or None,
        show=show or None,
        range=span,
        video=video,
        depth=depth,
        depth_scale=depth_scale,
        detector=detector,
        pose=pose,
        offset=offset,
        times=times,
        thermal_times=thermal_times,
        thermal_fps=thermal_fps,
        **reading,
    )


COMMANDS = (calibrate, track)
