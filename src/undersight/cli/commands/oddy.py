"""The commands that grade Oddy tests, and teach a museum's library."""

from pathlib import Path
from typing import Annotated

import typer

from undersight.cli import console
from undersight.cli.execution import run_job
from undersight.cli.options import (
    BatchOptions,
    OutputDirectory,
    with_batch_options,
)
from undersight.core.text import format_count


@with_batch_options
def grade(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH", help="Photos of coupons, or directories of them."),
    ],
    output: OutputDirectory,
    batch: BatchOptions,
    library: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your references, from `oddy teach`.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A detector from `oddy train`.")
    ] = None,
    control: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A photo of the control coupons; may be repeated."),
    ] = None,
    tests: Annotated[
        Path | None,
        typer.Option(metavar="SHEET", help="Columns photo and test, if file names do not say."),
    ] = None,
    risk: Annotated[
        float | None,
        typer.Option(
            metavar="FRACTION",
            help="The highest false-pass rate over tests. Default: 0.01.",
        ),
    ] = None,
) -> None:
    """Find and measure the coupons. With a library or a model, rate them and the material."""
    run_job(
        "oddy",
        paths,
        output,
        batch,
        library=library,
        model=model,
        control=control,
        tests=tests,
        risk=risk,
    )


def teach(
    dataset: Annotated[
        Path,
        typer.Argument(
            metavar="DATASET",
            help="A directory of photos, with a table (photo, Cu, Ag, Pb) or with box labels.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="The library to create or extend."),
    ],
    ratings: Annotated[
        Path | None, typer.Option(metavar="SHEET", help="The table, if it is elsewhere.")
    ] = None,
) -> None:
    """Build your reference library from a few dozen rated photos."""
    from undersight import oddy
    from undersight.oddy.library import validation
    from undersight.report import formatting

    with console.show_progress_bars():
        library = oddy.teach(dataset, output, ratings=ratings)
    coupons = format_count(len(library.references), "coupon")
    photos = format_count(len({ref.photo_hash for ref in library.references}), "photo")
    console.print_line(f"The library holds {coupons} from {photos}:")
    table = formatting.build_table(validation.build_metal_rows(library))
    console.show_columns([table.headings, *table.rows], table.numeric)
    if summary := validation.format_validation_summary(library):
        console.print_line(summary)
    console.print_warnings(validation.list_limitations(library))
    console.print_line(f"Library: {output}")


COMMANDS = (grade, teach)
