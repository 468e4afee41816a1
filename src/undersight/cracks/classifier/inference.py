"""Run a model from ``cracks train``. This needs no torch."""

from typing import cast

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.cracks.paper.pipeline import convert_to_rgb, segment
from undersight.learn import Model

TASK = "crack classes"
CLASSES = ("sound", "cracked")
MIN_CRACKED_PROBABILITY = 0.5
INPUTS = ("photo", "pipeline")
SIZES = range(32, 513)


def validate_preprocessing(size: object, input: object) -> None:
    """Raise InputError unless ``size`` is in `SIZES` and ``input`` is in `INPUTS`."""
    if not isinstance(size, int) or size not in SIZES:
        raise InputError(f"size: expected {SIZES[0]} to {SIZES[-1]} pixels, but got {size}")
    if input not in INPUTS:
        raise InputError(f"input: expected {' or '.join(INPUTS)}, but got {input!r}")


def preprocess_photo(rgb: np.ndarray, size: int, input: str) -> np.ndarray:
    """Convert a uint8 RGB photo to the network's input: uint8 (size, size, 3).

    >>> preprocess_photo(np.zeros((480, 640, 3), np.uint8), 112, "photo").shape
    (112, 112, 3)
    """
    if input == "pipeline":
        rgb = cv2.cvtColor(segment(rgb).filtered, cv2.COLOR_GRAY2RGB)
    return cv2.resize(rgb, (size, size), interpolation=cv2.INTER_AREA)


def classify_photo(rgb: np.ndarray, model: Model) -> float:
    """Predict the CNN-SVM's probability of a crack in a uint8 RGB photo (rows, columns, 3)."""
    if model.card.task != TASK:
        raise InputError(
            f"model: expected one from cracks train, but this is for {model.card.task!r}"
        )
    size, input = (model.card.preprocessing.get(name) for name in ("size", "input"))
    validate_preprocessing(size, input)
    image = preprocess_photo(convert_to_rgb(rgb), cast(int, size), cast(str, input))
    return float(model.run({"image": image.transpose(2, 0, 1)[None]})["svm"][0])
