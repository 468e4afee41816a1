"""A simulated rig, and its views of a calibration target."""

from pathlib import Path

import cv2
import numpy as np

from undersight.geometry.calibration import Rig
from undersight.geometry.calibration_target import CalibrationTarget
from undersight.geometry.camera import Camera
from undersight.geometry.poses import Pose, make_pose, transform_points

_BORDER_SPACINGS = 2  # of the white card around the grid


def make_simulated_rig(thermal_shape: tuple[int, int] = (120, 160)) -> Rig:
    """Return a 640×480 colour camera and a thermal camera at a 30 mm baseline, both distorted."""
    colour = Camera([[610, 0, 323], [0, 610, 236], [0, 0, 1]], [-0.05, 0.02, 0, 0, 0], (480, 640))
    thermal = Camera([[190, 0, 81], [0, 190, 58], [0, 0, 1]], [-0.2, 0, 0, 0, 0], (120, 160))
    pose = make_pose([0.02, 0.08, 0.015], [-30, 4, 2])
    return Rig(colour, thermal.resize_to(thermal_shape), pose)


def intersect_plane(rays: np.ndarray, pose: Pose, z: float = 0) -> np.ndarray:
    """Return where camera `rays` (rows, columns, 3) meet the scene plane at `z`, as (x, y)."""
    to_image = np.column_stack([pose[:3, 0], pose[:3, 1], pose[:3, 3] + z * pose[:3, 2]])
    plane_rays = cv2.merge(cv2.split(rays)[:2])
    return cv2.perspectiveTransform(plane_rays, np.linalg.inv(to_image))


def render_target(target: CalibrationTarget, camera: Camera, pose: Pose) -> np.ndarray:
    """Render the target's reflectance, from 0 (marks) to 1 (background), slightly blurred."""
    fine = camera.resize_to((480, 480 * camera.shape[1] // camera.shape[0]))
    x, y = cv2.split(intersect_plane(fine.rays, pose) / np.float32(target.spacing))
    right, bottom = target.points[:, :2].max(axis=0) / target.spacing
    if target.pattern == "chessboard":
        pattern = np.sin(np.pi * x) * np.sin(np.pi * y) * 40
        margin = 1.0
    else:
        pattern = (0.3 - np.hypot(x - np.rint(x), y - np.rint(y))) * 20
        margin = 0.5
        if target.pattern == "asymmetric-circles":
            pattern[(np.rint(x) + np.rint(y)) % 2 == 1] = -1
    outside = np.maximum(np.maximum(-x, x - right), np.maximum(-y, y - bottom))
    view = np.where(
        outside < margin,
        0.5 - pattern.clip(-0.5, 0.5),
        np.where(outside < _BORDER_SPACINGS, 1, 0.4),
    )
    view = cv2.resize(view.astype(np.float32), camera.shape[::-1], interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(view, (0, 0), 0.7)


def sample_target_poses(target: CalibrationTarget, count: int, seed: int = 0) -> list[Pose]:
    """Return poses in the colour camera, tilted in all directions, that both cameras see."""
    rng, centre = np.random.default_rng(seed), target.points.mean(axis=0)
    size = float(np.linalg.norm(centre)) + 1.5 * target.spacing
    poses = []
    for heading in np.arange(count) * 2.4:
        tilt = make_pose([0.5 * np.cos(heading), 0.5 * np.sin(heading), 0], [0, 0, 0])
        pose = tilt @ make_pose([0, 0, rng.uniform(-0.6, 0.6)], [0, 0, 0])
        position = size * rng.uniform([-0.4, -0.2, 3.3], [0.4, 0.2, 4.2])
        pose[:3, 3] = position - transform_points(pose, centre)
        poses.append(pose)
    return poses


def simulate_lamp_heating(reflectance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the temperature rise in K of a printed board under a spot lamp.

    Lateral conduction blurs the squares, whose contrast is a small fraction of the hot spot.
    """
    rows, columns = reflectance.shape
    y, x = np.indices(reflectance.shape) / columns
    centre_x, centre_y = rng.uniform(0.35, 0.65, 2) * (1, rows / columns)
    irradiance = 0.15 + np.exp(-((x - centre_x) ** 2 + (y - centre_y) ** 2) / (2 * 0.11**2))
    absorbed = cv2.GaussianBlur(1 - reflectance, (0, 0), columns / 110)
    return 25 * irradiance * (1 + 0.07 * absorbed)


def write_pairs(
    directory: Path,
    target: CalibrationTarget,
    count: int,
    rig: Rig | None = None,
    lamp_heated: bool = False,
) -> Rig:
    """Write views to `directory`/colour and, in centikelvin, to `directory`/thermal."""
    rig, rng = rig or make_simulated_rig(), np.random.default_rng(0)
    for name in ("colour", "thermal"):
        (directory / name).mkdir(parents=True)
    for number, pose in enumerate(sample_target_poses(target, count), 1):
        colour = 30 + 190 * render_target(target, rig.colour, pose)
        reflectance = render_target(target, rig.thermal, rig.pose @ pose)
        rise = simulate_lamp_heating(reflectance, rng) if lamp_heated else -3 * reflectance
        thermal = 30_000 + 100 * rise
        for name, view in (
            ("colour", rng.normal(colour, 2).astype(np.uint8)),
            ("thermal", rng.normal(thermal, 5).astype(np.uint16)),
        ):
            encoded = cv2.imencode(".png", view)[1]
            (directory / name / f"{name}_{number:02}.png").write_bytes(encoded.tobytes())
    return rig
