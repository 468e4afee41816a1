"""How long and how fast to train."""

import math
from dataclasses import dataclass

from undersight.core.errors import InputError

_MIN_TRAINING_FRACTION = 0.25  # of the minutes is kept for training, however long the rest takes


@dataclass(frozen=True)
class Schedule:
    """The length of a run, its learning rate and its optimiser.

    The run ends after ``steps`` or ``minutes``, whichever comes first, and the learning rate
    decays towards that end. A run without ``minutes`` repeats exactly on the same CPU.

    Attributes
    ----------
    validate_every, parts : validate after so many steps, and after each of so many equal parts.
    muon : Muon replaces AdamW for the convolutions.
    momentum : SGD with this momentum replaces AdamW.
    decay_by_size : a tensor's weight decay is divided by its number of weights.
    backbone_rate : the fraction of the rate for a pretrained ``network.backbone``, which Muon then
        leaves alone.
    warm_up, final_rate : as fractions of the run and of the peak learning rate.
    max_gradient : the norm at which the gradient is clipped.
    cpu_time : ``minutes`` count this process's CPU time, which other programs do not use up.

    >>> schedule = Schedule(steps=1000, learning_rate=0.01)
    >>> [round(schedule.compute_learning_rate(x), 5) for x in (0.02, 0.04, 0.52, 1.0)]
    [0.005, 0.01, 0.00505, 0.0001]
    """

    steps: int
    minutes: float | None = None
    learning_rate: float = 2e-3
    weight_decay: float = 0.01
    validate_every: int = 200
    seed: int = 0
    muon: bool = False
    parts: int = 1
    momentum: float | None = None
    decay_by_size: bool = False
    backbone_rate: float | None = None
    warm_up: float = 0.04
    final_rate: float = 0.01
    max_gradient: float = 1.0
    cpu_time: bool = False

    def __post_init__(self) -> None:
        for name in ("steps", "minutes", "learning_rate", "validate_every", "parts"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{name}: expected a number above 0, but got {value}")
        for name in ("weight_decay", "seed"):
            if not (value := getattr(self, name)) >= 0:
                raise InputError(f"{name}: expected 0 or more, but got {value}")
        if not 0 <= self.warm_up < 1:
            raise InputError(f"warm_up: expected 0 or more and below 1, but got {self.warm_up}")

    def compute_progress(self, step: int, seconds: float, reserved_seconds: float = 0.0) -> float:
        """Return the completed fraction of the run, with ``reserved_seconds`` set aside."""
        budget = 60 * (self.minutes or math.inf)
        budget = max(budget - reserved_seconds, _MIN_TRAINING_FRACTION * budget)
        return min(1.0, max(step / self.steps, seconds / budget))

    def compute_learning_rate(self, fraction: float) -> float:
        """Return the rate at ``fraction`` of the run: a linear warm-up, then a cosine decay."""
        if fraction < self.warm_up:
            return self.learning_rate * fraction / self.warm_up
        cosine = (1 + math.cos(math.pi * (fraction - self.warm_up) / (1 - self.warm_up))) / 2
        return self.learning_rate * (self.final_rate + (1 - self.final_rate) * cosine)
