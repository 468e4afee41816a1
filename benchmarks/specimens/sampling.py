"""Random draws. The order and type of each draw determine the published test sets."""

import numpy as np


def choose_item(rng: np.random.Generator, items):
    return items[rng.integers(len(items))]


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Defined here so that the specimens depend on no internal name of the code under test."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
