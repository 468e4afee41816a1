"""The one training loop."""

import copy
import hashlib
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from undersight.core import progress
from undersight.core.errors import InputError, UndersightError
from undersight.learn.checkpoint import History, TrainingRun
from undersight.learn.extra import require_train_extra
from undersight.learn.history import select_best_row
from undersight.learn.optimiser import Optimiser, supports_bfloat16
from undersight.learn.schedule import Schedule

with require_train_extra():
    import torch

__all__ = ["Batch", "Schedule", "select_device", "train_network"]

Batch = Mapping[str, np.ndarray | torch.Tensor]
Terms = dict[str, float]

PROGRESS_UNITS = 1000


def train_network(
    network: torch.nn.Module,
    get_batch: Callable[[int], Batch],
    validation: Sequence[Batch],
    schedule: Schedule,
    run_directory: str | os.PathLike[str],
    *,
    score_network: Callable[[torch.nn.Module], float] | None = None,
    reserved_seconds: float = 0.0,
) -> History:
    """Train, and leave ``network`` on the CPU with the weights that validated best.

    ``network.compute_losses(batch)`` gives named terms, whose sum is minimised. ``get_batch(step)``
    must depend on the step alone; it is called one step ahead, on another thread. Each validation
    saves the run in ``run_directory``, and the same call resumes from there after a kill.

    The best weights have the lowest validation loss, or the highest ``score_network(network)``.
    ``reserved_seconds`` is how many seconds of the schedule's minutes are spent outside this loop.

    Returns one row per validation, as in ``run_directory/losses.csv``: ``step``, ``seconds``,
    ``learning_rate``, ``skipped`` (steps whose gradient was not finite), the summed losses
    ``train`` and ``validation``, each term as ``train_NAME`` and ``validation_NAME``, and the
    score_network's ``score``.
    """
    if not len(validation):
        raise InputError("validation: expected at least one batch, to choose the best weights")
    run_directory = Path(run_directory)
    run = TrainingRun.load_or_create(
        run_directory, _compute_run_identity(network, [get_batch(0), *validation], schedule)
    )
    stepper = TrainingStepper(network, schedule)
    if run.step:
        network.load_state_dict(run.weights)
        stepper.optimiser.load_state(run.optimiser)
    clock = time.process_time if schedule.cpu_time else time.monotonic
    start_time, reported_units = clock() - run.seconds, 0
    recent_terms: list[Terms | None] = []
    progress_fraction = schedule.compute_progress(run.step, run.seconds, reserved_seconds)
    with (
        progress.track_step("Training", PROGRESS_UNITS) as advance,
        ThreadPoolExecutor(1) as loader,
    ):
        next_batch = loader.submit(get_batch, run.step) if progress_fraction < 1 else None
        while next_batch and progress_fraction < 1:
            batch = next_batch.result()
            run.step += 1
            next_batch = loader.submit(get_batch, run.step) if run.step < schedule.steps else None
            rate = schedule.compute_learning_rate(
                schedule.compute_progress(run.step, run.seconds, reserved_seconds)
            )
            # Seeded by the step, so that dropout in a resumed run draws the same numbers.
            torch.manual_seed(
                np.random.SeedSequence([schedule.seed, run.step]).generate_state(1)[0]
            )
            recent_terms.append(stepper.train_step(batch, rate))
            run.seconds = clock() - start_time
            previous, progress_fraction = (
                progress_fraction,
                schedule.compute_progress(run.step, run.seconds, reserved_seconds),
            )
            starts_new_part = int(progress_fraction * schedule.parts) > int(
                previous * schedule.parts
            )
            if starts_new_part or run.step % schedule.validate_every == 0:
                validation_terms = stepper.compute_validation_losses(validation)
                _record_validation(
                    run,
                    stepper,
                    rate,
                    recent_terms,
                    validation_terms,
                    score_network(network) if score_network else None,
                )
                run.save_checkpoint(run_directory)
                recent_terms = []
            advance(int(progress_fraction * PROGRESS_UNITS) - reported_units)
            reported_units = int(progress_fraction * PROGRESS_UNITS)
    network.load_state_dict(run.best_weights)
    network.cpu().eval()
    return run.history


def select_device() -> torch.device:
    """Return the accelerator if there is one, and else the CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


class TrainingStepper:
    """A network and its optimiser on the best available device."""

    def __init__(self, network: torch.nn.Module, schedule: Schedule) -> None:
        self.device = select_device()
        self.bfloat16 = supports_bfloat16(self.device)
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimiser = Optimiser(network, schedule)
        self.max_gradient = schedule.max_gradient

    def train_step(self, batch: Batch, rate: float) -> Terms | None:
        """Take one step. A batch whose gradient is not finite is skipped, and gives None."""
        self.network.train()
        buffers = [buffer.clone() for buffer in self.network.buffers()]
        terms = self._compute_losses(batch)
        self.network.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.max_gradient)
        if not norm.isfinite():
            for buffer, previous in zip(self.network.buffers(), buffers, strict=True):
                buffer.copy_(previous)  # batch normalisation has already updated its statistics
            return None
        self.optimiser.update_weights(rate)
        return dict(zip(terms, torch.stack(list(terms.values())).tolist(), strict=True))

    def compute_validation_losses(self, batches: Sequence[Batch]) -> list[Terms]:
        self.network.eval()
        with torch.no_grad():
            return [
                {name: term.item() for name, term in self._compute_losses(batch).items()}
                for batch in batches
            ]

    def _compute_losses(self, batch: Batch) -> dict[str, torch.Tensor]:
        tensors = {name: self._to_tensor(array) for name, array in batch.items()}
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            return {
                name: term.float() for name, term in self.network.compute_losses(tensors).items()
            }

    def _to_tensor(self, array: np.ndarray | torch.Tensor) -> torch.Tensor:
        if isinstance(array, torch.Tensor):
            return array.to(self.device)
        dtype = np.float32 if array.dtype.kind == "f" else None
        tensor = torch.from_numpy(np.require(array, dtype, ["C", "W"]))
        layout = torch.channels_last if tensor.ndim == 4 else torch.contiguous_format
        return tensor.to(self.device, memory_format=layout)


def _compute_run_identity(
    network: torch.nn.Module, batches: Sequence[Batch], schedule: Schedule
) -> dict[str, str]:
    data = hashlib.sha256()
    for batch in batches:
        for name in sorted(batch):
            array = batch[name]  # a tensor from an accelerator is not reproducible bit for bit
            data.update(array.tobytes() if isinstance(array, np.ndarray) else name.encode())
    layers = [(name, tuple(weights.shape)) for name, weights in network.state_dict().items()]
    return {"layers": repr(layers), "data": data.hexdigest(), "settings": repr(schedule)}


def _record_validation(
    run: TrainingRun,
    stepper: TrainingStepper,
    rate: float,
    recent_terms: list[Terms | None],
    validation_terms: list[Terms],
    score: float | None,
) -> None:
    """Add a row to the run's history, and bring its weights up to date."""
    training_terms = [terms for terms in recent_terms if terms is not None]
    row = {
        "step": run.step,
        "seconds": run.seconds,
        "learning_rate": rate,
        "skipped": len(recent_terms) - len(training_terms),
        **_average_terms("train", training_terms),
        **_average_terms("validation", validation_terms),
        **({} if score is None else {"score": score}),
    }
    if not math.isfinite(row["validation"]) or (not training_terms and not run.history):
        raise UndersightError(
            f"the loss is not finite at step {run.step}: "
            "look for NaN in the data, or lower learning_rate"
        )
    run.weights, run.optimiser = stepper.network.state_dict(), stepper.optimiser.get_state()
    run.history.append(row)
    if select_best_row(run.history) is row:
        run.best_weights = copy.deepcopy(run.weights)


def _average_terms(prefix: str, batches: list[Terms]) -> Terms:
    names = dict.fromkeys(name for terms in batches for name in terms)
    means = {
        f"{prefix}_{name}": sum(terms.get(name, 0.0) for terms in batches) / len(batches)
        for name in names
    }
    return {prefix: sum(means.values()) if means else math.nan, **means}
