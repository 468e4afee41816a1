"""The difference between the registered thermal responses of a part and of a sound reference."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from undersight.core.statistics import estimate_robust_sigma
from undersight.geometry.registration import (
    ImageRegistration,
    RegistrationParameters,
    register_images,
)


@dataclass(frozen=True)
class DifferenceParameters:
    """A difference is relative to the reference's rise. Sigmas include the terms below.

    Attributes
    ----------
    min_early_snr, max_early_fraction : the earliest bins measure lamp and emissivity. As few are
        used as reach this SNR per pixel, and none after this fraction of the duration.
    misregistration_px : the tolerated offset of an edge.
    structure_variation : the tolerated change in the contrast of a built-in feature.
    surface_diffusion_px : the σ over which heat absorbed by a surface mark may have spread.
    min_sigma : the least standard deviation of a difference.
    background_degree : of the polynomial that absorbs the effect of another lamp.
    min_peak_sigmas : the significance of a reported difference.
    max_overlap_fraction : of a region with a stronger one, above which it is that one's halo.
    """

    min_early_snr: float = 150.0
    max_early_fraction: float = 0.05
    time_tolerance: float = 1.15
    smoothing_px: float = 1.0
    misregistration_px: float = 0.4
    structure_variation: float = 0.06
    surface_diffusion_px: tuple[float, ...] = (1.5, 3.0, 6.0, 15.0)
    surface_margin: float = 1.5
    min_sigma: float = 0.002
    background_degree: int = 3
    background_sample_count: int = 4000
    outlier_sigmas: float = 2.5
    min_peak_sigmas: float = 6.0
    min_area_px: int = 6
    max_overlap_fraction: float = 0.2
    masked_sigmas: float = 10.0
    masked_margin_px: int = 4
    min_scale_gain: float = 1.5
    max_peak_count: int = 500


PARAMETERS = DifferenceParameters()
# Along parallel stringers no shift is determined, and none is needed.
_REGISTRATION = RegistrationParameters(
    illumination_sigma_px=10.0, min_significance=3.0, min_isotropy=0.0, min_overlap_fraction=0.4
)


@dataclass(frozen=True, eq=False)
class RiseStack:
    """(bins, rows, columns) of the rise, with each bin's time and frame count; NaN is invalid."""

    images: np.ndarray
    elapsed: np.ndarray
    counts: np.ndarray
    early_bin_count: int = 1


@dataclass(frozen=True, eq=False)
class ResponseDifference:
    """Each array is (bins, rows, columns) in the part's view, and NaN outside the reference's.

    Attributes
    ----------
    response : the part's rise over its own early rise.
    difference : the part's response over the reference's, less 1.
    sigmas : ``difference`` in standard deviations.
    surface_difference : (rows, columns), the local log ratio of the two early rises.
    median_offset : the largest difference of the whole frame, which ``difference`` excludes.
    """

    elapsed: np.ndarray
    response: np.ndarray
    difference: np.ndarray
    sigmas: np.ndarray
    surface_difference: np.ndarray
    median_offset: float

    @property
    def peak_sigmas(self) -> np.ndarray:
        """(rows, columns): the most significant difference at any time, with its sign."""
        peak_bins = np.abs(np.nan_to_num(self.sigmas)).argmax(axis=0)
        return np.take_along_axis(self.sigmas, peak_bins[None], axis=0)[0]


@dataclass(frozen=True, eq=False)
class DifferenceRegion:
    """A region at half of its peak difference. ``sigmas`` is negative for a colder one."""

    mask: np.ndarray
    sigmas: float


def synchronize_stacks(part: RiseStack, reference: RiseStack) -> tuple[RiseStack, RiseStack]:
    """Both stacks at those of the part's times that the reference covers."""
    tolerance = PARAMETERS.time_tolerance
    is_covered = (part.elapsed * tolerance >= reference.elapsed[0]) & (
        part.elapsed <= reference.elapsed[-1] * tolerance
    )
    images, elapsed, counts = (
        part.images[is_covered],
        part.elapsed[is_covered],
        part.counts[is_covered],
    )
    # Late in the recording, differences between neighbouring pixels are noise.
    steps = np.diff(images[-1], 2, axis=0)
    noise = estimate_robust_sigma(steps[np.isfinite(steps)]) * np.sqrt(counts[-1] / 6)
    levels = np.array([np.nanmedian(image[::3, ::3]) for image in images])
    signal = np.cumsum(levels * counts) / np.sqrt(np.cumsum(counts))
    is_enough = signal >= PARAMETERS.min_early_snr * noise
    is_enough |= elapsed >= PARAMETERS.max_early_fraction * elapsed[-1]
    part = RiseStack(images, elapsed, counts, int(is_enough.argmax()) + 1)
    return part, _resample_stack(reference, part)


def register_reference(
    part: RiseStack, reference: RiseStack, initial_matrix: np.ndarray
) -> ImageRegistration:
    """Register the reference onto the part, on the structure or else on the surface pattern.

    The part's defects bias a first registration, so it is repeated without what differs.
    """
    for select_image in (_compute_structure_image, _compute_early_image):
        fixed, moving = select_image(part), select_image(reference)
        registration = _register_pair(fixed, moving, initial_matrix)
        if not registration.failure:
            break
    else:
        return registration
    sigmas = np.abs(compute_difference(part, reference, registration).peak_sigmas)
    is_different = (sigmas >= PARAMETERS.masked_sigmas).astype(np.uint8)
    if not is_different.any():
        return registration
    kernel = np.ones((2 * PARAMETERS.masked_margin_px + 1,) * 2, np.uint8)
    fixed = np.where(cv2.dilate(is_different, kernel), np.nan, fixed)
    # Masked in both images, so that the band-pass filter treats them alike.
    is_hidden = np.isnan(registration.invert().warp_image(fixed, moving.shape))
    repeated = _register_pair(fixed, np.where(is_hidden, np.nan, moving), initial_matrix)
    return registration if repeated.failure else repeated


def _register_pair(
    fixed: np.ndarray, moving: np.ndarray, initial_matrix: np.ndarray
) -> ImageRegistration:
    """Smooth structure determines scale poorly, so a change of scale must fit clearly better."""
    rigid, similarity = (
        register_images(
            fixed, moving, motion, initial_matrix=initial_matrix, parameters=_REGISTRATION
        )
        for motion in ("rigid", "similarity")
    )
    if rigid.failure or similarity.failure:
        return similarity if rigid.failure else rigid
    rigid_error, similarity_error = (1 - (item.correlation or 0) for item in (rigid, similarity))
    return similarity if similarity_error * PARAMETERS.min_scale_gain < rigid_error else rigid


def compute_difference(
    part: RiseStack, reference: RiseStack, registration: ImageRegistration
) -> ResponseDifference:
    """Compare the responses of two synchronized stacks."""
    response = _normalize_stack(part)
    expected = [
        registration.warp_image(image, response.shape[1:]) for image in _normalize_stack(reference)
    ]
    is_shared = np.isfinite(response + expected).all(axis=0)
    differences, sigmas = np.full((2, *response.shape), np.nan, np.float32)
    surface_difference = _compare_surfaces(part, reference, registration, is_shared)
    surface_effect = _bound_surface_effect(surface_difference, is_shared)
    offsets = []
    for index, images in enumerate(zip(response, expected, strict=True)):
        observed, nominal = (_smooth_image(image, is_shared) for image in images)
        level = float(np.median(nominal[is_shared]))
        offsets.append(np.median(observed[is_shared]) / level - 1)
        scale = np.maximum(np.abs(nominal), abs(level) / 4)
        difference = (observed - _fit_background(observed, nominal, is_shared)) / scale
        gradient = np.hypot(*np.gradient(nominal)) / scale
        variance = (
            max(estimate_robust_sigma(difference[is_shared]), PARAMETERS.min_sigma) ** 2
            + (PARAMETERS.misregistration_px * cv2.dilate(gradient, np.ones((3, 3)))) ** 2
            + (PARAMETERS.structure_variation * (nominal - level) / scale) ** 2
        )
        low, high = surface_effect
        if index < part.early_bin_count:  # before the mean early time, the effect is reversed
            low, high = np.minimum(low, -high), np.maximum(high, -low)
        differences[index, is_shared] = difference[is_shared]
        sigmas[index, is_shared] = ((difference - difference.clip(low, high)) / np.sqrt(variance))[
            is_shared
        ]
    # A timing error between the recordings affects the early bins, and scales the others equally.
    late_offsets = np.array(offsets)[part.elapsed >= part.elapsed[-1] / 8]
    median_offset = float(np.ptp(late_offsets))
    return ResponseDifference(
        part.elapsed, response, differences, sigmas, surface_difference, median_offset
    )


def _compare_surfaces(
    part: RiseStack, reference: RiseStack, registration: ImageRegistration, is_shared: np.ndarray
) -> np.ndarray:
    nominal = registration.warp_image(_compute_early_image(reference), is_shared.shape)
    log_ratio = np.log(
        np.where(is_shared, _compute_early_image(part), 1) / np.where(is_shared, nominal, 1)
    )
    smoothed = _smooth_image(log_ratio, is_shared)
    lamp = _fit_background(smoothed, np.zeros_like(smoothed), is_shared)
    return np.where(is_shared, smoothed - lamp, 0)


def _bound_surface_effect(surface_difference: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """The range of differences that arise as lateral diffusion levels a mark on one surface."""
    absorbed = np.exp(surface_difference)
    effects = [np.zeros_like(absorbed)] + [
        _smooth_image(absorbed, is_shared, sigma) / absorbed - 1
        for sigma in PARAMETERS.surface_diffusion_px
    ]
    return PARAMETERS.surface_margin * np.array([np.min(effects, axis=0), np.max(effects, axis=0)])


def find_difference_regions(comparison: ResponseDifference) -> list[DifferenceRegion]:
    """The significant differences, strongest first, each outlined before it has diffused."""
    strength = np.abs(np.nan_to_num(comparison.peak_sigmas))
    is_peak = (strength == cv2.dilate(strength, np.ones((5, 5)))) & (
        strength >= PARAMETERS.min_peak_sigmas
    )
    peaks = np.argwhere(is_peak)[np.argsort(-strength[is_peak])][: PARAMETERS.max_peak_count]
    differences = np.nan_to_num(comparison.difference)
    regions, is_assigned = [], np.zeros(strength.shape, bool)
    for row, column in peaks:
        if is_assigned[row, column]:
            continue
        sigmas = comparison.sigmas[:, row, column]
        sign = np.sign(sigmas[np.abs(sigmas).argmax()])
        contrast = sign * differences[:, row, column]
        is_clear = (sign * sigmas >= PARAMETERS.min_peak_sigmas) & (
            contrast >= contrast[np.abs(sigmas).argmax()] / 2
        )
        mask = _grow_region(sign * differences[is_clear.argmax()], (row, column))
        area = int(mask.sum())
        is_halo = np.count_nonzero(mask & is_assigned) > PARAMETERS.max_overlap_fraction * min(
            area, max(int(is_assigned.sum()), 1)
        )
        if area >= PARAMETERS.min_area_px and not is_halo:
            regions.append(
                DifferenceRegion(mask & ~is_assigned, float(sign * strength[row, column]))
            )
            is_assigned |= mask
    return regions


def _grow_region(image: np.ndarray, seed: tuple[int, int]) -> np.ndarray:
    """The connected pixels above half of the region's peak, starting from the seed's value."""
    peak = image[seed]
    components = cv2.connectedComponents((image >= peak / 2).astype(np.uint8))[1]
    mask = components == components[seed]
    is_core = mask & (image >= np.percentile(image[mask], 95) / 2)
    return is_core if is_core[seed] else np.zeros_like(mask)


def _resample_stack(stack: RiseStack, target: RiseStack) -> RiseStack:
    """Interpolate to the times of ``target``. Rise × √t varies slowly with ln t."""
    source_times, target_times = np.log(stack.elapsed), np.log(target.elapsed)
    weights = np.transpose(
        [np.interp(target_times, source_times, unit) for unit in np.eye(len(source_times))]
    )
    weights *= np.sqrt(stack.elapsed / target.elapsed[:, None])
    images = np.tensordot(weights.astype(np.float32), stack.images, 1)
    return replace(target, images=images)


def _compute_early_image(stack: RiseStack) -> np.ndarray:
    early = slice(stack.early_bin_count)
    return np.average(stack.images[early], axis=0, weights=stack.counts[early])


def _normalize_stack(stack: RiseStack) -> np.ndarray:
    early = _compute_early_image(stack)
    return (stack.images / np.where(early > 0, early, np.nan)).astype(np.float32)


def _compute_structure_image(stack: RiseStack) -> np.ndarray:
    return _normalize_stack(stack)[len(stack.elapsed) // 2 :].mean(axis=0)


def _smooth_image(
    image: np.ndarray, is_valid: np.ndarray, sigma: float = PARAMETERS.smoothing_px
) -> np.ndarray:
    weighted, weights = (
        cv2.GaussianBlur(plane.astype(np.float32), (0, 0), sigma)
        for plane in (np.where(is_valid, image, 0), is_valid)
    )
    return weighted / np.maximum(weights, 1e-6)


def _fit_background(observed: np.ndarray, nominal: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """``nominal`` with the gain and the smooth offset that fit ``observed``, without outliers."""
    rows, columns = np.nonzero(is_valid)
    step = len(rows) // PARAMETERS.background_sample_count + 1
    rows, columns = rows[::step], columns[::step]
    degree = PARAMETERS.background_degree
    y, x = (np.vander(np.linspace(-1, 1, side), degree + 1, True) for side in observed.shape)
    y_powers, x_powers = np.nonzero(np.add.outer(*[np.arange(degree + 1)] * 2) <= degree)
    level = np.median(nominal[rows, columns])
    structure = nominal[rows, columns] - level
    design = np.c_[y[rows][:, y_powers] * x[columns][:, x_powers], structure]
    target = (observed - nominal)[rows, columns]
    residuals = target - np.median(target)
    for _ in range(4):
        limit = PARAMETERS.outlier_sigmas * estimate_robust_sigma(residuals, centre=0)
        is_inlier = np.abs(residuals) <= limit
        coefficients = np.linalg.lstsq(design[is_inlier], target[is_inlier])[0]
        residuals = target - design @ coefficients
    offset = (y[:, y_powers] * coefficients[:-1]) @ x[:, x_powers].T
    return nominal + offset + coefficients[-1] * (nominal - level)
