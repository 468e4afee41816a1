"""Assess whether a photo could show a crack, and the smallest width that it resolves."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.statistics import estimate_robust_sigma


@dataclass(frozen=True)
class PhotoQualityParameters:
    """Limits on exposure and sharpness. Levels and band amplitudes are 8-bit grey levels.

    The fine band is the difference of Gaussians of sigma 1 and 2 px, the coarse band of 4 and 8 px.

    Attributes
    ----------
    max_side_px : sharpness is judged on a copy that is reduced to at most this size.
    max_clipped_fraction : of the pixels may be below ``black_level`` or above ``white_level``.
    min_fine_amplitude : below it the photo has neither texture nor sensor noise.
    min_band_ratio : of the fine band, less its noise, to the coarse band.
    min_coarse_amplitude : the ratio applies only above it.
    max_noise_sigma : white noise beyond it is taken for the grain of the surface.
    min_width_px : the smallest measurable width in a sharp photo.
    """

    max_side_px: int = 1280
    black_level: int = 14
    white_level: int = 253
    max_clipped_fraction: float = 0.4
    min_fine_amplitude: float = 0.16
    min_band_ratio: float = 0.24
    min_coarse_amplitude: float = 0.4
    max_noise_sigma: float = 2.5
    min_width_px: float = 2.0


QUALITY = PhotoQualityParameters()

_FINE_BAND_NOISE_GAIN = 0.1892  # for white noise of unit sigma
_SHARPNESS_WINDOW_PX = 1024
_FWHM_PER_SIGMA = 2.355


def find_quality_issues(grey: np.ndarray) -> list[str]:
    """List the reasons why the uint8 photo ``grey`` could hide a crack."""
    factor = math.ceil(max(grey.shape) / QUALITY.max_side_px)
    if 1 < factor < min(grey.shape):
        grey = cv2.resize(grey, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    for is_clipped, problem in (
        (grey < QUALITY.black_level, "underexposed: {:.0%} of it is black"),
        (grey > QUALITY.white_level, "overexposed: {:.0%} of it is white"),
    ):
        if (fraction := np.count_nonzero(is_clipped) / grey.size) > QUALITY.max_clipped_fraction:
            return [f"the photo is {problem.format(fraction)}"]
    fine, coarse, noise_sigma = measure_bands(grey)
    noise_sigma = min(noise_sigma, QUALITY.max_noise_sigma)
    fine_signal = math.sqrt(max(fine**2 - (_FINE_BAND_NOISE_GAIN * noise_sigma) ** 2, 0))
    if coarse > QUALITY.min_coarse_amplitude and fine_signal < QUALITY.min_band_ratio * coarse:
        return ["the photo is blurred: it lacks fine detail"]
    if fine < QUALITY.min_fine_amplitude:
        return ["the photo is blank or blurred: it shows no surface texture"]
    return []


def measure_bands(grey: np.ndarray) -> tuple[float, float, float]:
    """Measure the RMS of the fine band and the coarse band, and the sigma of the white noise."""
    image = grey.astype(np.float32)
    smooth = _blur_image(image, 2)
    reduced = smooth[::2, ::2]
    fine = _blur_image(image, 1) - smooth
    coarse = _blur_image(reduced, math.sqrt(3)) - _blur_image(reduced, math.sqrt(15))
    kernel = np.array([1, -2, 1], np.float32)
    residual = cv2.sepFilter2D(image, -1, kernel, kernel)[::3, ::3]
    return float(fine.std()), float(coarse.std()), estimate_robust_sigma(residual, centre=0) / 6


def estimate_min_width(grey: np.ndarray) -> float:
    """Estimate the smallest measurable width in pixels: the full width at half maximum of the blur.

    The blur follows from how much the strongest gradients weaken under further smoothing. Lines and
    spots weaken faster than the step that is assumed, so this is a lower bound.
    """
    top, left = (max(0, length - _SHARPNESS_WINDOW_PX) // 2 for length in grey.shape)
    image = grey[top : top + _SHARPNESS_WINDOW_PX, left : left + _SHARPNESS_WINDOW_PX]
    peaks = []
    for sigma in (1, 2):
        smooth = _blur_image(image.astype(np.float32), sigma)
        dx, dy = (cv2.Sobel(smooth, -1, *order, ksize=1) for order in ((1, 0), (0, 1)))
        magnitudes = cv2.magnitude(dx, dy)[::2, ::2].ravel()
        peaks.append(float(np.partition(magnitudes, -20)[-20:].mean()) + 1e-6)
    # A step of blur s has a gradient proportional to 1 / sqrt(s² + sigma² + 1/3).
    squared_ratio = max((peaks[0] / peaks[1]) ** 2, 1.03)
    variance = max(3 / (squared_ratio - 1) - 4 / 3, 0)
    return round(max(QUALITY.min_width_px, _FWHM_PER_SIGMA * math.sqrt(variance)), 1)


def _blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    side = 2 * math.ceil(3 * sigma) + 1
    return cv2.GaussianBlur(image, (side, side), sigma)
