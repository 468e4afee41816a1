"""Pose prediction from sparse optical flow between consecutive frames."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.geometry import Pose, transform_points
from undersight.geometry.alignment import PoseOptimizer, compute_tukey_weights
from undersight.handheld.tracking.types import TrackingFrame

_TERMINATION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)


@dataclass(frozen=True)
class FlowParameters:
    """The flow is used only if this many of its vectors agree on one affine motion."""

    min_inlier_count: int = 6
    min_inlier_fraction: float = 0.3
    inlier_threshold_px: float = 3.0


_PARAMETERS = FlowParameters()


def compute_flow(
    previous: NDArray, current: NDArray, pixels: NDArray, window: int, levels: int
) -> tuple[NDArray, NDArray[np.bool_]]:
    """Track `pixels` (n, 2) between grey images (Lucas-Kanade); return positions and status."""
    positions, status, _ = cv2.calcOpticalFlowPyrLK(
        previous,
        current,
        pixels.astype(np.float32),
        None,
        winSize=(window, window),
        maxLevel=levels,
        criteria=_TERMINATION_CRITERIA,
    )
    return positions.astype(np.float64), status.ravel() > 0


def predict_pose(
    previous: TrackingFrame, frame: TrackingFrame, pose: Pose, points: NDArray
) -> Pose:
    """Propagate `pose` by the flow at the device's visible `points` (n, 3); set `frame.motion`."""
    camera, min_count = frame.camera, _PARAMETERS.min_inlier_count
    pixels = camera.project(transform_points(pose, points))
    in_image = frame.contains_pixels(pixels, 4)
    if in_image.sum() < min_count:
        return pose
    points, pixels = points[in_image], pixels[in_image]
    targets, is_tracked = compute_flow(
        previous.half_size_grey, frame.half_size_grey, pixels / 2 - 0.25, window=11, levels=3
    )
    points, targets, pixels = points[is_tracked], 2 * targets[is_tracked] + 0.5, pixels[is_tracked]
    if len(points) < min_count:
        return pose
    threshold = _PARAMETERS.inlier_threshold_px
    affine, mask = cv2.estimateAffine2D(
        pixels, targets, ransacReprojThreshold=threshold, maxIters=100
    )
    if affine is None or mask.sum() < max(min_count, _PARAMETERS.min_inlier_fraction * len(points)):
        return pose
    is_inlier = mask.ravel() > 0
    points, targets = points[is_inlier], targets[is_inlier]
    frame.motion = float(np.median(np.hypot(*(targets - pixels[is_inlier]).T)))
    centre = points.mean(axis=0)
    for cutoff in (np.inf, np.inf, threshold):
        camera_points = transform_points(pose, points)
        shifts = targets - camera.project(camera_points)
        weights = compute_tukey_weights(np.hypot(*shifts.T), cutoff)
        optimizer = PoseOptimizer(pose, centre)
        optimizer.add_point_constraints(camera, camera_points, shifts, weights)
        pose = optimizer.solve_pose(rotation_sigma=0.05, translation_sigma=30)
    return pose
