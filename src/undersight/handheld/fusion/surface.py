"""The device's surface for fusion: a decimated mesh, and 2D atlases of it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.geometry import Camera, Pose, make_pose, render
from undersight.geometry.views import ViewSampler, get_camera_position, normalize_vectors
from undersight.handheld.device.model import Device
from undersight.handheld.fusion.projection import Projector, remap_image

MIN_VIEW_COSINE = np.cos(np.radians(70))  # at a steeper angle, reflection dominates emission
_ORTHOGRAPHIC_DISTANCE_RADII = 300  # at which a perspective view is practically orthographic
_VIEW_GAP_CELLS = 2


@dataclass(frozen=True, eq=False)
class SurfaceAtlas:
    """A grid of surface points, `pitch` mm apart, that depends on the device alone.

    `points` and `normals` are (rows, columns, 3). `labels` holds each cell's component index or
    -1. Cells off the device have a zero normal.
    """

    points: NDArray[np.float32]
    normals: NDArray[np.float32]
    labels: NDArray[np.int32]
    pitch: float

    def project_cells(
        self, projector: Projector, pose: Pose, depth: NDArray, blur_px: int = 0
    ) -> tuple[NDArray, NDArray]:
        """Return each cell's pixel and visibility. `depth` is 0 on the background.

        A cell within `blur_px` of a nearer surface counts as occluded, since optical blur mixes
        them.
        """
        pixels, z = projector.project(self.points, pose)
        view_rays = self.points - get_camera_position(pose).astype(np.float32)
        cosine = -np.einsum("...i,...i", self.normals, normalize_vectors(view_rays))
        rendered_depth = remap_image(depth, pixels)
        if blur_px:
            kernel = np.ones((2 * blur_px + 1,) * 2, np.uint8)
            nearest = remap_image(cv2.erode(np.where(depth > 0, depth, np.inf), kernel), pixels)
            slope = np.sqrt(np.maximum(1 / np.maximum(cosine, 0.1) ** 2 - 1, 0))
            rendered_depth = np.minimum(
                rendered_depth, nearest * (1 + 1.5 * blur_px * slope / projector.camera.focal[0])
            )
        return pixels, (cosine > MIN_VIEW_COSINE) & is_unoccluded(
            projector.camera, z, rendered_depth
        )


def is_unoccluded(camera: Camera, z: NDArray, rendered_depth: NDArray) -> NDArray[np.bool_]:
    """Return whether points at depth `z` lie on the surface rendered at their pixels."""
    return (rendered_depth > 0) & (z * np.float32(1 - 2.5 / camera.focal[0]) < rendered_depth)


class DeviceSurface:
    """A device's mesh. The components of a flat board are extruded to their `heights`."""

    def __init__(self, device: Device) -> None:
        self.device, self.is_flat = device, device.photo is not None
        self._base_mesh = base_mesh = ViewSampler(
            device.vertices, device.faces, 3000 if self.is_flat else 8000
        )
        self._base_labels = device.face_components[base_mesh.source_faces]
        self._flat_atlases: dict[int, SurfaceAtlas] = {}
        self._raised_atlases: dict[int, SurfaceAtlas] = {}
        self.heights = np.zeros(len(device.component_names))
        self._set_mesh(base_mesh.vertices, base_mesh.faces, self._base_labels)
        a, b, c = base_mesh.vertices[base_mesh.faces].swapaxes(0, 1)
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
        areas = np.bincount(self._base_labels + 1, areas, len(self.heights) + 1)[1:]
        # A convex solid's mean projected area is a quarter of its surface area (Cauchy).
        self.mean_projected_areas = np.maximum(areas / (1 if self.is_flat else 4), 1e-9)

    def _set_mesh(self, vertices: NDArray, faces: NDArray, labels: NDArray) -> None:
        self.vertices, self.faces = vertices, faces
        a, b, c = vertices[faces].swapaxes(0, 1)
        self._normals, self._centroids = normalize_vectors(np.cross(b - a, c - a)), (a + b + c) / 3
        self._labels = np.append(labels, -1).astype(np.int16)  # index -1 is the background

    def set_heights(self, heights: NDArray) -> None:
        """Extrude each component of a flat board to its height in mm."""
        if np.array_equal(heights, self.heights):
            return
        self.heights, self._raised_atlases = heights.copy(), {}
        face_heights = np.append(heights, 0)[self._base_labels]
        footprints = self._base_mesh.vertices[self._base_mesh.faces]
        tops = footprints - face_heights[:, None, None] * [0, 0, 1]
        low, high = footprints[face_heights > 0], tops[face_heights > 0]
        next_low, next_high = np.roll(low, 1, axis=1), np.roll(high, 1, axis=1)
        walls = np.stack([low, next_low, high, high, next_low, next_high], axis=2).reshape(-1, 3)
        vertices = np.concatenate([tops.reshape(-1, 3), walls])
        labels = np.append(self._base_labels, np.full(len(walls) // 3, -1))
        self._set_mesh(vertices, np.arange(len(vertices)).reshape(-1, 3), labels)

    def render_labels(self, camera: Camera, pose: Pose) -> tuple[NDArray, NDArray, NDArray]:
        """Return per-pixel depth or 0, component or -1, and a mask of usable view angles."""
        depth, face = render(self.vertices, self.faces, camera, pose)
        cosines = np.einsum(
            "ij,ij->i",
            self._normals,
            normalize_vectors(self._centroids - get_camera_position(pose)),
        )
        return (
            depth,
            self._labels.take(face),
            np.append(abs(cosines) > MIN_VIEW_COSINE, False).take(face),
        )

    def get_atlas(self, cell_count: int) -> SurfaceAtlas:
        """Return a board's front in about `cell_count` cells, or six sides in thrice that."""
        if cell_count not in self._flat_atlases:
            self._flat_atlases[cell_count] = self._build_atlas(cell_count)
        if cell_count not in self._raised_atlases:
            atlas = self._flat_atlases[cell_count]
            points = atlas.points.copy()
            points[..., 2] -= np.append(self.heights, 0)[atlas.labels]
            self._raised_atlases[cell_count] = replace(atlas, points=points)
        return self._raised_atlases[cell_count]

    def _build_atlas(self, cell_count: int) -> SurfaceAtlas:
        x, y, z = np.eye(3)
        sides = [[(x, y), (z, y), (x, z)], [(-x, y), (-z, y), (-x, z)]]  # right and down
        sides = [sides[0][:1]] if self.is_flat else sides
        extent = np.ptp(self.device.vertices, axis=0)
        widths, heights = (abs(np.array(sides[0])) @ extent).T
        pitch = np.sqrt(widths.sum() * heights.max() / (cell_count * (1 if self.is_flat else 1.5)))
        gap, rows = 0 if self.is_flat else _VIEW_GAP_CELLS, max(1, round(heights.max() / pitch))
        views = [
            [
                self._render_side(
                    right, down, pitch, (rows + gap, max(1, round(width / pitch)) + gap)
                )
                for (right, down), width in zip(row, widths, strict=True)
            ]
            for row in sides
        ]
        points, normals, labels = (
            np.vstack([np.hstack([view[layer] for view in row]) for row in views])
            for layer in range(3)
        )
        return SurfaceAtlas(points, normals, labels, float(pitch))

    def _render_side(
        self, right: NDArray, down: NDArray, pitch: float, shape: tuple[int, int]
    ) -> tuple[NDArray, NDArray, NDArray]:
        base_mesh, distance = self._base_mesh, _ORTHOGRAPHIC_DISTANCE_RADII * self.device.radius
        rotation = np.array([right, down, np.cross(right, down)])
        pose = make_pose(rotation, [0, 0, distance] - rotation @ self.device.centre)
        focal, (centre_y, centre_x) = distance / pitch, (np.array(shape) - 1) / 2
        matrix = np.array([[focal, 0, centre_x], [0, focal, centre_y], [0, 0, 1]])
        camera = Camera(matrix, None, shape)
        depth, face = render(base_mesh.vertices, base_mesh.faces, camera, pose)
        points = (camera.rays * depth[..., None].astype(float) - pose[:3, 3]) @ rotation
        points[face < 0] = self.device.centre
        normals = np.where((face >= 0)[..., None], base_mesh.normals[face], 0)
        normals *= -np.sign(normals @ rotation[2])[..., None]
        labels = np.where(face < 0, -1, self._base_labels[face])
        return points.astype(np.float32), normals.astype(np.float32), labels.astype(np.int32)


def find_interior_pixels(labels: NDArray[np.int16], radius: int) -> NDArray[np.bool_]:
    """Return the pixels whose neighbourhood of `radius` has a single label."""
    kernel = np.ones((2 * radius + 1,) * 2, np.uint8)
    return cv2.erode(labels, kernel) == cv2.dilate(labels, kernel)
