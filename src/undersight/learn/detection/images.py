"""Resize and standardise frames, identically in training and in inference."""

from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.errors import LimitError

SIDE_MULTIPLE = 32  # of a network's input sides
MAX_INPUT_PIXELS = 150_000_000
_RGB_MEAN = np.array([123.7, 116.3, 103.5], np.float32)  # ImageNet's
_RGB_SIGMA = 57.6
_MAX_Z_SCORE = 12.0  # clips hot pixels
MAX_OPENCV_CHANNELS = 4
_MIN_AMBIGUOUS_SCALE_RATIO = 1.5
_MAX_AREA_SCALE = 0.75  # stronger downscaling uses area averaging
_SAMPLED_ROWS = 256
_ISOLATION_MARGIN = 0.1  # of a box's shorter side


@dataclass(frozen=True)
class ImageScaling:
    """Two rules for an image's size in the network, which agree for the median training image.

    Attributes
    ----------
    factor : one rule scales every image by this.
    side : the other scales every image to this longer side.
    prefers_side : the second rule is the likelier.
    min_trained_side, max_trained_side : the longer sides in training, for which that rule holds.

    >>> ImageScaling(0.5, 320, prefers_side=False).compute_sizes((512, 640))
    [(256, 320)]
    >>> ImageScaling(0.5, 320, prefers_side=False).compute_sizes((2048, 2560))
    [(1024, 1280), (256, 320)]
    """

    factor: float
    side: int
    prefers_side: bool
    min_trained_side: int = 0
    max_trained_side: int = 0

    def compute_sizes(self, size: tuple[int, int]) -> list[tuple[int, int]]:
        """Return the (rows, columns) by the likelier rule and, if it differs much, the other."""
        factors = [self.factor, self.side / max(size)][:: -1 if self.prefers_side else 1]
        if factors[0] ** 2 * size[0] * size[1] > MAX_INPUT_PIXELS:
            raise LimitError(
                f"an image of {size[1]:,}×{size[0]:,} pixels, which this model enlarges "
                f"{factors[0]:.2g} times, exceeds the limit of {MAX_INPUT_PIXELS:,}; split it"
            )
        is_trained_size = self.min_trained_side <= max(size) <= self.max_trained_side
        is_ambiguous = not is_trained_size and max(factors) > _MIN_AMBIGUOUS_SCALE_RATIO * min(
            factors
        )
        is_within_limit = factors[1] ** 2 * size[0] * size[1] <= MAX_INPUT_PIXELS
        return [
            (_round_side(size[0] * factor), _round_side(size[1] * factor))
            for factor in factors[: 2 if is_ambiguous and is_within_limit else 1]
        ]


def _round_side(length: float) -> int:
    return max(1, round(length / SIDE_MULTIPLE)) * SIDE_MULTIPLE


def resize_frame(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize a (rows, columns, channels) frame to ``size``, (rows, columns)."""
    if frame.shape[2] > MAX_OPENCV_CHANNELS:
        return np.dstack(
            [
                resize_frame(frame[..., channel : channel + 1], size)
                for channel in range(frame.shape[2])
            ]
        )
    method = cv2.INTER_AREA if size[0] < _MAX_AREA_SCALE * len(frame) else cv2.INTER_LINEAR
    return cv2.resize(frame, size[::-1], interpolation=method).reshape(*size, -1)


def isolate_boxes(frame: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Fill everything outside the (n, 4) boxes, plus a margin, with the median background.

    >>> frame = np.uint8([[[5], [5], [5], [9], [7]]])
    >>> isolate_boxes(frame, np.array([[3, 0, 4, 1]])).ravel().tolist()
    [5, 5, 5, 9, 5]
    """
    is_object = np.zeros(frame.shape[:2], bool)
    for box in boxes:
        margin = _ISOLATION_MARGIN * min(box[2:] - box[:2]) * np.array([-1, -1, 1, 1])
        x0, y0, x1, y1 = np.maximum(box + margin, 0).round().astype(int)
        is_object[y0:y1, x0:x1] = True
    background_pixels = frame[::4, ::4][~is_object[::4, ::4]]
    background = (
        np.quantile(background_pixels, 0.5, axis=0, method="lower")
        if len(background_pixels)
        else frame[0, 0]
    )
    return np.where(is_object[..., None], frame, background)


def measure_channels(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each channel's median, standard deviation and pixel noise, robust to outliers."""
    sample = frame[:: 1 + len(frame) // _SAMPLED_ROWS]
    low, median, high = np.quantile(sample, [0.001, 0.5, 0.999], axis=(0, 1)).astype(np.float32)
    sample = np.clip(sample, low, high) - median
    return median, sample.std(axis=(0, 1)), np.abs(np.diff(sample, axis=1)).mean(axis=(0, 1))


def standardize_frame(frame: np.ndarray, min_contrast: float) -> np.ndarray:
    """Return float32 values of about -1 to 1: RGB by ImageNet's statistics, else by the frame's.

    So unit, offset and bit depth do not matter. The standard deviation is at least
    ``min_contrast`` times the noise, so that the noise of an empty frame is not amplified.

    >>> counts = np.random.default_rng(0).normal(30_000, 5, (32, 32, 1)).astype(np.float32)
    >>> celsius = counts / 100 - 273
    >>> np.allclose(standardize_frame(counts, 4), standardize_frame(celsius, 4), atol=1e-3)
    True
    """
    if frame.dtype == np.uint8:
        return (frame - _RGB_MEAN) * np.float32(1 / _RGB_SIGMA)
    median, sigma, noise = measure_channels(frame)
    sigma = np.maximum(sigma, min_contrast * noise)
    sigma = np.where(sigma > 0, sigma, frame.std(axis=(0, 1)) + np.float32(1e-12))
    return np.clip((frame - median) / sigma, -_MAX_Z_SCORE, _MAX_Z_SCORE)


def to_network_input(pixels: np.ndarray) -> np.ndarray:
    """Convert a standardised (rows, columns, channels) image to a batch of one."""
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])
