"""Re-detection of a mesh by surface markings seen in an earlier frame."""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.geometry import Pose, make_pose, render, transform_points
from undersight.geometry.views import ViewSampler
from undersight.handheld.tracking.initialization.feature_matching import SiftReference
from undersight.handheld.tracking.types import TrackingFrame, sample_image

_MIN_INLIER_COUNT = 10


class Keyframe:
    """A frame with a known pose. Its features are extracted on first use."""

    def __init__(self, sampler: ViewSampler, frame: TrackingFrame, pose: Pose) -> None:
        self.sampler, self.camera, self.grey, self.pose = sampler, frame.camera, frame.grey, pose

    @cached_property
    def _reference(self) -> SiftReference:
        depth = render(self.sampler.vertices, self.sampler.faces, self.camera, self.pose)[0]
        # A descriptor on the silhouette is half background.
        depth *= cv2.erode((depth > 0).view(np.uint8), np.ones((7, 7), np.uint8))
        left, top, width, height = cv2.boundingRect((depth > 0).view(np.uint8))

        def unproject_pixels(pixels: NDArray) -> NDArray:
            z = sample_image(depth, pixels)[:, None]
            camera_points = self.camera.unproject(pixels) * np.where(z > 0, z, np.nan)
            return transform_points(np.linalg.inv(self.pose), camera_points)

        box = (left - 16, top - 16, left + width + 16, top + height + 16)
        return SiftReference(self.grey, box, unproject_pixels)

    def find_pose(self, frame: TrackingFrame) -> Pose | None:
        """Return the RANSAC pose from feature matches, or None."""
        if len(self._reference.points) < 2 * _MIN_INLIER_COUNT:
            return None
        rows, columns = frame.camera.shape
        points, pixels = self._reference.match_features(frame.grey, (0, 0, columns, rows), 640)
        if len(points) < _MIN_INLIER_COUNT:
            return None
        is_solved, rotation, translation, inliers = cv2.solvePnPRansac(
            points, pixels, frame.camera.matrix, None, reprojectionError=3, flags=cv2.SOLVEPNP_SQPNP
        )
        # A single label also matches on another device or at a flipped tilt; refinement checks.
        return (
            make_pose(rotation, translation)
            if is_solved and len(inliers) >= _MIN_INLIER_COUNT
            else None
        )
