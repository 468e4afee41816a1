"""The commands for custom labels: train, detect and evaluate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undersight.cli.execution import run_and_save, run_job
from undersight.cli.options import (
    BatchOptions,
    OutputDirectory,
    ReadingOptions,
    Roi,
    drop_unset_options,
    with_batch_options,
    with_reading_options,
)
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

# Literal copies, because importing them would slow --help. A test keeps them current.
NETWORK_NAMES = "mask-rcnn, centernet, retinanet, efficientdet"
PRESET_NAMES = "paper, oddy-v1, oddy-v2"
INPUT_NAMES = "raw, background, highlighted, maps"

Dataset = Annotated[
    Path,
    typer.Argument(
        metavar="DATASET", help="A directory of images or recordings, with their labels."
    ),
]
Model = Annotated[Path, typer.Option(metavar="FILE", help="A model that `train` wrote.")]
Threshold = Annotated[
    float | None,
    typer.Option(metavar="0..1", help="Minimum confidence, instead of the model's."),
]


def train(
    dataset: Dataset,
    output: NewModel,
    minutes: Annotated[
        float | None,
        typer.Option(metavar="M", help="Total running time. Default: at most 30."),
    ] = None,
    steps: Steps = None,
    network: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"{NETWORK_NAMES}. Default: from the labels."),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"Published settings: {PRESET_NAMES}.")
    ] = None,
    backbone: Backbone = None,
    weights: Weights = None,
    input: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"Network input: {INPUT_NAMES}. Default: maps for cooling recordings, else raw.",
        ),
    ] = None,
    size: Size = None,
    seed: Seed = 0,
    report: Report = None,
) -> None:
    """Train a detector on your own labels. Repeat the command to resume."""
    options = drop_unset_options(network=network, preset=preset, backbone=backbone, weights=weights)
    options |= drop_unset_options(input=input, size=size, minutes=minutes, steps=steps)

    def train_detector() -> "Result":
        from undersight.learn.detection import training

        return training.train(dataset, output, seed=seed, **options)

    run_training(train_detector, output, report, [dataset])


@with_batch_options
@with_reading_options
def detect(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH",
            help="Images or recordings. A directory holds photos or, for a model trained on "
            "recordings, the frames of one.",
        ),
    ],
    model: Model,
    output: OutputDirectory,
    reading: ReadingOptions,
    batch: BatchOptions,
    threshold: Threshold = None,
    roi: Roi = None,
) -> None:
    """Run a detector from `train` on images or recordings."""
    run_job("detect", paths, output, batch, model=model, threshold=threshold, roi=roi, **reading)


def evaluate(
    dataset: Dataset,
    model: Model,
    output: OutputDirectory,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="test, validation, train or all. Default: the first that exists."
        ),
    ] = None,
    threshold: Threshold = None,
) -> None:
    """Score a model on labelled images, and show its worst errors."""

    def evaluate_detector() -> "Result":
        from undersight.learn.detection import evaluation

        return evaluation.evaluate(dataset, model, split=split, threshold=threshold)

    run_and_save(evaluate_detector, output, [dataset, model])


COMMANDS = (train, detect, evaluate)
