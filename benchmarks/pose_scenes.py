"""Simulated hand-held sequences of a motor and of a board, with true poses."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import trimesh

from undersight.geometry import Camera, make_pose, render, transform_points
from undersight.handheld.device.model import Device, flat_device
from undersight.io.labels import Shape
from undersight.simulate.board_layout import (
    BOARD_SIZE_MM,
    COMPONENTS,
    PASSIVE_COMPONENTS,
    board_photo,
)

CAMERA = Camera([[600, 0, 322], [0, 600, 237], [0, 0, 1]], None, (480, 640))


@dataclass
class SimulatedScene:
    device: Device  # the tracker's model
    body: Device  # the rendered object, with its colours or its photo
    tilt: float  # the mean view angle, in radians


@dataclass
class SimulatedFrame:
    rgb: np.ndarray
    depth: np.ndarray
    pose: np.ndarray
    visible: float  # the unoccluded fraction of the device


def _make_box(low, high):
    return trimesh.creation.box(bounds=[low, high])


def _make_cylinder(radius, start, end):
    return trimesh.creation.cylinder(radius, segment=[start, end], sections=32)


def assemble_device(parts: dict) -> Device:
    whole = trimesh.util.concatenate(list(parts.values()))
    labels = np.repeat(np.arange(len(parts)), [len(part.faces) for part in parts.values()])
    return Device(whole.vertices, whole.faces, labels, list(parts))


def make_motor() -> SimulatedScene:
    """A painted motor with no texture. The tracker is not told its colours."""
    parts = {
        "housing": _make_cylinder(36, (-45, 0, -46), (45, 0, -46)),
        "fan cover": _make_cylinder(40, (-72, 0, -46), (-45, 0, -46)),
        "shaft": _make_cylinder(8, (45, 0, -46), (85, 0, -46)),
        "terminal box": _make_box((-5, -8, -100), (35, 28, -72)),
        "foot": _make_box((-38, -45, -14), (40, 45, 0)),
    }
    body = assemble_device(parts)
    colours = [(50, 90, 160), (40, 70, 130), (190, 190, 185), (60, 100, 170), (55, 85, 140)]
    body.face_colours = np.array(colours, np.uint8)[body.face_components]
    return SimulatedScene(assemble_device(parts), body, 0.9)


def make_board() -> SimulatedScene:
    """The control board, with components up to 24 mm high. The tracker's model is flat."""
    photo = board_photo()
    per_mm = photo.shape[1] / BOARD_SIZE_MM[0]
    shapes = [Shape(name, tuple(np.multiply(c.box, per_mm))) for name, c in COMPONENTS.items()]
    parts = {"board": _make_box((0, 0, 0), (*BOARD_SIZE_MM, 1.6))}
    for name, (box, height) in (COMPONENTS | PASSIVE_COMPONENTS).items():
        parts[name] = _make_box((*box[:2], -height), (*box[2:], 0))
    body = assemble_device(parts)
    body.photo = photo
    return SimulatedScene(flat_device(photo, shapes, BOARD_SIZE_MM), body, 0.25)


def make_board_mesh() -> SimulatedScene:
    """The same board, of which the tracker has the mesh but no texture."""
    body = make_board().body
    mesh = Device(body.vertices, body.faces, body.face_components, body.component_names)
    return SimulatedScene(mesh, body, 0.45)


def _make_clutter(rng: np.random.Generator) -> np.ndarray:
    """Return a cluttered texture at 1 pixel per mm."""
    image = cv2.resize(rng.integers(90, 170, (6, 6, 3), np.uint8), (1024, 1024))
    for _ in range(220):
        colour = (rng.integers(30, 200) + rng.integers(-30, 50, 3)).tolist()
        box = (rng.uniform(0, 1024, 2).tolist(), rng.uniform(6, 90, 2).tolist(), rng.uniform(0, 90))
        if rng.random() < 0.5:
            cv2.ellipse(image, box, colour, -1)
        else:
            cv2.fillConvexPoly(image, cv2.boxPoints(box).astype(np.int32), colour)
    return image


def _sample_trajectory(
    scene: SimulatedScene, rng: np.random.Generator, frames: int
) -> list[np.ndarray]:
    """Return slow drift plus tremor at 30 frames per second, about 400 mm away."""
    times = np.arange(frames)[:, None] / 30

    def sample_sinusoids(low, high):
        return np.sin(2 * np.pi * (rng.uniform(low, high, 6) * times + rng.random(6)))

    offsets = sample_sinusoids(0.1, 0.35) * [0.25, 0.25, 0.4, 55, 35, 70]
    offsets += sample_sinusoids(2, 7) * [0.008, 0.008, 0.008, 2.5, 2.5, 2]
    heading, poses = rng.uniform(0, 2 * np.pi), []
    for offset in offsets:
        pose = make_pose([offset[0] - scene.tilt, offset[1], 0], offset[3:] + np.array([0, 0, 400]))
        pose = pose @ make_pose([0, 0, heading + offset[2]], [0, 0, 0])
        poses.append(pose @ make_pose([0, 0, 0], -scene.device.centre))
    return poses


def iter_frames(
    scene: SimulatedScene | None,
    seed: int,
    frames: int,
    covered: range = range(0),
    camera: Camera = CAMERA,
    change_viewpoint: bool = False,
) -> Iterator[SimulatedFrame]:
    """Yield frames with shading, exposure changes, blur and noise; with no scene, only clutter.

    A hand enters over 8 frames, occludes everything during `covered`, and leaves over 3. With
    `change_viewpoint`, the camera meanwhile moves to an unrelated position.
    """
    rng = np.random.default_rng(seed)
    clutter, poses = _make_clutter(rng), _sample_trajectory(scene or make_motor(), rng, frames + 1)
    if change_viewpoint:
        poses[covered.start + 1 :] = _sample_trajectory(scene, rng, frames - covered.start)
    rows, columns = camera.shape
    noise_field = rng.normal(0, 1, (rows + 32, columns + 32, 4)).astype(np.float32)
    for index, pose in enumerate(poses[:-1]):
        rgb, depth = _render_clutter(clutter, camera, pose)
        mask = np.zeros(camera.shape, bool)
        if scene is not None:
            mask = _render_body(scene.body, camera, pose, rgb, depth)
        hand_fraction = min((index - covered.start + 8) / 8, (covered.stop + 2 - index) / 3, 1)
        hand = np.zeros(camera.shape, bool)
        if covered and hand_fraction > 0:
            y, x = np.ogrid[:rows, :columns]
            hand = x < columns * (1.1 * hand_fraction - 0.04 - 0.03 * np.sin(y * 40 / rows))
            rgb[hand], depth[hand] = (205, 150, 125), 200
        start_px, end_px = (
            camera.project(adjacent_pose[:3, 3]) for adjacent_pose in poses[index : index + 2]
        )
        rgb = _blur_image(rgb, (end_px - start_px) / 3) * (1 + 0.2 * np.sin(index / 11))
        top, left = rng.integers(32, size=2)
        noise = noise_field[top : top + rows, left : left + columns]
        depth = np.where(noise[..., 0] > 1.6, 0, depth + noise[..., 3] * (depth / 330) ** 2)
        rgb = np.clip(rgb + 3 * noise[..., :3], 0, 255).astype(np.uint8)
        visible = (mask & ~hand).sum() / max(mask.sum(), 1)
        yield SimulatedFrame(rgb, depth.round().clip(0, 9999).astype(np.uint16), pose, visible)


def _render_clutter(clutter, camera, pose):
    to_pixels = np.array([[1, 0, -512], [0, 1, -512], [0, 0, 1]])
    plane = pose @ make_pose([0, 0, 0], [0, 0, 2])
    homography = camera.matrix @ plane[:3, [0, 1, 3]] @ to_pixels
    rgb = cv2.warpPerspective(clutter, homography, camera.shape[::-1], borderMode=cv2.BORDER_WRAP)
    slant = np.maximum(camera.rays @ plane[:3, 2].astype(np.float32), 1e-3)
    return rgb.astype(np.float32), float(plane[:3, 2] @ plane[:3, 3]) / slant


def _render_body(body, camera, pose, rgb, depth):
    """Render the body into `rgb` and `depth` with 2×2 supersampling, and return its mask."""
    pixels = camera.project(transform_points(pose, body.vertices))
    low = np.clip(pixels.min(axis=0) - 2, 0, np.subtract(camera.shape[::-1], 2)).astype(int)
    high = np.clip(pixels.max(axis=0) + 3, low + 2, camera.shape[::-1]).astype(int)
    window, size = np.s_[low[1] : high[1], low[0] : high[0]], (high - low).tolist()
    matrix = camera.matrix.copy()
    matrix[:2, 2] -= low
    crop = Camera(matrix, None, size[::-1])
    fine = crop.resize_to((2 * size[1], 2 * size[0]))
    distance, face = render(body.vertices, body.faces, fine, pose)
    normals = trimesh.Trimesh(body.vertices, body.faces, process=False).face_normals
    light = np.append(0.6 + 0.45 * np.maximum(normals @ [0.45, 0.35, -0.82], 0), 0)
    if body.photo is None:
        face_colours = np.vstack([body.face_colours, [0, 0, 0]]) * light[:, None]
        colour = face_colours.astype(np.float32).take(face, axis=0)
    else:
        to_photo = np.linalg.inv(pose)[:2] * body.photo.shape[1] / BOARD_SIZE_MM[0]
        positions = cv2.transform(fine.rays * distance[..., None], to_photo) - 0.5
        colour = cv2.remap(body.photo, positions, None, cv2.INTER_LINEAR)
        colour = colour * light.astype(np.float32).take(face)[..., None]
    alpha = cv2.resize((face >= 0).astype(np.float32), size)
    rgb[window] = rgb[window] * (1 - alpha[..., None]) + cv2.resize(colour, size)
    mask = np.zeros(camera.shape, bool)
    mask[window] = alpha > 0.5
    depth[mask] = (cv2.resize(distance, size) / np.maximum(alpha, 0.1))[alpha > 0.5]
    return mask


def _blur_image(rgb, motion_px):
    kernel = np.zeros((9, 9), np.float32)
    x, y = np.rint(4 + np.linspace(-0.5, 0.5, 15) * motion_px.clip(-8, 8)[:, None]).astype(int)
    np.add.at(kernel, (y, x), 1 / 15)
    return cv2.GaussianBlur(cv2.filter2D(rgb, -1, kernel), (3, 3), 0.6)
