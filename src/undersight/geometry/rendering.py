"""A CPU mesh rasteriser that needs no display."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from undersight.geometry.camera import Camera
from undersight.geometry.poses import Pose, transform_points

_NEAR_PLANE_MM = 1.0

Rendering = tuple[NDArray[np.float32], NDArray[np.int32]]


def render(vertices: ArrayLike, faces: ArrayLike, camera: Camera, pose: Pose) -> Rendering:
    """Rasterise a mesh to a depth map and a face-index map.

    Both sides of a face are drawn. Faces that cross the near plane are skipped.

    Parameters
    ----------
    vertices, faces : (n, 3) coordinates in mm and (m, 3) vertex indices.
    camera : the intrinsics and image shape.
    pose : the transform from mesh to camera coordinates.

    Returns
    -------
    (depth, face), both of the camera's shape: z in mm (0 on the background) and the face index
        (-1 on the background).

    Examples
    --------
    >>> camera = Camera([[100, 0, 2], [0, 100, 2], [0, 0, 1]], None, (5, 5))
    >>> corners = [[-1, -1, 200], [3, -1, 200], [-1, 3, 200]]
    >>> depth, face = render(corners, [[0, 1, 2]], camera, np.eye(4))
    >>> round(float(depth[2, 2])), int(face[2, 2]), int(face[0, 0])
    (200, 0, -1)
    """
    points, faces = transform_points(pose, vertices), np.asarray(faces, np.int32)
    if not camera.is_distorted:
        return _render_pinhole(points, faces, camera.focal, camera.centre, camera.shape)
    import cv2

    # Distortion bends edges, so render a pinhole image and remap it through the pixel rays.
    rays = camera.rays
    border = np.concatenate([rays[0], rays[-1], rays[:, 0], rays[:, -1]])[:, :2] * camera.focal
    max_extent = 2 * max(camera.shape)
    low, high = np.clip([border.min(axis=0) - 1, border.max(axis=0) + 2], -max_extent, max_extent)
    columns, rows = (high - low).astype(int)
    depth, face = _render_pinhole(points, faces, camera.focal, -low, (rows, columns))
    pinhole_pixels = cv2.transform(rays, np.column_stack([np.diag(camera.focal), -low]))
    nearest, _ = cv2.convertMaps(pinhole_pixels, None, cv2.CV_16SC2, nninterpolation=True)  # type: ignore[call-overload]
    distorted_depth, face_ids = (
        cv2.remap(image, nearest, None, cv2.INTER_NEAREST)
        for image in (depth, (face + 1).astype(np.float32))
    )
    return distorted_depth.astype(np.float32, copy=False), face_ids.astype(np.int32) - 1


def _render_pinhole(
    points: NDArray, faces: NDArray, focal: NDArray, centre: NDArray, shape: tuple[int, int]
) -> Rendering:
    import cv2

    depth, face = np.zeros(shape, np.float32), np.full(shape, -1, np.int32)
    face_indices = np.arange(len(faces))
    in_front = points[:, 2] > _NEAR_PLANE_MM
    if not in_front.all():
        face_indices = face_indices[in_front[faces].all(axis=1)]
        faces, points = (np.cumsum(in_front) - 1)[faces[face_indices]], points[in_front]
    if not len(faces):
        return depth, face
    z = points[:, 2]
    x, y = (points[:, axis] / z * focal[axis] + centre[axis] for axis in (0, 1))
    left, right = (int(np.clip(edge, 0, shape[1])) for edge in (x.min(), x.max() + 2))
    top, bottom = (int(np.clip(edge, 0, shape[0])) for edge in (y.min(), y.max() + 2))
    if left == right or top == bottom:
        return depth, face

    # Render the bounding box only, with an OpenGL camera of 90° vertical field centred on it.
    scale = 2 * z / (bottom - top)
    gl_points = np.column_stack(
        [(x - (left + right - 1) / 2) * scale, ((top + bottom - 1) / 2 - y) * scale, -z]
    ).astype(np.float32)
    # Flat shading uses a face's first vertex: duplicate it so that its colour is the face id.
    corners = np.concatenate([gl_points, gl_points.take(faces[:, 0], axis=0)])
    colours = np.zeros_like(corners)
    colours[len(gl_points) :, 0] = face_indices + 1
    triangles = faces.astype(np.int32)
    triangles[:, 0] = np.arange(len(gl_points), len(corners))
    settings = (
        cv2.TriangleRasterizeSettings()
        .setShadingType(cv2.RASTERIZE_SHADING_FLAT)
        .setCullingMode(cv2.RASTERIZE_CULLING_NONE)
        .setGlCompatibleMode(cv2.RASTERIZE_COMPAT_INVDEPTH)
    )
    near, far = 0.9 * float(z.min()), 1.1 * float(z.max())
    size = (bottom - top, right - left)
    buffers = np.zeros((*size, 3), np.float32), np.ones(size, np.float32)
    id_buffer, inverse_depth = cv2.triangleRasterize(
        corners, triangles, colours, *buffers, np.eye(4), np.pi / 2, near, far, settings
    )
    face[top:bottom, left:right] = id_buffer[..., 0] - 1
    depth[top:bottom, left:right] = (inverse_depth < 1) / (
        1 / near - inverse_depth * (1 / near - 1 / far)
    )
    return depth, face
