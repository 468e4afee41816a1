"""The band-passed images that registration compares, and the measures of their agreement."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.geometry.planar_motion import build_resize_matrix

_MIN_RELATIVE_AMPLITUDE = 1e-5  # below this, a pattern is float32 rounding


@dataclass(frozen=True)
class RegistrationParameters:
    """Settings of `register_images`. Lengths are in pixels of the current pyramid level.

    Attributes
    ----------
    is_multimodal : compare edge strength, for images whose contrast may be inverted locally, such
        as a thermogram and a photo.
    search_scales : the scales, relative to the initial one, that the correlation search tries.
        Feature matching needs none, but often fails on multimodal or low-texture images.
    search_side_px, max_side_px : the longest side for the search and for the finest refinement.
    noise_sigma_px, illumination_sigma_px : the two σ of the band-pass filter.
    block_px : the side of the blocks that count as independent in the significance.
    min_correlation, min_significance, min_overlap_fraction : below these, registration fails.
    min_isotropy : the least ratio of the shared gradient energy in the weakest direction to that
        in the strongest. Parallel stripes do not determine the shift along them.
    sufficient_correlation : at this correlation no further starting point is tried.
    """

    is_multimodal: bool = False
    search_scales: tuple[float, ...] = (1.0,)
    search_side_px: int = 160
    max_side_px: int = 1280
    noise_sigma_px: float = 0.8
    illumination_sigma_px: float = 5.0
    block_px: int = 8
    min_correlation: float = 0.35
    min_significance: float = 4.5
    min_overlap_fraction: float = 0.08
    min_isotropy: float = 0.02
    sufficient_correlation: float = 0.85


@dataclass(frozen=True, eq=False)
class RegistrationSignal:
    """Float32 ``values`` of unit scale, zero where the uint8 ``mask`` is 0.

    ``matrix`` maps the original image's pixels to these.
    """

    values: np.ndarray
    mask: np.ndarray
    matrix: np.ndarray

    def warp(self, matrix: np.ndarray, target: "RegistrationSignal") -> "RegistrationSignal":
        """Resample on the grid of ``target``; ``matrix`` maps its pixels to this signal's."""
        values, mask = (
            cv2.warpPerspective(image, matrix, target.mask.shape[::-1], flags=flags)
            for image, flags in (
                (self.values, cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR),
                (self.mask, cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST),
            )
        )
        return RegistrationSignal(values, mask, target.matrix)


class Agreement(NamedTuple):
    """The fields of the same names in `ImageRegistration`."""

    failure: str | None
    correlation: float
    significance: float
    overlap_fraction: float


def to_grey(image: np.ndarray) -> np.ndarray:
    """A (rows, columns) or (rows, columns, channels) image as float32 (rows, columns)."""
    grey = np.asarray(image, np.float32)
    if grey.ndim not in (2, 3):
        raise InputError(f"expected an image of 2 or 3 dimensions, but got shape {grey.shape}")
    return grey[..., :3].mean(axis=2) if grey.ndim == 3 else grey


def build_signal(
    image: np.ndarray, scale_factor: float, parameters: RegistrationParameters
) -> RegistrationSignal:
    """Resize and band-pass an image, and compress its amplitude so that no one spot dominates."""
    is_valid = np.isfinite(image)
    size = [max(1, round(side * scale_factor)) for side in image.shape[::-1]]
    interpolation = cv2.INTER_AREA if scale_factor < 1 else cv2.INTER_LINEAR
    weighted, weights = (
        cv2.resize(plane.astype(np.float32), size, interpolation=interpolation)
        for plane in (np.where(is_valid, image, 0), is_valid)
    )
    mask = (weights > 0.5).astype(np.uint8)
    values = _blur_masked(weighted, weights, parameters.noise_sigma_px)
    min_amplitude = _MIN_RELATIVE_AMPLITUDE * float(np.abs(values).max())
    if parameters.is_multimodal:
        values = np.hypot(*_compute_gradients(values))
    values = (
        values - _blur_masked(values * weights, weights, parameters.illumination_sigma_px)
    ) * mask
    amplitude = math.sqrt(float(np.square(values).sum()) / max(int(mask.sum()), 1))
    values = np.arcsinh(values / amplitude) if amplitude > min_amplitude else np.zeros_like(values)
    return RegistrationSignal(values, mask, build_resize_matrix(image.shape, mask.shape))


def _blur_masked(weighted: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
    total = cv2.GaussianBlur(weights, (0, 0), sigma)
    return cv2.GaussianBlur(weighted, (0, 0), sigma) / np.maximum(total, 1e-6)


def _compute_gradients(image: np.ndarray) -> np.ndarray:
    return np.array([cv2.Sobel(image, cv2.CV_32F, *order) for order in ((1, 0), (0, 1))])


def search_translation(
    fixed: RegistrationSignal, moving: RegistrationSignal, parameters: RegistrationParameters
) -> tuple[float, np.ndarray]:
    """The score and the matrix of the best shift, by masked cross-correlation (Padfield, 2012)."""
    from scipy import fft

    shape = [
        fft.next_fast_len(int(side), True) for side in np.add(fixed.mask.shape, moving.mask.shape)
    ]
    fixed_spectra, moving_spectra = (
        fft.rfft2(np.array([signal.values, signal.values**2, signal.mask], np.float32), shape)
        for signal in (fixed, moving)
    )
    product, fixed_energy, moving_energy, overlap = fft.irfft2(
        fixed_spectra[[0, 1, 2, 2]] * moving_spectra[[0, 2, 1, 2]].conj(), shape
    )
    correlation = product / np.sqrt(np.maximum(fixed_energy * moving_energy, 1.0))
    min_overlap = parameters.min_overlap_fraction * min(fixed.mask.sum(), moving.mask.sum())
    scores = np.where(overlap >= min_overlap, correlation * np.sqrt(np.abs(overlap)), -np.inf)
    peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
    matrix = np.eye(3)
    matrix[:2, 2] = np.where(peak < fixed.mask.shape, peak, peak - shape)[::-1]
    return float(scores.max()), matrix


def measure_agreement(
    fixed: RegistrationSignal,
    moving: RegistrationSignal,
    warp: np.ndarray,
    parameters: RegistrationParameters,
) -> Agreement:
    """Test whether the signals show one pattern; ``warp`` maps fixed pixels to moving pixels."""
    warped = moving.warp(warp, fixed)
    mask = fixed.mask & warped.mask
    first, second = fixed.values * mask, warped.values * mask
    overlap = min(1.0, float(mask.sum() / max(min(fixed.mask.sum(), moving.mask.sum()), 1)))
    products = first * second
    correlation = float(products.sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))
    # A self-normalised sum over blocks: one matching spot cannot be significant, however strong.
    for axis, side in enumerate(mask.shape):
        products = np.add.reduceat(products, np.arange(0, side, parameters.block_px), axis)
    significance = float(products.sum() / (np.linalg.norm(products) + 1e-12))
    # Gradient products across the two images, in which independent noise averages to zero.
    is_interior = cv2.erode(mask, np.ones((3, 3), np.uint8)) > 0
    tensor = (
        _compute_gradients(first)[:, is_interior] @ _compute_gradients(second)[:, is_interior].T
    )
    weakest, strongest = np.linalg.eigvalsh(tensor + tensor.T)
    failure = None
    if overlap < parameters.min_overlap_fraction:
        failure = f"the images overlap by only {overlap:.0%}"
    elif correlation < parameters.min_correlation:
        failure = f"the patterns do not match (correlation {correlation:.2f})"
    elif significance < parameters.min_significance:
        failure = f"too little pattern is shared (significance {significance:.1f})"
    elif max(weakest, 0) < parameters.min_isotropy * strongest:
        failure = "the shared pattern is parallel stripes, which do not determine the shift"
    return Agreement(failure, correlation, significance, overlap)
