"""Decode a mask file into integer values, and split those into objects."""

from dataclasses import dataclass

import numpy as np

from undersight.core.limits import MAX_FINDINGS
from undersight.io.formats import photo
from undersight.io.labels.classes import Colour
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.types import Shape
from undersight.io.masks import read_mask

PALETTE_SUFFIXES = (".png", ".bmp")
BLACK = (0, 0, 0)
_VOC_BORDER_COLOUR = (224, 224, 192)


@dataclass(frozen=True)
class SoftMaskParameters:
    """Distinguishes a binary mask with anti-aliased edges from class values and from a photo.

    Attributes
    ----------
    max_grey_count, max_colour_count : with more distinct values, the edges are soft.
    min_peak_level : the lowest 8-bit level that a soft grey mask reaches inside its objects.
    intermediate_range : the levels between background and object, as fractions of the peak.
    max_intermediate_fraction : with more pixels in that range, the image is not a mask.
    threshold : the fraction of the peak at which a soft mask is binarised.
    """

    max_grey_count: int = 24
    max_colour_count: int = 32
    min_peak_level: int = 250
    intermediate_range: tuple[float, float] = (0.15, 0.85)
    max_intermediate_fraction: float = 0.25
    threshold: float = 0.5


_SOFT_MASK = SoftMaskParameters()


def read_mask_values(file: DatasetFile) -> tuple[np.ndarray, dict[int, str]]:
    """Return the mask, and a name for each positive value in it: its number or its colour.

    Negative values, which mark pixels to ignore, get no name. Raises ValueError for a photo.
    """
    mask = read_mask(file.path)
    values = np.unique(mask[mask > 0]).tolist()
    names = {value: str(value) for value in values}
    if file.suffix in PALETTE_SUFFIXES and mask.dtype == np.int32:
        pixels = photo.decode_image(file.path)
        if pixels.ndim == 3 and len(values) > _SOFT_MASK.max_colour_count:
            return _threshold_soft_mask(pixels[..., :3].max(axis=2))
        if pixels.ndim == 3:  # `read_mask` numbers the colours of each file separately
            colours = {value: _get_colour(pixels, mask, value) for value in values}
            names = {
                value: _format_colour(colour)
                for value, colour in colours.items()
                if colour != _VOC_BORDER_COLOUR
            }
    elif (
        mask.dtype == np.uint8
        and len(values) > _SOFT_MASK.max_grey_count
        and values[-1] >= _SOFT_MASK.min_peak_level
    ):
        return _threshold_soft_mask(mask)
    return mask, names


def read_colour_indices(
    file: DatasetFile, colour_indices: dict[Colour, int]
) -> tuple[np.ndarray, dict[int, int]] | None:
    """Return the mask, and the class index of each value in it according to ``colour_indices``.

    Returns None if the file stores class indices, and raises ValueError for an unlisted colour.
    """
    mask, pixels = read_mask(file.path), photo.decode_image(file.path)
    colours = {value: _get_colour(pixels, mask, value) for value in np.unique(mask).tolist()}
    unlisted = set(colours.values()) - {*colour_indices, BLACK, _VOC_BORDER_COLOUR}
    if unlisted and mask.dtype == np.int32:
        raise ValueError(f"the colour {_format_colour(min(unlisted))} is not in the class list")
    if unlisted:
        return None
    return mask, {
        value: colour_indices[colour]
        for value, colour in colours.items()
        if colour in colour_indices
    }


def _get_colour(pixels: np.ndarray, mask: np.ndarray, value: int) -> Colour:
    channels = pixels.reshape(mask.size, -1)[np.argmax(mask == value)].tolist()
    return tuple(channels[:3] if len(channels) >= 3 else channels[:1] * 3)


def _format_colour(colour: Colour) -> str:
    return "#" + "".join(f"{level:02x}" for level in colour)


def _threshold_soft_mask(levels: np.ndarray) -> tuple[np.ndarray, dict[int, str]]:
    normalized, (low, high) = levels / levels.max(), _SOFT_MASK.intermediate_range
    if np.mean((normalized > low) & (normalized < high)) > _SOFT_MASK.max_intermediate_fraction:
        raise ValueError("it is a continuous-tone image, not a mask")
    return normalized > _SOFT_MASK.threshold, {1: "1"}


def split_objects(label: str, mask: np.ndarray, instances: np.ndarray | None) -> list[Shape]:
    """Split a boolean mask by the ids in ``instances``, and the rest into connected components."""
    import cv2

    objects = []
    if instances is not None:
        instance_ids = np.unique(instances[mask & (instances > 0)]).tolist()
        _check_object_count(len(instance_ids))
        objects = [Shape.from_mask(label, mask & (instances == id_)) for id_ in instance_ids]
        mask = mask & (instances <= 0)
    mask = np.ascontiguousarray(mask).view(np.uint8)
    left, top, columns, rows = cv2.boundingRect(mask)  # most of a mask is empty
    if not rows:
        return objects
    cropped = np.ascontiguousarray(mask[top : top + rows, left : left + columns])
    count, components, stats, _ = cv2.connectedComponentsWithStats(cropped)
    _check_object_count(count - 1)
    for index, (x, y, width, height, _) in enumerate(stats[1:].tolist(), 1):
        patch = components[y : y + height, x : x + width] == index
        objects.append(Shape.from_mask(label, patch, origin=(left + x, top + y)))
    return objects


def _check_object_count(count: int) -> None:
    if count > MAX_FINDINGS:
        raise ValueError(f"it has {count:,} objects, but the limit is {MAX_FINDINGS:,}")
