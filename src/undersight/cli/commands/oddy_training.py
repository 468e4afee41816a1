"""The commands that merge experts' ratings, and train the Oddy paper's detector."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undersight.cli.execution import run_and_save
from undersight.cli.options import OutputDirectory, drop_unset_options
from undersight.cli.training_options import (
    Backbone,
    NewModel,
    Report,
    Seed,
    Size,
    Steps,
    Weights,
    run_training,
)

if TYPE_CHECKING:
    from undersight.core.result import Result

BoxedPhotos = Annotated[
    Path,
    typer.Argument(metavar="DATASET", help="Photos with boxes of classes such as Cu-U."),
]
TestsTable = Annotated[
    Path | None,
    typer.Option(metavar="SHEET", help="Columns photo and test, if file names do not say."),
]


def train(
    dataset: BoxedPhotos,
    output: NewModel,
    tests: TestsTable = None,
    minutes: Annotated[
        float | None,
        typer.Option(metavar="M", help="The training time. Default: 30 at most."),
    ] = None,
    steps: Steps = None,
    preset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The paper's EfficientDet-D1: oddy-v1 or oddy-v2."),
    ] = None,
    network: Annotated[
        str | None, typer.Option(metavar="NAME", help="centernet, retinanet or efficientdet.")
    ] = None,
    backbone: Backbone = None,
    weights: Weights = None,
    size: Size = None,
    seed: Seed = 0,
    report: Report = None,
) -> None:
    """Train a detector of metal and rating on hundreds of boxed photos, and score it."""
    options = drop_unset_options(preset=preset, network=network, backbone=backbone, weights=weights)
    options |= drop_unset_options(tests=tests, size=size, minutes=minutes, steps=steps)

    def build_result() -> "Result":
        from undersight.oddy.training import pipeline

        return pipeline.train(dataset, output, seed=seed, **options)

    run_training(build_result, output, report, [dataset, tests])


def evaluate(
    dataset: BoxedPhotos,
    model: Annotated[Path, typer.Option(metavar="FILE", help="A detector from `oddy train`.")],
    output: OutputDirectory,
    tests: TestsTable = None,
    risk: Annotated[
        float | None, typer.Option(metavar="FRACTION", help="As for `oddy grade`; 0.01 by default.")
    ] = None,
) -> None:
    """Score a detector on boxed photos of tests that it has not seen."""

    def build_result() -> "Result":
        from undersight.oddy.training import evaluation

        return evaluation.evaluate(dataset, model, **drop_unset_options(tests=tests, risk=risk))

    run_and_save(build_result, output, [dataset, tests, model])


def consensus(
    sheets: Annotated[
        list[Path],
        typer.Argument(
            metavar="SHEET", help="Experts' tables (photo, Cu, Ag, Pb), or a directory."
        ),
    ],
    output: OutputDirectory,
) -> None:
    """Merge experts' ratings into one per coupon, and measure their agreement."""

    def build_result() -> "Result":
        from undersight.oddy.consensus.pipeline import merge_ratings

        return merge_ratings(sheets)

    run_and_save(build_result, output, sheets)


COMMANDS = (train, evaluate, consensus)
