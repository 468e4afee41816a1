"""Convert a map of logits to connected regions, and score each as a crack."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class RegionParameters:
    """How regions are formed and accepted.

    Attributes
    ----------
    min_logit : the threshold of the outline.
    core_logit : a region is scored on its pixels above this, and on their fraction.
    max_gap_px : pieces this close to each other's ends are joined.
    max_hole_area_px : smaller holes are filled; scaled up in images of over two megapixels.
    min_evidence_px : what a crack needs in an image of up to ``reference_side_px`` squared.
    secondary_fraction : of that suffices for further cracks, once one crack is certain.
    """

    min_logit: float = -1.6
    core_logit: float = -0.4
    max_gap_px: int = 12
    min_area_px: int = 12
    max_hole_area_px: float = 100
    min_evidence_px: float = 25.5
    reference_side_px: float = 450
    secondary_fraction: float = 0.5


REGIONS = RegionParameters()


@dataclass(frozen=True, eq=False)
class CrackRegion:
    """Connected (x, y) pixels with their mean probability.

    ``evidence`` is the region's extent in pixels, discounted for low probability and roundness.
    """

    points: np.ndarray
    score: float
    evidence: float


def extract_regions(logits: np.ndarray) -> list[CrackRegion]:
    """List the regions of a (rows, columns) map of logits, by decreasing evidence."""
    mask: np.ndarray = (logits > REGIONS.min_logit).view(np.uint8)
    if not mask.any():
        return []
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    _fill_small_holes(mask)
    components, labels = find_components(mask)
    for points in components:
        for endpoint in find_endpoints(points):
            _bridge_gap(mask, labels, endpoint)
    del labels
    regions = []
    for points in find_components(mask)[0]:
        region_logits = logits[points[:, 1], points[:, 0]]
        if not len(core := region_logits[region_logits > REGIONS.core_logit]):
            continue
        score = float(np.mean(1 / (1 + np.exp(-core))))
        length = compute_extent(points)
        # A round patch is a stain or a hole, unless it may continue outside the image.
        if points.min() > 0 and (points.max(axis=0) + 1 < mask.shape[::-1]).all():
            length = max(0, length - 2.5 * len(points) / length)
        regions.append(
            CrackRegion(points, score, length * score**3 * (len(core) / len(points)) ** 0.5)
        )
    return sorted(regions, key=lambda region: -region.evidence)


def compute_min_evidence(shape: tuple[int, ...]) -> float:
    """Compute the evidence threshold, which grows with the image's number of chance marks."""
    relative_side = np.sqrt(shape[0] * shape[1]) / REGIONS.reference_side_px
    return REGIONS.min_evidence_px * float(max(1, relative_side) ** 0.7)


def select_cracks(regions: list[CrackRegion], min_evidence: float) -> list[CrackRegion]:
    """Select the regions that count as cracks: none, unless one reaches ``min_evidence``."""
    if not any(region.evidence >= min_evidence for region in regions):
        return []
    threshold = REGIONS.secondary_fraction * min_evidence
    return [region for region in regions if region.evidence >= threshold]


def find_components(mask: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the (x, y) pixels of each component of at least ``min_area_px``, and the labels."""
    nonzero = cv2.findNonZero(mask)
    if nonzero is None:
        return [], mask
    points: np.ndarray = nonzero.reshape(-1, 2)
    labels = cv2.connectedComponents(mask)[1]
    point_labels = labels[points[:, 1], points[:, 0]]
    areas, sorted_points = (
        np.bincount(point_labels),
        points[np.argsort(point_labels, kind="stable")],
    )
    stops = np.cumsum(areas)
    selected = np.flatnonzero(areas >= REGIONS.min_area_px)
    return [sorted_points[stops[label] - areas[label] : stops[label]] for label in selected], labels


def compute_extent(points: np.ndarray) -> float:
    """Compute the distance between a region's endpoints."""
    first, second = find_endpoints(points)
    return float(np.hypot(*(first - second)))


def find_endpoints(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find two of the (x, y) points that are approximately the farthest apart."""
    first = points[np.hypot(*(points - points[len(points) // 2]).T).argmax()]
    return first, points[np.hypot(*(points - first).T).argmax()]


def _fill_small_holes(mask: np.ndarray) -> None:
    """A centre line would run on both sides of a hole, and double the length there."""
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    max_area = REGIONS.max_hole_area_px * max(1, mask.size / 2e6)
    for index, contour in enumerate(contours):
        if hierarchy[0, index, 3] >= 0 and cv2.contourArea(contour) <= max_area:
            cv2.fillPoly(mask, [contour], 1)


def _bridge_gap(mask: np.ndarray, labels: np.ndarray, endpoint: np.ndarray) -> None:
    """Draw a line from ``endpoint`` to the nearest other component within ``max_gap_px``."""
    gap = REGIONS.max_gap_px
    (x, y), (left, top) = endpoint.tolist(), np.maximum(endpoint - gap, 0).tolist()
    window = labels[top : y + gap + 1, left : x + gap + 1]
    neighbours = np.argwhere((window != 0) & (window != labels[y, x]))[:, ::-1] + (left, top)
    if len(neighbours) and (distances := np.hypot(*(neighbours - endpoint).T)).min() <= gap:
        cv2.line(mask, (x, y), neighbours[distances.argmin()].tolist(), 1, 1, cv2.LINE_4)
