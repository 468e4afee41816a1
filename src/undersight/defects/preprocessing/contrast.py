"""Each pixel's contrast to sound material, as detectors of format 1 read it."""

from dataclasses import dataclass

import cv2
import numpy as np

from undersight.defects.preprocessing.time_bins import LOG_BIN_COUNT, BinnedRecording
from undersight.preprocess.bad_pixels import estimate_noise_sigma

STEP_COUNT = LOG_BIN_COUNT // 2
_FITTED_PIXEL_COUNT = 10_000
_MIN_RELATIVE_NOISE = 3e-4  # no camera resolves less of a temperature rise, so less is not evidence


@dataclass(eq=False)
class Contrast:
    """Contrast at up to `STEP_COUNT` log-spaced times.

    Attributes
    ----------
    steps : which of the `STEP_COUNT` each image is.
    elapsed, counts, lamp_fraction : as in `BinnedRecording`.
    pattern : the heating just after it began, 1 at a typical pixel: lamp, paint and inlay.
    level : a typical pixel's rise at each step.
    relative : (steps, rows, columns) rise over ``level`` and ``pattern``, less 1. Without a
        baseline, each image less its smooth trend, over ``level``.
    unexplained : what the pattern, spreading sideways, does not explain, in units of ``noise``.
    noise, pattern_noise : a pixel's standard deviation at each step, and in ``pattern``.
    """

    steps: np.ndarray
    elapsed: np.ndarray
    counts: np.ndarray
    lamp_fraction: np.ndarray
    pattern: np.ndarray
    level: np.ndarray
    relative: np.ndarray
    unexplained: np.ndarray
    noise: np.ndarray
    pattern_noise: float


def blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur whose border, like an insulated edge, mirrors."""
    return cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)


def measure_contrast(binned: BinnedRecording, roi_mask: np.ndarray | None = None) -> Contrast:
    """The contrast of ``binned``, relative to the pixels in ``roi_mask``, or to all."""
    steps = np.unique(binned.bins // 2)
    members = (binned.bins // 2 == steps[:, None]) * binned.counts
    counts = members.sum(axis=1)
    merge = (members / counts[:, None]).astype(np.float32)
    images = np.tensordot(merge, binned.images, 1)
    stride = max(2, round((images[0].size / _FITTED_PIXEL_COUNT) ** 0.5))
    is_usable = ~binned.is_dead if roi_mask is None else roi_mask & ~binned.is_dead
    is_sampled = np.zeros_like(is_usable)
    is_sampled[::stride, ::stride] = is_usable[::stride, ::stride]
    is_sampled = is_sampled if is_sampled.sum() > 200 or not is_usable.any() else is_usable

    if binned.baseline is None:
        pattern, level, relative = _normalize_without_baseline(images, counts, is_sampled, binned)
    else:
        pattern, level, relative = _normalize_by_baseline(images, counts, is_sampled)
    residual = remove_spreading(images, pattern, binned.baseline, is_sampled)
    # The early steps are fitted with their own noise, so the images as they are set a floor.
    noise = np.array([estimate_noise_sigma(image) for image in residual])
    noise = np.maximum(noise, np.median(noise * counts**0.5) / counts**0.5 * 0.7)
    noise = np.maximum(noise, _MIN_RELATIVE_NOISE * level)
    residual /= noise.astype(np.float32)[:, None, None]
    return Contrast(
        steps=steps,
        elapsed=merge @ binned.elapsed,
        counts=counts,
        lamp_fraction=merge @ binned.lamp_fraction,
        pattern=pattern,
        level=level,
        relative=relative,
        unexplained=residual,
        noise=noise,
        pattern_noise=max(estimate_noise_sigma(pattern), _MIN_RELATIVE_NOISE),
    )


def _average_early_images(images: np.ndarray, counts: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The weighted mean of the fewest early images that is less noisy than the best frame."""
    information = np.cumsum(counts * level**2)
    early = min(int(np.argmax(information >= 1.3 * level.max() ** 2)), len(level) // 2) + 1
    weights = (counts * level)[:early] / information[early - 1]
    return np.tensordot(weights.astype(np.float32), images[:early], 1)


def _normalize_by_baseline(
    images: np.ndarray, counts: np.ndarray, is_sampled: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rises are known, so absorbed energy divides out of each pixel."""
    rises = images[:, is_sampled]
    total = rises.sum(axis=0)
    heated = rises[:, total >= 0.3 * np.quantile(total, 0.9)] if total.max() > 0 else rises
    level = _clip_to_positive(np.median(heated, axis=1))
    pattern = _average_early_images(images, counts, level)
    sample = pattern[is_sampled]
    is_heated = sample >= min(0.3 * np.quantile(sample, 0.9), sample.max())
    level = _clip_to_positive(
        np.median(rises[:, is_heated] / np.maximum(sample[is_heated], 1e-6), axis=1)
    )
    relative = images / level.astype(np.float32)[:, None, None]
    relative -= pattern
    relative /= np.maximum(pattern, 0.2)
    return pattern, level, relative


def _normalize_without_baseline(
    images: np.ndarray, counts: np.ndarray, is_sampled: np.ndarray, binned: BinnedRecording
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rises are unknown, and the first frames may show defects already, so only a trend goes."""
    medians = np.median(images[:, is_sampled], axis=1)
    images -= medians[:, None, None]
    first = _average_early_images(images, counts, np.ones(len(counts)))
    span = max(3 * float(np.ptp(np.quantile(first[is_sampled], [0.05, 0.95]))), 1e-6)
    relative = subtract_fit(build_trends(first.shape, 3), images, is_sampled)
    if binned.heating.found:
        level = _clip_to_positive(medians - medians.min() + 0.25 * np.ptp(medians))
        span = max(span / 2, level[0])
    else:  # the camera's noise is the one thing that keeps its size when frames are rescaled
        gain = _clip_to_positive(np.array([estimate_noise_sigma(image) for image in images]))
        level = _clip_to_positive(
            gain * 5 * np.quantile(np.abs(relative[:, is_sampled]) / gain[:, None], 0.99)
        )
    relative /= level.astype(np.float32)[:, None, None]
    return 1 + first / np.float32(span), level, relative


def _clip_to_positive(level: np.ndarray) -> np.ndarray:
    return np.maximum(level, max(0.004 * float(level.max()), 1e-9)).astype(np.float64)


def remove_spreading(
    images: np.ndarray, pattern: np.ndarray, baseline: np.ndarray | None, is_sampled: np.ndarray
) -> np.ndarray:
    """Subtract from each image its best linear combination of blurred patterns and a smooth trend.

    In a sound plate a later image is the first one blurred. The fit finds that blur, also where
    heat runs faster one way.
    """
    terms = [*build_trends(pattern.shape, 2), pattern - 1]
    blurred, previous_sigma = pattern - 1, 0.0
    for sigma in (1, 2, 4, 8, 16):
        blurred, previous_sigma = blur_image(blurred, (sigma**2 - previous_sigma**2) ** 0.5), sigma
        terms.append(blurred)
        if sigma in (2, 4, 8):
            along = [
                cv2.Sobel(blurred, cv2.CV_32F, *order, borderType=cv2.BORDER_REFLECT) * sigma**2 / 4
                for order in ((2, 0), (0, 2), (1, 1))
            ]
            terms += [along[0] - along[1], along[2]]
    if baseline is not None:  # the baseline frame's own noise is in every image
        terms.append((baseline - blur_image(baseline, 2)) / (np.abs(images[0]).mean() + 1e-9))
    return subtract_fit(terms, images, is_sampled)


def build_trends(shape: tuple[int, ...], degree: int) -> list[np.ndarray]:
    y, x = (np.linspace(-1, 1, length, dtype=np.float32) for length in shape)
    return [np.outer(y**m, x**n) for m in range(degree + 1) for n in range(degree + 1 - m)]


def subtract_fit(terms: list[np.ndarray], images: np.ndarray, is_sampled: np.ndarray) -> np.ndarray:
    """Return each image less its robust least-squares fit of ``terms``."""
    basis = np.array(terms, np.float32)
    design, values = basis[:, is_sampled].astype(float), images[:, is_sampled].astype(float)
    weights = np.ones(values.shape[1])
    for _ in range(5):
        weighted = design * weights
        normal = weighted @ design.T
        # Without noise, the faintest early trace of a defect would explain all of it away.
        normal += np.diag(1e-5 * np.diag(normal) + weights.sum() * _MIN_RELATIVE_NOISE**2)
        coefficients = np.linalg.solve(normal, weighted @ values.T).T
        residual = (values - coefficients @ design) ** 2
        residual = (residual / (residual @ weights + 1e-30)[:, None]).sum(axis=0)
        weights = 1 / (1 + (residual / (2.5 * np.median(residual) + 1e-30)) ** 2)
    return images - np.tensordot(coefficients.astype(np.float32), basis, 1)
