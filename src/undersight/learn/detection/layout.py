"""Choose the resolution, the crop and the anchors from the sizes of the labelled objects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undersight.learn.detection.images import SIDE_MULTIPLE, ImageScaling
from undersight.learn.detection.recipes import Recipe


@dataclass(frozen=True)
class LayoutParameters:
    """Parameters of the automatic layout. Sizes are in the network's pixels.

    Attributes
    ----------
    default_side, max_crop_side : of an image or a crop, where the objects allow it.
    min_object_size : the size that the smaller objects should keep.
    fine_object_size : smaller objects need the pyramid level of stride 4.
    max_scale_factor : the most that an image is enlarged.
    min_fixed_scale_factor : images reduced further are treated as photos of arbitrary resolution.
    max_relative_spread : object sizes count as a fraction of the frame if their spread in those
        units is below this fraction of their spread in pixels.
    batch_pixel_count : the target size of a batch.
    box_margin, max_aspect_ratio : see `pad_boxes`.
    """

    default_side: int = 256
    max_crop_side: int = 640
    min_object_size: int = 20
    fine_object_size: int = 16
    max_scale_factor: float = 2.0
    min_fixed_scale_factor: float = 0.4
    max_relative_spread: float = 0.8
    batch_pixel_count: int = 8 * 192**2
    box_margin: float = 1.15
    max_aspect_ratio: float = 3


_PARAMETERS = LayoutParameters()


@dataclass(frozen=True)
class NetworkLayout:
    """The sizes that a network works with, in its own pixels.

    Attributes
    ----------
    crop_size : the (rows, columns) of a training image.
    levels : the pyramid levels. Level n has a stride of 2**n.
    anchors : (width, height) in strides.
    object_size : the median square root of a box's area.
    tile_overlap : a side that few objects exceed.
    pads_boxes : the network learns the boxes from `pad_boxes`.
    """

    crop_size: tuple[int, int]
    batch_size: int
    levels: range
    anchors: list[tuple[float, float]]
    object_size: float
    tile_overlap: int
    pads_boxes: bool = False


def pad_boxes(boxes: np.ndarray) -> np.ndarray:
    """Add a margin to (..., 4) boxes, and limit their aspect ratio to 3.

    The tight box of a crack is a few pixels wide: no proposal would match it, and a small error
    would truncate its mask. A detection's final box comes from its mask, so it is tight again.

    >>> pad_boxes(np.array([0.0, 10.0, 60.0, 12.0])).tolist()
    [-4.5, -0.5, 64.5, 22.5]
    """
    centres, sides = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
    min_sides = sides.max(axis=-1, keepdims=True) / _PARAMETERS.max_aspect_ratio
    half_sides = _PARAMETERS.box_margin / 2 * np.maximum(sides, min_sides)
    return np.concatenate([centres - half_sides, centres + half_sides], axis=-1)


def choose_scaling(
    image_sizes: Sequence[tuple[int, int]],
    boxes: Sequence[np.ndarray],
    size: int | None,
    detail: int = 0,
) -> ImageScaling:
    """Return the lowest resolution that preserves the small objects, given (n, 4) boxes per image.

    >>> scaling = choose_scaling([(3000, 4000)], [np.array([[0, 0, 400, 1200]])], None)
    >>> scaling.factor, scaling.side, scaling.prefers_side
    (0.064, 256, True)
    """
    long_sides = np.max(image_sizes, axis=1).astype(float)
    median_side = float(np.median(long_sides))
    side_range = int(long_sides.min()), int(long_sides.max())
    if size is not None:
        return ImageScaling(size / median_side, size, True, *side_range)
    box_sides = _get_box_sides(boxes)
    frame_sides = np.repeat(long_sides, [len(image_boxes) for image_boxes in boxes])
    log_sizes = np.log(box_sides).mean(axis=1)
    relative_spread = np.std(log_sizes - np.log(frame_sides))
    prefers_side = bool(relative_spread < _PARAMETERS.max_relative_spread * np.std(log_sizes))
    if prefers_side:
        box_sides = box_sides * (median_side / frame_sides)[:, None]
    small_size = np.quantile(np.sqrt(box_sides.prod(axis=1)), 0.1)
    factor = min(1.0, max(_PARAMETERS.default_side / median_side, detail / small_size))
    factor = max(factor, _PARAMETERS.min_object_size / small_size)
    crop_limit = _PARAMETERS.max_crop_side / np.quantile(box_sides.max(axis=1), 0.9)
    factor = float(min(factor, _PARAMETERS.max_scale_factor, crop_limit))
    prefers_side = prefers_side or factor < _PARAMETERS.min_fixed_scale_factor
    return ImageScaling(factor, round(factor * median_side), prefers_side, *side_range)


def choose_layout(
    recipe: Recipe, image_sizes: Sequence[tuple[int, int]], boxes: Sequence[np.ndarray]
) -> NetworkLayout:
    """Return the layout for images and boxes that are already at the network's resolution."""
    sides = _get_box_sides(list(map(pad_boxes, boxes)) if recipe.fine_masks else boxes)
    small, median, large = np.quantile(np.sqrt(sides.prod(axis=1)), [0.05, 0.5, 0.98]).tolist()
    if recipe.size is None or recipe.ratios is None:
        required_side = 1.3 * np.quantile(sides.max(axis=1), 0.95)
        max_side = np.clip(required_side, _PARAMETERS.default_side, _PARAMETERS.max_crop_side)
        lengths = np.minimum(np.quantile(image_sizes, 0.6, axis=0), max_side)
    else:  # the presets train on whole images, padded to a square
        lengths = np.array([recipe.size] * 2)
    rows, columns = (
        max(2, round(length / SIDE_MULTIPLE)) * SIDE_MULTIPLE for length in lengths.tolist()
    )

    is_two_stage = recipe.network == "mask-rcnn"
    if recipe.ratios is not None:
        levels, base_size = (range(2, 7), 8.0) if is_two_stage else (range(3, 8), 4.0)
        ratios = list(recipe.ratios)
    else:
        first_level = 2 if is_two_stage or small < _PARAMETERS.fine_object_size else 3
        base_size = float(np.clip(small / 2**first_level, 2, 6))
        last_level = int(np.clip(math.ceil(math.log2(large / base_size / 1.5)), 5, 7))
        levels = range(first_level, last_level + 1)
        low, middle, high = np.quantile(sides[:, 0] / sides[:, 1], [0.1, 0.5, 0.9]).tolist()
        ratios = [min(low, middle / 1.5), middle, max(high, middle * 1.5)]
    sizes = [base_size] if is_two_stage else [base_size * 2 ** (step / 3) for step in range(3)]
    return NetworkLayout(
        crop_size=(rows, columns),
        batch_size=recipe.batch
        or int(np.clip(_PARAMETERS.batch_pixel_count // (rows * columns), 4, 8)),
        levels=levels,
        anchors=[(size * ratio**0.5, size / ratio**0.5) for size in sizes for ratio in ratios],
        object_size=median,
        tile_overlap=max(2, math.ceil(1.2 * np.quantile(sides, 0.99) / SIDE_MULTIPLE))
        * SIDE_MULTIPLE,
        pads_boxes=recipe.fine_masks,
    )


def _get_box_sides(boxes: Sequence[np.ndarray]) -> np.ndarray:
    all_boxes = np.concatenate(boxes)
    return np.maximum(all_boxes[:, 2:] - all_boxes[:, :2], 1.0)
