"""The agreement of a thin region, such as a crack, with the true one, within a distance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from undersight.core.errors import InputError
from undersight.metrics.overlap import compute_fraction, validate_label_images

_FLOAT32_ERROR_PX = 1e-4


@dataclass(frozen=True)
class TolerantScores:
    """Counts of pixels, which add up over images. A ratio with a zero denominator is None.

    Detected pixels are ``near`` a true one or ``false``; true pixels are ``covered`` or ``missed``.
    """

    near: int = 0
    false: int = 0
    covered: int = 0
    missed: int = 0

    def __add__(self, other: "TolerantScores") -> "TolerantScores":
        return TolerantScores(
            self.near + other.near,
            self.false + other.false,
            self.covered + other.covered,
            self.missed + other.missed,
        )

    @property
    def precision(self) -> float | None:
        return compute_fraction(self.near, self.false)

    @property
    def recall(self) -> float | None:
        return compute_fraction(self.covered, self.missed)

    @property
    def f(self) -> float | None:
        """The harmonic mean of precision and recall; None only if both masks are empty."""
        if self.precision and self.recall:
            return 2 / (1 / self.precision + 1 / self.recall)
        return 0.0 if self.false or self.missed else None


def tolerant_scores(found: ArrayLike, truth: ArrayLike, tolerance: float) -> TolerantScores:
    """Compare two (rows, columns) masks, in which 0 is the background.

    A pixel is correct if the other mask has one within ``tolerance`` pixels, by Euclidean
    distance. CrackForest uses 5 (Shi et al. 2016). Raises InputError for invalid arguments.

    >>> scores = tolerant_scores([[1, 1, 0, 0, 0, 0]], [[0, 0, 0, 1, 0, 0]], tolerance=2)
    >>> scores.precision, scores.recall, round(scores.f, 3)
    (0.5, 1.0, 0.667)
    """
    detected_mask, true_mask = (labels != 0 for labels in validate_label_images(found, truth))
    if detected_mask.ndim != 2:
        raise InputError(f"found: expected (rows, columns), but got shape {detected_mask.shape}")
    if not tolerance >= 0:
        raise InputError(f"tolerance: expected 0 or more pixels, but got {tolerance}")
    near, covered = (
        _count_within(detected_mask, true_mask, tolerance),
        _count_within(true_mask, detected_mask, tolerance),
    )
    return TolerantScores(
        near, int(detected_mask.sum()) - near, covered, int(true_mask.sum()) - covered
    )


def _count_within(pixels: np.ndarray, other: np.ndarray, tolerance: float) -> int:
    import cv2

    if not (pixels.any() and other.any()):
        return 0
    distance = cv2.distanceTransform((~other).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return int(np.count_nonzero(distance[pixels] <= tolerance + _FLOAT32_ERROR_PX))
