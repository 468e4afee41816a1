"""The types that every label format converts to.

Coordinates are (x, y) at pixel edges: the first pixel spans 0 to 1, and its centre is 0.5. A pixel
belongs to a shape if its centre lies inside.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from undersight.core.text import format_count
from undersight.io.labels.polygons import fill_polygon

Corners = tuple[float, float, float, float]  # x0, y0, x1, y1
Size = tuple[int, int]  # rows, columns
Split = Literal["train", "validation", "test"]

DEFAULT_LABEL = "defect"  # for shapes whose file states no class


@dataclass(frozen=True, eq=False)
class Shape:
    """One labelled or detected object: a box, optionally with polygons or a mask.

    Attributes
    ----------
    label : the class name.
    box : (x0, y0, x1, y1).
    score : a detection's confidence, from 0 to 1.
    polygons : the object's parts, each (vertices, 2).
    patch : the object's mask inside the box, whose corners are then integers.
    crowd : a region of several objects, or an object marked as difficult. Evaluation counts
        neither detecting nor missing it.

    >>> Shape("void", (1, 0, 3, 1)).mask((2, 4)).astype(int).tolist()
    [[0, 1, 1, 0], [0, 0, 0, 0]]
    >>> Shape.from_polygons("void", [[(0, 0), (4, 0), (0, 3)]]).box
    (0.0, 0.0, 4.0, 3.0)
    >>> Shape.from_mask("void", np.eye(2), origin=(10, 20)).box
    (10.0, 20.0, 12.0, 22.0)
    """

    label: str
    box: Corners
    score: float | None = None
    polygons: tuple[np.ndarray, ...] = field(default=(), repr=False)
    patch: np.ndarray | None = field(default=None, repr=False)
    crowd: bool = False

    @classmethod
    def from_polygons(
        cls, label: str, polygons: Iterable[ArrayLike], score: float | None = None
    ) -> Self:
        """Return the union of one or more polygons, each a sequence of (x, y)."""
        parts = tuple(np.asarray(polygon, float).reshape(-1, 2) for polygon in polygons)
        vertices = np.concatenate(parts)
        (x0, y0), (x1, y1) = vertices.min(axis=0).tolist(), vertices.max(axis=0).tolist()
        return cls(label, (x0, y0, x1, y1), score, polygons=parts)

    @classmethod
    def from_mask(
        cls,
        label: str,
        mask: np.ndarray,
        score: float | None = None,
        origin: tuple[int, int] = (0, 0),
    ) -> Self:
        """Return the non-zero pixels of ``mask``, whose top left pixel is at ``origin``, (x, y)."""
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        top, bottom = (int(rows[0]), int(rows[-1]) + 1) if rows.size else (0, 0)
        left, right = (int(columns[0]), int(columns[-1]) + 1) if rows.size else (0, 0)
        x, y = map(float, origin)
        patch = mask[top:bottom, left:right].astype(bool)
        return cls(label, (x + left, y + top, x + right, y + bottom), score, patch=patch)

    @property
    def has_outline(self) -> bool:
        """Whether it has polygons or a mask."""
        return bool(self.polygons) or self.patch is not None

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return its mask in an image of (rows, columns); without an outline, the filled box."""
        mask = np.zeros(shape[:2], bool)
        window, pixels = self.crop(shape)
        mask[window] = pixels
        return mask

    def crop(self, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], np.ndarray]:
        """Return its bounding slices in an image of (rows, columns), and its mask inside them."""
        left, top, right, bottom = (
            int(min(max(math.ceil(edge - 0.5), 0), limit))
            for edge, limit in zip(self.box, (shape[1], shape[0]) * 2, strict=True)
        )
        size = max(bottom - top, 0), max(right - left, 0)
        pixels = np.full(size, not self.has_outline)
        if self.patch is not None and pixels.size:
            row, column = top - int(self.box[1]), left - int(self.box[0])
            pixels |= self.patch[row : row + size[0], column : column + size[1]]
        for polygon in self.polygons:
            pixels |= fill_polygon(polygon - (left, top), size)
        return (slice(top, bottom), slice(left, right)), pixels


@dataclass(eq=False)
class LabelledImage:
    """An image, a recording or a frame directory with its shapes. Without shapes, a negative.

    Attributes
    ----------
    shapes : for a recording, they apply to all frames.
    size : (rows, columns) after EXIF orientation.
    group : the specimen. A split keeps the images of a group together.
    read_preview : returns a PNG or JPEG to annotate, if ``path`` is not one or is missing.
    """

    path: Path
    shapes: list[Shape] = field(default_factory=list)
    size: Size | None = None
    group: str | None = None
    split: Split | None = None
    read_preview: Callable[[], bytes] | None = field(default=None, repr=False)


@dataclass(eq=False)
class Labels:
    """A data set. ``classes`` lists every label in a fixed order; ``format`` is the one read."""

    images: list[LabelledImage]
    classes: list[str] = field(default_factory=list)
    format: str = ""
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        used_labels = {shape.label for image in self.images for shape in image.shapes}
        self.classes = [*self.classes, *sorted(used_labels.difference(self.classes))]

    @property
    def has_outlines(self) -> bool:
        """Whether any shape has polygons or a mask."""
        return any(shape.has_outline for image in self.images for shape in image.shapes)

    def format_summary(self) -> list[str]:
        """Return a few lines with the counts of images, shapes, splits and groups."""
        images = self.images
        shape_counts = Counter(shape.label for image in images for shape in image.shapes)
        split_counts = Counter(image.split for image in images if image.split)
        counts = {
            "Groups": len({image.group for image in images} - {None}),
            "Negative images": sum(not image.shapes for image in images),
            "Missing images": sum(not image.path.exists() for image in images),
        }
        values = {
            "Classes": ", ".join(f"{name} {shape_counts[name]:,}" for name in self.classes),
            "Splits": ", ".join(f"{name} {count:,}" for name, count in split_counts.most_common()),
            **{name: f"{count:,}" for name, count in counts.items() if count},
        }
        nouns = ("outline", "outlines") if self.has_outlines else ("box", "boxes")
        return [
            f"{self.format}: {format_count(len(images), 'image')} with "
            f"{format_count(shape_counts.total(), *nouns)}",
            *(f"{name}: {value}" for name, value in values.items() if value),
        ]
