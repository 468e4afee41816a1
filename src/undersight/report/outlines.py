"""The boundaries of findings as smooth rings with a bounded number of points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from undersight.core.result import Finding
from undersight.geometry.polygons import trace_polygon
from undersight.review.measurement import OUTLINE_SMOOTHING_PX, trace_finding

_MAX_RINGS = 12
_MAX_RING_POINTS = 1500
_TOLERANCE_PX = 0.05


@dataclass
class Outline:
    """The rings of one region, largest first, as (x, y) where pixel (0, 0) covers 0 to 1."""

    id: int
    loops: list[np.ndarray]

    @property
    def top(self) -> tuple[float, float]:
        """The centre of the topmost part of the largest ring."""
        x, y = self.loops[0].T
        return float(x[y <= y.min() + 0.5].mean()), float(y.min())


def trace_label_outlines(labels: np.ndarray, max_count: int) -> list[Outline]:
    """The outlines of the ``max_count`` lowest ids in a (rows, columns) label image."""
    from scipy.ndimage import find_objects

    windows = [(index + 1, item) for index, item in enumerate(find_objects(labels)) if item]
    outlines = []
    for label_id, (rows, columns) in windows[:max_count]:
        mask, origin = labels[rows, columns] == label_id, (columns.start, rows.start)
        outlines.append(_build_outline(label_id, trace_polygon(mask, origin, OUTLINE_SMOOTHING_PX)))
    return outlines


def trace_finding_outlines(
    labels: np.ndarray, findings: Sequence[Finding], margin_px: float = 0.0
) -> list[Outline]:
    """The findings' outlines, moved outwards by ``margin_px`` so that a line hides no pixel."""
    outlines = []
    for finding in findings:
        region = trace_finding(labels, finding)
        if margin_px:
            region = region.simplify(margin_px / 10).buffer(margin_px, quad_segs=3)
        outlines.append(_build_outline(finding.id, region))
    return outlines


def _build_outline(label_id: int, region: BaseGeometry) -> Outline:
    rings = shapely.get_rings(shapely.get_parts(region))
    loops = []
    for ring in sorted(rings, key=shapely.length, reverse=True)[:_MAX_RINGS]:
        tolerance = _TOLERANCE_PX
        while len(points := shapely.get_coordinates(ring.simplify(tolerance))) > _MAX_RING_POINTS:
            tolerance *= 2
        loops.append(points[:-1])
    return Outline(label_id, loops)
