"""The commands that describe or write recordings: info, convert and simulate."""

import json
from pathlib import Path
from textwrap import shorten
from typing import Annotated, Any

import typer

import undersight
from undersight.cli import console
from undersight.cli.options import (
    ReadingOptions,
    Roi,
    drop_unset_options,
    parse_roi,
    with_reading_options,
)
from undersight.core.errors import InputError
from undersight.core.text import format_count

_MAX_GAPS, _MAX_WIDTH = 3, 120  # --json prints everything

RecordingPath = Annotated[
    Path, typer.Argument(metavar="PATH", help="A file, or a directory of frames.")
]


@with_reading_options
def info(
    path: RecordingPath,
    reading: ReadingOptions,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
) -> None:
    """Show a recording's camera, size, unit, rate, duration and gaps."""
    summary: dict[str, Any] = dict(undersight.info(path, **reading))
    if as_json:
        console.print_line(json.dumps(summary, indent=2))
        return
    from undersight.report import formatting

    console.print_line(summary.pop("source"))
    warnings, metadata, gaps = summary.pop("warnings"), summary.pop("metadata"), summary["gaps"]
    gap_texts = [
        f"{gap['seconds']:g} s after frame {gap['after_frame']}" for gap in gaps[:_MAX_GAPS]
    ]
    if len(gaps) > _MAX_GAPS:
        gap_texts.append(f"and {len(gaps) - _MAX_GAPS:,} more")
    if summary["duration_s"] is not None:
        summary["gaps"] = gap_texts or "none"
    lines = formatting.format_fields(summary, digits=6) + formatting.format_fields(
        metadata, digits=6
    )
    rows = [(name, shorten(value, _MAX_WIDTH, placeholder=" ...")) for name, value in lines]
    console.show_columns(rows, (False, False))
    console.print_warnings(warnings)


@with_reading_options
def convert(
    path: RecordingPath,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="Ends in .npy, .h5, .tif or .csv.")],
    reading: ReadingOptions,
    roi: Roi = None,
    start: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Keep frames from this time on.")
    ] = None,
    stop: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Keep frames up to this time.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace OUT if it exists.")
    ] = False,
) -> None:
    """Write a recording as NPY, HDF5, float TIFF or CSV."""
    region, roi_file = parse_roi(roi)
    if roi_file and out.exists() and out.samefile(roi_file):
        raise InputError(f"{out} is the --roi mask, which is never overwritten")
    selection = drop_unset_options(roi=region, start=start, stop=stop)
    with console.show_progress_bars():
        written = undersight.convert(path, out, overwrite=overwrite, **selection, **reading)
    frame_count, rows, columns = written.frames.shape
    console.print_warnings(written.warnings)
    console.print_line(
        f"Wrote {out}: {format_count(frame_count, 'frame')} of {columns}×{rows}, "
        f"unit {written.unit}"
    )


def simulate(
    specimen: Annotated[
        Path,
        typer.Argument(
            metavar="SPECIMEN.toml",
            help="The plate, its defects and the lamps; or the word marquetry, for the demo's.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="OUT", help="A directory, or a .h5, .npy or .tif file."
        ),
    ],
) -> None:
    """Simulate a recording, with the true masks and depths."""
    from undersight.simulate import load_specimen, marquetry, simulate, write_simulation

    is_demo = str(specimen) == "marquetry" and not specimen.is_file()
    with console.show_progress_bars():
        simulation = simulate(marquetry() if is_demo else load_specimen(specimen))
        written = write_simulation(simulation, output)
    for path in written:
        console.print_line(f"Wrote {path}")


COMMANDS = (info, convert, simulate)
