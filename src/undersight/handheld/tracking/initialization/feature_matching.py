"""SIFT matching between a reference image of a device and a frame."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.handheld.tracking.types import SearchBox

_REFERENCE_SIDE_PX = 480
_MAX_FEATURE_COUNT = 2000
_MAX_DISTANCE_RATIO = 0.8  # Lowe's ratio test
_MIN_CROP_SIDE_PX = 16


class SiftReference:
    """SIFT features (Lowe, 2004) in a `box` of a grey reference image.

    `unproject_pixels` maps the image's pixels to device points (n, 3), or NaN off the device.
    """

    def __init__(
        self, grey: NDArray, box: SearchBox, unproject_pixels: Callable[[NDArray], NDArray]
    ) -> None:
        pixels, descriptors = _extract_features(grey, box, _REFERENCE_SIDE_PX)
        points = unproject_pixels(pixels)
        on_device = np.isfinite(points[:, 0])
        self.points, self.descriptors = points[on_device], descriptors[on_device]

    def match_features(
        self, grey: NDArray, box: SearchBox, max_side: int
    ) -> tuple[NDArray, NDArray]:
        """Return matched device points (n, 3) and pixels (n, 2) in a `box` of `grey`."""
        if len(self.points) < 2:
            return np.empty((0, 3)), np.empty((0, 2))
        pixels, descriptors = _extract_features(grey, box, max_side)
        similarity = descriptors @ self.descriptors.T
        rows, best = np.arange(len(similarity)), similarity.argmax(axis=1)
        best_similarity = similarity[rows, best]
        similarity[rows, best] = 0
        is_distinct = 1 - best_similarity < _MAX_DISTANCE_RATIO**2 * (1 - similarity.max(axis=1))
        return self.points[best[is_distinct]], pixels[is_distinct]


def _extract_features(grey: NDArray, box: SearchBox, max_side: int) -> tuple[NDArray, NDArray]:
    """Return pixels (n, 2) and RootSIFT descriptors of `box`, downscaled to `max_side`."""
    left, top, right, bottom = (max(0, round(edge)) for edge in box)
    crop, empty = grey[top:bottom, left:right], (np.empty((0, 2)), np.empty((0, 128), np.float32))
    if min(crop.shape) < _MIN_CROP_SIDE_PX:
        return empty
    size = np.ceil(np.multiply(crop.shape[::-1], min(1, max_side / max(crop.shape)))).astype(int)
    downscaled = cv2.resize(crop, size.tolist(), interpolation=cv2.INTER_AREA)
    # SIFT's threshold is in grey levels, so a dim frame would have no features.
    low, high = np.percentile(downscaled[::4, ::4], (1, 99))
    downscaled = cv2.convertScaleAbs(downscaled, alpha=min(4, 230 / max(high, low + 1)))
    sift = cv2.SIFT.create(_MAX_FEATURE_COUNT, contrastThreshold=0.02)
    keypoints, descriptors = sift.detectAndCompute(downscaled, None)
    if not keypoints:
        return empty
    pixels = (np.array([keypoint.pt for keypoint in keypoints]) + 0.5) * crop.shape[
        ::-1
    ] / size - 0.5
    root_descriptors = np.sqrt(descriptors / (descriptors.sum(axis=1, keepdims=True) + 1e-6))
    return np.add(pixels, (left, top)), root_descriptors
