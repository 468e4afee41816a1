"""Replace the detector's interface times by the plate fit, where the wall is laterally uniform."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from undersight.defects.analysis import PartSpecification, RecordingAnalysis
from undersight.defects.detectors.candidates import Candidate, rasterize_candidates
from undersight.defects.detectors.pyramid import Prediction
from undersight.defects.plate.interface_fit import BinTiming, fit_interface_times
from undersight.defects.preprocessing.slots import assign_slots
from undersight.defects.preprocessing.time_bins import select_usable_frames
from undersight.defects.wall import add_thin_areas, measure_wall_time


@dataclass(frozen=True)
class WallRefinementParameters:
    """The fit runs on a grid of at most ``max_pixel_count`` cells.

    Attributes
    ----------
    uniformity_depths : the σ of the neighbourhood that must be uniform, over the wall thickness.
    max_log_deviation : of a cell's characteristic time from its neighbourhood's mean.
    log_time_scale : the Laplace scale of the error of a fitted time's logarithm.
    min_fitted_fraction : of a defect's area, for its depth to be taken from the fit.
    remaining_wall_percentile : of the fitted times within such a defect.
    """

    max_pixel_count: int = 8000
    smoothing_cells: float = 1.0
    diffusion_range_cells: tuple[float, float] = (0.4, 12.0)
    uniformity_depths: float = 0.5
    min_uniformity_cells: float = 2.0
    max_log_deviation: float = 0.1
    log_time_scale: float = 0.04
    min_fitted_fraction: float = 0.25
    remaining_wall_percentile: float = 5.0


PARAMETERS = WallRefinementParameters()


def refine_wall(
    analysis: RecordingAnalysis, part: PartSpecification, refine_defects: bool
) -> RecordingAnalysis:
    """Return the analysis with fitted interface times, and what follows from them.

    The analysis is unchanged without a diffusivity, pre-excitation frames, and a flash or a pulse
    on the camera's side. With ``refine_defects``, wide defects get their depth from the fit too.
    """
    prediction, binned = analysis.prediction, analysis.binned
    is_applicable = analysis.excitation in ("flash", "long pulse") and binned.baseline is not None
    if not (prediction and part.diffusivity and analysis.has_time_scale and is_applicable):
        return analysis
    log_time = _fit_uniform_areas(analysis, prediction, part.diffusivity.value)
    is_fitted = np.isfinite(log_time) & analysis.is_examined
    prediction = replace(
        prediction,
        log_time=np.where(is_fitted, log_time, prediction.log_time),
        log_scale=np.where(is_fitted, math.log(PARAMETERS.log_time_scale), prediction.log_scale),
        is_defect=prediction.is_defect | is_fitted,  # within a defect, these keep their own depth
    )
    candidates = prediction.candidates
    if nominal_time := part.compute_time(part.thickness_mm):
        candidates = add_thin_areas(prediction, analysis.is_examined, binned.duration, nominal_time)
    candidates = [
        _refine_candidate(candidate, log_time)
        if refine_defects or candidate not in prediction.candidates
        else candidate
        for candidate in candidates
    ]
    confident = [candidate for candidate in candidates if candidate.is_confident]
    is_sound = analysis.is_examined & ~rasterize_candidates(confident, binned.shape)
    wall_time = measure_wall_time(prediction, is_sound, binned.duration)
    return replace(analysis, prediction=prediction, candidates=candidates, wall_time=wall_time)


def _fit_uniform_areas(
    analysis: RecordingAnalysis, prediction: Prediction, diffusivity: float
) -> np.ndarray:
    """The logarithm of the fitted time at each pixel; NaN where the plate model does not apply."""
    binned, heating, times = analysis.binned, analysis.binned.heating, analysis.recording.times
    assert times is not None
    step = math.ceil(math.sqrt(binned.is_valid.size / PARAMETERS.max_pixel_count))
    shape = (math.ceil(binned.shape[0] / step), math.ceil(binned.shape[1] / step))
    grid = binned.resize_to(shape)
    ages = _compute_heat_ages(binned.elapsed, heating.end - heating.onset)
    curves = [
        cv2.GaussianBlur(image, (0, 0), PARAMETERS.smoothing_cells / step).ravel()
        for image in _remove_pattern_diffusion(grid.images * grid.is_valid, grid.is_valid, ages)
    ]
    estimates = cv2.resize(prediction.log_time, shape[::-1], interpolation=cv2.INTER_AREA)
    elapsed = times - heating.onset
    slots = assign_slots(elapsed, select_usable_frames(heating, elapsed), heating.level)
    fitted = fit_interface_times(
        np.where(grid.is_valid.ravel(), curves, np.nan),
        BinTiming(slots.weights[binned.bins], times, heating.onset, heating.end),
    )
    log_time = np.log(fitted).reshape(shape).astype(np.float32)
    filled = cv2.medianBlur(np.where(np.isnan(log_time), estimates, log_time).astype(np.float32), 3)
    sigma = PARAMETERS.min_uniformity_cells
    if pixel_size := analysis.recording.pixel_size:
        depth_cells = math.sqrt(diffusivity * math.exp(np.median(filled))) / (pixel_size * step)
        sigma = min(max(sigma, PARAMETERS.uniformity_depths * depth_cells), max(shape))
    deviation = np.abs(filled - cv2.GaussianBlur(filled, (0, 0), sigma))
    is_uniform = cv2.dilate(deviation, np.ones((3, 3))) < PARAMETERS.max_log_deviation
    log_time = np.where(is_uniform & np.isfinite(log_time), filled, np.float32("nan"))
    return (
        cv2.resize(log_time, binned.shape[::-1], interpolation=cv2.INTER_LINEAR)
        if step > 1
        else log_time
    )


def _compute_heat_ages(elapsed: np.ndarray, pulse_duration: float) -> np.ndarray:
    """The mean time since the heat at the surface was absorbed."""
    since_end = np.maximum(elapsed - pulse_duration, 0)
    return (elapsed + np.sqrt(elapsed * since_end) + since_end) / 3


def _remove_pattern_diffusion(
    images: np.ndarray, is_valid: np.ndarray, ages: np.ndarray
) -> np.ndarray:
    """Undo the lateral spreading of unevenly absorbed heat, as on a painted surface.

    In a homogeneous plate, each image is the absorbed pattern under a Gaussian blur whose variance
    grows with the age of the heat. The rate that explains the middle image best is used.
    """
    pattern, weights = images[:2].mean(axis=0), is_valid.astype(np.float32)
    ages = np.maximum(ages - ages[:2].mean(), 0)
    middle = len(images) // 2
    is_used = is_valid & (pattern > 0) & (images[middle] > 0)
    if not is_used.any() or not ages[middle]:
        return images

    def blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
        sigma = float(np.clip(sigma, 0.01, max(image.shape) / 4))
        total, coverage = (
            cv2.GaussianBlur(plane, (0, 0), sigma) for plane in (image * weights, weights)
        )
        return np.maximum(total, 1e-9) / np.maximum(coverage, 1e-6)

    def compute_roughness(sigma: float) -> float:
        ratio = np.maximum(images[middle], 1e-9) / blur_image(pattern, sigma)
        return float(np.abs(np.log(ratio / blur_image(ratio, 3))[is_used]).mean())

    sigmas = np.r_[0, np.geomspace(*PARAMETERS.diffusion_range_cells, 12)]
    coarse = sigmas[np.argmin([compute_roughness(sigma) for sigma in sigmas])]
    sigma = min(coarse * np.geomspace(0.85, 1.18, 5), key=compute_roughness)
    spread = [blur_image(pattern, sigma * math.sqrt(age / ages[middle])) for age in ages]
    return images * pattern / np.array(spread)


def _refine_candidate(candidate: Candidate, log_time: np.ndarray) -> Candidate:
    values = log_time[candidate.window][candidate.mask]
    if not candidate.is_defect or np.isfinite(values).mean() < PARAMETERS.min_fitted_fraction:
        return candidate
    fitted = float(np.nanpercentile(values, PARAMETERS.remaining_wall_percentile))
    return replace(candidate, log_time=(fitted, PARAMETERS.log_time_scale))
