"""Train a detector of format 2 on simulated specimens, and export it."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from undersight.core import progress
from undersight.defects.detectors.classes import CLASSES
from undersight.defects.detectors.network import TASK
from undersight.defects.preprocessing.features import CONTEXT_LENGTH, FEATURES_VERSION
from undersight.defects.preprocessing.slots import SLOT_COUNT
from undersight.learn.extra import require_train_extra
from undersight.learn.model_card import ModelCard

INPUT_NAMES = ("images", "mixing", "context")
VALIDATION_BATCH_COUNT = 4


def train_detector(
    work_directory: Annotated[Path, typer.Argument(help="Directory for the checkpoints.")],
    output: Annotated[Path, typer.Option("--out", "-o", help="The model file.")],
    resume: Annotated[
        Path | None, typer.Option(help="A model whose weights to start from.")
    ] = None,
    steps: Annotated[int, typer.Option(min=1)] = 20_000,
    learning_rate: float = 1.5e-3,
    batch_size: Annotated[int, typer.Option(min=1)] = 128,
    size: Annotated[int, typer.Option(min=32, help="A specimen's side in pixels.")] = 128,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Generate the data and train. After a stop, the same command continues the run."""
    with require_train_extra():
        pass

    from undersight.defects.recipe.batches import BatchSettings, DefectBatches
    from undersight.learn.networks.defect_net import DefectNet
    from undersight.learn.pipeline import train_and_export
    from undersight.learn.trainer import Schedule, select_device
    from undersight.learn.weights import load_exported_weights

    settings = BatchSettings(size, batch_size, 3 * batch_size, timing_count=40 * batch_size)
    batches = DefectBatches(settings, seed, select_device())
    network = DefectNet(SLOT_COUNT, CONTEXT_LENGTH, len(CLASSES), seed)
    if resume is not None:
        load_exported_weights(network, resume)
    card = ModelCard(
        task=TASK,
        classes=CLASSES,
        preprocessing={"features": FEATURES_VERSION},
        training={"steps": steps, "resumed": resume is not None, **asdict(settings)},
        description="Trained on simulated specimens only.",
    )
    with progress.show_progress_bars():
        train_and_export(
            network,
            batches,
            [batches.build_batch(0, step) for step in range(VALIDATION_BATCH_COUNT)],
            Schedule(steps, None, learning_rate, 0.15, validate_every=1000, seed=seed, muon=True),
            work_directory / f"run-{seed}-{steps}",
            card=card,
            input_names=INPUT_NAMES,
            output_names=["logits"],
            model_path=output,
            loss_key="validation_loss_simulated",
            float16_weights=True,
        )
