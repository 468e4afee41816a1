"""A step in thickness under much of the frame, which no comparison with the majority can show.

Where the first interface is shallower, the surface cools more slowly. Two large areas with distinct
cooling curves are therefore a built-in step or a wide disbond, and only the nominal thickness tells
which.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from undersight.defects.detectors import classes
from undersight.defects.detectors.candidates import Candidate
from undersight.defects.echoes import fit_echo_time
from undersight.defects.preprocessing.contrast import blur_image
from undersight.defects.preprocessing.time_bins import BinnedRecording
from undersight.defects.wall import PARAMETERS as WALL_PARAMETERS


@dataclass(frozen=True)
class StepParameters:
    """Contrasts are logarithms of a late rise over the early one."""

    min_bin_count: int = 8
    early_bin_fraction: float = 0.2
    min_area_fraction: float = 0.15  # of the examined area, on either side
    min_warm_fraction: float = 0.25  # in one piece; the detector resolves smaller areas
    min_contrast: float = 0.02
    min_separation: float = 5.0  # between the two sides, over the spread within each
    min_unfitted_separation: float = 6.0  # where no single interface explains the contrast
    max_pattern_step: float = 0.1  # in the early rise across the border; inlay has more
    log_time_scale: float = 0.2
    max_same_log_time: float = 0.5  # by which a candidate within the area may be shallower


PARAMETERS = StepParameters()
_QUARTILE_RANGE_SIGMAS = 1.35


def _split_values(values: np.ndarray) -> tuple[float, float, float]:
    """Return the midpoint of the two modes of ``values``, their distance, and their spread."""
    threshold, distance, spread = float(np.mean(np.quantile(values, [0.1, 0.9]))), 0.0, math.inf
    for _ in range(4):
        sides = values[values <= threshold], values[values > threshold]
        if min(map(len, sides)) < PARAMETERS.min_area_fraction * len(values):
            return threshold, 0.0, math.inf
        low, high = (float(np.median(side)) for side in sides)
        threshold, distance = (low + high) / 2, high - low
        spread = max(float(np.ptp(np.quantile(side, [0.25, 0.75]))) for side in sides)
    return threshold, distance, spread


def _find_warm_area(
    binned: BinnedRecording, is_examined: np.ndarray
) -> tuple[np.ndarray, float | None] | None:
    """Return the area that cools more slowly than the rest, and its interface's time if known."""
    early_count = max(round(PARAMETERS.early_bin_fraction * len(binned.images)), 1)
    weight = blur_image(is_examined.astype(np.float32), 1) + 1e-6
    images = np.array([blur_image(image * is_examined, 1) / weight for image in binned.images])
    pattern = images[:early_count].mean(axis=0)
    if pattern[is_examined].min() <= 0:
        return None
    ratios = np.log(np.maximum(images[early_count:] / np.where(is_examined, pattern, 1), 1e-3))
    splits = [_split_values(ratio[is_examined][:: 1 + ratio.size // 5000]) for ratio in ratios]
    index = max(range(len(splits)), key=lambda k: splits[k][1] / (splits[k][2] + 0.002))
    threshold, distance, spread = splits[index]
    if distance < max(
        PARAMETERS.min_contrast, PARAMETERS.min_separation * spread / _QUARTILE_RANGE_SIGMAS
    ):
        return None
    is_warm = (ratios[index] > threshold) & is_examined
    is_cool = ~is_warm & is_examined
    kernel = np.ones((7, 7), np.uint8)
    near_warm, near_cool = (
        cv2.dilate(side.astype(np.uint8), kernel) > 0 for side in (is_warm, is_cool)
    )
    pattern_step = math.log(
        np.median(pattern[is_warm & near_cool]) / np.median(pattern[is_cool & near_warm])
    )
    cores = is_warm & ~near_cool, is_cool & ~near_warm
    if abs(pattern_step) > PARAMETERS.max_pattern_step or not all(core.any() for core in cores):
        return None
    warm_curve, cool_curve = (
        binned.images[:, core].sum(axis=1) / pattern[core].sum() for core in cores
    )
    contrast = warm_curve / np.maximum(cool_curve, 0.01 * cool_curve.max()) - 1
    time = fit_echo_time(binned, contrast)
    is_distinct = distance > PARAMETERS.min_unfitted_separation * spread / _QUARTILE_RANGE_SIGMAS
    return (is_warm, time) if time is not None or is_distinct else None


def add_thickness_step(
    candidates: list[Candidate],
    binned: BinnedRecording,
    is_examined: np.ndarray,
    nominal_time: float | None,
) -> list[Candidate]:
    """Return ``candidates`` with each wide, thinner area instead of the candidates it explains.

    Such an area is a defect if it is well short of ``nominal_time``, and structure otherwise.
    """
    if (
        binned.baseline is None
        or binned.heating.periodic
        or len(binned.images) < PARAMETERS.min_bin_count
    ):
        return candidates
    step = _find_warm_area(binned, is_examined) if is_examined.any() else None
    if step is None:
        return candidates
    is_warm, time = step
    labels, _ = ndimage.label(is_warm)
    areas = np.bincount(labels.ravel())
    max_thin_time = WALL_PARAMETERS.max_thickness_fraction**2 * (nominal_time or 0)
    is_thin = time is not None and time < max_thin_time
    label = classes.CLASSES[classes.SUBSURFACE if is_thin else classes.STRUCTURE]
    log_time = None if time is None else (math.log(time), PARAMETERS.log_time_scale)
    steps = [
        Candidate(window, labels[window] == number, label, 1.0, log_time=log_time)
        for number, window in enumerate(ndimage.find_objects(labels), 1)
        if areas[number] > PARAMETERS.min_warm_fraction * is_examined.sum()
    ]
    if not steps:
        return candidates

    if log_time is None:  # nothing shows that the other candidates belong to it
        return candidates + steps
    min_same_log_time = log_time[0] - PARAMETERS.max_same_log_time

    def is_explained(candidate: Candidate) -> bool:
        """Whether it is the thicker side, or a piece of the thinner one."""
        if candidate.log_time and candidate.log_time[0] < min_same_log_time:
            return candidate.area > PARAMETERS.min_area_fraction * is_examined.sum()
        is_piece = any(candidate.has_overlap(area) for area in steps) and is_thin
        return is_piece or candidate.area > 0.3 * PARAMETERS.min_area_fraction * is_examined.sum()

    return [candidate for candidate in candidates if not is_explained(candidate)] + steps
