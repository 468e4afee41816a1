"""One Gauss-Newton step on a pose, from any mix of image and depth measurements."""

import numpy as np
from numpy.typing import NDArray

from undersight.geometry.camera import Camera
from undersight.geometry.poses import Pose

_IDENTITY = np.eye(3)
_SKEW_BASIS = np.cross(_IDENTITY, _IDENTITY[:, None]).reshape(3, 9)  # v @ it = [v]×, flattened


class PoseOptimizer:
    """Normal equations of weighted, linearised constraints on a pose.

    Points and directions are (n, 3) in the camera frame; weights are inverse variances. The
    update rotates about the device's `centre`, which decouples rotation from translation. A
    stack of poses (k, 4, 4) takes stacked constraints.

    >>> step = PoseOptimizer(np.eye(4), centre=np.zeros(3))
    >>> z_axis = np.array([[0.0, 0, 1]])
    >>> step.add_plane_constraints(0 * z_axis, z_axis, np.array([2.0]), np.array([1e6]))
    >>> step.solve_pose(rotation_sigma=1, translation_sigma=100)[:3, 3].round(3).tolist()
    [0.0, 0.0, 2.0]
    """

    def __init__(self, pose: Pose, centre: NDArray) -> None:
        self.pose, self.pivot = pose, pose[..., :3, :3] @ centre + pose[..., :3, 3]
        self.information = np.zeros((*pose.shape[:-2], 6, 6))
        self.gradient = np.zeros((*pose.shape[:-2], 6, 1))

    def add_plane_constraints(
        self, points: NDArray, directions: NDArray, residuals: NDArray, weights: NDArray
    ) -> None:
        """Constrain `points` to move by `residuals` (mm) along unit `directions`, as in
        point-to-plane ICP.
        """
        jacobian = self._compute_jacobian(points, directions)
        weighted = jacobian * weights[..., None, :]
        self.information += weighted @ jacobian.mT
        self.gradient += weighted @ residuals[..., None]

    def add_line_constraints(
        self,
        camera: Camera,
        points: NDArray,
        normals: NDArray,
        residuals: NDArray,
        weights: NDArray,
    ) -> None:
        """Constrain undistorted projections to move by `residuals` (px) along `normals`."""
        x, y, z = points[..., 0], points[..., 1], points[..., 2]
        directions = np.empty(points.shape)
        directions[..., :2] = normals * camera.focal / z[..., None]
        directions[..., 2] = -(directions[..., 0] * x + directions[..., 1] * y) / z
        self.add_plane_constraints(points, directions, residuals, weights)

    def add_point_constraints(
        self, camera: Camera, points: NDArray, shifts: NDArray, weights: NDArray
    ) -> None:
        """Constrain one pose's undistorted projections to move by `shifts` (n, 2) in pixels."""
        normals = np.eye(2).repeat(len(points), axis=0)
        points, weights = np.concatenate([points, points]), np.concatenate([weights, weights])
        self.add_line_constraints(camera, points, normals, shifts.T.ravel(), weights)

    def solve_pose(self, rotation_sigma: float, translation_sigma: float) -> Pose:
        """Return the updated pose, damped by a zero-mean prior on the step (radians, mm)."""
        twist = np.linalg.solve(
            self._add_damping(rotation_sigma, translation_sigma), self.gradient
        )[..., 0]
        # The Cayley transform is an exact rotation that matches the twist to first order.
        half = twist[..., :3] / 2
        skew = (half @ _SKEW_BASIS).reshape(*half.shape[:-1], 3, 3)
        scale = 2 / (1 + np.vecdot(half, half))
        rotation = _IDENTITY + scale[..., None, None] * (skew + skew @ skew)
        pose = self.pose.copy()
        pose[..., :3, 3] -= self.pivot
        pose[..., :3, :] = rotation @ pose[..., :3, :]
        pose[..., :3, 3] += self.pivot + twist[..., 3:]
        return pose

    def estimate_sigma(self, points: NDArray, direction: NDArray) -> NDArray:
        """Return the posterior standard deviation (mm) of `points` along `direction`."""
        jacobian = self._compute_jacobian(points, direction)
        return np.sqrt(
            (jacobian * np.linalg.solve(self._add_damping(1, 1000), jacobian)).sum(axis=-2)
        )

    def _add_damping(self, rotation_sigma: float, translation_sigma: float) -> NDArray:
        return self.information + np.diag(
            [rotation_sigma**-2.0] * 3 + [translation_sigma**-2.0] * 3
        )

    def _compute_jacobian(self, points: NDArray, directions: NDArray) -> NDArray:
        x, y, z = (points[..., axis] - self.pivot[..., axis, None] for axis in range(3))
        a, b, c = (directions[..., axis] for axis in range(3))
        jacobian = np.empty((*x.shape[:-1], 6, x.shape[-1]))
        for index, row in enumerate((y * c - z * b, z * a - x * c, x * b - y * a, a, b, c)):
            jacobian[..., index, :] = row
        return jacobian


def compute_tukey_weights(residuals: NDArray, cutoff: float | NDArray) -> NDArray:
    """Return Tukey's biweight: 1 at zero residual, 0 at and beyond `cutoff`."""
    return np.maximum(1 - np.square(residuals / cutoff), 0) ** 2
