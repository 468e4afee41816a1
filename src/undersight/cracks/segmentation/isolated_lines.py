"""Find isolated dark lines, and classify their shape.

The network passes straight and right-angled lines, because most are joints. Joints, however, come
in networks and are exactly straight, so a line that stands alone is examined here.
"""

import math
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from undersight.cracks.measurement.dimensions import trace_crack
from undersight.cracks.segmentation.regions import compute_extent, find_components

LineShape = Literal["straight", "wandering", "stepped", "curved"]


@dataclass(frozen=True)
class IsolatedLineParameters:
    """What makes a line. Pixels are those of a copy of at most ``max_side_px``.

    Attributes
    ----------
    min_contrast : the fraction by which a line is darker than its surroundings.
    min_extent_fraction : of the image's short side.
    max_line_count, min_area_fraction : isolated lines are this few, and hold most dark pixels.
    max_branch_fraction : of the main line's length, in branches.
    max_straight_rms_px : of the smoothed centre line from a parabola, which absorbs distortion.
    max_wander_fraction : of its extent, for the RMS distance from a straight line.
    min_rectilinearity : the length-weighted mean resultant of four times the segments' angles.
    """

    max_side_px: int = 1000
    max_width_px: int = 25
    min_contrast: float = 0.3
    min_extent_fraction: float = 0.4
    min_extent_px: float = 120
    min_elongation: float = 12
    max_line_count: int = 3
    min_area_fraction: float = 0.5
    max_branch_fraction: float = 0.15
    max_straight_rms_px: float = 0.4
    max_wander_fraction: float = 0.01
    min_rectilinearity: float = 0.85
    min_step_segments: int = 5
    max_step_tortuosity: float = 1.5


LINES = IsolatedLineParameters()


@dataclass(frozen=True, eq=False)
class IsolatedLine:
    """The (x, y) pixels of a line in the full image, and its shape."""

    points: np.ndarray
    shape: LineShape


def find_isolated_lines(grey: np.ndarray) -> list[IsolatedLine]:
    """Find the long, unbranched dark lines of a uint8 photo that are not part of a pattern."""
    factor = min(math.ceil(max(grey.shape) / LINES.max_side_px), min(grey.shape))
    rows, columns = (length // factor for length in grey.shape)
    image = grey[: rows * factor, : columns * factor]
    image = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
    kernel = np.ones((LINES.max_width_px,) * 2, np.uint8)
    # Closing the smoothed image keeps bright grain from raising the background.
    background = cv2.morphologyEx(cv2.blur(image, (7, 7)), cv2.MORPH_CLOSE, kernel)
    threshold = cv2.convertScaleAbs(background, alpha=1 - LINES.min_contrast)
    mask = (cv2.GaussianBlur(image, (3, 3), 0.7) < threshold).view(np.uint8)
    min_extent = max(LINES.min_extent_px, LINES.min_extent_fraction * min(rows, columns))
    components = [
        points
        for points in find_components(mask)[0]
        if len(points) >= min_extent and compute_extent(points) >= min_extent
    ]
    area = sum(map(len, components))
    if len(components) > LINES.max_line_count or area < LINES.min_area_fraction * mask.sum():
        return []
    offsets = np.argwhere(np.ones((factor, factor)))
    return [
        IsolatedLine((points[:, None] * factor + offsets).reshape(-1, 2), shape)
        for points in components
        if (shape := _classify_shape(points))
    ]


def _classify_shape(points: np.ndarray) -> LineShape | None:
    extent = compute_extent(points)
    if extent**2 < LINES.min_elongation * len(points):
        return None
    line, *branches = trace_crack(points, None).lines
    if sum(map(len, branches)) > LINES.max_branch_fraction * len(line):
        return None
    # The ends of a skeleton bend towards the corners of the region.
    centred = line[len(line) // 20 : -len(line) // 20] - line.mean(axis=0)
    along, offsets = np.linalg.eigh(np.cov(centred.T))[1].T[::-1] @ centred.T
    if offsets.std() <= LINES.max_wander_fraction * extent:
        residuals = offsets - np.polyval(np.polyfit(along, offsets, 2), along)
        rms = np.convolve(residuals, np.ones(21) / 21, "valid").std()
        return "straight" if rms <= LINES.max_straight_rms_px else "wandering"
    vertices = cv2.approxPolyDP(line.astype(np.float32), 4, False).reshape(-1, 2)
    segments = np.diff(vertices @ np.array([1, 1j]))
    length = np.abs(segments).sum()
    is_stepped = (
        len(segments) >= LINES.min_step_segments
        and length <= LINES.max_step_tortuosity * extent
        and abs((np.abs(segments) * np.exp(4j * np.angle(segments))).sum())
        >= LINES.min_rectilinearity * length
    )
    return "stepped" if is_stepped else "curved"
