"""The commands that fit and apply models of equipment condition."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from undersight.cli.execution import run_and_save, run_job
from undersight.cli.options import (
    BatchOptions,
    OutputDirectory,
    ReadingOptions,
    with_batch_options,
    with_reading_options,
)
from undersight.cli.training_options import NewModel, Report, Seed, run_training
from undersight.core.errors import InputError

ModelFile = Annotated[
    Path, typer.Option("--model", metavar="MODEL", help="The file that `condition fit` wrote.")
]
NormalState = Annotated[
    str | None,
    typer.Option(metavar="STATE", help="The state without a fault, if its name does not say so."),
]
Runs = Annotated[
    bool,
    typer.Option("--runs", help="A state's subdirectories are runs of examples, not recordings."),
]
Ambient = Annotated[
    float | None,
    typer.Option(metavar="CELSIUS", help="The air temperature. Default: the background's."),
]
SimilarBands = Annotated[
    str | None,
    typer.Option(metavar="A,B,C", help="Severity bands over a similar part. Default: 1,4,15 K."),
]
AmbientBands = Annotated[
    str | None,
    typer.Option(metavar="A,B,C", help="Severity bands over ambient. Default: 1,10,40 K."),
]


@with_reading_options
def fit(
    dataset: Annotated[
        Path,
        typer.Argument(metavar="DATASET", help="One subdirectory per state; `normal` is enough."),
    ],
    output: NewModel,
    reading: ReadingOptions,
    regions: Annotated[
        Path | None,
        typer.Option(metavar="LABELS", help="Your named regions, in any label format; or: found."),
    ] = None,
    normal: NormalState = None,
    false_alarm_rate: Annotated[
        float | None,
        typer.Option(metavar="FRACTION", help="With the normal state alone. Default: 0.01."),
    ] = None,
    runs: Runs = False,
    preset: Annotated[
        str, typer.Option(metavar="NAME", help="default, or paper for an exhaustive search.")
    ] = "default",
    classifiers: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Try only some: linear,quadratic,knn,svm,forest,network."),
    ] = None,
    time_weight: Annotated[
        float | None,
        typer.Option(metavar="POINTS", help="Accuracy traded for 1 ms of latency. Default: 0.1."),
    ] = None,
    seed: Seed = 0,
    report: Report = None,
) -> None:
    """Learn a device's states, or its healthy state alone, from recordings or stills."""
    from undersight import condition

    job = partial(
        condition.fit,
        dataset,
        output,
        regions=regions,
        normal=normal,
        false_alarm_rate=false_alarm_rate,
        preset=preset,
        classifiers=classifiers,
        time_weight=time_weight,
        runs=runs,
        seed=seed,
        **reading,
    )
    run_training(job, output, report, [dataset, regions])


@with_reading_options
def refit(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH", help="A directory of states; or with --state, recordings."),
    ],
    model: ModelFile,
    reading: ReadingOptions,
    state: Annotated[
        str | None, typer.Option(metavar="NAME", help="The state of these recordings, old or new.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL", help="Write here, and keep the old model."),
    ] = None,
    normal: NormalState = None,
    runs: Runs = False,
    report: Report = None,
) -> None:
    """Add recordings to a model, and fit it again. The earlier files are not needed."""
    from undersight import condition

    if state is None and (len(paths) > 1 or paths[0].is_file()):
        raise InputError(
            "give the --state of these recordings, or one directory with a subdirectory per state"
        )
    dataset = paths[0] if state is None else {state: paths}
    job = partial(condition.refit, model, dataset, output, normal=normal, runs=runs, **reading)
    run_training(job, output or model, report, [*paths, model])


@with_batch_options
@with_reading_options
def predict(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", help="Recordings or stills of the device.")
    ],
    model: ModelFile,
    output: OutputDirectory,
    reading: ReadingOptions,
    batch: BatchOptions,
    ambient: Ambient = None,
    similar_bands: SimilarBands = None,
    ambient_bands: AmbientBands = None,
) -> None:
    """Classify the state of each recording, and find the components that differ from normal."""
    run_job(
        "condition",
        paths,
        output,
        batch,
        model=model,
        ambient=ambient,
        similar_bands=similar_bands,
        ambient_bands=ambient_bands,
        **reading,
    )


@with_reading_options
def trend(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH", help="Inspections, oldest first, or one directory of them."),
    ],
    model: ModelFile,
    output: OutputDirectory,
    reading: ReadingOptions,
    ambient: Ambient = None,
    similar_bands: SimilarBands = None,
    ambient_bands: AmbientBands = None,
) -> None:
    """Plot each component over a series of inspections."""
    from undersight import condition
    from undersight.condition.job import CONDITION_JOB

    bands = {"similar_bands": similar_bands, "ambient_bands": ambient_bands}
    options = CONDITION_JOB.parse_options({"model": model, "ambient": ambient, **bands, **reading})
    run_and_save(partial(condition.trend, paths, **options.to_arguments()), output, [*paths, model])


COMMANDS = (fit, predict, refit, trend)
