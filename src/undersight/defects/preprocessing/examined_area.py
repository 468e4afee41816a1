"""Which pixels a recording examines: those that measure, and that the excitation reached."""

from dataclasses import dataclass

import cv2
import numpy as np

from undersight.defects.preprocessing.time_bins import BinnedRecording


@dataclass(frozen=True)
class ExaminedAreaParameters:
    """Rises are fractions of a well-heated pixel's, which is the ``reference_quantile``."""

    reference_quantile: float = 0.97
    min_valid_rise: float = 0.06  # below it a pixel takes no part in any statistic
    min_examined_rise: float = 0.18  # below it defects are reported, but their absence is not
    min_width_px: int = 5  # a narrower dark or constant area is a mark, and stays


PARAMETERS = ExaminedAreaParameters()


def _remove_narrow_areas(mask: np.ndarray) -> np.ndarray:
    kernel = np.ones((PARAMETERS.min_width_px, PARAMETERS.min_width_px), np.uint8)
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, kernel) > 0


def measure_relative_rise(binned: BinnedRecording) -> np.ndarray:
    """Return each pixel's response to the excitation; 1 where it is well heated or unknown."""
    images = binned.images[: binned.time_bin_count]
    if not binned.heating.found or (binned.baseline is None and len(images) < 2):
        return np.ones(binned.shape, np.float32)
    if binned.has_lock_in and binned.baseline is None:
        rise = binned.images[-2]
    else:
        level = images[:, ::3, ::3][
            :, binned.is_valid[::3, ::3] | ~binned.is_valid[::3, ::3].any()
        ].mean(axis=1)
        # The projection on the mean curve is the least noisy measure of a pixel's amplitude.
        weights = binned.counts[: len(level)]
        weights = weights * (level - np.average(level, weights=weights) * (binned.baseline is None))
        rise = np.tensordot((weights / (np.abs(weights).sum() or 1)).astype(np.float32), images, 1)
    rise = cv2.blur(rise, (3, 3))
    # A median over a small area ignores a hot spot, so that it cannot set the reference.
    reference = float(np.quantile(rise[binned.is_valid], PARAMETERS.reference_quantile))
    typical = float(np.median(rise[binned.is_valid & (rise >= min(0.1 * reference, reference))]))
    reference = min(reference, 1.5 * typical)
    if reference <= 0:
        return np.ones_like(rise)
    if binned.baseline is None and not binned.has_lock_in:
        # The fall stands in for the rise, but a defect that holds its heat hardly falls either.
        is_heated = binned.is_valid & (rise >= typical)
        rise[images[-1] > np.median(images[-1][is_heated])] = reference
    return rise / reference


def find_examined_pixels(binned: BinnedRecording) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixels that take part in detection, and those of them that count as examined."""
    rise = measure_relative_rise(binned)
    is_constant = (binned.images == binned.images[0]).all(axis=0) & (len(binned.images) > 1)
    is_valid = binned.is_valid & ~_remove_narrow_areas(
        is_constant | (rise < PARAMETERS.min_valid_rise)
    )
    if not is_valid.any():
        return binned.is_valid, is_valid
    return is_valid, is_valid & ~_remove_narrow_areas(rise < PARAMETERS.min_examined_rise)
