"""Masonry and paving: relit photogrammetric scans, drawn brickwork, and paths along the joints."""

from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform
from undersight.cracks.recipe.fields import (
    SIDE,
    Random,
    apply_soft_threshold,
    blur_image,
    compute_band_coverage,
    sample_direction,
    sample_fractal_noise,
    sample_noise,
    sample_view,
    shift_image,
)

_PATH_SIDE = SIDE // 2  # px, of the grid on which the minimum-cost path is computed


@dataclass(frozen=True, eq=False)
class ScannedTexture:
    """The uint8 RGB albedo of an uncracked surface, and its uint8 height map."""

    albedo: np.ndarray
    height: np.ndarray


def render_texture(rng: Random, texture: ScannedTexture) -> tuple[np.ndarray, np.ndarray]:
    """Render a random view of ``texture`` with ambient occlusion, sunlight and cast shadows.

    Returns
    -------
    The float32 RGB image, and the local relief in units of its sigma, which is negative in joints.
    """
    scale_factor = sample_log_uniform(rng, 0.42, 2.2)
    albedo, height = sample_view(rng, [texture.albedo, texture.height], scale_factor)
    height = blur_image(height.astype(np.float32), max(0.7, scale_factor))
    window = int(np.clip(30 * scale_factor, 15, 61))
    relief = height - cv2.blur(height, (window, window))
    sigma = max(float(relief.std()), 4.0)
    relief /= sigma
    occlusion = np.minimum(relief + rng.uniform(0, 0.6), 0) * sample_log_uniform(rng, 0.03, 0.8)
    shading = np.exp(np.maximum(occlusion, -2))
    if rng.random() < 0.65:
        angle = rng.uniform(0, 2 * np.pi)
        sun = np.array([np.cos(angle), np.sin(angle)])
        slope = (height - shift_image(height, sun)) / sigma
        shading *= np.exp(np.clip(slope * sample_log_uniform(rng, 0.1, 0.9), -0.7, 0.35))
        if rng.random() < 0.4:
            rise = shift_image(height, sun * rng.uniform(2, 6) * scale_factor) - height
            shadow = apply_soft_threshold(rise / sigma, rng.uniform(0.6, 2), 0.5)
            shading *= 1 - shadow * rng.uniform(0.3, 0.7)
    return (albedo + np.float32(2)) * shading[..., None], relief


def find_joint_path(rng: Random, relief: np.ndarray) -> np.ndarray:
    """Find an (x, y) path across the image that prefers low ``relief``, as a stepped crack does."""
    from skimage.graph import route_through_array

    cost = apply_soft_threshold(relief, rng.uniform(-0.8, 0), 1) * sample_log_uniform(rng, 2, 30)
    cost = (1 + cost) * np.exp(sample_noise(rng, 5) * 0.35 + sample_noise(rng, 40) * 0.25)
    cost = cv2.resize(cost, (_PATH_SIDE, _PATH_SIDE), interpolation=cv2.INTER_AREA)
    first, second = rng.integers(8, _PATH_SIDE - 8, 2).tolist()
    cost[[0, -1]] = cost[:, [0, -1]] = 2 * cost.max()
    start, end = (0, first), (_PATH_SIDE - 1, second)
    if rng.random() < 0.5:
        start, end = start[::-1], end[::-1]
    cells = np.array(route_through_array(cost, start, end)[0], float)[:, ::-1]
    points = cv2.resize(cells * 2 + 0.5, (2, 2 * len(cells)))
    if rng.random() < 0.25:
        points = points[: int(len(points) * rng.uniform(0.4, 0.9))][::-1]
    return np.asarray(cv2.blur(points[::-1].copy(), (1, 3)) + rng.normal(0, 1.2, 2))


def draw_brickwork(
    rng: Random, brick: np.ndarray, mortar: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Lay a running bond from two float32 RGB materials.

    Returns
    -------
    The image, the (x, y) points of a stepped path along the joints, and the joint width in px.
    """
    course_height = sample_log_uniform(rng, 18, 190)
    brick_length = course_height * rng.uniform(1.8, 3.6)
    joint_width = course_height * rng.uniform(0.07, 0.24)
    angle, origin = sample_direction(rng), rng.uniform(0.3, 0.7, 2) * SIDE
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    x, y = (np.arange(SIDE, dtype=np.float32) - float(offset) for offset in origin)
    along, normal = x[None] * cos + y[:, None] * sin, y[:, None] * cos - x[None] * sin
    course = np.floor(normal / course_height)
    along = along + course * (brick_length / 2)
    distance = np.minimum(
        np.abs(normal - np.round(normal / course_height) * course_height),
        np.abs(along - np.round(along / brick_length) * brick_length),
    )
    is_clean = rng.random() < 0.25
    if not is_clean:
        wear = sample_fractal_noise(rng, 4 + joint_width, 0.6) * rng.uniform(0.03, 0.14)
        distance = np.maximum(distance + wear * joint_width, 0)
    joints = compute_band_coverage(distance, joint_width)
    tones = np.sin(course * 5.1 + np.floor(along / brick_length) * 9.7) * rng.uniform(0, 0.3)
    colour = np.array([1.35, 0.85, 0.7], np.float32) ** (rng.uniform(0, 1.3) * int(rng.integers(2)))
    brick = brick * (colour / brick.mean()) * (1 + tones)[..., None]
    mortar = mortar * (sample_log_uniform(rng, 0.45, 1.8) / mortar.mean())
    image = brick + (mortar - brick) * joints[..., None]
    if not is_clean:  # recessed mortar lies partly in the shadow of the bricks
        shadow = joints * (1 - shift_image(joints, rng.normal(0, joint_width / 4, 2)))
        image *= 1 - blur_image(shadow, 0.8 + joint_width / 12)[..., None] * rng.uniform(0, 0.65)

    corners, step_count = [], int(SIDE / course_height) + 2
    column, heading, reversal_rate = -step_count, 1, rng.choice((0, 0, 0.3))
    for row in range(-step_count, step_count):
        corners += [(column, row), (column, row + 1)]
        column += heading * (3 if rng.random() < 0.1 else 1)
        heading = -heading if rng.random() < reversal_rate else heading
    grid = np.array(corners) - corners[2 * step_count]
    local = grid * (brick_length / 2 * rng.choice((1, -1)), course_height)
    local = local + rng.uniform(-0.5, 0.5, 2) * joint_width * rng.integers(2)
    vertices = local @ np.array([[cos, sin], [-sin, cos]]) + origin
    lengths = np.append(0, np.cumsum(np.hypot(*np.diff(vertices, axis=0).T)))
    positions = lengths[2 * step_count] + np.arange(-330, 330)
    path = np.column_stack([np.interp(positions, lengths, axis) for axis in vertices.T])
    return image, path, joint_width


def add_vegetation(rng: Random, image: np.ndarray) -> np.ndarray:
    """Draw stems with leaves, or blades of grass, and their shadows, on a float32 RGB image."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    root, leaf_size = rng.uniform(0, SIDE, 2), sample_log_uniform(rng, 4, 22)
    heading, has_leaves = rng.uniform(0, 2 * np.pi), rng.random() < 0.65
    for _ in range(rng.integers(1, 5) if has_leaves else rng.integers(6, 30)):
        rotations = rng.normal(
            rng.normal(0, 0.04), 0.1 if has_leaves else 0.02, rng.integers(6, 30)
        )
        headings = heading + rng.normal(0, 0.6) + np.cumsum(rotations)
        steps = 7 * np.column_stack([np.cos(headings), np.sin(headings)])
        stem = root + rng.normal(0, 8, 2) + np.cumsum(steps, axis=0)
        thickness = int(rng.integers(1, 4))
        cv2.polylines(canvas, [(stem * 16).astype(np.int32)], False, 255, thickness, cv2.LINE_AA, 4)
        for point in stem[:: rng.integers(2, 5)] if has_leaves else ():
            axes = (leaf_size * rng.uniform(0.7, 1.4), leaf_size * rng.uniform(0.3, 0.8))
            box = (tuple(point + rng.normal(0, leaf_size / 3, 2)), axes, rng.uniform(0, 180))
            cv2.ellipse(canvas, box, 255, -1, cv2.LINE_AA)
    cover = canvas.astype(np.float32) / 255
    shadow = blur_image(shift_image(cover, rng.normal(0, 5, 2)), sample_log_uniform(rng, 0.8, 3))
    image = image * (1 - shadow * rng.uniform(0.1, 0.6))[..., None]
    if rng.random() < 0.2:  # the plant itself is outside the view
        return image
    colour = rng.uniform((0.3, 0.6, 0.15), (0.8, 0.9, 0.45)) * image.mean() * rng.uniform(0.5, 1.4)
    plant = colour.astype(np.float32) * np.exp(sample_noise(rng, 6) * 0.25)[..., None]
    return np.asarray(image + (plant - image) * cover[..., None], np.float32)
