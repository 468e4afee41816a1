"""Inputs and outputs shared by the mesh tracker and the planar tracker."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.core.errors import InputError
from undersight.geometry import Camera, Pose

MAX_WORKING_SIDE_PX = 1000  # larger frames are downscaled by an integer factor

SearchBox = tuple[float, float, float, float]  # x0, y0, x1, y1 in pixels


@dataclass(frozen=True, eq=False)
class Track:
    """The tracker's output for one frame.

    Attributes
    ----------
    pose : the transform from device to colour camera in mm, or None if the device is lost.
    confidence : the fraction of the expected image measurements that support the pose.
    covered : the names of a flat board's components that appear to be occluded.
    """

    pose: Pose | None
    confidence: float = 0.0
    covered: tuple[str, ...] = ()

    @property
    def lost(self) -> bool:
        """Whether the frame has no pose."""
        return self.pose is None


LOST = Track(None)


@dataclass(eq=False)
class TrackingFrame:
    """An undistorted image, with optional depth in mm (0 where unknown).

    `motion` is the device's displacement in pixels since the previous frame. Depth may be
    misaligned by that much, since few cameras expose depth and colour simultaneously.
    """

    camera: Camera
    rgb: NDArray[np.uint8]
    depth: NDArray[np.float32] | None
    motion: float = 0.0

    @cached_property
    def grey(self) -> NDArray:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    @cached_property
    def half_size_grey(self) -> NDArray:
        return cv2.resize(self.grey, None, fx=0.5, fy=0.5)

    def contains_pixels(self, pixels: NDArray, margin: float = 0) -> NDArray[np.bool_]:
        """Return which of `pixels` (..., 2) lie at least `margin` inside the image."""
        (rows, columns), x, y = self.camera.shape, pixels[..., 0], pixels[..., 1]
        right, bottom = columns - 1 - margin, rows - 1 - margin
        return (x >= margin) & (y >= margin) & (x <= right) & (y <= bottom)

    def sample_depth(self, pixels: NDArray) -> NDArray:
        """Return the nearest depth sample to each of `pixels` (..., 2), or 0."""
        if self.depth is None:
            return np.zeros(pixels.shape[:-1])
        return sample_image(self.depth, pixels)

    def estimate_depth_sigma(self, distance: NDArray) -> NDArray:
        """Return a consumer depth camera's noise at `distance`, both in mm."""
        return 1 + distance * np.hypot(0.004, 0.5 * self.motion / self.camera.focal[0])


def sample_image(
    image: NDArray, pixels: NDArray, interpolation: int = cv2.INTER_NEAREST
) -> NDArray:
    """Return the values of `image` at `pixels` (..., 2), and 0 outside it."""
    shape = (*pixels.shape[:-1], *image.shape[2:])
    if not pixels.size:
        return np.zeros(shape, image.dtype)
    # `remap` takes fewer than 32,767 rows and columns, so the leading axis becomes the rows.
    positions = pixels.astype(np.float32, copy=False).reshape(len(pixels), -1, 2)
    return cv2.remap(image, positions, None, interpolation).reshape(shape)


class FramePreprocessor:
    """Validates, downscales and undistorts the images of one camera."""

    def __init__(self, camera: Camera) -> None:
        self.shape = rows, columns = camera.shape
        factor = -(-max(camera.shape) // MAX_WORKING_SIDE_PX)
        downscaled = camera.resize_to((max(rows // factor, 1), max(columns // factor, 1)))
        self.camera, self.maps = downscaled.remove_distortion(), None
        if camera.is_distorted:
            matrix, size = downscaled.matrix, downscaled.shape[::-1]
            self.maps = cv2.initUndistortRectifyMap(
                matrix, camera.distortion, np.eye(3), matrix, size, cv2.CV_32FC1
            )

    def prepare_frame(self, rgb: NDArray, depth_mm: NDArray | None) -> TrackingFrame:
        """Return the frame; raise InputError if a shape differs from the camera's."""
        rgb = np.asarray(rgb)
        if rgb.dtype != np.uint8 or rgb.shape != (*self.shape, 3):
            raise InputError(
                f"rgb: expected uint8 of the calibrated shape {(*self.shape, 3)}, "
                f"but got {rgb.dtype} of {rgb.shape}"
            )
        rgb = self._undistort_image(rgb, cv2.INTER_AREA, cv2.INTER_LINEAR)
        if depth_mm is None:
            return TrackingFrame(self.camera, rgb, None)
        if np.shape(depth_mm) != self.shape:
            raise InputError(
                f"depth_mm: expected {self.shape}, registered to the colour image, "
                f"but got {np.shape(depth_mm)}"
            )
        depth = np.asarray(depth_mm, np.float32)
        if np.asarray(depth_mm).dtype.kind != "u":
            depth = np.where((depth > 0) & (depth < np.inf), depth, np.float32(0))
        depth = self._undistort_image(depth, cv2.INTER_NEAREST_EXACT, cv2.INTER_NEAREST)
        return TrackingFrame(self.camera, rgb, depth if depth.max() > 0 else None)

    def _undistort_image(self, image: NDArray, resize_method: int, remap_method: int) -> NDArray:
        if self.camera.shape != self.shape:
            image = cv2.resize(image, self.camera.shape[::-1], interpolation=resize_method)
        if self.maps is not None:
            image = cv2.remap(image, *self.maps, remap_method, borderMode=cv2.BORDER_REPLICATE)
        return np.ascontiguousarray(image)
