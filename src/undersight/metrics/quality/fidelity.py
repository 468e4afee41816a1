"""Full-reference quality measures. Images are grey levels from 0 to 255, (rows, columns)."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike

from undersight.core.errors import InputError
from undersight.metrics.quality.local_statistics import PEAK, validate_grey_levels

_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
_WINDOW, _SIGMA = 11, 1.5
_LUMINANCE_CONSTANT, _CONTRAST_CONSTANT = (0.01 * PEAK) ** 2, (0.03 * PEAK) ** 2
MS_SSIM_MIN_SIDE_PX = (_WINDOW - 1) * 2 ** (len(_SCALE_WEIGHTS) - 1) + 1


def mse(image: ArrayLike, reference: ArrayLike) -> float:
    """The mean squared error, in squared grey levels.

    >>> mse([[0, 10]], [[0, 14]])
    8.0
    """
    image, reference = _validate_pair(image, reference)
    return float(np.square(image - reference).mean())


def psnr(image: ArrayLike, reference: ArrayLike) -> float:
    """255² over the mean squared error, in dB. It is infinite for equal images.

    >>> psnr([[25.5]], [[0]])
    20.0
    """
    return _to_decibels(PEAK**2, mse(image, reference))


def snr(image: ArrayLike, reference: ArrayLike) -> float:
    """The reference's mean square over the mean squared error, in dB.

    >>> snr([[101]], [[100]])
    40.0
    """
    error = mse(image, reference)
    return _to_decibels(float(np.square(reference, dtype=float).mean()), error)


def ms_ssim(image: ArrayLike, reference: ArrayLike) -> float | None:
    """Structural similarity over five scales, from 0 to 1 (Wang, Simoncelli and Bovik 2003).

    None for images under 161 pixels on a side, which the coarsest window does not fit.

    >>> image = np.random.default_rng(0).integers(0, 256, (200, 200))
    >>> round(ms_ssim(image, image), 6)
    1.0
    """
    first, second = _validate_pair(image, reference)
    if min(first.shape) < MS_SSIM_MIN_SIDE_PX:
        return None
    score = 1.0
    for scale, weight in enumerate(_SCALE_WEIGHTS, 1):
        first_mean, second_mean = _compute_local_mean(first), _compute_local_mean(second)
        product, squares = (
            first_mean * second_mean,
            first_mean * first_mean + second_mean * second_mean,
        )
        covariance = _compute_local_mean(first * second) - product
        variances = _compute_local_mean(first * first + second * second) - squares
        similarity = (2 * covariance + _CONTRAST_CONSTANT) / (variances + _CONTRAST_CONSTANT)
        if scale == len(_SCALE_WEIGHTS):
            similarity *= (2 * product + _LUMINANCE_CONSTANT) / (squares + _LUMINANCE_CONSTANT)
        score *= max(float(similarity.mean()), 0.0) ** weight
        first, second = _downscale_image(first), _downscale_image(second)
    return score


def _compute_local_mean(levels: np.ndarray) -> np.ndarray:
    border = _WINDOW // 2
    return cv2.GaussianBlur(levels, (_WINDOW, _WINDOW), _SIGMA)[border:-border, border:-border]


def _downscale_image(levels: np.ndarray) -> np.ndarray:
    even = np.pad(levels, [(0, length % 2) for length in levels.shape], mode="edge")
    return cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _to_decibels(signal: float, error: float) -> float:
    if not error:
        return math.inf
    return 10 * math.log10(signal / error) if signal else -math.inf


def _validate_pair(image: ArrayLike, reference: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    image, reference = validate_grey_levels(image), validate_grey_levels(reference, "reference")
    if image.shape != reference.shape:
        raise InputError(f"reference has shape {reference.shape}, but the image has {image.shape}")
    return image, reference
