"""The five edge operators of the edge pipeline."""

from collections.abc import Callable

import cv2
import numpy as np

_SLOPE = np.array([-1, 0, 1], np.float32)
_CANNY_SIGMA, _CANNY_THRESHOLD_RATIO = (
    2**0.5,
    0.4,
)  # the smoothing, and the low threshold over the high one


def apply_sobel(grey: np.ndarray) -> np.ndarray:
    """Compute the gradient magnitude of a uint8 image, in float32 grey levels per pixel.

    >>> float(apply_sobel(np.tile(np.uint8([0, 10, 20]), (3, 1)))[1, 1])
    10.0
    """
    return _compute_gradient_magnitude(grey, np.outer([1, 2, 1], _SLOPE)) / 8


def apply_prewitt(grey: np.ndarray) -> np.ndarray:
    """Like `apply_sobel`, but smoothing evenly across the slope."""
    return _compute_gradient_magnitude(grey, np.outer([1, 1, 1], _SLOPE)) / 6


def apply_roberts(grey: np.ndarray) -> np.ndarray:
    """Like `apply_sobel`, from the two diagonals of each 2×2 block."""
    return _compute_gradient_magnitude(grey, np.array([[1.0, 0], [0, -1]])) / 2**0.5


def apply_laplacian(grey: np.ndarray) -> np.ndarray:
    """Compute the magnitude of the five-point Laplacian, in grey levels per square pixel."""
    return np.abs(cv2.Laplacian(grey, cv2.CV_32F, borderType=cv2.BORDER_REPLICATE))


def apply_canny(grey: np.ndarray) -> np.ndarray:
    """1 on Canny's thin edges, else 0. The high threshold is Otsu's on the smoothed gradient."""
    smooth = cv2.GaussianBlur(grey, (0, 0), _CANNY_SIGMA)
    strength = apply_sobel(smooth) * 8  # the scale of OpenCV's own gradient
    high = (threshold_otsu(normalize_edges(strength))[0] + 0.5) / 255 * float(strength.max())
    return (cv2.Canny(smooth, _CANNY_THRESHOLD_RATIO * high, high, L2gradient=True) > 0).astype(
        np.float32
    )


OPERATORS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    operator.__name__.removeprefix("apply_"): operator
    for operator in (apply_sobel, apply_canny, apply_prewitt, apply_roberts, apply_laplacian)
}


def normalize_edges(strength: np.ndarray) -> np.ndarray:
    """Scale an edge map to uint8, with its maximum at 255."""
    return cv2.convertScaleAbs(strength, alpha=255 / (float(strength.max()) or 1))


def threshold_otsu(image: np.ndarray) -> tuple[float, np.ndarray]:
    """Otsu's threshold of a uint8 image, and the image as 255 above it and 0 elsewhere."""
    return cv2.threshold(image, 0, 255, cv2.THRESH_BINARY | cv2.THRESH_OTSU)


def _compute_gradient_magnitude(grey: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    first, second = (
        cv2.filter2D(grey, cv2.CV_32F, rotated_kernel, borderType=cv2.BORDER_REPLICATE)
        for rotated_kernel in (kernel, np.rot90(kernel).copy())
    )
    return cv2.magnitude(first, second)
