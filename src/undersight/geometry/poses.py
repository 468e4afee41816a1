"""Rigid poses as 4×4 arrays, in mm."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from undersight.core.errors import InputError

_MAX_SCALE_ERROR = 0.02  # of the rotation's singular values; allows for rounded input

Pose = NDArray[np.float64]


def make_pose(rotation: ArrayLike, translation: ArrayLike) -> Pose:
    """Build a pose.

    Parameters
    ----------
    rotation : a 3×3 matrix, or a rotation vector in radians.
    translation : (x, y, z) in mm.

    Returns
    -------
    The 4×4 homogeneous transform.

    Examples
    --------
    >>> transform_points(make_pose([0, 0, np.pi / 2], [0, 0, 5]), [1, 0, 0]).round(6).tolist()
    [0.0, 1.0, 5.0]
    """
    import cv2

    rotation = np.asarray(rotation, np.float64)
    pose = np.eye(4)
    pose[:3, :3] = rotation if rotation.shape == (3, 3) else cv2.Rodrigues(rotation.ravel())[0]
    pose[:3, 3] = np.ravel(translation)
    return pose


def validate_pose(pose: ArrayLike) -> Pose:
    """Return `pose` with its rotation re-orthonormalised.

    Raises
    ------
    InputError : if `pose` is not a finite 4×4 rigid transform.
    """
    pose = np.array(pose, np.float64)
    if pose.shape == (4, 4) and np.isfinite(pose).all() and np.allclose(pose[3], [0, 0, 0, 1]):
        left, scales, right = np.linalg.svd(pose[:3, :3])
        if np.allclose(scales, 1, atol=_MAX_SCALE_ERROR) and np.linalg.det(pose[:3, :3]) > 0:
            return make_pose(left @ right, pose[:3, 3])
    raise InputError(
        "pose: expected a 4×4 rotation and translation in mm whose last row is 0 0 0 1, "
        f"but got {pose.round(3).tolist()}"
    )


def transform_points(pose: NDArray, points: ArrayLike) -> NDArray[np.float64]:
    """Apply a pose to points (..., 3), or a stack of k poses to give (k, n, 3)."""
    translation = pose[:3, 3] if pose.ndim == 2 else pose[:, None, :3, 3]
    return np.asarray(points) @ pose[..., :3, :3].mT + translation


def compute_pose_error(
    estimate: Pose, reference: Pose, centre: ArrayLike = (0, 0, 0)
) -> tuple[float, float]:
    """Compare two poses.

    Parameters
    ----------
    estimate, reference : 4×4 poses.
    centre : the point, in device coordinates, at which the translation error is measured.

    Returns
    -------
    The translation error in mm and the rotation error in degrees.

    Examples
    --------
    >>> np.round(compute_pose_error(make_pose([0, 0, np.pi / 2], [3, 4, 0]), np.eye(4)), 6).tolist()
    [5.0, 90.0]
    """
    distance = np.linalg.norm(
        transform_points(estimate, centre) - transform_points(reference, centre)
    )
    cosine = ((estimate[:3, :3] * reference[:3, :3]).sum() - 1) / 2
    return float(distance), float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))
