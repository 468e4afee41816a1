"""Shared by the quality measures: grey levels, local contrast and blocks."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from undersight.core.errors import InputError

PEAK = 255.0
_ROUNDING_ERROR = 1e-9


def validate_grey_levels(image: ArrayLike, name: str = "image") -> np.ndarray:
    """Return float64 (rows, columns). Raises InputError unless they are levels from 0 to 255."""
    levels = np.asarray(image)
    if levels.ndim != 2 or not levels.size or levels.dtype.kind not in "uif":
        raise InputError(
            f"{name}: expected grey levels (rows, columns), but got {levels.dtype} {levels.shape}"
        )
    low, high = levels.min(), levels.max()
    if not 0 <= low <= high <= PEAK:
        raise InputError(f"{name}: expected grey levels from 0 to 255, but got {low} to {high}")
    return levels.astype(np.float64)


def compute_mscn(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (pixel − local mean) / (local deviation + 1), and the local deviation.

    These are the MSCN coefficients of Mittal, Moorthy and Bovik (2012), in a window of 7×7.
    """
    mean, square = (
        cv2.GaussianBlur(power, (7, 7), 7 / 6, borderType=cv2.BORDER_REPLICATE)
        for power in (levels, levels * levels)
    )
    deviation = np.sqrt(np.abs(square - mean * mean))
    centred = levels - mean
    centred[np.abs(centred) < _ROUNDING_ERROR] = 0  # or a flat area would count as above or below 0
    return centred / (deviation + 1), deviation


def split_blocks(image: np.ndarray, side: int) -> np.ndarray:
    """Split an image whose sides are multiples of ``side`` into (blocks, side, side)."""
    grid = image.reshape(len(image) // side, side, -1, side)
    return grid.swapaxes(1, 2).reshape(-1, side, side)
