"""Logs of small sensors, which store one flattened frame per line."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class RowFrameParameters:
    """Thresholds for telling flattened frames from the rows of one image."""

    max_leading_columns: int = 3  # an index and times
    min_certain_length: int = 4096  # no thermal image is this wide
    # The mean difference between pixels one frame row apart, over that for half a row apart. In
    # an image it is above 1; in a flattened frame, the former are vertical neighbours.
    max_lag_ratio: float = 0.6
    max_lag_ratio_mlx90640: float = 1.2  # its length is rare as an image width


class RowFrameLayout(NamedTuple):
    """The frame shape, and the number of index and time columns before the pixels."""

    shape: tuple[int, int]
    leading_columns: int


_PARAMETERS = RowFrameParameters()
_MLX90640_SHAPE = (24, 32)
_SENSOR_SHAPES = (
    (8, 8),
    (12, 16),
    _MLX90640_SHAPE,
    (32, 32),
    (60, 80),
    (62, 80),
    (64, 80),
    (120, 160),
    (192, 256),
    (240, 320),
    (288, 382),
    (288, 384),
    (480, 640),
    (512, 640),
)
_IMAGE_SHAPES = {(48, 64), (64, 64), (144, 192), (256, 192), (576, 768), (1024, 768), (768, 1024)}


def is_frame_length(length: int, frame_shape: tuple[int, int] | None) -> bool:
    """Return whether a line of ``length`` values could hold one frame."""
    return bool(_list_layouts(length, frame_shape))


def _list_layouts(length: int, frame_shape: tuple[int, int] | None) -> list[RowFrameLayout]:
    return [
        RowFrameLayout((height, width), length - height * width)
        for height, width in ([frame_shape] if frame_shape else _SENSOR_SHAPES)
        if 0 <= length - height * width <= _PARAMETERS.max_leading_columns and height > 1
    ]


def find_row_frame_layout(
    sample: np.ndarray, row_count: int, frame_shape: tuple[int, int] | None
) -> RowFrameLayout | None:
    """Return the layout if each line is one frame, else None.

    Parameters
    ----------
    sample : the first lines, as numbers.
    row_count : the number of lines in the block.
    frame_shape : the stated (rows, columns), or None to try those of common sensors.
    """
    length = sample.shape[1]
    if frame_shape is None and (row_count, length) in _IMAGE_SHAPES:
        return None
    for layout in _list_layouts(length, frame_shape):
        if frame_shape or _is_flattened(sample[:, layout.leading_columns :], layout.shape):
            return layout
    return None


def _is_flattened(sample: np.ndarray, shape: tuple[int, int]) -> bool:
    if sample.shape[1] >= _PARAMETERS.min_certain_length:
        return True
    profile = np.nan_to_num(sample, posinf=0, neginf=0).mean(axis=0, dtype=np.float64)
    row_lag, half_lag = (
        abs(profile[lag:] - profile[:-lag]).mean() for lag in (shape[1], shape[1] // 2)
    )
    if shape == _MLX90640_SHAPE:
        return bool(row_lag <= _PARAMETERS.max_lag_ratio_mlx90640 * half_lag)
    return bool(row_lag < _PARAMETERS.max_lag_ratio * half_lag)
