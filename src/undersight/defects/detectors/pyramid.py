"""Run the detector at several resolutions, and turn its channels into candidates.

The network is trained on frames of about 128 pixels a side. A defect in a larger frame is outlined
at the level that resolves it well, and scored at every level that resolves it at all.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.special import expit

from undersight.defects.detectors import classes
from undersight.defects.detectors.candidates import Candidate, Window, rasterize_candidates
from undersight.defects.detectors.network import DefectDetector, Inputs
from undersight.defects.preprocessing.time_bins import BinnedRecording
from undersight.preprocess.bad_pixels import fill_pixels


@dataclass(frozen=True)
class PyramidParameters:
    """Lengths are in the pixels of one level."""

    min_side_px: int = 48
    max_overview_side_px: int = 190  # of the level that gives the classes and depths of sound areas
    min_area_px: int = 8
    min_resolved_diameter_px: float = 7
    well_resolved_diameter_px: float = 15
    max_scored_diameter_px: float = 56
    min_covered_fraction: float = 0.6  # of a coarse candidate, for finer ones to stand in for it
    min_part_fraction: float = 0.03  # of a region, for a boundary to split it off
    min_non_defect_area_px: int = 12
    non_defect_threshold: float = 0.8


PARAMETERS = PyramidParameters()


def compute_logit(channels: np.ndarray, class_indices: list[int]) -> np.ndarray:
    """Return the log odds of the classes ``class_indices`` against all others."""
    logits = channels[: len(classes.CLASSES)]
    odds = np.exp(np.maximum(logits - logits.max(axis=0), -40))
    is_selected = np.isin(np.arange(len(logits)), class_indices)
    return np.log(odds[is_selected].sum(axis=0) / odds[~is_selected].sum(axis=0))


@dataclass(eq=False)
class PyramidLevel:
    """The channels for pixels ``scale`` times as wide as those of a frame of ``frame_shape``."""

    scale: int
    frame_shape: tuple[int, int]
    channels: np.ndarray
    is_valid: np.ndarray

    def __post_init__(self) -> None:
        if not self.is_valid.all():  # so that enlarging does not mix in undefined outputs
            fill_pixels(self.channels, ~self.is_valid)
        self.defect_logit = compute_logit(self.channels, [classes.SUBSURFACE, classes.SURFACE])

    def upsample_map(self, image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, self.frame_shape[::-1], interpolation=cv2.INTER_LINEAR)

    def locate_pixels(self, window: Window, mask: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return this level's row and column for each pixel of a mask in the frame."""
        return tuple(
            ((indices + part.start + 0.5) * length / frame_length).astype(int)
            for indices, part, length, frame_length in zip(
                np.nonzero(mask), window, self.is_valid.shape, self.frame_shape, strict=True
            )
        )


@dataclass(eq=False)
class Prediction:
    """The candidates of any score, and maps of the frame's size.

    ``log_time`` is the logarithm of the first interface's characteristic time, in the recording's
    unit, and ``log_scale`` that of its Laplace error.
    """

    candidates: list[Candidate]
    log_time: np.ndarray
    log_scale: np.ndarray
    is_defect: np.ndarray
    is_background: np.ndarray
    is_transmission: bool
    is_statistical: bool = False  # the candidates come from the detector without a model


def predict_candidates(
    detector: DefectDetector, binned: BinnedRecording, inputs: Inputs | None = None
) -> Prediction:
    """Run ``detector`` at full, half, quarter... resolution. ``inputs`` may be built already."""
    levels = list(_iter_levels(detector, binned, inputs or detector.build_input(binned)))
    candidates: list[Candidate] = []
    for level in levels:
        is_boundary = level.upsample_map(level.channels[classes.BOUNDARY]) > 0
        is_defect = (level.upsample_map(level.defect_logit) > 0) & binned.is_valid
        for window, mask in _iter_regions(is_defect, is_boundary, level.scale):
            candidate = _score_region(detector, window, mask, level, levels, binned.duration)
            if level.scale == 1:
                candidates.append(candidate)
            else:
                candidates = _merge_candidate(candidates, candidate, level.scale)
    overview = next(
        level
        for level in levels
        if level.is_valid.size <= PARAMETERS.max_overview_side_px**2 or level is levels[-1]
    )
    is_defect = rasterize_candidates([c for c in candidates if c.is_confident], binned.shape)
    candidates += _find_non_defects(overview, binned.is_valid & ~is_defect, binned.duration)
    log_time, log_scale, background = (
        overview.upsample_map(image)
        for image in (
            overview.channels[classes.LOG_TIME],
            overview.channels[classes.LOG_SCALE],
            compute_logit(overview.channels, [classes.BACKGROUND]),
        )
    )
    is_part = overview.is_valid & (compute_logit(overview.channels, [classes.BACKGROUND]) < 0)
    return Prediction(
        candidates,
        log_time + math.log(binned.duration),
        log_scale,
        overview.upsample_map(overview.defect_logit) > 0,
        (background > 0) & ~is_defect,
        bool(overview.channels[classes.TRANSMISSION][is_part].sum() > 0),
    )


def _iter_levels(
    detector: DefectDetector, binned: BinnedRecording, inputs: Inputs
) -> Iterator[PyramidLevel]:
    frame_shape, scale = binned.shape, 1
    while True:
        yield PyramidLevel(
            scale, frame_shape, detector.predict_channels(inputs, is_mirrored=True), binned.is_valid
        )
        if min(binned.shape) < 2 * PARAMETERS.min_side_px:
            return
        binned = binned.resize_to(((binned.shape[0] + 1) // 2, (binned.shape[1] + 1) // 2))
        inputs, scale = detector.build_input(binned), 2 * scale


def _iter_regions(
    is_inside: np.ndarray, is_boundary: np.ndarray, scale: int
) -> Iterator[tuple[Window, np.ndarray]]:
    """Yield the connected regions; one that boundaries cut into sizeable parts yields those."""
    min_area = PARAMETERS.min_area_px * scale**2
    labels, _ = ndimage.label(is_inside)
    for number, window in enumerate(ndimage.find_objects(labels), 1):
        region = labels[window] == number
        if region.sum() < min_area:
            continue
        parts, _ = ndimage.label(region & ~is_boundary[window])
        min_part_area = max(min_area, PARAMETERS.min_part_fraction * region.sum())
        sizeable = np.flatnonzero(np.bincount(parts.ravel())[1:] >= min_part_area) + 1
        masks = [region]
        if len(sizeable) > 1:
            fill_pixels(parts[None], ~np.isin(parts, sizeable))
            masks = [region & (parts == part) for part in sizeable]
        # A sliver under three pixels wide is a faulty line or border of the sensor.
        kernel = np.ones((2 * scale + 1, 2 * scale + 1), np.uint8)
        for mask in masks:
            if cv2.erode(np.pad(mask, 1).astype(np.uint8), kernel).any():
                yield window, mask


def _score_region(
    detector: DefectDetector,
    window: Window,
    mask: np.ndarray,
    source: PyramidLevel,
    levels: list[PyramidLevel],
    duration: float,
) -> Candidate:
    """Return the region with its score and depth, averaged over the levels that resolve it."""
    candidate = Candidate(window, mask, "", 0)
    # The rim is uncertain whether or not the defect is real.
    logits = source.defect_logit[source.locate_pixels(window, mask)]
    is_core = logits >= np.median(logits)
    estimates = []
    for level in levels:
        diameter = candidate.diameter / level.scale
        is_resolved = (
            PARAMETERS.min_resolved_diameter_px <= diameter <= PARAMETERS.max_scored_diameter_px
        )
        if (
            level is source
            or is_resolved
            or (level is levels[-1] and diameter > PARAMETERS.max_scored_diameter_px)
        ):
            rows, columns = (indices[is_core] for indices in level.locate_pixels(window, mask))
            values = level.channels[:, rows, columns]
            surface = values[classes.SURFACE] - values[classes.SUBSURFACE]
            samples = [level.defect_logit[rows, columns], surface, *values[classes.LOG_TIME :]]
            estimates.append(np.median(samples, axis=1))
    logit, surface_logit = np.mean(estimates, axis=0)[:2]
    # A level that does not see the defect reads the depth of the wall behind it.
    log_time, log_scale = np.average(
        estimates, axis=0, weights=expit(np.array(estimates)[:, 0]) ** 2
    )[2:]
    candidate.score = float(expit(logit - detector.surface_penalty * expit(surface_logit)))
    candidate.max_level_score = float(expit(np.max(estimates, axis=0)[0]))
    candidate.threshold = detector.threshold
    candidate.label = classes.CLASSES[classes.SURFACE if surface_logit > 0 else classes.SUBSURFACE]
    # Under two materials the parts of one defect read different depths, and either may be right.
    log_times = source.channels[classes.LOG_TIME][source.locate_pixels(window, mask)]
    spread = np.abs(np.quantile(log_times, [0.05, 0.95]) - log_time).max() / math.log(10)
    candidate.log_time = (
        float(log_time) + math.log(duration),
        max(math.exp(log_scale), float(spread)),
    )
    return candidate


def _merge_candidate(candidates: list[Candidate], coarse: Candidate, scale: int) -> list[Candidate]:
    """Return ``candidates`` with ``coarse`` instead of the finer ones that it explains better."""
    overlapping = [finer for finer in candidates if finer.has_overlap(coarse)]
    confident = [finer for finer in overlapping if finer.is_confident]
    diameter = coarse.diameter / scale
    if diameter < PARAMETERS.min_resolved_diameter_px or (confident and not coarse.is_confident):
        return candidates
    covered_fraction = sum(coarse.count_shared_pixels(finer) for finer in confident) / coarse.area
    if covered_fraction > PARAMETERS.min_covered_fraction and (
        diameter < PARAMETERS.well_resolved_diameter_px or len(confident) > 1
    ):
        return candidates
    if not confident and any(
        finer.max_level_score > coarse.max_level_score for finer in overlapping
    ):
        return candidates
    return [*(finer for finer in candidates if finer not in overlapping), coarse]


def _find_non_defects(level: PyramidLevel, is_free: np.ndarray, duration: float) -> list[Candidate]:
    """Return the structure and the surface marks that ``level`` shows in the pixels ``is_free``."""
    candidates = []
    for index in (classes.STRUCTURE, classes.SURFACE_MARK):
        logit = level.upsample_map(compute_logit(level.channels, [index]))
        labels, _ = ndimage.label((logit > 0) & is_free, np.ones((3, 3)))
        for number, window in enumerate(ndimage.find_objects(labels), 1):
            mask = labels[window] == number
            if mask.sum() < PARAMETERS.min_non_defect_area_px * level.scale**2:
                continue
            rows, columns = level.locate_pixels(window, mask)
            values = level.channels[classes.LOG_TIME :, rows, columns]
            log_time, log_scale = np.median(values, axis=1)
            candidate = Candidate(
                window,
                mask,
                classes.CLASSES[index],
                float(expit(np.quantile(logit[window][mask], 0.75))),
                PARAMETERS.non_defect_threshold,
            )
            if index == classes.STRUCTURE:
                candidate.log_time = (float(log_time) + math.log(duration), math.exp(log_scale))
            candidates.append(candidate)
    return candidates
