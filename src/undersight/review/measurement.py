"""The geometry of findings in mm, with the measurement uncertainty that acceptance needs."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from undersight.core.result import Finding, Result
from undersight.geometry.planar_motion import map_points
from undersight.geometry.polygons import build_region, compute_feret_diameters, trace_polygon

OUTLINE_SMOOTHING_PX = 0.8


@dataclass(frozen=True)
class BoundedValue:
    """A measured value with its uncertainty interval. ``high`` may be infinite."""

    value: float
    low: float
    high: float

    @classmethod
    def from_tolerance(cls, value: float, tolerance: float) -> "BoundedValue":
        """``value`` ± ``tolerance``, not below zero."""
        return cls(value, max(value - tolerance, 0.0), value + tolerance)


@dataclass(frozen=True)
class IndicationSize:
    """The size of one indication. None is a size that is not known."""

    length_mm: BoundedValue | None = None
    width_mm: BoundedValue | None = None
    area_mm2: BoundedValue | None = None


@dataclass(frozen=True)
class SizingParameters:
    """``offset_mm`` is added to each diameter.

    A diameter's uncertainty is ``uncertainty_px`` plus ``uncertainty_fraction`` of the diameter,
    and at least ``min_uncertainty_mm``.
    """

    uncertainty_px: float = 1.0
    uncertainty_fraction: float = 0.05
    min_uncertainty_mm: float = 0.0
    offset_mm: float = 0.0

    def bound_diameter(self, diameter_px: float, pixel_size_mm: float) -> BoundedValue:
        """A diameter in pixels as a corrected diameter in mm, with its interval."""
        diameter_mm = max(diameter_px * pixel_size_mm + self.offset_mm, pixel_size_mm)
        tolerance = self.uncertainty_px * pixel_size_mm + self.uncertainty_fraction * diameter_mm
        return BoundedValue.from_tolerance(diameter_mm, max(tolerance, self.min_uncertainty_mm))


def trace_finding(labels: np.ndarray, finding: Finding) -> BaseGeometry:
    """A finding's region in pixel-edge coordinates.

    It comes from the label image, or from the finding's polygon where another finding overlaps it,
    or else from its bounding box.
    """
    x0, y0, x1, y1 = (max(0, int(edge)) for edge in finding.box)
    mask = labels[y0:y1, x0:x1] == finding.id if finding.mask is None else finding.mask
    visible_area = np.count_nonzero(mask)
    if finding.outline and visible_area < max(1, finding.area_px):
        centres = np.add([*finding.outline, finding.outline[0]], 0.5)
        interior = shapely.make_valid(shapely.Polygon(centres)) if centres[3:].size else None
        return shapely.union_all([interior, shapely.LineString(centres).buffer(0.5, quad_segs=2)])
    if visible_area and (finding.outline or finding.area_px != mask.size):
        return trace_polygon(mask, (x0, y0), OUTLINE_SMOOTHING_PX)
    return shapely.box(x0, y0, max(x1, x0 + 1), max(y1, y0 + 1))


def get_main_map(result: Result) -> tuple[str, str, np.ndarray]:
    """The name, unit and image of the map to draw the findings on; without maps, their mask."""
    if not result.maps:
        return "findings", "", (result.labels != 0).astype(np.float32)
    names = result.maps.names
    index = names.index(result.best_map) if result.best_map in names else 0
    return names[index], result.maps.units[index], result.maps.images[index]


def get_examined_region(result: Result) -> BaseGeometry:
    """The examined area in pixels: the detail ``examined_outline``, or else the whole frame."""
    if rings := result.details.get("examined_outline"):
        return build_region(rings)
    return shapely.box(0, 0, result.labels.shape[1], result.labels.shape[0])


def get_uniform_scale(result: Result) -> float | None:
    """The mm per pixel, if it is known and holds over the whole image."""
    return None if result.details.get("homography_mm") else result.pixel_size


def convert_to_mm(result: Result, geometry: BaseGeometry) -> BaseGeometry:
    """Map pixel-edge coordinates onto the surface, with y down. The result must have a scale.

    The detail ``homography_mm``, which maps pixel centres, corrects an oblique view.
    """
    if homography := result.details.get("homography_mm"):
        return shapely.transform(geometry, lambda xy: map_points(np.array(homography), xy - 0.5))
    return shapely.transform(geometry, lambda xy: xy * result.pixel_size)


def measure_region(
    region: BaseGeometry, area_px: float, pixel_size_mm: float | None, parameters: SizingParameters
) -> IndicationSize:
    """The maximum and minimum Feret diameter and the area of a region that is given in pixels.

    >>> size = measure_region(shapely.box(0, 0, 40, 30), 1200, 0.5, SizingParameters())
    >>> size.length_mm
    BoundedValue(value=25.0, low=23.25, high=26.75)
    """
    if pixel_size_mm is None:
        return IndicationSize()
    length, width, diameter = (
        parameters.bound_diameter(diameter_px, pixel_size_mm)
        for diameter_px in (*compute_feret_diameters(region), 2 * math.sqrt(area_px / math.pi))
    )
    areas = (math.pi / 4 * value**2 for value in (diameter.value, diameter.low, diameter.high))
    return IndicationSize(length, width, BoundedValue(*areas))
