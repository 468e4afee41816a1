"""The detection limit: simulated flaws are multiplied into the recording, and sought again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit

from undersight.defects.detectors import classes
from undersight.defects.detectors.candidates import find_window
from undersight.defects.detectors.network import DefectDetector
from undersight.defects.detectors.pyramid import compute_logit
from undersight.defects.echoes import compute_flaw_contrast
from undersight.defects.preprocessing.contrast import blur_image
from undersight.defects.preprocessing.time_bins import BinnedRecording


@dataclass(frozen=True)
class FlawParameters:
    """The flaws lie in a grid of 3×3 cells, each diameter in three of them."""

    diameter_fractions: tuple[float, ...] = (0.17, 0.3, 0.55)  # of a cell's side
    min_diameter_px: float = 4.0
    min_found_fraction: float = 2 / 3  # of the flaws of one diameter
    overview_side_px: int = 112
    detail_side_px: int = 96
    min_detail_scale: float = 1.7  # a frame this much larger than its overview gets a detail view
    default_diffusion_length_px: float = 10.0  # where the scale or the material is unknown


PARAMETERS = FlawParameters()


class LimitPoint(NamedTuple):
    """The smallest diameter found at one characteristic time; None if none was found."""

    characteristic_time: float | None
    min_diameter_px: float | None


def _place_flaws(is_free: np.ndarray) -> list[tuple[int, np.ndarray, float]]:
    """Return each flaw's size index, mask and diameter. Cells without room get none."""
    if not is_free.any():
        return []
    rows, columns = find_window(is_free)
    row_edges, column_edges = (
        np.linspace(part.start, part.stop, 4).astype(int) for part in (rows, columns)
    )
    side = math.sqrt((row_edges[1] - row_edges[0]) * (column_edges[1] - column_edges[0]))
    y, x = np.ogrid[: is_free.shape[0], : is_free.shape[1]]
    flaws = []
    for row, column in np.ndindex(3, 3):
        index = (row + column) % 3
        diameter = max(PARAMETERS.diameter_fractions[index] * side, PARAMETERS.min_diameter_px)
        cell = is_free[
            row_edges[row] : row_edges[row + 1], column_edges[column] : column_edges[column + 1]
        ]
        clearance = cv2.distanceTransform(np.pad(cell, 1).astype(np.uint8), cv2.DIST_L2, 3)
        if clearance.max() >= diameter / 2:
            top, left = np.unravel_index(cv2.blur(clearance, (5, 5)).argmax(), clearance.shape)
            distance = np.hypot(
                y - (row_edges[row] + top - 1), x - (column_edges[column] + left - 1)
            )
            flaws.append((index, distance <= diameter / 2, diameter))
    return flaws


def inject_flaws(
    binned: BinnedRecording, mask: np.ndarray, time: float | None, diffusion_length_px: float
) -> BinnedRecording:
    """Return the recording with flaws under ``mask``, whose contrast spreads sideways with time."""
    count, heating = binned.time_bin_count, binned.heating
    rise = binned.images.copy()
    if binned.baseline is None:  # a half-space's rise at the end, in place of the unknown offset
        middle = int(np.searchsorted(binned.elapsed[:count], binned.duration / 4))
        rise[:count] += (
            np.maximum(rise[min(middle, count - 1)] - rise[count - 1], 0) - rise[count - 1]
        )
    rise[count:] = binned.images[count : count + 1]
    # The heat at the surface entered over the whole pulse, so on average it is younger.
    ages = binned.elapsed - np.minimum(binned.elapsed, heating.end - heating.onset) / 2
    ages[count:] = binned.elapsed[count:] / math.tau
    sigmas = diffusion_length_px * np.sqrt(2 * ages / binned.duration)
    coverage = mask.astype(np.float32)
    for image, contrast, sigma in zip(
        rise, compute_flaw_contrast(binned, time), sigmas, strict=True
    ):
        image *= contrast * blur_image(coverage, min(math.hypot(sigma, 0.5), max(mask.shape) / 4))
    return replace(binned, images=binned.images + rise)


def _try_flaws(
    detector: DefectDetector,
    binned: BinnedRecording,
    is_free: np.ndarray,
    time: float | None,
    diffusion_length_px: float,
) -> list[tuple[float, bool]]:
    """Return each diameter that had room, and whether flaws of it were found."""
    if not (flaws := _place_flaws(is_free)):
        return []
    mask = np.any([mask for _, mask, _ in flaws], axis=0)
    flawed = inject_flaws(binned, mask, time, diffusion_length_px)
    channels = detector.predict_channels(detector.build_input(flawed))
    probability = expit(compute_logit(channels, [classes.SUBSURFACE, classes.SURFACE]))
    hits: dict[float, list[bool]] = {}
    for _, mask, diameter in flaws:
        hits.setdefault(diameter, []).append(
            np.quantile(probability[mask], 0.75) >= detector.threshold
        )
    return [
        (diameter, bool(np.mean(found) >= PARAMETERS.min_found_fraction))
        for diameter, found in hits.items()
    ]


def _select_detail_window(is_free: np.ndarray) -> tuple[slice, slice]:
    """Return the window that lies furthest inside the free pixels."""
    clearance = cv2.distanceTransform(np.pad(is_free, 1).astype(np.uint8), cv2.DIST_C, 3)
    side = PARAMETERS.detail_side_px
    centre = np.unravel_index(clearance.argmax(), clearance.shape)
    top, left = (
        max(min(int(c) - side // 2, n - side), 0)
        for c, n in zip(centre, is_free.shape, strict=True)
    )
    return slice(top, top + side), slice(left, left + side)


def measure_detection_limit(
    detector: DefectDetector,
    binned: BinnedRecording,
    is_free: np.ndarray,
    times: Sequence[float | None],
    diffusion_length_px: float | None,
) -> list[LimitPoint]:
    """Return, for each of ``times``, the smallest diameter from which all larger ones are found.

    Parameters
    ----------
    is_free : the examined pixels outside findings, where flaws may be placed.
    times : the flaws' depth²/diffusivity in the recording's unit; None for transmission.
    diffusion_length_px : how far heat spreads sideways during the recording, if known.
    """
    scale = max(math.sqrt(is_free.size) / PARAMETERS.overview_side_px, 1)
    has_detail = scale >= PARAMETERS.min_detail_scale
    scale = scale if has_detail else 1
    shape = (max(round(is_free.shape[0] / scale), 1), max(round(is_free.shape[1] / scale), 1))
    overview = binned.resize_to(shape) if has_detail else binned
    overview_free = (
        cv2.resize(is_free.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA) > 0.9
    )
    length = diffusion_length_px or PARAMETERS.default_diffusion_length_px * max(scale / 2, 1)
    window = _select_detail_window(is_free)
    points = []
    for time in times:
        trials = _try_flaws(detector, overview, overview_free, time, length / scale)
        trials = [(diameter * scale, is_found) for diameter, is_found in trials]
        if has_detail and trials and all(is_found for _, is_found in trials):
            smallest = min(trials)[0]
            details = _try_flaws(detector, binned.crop_to(window), is_free[window], time, length)
            trials += [trial for trial in details if trial[0] < smallest]
        largest_missed = max((diameter for diameter, is_found in trials if not is_found), default=0)
        found = [diameter for diameter, _ in trials if diameter > largest_missed]
        points.append(LimitPoint(time, min(found, default=None)))
    return points
