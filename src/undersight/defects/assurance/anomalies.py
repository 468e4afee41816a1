"""Coherent anomalies in the contrast maps that no finding and no surface pattern explains."""

from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.statistics import estimate_robust_sigma
from undersight.defects.preprocessing.contrast import blur_image


@dataclass(frozen=True)
class AnomalyParameters:
    """Lengths are in the pixels of one pyramid level."""

    blob_sigma_px: float = 1.5
    min_side_px: int = 40
    min_significance: float = 9.0  # robust sigmas of the map's own blobs
    min_contrast: float = 0.006  # of the rise
    min_contrast_to_pattern: float = 1.5  # over the sharpest step of the surface pattern nearby
    pattern_quantile: float = 0.9  # of all its steps: inlay of one colour shows no step itself
    min_wide_contrast: float = 0.06
    wide_contrast_to_pattern: float = 0.5  # over the range of the pattern, lamp included
    margin_px: int = 5


PARAMETERS = AnomalyParameters()


def _filter_blobs(image: np.ndarray, weight: np.ndarray) -> np.ndarray:
    inner, outer = (
        blur_image(image * weight, sigma) / (blur_image(weight, sigma) + 1e-6)
        for sigma in (PARAMETERS.blob_sigma_px, 3 * PARAMETERS.blob_sigma_px)
    )
    return inner - outer


def _find_wide_anomaly(
    maps: list[np.ndarray], pattern: np.ndarray, is_free: np.ndarray
) -> tuple[float, float] | None:
    """Return the peak of a contrast too wide for a blob, which uneven heating does not explain."""
    pattern_range = np.ptp(np.quantile(pattern[is_free], [0.05, 0.95]))
    limit = PARAMETERS.min_wide_contrast + PARAMETERS.wide_contrast_to_pattern * pattern_range
    for image in maps:
        if np.ptp(np.quantile(blur_image(image, 1)[is_free], [0.05, 0.95])) > limit:
            row, column = np.unravel_index(np.where(is_free, image, -np.inf).argmax(), image.shape)
            return float(row + 0.5) / image.shape[0], float(column + 0.5) / image.shape[1]
    return None


def find_unexplained_anomaly(
    contrasts: np.ndarray, pattern: np.ndarray, is_examined: np.ndarray, is_explained: np.ndarray
) -> tuple[float, float] | None:
    """Return the (row, column) of the most significant anomaly, as fractions of the frame.

    Parameters
    ----------
    contrasts : (maps, rows, columns), as fractions of the rise.
    pattern : the early rise, 1 at a typical pixel.
    is_explained : the pixels of findings.
    """
    images = [*contrasts, pattern, is_examined.astype(np.float32), is_explained.astype(np.float32)]
    kernel = np.ones((2 * PARAMETERS.margin_px + 1,) * 2, np.uint8)
    best_significance, position = PARAMETERS.min_significance, None
    while True:
        *maps, pattern, weight, explained = images
        is_excluded = cv2.dilate(((weight < 0.99) | (explained > 0)).astype(np.uint8), kernel) > 0
        is_excluded[:2] = is_excluded[-2:] = is_excluded[:, :2] = is_excluded[:, -2:] = True
        if is_excluded.all():
            return position
        weight = weight * (cv2.dilate(explained, np.ones((3, 3))) == 0)  # findings cast no halo
        steps = np.abs(_filter_blobs(np.log(np.maximum(pattern, 0.05)), weight))
        steps = np.maximum(steps, np.quantile(steps[~is_excluded], PARAMETERS.pattern_quantile))
        limit = np.maximum(
            PARAMETERS.min_contrast_to_pattern * cv2.dilate(steps, kernel), PARAMETERS.min_contrast
        )
        for image in maps:
            blobs = _filter_blobs(image, weight)
            sigma = estimate_robust_sigma(blobs[~is_excluded]) + 1e-9
            significance = np.where(
                (np.abs(blobs) > limit) & ~is_excluded, np.abs(blobs) / sigma, 0
            )
            row, column = np.unravel_index(significance.argmax(), significance.shape)
            if significance[row, column] > best_significance:
                best_significance = significance[row, column]
                position = (float(row + 0.5) / image.shape[0], float(column + 0.5) / image.shape[1])
        if min(pattern.shape) < PARAMETERS.min_side_px:
            return position or _find_wide_anomaly(maps, pattern, (weight > 0.99) & (explained == 0))
        images = [
            cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            for image in images
        ]
