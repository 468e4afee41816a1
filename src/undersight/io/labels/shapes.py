"""Build a `Shape` from the primitives of annotation tools, and convert it back."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from undersight.io.labels.polygons import clip_polygon, join_rings, trace_polygons
from undersight.io.labels.types import Shape, Size

# Lines and points have no area. These are their sizes in LabelMe's masks, in pixels.
LINE_WIDTH, POINT_RADIUS = 10, 5
MAX_COORDINATE = 1_000_000
MIN_VERTEX_COUNT = 3
_ELLIPSE_VERTEX_COUNT = 48


def parse_coordinates(values: Any) -> np.ndarray:
    """Return ``values`` as floats. Raises ValueError unless all are within `MAX_COORDINATE`."""
    array = np.asarray(values, float)
    if not (abs(array) <= MAX_COORDINATE).all():
        raise ValueError(f"a coordinate must be a number within ±{MAX_COORDINATE:,}")
    return array


def make_box(label: str, corners: Any) -> Shape:
    """Return the bounding box of ``corners``, which can be in any order."""
    xs, ys = parse_coordinates(corners).reshape(-1, 2).T.tolist()
    return Shape(label, (min(xs), min(ys), max(xs), max(ys)))


def make_rotated_box(label: str, corners: Any, degrees: float) -> Shape:
    """Rotate a box about its centre, from the x axis towards the y axis.

    The result is a box for a multiple of 90°, and otherwise a polygon.
    """
    box = make_box(label, corners)
    if not degrees:
        return box
    vertices = to_polygons(box)[0]
    centre = vertices.mean(axis=0)
    rotated = (_rotate_points(vertices - centre, np.radians(degrees)) + centre).round(6)
    return make_polygon(label, rotated) if degrees % 90 else make_box(label, rotated)


def make_polygon(label: str, *parts: Any) -> Shape:
    """Return one object of one or more polygons. Those with under three vertices are dropped."""
    rings = [parse_coordinates(part).reshape(-1, 2) for part in parts]
    rings = [ring for ring in rings if len(ring) >= MIN_VERTEX_COUNT]
    return Shape.from_polygons(label, rings) if rings else Shape(label, (0, 0, 0, 0))


def make_ellipse(label: str, centre: Any, radii: Any, radians: float = 0) -> Shape:
    """Return an ellipse as a polygon, rotated from the x axis towards the y axis."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTEX_COUNT, endpoint=False)
    ring = _rotate_points(np.c_[np.cos(angles), np.sin(angles)] * parse_coordinates(radii), radians)
    return make_polygon(label, (ring + parse_coordinates(centre)).round(6))


def _rotate_points(points: np.ndarray, radians: float) -> np.ndarray:
    cos, sin = np.cos(radians), np.sin(radians)
    return points @ [[cos, sin], [-sin, cos]]


def make_line(label: str, points: Any) -> Shape:
    """Return a stroke of `LINE_WIDTH` through ``points``, with round joins."""
    path, segments = parse_coordinates(points).reshape(-1, 2), []
    for start, end in pairwise(path):
        if length := np.hypot(*(end - start)):
            normal = (end - start)[::-1] * (-1, 1) * (LINE_WIDTH / 2 / length)
            segments.append([start + normal, end + normal, end - normal, start - normal])
    join = make_ellipse(label, (0, 0), LINE_WIDTH / 2).polygons[0][::4]
    return make_polygon(label, *segments, *(join + point for point in path[1:-1]))


def merge_shapes(parts: list[Shape], size: Size | None) -> Shape:
    """Return the union of ``parts`` as one object with the label of the first."""
    if len(parts) == 1:
        return parts[0]
    if not any(part.has_outline for part in parts):
        return make_box(parts[0].label, [part.box for part in parts])
    if size and any(part.patch is not None for part in parts):
        return Shape.from_mask(parts[0].label, rasterize_shapes(parts, size))
    return make_polygon(parts[0].label, *(ring for part in parts for ring in to_polygons(part)))


def rasterize_shapes(shapes: list[Shape], size: Size) -> np.ndarray:
    """Return the (rows, columns) mask of the pixels that lie in any of ``shapes``."""
    mask = np.zeros(size, bool)
    for shape in shapes:
        window, pixels = shape.crop(size)
        mask[window] |= pixels
    return mask


def clip_shape(shape: Shape, size: Size | None) -> Shape | None:
    """Return the part of ``shape`` inside an image of ``size``; None if that has no area."""
    x0, y0, x1, y1 = shape.box
    if size and (min(x0, y0) < 0 or x1 > size[1] or y1 > size[0]):
        if shape.patch is not None:
            (rows, columns), pixels = shape.crop(size)
            clipped = Shape.from_mask(shape.label, pixels, origin=(columns.start, rows.start))
        elif shape.polygons:
            rings = (clip_polygon(ring, size) for ring in shape.polygons)
            clipped = make_polygon(shape.label, *rings)
        else:
            clipped = make_box(shape.label, np.clip(shape.box, 0, size[::-1] * 2))
        shape = replace(clipped, score=shape.score, crowd=shape.crowd)
        x0, y0, x1, y1 = shape.box
    return shape if x1 > x0 and y1 > y0 else None


def resize_shape(shape: Shape, old_size: Size, new_size: Size) -> Shape:
    """Scale ``shape`` from an image of ``old_size`` to one of ``new_size``."""
    scale_factors = np.divide(new_size, old_size)[::-1]
    rings = [(ring * scale_factors).round(3) for ring in to_polygons(shape)]
    scaled = (
        make_polygon(shape.label, *rings) if shape.has_outline else make_box(shape.label, rings[0])
    )
    return replace(scaled, score=shape.score, crowd=shape.crowd)


def to_polygons(shape: Shape) -> list[np.ndarray]:
    """Return any shape as polygons, one per part."""
    x0, y0, x1, y1 = shape.box
    if shape.patch is not None:
        return [ring + np.array([x0, y0]) for ring in trace_polygons(shape.patch)]
    return list(shape.polygons) or [np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], float)]


def to_single_polygon(shape: Shape, size: Size | None) -> np.ndarray:
    """Return any shape as one polygon, for formats without multi-part objects."""
    if len(shape.polygons) > 1:  # overlapping parts would become holes under the even-odd rule
        x1, y1 = np.ceil(shape.box[2:]).astype(int).tolist()
        (rows, columns), pixels = shape.crop(size or (y1, x1))
        if pixels.any():
            shape = Shape.from_mask(shape.label, pixels, origin=(columns.start, rows.start))
    return join_rings(to_polygons(shape))


def round_coordinates(values: Any) -> Any:
    """Return nested lists rounded to three decimals, of integers if all values are whole."""
    rounded = np.round(values, 3)
    return (rounded.astype(int) if (rounded % 1 == 0).all() else rounded).tolist()
