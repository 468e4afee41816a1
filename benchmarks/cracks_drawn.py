"""Cracks of known size and distractors, drawn independently of the training recipe."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw

SUPERSAMPLING = 4
MARKER_SIZE_MM = 40
KINDS = ("joint", "tiles", "edge", "stain", "shadow", "pores", "overlay")


@dataclass
class DrawnCrack:
    grey: np.ndarray
    length: float
    width: float


def draw_concrete(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Plain grainy concrete, as float32 grey levels."""
    brightness = np.full(shape, rng.uniform(120, 200), np.float32)
    for size, strength in ((1, rng.uniform(2, 6)), (3, 3), (40, 5)):
        cells = rng.standard_normal((shape[0] // size + 1, shape[1] // size + 1), np.float32)
        brightness += strength * cv2.resize(cells, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return brightness


def sample_path(rng: np.random.Generator, kind: str, span: float) -> np.ndarray:
    """(x, y) corners of a wave, a zigzag or a random walk, about the origin and at any angle."""
    if kind == "wave":
        x = np.linspace(0, span, 200)
        y = rng.uniform(15, 30) * np.sin(x / rng.uniform(25, 50)) + 3 * np.sin(x / 9)
    else:
        x = np.linspace(0, span, int(span / (30 if kind == "zigzag" else 10)))
        y = np.cumsum(rng.normal(0, 0.45 * x[1], len(x)))
        y -= np.linspace(0, y[-1], len(x))
    rotated = (x - x.mean() + 1j * (y - y.mean())) * np.exp(1j * rng.uniform(0, np.pi))
    return np.column_stack([rotated.real, rotated.imag])


def draw_crack(
    seed: int, width: float, shape: tuple[int, int] = (480, 640), blur: float = 0.6
) -> DrawnCrack:
    """One crack, 50 to 80% darker than its surface, through a lens of ``blur`` pixels."""
    rng = np.random.default_rng([seed, int(width * 10)])
    points = sample_path(rng, ("wave", "zigzag", "walk")[seed % 3], 0.8 * min(shape))
    points += np.array(shape[::-1]) / 2
    canvas = Image.new("L", (shape[1] * SUPERSAMPLING, shape[0] * SUPERSAMPLING))
    corners = [tuple(point) for point in points * SUPERSAMPLING]
    pen, radius = ImageDraw.Draw(canvas), width * SUPERSAMPLING / 2
    pen.line(corners, 255, round(width * SUPERSAMPLING))
    for x, y in corners:
        pen.ellipse((x - radius + 0.5, y - radius + 0.5, x + radius - 0.5, y + radius - 0.5), 255)
    coverage = np.asarray(canvas.reduce(SUPERSAMPLING), np.float32) / 255
    brightness = draw_concrete(rng, shape) * (1 - rng.uniform(0.5, 0.8) * coverage)
    brightness = cv2.GaussianBlur(brightness, (0, 0), blur) if blur else brightness
    grey = np.clip(brightness + 2 * rng.standard_normal(shape, np.float32), 0, 255).astype(np.uint8)
    return DrawnCrack(grey, float(np.hypot(*np.diff(points, axis=0).T).sum()), width)


def draw_distractor(seed: int, kind: str, shape: tuple[int, int] = (480, 640)) -> np.ndarray:
    """Concrete with one of ``KINDS`` on it, and no crack."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    rows, columns = shape
    canvas = Image.new("L", (columns * 2, rows * 2))
    pen, softness, darkness = ImageDraw.Draw(canvas), 0.6, rng.uniform(0.3, 0.8)
    x, y = rng.uniform(0.6, 1.4, 2) * (columns, rows)
    dx, dy = 4 * columns * np.sin(rng.uniform(0, np.pi) + np.array([0, np.pi / 2]))
    if kind == "joint":
        pen.line((x - dx, y - dy, x + dx, y + dy), 255, int(rng.integers(3, 24)))
    elif kind == "tiles":
        pitch, width = int(rng.integers(120, 400)), int(rng.integers(3, 14))
        for position in range(pitch // 2, 2 * columns, pitch):
            pen.line((position, 0, position + 20, 2 * rows), 255, width)
            pen.line((0, position, 2 * columns, position - 27), 255, width)
    elif kind in ("edge", "shadow"):
        pen.polygon((x - dx, y - dy, x + dx, y + dy, x + 3 * dy, y - 3 * dx), 255)
        softness = 0.6 if kind == "edge" else rng.uniform(2, 10)
    elif kind == "stain":
        angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        corners = (
            x + 1j * y + rng.uniform(80, 200) * rng.uniform(0.7, 1.2, 24) * np.exp(1j * angles)
        )
        pen.polygon([(corner.real, corner.imag) for corner in corners], 255)
        softness, darkness = rng.uniform(1, 6), darkness * 0.7
    elif kind == "pores":
        for left, top, size in rng.uniform((0, 0, 3), (2 * columns, 2 * rows, 20), (200, 3)):
            pen.ellipse((left, top, left + size, top + size * rng.uniform(0.7, 1.4)), 255)
    else:
        pen.line((columns - 60, rows, columns + 60, rows), 255, 4)
        pen.line((columns, rows - 60, columns, rows + 60), 255, 4)
        pen.ellipse((columns - 24, rows - 24, columns + 24, rows + 24), outline=255, width=3)
        pen.rectangle((2 * columns - 70, 90, 2 * columns - 40, 2 * rows - 90), None, 255, 3)
        pen.text((20, 20), f"{rng.uniform(10, 40):.1f} °C", 255, font_size=56)
        pen.text((20, 2 * rows - 90), "CAMERA", 255, font_size=64)
    coverage = cv2.GaussianBlur(np.asarray(canvas.reduce(2), np.float32) / 255, (0, 0), softness)
    return np.clip(draw_concrete(rng, shape) * (1 - darkness * coverage), 0, 255).astype(np.uint8)


def photograph_plane(
    plane: np.ndarray, plane_pixel_size: float, pixel_size: float, tilt: float, axis: float
) -> np.ndarray:
    """Project a grey plane through a pinhole camera of 60° diagonal field of view.

    The plane is tilted by ``tilt`` degrees about an axis at ``axis`` degrees through its centre,
    where the photo has ``pixel_size`` mm per pixel along that axis.
    """
    rows, columns = (int(0.8 * length * plane_pixel_size / pixel_size) for length in plane.shape)
    focal_px = 0.87 * np.hypot(rows, columns)
    direction = np.array([np.cos(np.radians(axis)), np.sin(np.radians(axis)), 0])
    rotation = cv2.Rodrigues(np.radians(tilt) * direction)[0]
    pose = np.column_stack([rotation[:, :2], (0, 0, focal_px * pixel_size)])
    to_mm = np.diag([plane_pixel_size, plane_pixel_size, 1]) @ np.array(
        [[1, 0, -plane.shape[1] / 2], [0, 1, -plane.shape[0] / 2], [0, 0, 1]]
    )
    camera = np.array([[2 * focal_px, 0, columns], [0, 2 * focal_px, rows], [0, 0, 1]])
    size = (2 * columns, 2 * rows)
    image = cv2.warpPerspective(plane, camera @ pose @ to_mm, size, borderValue=int(plane.mean()))
    image = cv2.GaussianBlur(
        cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA), (0, 0), 0.6
    )
    noise = 2 * np.random.default_rng(0).standard_normal(image.shape, np.float32)
    return np.clip(image + noise, 0, 255).astype(np.uint8)


def draw_marker_scene(seed: int, width_mm: float, tilt: float, axis: float) -> DrawnCrack:
    """Photograph a crack beside a marker at 0.1 mm per pixel. Its size is returned in mm."""
    crack = draw_crack(seed, width_mm / 0.1, (640, 640), blur=0)
    plane = draw_concrete(np.random.default_rng(seed), (1000, 1600))
    plane += crack.grey[:40].mean() - plane.mean()
    weight = cv2.blur(np.pad(np.ones((600, 600), np.float32), 20), (31, 31))
    plane[180:820, 740:1380] += weight * (crack.grey - plane[180:820, 740:1380])
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    marker = dictionary.generateImageMarker(seed % 50, 6).repeat(67, 0).repeat(67, 1)
    marker = cv2.resize(marker, (10 * MARKER_SIZE_MM,) * 2, interpolation=cv2.INTER_AREA)
    plane[240:760, 230:750] = 25 + 0.82 * np.pad(np.rot90(marker, seed), 60, constant_values=255)
    photo = photograph_plane(np.clip(plane, 0, 255).astype(np.uint8), 0.1, 0.1, tilt, axis)
    return DrawnCrack(photo, crack.length * 0.1, width_mm)
