"""What the commands that train a model share: their options and the report directory."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undersight.cli import console
from undersight.cli.execution import run_and_save
from undersight.core.errors import InputError

if TYPE_CHECKING:
    from undersight.core.result import Result

NewModel = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
]
Report = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The report's directory. Default: MODEL-report.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="Random seed.")]
Steps = Annotated[
    int | None,
    typer.Option(metavar="N", help="The number of training batches, for a reproducible run."),
]
Backbone = Annotated[
    str | None, typer.Option(metavar="NAME", help="A timm name, such as resnet50.")
]
Weights = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|PATH",
        help="The backbone's initial weights: imagenet (the default), coco, none, or a "
        "safetensors file or its directory.",
    ),
]
Size = Annotated[
    int | None,
    typer.Option(metavar="PIXELS", help="The input's longer side. Default: from the labels."),
]


def run_training(
    job: Callable[[], "Result"], model: Path, report: Path | None, inputs: Sequence[Path | None]
) -> None:
    """Run ``job``, which writes ``model`` and returns the result for the report."""
    report_directory = report or Path(f"{model}-report")
    if model.absolute() in (report_directory.absolute(), *report_directory.absolute().parents):
        raise InputError(f"--report must be a path other than the model {model}, and not below it")
    run_and_save(job, report_directory, [*inputs, model])
    console.print_line(f"Model: {model}")
