"""Rotational symmetries of a mesh, and the components that they permute."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from undersight.geometry import Pose, compute_pose_error, make_pose, transform_points
from undersight.geometry.views import MeshView
from undersight.handheld.device.model import Device

_MIN_SURFACE_OVERLAP = 0.985  # the fraction of the surface that must map onto the surface
_MIN_COMPONENT_OVERLAP = 0.6  # samples near a component's border map onto its neighbours


class MeshSymmetry:
    """Symmetries of the visible surface, from a stack of `views` all around the device."""

    def __init__(self, device: Device, views: MeshView) -> None:
        from scipy.spatial import KDTree

        self.device = device
        self.points, self.normals = (
            views.surface.reshape(-1, 3),
            views.surface_normals.reshape(-1, 3),
        )
        self.labels = device.face_components[views.faces.ravel()] + 1
        self.tree = KDTree(self.points)

    def is_symmetry(self, motion: Pose, tolerance_radii: float = 0.02) -> bool:
        """Return whether `motion` maps the surface onto itself, within `tolerance_radii`."""
        transformed = transform_points(motion, self.points[::19])
        distances, nearest = self.tree.query(
            transformed, k=4, distance_upper_bound=0.1 * self.device.radius
        )
        nearest = np.minimum(nearest, len(self.points) - 1)
        plane_distances = np.abs(
            ((transformed[:, None] - self.points[nearest]) * self.normals[nearest]).sum(axis=2)
        )
        is_matched = (
            np.isfinite(distances) & (plane_distances < tolerance_radii * self.device.radius)
        ).any(axis=1)
        return bool(is_matched.mean() >= _MIN_SURFACE_OVERLAP)

    def list_displaced_components(self, motion: Pose) -> list[str]:
        """List the components that `motion` does not map onto themselves."""
        _, nearest = self.tree.query(transform_points(motion, self.points))
        names = self.device.component_names
        overlap = np.bincount(self.labels, self.labels[nearest] == self.labels, len(names) + 1)
        is_displaced = overlap < _MIN_COMPONENT_OVERLAP * np.bincount(
            self.labels, minlength=len(names) + 1
        )
        return [names[index] for index in np.flatnonzero(is_displaced[1:])]

    @cached_property
    def rotations(self) -> list[Pose]:
        """The symmetry rotations about the coordinate axes and the principal axes."""
        centroid, axes = _compute_principal_axes(self.device.vertices[self.device.faces])
        candidates = []
        for pivot, axis in [
            *((centroid, a) for a in axes),
            *((self.device.centre, a) for a in np.eye(3)),
        ]:
            for fold in (2, 3, 4, 5):
                rotation = make_pose(axis * 2 * np.pi / fold, [0, 0, 0])
                rotation[:3, 3] = pivot - rotation[:3, :3] @ pivot
                candidates.append(rotation)
        return [rotation for rotation in candidates if self.is_symmetry(rotation)]

    def align_pose(self, pose: Pose, reference: Pose) -> Pose:
        """Return the symmetric equivalent of `pose` with the least rotation from `reference`."""
        while True:
            others = [
                pose @ motion
                for rotation in self.rotations
                for motion in (rotation, np.linalg.inv(rotation))
            ]
            best = min(
                others, key=lambda other: compute_pose_error(other, reference)[1], default=pose
            )
            if compute_pose_error(best, reference)[1] > compute_pose_error(pose, reference)[1] - 1:
                return pose
            pose = best

    @cached_property
    def ambiguous_components(self) -> list[str]:
        """The components that cannot be located by shape alone."""
        return list(
            dict.fromkeys(
                name
                for rotation in self.rotations
                for name in self.list_displaced_components(rotation)
            )
        )


def _compute_principal_axes(corners: NDArray) -> tuple[NDArray, NDArray]:
    """Return the centroid and the principal axes, as rows, of triangles (m, 3, 3)."""
    a, b, c = corners.swapaxes(0, 1)
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) + 1e-12
    # Edge midpoints integrate second moments exactly.
    points, weights = np.concatenate([a + b, b + c, c + a]) / 2, np.tile(areas, 3)
    moments = np.cov(points.T, aweights=weights)
    return np.average(points, axis=0, weights=weights), np.linalg.eigh(moments)[1].T
