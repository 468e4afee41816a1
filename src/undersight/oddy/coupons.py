"""The metals and ratings of an Oddy test, and the geometry of a coupon in a photo."""

import math
import os
import re
from dataclasses import dataclass, replace

import numpy as np

from undersight.core.errors import InputError

METALS = ("Cu", "Ag", "Pb")
METAL_NAMES = {"Cu": "copper", "Ag": "silver", "Pb": "lead"}
RATINGS = ("P", "T", "U")  # from best to worst
RATING_NAMES = {"P": "permanent", "T": "temporary", "U": "unsuitable"}
CLASSES = tuple(f"{metal}-{rating}" for metal in sorted(METALS) for rating in RATINGS)
REVIEW = "review"

StrPath = str | os.PathLike[str]


def parse_metal(name: object) -> str:
    """Return the symbol for a metal's symbol or English name, in any case, or raise `InputError`.

    >>> parse_metal("Lead"), parse_metal("CU")
    ('Pb', 'Cu')
    """
    for metal, metal_name in METAL_NAMES.items():
        if str(name).strip().casefold() in (metal.casefold(), metal_name):
            return metal
    raise InputError(f"metal: expected Cu, Ag or Pb, but got {name!r}")


def split_label(label: object) -> tuple[str, str | None]:
    """Return a label's metal, and its rating if it has one. Other text raises `InputError`.

    >>> split_label("Cu-U"), split_label("silver_p"), split_label("Pb")
    (('Cu', 'U'), ('Ag', 'P'), ('Pb', None))
    """
    metal, *rest = re.split(r"[\s_-]+", str(label).strip().casefold())
    ratings = {text: rating for rating, name in RATING_NAMES.items() for text in (name, name[0])}
    if rest[1:] or (rest and rest[0] not in ratings):
        raise InputError(f"label: expected one such as Cu or Cu-U, but got {label!r}")
    return parse_metal(metal), ratings[rest[0]] if rest else None


@dataclass(frozen=True)
class RotatedRect:
    """A rectangle with centre (``x``, ``y``), in pixel-edge coordinates.

    ``angle`` is in radians, clockwise on the screen. At 0, ``length`` is vertical.

    >>> RotatedRect(x=10, y=20, width=4, length=12).box
    (8.0, 14.0, 12.0, 26.0)
    """

    x: float
    y: float
    width: float
    length: float
    angle: float = 0.0

    @classmethod
    def from_box(cls, box: tuple[float, float, float, float]) -> "RotatedRect":
        """Convert (x0, y0, x1, y1). The longer side becomes the length."""
        x0, y0, x1, y1 = box
        width, length = sorted((x1 - x0, y1 - y0))
        angle = math.pi / 2 if x1 - x0 > y1 - y0 else 0.0
        return cls((x0 + x1) / 2, (y0 + y1) / 2, width, length, angle)

    @property
    def area(self) -> float:
        return self.width * self.length

    @property
    def axes(self) -> np.ndarray:
        """The unit vectors (x, y) along the width and along the length, as rows."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return np.array([[cos, sin], [-sin, cos]])

    @property
    def corners(self) -> np.ndarray:
        """(4, 2) of (x, y), clockwise."""
        signs = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        return signs * (self.width / 2, self.length / 2) @ self.axes + (self.x, self.y)

    @property
    def box(self) -> tuple[float, float, float, float]:
        """The axis-aligned bounding box (x0, y0, x1, y1)."""
        corners = self.corners
        (x0, y0), (x1, y1) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
        return x0, y0, x1, y1

    def scale_and_shift(self, scale: float, x: float = 0.0, y: float = 0.0) -> "RotatedRect":
        """Scale about the origin, then shift by (``x``, ``y``)."""
        return replace(
            self,
            x=self.x * scale + x,
            y=self.y * scale + y,
            width=self.width * scale,
            length=self.length * scale,
        )

    def compute_crop_matrix(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the 2×3 map from the pixel indices of an upright (rows, columns) crop."""
        linear = self.axes.T * (self.width / shape[1], self.length / shape[0])
        crop_centre = np.array([shape[1] - 1, shape[0] - 1]) / 2
        return np.column_stack([linear, (self.x - 0.5, self.y - 0.5) - linear @ crop_centre])

    def compute_intersection_area(self, other: "RotatedRect") -> float:
        """Return the area that both rectangles cover."""
        import cv2

        if math.hypot(self.x - other.x, self.y - other.y) > self.length + other.length:
            return 0.0
        first, second = (rect.corners.astype(np.float32) for rect in (self, other))
        return float(cv2.intersectConvexConvex(first, second)[0])
