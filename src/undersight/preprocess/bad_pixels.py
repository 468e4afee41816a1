"""Pixels that do not measure: stuck, flickering, far off, or without a value."""

from typing import Any

import cv2
import numpy as np

from undersight.core.frames import Frames
from undersight.core.recording import to_frames
from undersight.core.statistics import MAD_TO_SIGMA

_SAMPLED_FRAME_COUNT = 10
_MIN_FILLED_FRACTION = 0.9  # of the finite pixels of the fullest frame
_MAX_CONSTANT_FRACTION = 0.4  # of a 9×9 window, for constant pixels in it to be dead
_RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


def sample_frames(frames: Frames) -> np.ndarray:
    """A few float32 frames that hold values, from first to last and closer together early on."""
    numbers = np.unique(np.round(np.linspace(0, 1, _SAMPLED_FRAME_COUNT) ** 2 * (len(frames) - 1)))
    sample = np.asarray(frames[numbers.astype(int)], np.float32)
    filled = np.isfinite(sample).mean(axis=(1, 2))
    return sample[filled >= _MIN_FILLED_FRACTION * filled.max()]


def estimate_noise_sigma(image: np.ndarray, step: int = 2) -> float:
    """The standard deviation of an image's noise, from pixels ``step`` apart.

    The mixed difference that it uses is blind to stripes and nearly so to smooth patterns.

    >>> round(estimate_noise_sigma(np.random.default_rng(0).normal(5, 2, (200, 200))))
    2
    """
    if min(image.shape) <= step:
        return 0.0
    row_stride = max(1, image.size // 20_000)
    vertical = image[step::row_stride] - image[:-step:row_stride]
    mixed = np.abs(vertical[:, step:] - vertical[:, :-step]).ravel()
    # Exact zeros come from areas that are masked or clipped, or from coarse quantisation.
    nonzero = mixed[mixed > 0]
    if not nonzero.size:
        return 0.0
    return float(np.partition(nonzero, nonzero.size // 2)[nonzero.size // 2]) / (2 / MAD_TO_SIGMA)


def find_dead_pixels(frames: Any) -> np.ndarray:
    """A (rows, columns) mask of the pixels of (frames, rows, columns) that do not measure.

    Such a pixel has no value, never changes while nearly all others do, or stands alone far
    outside the range of its eight neighbours in a third of the frames sampled.

    Parameters
    ----------
    frames : (frames, rows, columns).

    Returns
    -------
    The mask, true for dead pixels.

    >>> frames = np.random.default_rng(0).normal(20, 0.05, (30, 16, 16))
    >>> frames[:, 3, 4] += 5
    >>> np.argwhere(find_dead_pixels(frames)).tolist()
    [[3, 4]]
    """
    sample = sample_frames(to_frames(frames))
    is_missing = ~np.isfinite(sample).all(axis=0)
    sample[:, is_missing] = 0
    outlier_counts = np.zeros(is_missing.shape, np.uint8)
    for frame in sample if min(is_missing.shape) >= 3 else []:
        high, low = cv2.dilate(frame, _RING), cv2.erode(frame, _RING)
        margin = 2 * (high - low) + 3 * estimate_noise_sigma(frame)
        outlier_counts += (frame > high + margin) | (frame < low - margin)
    is_constant = (sample == sample[0]).all(axis=0) & ~is_missing
    # Only small constant patches are faults; a large one is a background without noise.
    is_in_large_patch = cv2.blur(is_constant.astype(np.float32), (9, 9)) > _MAX_CONSTANT_FRACTION
    return is_missing | (is_constant & ~is_in_large_patch) | (outlier_counts >= len(sample) / 3)


def fill_pixels(images: np.ndarray, holes: np.ndarray) -> None:
    """Give the ``holes`` of (images, rows, columns) their nearest pixels' values, in place."""
    if holes.any() and not holes.all():
        _, nearest = cv2.distanceTransformWithLabels(
            holes.astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        rows, columns = np.nonzero(~holes)  # OpenCV numbers them in this order, from 1
        donors = nearest[holes] - 1
        images[:, holes] = images[:, rows[donors], columns[donors]]
