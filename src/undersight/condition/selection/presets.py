"""The extent of the model search, and its hyperparameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from undersight.condition.selection.classifiers import SCORERS
from undersight.condition.selection.features import PAPER_FEATURES, RECORDING_FEATURES

# Each attribute's key in model files and in a result's settings.
_STORED_KEYS = {
    "features": "features",
    "classifiers": "classifiers",
    "is_pruned": "pruned",
    "fold_count": "folds",
    "importance_tree_count": "importance_trees",
    "tree_count": "trees",
    "neighbour_count": "neighbours",
    "svm_penalty": "svm_penalty",
    "batch_size": "batch",
    "epoch_count": "epochs",
    "time_weight": "time_weight",
}


@dataclass(frozen=True)
class SearchPreset:
    """The candidates and hyperparameters of a `ModelSearch`.

    Attributes
    ----------
    is_pruned : screen with one fast classifier, and stop a slow one once its loss is higher.
    batch_size, epoch_count : of the network.
    time_weight : the percentage points of accuracy that 1 ms per prediction costs.
    """

    features: tuple[str, ...]
    classifiers: tuple[str, ...]
    is_pruned: bool
    fold_count: int
    importance_tree_count: int
    tree_count: int
    neighbour_count: int
    svm_penalty: float
    batch_size: int
    epoch_count: int = 80
    time_weight: float = 0.1

    def to_record(self) -> dict[str, object]:
        """Return the preset under its stored keys."""
        return {key: getattr(self, attribute) for attribute, key in _STORED_KEYS.items()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "SearchPreset":
        """Invert `to_record`."""
        return cls(**{attribute: record[key] for attribute, key in _STORED_KEYS.items()})


PRESETS = {
    "default": SearchPreset(
        RECORDING_FEATURES,
        tuple(SCORERS),
        is_pruned=True,
        fold_count=5,
        importance_tree_count=100,
        tree_count=100,
        neighbour_count=3,
        svm_penalty=10.0,
        batch_size=128,
    ),
    "paper": SearchPreset(
        PAPER_FEATURES,
        ("knn", "svm", "forest", "network"),
        is_pruned=False,
        fold_count=10,
        importance_tree_count=1000,
        tree_count=1000,
        neighbour_count=15,
        svm_penalty=1.0,
        batch_size=32,
    ),
}
