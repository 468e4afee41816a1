"""The command that trains a classifier of crack photos."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undersight.cli.options import drop_unset_options
from undersight.cli.training_options import NewModel, Report, Seed, run_training

if TYPE_CHECKING:
    from undersight.core.result import Result


def train(
    dataset: Annotated[
        Path, typer.Argument(metavar="DATASET", help="One subdirectory of photos per class.")
    ],
    output: NewModel,
    cracked: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A directory of cracked photos, if not so named."),
    ] = None,
    input: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The CNN's input: photo (the default) or pipeline."),
    ] = None,
    size: Annotated[
        int | None, typer.Option(metavar="PIXELS", help="The side of that input; 112 by default.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Batches to train on; 800 by default.")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="End the CNN's training after this long.")
    ] = None,
    seed: Seed = 0,
    report: Report = None,
) -> None:
    """Train a CNN and an SVM to tell your cracked photos from your sound ones."""
    options = drop_unset_options(
        cracked=cracked, input=input, size=size, steps=steps, minutes=minutes
    )

    def run_job() -> "Result":
        from undersight.cracks.classifier import training

        return training.train(dataset, output, seed=seed, **options)

    run_training(run_job, output, report, [dataset])


COMMANDS = (train,)
