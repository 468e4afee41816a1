"""A training run's directory: the state to resume from, and the learning curves."""

import csv
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from undersight.core.errors import FormatError, InputError
from undersight.core.files.atomic import write_atomically
from undersight.learn.extra import require_train_extra

with require_train_extra():
    import torch

FORMAT = 1
CHECKPOINT_FILE = "checkpoint.pt"
CURVES_FILE = "losses.csv"
History = list[dict[str, float]]


@dataclass
class TrainingRun:
    """All that a killed run needs to resume. ``identity`` tells it from other runs."""

    identity: dict[str, str]
    step: int = 0
    seconds: float = 0.0
    history: History = field(default_factory=list)
    weights: dict[str, Any] = field(default_factory=dict)
    best_weights: dict[str, Any] = field(default_factory=dict)
    optimiser: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load_or_create(cls, run_directory: Path, identity: dict[str, str]) -> "TrainingRun":
        """The run saved in ``directory``, or a new one. Another run's directory is refused."""
        path = run_directory / CHECKPOINT_FILE
        if not path.exists():
            if run_directory.is_file() or (run_directory / CURVES_FILE).exists():
                raise InputError(
                    f"run_directory: {run_directory} is in use, but holds no run; "
                    "give a new directory"
                )
            return cls(identity)
        try:
            stored = dict(torch.load(path, map_location="cpu", weights_only=True))
            version = int(stored.pop("format"))
            run = cls(**stored) if version <= FORMAT else None
        except (
            pickle.PickleError,
            EOFError,
            OSError,
            RuntimeError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise FormatError(path, "not a checkpoint, or a damaged one") from error
        if run is None:
            raise FormatError(path, f"format {version} is newer than this version reads ({FORMAT})")
        if changed := [name for name in identity if run.identity.get(name) != identity[name]]:
            raise InputError(
                f"run_directory: {run_directory} holds a run with other {' and '.join(changed)}; "
                "give a new directory, or delete that one"
            )
        return run

    def save_checkpoint(self, run_directory: Path) -> None:
        """Write the checkpoint and the curves, each whole or not at all."""
        with write_atomically(run_directory / CHECKPOINT_FILE) as temporary_path:
            torch.save({"format": FORMAT, **vars(self)}, temporary_path)
        columns = list(dict.fromkeys(name for row in self.history for name in row))
        with (
            write_atomically(run_directory / CURVES_FILE) as temporary_path,
            temporary_path.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows({name: f"{x:.7g}" for name, x in row.items()} for row in self.history)
