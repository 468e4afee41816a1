"""BRISQUE, by OpenCV, with the model from OpenCV's data files."""

import math
import os
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from undersight.core.errors import FormatError, InputError
from undersight.core.files.cache import cache_by_file
from undersight.metrics.quality.local_statistics import validate_grey_levels

MODEL_FILE, RANGE_FILE = "brisque_model_live.yml", "brisque_range_live.yml"
INSTALL_INSTRUCTIONS = (
    "BRISQUE needs OpenCV's model files. Install the package opencv-data (Debian, Ubuntu), or take "
    f"{MODEL_FILE} and {RANGE_FILE} from modules/quality/samples in opencv_contrib, "
    "and pass their directory as brisque_model (--brisque-model)"
)
_PREFIXES = (sys.prefix, "/usr", "/usr/local", "/opt/homebrew")
_MIN_SIDE_PX = 16


def find_brisque_model() -> Path | None:
    """Return the model file in OpenCV's installed data, or None."""
    searches = (Path(prefix).glob(f"share/opencv*/quality/{MODEL_FILE}") for prefix in _PREFIXES)
    return next((path for matches in searches for path in matches), None)


def brisque(image: ArrayLike, model: str | os.PathLike[str] | None = None) -> float | None:
    """From 0, good, to 100, bad, for grey levels (rows, columns).

    The blind image spatial quality evaluator of Mittal, Moorthy and Bovik (2012). ``model`` is
    OpenCV's ``brisque_model_live.yml`` or its directory, next to ``brisque_range_live.yml``.
    Default: the installed one. Returns None for an image that is constant or under 16 pixels wide
    or high. Raises InputError if the model is missing.

    For example, ``brisque(grey, "opencv_contrib/modules/quality/samples")``.
    """
    levels = validate_grey_levels(image)
    if (path := Path(model).expanduser() if model else find_brisque_model()) is None:
        raise InputError(INSTALL_INSTRUCTIONS)
    path = path / MODEL_FILE if path.is_dir() else path
    for required_path in (path, path.with_name(RANGE_FILE)):
        if not required_path.is_file():
            raise InputError(
                f"brisque_model: there is no file {required_path}. {INSTALL_INSTRUCTIONS}"
            )
    try:
        scorer = _load_scorer(path.resolve())
        if min(levels.shape) < _MIN_SIDE_PX or not np.ptp(levels):
            return None
        score = float(scorer.compute(np.rint(levels).astype(np.uint8))[0])
    except (cv2.error, SystemError):
        raise FormatError(path, f"it or {RANGE_FILE} is not OpenCV's BRISQUE model") from None
    return score if math.isfinite(score) else None


@cache_by_file(1)
def _load_scorer(path: Path) -> Any:
    return cv2.quality.QualityBRISQUE.create(str(path), str(path.with_name(RANGE_FILE)))
