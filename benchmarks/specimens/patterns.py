"""Surface patterns of a specimen: irradiance, paint, inlay and wood grain."""

import cv2
import numpy as np

Shape = tuple[int, int]


def generate_smooth_noise(rng: np.random.Generator, shape: Shape, size: float) -> np.ndarray:
    """Return a smooth random field of about unit variance, with features ``size`` cells wide."""
    knots = rng.standard_normal([int(length / size) + 2 for length in shape])
    return cv2.resize(knots, shape[::-1], interpolation=cv2.INTER_CUBIC)


def generate_irradiance(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Return the irradiance of one or two point lamps, normalised to a maximum of 1."""
    y, x = np.indices(shape) / shape[1]
    irradiance = np.zeros(shape)
    for _ in range(rng.integers(1, 3)):
        height, position = rng.uniform(0.8, 1.8), rng.uniform(-0.2, 1.1, 2)
        irradiance += (
            height / (height**2 + (x - position[0]) ** 2 + (y - 0.75 * position[1]) ** 2) ** 1.5
        )
    return irradiance / irradiance.max()


def generate_grain(rng: np.random.Generator, shape: Shape, along_rows: bool) -> np.ndarray:
    """Return wavy growth rings, from -1 to 1."""
    across = np.indices(shape)[0 if along_rows else 1]
    period = shape[1] * rng.uniform(0.025, 0.08)
    return np.sin(
        2 * np.pi * across / period + 2.5 * generate_smooth_noise(rng, shape, shape[1] / 3)
    )


def generate_design(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Return a label image: a background, motifs that resemble defects and an optional border."""
    backgrounds = (_draw_plain, _draw_lozenges, _draw_sunburst, _draw_landscape)
    pieces = backgrounds[rng.integers(len(backgrounds))](rng, shape).astype(np.uint8)
    motifs = (_draw_flower, _draw_roundel, _draw_scroll, _draw_tablet, _draw_lettering)
    for _ in range(rng.integers(3, 9)):
        centre = rng.uniform(0.1, 0.9, 2) * shape[::-1]
        size = shape[0] * rng.uniform(0.05, 0.2)
        motifs[rng.integers(len(motifs))](rng, pieces, centre, size, int(pieces.max()) + 1)
    if rng.random() < 0.4:
        inset, width = int(shape[0] * rng.uniform(0.04, 0.1)), int(rng.integers(2, 6))
        opposite_corner = (shape[1] - inset, shape[0] - inset)
        cv2.rectangle(pieces, (inset, inset), opposite_corner, int(pieces.max()) + 1, width)
    return pieces


def _draw_plain(rng, shape):
    return np.zeros(shape)


def _draw_lozenges(rng, shape):
    y, x = np.indices(shape) / (shape[0] * rng.uniform(0.18, 0.4))
    slant = rng.uniform(0.5, 1)
    return np.floor(y + slant * x) % 2 + 2 * (np.floor(y - slant * x) % 2)


def _draw_sunburst(rng, shape):
    y, x = np.indices(shape) - (rng.uniform(0.2, 0.8, 2) * shape)[:, None, None]
    return np.floor(np.arctan2(y, x) / np.pi * 3 * rng.integers(1, 4)) % 3


def _draw_landscape(rng, shape):
    return np.digitize(
        generate_smooth_noise(rng, shape, shape[0] * rng.uniform(0.25, 0.5)), (-0.7, 0, 0.7)
    )


def _to_point(xy):
    return int(xy[0]), int(xy[1])


def _draw_flower(rng, pieces, centre, size, label):
    petals = rng.integers(4, 8)
    for angle in rng.uniform(0, 6) + 2 * np.pi * np.arange(petals) / petals:
        petal_centre = _to_point(centre + 0.7 * size * np.array([np.cos(angle), np.sin(angle)]))
        axes = _to_point((size / 2, size / 4))
        cv2.ellipse(pieces, petal_centre, axes, np.degrees(angle), 0, 360, label, -1)
    cv2.circle(pieces, _to_point(centre), int(size / 4), label + 1, -1)


def _draw_roundel(rng, pieces, centre, size, label):
    cv2.circle(pieces, _to_point(centre), int(0.7 * size), label, -1)


def _draw_scroll(rng, pieces, centre, size, label):
    phase = np.linspace(0, 1, 80)
    curve = 1.6 * size * phase * np.exp(1j * (rng.uniform(0, 6) + 10 * phase))
    points = (centre + np.c_[curve.real, curve.imag]).astype(np.int32)
    cv2.polylines(pieces, [points], False, label, max(1, int(size / 7)))


def _draw_tablet(rng, pieces, centre, size, label):
    box = (
        _to_point(centre),
        _to_point(size * rng.uniform(0.7, 1.8, 2)),
        float(rng.choice([0, 45, 20])),
    )
    cv2.fillPoly(pieces, [cv2.boxPoints(box).astype(np.int32)], label)


def _draw_lettering(rng, pieces, centre, size, label):
    """Draw a monogram: strokes between the points of a 3×3 grid."""
    points = (centre + size * rng.integers(-1, 2, (6, 2)) * (0.5, 0.8)).astype(np.int32)
    cv2.polylines(pieces, [points], False, label, max(1, int(size / 6)))
