"""A detector's pre-processing and training recipe, as its model card stores them."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from undersight.core.errors import FormatError
from undersight.learn.detection.images import ImageScaling
from undersight.learn.detection.recipes import Recipe
from undersight.learn.detection.sources import INPUTS
from undersight.learn.model_card import ModelCard

TASK = "detection"
PREPROCESSING_VERSION = 1  # of what sources.py and images.py compute

# Stored key: attribute.
_PREPROCESSING_KEYS = {
    "input": "input",
    "colour": "is_colour",
    "contrast": "min_contrast",
    "reach": "tile_overlap",
    "overlap": "nms_iou",
    "threshold": "threshold",
    "recordings": "has_recordings",
}
_SCALING_KEYS = {
    "factor": "factor",
    "side": "side",
    "by_frame": "prefers_side",
    "shortest": "min_trained_side",
    "longest": "max_trained_side",
}
# The attributes of Recipe and Augmentation are public, and equal their stored keys.
_RECIPE_KEYS = (
    *("network", "backbone", "frozen", "width", "depth", "size", "detail", "ratios", "focal_gamma"),
    *("smooth_l1", "fine_masks", "regions", "region_samples", "overlap", "voting", "epochs"),
)
_AUGMENTATION_KEYS = (
    *("horizontal_flip", "vertical_flip", "zoom", "crop"),
    *("rotation", "brightness", "blur", "isolation"),
)


@dataclass(frozen=True)
class DetectorSettings:
    """The pre-processing and post-processing of a trained detector.

    Attributes
    ----------
    input, is_colour : see `prepare_frames`.
    min_contrast : see `standardize_frame`.
    tile_overlap : see `detect_in_tiles`.
    nms_iou : see `merge_detections`.
    threshold : the minimum confidence of a detection.
    has_recordings : it was trained on recordings, not on single images.
    """

    input: str
    is_colour: bool
    scaling: ImageScaling
    min_contrast: float
    tile_overlap: int
    nms_iou: float
    threshold: float = 0.5
    has_recordings: bool = False

    def to_record(self) -> dict[str, object]:
        """Return the card's ``preprocessing``."""
        return {
            "version": PREPROCESSING_VERSION,
            **{key: getattr(self, name) for key, name in _PREPROCESSING_KEYS.items()},
            "scaling": {key: getattr(self.scaling, name) for key, name in _SCALING_KEYS.items()},
        }

    @classmethod
    def from_card(cls, card: ModelCard, path: Path) -> Self:
        """Read the card of the model at ``path``. Raises FormatError if it is damaged or newer."""
        record = dict(card.preprocessing)
        try:
            if (version := record.pop("version")) > PREPROCESSING_VERSION:
                problem = (
                    f"its pre-processing version {version} is newer than {PREPROCESSING_VERSION}"
                )
                raise FormatError(path, f"{problem}; upgrade Undersight")
            scaling_items = record.pop("scaling").items()
            settings = cls(
                scaling=ImageScaling(**{_SCALING_KEYS[key]: value for key, value in scaling_items}),
                **{_PREPROCESSING_KEYS[key]: value for key, value in record.items()},
            )
            if settings._is_valid():
                return settings
        except (KeyError, TypeError, AttributeError):
            pass
        raise FormatError(path, "its model card is damaged: no valid pre-processing")

    def _is_valid(self) -> bool:
        scaling = self.scaling
        return (
            self.input in INPUTS
            and all(
                0 < value < math.inf for value in (scaling.factor, scaling.side, self.min_contrast)
            )
            and 0 <= scaling.min_trained_side <= scaling.max_trained_side
            and 0 < self.tile_overlap == int(self.tile_overlap)
            and 0 < self.nms_iou < 1
            and 0 <= self.threshold <= 1
        )


def serialize_recipe(recipe: Recipe) -> dict[str, object]:
    """Return the recipe's part of the card's ``training``, without local paths."""
    return {key: getattr(recipe, key) for key in _RECIPE_KEYS} | {
        "weights": Path(recipe.weights).name,
        "augmentation": {key: getattr(recipe.augmentation, key) for key in _AUGMENTATION_KEYS},
        "schedule": dict(recipe.schedule),
    }
