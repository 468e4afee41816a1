"""Projection of point images through a distorting lens, by a lookup table."""

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.geometry import Camera, Pose

INVALID_PIXEL = -1e4
_NEAR_PLANE_MM = 1


class Projector:
    """A fast `Camera.project` for tens of thousands of points.

    Points outside the field of view never fold back into the image, as they can with the
    polynomial.

    >>> camera = Camera([[100, 0, 50], [0, 100, 50], [0, 0, 1]], [-0.2, 0, 0, 0], (101, 101))
    >>> points = np.float32([[[20, 0, 100], [224, 0, 100]]])
    >>> Projector(camera).project(points, np.eye(4))[0][0, :, 0].round().tolist()
    [70.0, -10000.0]
    """

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        rows, columns = camera.shape
        border_pixels = np.mgrid[0 : columns - 1 : 3j, 0 : rows - 1 : 3j].reshape(2, -1).T
        border = camera.unproject(border_pixels)[:, :2] * camera.focal
        max_extent = 2 * max(camera.shape)
        low, high = np.clip(
            [border.min(axis=0) - 2, border.max(axis=0) + 3], -max_extent, max_extent
        )
        self._pinhole_matrix = np.vstack(
            [np.column_stack([np.diag(camera.focal), -low]), [0, 0, 1]]
        )
        size = (high - low).astype(int).tolist()
        self._table = cv2.initUndistortRectifyMap(
            camera.matrix, camera.distortion, np.eye(3), self._pinhole_matrix, size, cv2.CV_32FC2
        )[0]

    def project(self, points: NDArray[np.float32], pose: Pose) -> tuple[NDArray, NDArray]:
        """Return pixels (a, b, 2) and depths (a, b) of `points` (a, b, 3) under `pose`."""
        x, y, z = cv2.split(cv2.transform(points, self._pinhole_matrix @ pose[:3]))
        positive_z = np.maximum(z, np.float32(1e-3))
        outside = (INVALID_PIXEL, INVALID_PIXEL)
        pixels = cv2.remap(
            self._table, x / positive_z, y / positive_z, cv2.INTER_LINEAR, borderValue=outside
        )
        pixels[z <= _NEAR_PLANE_MM] = INVALID_PIXEL
        return pixels, z


def remap_image(image: NDArray, pixels: NDArray, smooth: bool = False) -> NDArray:
    """Sample `image` at `pixels` (a, b, 2): nearest with 0 outside, or bilinear if `smooth`."""
    interpolation = cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST
    border = cv2.BORDER_REPLICATE if smooth else cv2.BORDER_CONSTANT
    return cv2.remap(image, pixels, None, interpolation, borderMode=border)


def downscale_camera(camera: Camera, max_side: int) -> Camera:
    """Return the camera of the image downscaled to at most `max_side` pixels per side."""
    scale = min(1, max_side / max(camera.shape))
    rows, columns = (max(1, round(length * scale)) for length in camera.shape)
    return camera.resize_to((rows, columns))
