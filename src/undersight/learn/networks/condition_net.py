"""The 50-300-40 network that classifies a device's state from the features of its regions."""

import math
import tempfile
from functools import lru_cache
from itertools import pairwise

import numpy as np

from undersight.learn.extra import require_train_extra
from undersight.learn.trainer import Batch, Schedule, train_network

with require_train_extra():
    import torch

HIDDEN_SIZES = (50, 300, 40)
DROPOUT = 0.4
LEARNING_RATE = 0.01


class ConditionNet(torch.nn.Module):
    """(examples, values) to (examples, states) logits."""

    def __init__(self, value_count: int, state_count: int) -> None:
        super().__init__()
        sizes = (value_count, *HIDDEN_SIZES, state_count)
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*pair) for pair in pairwise(sizes))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            values = torch.nn.functional.dropout(layer(values).relu(), DROPOUT, self.training)
        return last(values)

    def compute_losses(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        # Layers this small gain nothing from half precision.
        with torch.autocast(batch["values"].device.type, enabled=False):
            logits = self(batch["values"])
            return {"state": torch.nn.functional.cross_entropy(logits, batch["states"])}

    def export_arrays(self) -> dict[str, np.ndarray]:
        """Return ``weightsN`` of (inputs, outputs) and ``biasesN`` for each layer N."""
        return {
            f"{name}{number}": tensor.detach().numpy().T.copy()
            for number, layer in enumerate(self.layers)
            for name, tensor in zip(("weights", "biases"), layer.parameters(), strict=True)
        }


def train_condition_net(
    values: np.ndarray, labels: np.ndarray, epoch_count: int, batch_size: int, seed: int
) -> ConditionNet:
    """Train on (examples, values) with Adam, and keep the last weights."""
    torch.manual_seed(seed)
    network = ConditionNet(values.shape[1], int(labels.max()) + 1)
    steps_per_epoch = math.ceil(len(values) / batch_size)

    @lru_cache(maxsize=1)
    def split_epoch(epoch: int) -> list[np.ndarray]:
        order = np.random.default_rng([seed, epoch]).permutation(len(values))
        return np.array_split(order, steps_per_epoch)

    def get_batch(step: int) -> Batch:
        rows = split_epoch(step // steps_per_epoch)[step % steps_per_epoch]
        return {"values": values[rows], "states": labels[rows].astype(np.int64)}

    steps = epoch_count * steps_per_epoch
    schedule = Schedule(
        steps,
        learning_rate=LEARNING_RATE,
        weight_decay=0,
        validate_every=steps,
        seed=seed,
        warm_up=0,
        final_rate=1,  # the paper's rate is constant
    )
    # On layers this small, thread synchronisation costs more than the computation.
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with tempfile.TemporaryDirectory() as directory:
            train_network(network, get_batch, [get_batch(0)], schedule, directory)
    finally:
        torch.set_num_threads(thread_count)
    return network
