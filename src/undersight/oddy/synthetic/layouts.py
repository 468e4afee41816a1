"""Arrangements of coupons, in units of the coupon width until `fit_to_image` scales them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from undersight.oddy.coupons import RotatedRect
from undersight.oddy.synthetic.textures import ImageShape, Rng


def arrange_in_rows(
    rng: Rng, count: int, aspect: float, gap: float, disorder: float, rows: int = 1
) -> list[RotatedRect]:
    """A negative ``gap`` overlaps the coupons; ``disorder`` runs from 0 to about 1."""
    rects = []
    for row in np.array_split(np.arange(count), rows):
        x, y = 0.0, (aspect + max(gap, 0) + 0.3) * row[0] / math.ceil(count / rows)
        for _ in row:
            width = 1 + rng.normal(0, 0.05)
            length = aspect * (1 + rng.normal(0, 0.025 + 0.04 * disorder))
            centre = y - length / 2 + rng.normal(0, 0.02 + 0.25 * disorder)
            rects.append(
                RotatedRect(x + width / 2, centre, width, length, rng.normal(0, 0.2 * disorder))
            )
            x += width + gap + abs(rng.normal(0, 0.02 + 0.35 * disorder))
    return rects


def arrange_randomly(rng: Rng, count: int, aspect: float, spacing: float) -> list[RotatedRect]:
    """Use any orientation, with an overlap of a fifth at most."""
    rects: list[RotatedRect] = []
    radius = spacing * math.sqrt(count * aspect) / 2
    while len(rects) < count:
        x, y = rng.uniform(-radius, radius, 2) * (1.2, 0.8)
        length = aspect * rng.uniform(0.9, 1.1)
        rect = RotatedRect(x, y, rng.uniform(0.9, 1.1), length, rng.uniform(0, math.pi))
        if sum(rect.compute_intersection_area(other) for other in rects) < 0.2 * aspect:
            rects.append(rect)
        radius *= 1.01
    return rects


def add_crossing_coupon(rng: Rng, rects: Sequence[RotatedRect]) -> RotatedRect:
    """Return a further coupon that lies across the ends of a row."""
    base = rects[int(rng.integers(len(rects)))]
    y = base.y - base.length / 2 + rng.uniform(-0.5, 0.35) * base.width
    return replace(base, y=y, angle=math.pi / 2 + rng.normal(0, 0.1))


def rotate_layout(rects: Sequence[RotatedRect], angle: float) -> list[RotatedRect]:
    """Rotate ``rects`` about the origin by ``angle`` radians."""
    cos, sin = math.cos(angle), math.sin(angle)
    return [
        replace(p, x=p.x * cos - p.y * sin, y=p.x * sin + p.y * cos, angle=p.angle + angle)
        for p in rects
    ]


def compute_bounds(rects: Sequence[RotatedRect]) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and the maximum (x, y)."""
    corners = np.concatenate([rect.corners for rect in rects])
    return corners.min(axis=0), corners.max(axis=0)


def fit_to_image(
    rng: Rng, rects: Sequence[RotatedRect], shape: ImageShape, width: float
) -> tuple[float, ...]:
    """Return a random (scale, x, y) for `scale_and_shift` that puts the layout inside the image.

    A coupon becomes ``width`` pixels wide, or narrower if the layout would not fit.
    """
    low, high = compute_bounds(rects)
    size = np.array(shape[::-1])
    scale = min(width, float((0.98 * size / (high - low)).min()))
    shift = (size - (high - low) * scale) * rng.beta(2, 2, 2) - low * scale
    return scale, *shift.tolist()
