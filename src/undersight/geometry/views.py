"""Sparse edge and surface samples of a mesh from one viewpoint."""

from dataclasses import dataclass, fields

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.geometry.camera import Camera
from undersight.geometry.poses import Pose, make_pose, transform_points
from undersight.geometry.rendering import render

_MAX_CREASE_COSINE = np.cos(np.radians(32))
_MIN_DEPTH_STEP_PX = 6  # a depth discontinuity, in pixel footprints
_MIN_EDGE_ANISOTROPY = 0.55  # of the second moments of nearby edge pixels; corners are below it
_WINDOW_RADIUS_PX = 4.5
_MIN_GRID_SIZE = 32  # cells along the longest axis when decimating
_MAX_UP_COSINE = 0.7  # between the optical axis and y, above which another up vector is used
_MAX_INNER_EDGE_FRACTION = 0.4  # inner edges are less reliable than the silhouette


@dataclass(frozen=True, eq=False)
class MeshView:
    """Samples in mesh coordinates, (n, 3) each, or (k, n, 3) for a stack of views.

    An edge normal is perpendicular to the edge and the viewing ray, and points outwards where
    `outer` marks the silhouette. Surface normals face the camera. `inner_edge_ratio` is the
    length of the inner edges over that of the silhouette: at most 0.5 for a box.
    """

    edges: NDArray
    edge_normals: NDArray
    outer: NDArray[np.bool_]
    surface: NDArray
    surface_normals: NDArray
    faces: NDArray
    inner_edge_ratio: NDArray

    def __getitem__(self, index: int | list[int] | NDArray | None) -> "MeshView":
        return MeshView(*(getattr(self, field.name)[index] for field in fields(self)))

    @classmethod
    def stack(cls, views: list["MeshView"]) -> "MeshView":
        """Stack views that have equal sample counts."""
        return cls(*(np.stack([getattr(v, field.name) for v in views]) for field in fields(cls)))


class ViewSampler:
    """Samples views of a mesh decimated to about `max_face_count` faces.

    `source_faces` maps each decimated face to its index in the original mesh.
    """

    def __init__(self, vertices: NDArray, faces: NDArray, max_face_count: int) -> None:
        self.centre = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
        self.radius = float(np.linalg.norm(vertices - self.centre, axis=1).max())
        self.vertices, self.faces, self.source_faces = _decimate_mesh(
            vertices, faces, max_face_count
        )
        a, b, c = self.vertices[self.faces].swapaxes(0, 1)
        self.normals = normalize_vectors(np.cross(b - a, c - a)).astype(np.float32)

    def sample_view(
        self, camera_position: NDArray, image_side: int, edge_count: int, surface_count: int
    ) -> MeshView:
        """Render a square image from `camera_position` and sample its edges and surface."""
        pose = make_look_at_pose(camera_position, self.centre)
        distance = float(np.linalg.norm(camera_position - self.centre))
        focal = (image_side / 2 - 6) * float(np.sqrt(max((distance / self.radius) ** 2 - 1, 0.3)))
        matrix = np.array([[focal, 0, image_side / 2], [0, focal, image_side / 2], [0, 0, 1]])
        camera = Camera(matrix, None, (image_side, image_side))
        depth, face = render(self.vertices, self.faces, camera, pose)
        face[:5] = face[-5:] = face[:, :5] = face[:, -5:] = -1
        if face.max() < 0:  # a planar mesh viewed edge-on
            centre_window = np.s_[image_side // 2 : image_side // 2 + 2]
            face[centre_window, centre_window], depth[centre_window, centre_window] = 0, distance
        facing_sign = np.einsum(
            "ij,ij->i", camera_position - self.vertices[self.faces[:, 0]], self.normals
        )
        front_normals = np.where(facing_sign[:, None] < 0, -self.normals, self.normals)
        rng, inverse_pose = np.random.default_rng(0), np.linalg.inv(pose)

        pixels, z, normals, outer, inner = _sample_edges(
            depth, face, front_normals, distance / focal, edge_count, rng
        )
        rays = camera.unproject(pixels)
        normals = normalize_vectors(
            np.column_stack([normals, -(normals * rays[:, :2]).sum(axis=1)])
        )
        foreground = np.flatnonzero(face >= 0)
        indices = foreground[
            (
                (np.arange(surface_count) + rng.random(surface_count))
                * len(foreground)
                / surface_count
            ).astype(int)
        ]
        rows, columns = np.divmod(rng.permutation(indices), image_side)
        points = camera.unproject(np.column_stack([columns, rows])) * depth[rows, columns, None]
        return MeshView(
            transform_points(inverse_pose, rays * z[:, None]),
            normals @ pose[:3, :3],
            outer,
            transform_points(inverse_pose, points),
            front_normals[face[rows, columns]],
            self.source_faces[face[rows, columns]],
            np.array(inner),
        )


def normalize_vectors(vectors: NDArray) -> NDArray:
    """Scale vectors to unit length along the last axis; zero vectors stay zero."""
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + 1e-30)[..., None]


def get_camera_position(pose: Pose) -> NDArray:
    """Return the camera centre in mesh coordinates, for a pose or a stack of poses."""
    return -np.einsum("...ji,...j", pose[..., :3, :3], pose[..., :3, 3])


def make_look_at_pose(camera_position: NDArray, target: NDArray) -> Pose:
    """Return the mesh pose for a camera at `camera_position` that points at `target`.

    >>> pose = make_look_at_pose(np.array([3.0, 4, 0]), np.zeros(3))
    >>> transform_points(pose, [0, 0, 0]).round(6) + 0
    array([0., 0., 5.])
    """
    forward = normalize_vectors(target - camera_position)
    right = normalize_vectors(
        np.cross(
            [0.31, 0.87, 0.38] if abs(forward[1]) < _MAX_UP_COSINE else [0.9, 0.1, 0.4], forward
        )
    )
    rotation = np.array([right, np.cross(forward, right), forward])
    return make_pose(rotation, -rotation @ camera_position)


def sample_farthest_points(points: NDArray, count: int) -> NDArray:
    """Return indices (k, count) from farthest-point sampling of point sets (k, n, 3)."""
    indices = np.zeros((len(points), count), int)
    nearest = np.full(points.shape[:2], np.inf)
    for index in range(1, count):
        offsets = points - points[np.arange(len(points)), indices[:, index - 1], None]
        nearest = np.minimum(nearest, np.einsum("...i,...i", offsets, offsets))
        indices[:, index] = nearest.argmax(axis=1)
    return indices


def _sample_edges(
    depth: NDArray,
    face: NDArray,
    front_normals: NDArray,
    pixel_mm: float,
    count: int,
    rng: np.random.Generator,
) -> tuple[NDArray, NDArray, NDArray, NDArray, float]:
    """Sample silhouette, depth-step and crease edges between adjacent pixels.

    Returns their pixels, depths, image normals and silhouette flags, and the inner edge ratio.
    """
    image_side, faces = len(face), face.ravel()
    foreground = face >= 0
    inner = cv2.erode(foreground.view(np.uint8), np.ones((7, 7), np.uint8)).ravel() > 0
    depth_or_infinity = np.where(foreground, depth, np.float32(np.inf)).ravel()
    firsts, strides = [], []
    for stride in (1, image_side):
        first = np.flatnonzero(faces[:-stride] != faces[stride:])
        is_silhouette = (faces[first] < 0) | (faces[first + stride] < 0)
        interior = first[inner[first]]
        is_step = (
            np.abs(depth_or_infinity[interior] - depth_or_infinity[interior + stride])
            > _MIN_DEPTH_STEP_PX * pixel_mm
        )
        is_crease = np.ones(len(interior), bool)
        for offset in (0, 2 * stride):  # test at 1 and 5 px, so that scan noise is no crease
            first_normal, second_normal = (
                front_normals[faces[interior - offset]],
                front_normals[faces[interior + stride + offset]],
            )
            is_crease &= np.einsum("ij,ij->i", first_normal, second_normal) < _MAX_CREASE_COSINE
        firsts += [first[is_silhouette], interior[is_step | is_crease]]
        strides += [np.full(len(indices), stride) for indices in firsts[-2:]]
    inner_edge_ratio = sum(map(len, firsts[1::2])) / sum(map(len, firsts[::2]))
    first = np.concatenate(firsts)
    second = first + np.concatenate(strides)
    edge_mask = np.zeros(image_side * image_side, np.float32)
    edge_mask[first] = edge_mask[second] = 1

    subset = rng.permutation(len(first))[: 3 * count]
    first, second = first[subset], second[subset]
    outer = (faces[first] < 0) | (faces[second] < 0)
    dy, dx = np.nonzero(np.hypot(*(np.indices((9, 9)) - 4)) < _WINDOW_RADIUS_PX) - np.array(
        [[4], [4]]
    )
    neighbours = first[:, None] + dy * image_side + dx
    weights = edge_mask[neighbours]
    moments = weights @ np.column_stack([dx, dy, dx * dx, dy * dy, dx * dy])
    x, y, xx, yy, xy = moments.T / weights.sum(axis=1)
    doubled = (xx - x * x) - (yy - y * y) + 2j * (xy - x * y)
    is_straight = np.abs(doubled) > _MIN_EDGE_ANISOTROPY * (xx - x * x + yy - y * y)
    normals = np.column_stack([-np.sin(np.angle(doubled) / 2), np.cos(np.angle(doubled) / 2)])
    inwards = foreground.ravel()[neighbours] @ np.column_stack([dx, dy])
    normals[(normals * inwards).sum(axis=1) > 0] *= -1

    selected = is_straight if (is_straight & outer).any() else np.ones(len(first), bool)
    max_inner_count = (
        (selected & outer).sum() * _MAX_INNER_EDGE_FRACTION / (1 - _MAX_INNER_EDGE_FRACTION)
    )
    selected &= outer | (np.cumsum(selected & ~outer) <= max_inner_count)
    keep = rng.permutation(np.flatnonzero(selected))[np.arange(count) % selected.sum()]
    first, second = first[keep], second[keep]
    pixels = (
        np.column_stack(
            [first % image_side + second % image_side, first // image_side + second // image_side]
        )
        / 2
    )
    return (
        pixels,
        np.minimum(depth_or_infinity[first], depth_or_infinity[second]),
        normals[keep],
        outer[keep],
        inner_edge_ratio,
    )


def _decimate_mesh(
    vertices: NDArray, faces: NDArray, max_face_count: int
) -> tuple[NDArray, NDArray, NDArray]:
    """Cluster vertices (Rossignac and Borrel) on ever coarser grids down to `max_face_count`."""
    kept, merged, merged_faces = np.arange(len(faces)), vertices, faces
    grid_size = 256.0
    while len(kept) > max_face_count and grid_size >= _MIN_GRID_SIZE:
        grid = (
            (vertices - vertices.min(axis=0)) * grid_size / np.ptp(vertices, axis=0).max()
        ).astype(int)
        _, cell = np.unique(grid @ [1, 2**10, 2**20], return_inverse=True)
        merged = np.column_stack([np.bincount(cell, axis) for axis in vertices.T])
        merged /= np.bincount(cell)[:, None]
        a, b, c = cell[faces].T
        kept = np.flatnonzero((a != b) & (b != c) & (c != a))
        merged_faces = cell[faces[kept]]
        grid_size *= np.clip(np.sqrt(max_face_count / max(len(kept), 1)), 0.5, 0.9)
    return merged, merged_faces, kept
