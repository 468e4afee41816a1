"""A region of interest: a box or a mask."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from undersight.core.errors import InputError

Box = tuple[int, int, int, int]  # x0, y0, x1, y1 in pixels; x1 and y1 lie just outside
Region = Sequence[int] | np.ndarray  # a Box, or a (rows, columns) mask that is non-zero inside


def compute_bounding_box(mask: np.ndarray) -> Box:
    """Return the smallest box around the non-zero pixels of a non-empty mask."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1


def compute_box_iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Return the intersection over union of (..., 4) boxes x0, y0, x1, y1, which broadcast.

    >>> compute_box_iou((0, 0, 2, 1), [(1, 0, 4, 1), (5, 5, 6, 6)]).tolist()
    [0.25, 0.0]
    """
    first_boxes, second_boxes = np.asarray(first, float), np.asarray(second, float)
    sides = np.minimum(first_boxes[..., 2:], second_boxes[..., 2:]) - np.maximum(
        first_boxes[..., :2], second_boxes[..., :2]
    )
    intersection = sides.clip(0).prod(-1)
    area_sum = sum(
        (boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (first_boxes, second_boxes)
    )
    return intersection / np.maximum(area_sum - intersection, 1e-9)


def resolve_roi(roi: Region | None, shape: Sequence[int]) -> tuple[slice, slice, np.ndarray | None]:
    """Return the rows and columns that hold ``roi`` in a (rows, columns) frame, and its mask there.

    The mask is None for a box, and ``roi=None`` is the whole frame.

    >>> resolve_roi((2, 1, 5, 3), (4, 6))
    (slice(1, 3, None), slice(2, 5, None), None)
    """
    height, width = shape
    if roi is None:
        return slice(0, height), slice(0, width), None
    region = np.asarray(roi)
    if region.ndim == 2:
        if region.shape != (height, width):
            raise InputError(
                f"roi: the mask is {region.shape[1]}×{region.shape[0]} pixels, "
                f"but the frames are {width}×{height}"
            )
        if not region.any():
            raise InputError("roi: the mask is empty; it must be non-zero inside the region")
        x0, y0, x1, y1 = compute_bounding_box(region)
        return slice(y0, y1), slice(x0, x1), region[y0:y1, x0:x1] != 0
    if region.shape != (4,) or region.dtype.kind not in "iu":
        raise InputError(f"roi: expected a mask or four whole numbers x0,y0,x1,y1, but got {roi!r}")
    x0, y0, x1, y1 = region.tolist()
    if not (0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height):
        raise InputError(
            f"roi: the box {x0},{y0},{x1},{y1} (x0,y0,x1,y1) is empty "
            f"or leaves the frame of {width}×{height} pixels"
        )
    return slice(y0, y1), slice(x0, x1), None
