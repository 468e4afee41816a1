"""Regions as Shapely polygons in pixel-edge coordinates: pixel (0, 0) covers 0 to 1."""

import contourpy
import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

# Just under one half, so that diagonal neighbours are connected.
_CONTOUR_LEVEL = 0.499
_MIN_SMOOTHED_IOU = 0.85

Rings = list[list[list[float]]]


def trace_polygon(
    mask: np.ndarray, origin: tuple[int, int] = (0, 0), smoothing_px: float = 0.0
) -> shapely.MultiPolygon:
    """The boundary of a mask by marching squares, with its holes and separate parts.

    Parameters
    ----------
    mask : (rows, columns), non-zero inside the region.
    origin : the (x, y) position of the mask's top left corner.
    smoothing_px : the σ of a Gaussian that removes the pixel staircase. It is not applied to a
        region so thin that it would change its shape.

    >>> [round(edge) for edge in trace_polygon(np.ones((2, 3), bool), origin=(10, 20)).bounds]
    [10, 20, 13, 22]
    """
    padding = 1 + int(2 * smoothing_px)
    field: np.ndarray = np.pad(mask != 0, padding).astype(np.float32)
    if smoothing_px:
        smoothed = cv2.GaussianBlur(field, (0, 0), smoothing_px, borderType=cv2.BORDER_CONSTANT)
        if np.count_nonzero(smoothed * field > _CONTOUR_LEVEL) >= _MIN_SMOOTHED_IOU * field.sum():
            field = smoothed
    generator = contourpy.contour_generator(z=field, fill_type="OuterOffset")
    offset = np.add(origin, 0.5 - padding)
    polygons = []
    for points, starts in zip(*generator.filled(_CONTOUR_LEVEL, 2.0), strict=True):
        shell, *holes = np.split(np.asarray(points) + offset, np.asarray(starts)[1:-1])
        polygons.append(shapely.Polygon(shell, holes))
    return shapely.MultiPolygon(polygons)


def compute_feret_diameters(region: BaseGeometry) -> tuple[float, float]:
    """The maximum and the minimum caliper diameter of a non-empty region.

    >>> compute_feret_diameters(shapely.box(0, 0, 4, 3))
    (5.0, 3.0)
    """
    vertices = shapely.get_coordinates(region.convex_hull)
    offsets = vertices[:, None] - vertices
    edges = np.diff(vertices, axis=0)
    normals = edges[:, ::-1] * (1, -1) / np.linalg.norm(edges, axis=1, keepdims=True)
    widths = np.ptp(vertices @ normals.T, axis=0)
    return float(np.linalg.norm(offsets, axis=2).max()), float(widths.min())


def list_rings(region: BaseGeometry, decimals: int = 2) -> Rings:
    """The closed outer and inner boundaries of a region, as lists of [x, y]."""
    rings = shapely.get_rings(shapely.get_parts(region))
    return [shapely.get_coordinates(ring).round(decimals).tolist() for ring in rings]


def build_region(rings: Rings) -> BaseGeometry:
    """The inverse of `list_rings`: the area inside an odd number of rings."""
    return shapely.build_area(shapely.node(shapely.MultiLineString(rings)))
