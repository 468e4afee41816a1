"""Train a network and export it with its model card, as every shipped model's recipe does."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from undersight.core.errors import InputError
from undersight.learn.export import export_network
from undersight.learn.extra import require_train_extra
from undersight.learn.history import select_best_row
from undersight.learn.inference import Model
from undersight.learn.model_card import ModelCard
from undersight.learn.schedule import Schedule
from undersight.learn.trainer import Batch, train_network

with require_train_extra():
    import torch


def train_and_export(
    network: torch.nn.Module,
    get_batch: Callable[[int], Batch],
    validation_batches: Sequence[Batch],
    schedule: Schedule,
    run_directory: str | os.PathLike[str],
    *,
    card: ModelCard,
    input_names: Sequence[str],
    output_names: Sequence[str],
    model_path: str | os.PathLike[str],
    loss_key: str = "validation_loss",
    float16_weights: bool = False,
    **training_options: Any,
) -> Model:
    """Train ``network``, then write the weights that validated best to an ONNX file.

    Parameters
    ----------
    network, get_batch, validation_batches, schedule, run_directory, training_options : passed to
        `train_network`. An interrupted run resumes from ``run_directory``.
    card : the model card. The validation loss and ``schedule.seed`` are added to it.
    input_names : the batch keys that are the arguments of ``network.forward``, in order. The
        first validation example is the exporter's example input.
    output_names, model_path, float16_weights : passed to `export_network`.
    loss_key : the key in ``card.metrics`` for the validation loss of the exported weights.

    Returns
    -------
    The model as loaded from ``model_path``.

    Raises
    ------
    InputError : before training, if ``card`` is not JSON-serialisable or a name in
        ``input_names`` is not a key of the validation batches.
    UndersightError : the loss is not finite, or the exported model differs from ``network``.
    """
    card.to_metadata()
    for batch in validation_batches[:1]:
        if not set(input_names) <= set(batch):
            raise InputError(
                f"input_names: got {list(input_names)}, but the batch keys are {list(batch)}"
            )
    history = train_network(
        network, get_batch, validation_batches, schedule, run_directory, **training_options
    )
    card = replace(
        card,
        metrics={**card.metrics, loss_key: select_best_row(history)["validation"]},
        training={"seed": schedule.seed, **card.training},
    )
    example_inputs = {name: _to_array(validation_batches[0][name][:1]) for name in input_names}
    return export_network(
        network, example_inputs, output_names, card, model_path, float16_weights=float16_weights
    )


def _to_array(values: np.ndarray | torch.Tensor) -> np.ndarray:
    return values.cpu().numpy() if isinstance(values, torch.Tensor) else values
