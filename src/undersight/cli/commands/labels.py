"""The command that converts labels, and exports findings as labels to correct."""

from pathlib import Path
from typing import Annotated

import typer

from undersight.cli import console
from undersight.core.errors import InputError

# Importing the formats would slow --help. A test checks this list against them.
FORMAT_NAMES = "coco, via, via-csv, labelme, voc, yolo, makesense, csv, masks"
_FORMAT_BY_SUFFIX = {".json": "coco", ".csv": "csv"}
_EXPORT_SUFFIXES = (".pdf", ".geojson", ".dxf", ".dcm")


def labels(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE", help="A data set, a label file, or the result of a job or a batch."
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A directory for labels and images, or a .json or .csv file for the labels alone. "
            "Without it, only say what SOURCE holds.",
        ),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"What to write: {FORMAT_NAMES}. By default labelme; for one file, coco or csv.",
        ),
    ] = None,
    source_format: Annotated[
        str | None,
        typer.Option("--from", metavar="NAME", help="What to read, if SOURCE has several formats."),
    ] = None,
    images: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Where the inputs of a result are, if they have moved."),
    ] = None,
) -> None:
    """Convert labels, or export a result's findings as labels to correct."""
    from undersight.io.labels import read_labels, write_labels
    from undersight.io.labels.registry import get_format
    from undersight.review.labels import list_result_directories, load_result_labels

    if output and output.suffix.lower() in _EXPORT_SUFFIXES:
        raise InputError(f"output: {output.suffix} is no label format; use `undersight export`")
    format = (
        format or _FORMAT_BY_SUFFIX.get(output.suffix.lower() if output else "", "labelme")
    ).lower()
    get_format(format)
    with console.show_progress_bars():
        if results := list_result_directories(source.expanduser()):
            loaded_labels = load_result_labels(results, images)
        elif images is not None:
            raise InputError(f"--images applies to a result, but {source} is not one")
        else:
            loaded_labels = read_labels(source, need_images=False, format=source_format)
        losses = write_labels(loaded_labels, output, format) if output else []
    for line in loaded_labels.format_summary():
        console.print_line(line)
    console.print_warnings(loaded_labels.warnings + losses)
    if output:
        console.print_line(f"Written as {format}: {output}")


COMMANDS = (labels,)
