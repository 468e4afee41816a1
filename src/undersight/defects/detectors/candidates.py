"""A possible finding, as every detector gives it."""

from dataclasses import dataclass

import numpy as np

from undersight.core.roi import compute_bounding_box
from undersight.defects.detectors.classes import NON_DEFECT_LABELS

Window = tuple[slice, slice]
MIN_OVERLAP_FRACTION = 0.3  # of the smaller of two candidates that are the same


@dataclass(eq=False)
class Candidate:
    """``mask`` lies in ``window`` of the frame, and ``score`` runs from 0 to 1.

    ``log_time`` is the logarithm of depth²/diffusivity in the recording's unit of time, with the
    scale of its Laplace error, or None where it is not known. A candidate whose score is below
    ``threshold`` is not reported. ``max_level_score`` is the highest at any one resolution.
    """

    window: Window
    mask: np.ndarray
    label: str
    score: float
    threshold: float = 0.0
    log_time: tuple[float, float] | None = None
    max_level_score: float = 0.0

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def diameter(self) -> float:
        """That of the circle of equal area, in pixels."""
        return float(2 * (self.area / np.pi) ** 0.5)

    @property
    def is_defect(self) -> bool:
        return self.label not in NON_DEFECT_LABELS

    @property
    def is_confident(self) -> bool:
        return self.score >= self.threshold

    def count_shared_pixels(self, other: "Candidate") -> int:
        common = [
            slice(max(first.start, second.start), min(first.stop, second.stop))
            for first, second in zip(self.window, other.window, strict=True)
        ]
        if any(part.start >= part.stop for part in common):
            return 0
        return int(np.count_nonzero(self._crop_mask(common) & other._crop_mask(common)))

    def _crop_mask(self, window: list[slice]) -> np.ndarray:
        rows, columns = (
            slice(part.start - origin.start, part.stop - origin.start)
            for part, origin in zip(window, self.window, strict=True)
        )
        return self.mask[rows, columns]

    def has_overlap(self, other: "Candidate") -> bool:
        shared = self.count_shared_pixels(other)
        return shared > 0 and shared > MIN_OVERLAP_FRACTION * min(self.area, other.area)


def expand_window(window: Window, margin: int, shape: tuple[int, ...]) -> Window:
    """Return ``window`` with a margin, clipped to a frame of ``shape``."""
    rows, columns = (
        slice(max(part.start - margin, 0), min(part.stop + margin, length))
        for part, length in zip(window, shape, strict=True)
    )
    return rows, columns


def find_window(mask: np.ndarray) -> Window:
    """Return the smallest window around a mask's pixels."""
    x0, y0, x1, y1 = compute_bounding_box(mask)
    return slice(y0, y1), slice(x0, x1)


def rasterize_candidates(candidates: list[Candidate], shape: tuple[int, ...]) -> np.ndarray:
    """Return the mask of the pixels that any of ``candidates`` covers."""
    mask = np.zeros(shape, bool)
    for candidate in candidates:
        mask[candidate.window] |= candidate.mask
    return mask
