"""A pinhole camera with OpenCV's lens model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from undersight.core.errors import InputError

_DISTORTION_LENGTHS = (4, 5, 8, 12, 14)


@dataclass(frozen=True, eq=False, init=False)
class Camera:
    """Intrinsics as OpenCV has them: x right, y down, z forward, pixel centres at whole numbers.

    `matrix` is 3×3, `distortion` holds OpenCV's coefficients (None for an ideal lens), and
    `shape` is the image's (rows, columns).

    >>> camera = Camera([[600, 0, 320], [0, 600, 240], [0, 0, 1]], None, (480, 640))
    >>> camera.project([[10, 0, 300]]).tolist()
    [[340.0, 240.0]]
    """

    matrix: NDArray[np.float64]
    distortion: NDArray[np.float64]
    shape: tuple[int, int]

    def __init__(
        self, matrix: ArrayLike, distortion: ArrayLike | None, shape: tuple[int, ...]
    ) -> None:
        matrix = np.array(matrix, np.float64)
        distortion = np.zeros(5) if distortion is None else np.array(distortion, float).ravel()
        if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or matrix.diagonal().min() <= 0:
            raise InputError(
                f"matrix: expected 3×3 with positive focal lengths, but got {matrix.tolist()}"
            )
        if len(distortion) not in _DISTORTION_LENGTHS or not np.isfinite(distortion).all():
            raise InputError(
                f"distortion: expected 4, 5, 8, 12 or 14 numbers, but got {distortion.tolist()}"
            )
        if len(shape) != 2 or min(shape) < 1:
            raise InputError(f"shape: expected (rows, columns), but got {shape}")
        object.__setattr__(self, "matrix", matrix)
        object.__setattr__(self, "distortion", distortion)
        object.__setattr__(self, "shape", (int(shape[0]), int(shape[1])))

    @property
    def focal(self) -> NDArray[np.float64]:
        """(fx, fy) in pixels."""
        return self.matrix.diagonal()[:2]

    @property
    def centre(self) -> NDArray[np.float64]:
        """The principal point (x, y) in pixels."""
        return self.matrix[:2, 2]

    @cached_property
    def is_distorted(self) -> bool:
        """Whether any distortion coefficient is non-zero."""
        return bool(self.distortion.any())

    def project(self, points: ArrayLike) -> NDArray[np.float64]:
        """Project points (..., 3) in the camera frame to pixels (..., 2) as (x, y)."""
        points = np.asarray(points, np.float64)
        if not self.is_distorted or not points.size:
            return points[..., :2] / points[..., 2:] * self.focal + self.centre
        import cv2

        zero_vector = np.zeros(3)
        pixels, _ = cv2.projectPoints(
            points.reshape(-1, 1, 3), zero_vector, zero_vector, self.matrix, self.distortion
        )
        return np.asarray(pixels, np.float64).reshape(*points.shape[:-1], 2)

    def unproject(self, pixels: ArrayLike) -> NDArray[np.float64]:
        """Back-project `pixels` (..., 2) to points (..., 3) on the plane z = 1."""
        pixels = np.asarray(pixels, np.float64)
        rays = np.ones((*pixels.shape[:-1], 3))
        if not self.is_distorted or not pixels.size:
            rays[..., :2] = (pixels - self.centre) / self.focal
            return rays
        import cv2

        # OpenCV's default of five iterations leaves pixels of error in a wide lens.
        criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-3)
        rays[..., :2] = cv2.undistortPoints(
            pixels.reshape(-1, 1, 2), self.matrix, self.distortion, criteria=criteria
        ).reshape(pixels.shape)
        return rays

    @cached_property
    def rays(self) -> NDArray[np.float32]:
        """`unproject` of every pixel: (rows, columns, 3)."""
        rows, columns = np.indices(self.shape)
        return self.unproject(np.stack([columns, rows], axis=-1)).astype(np.float32)

    def remove_distortion(self) -> "Camera":
        """Return the pinhole camera with the same matrix and no distortion."""
        return Camera(self.matrix, None, self.shape)

    def resize_to(self, shape: tuple[int, int]) -> "Camera":
        """Return the camera of the image resized to `shape` (rows, columns)."""
        scale = np.array([shape[1] / self.shape[1], shape[0] / self.shape[0]])
        matrix = self.matrix.copy()
        matrix[:2] *= scale[:, None]
        matrix[:2, 2] += (scale - 1) / 2
        return Camera(matrix, self.distortion, shape)
