"""Detection of the colour bar in a false-colour image, which states the exact palette."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from undersight.io.recordings.palettes import (
    RGB_TO_LUMA_CHROMA,
    Palette,
    convert_to_uint8,
    find_palette,
    resample_colours,
)


@dataclass(frozen=True)
class ColourBarParameters:
    """Thresholds of the search. Colour differences are in 8-bit levels."""

    max_image_side: int = 1024  # pixels; a larger image is subsampled
    min_image_side: int = 48
    margin_fraction: float = 0.25  # of the width, on each side: where a vertical bar may be
    min_length_fraction: float = 0.25  # of the height
    max_width_fraction: float = 0.12
    max_lateral_difference: float = 10.0  # in luma, between the neighbours of a pixel of the bar
    max_axial_difference: float = 32.0  # in luma, between consecutive pixels of the bar
    min_edge_contrast: float = 20.0  # the median colour distance from the bar to its surroundings
    min_path_length: float = 200.0  # of the bar's colours
    max_flat_distance: float = 4.0  # an end that varies less is background
    min_edge_fraction: float = 0.75  # of that contrast, within max_edge_width
    max_edge_width: int = 3  # pixels
    min_level_distance: float = 12.0  # between colours of the bar that are a quarter of it apart
    max_candidates: int = 3  # per margin


_PARAMETERS = ColourBarParameters()


def find_palette_with_colour_bar(images: Sequence[np.ndarray]) -> Palette:
    """Return the palette of a colour bar that fits the scene, or else the best built-in one.

    The hot end is the top of a vertical bar and the right of a horizontal one.
    """
    image = convert_to_uint8(images[len(images) // 2])
    stride = -(-max(image.shape[:2]) // _PARAMETERS.max_image_side)
    image = image[::stride, ::stride]
    candidates = []
    if min(image.shape[:2]) >= _PARAMETERS.min_image_side:
        for colours, (left, top, right, bottom) in _find_vertical_bars(image):
            box = (left * stride, top * stride, right * stride, bottom * stride)
            candidates.append(Palette("colour bar", resample_colours(colours[::-1]), box))
        for colours, (top, left, bottom, right) in _find_vertical_bars(image.swapaxes(0, 1)):
            box = (left * stride, top * stride, right * stride, bottom * stride)
            candidates.append(Palette("colour bar", resample_colours(colours), box))
    return find_palette(images, candidates)


def _find_vertical_bars(image: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[int, ...]]]:
    """Yield the RGB colours, from top to bottom, and the (x0, y0, x1, y1) of each bar."""
    height, width = image.shape[:2]
    margin = int(_PARAMETERS.margin_fraction * width)
    for start in (width - margin, 0):
        strip = image[:, start : start + margin].astype(np.float32)
        components = strip @ RGB_TO_LUMA_CHROMA
        tops, bottoms = _find_longest_smooth_runs(components[..., 0])
        positions = np.linspace(tops, np.maximum(bottoms - 1, tops), 33).astype(int)
        path = components[positions, np.arange(margin)]
        scores = np.linalg.norm(np.diff(path, axis=0), axis=2).sum(axis=0)
        scores[bottoms - tops < _PARAMETERS.min_length_fraction * height] = 0
        for _ in range(_PARAMETERS.max_candidates):
            column = int(scores.argmax())
            if scores[column] < _PARAMETERS.min_path_length:
                break
            top, bottom = _trim_flat_ends(components[:, column], tops[column], bottoms[column])
            left, right = _find_bar_sides(components[top:bottom], column)
            scores[left:right] = 0
            is_narrow = 3 <= right - left <= _PARAMETERS.max_width_fraction * width
            if not is_narrow or bottom - top < _PARAMETERS.min_length_fraction * height:
                continue
            inset = (right - left) // 4  # chroma subsampling blurs the sides
            colours = np.median(strip[top:bottom, left + inset : right - inset], axis=1)
            has_edges = _has_sharp_sides(image[top:bottom], start + left, start + right)
            if has_edges and _is_invertible(colours):
                yield colours, (start + left, top, start + right, bottom)


def _find_longest_smooth_runs(luma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's longest run of laterally uniform, smoothly varying rows."""
    is_smooth = np.zeros(luma.shape, bool)
    is_smooth[:, 1:-1] = abs(luma[:, 2:] - luma[:, :-2]) < _PARAMETERS.max_lateral_difference
    is_smooth[1:] &= abs(np.diff(luma, axis=0)) < _PARAMETERS.max_axial_difference
    rows = np.arange(1, len(luma) + 1, dtype=np.int32)[:, None]
    lengths = rows - np.maximum.accumulate(np.where(is_smooth, 0, rows), axis=0)
    bottoms = lengths.argmax(axis=0) + 1
    return bottoms - lengths.max(axis=0), bottoms


def _trim_flat_ends(colours: np.ndarray, top: int, bottom: int) -> tuple[int, int]:
    """Remove background that continues the first or last colour of a bar without an edge."""
    run = colours[top:bottom]
    head, tail = (
        int(np.argmax(np.linalg.norm(part - part[0], axis=1) > _PARAMETERS.max_flat_distance))
        for part in (run, run[::-1])
    )
    return int(top + max(head - 3, 0)), int(bottom - max(tail - 3, 0))


def _find_bar_sides(components: np.ndarray, column: int) -> tuple[int, int]:
    """Return the range of columns around ``column`` that have its colours."""
    rows = components[:: max(1, len(components) // 32)]
    distances = np.median(np.linalg.norm(rows - rows[:, [column]], axis=2), axis=0)
    outside = np.flatnonzero(distances > _PARAMETERS.min_edge_contrast)
    left = int(outside[outside < column].max(initial=-1)) + 1
    return left, int(outside[outside > column].min(initial=len(distances)))


def _has_sharp_sides(rows: np.ndarray, left: int, right: int) -> bool:
    """Return whether each side of the columns is a step in colour, or the border of the image."""
    components = rows[:: max(1, len(rows) // 32)] @ RGB_TO_LUMA_CHROMA
    depth = min(_PARAMETERS.max_edge_width - 1, (right - left) // 2)
    for inside, outside in ((left + depth, left - 1), (right - 1 - depth, right)):
        if 0 <= outside < rows.shape[1]:
            step = np.linalg.norm(components[:, inside] - components[:, outside], axis=1)
            if np.median(step) < _PARAMETERS.min_edge_contrast * _PARAMETERS.min_edge_fraction:
                return False
    return True


def _is_invertible(colours: np.ndarray) -> bool:
    """Return whether no colour recurs. A profile through a scene returns to its background."""
    points = colours[np.linspace(0, len(colours) - 1, 33).astype(int)] @ RGB_TO_LUMA_CHROMA
    first, second = np.triu_indices(len(points), len(points) // 4)
    distances = np.linalg.norm(points[first] - points[second], axis=1)
    return bool(distances.min() > _PARAMETERS.min_level_distance)
