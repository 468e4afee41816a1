"""Inference for every classifier type, from plain arrays, so that prediction needs only NumPy.

The keys of a classifier's arrays are part of the model file format.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

ClassifierArrays = dict[str, np.ndarray]
_VOTE_SMOOTHING = 0.02  # added to a vote fraction before its logarithm is taken


@dataclass(eq=False)
class StateClassifier:
    """A trained classifier of standardised feature values.

    Attributes
    ----------
    kind : a key of `SCORERS`.
    centre, scale : the mean and standard deviation of each feature value in training.
    temperature : divides the scores before the softmax.
    """

    kind: str
    centre: np.ndarray
    scale: np.ndarray
    arrays: ClassifierArrays
    temperature: float = 1.0

    def compute_scores(self, values: np.ndarray) -> np.ndarray:
        """Return (examples, states) scores for (examples, values). The highest is predicted."""
        return SCORERS[self.kind]((values - self.centre) / self.scale, self.arrays)

    def compute_probabilities(self, values: np.ndarray) -> np.ndarray:
        """Return (examples, states) probabilities for (examples, values)."""
        return compute_softmax(self.compute_scores(values) / self.temperature)


def compute_softmax(scores: np.ndarray) -> np.ndarray:
    """Return the softmax of ``scores`` along the last axis."""
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def _score_linear(x: np.ndarray, arrays: ClassifierArrays) -> np.ndarray:
    return x @ arrays["weights"] + arrays["biases"]


def _score_quadratic(x: np.ndarray, arrays: ClassifierArrays) -> np.ndarray:
    whitened = (x - arrays["means"][:, None]) @ arrays["whiteners"]
    return arrays["biases"] - np.square(whitened).sum(axis=2).T / 2


def _compute_squared_distances(x: np.ndarray, points: np.ndarray) -> np.ndarray:
    return (x**2).sum(axis=1)[:, None] - 2 * x @ points.T + (points**2).sum(axis=1)


def _score_knn(x: np.ndarray, arrays: ClassifierArrays) -> np.ndarray:
    distances = _compute_squared_distances(x, arrays["points"])
    neighbours = np.argsort(distances, axis=1, kind="stable")[:, : int(arrays["count"])]
    return np.log(arrays["votes"][neighbours].mean(axis=1) + _VOTE_SMOOTHING)


def _score_svm(x: np.ndarray, arrays: ClassifierArrays) -> np.ndarray:
    """Aggregate the one-vs-one decisions as scikit-learn's one-vs-rest decision function does."""
    pair_signs = arrays["duels"]  # (pairs, states): 1 for a pair's first state, −1 for its second
    kernel = np.exp(-arrays["gamma"] * _compute_squared_distances(x, arrays["points"]))
    margins = kernel @ arrays["weights"] + arrays["biases"]
    vote_counts = (np.where(margins >= 0, 1, -1) @ pair_signs + pair_signs.shape[1] - 1) / 2
    margin_sums = margins @ pair_signs
    return vote_counts + margin_sums / (3 * (np.abs(margin_sums) + 1))


def _score_forest(x: np.ndarray, arrays: ClassifierArrays) -> np.ndarray:
    """Descend all trees in parallel. A leaf is stored as its own child."""
    x, rows = x.astype(np.float32), np.arange(len(x))[:, None]
    nodes = np.tile(arrays["roots"], (len(x), 1))
    for _ in range(int(arrays["depth"])):
        is_right = x[rows, arrays["columns"].take(nodes)] > arrays["thresholds"].take(nodes)
        nodes = arrays["children"].take(2 * nodes + is_right.astype(int))
    return np.log(arrays["shares"][nodes].mean(axis=1) + _VOTE_SMOOTHING)


def _score_network(x: np.ndarray, arrays: ClassifierArrays) -> np.ndarray:
    for layer in range(len(arrays) // 2):
        x = np.maximum(x, 0) if layer else x.astype(np.float32)
        x = x @ arrays[f"weights{layer}"] + arrays[f"biases{layer}"]
    return x


# In order of preference: a later type is selected only if its loss is significantly lower.
SCORERS: dict[str, Callable[[np.ndarray, ClassifierArrays], np.ndarray]] = {
    "quadratic": _score_quadratic,
    "linear": _score_linear,
    "knn": _score_knn,
    "svm": _score_svm,
    "forest": _score_forest,
    "network": _score_network,
}
