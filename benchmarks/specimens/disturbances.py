"""Changes to the scene in front of the sensor. Each takes ``(rng, capture)`` and works in place."""

import cv2
import numpy as np

from benchmarks.specimens import patterns
from benchmarks.specimens.camera import Capture
from benchmarks.specimens.sampling import choose_item, sample_log_uniform


def add_camera_drift(rng, capture: Capture) -> None:
    """Move the camera 1 to 3 px about its mid-recording position and ramp its offset."""
    displacement = rng.uniform(1, 3) * np.exp(2j * np.pi * rng.random())
    offset = rng.uniform(-0.3, 0.3)
    fractions = np.linspace(-0.5, 0.5, len(capture.frames))
    for frame, fraction in zip(capture.frames, fractions, strict=True):
        shift = displacement.real * fraction, displacement.imag * fraction
        frame[:] = _shift_image(frame, *shift) + offset * fraction


def add_camera_shake(rng, capture: Capture) -> None:
    """Add vibration and jitter of 0.3 to 1.2 px RMS per axis."""
    count = len(capture.frames)
    phases = np.outer(np.arange(count), rng.uniform(0.2, 2, 2)) + rng.uniform(0, 7, 2)
    shifts = rng.uniform(0.3, 1.2) * (np.sin(phases) + rng.normal(0, 0.5**0.5, (count, 2)))
    for frame, shift in zip(capture.frames, shifts, strict=True):
        frame[:] = _shift_image(frame, *shift)


def add_passing_hand(rng, capture: Capture) -> None:
    """Move a hand and forearm at 30 to 34 °C across the frame in 3 to 10% of the frames."""
    (rows, columns), indices = capture.shape, _sample_interval(rng, capture, 0.03, 0.1)
    y, x = np.indices(capture.shape)
    palm_y, radius = rows * rng.uniform(0.3, 0.7), rows * rng.uniform(0.15, 0.28)
    skin = rng.uniform(30, 34) + 0.4 * patterns.generate_smooth_noise(rng, capture.shape, 15)
    path = np.linspace(0.05, 0.95, len(indices))[:: choose_item(rng, (1, -1))] * columns
    for index, palm_x in zip(indices, path, strict=True):
        u, v = (x - palm_x) / radius, (y - palm_y) / radius
        mask = (np.hypot(u, v) < 1) | ((abs(u) < 0.65) & (v > 0))
        mask |= (abs(u) < 0.9) & (v < 0) & (v > -1.9) & (np.cos(4 * np.pi * u) < 0.4)  # fingers
        coverage = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1.5)
        capture.frames[index] += coverage * (skin - capture.frames[index])
        capture.contrast[index] *= 1 - coverage[capture.defect_mask]


def add_reflection(rng, capture: Capture) -> None:
    """Add a stationary specular spot of 0.3 to 3 K during 2 to 10% of the frames."""
    y, x = np.indices(capture.shape) - (rng.uniform(0.15, 0.85, 2) * capture.shape)[:, None, None]
    radii = rng.uniform(4, 12, 2)
    spot = np.exp(-(np.hypot(y / radii[0], x / radii[1]) ** choose_item(rng, (2, 6))))
    indices = _sample_interval(rng, capture, 0.02, 0.1)
    capture.frames[indices] += sample_log_uniform(rng, 0.3, 3) * spot


def add_static_pattern(rng, capture: Capture) -> None:
    """Make the surface pattern visible without heating, by 0.05 to 0.5 K RMS."""
    pattern = capture.response.sound[0]
    capture.frames += (
        sample_log_uniform(rng, 0.05, 0.5) * (pattern - pattern.mean()) / pattern.std()
    )


def add_ambient_drift(rng, capture: Capture) -> None:
    """Add a linear or exponentially settling drift of 0.5 to 3 K, of either sign."""
    progress = np.linspace(0, 1, len(capture.frames))
    curve = choose_item(rng, (progress, 1 - np.exp(-progress * rng.uniform(1, 3))))
    gain = 1 + 0.05 * patterns.generate_smooth_noise(rng, capture.shape, capture.shape[1])
    amplitude = choose_item(rng, (1, 1, -1)) * sample_log_uniform(rng, 0.5, 3)
    capture.frames += amplitude * curve[:, None, None] * gain


def replace_with_unrelated_scenes(rng, capture: Capture) -> None:
    """Replace each frame by a different scene of objects at different temperatures."""
    for frame in capture.frames:
        pieces = patterns.generate_design(rng, capture.shape)
        scene = rng.normal(rng.uniform(18, 32), rng.uniform(0.5, 4), 256)[pieces]
        scene += patterns.generate_smooth_noise(rng, capture.shape, 30)
        frame[:] = cv2.GaussianBlur(scene, (0, 0), 1)


def _sample_interval(rng, capture: Capture, min_fraction: float, max_fraction: float) -> np.ndarray:
    """Return at least 3 consecutive frame indices after the excitation began."""
    count = len(capture.frames)
    length = max(3, round(count * rng.uniform(min_fraction, max_fraction)))
    start = rng.integers(np.searchsorted(capture.times, 0) + 3, count - length - 2)
    return np.arange(start, start + length)


def _shift_image(image: np.ndarray, x: float, y: float) -> np.ndarray:
    matrix = np.array([[1, 0, x], [0, 1, y]])
    return cv2.warpAffine(image, matrix, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
