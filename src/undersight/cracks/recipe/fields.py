"""Random fields and drawing primitives for synthetic surfaces and cracks."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform

SIDE = 256  # px, of every training example
Random = np.random.Generator

_NOISE_SIDE = 3 * SIDE
_NOISE_SIZES_PER_OCTAVE = 4
_SUPERSAMPLING = 3


def blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian filter of ``sigma`` px, truncated at three sigma."""
    side = 2 * int(np.ceil(3 * sigma)) + 1
    return cv2.GaussianBlur(image, (side, side), sigma)


@cache
def _build_noise_field(size_index: int) -> np.ndarray:
    size = 2 ** (size_index / _NOISE_SIZES_PER_OCTAVE)
    side = _NOISE_SIDE + 8 * int(size)
    cell_count = int(side / size)
    cells = np.random.default_rng(size_index).standard_normal((cell_count, cell_count), np.float32)
    return cv2.resize(cells, (side, side), interpolation=cv2.INTER_CUBIC)


def sample_noise(
    rng: Random, size: float, stretch: float = 1, angle: float | None = None
) -> np.ndarray:
    """Sample smooth noise of about unit sigma, with features of ``size`` by ``size × stretch`` px.

    The result is a window of a cached field and must not be modified.
    """
    field = _build_noise_field(round(_NOISE_SIZES_PER_OCTAVE * np.log2(max(size, 1))))
    if stretch == 1:
        top, left = rng.integers(len(field) - SIDE, size=2)
        return field[top : top + SIDE, left : left + SIDE]
    angle = rng.uniform(0, np.pi) if angle is None else angle
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = rng.uniform(SIDE, len(field) - SIDE, 2)
    return cv2.warpAffine(
        field,
        np.array([[cos / stretch, sin / stretch, x], [-sin, cos, y]]),
        (SIDE, SIDE),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REFLECT,
    )


def sample_fractal_noise(rng: Random, size: float, roughness: float = 0.55) -> np.ndarray:
    """Sum up to four octaves of noise, the coarsest with features of ``size`` px."""
    weights = [roughness ** (1.5 * octave) for octave in range(4) if size / 3**octave >= 1]
    total = sum(
        weight * sample_noise(rng, size / 3**octave) for octave, weight in enumerate(weights)
    )
    return np.asarray(total / float(np.linalg.norm(weights)), np.float32)


def apply_soft_threshold(field: np.ndarray, threshold: float, softness: float) -> np.ndarray:
    """Map ``field`` to a ramp from 0 to 1 of width ``softness``, centred on ``threshold``."""
    return np.clip((field - threshold) / softness + 0.5, 0, 1)


def sample_line_distance(rng: Random, angle: float | None = None) -> np.ndarray:
    """Compute each pixel's signed distance from a random straight line with normal ``angle``."""
    angle = sample_direction(rng) if angle is None else angle
    x, y = (np.arange(SIDE, dtype=np.float32) - rng.uniform(0.2, 0.8) * SIDE for _ in range(2))
    return x[None] * float(np.cos(angle)) + y[:, None] * float(np.sin(angle))


def sample_direction(rng: Random) -> float:
    """Sample an angle in radians; half are near the image axes, as in photos of structures."""
    if rng.random() < 0.5:
        return rng.uniform(0, 2 * np.pi)
    return float(rng.integers(4) * np.pi / 2 + rng.normal(0, 0.05) * rng.integers(2))


def compute_band_coverage(distance: np.ndarray, width: float) -> np.ndarray:
    """Compute the pixel coverage of a band of ``width`` px around ``distance`` zero."""
    return np.clip(width / 2 + 0.5 - np.abs(distance), 0, min(width, 1))


def shift_image(image: np.ndarray, offset: Sequence[float] | np.ndarray) -> np.ndarray:
    """Translate ``image`` by the (x, y) ``offset``."""
    matrix = np.array([[1, 0, offset[0]], [0, 1, offset[1]]], float)
    return cv2.warpAffine(image, matrix, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE)


def draw_stroke(points: np.ndarray, widths: np.ndarray | float) -> np.ndarray:
    """Compute the pixel coverage of a band along (x, y) ``points`` that are about 1 px apart."""
    canvas = np.zeros((SIDE * _SUPERSAMPLING,) * 2, np.uint8)
    tangents = np.gradient(cv2.blur(points, (1, 5), borderType=cv2.BORDER_REPLICATE), axis=0)
    normals = tangents[:, ::-1] * (1, -1) / (np.hypot(*tangents.T)[:, None] + 1e-9)
    # A filled polygon includes its border, which adds one supersampled pixel.
    offsets = normals * np.maximum(np.reshape(widths, (-1, 1)) * _SUPERSAMPLING - 1, 0) / 2
    centres = (points + 0.5) * _SUPERSAMPLING - 0.5
    left, right = (np.round((centres + sign * offsets) * 16).astype(np.int32) for sign in (1, -1))
    for quadrilateral in np.stack([left[:-1], left[1:], right[1:], right[:-1]], axis=1):
        cv2.fillConvexPoly(canvas, quadrilateral, 255, shift=4)
    return cv2.resize(canvas, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32) / 255


def integrate_headings(rng: Random, headings: np.ndarray) -> np.ndarray:
    """Build the (x, y) path of unit steps along ``headings``, centred at a random position."""
    points = np.cumsum(np.stack([np.cos(headings), np.sin(headings)], axis=1), axis=0)
    return np.asarray(points - points[len(points) // 2] + rng.uniform(0.25, 0.75, 2) * SIDE)


def sample_view(rng: Random, images: Sequence[np.ndarray], scale_factor: float) -> list[np.ndarray]:
    """Warp the same random view of ``images``, with rotation, mirroring and slight perspective.

    The images may differ in resolution; ``scale_factor`` applies to the first. Each is reflected
    at its border.
    """
    rows, columns = images[0].shape[:2]
    angle, aspect = sample_direction(rng), sample_log_uniform(rng, 0.85, 1.18)
    cos, sin = np.cos(angle) / scale_factor, np.sin(angle) / scale_factor
    margins = np.minimum(SIDE / 2 / scale_factor, (columns / 2, rows / 2))
    x, y = rng.uniform(margins, (columns, rows) - margins + 1e-6)
    mirror = aspect * rng.choice((1, -1))
    rotation = np.array([[cos * mirror, -sin, x], [sin * mirror, cos, y], [0, 0, 1]])
    centring = np.array([[1, 0, -SIDE / 2], [0, 1, -SIDE / 2], [0, 0, 1]])
    perspective = np.eye(3)
    perspective[2, :2] = rng.normal(0, 4e-4, 2) * rng.integers(2)
    views = []
    for image in images:
        ratio = image.shape[0] / rows
        if scale_factor / ratio < 0.55:  # bilinear sampling would alias
            image, ratio = cv2.pyrDown(image), ratio / 2
        views.append(
            cv2.warpPerspective(
                image,
                np.diag([ratio, ratio, 1]) @ rotation @ perspective @ centring,
                (SIDE, SIDE),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REFLECT,
            )
        )
    return views
