"""Random fields and colours. Images are gamma-encoded float32 RGB, from 0 to 1."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np

Rng = np.random.Generator
ImageShape = tuple[int, int]
T = TypeVar("T")


def sample_noise(rng: Rng, shape: ImageShape, rows: float, columns: float) -> np.ndarray:
    """Return a smooth field of about unit variance, from a grid of ``rows`` × ``columns``."""
    cells = np.clip([rows, columns], 1, shape).astype(int)
    coarse = rng.standard_normal(cells, np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def sample_fractal_noise(rng: Rng, shape: ImageShape, frequency: float) -> np.ndarray:
    """Return isotropic noise of three octaves, from ``frequency`` cells across the width."""
    aspect_ratio = shape[0] / shape[1]
    first, second, third = (
        sample_noise(rng, shape, k * frequency * aspect_ratio, k * frequency) for k in (1, 2.7, 7)
    )
    return 0.85 * first + 0.45 * second + 0.25 * third


def make_grid(shape: ImageShape) -> tuple[np.ndarray, np.ndarray]:
    """Return a column of y and a row of x, each from 0 to 1."""
    y, x = ((np.arange(count, dtype=np.float32) + 0.5) / count for count in shape)
    return y[:, None], x[None, :]


def apply_ramp(field: np.ndarray, width: float) -> np.ndarray:
    """Return 0 below zero and 1 above, with a linear transition of ``width``."""
    return np.clip(field / width + 0.5, 0, 1)


def blend_images(background: np.ndarray, foreground: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Composite ``foreground`` over ``background``."""
    return background + (foreground - background) * alpha[..., None]


def sample_optional(rng: Rng, probability: float, low: float, high: float) -> float:
    """Return a uniform sample with ``probability``, and otherwise 0."""
    return rng.uniform(low, high) if rng.random() < probability else 0.0


def choose_item(rng: Rng, choices: Sequence[T]) -> T:
    """Return a uniformly chosen element of ``choices``."""
    return choices[int(rng.integers(len(choices)))]


def perturb_colour(rng: Rng, colour: float | Sequence[float], sigma: float) -> np.ndarray:
    """Multiply each channel by log-normal noise of ``sigma``."""
    return (np.multiply(colour, np.exp(rng.normal(0, sigma, 3)))).astype(np.float32)


def sample_crop(rng: Rng, photo: np.ndarray, shape: ImageShape) -> np.ndarray:
    """Return a random crop of a uint8 RGB photo, rotated and resized to ``shape``."""
    rows, columns = (max(4, int(side * rng.uniform(0.25, 1))) for side in photo.shape[:2])
    top, left = rng.integers(photo.shape[0] - rows + 1), rng.integers(photo.shape[1] - columns + 1)
    crop = np.rot90(photo[top : top + rows, left : left + columns], int(rng.integers(4)))
    return cv2.resize(np.ascontiguousarray(crop), shape[::-1]).astype(np.float32) / 255


def to_uint8(image: np.ndarray) -> np.ndarray:
    """Convert from the range 0 to 1, with saturation."""
    return cv2.convertScaleAbs(np.maximum(image, 0), alpha=255)
