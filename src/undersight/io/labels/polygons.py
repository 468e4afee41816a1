"""Conversions between polygons and masks, in pixel-edge coordinates."""

import numpy as np


def fill_polygon(polygon: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the mask of the pixels whose centres lie inside ``polygon``, by the even-odd rule.

    OpenCV and Pillow also fill every pixel that the outline touches, which widens thin objects.

    >>> int(fill_polygon(np.array([(1, 1), (4, 1), (4, 3), (1, 3)]), (5, 5)).sum())
    6
    """
    start = np.asarray(polygon, float)
    end = np.roll(start, -1, axis=0)
    # Orient all edges downwards, so that the two sides of a bridge round equally and cancel.
    is_downward = start[:, 1:] < end[:, 1:]
    start, end = np.where(is_downward, start, end), np.where(is_downward, end, start)
    first, last = np.ceil(np.array([start[:, 1], end[:, 1]]) - 0.5).clip(0, size[0]).astype(int)
    # One entry per intersection of an edge with a row.
    edge = np.repeat(np.arange(len(start)), last - first)
    row = np.arange(len(edge)) + (last - np.cumsum(last - first))[edge]
    (x0, y0), (x1, y1) = start[edge].T, end[edge].T
    x = x0 + (row + 0.5 - y0) * (x1 - x0) / (y1 - y0)
    column = np.clip(np.ceil(x - 0.5), 0, size[1]).astype(int)
    crossings = np.zeros((size[0], size[1] + 1), bool)
    np.logical_xor.at(crossings, (row, column), True)
    return np.logical_xor.accumulate(crossings[:, :-1], axis=1)


def trace_polygons(mask: np.ndarray) -> list[np.ndarray]:
    """Return one polygon per connected component, such that `fill_polygon` restores the mask.

    >>> trace_polygons(np.ones((1, 2), bool))[0].tolist()
    [[0.0, 0.0], [0.0, 1.0], [2.0, 1.0], [2.0, 0.0]]
    """
    import cv2

    # OpenCV traces pixel centres. At double resolution, each rounds to one pixel corner.
    upscaled = np.pad(mask, 1).astype(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, hierarchy = cv2.findContours(upscaled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    rings_by_component: dict[int, list[np.ndarray]] = {}
    for index, contour in enumerate(contours):
        vertices = (contour[:, 0] + 1) // 2 - 1.0
        vertices = vertices[(vertices != np.roll(vertices, 1, axis=0)).any(axis=1)]
        steps = vertices - np.roll(vertices, 1, axis=0)
        vertices = vertices[(steps != np.roll(steps, -1, axis=0)).any(axis=1)]
        parent = int(hierarchy[0, index, 3])
        rings_by_component.setdefault(index if parent < 0 else parent, []).append(vertices)
    return [join_rings(rings) for rings in rings_by_component.values()]


def join_rings(rings: list[np.ndarray]) -> np.ndarray:
    """Join parts or holes into one polygon, each connected to the first by a zero-width bridge."""
    first, indices, inserted_vertices = rings[0], [], []
    for ring in rings[1:]:
        nearest = int(np.square(first - ring[0]).sum(axis=1).argmin())
        ring = np.roll(ring, -int(np.square(ring - first[nearest]).sum(axis=1).argmin()), axis=0)
        inserted_vertices += [first[nearest], *ring, ring[0]]
        indices += [nearest] * (len(ring) + 2)
    return np.insert(first, indices, inserted_vertices, axis=0) if indices else first


def clip_polygon(polygon: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Clip ``polygon`` to an image of (rows, columns), by the Sutherland-Hodgman algorithm.

    >>> clip_polygon(np.array([(0, 0), (4, 0), (0, 4)]), (9, 3)).tolist()
    [[0.0, 0.0], [3.0, 0.0], [3.0, 1.0], [0.0, 4.0]]
    """
    for axis, sign, border in ((0, 1, 0), (1, 1, 0), (0, -1, size[1]), (1, -1, size[0])):
        distance = sign * (polygon[:, axis] - border)
        next_vertex, next_distance = np.roll(polygon, -1, axis=0), np.roll(distance, -1)
        crosses = distance * next_distance < 0
        fraction = distance / np.where(crosses, distance - next_distance, 1)
        crossing = polygon + fraction[:, None] * (next_vertex - polygon)
        crossing[:, axis] = border
        polygon = np.stack([polygon, crossing], axis=1)[np.stack([distance >= 0, crosses], axis=1)]
    return polygon
