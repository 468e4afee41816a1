"""The labels that annotation tools reserve for the background and for regions to ignore."""

import re
from dataclasses import replace

from undersight.core.text import format_count
from undersight.io.labels import shapes
from undersight.io.labels.types import LabelledImage, Shape, Size
from undersight.io.names import format_names

_BACKGROUND_LABEL = re.compile(r"_*background_*", re.IGNORECASE)
_IGNORE_LABEL = re.compile(r"_*(ignored?|don'?t[ _]?care)_*", re.IGNORECASE)


def is_ignore_label(label: str) -> bool:
    """Return whether ``label`` marks a region to ignore, as LabelMe's ``__ignore__`` does."""
    return bool(_IGNORE_LABEL.fullmatch(label))


def is_reserved_label(label: str) -> bool:
    """Return whether ``label`` marks the background or a region to ignore, and so is no class."""
    return is_ignore_label(label) or bool(_BACKGROUND_LABEL.fullmatch(label))


def remove_reserved_shapes(images: list[LabelledImage]) -> list[str]:
    """Remove the shapes with reserved labels from ``images``, and return a warning if any.

    As in LabelMe's own masks, such a shape cuts a hole in the outlines drawn before it.
    """
    removed_labels = []
    for image in images:
        remaining: list[Shape] = []
        for shape in image.shapes:
            if not is_reserved_label(shape.label):
                remaining.append(shape)
                continue
            removed_labels.append(shape.label)
            if image.size:
                remaining = [_subtract_shape(other, shape, image.size) for other in remaining]
        image.shapes = remaining
    if not removed_labels:
        return []
    return [
        f"{format_count(len(removed_labels), 'shape')} labelled "
        f"{format_names(dict.fromkeys(removed_labels))}: treated as background, not as a class."
    ]


def _subtract_shape(shape: Shape, hole: Shape, size: Size) -> Shape:
    """``shape`` without the pixels of ``hole``. A box, or a fully covered shape, is unchanged."""
    if not shape.has_outline:
        return shape
    window, pixels = shape.crop(size)
    remainder = pixels & ~shapes.rasterize_shapes([hole], size)[window]
    if not 0 < remainder.sum() < pixels.sum():
        return shape
    origin = (window[1].start, window[0].start)
    return replace(Shape.from_mask(shape.label, remainder, shape.score, origin), crowd=shape.crowd)
