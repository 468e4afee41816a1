"""Keep the candidates that a sound reference does not explain, and add the differences."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.core.maps import Maps
from undersight.core.recording import Recording
from undersight.core.result import Result
from undersight.defects.analysis import RecordingAnalysis, bin_recording, check_recording_size
from undersight.defects.detectors import classes
from undersight.defects.detectors.candidates import Candidate, expand_window, find_window
from undersight.defects.detectors.pyramid import Prediction
from undersight.defects.preprocessing.time_bins import BinnedRecording
from undersight.defects.reference import difference
from undersight.defects.reference.difference import DifferenceRegion, ResponseDifference, RiseStack
from undersight.defects.report_maps import PATTERN_MAP

DIFFERENCE_MAP = "difference from reference"
_UNREGISTERED = "it could not be registered"


@dataclass(frozen=True)
class ComparisonParameters:
    """A candidate is explained if little of its contrast remains in the difference.

    Attributes
    ----------
    min_duration_ratio : of the reference's recording over the part's.
    max_pulse_mismatch : of the two heating times, as a fraction of the recording's duration.
    max_median_offset : beyond this relative difference of the whole frame, the parts differ.
    min_matching_iou : at this overlap a difference confirms the detector's own outline.
    """

    min_duration_ratio: float = 0.6
    max_pulse_mismatch: float = 0.04
    max_median_offset: float = 0.08
    max_unexplained_fraction: float = 0.4
    max_explained_sigmas: float = 3.0
    min_covered_fraction: float = 0.5
    min_matching_iou: float = 0.4
    halo_px: int = 3
    ring_px: int = 8
    min_log_time_scale: float = 0.15


PARAMETERS = ComparisonParameters()


@dataclass(frozen=True, eq=False)
class SoundReference:
    """A recording of a sound part, in time bins."""

    source: str
    path: str
    binned: BinnedRecording
    pixel_size: float | None


def prepare_reference(recording: Recording) -> SoundReference:
    """Bin a reference. Raises `InputError` unless it shows one flash or pulse."""
    check_recording_size(recording)
    binned = bin_recording(recording)
    if not binned.heating.found or binned.heating.periodic:
        raise InputError(f"reference: {recording.source} shows no flash or single heating pulse")
    return SoundReference(
        recording.source, str(recording.path or recording.source), binned, recording.pixel_size
    )


def apply_reference(
    analysis: RecordingAnalysis, reference: SoundReference, origin: tuple[int, int]
) -> tuple[RecordingAnalysis, str | None]:
    """Reduce an analysis to what differs from the reference.

    Parameters
    ----------
    origin : the (x, y) of the analysed region in the whole frame.

    Returns
    -------
    The new analysis and None; or the unchanged analysis and why the reference was not used.

    Raises
    ------
    InputError : the two recordings have different excitations or durations.
    """
    if analysis.prediction is None or not analysis.binned.heating.found:
        return analysis, "the recording shows no thermal response"
    _check_excitations(analysis.binned, reference)
    stacks = difference.synchronize_stacks(*map(_build_stack, (analysis.binned, reference.binned)))
    pixel_size = analysis.recording.pixel_size
    scale = reference.pixel_size / pixel_size if reference.pixel_size and pixel_size else 1.0
    initial_matrix = np.array([[scale, 0, -origin[0]], [0, scale, -origin[1]], [0, 0, 1]])
    registration = difference.register_reference(*stacks, initial_matrix)
    if registration.failure:
        return analysis, f"{_UNREGISTERED}: {registration.failure}"
    comparison = difference.compute_difference(*stacks, registration)
    if comparison.median_offset > PARAMETERS.max_median_offset:
        return (
            analysis,
            f"its response differs by {comparison.median_offset:.0%} over the whole frame",
        )
    regions = [
        region
        for region in difference.find_difference_regions(comparison)
        if analysis.is_examined[region.mask].mean() >= PARAMETERS.min_covered_fraction
    ]
    peak_sigmas = comparison.peak_sigmas
    compared = replace(
        analysis,
        candidates=_select_candidates(analysis, analysis.prediction, comparison, regions),
        maps=Maps.join([analysis.maps, Maps(peak_sigmas[None], [DIFFERENCE_MAP], ["× noise"])]),
        is_examined=analysis.is_examined & np.isfinite(peak_sigmas),
        anomaly=None,  # an anomaly is now either in the reference too, or a difference
    )
    return compared, None


def record_reference(result: Result, reference: SoundReference, failures: list[str]) -> Result:
    """Show the difference as the main map, or state why the reference was not used."""
    names = (
        [name for name in result.maps.names if name.endswith(DIFFERENCE_MAP)] if result.maps else []
    )
    messages = [f"The reference {reference.source} was not used: {cause}." for cause in failures]
    # A part without structure has nothing to register, and nothing for a reference to remove.
    issues = [
        f"the reference was not used: {cause}"
        for cause in failures
        if not cause.startswith(_UNREGISTERED)
    ]
    return replace(
        result,
        best_map=names[0] if names else result.best_map,
        warnings=result.warnings + messages,
        details=result.details | {"quality_issues": result.details["quality_issues"] + issues},
    )


def _check_excitations(part: BinnedRecording, reference: SoundReference) -> None:
    pulses = [binned.heating.end - binned.heating.onset for binned in (part, reference.binned)]
    if (
        part.heating.periodic
        or abs(pulses[0] - pulses[1]) > PARAMETERS.max_pulse_mismatch * part.duration
    ):
        raise InputError(
            f"reference: {reference.source} was heated for {pulses[1]:.3g} s and the part for "
            f"{pulses[0]:.3g} s; record both with the same excitation and frame times"
        )
    is_too_short = reference.binned.duration < PARAMETERS.min_duration_ratio * part.duration
    if is_too_short or reference.binned.elapsed[0] > PARAMETERS.min_duration_ratio * part.duration:
        raise InputError(
            f"reference: {reference.source} lasts {reference.binned.duration:.3g} s after the "
            f"onset and the part {part.duration:.3g} s; record both for the same time"
        )


def _build_stack(binned: BinnedRecording) -> RiseStack:
    return RiseStack(
        np.where(binned.is_valid, binned.images, np.nan), binned.elapsed, binned.counts
    )


def _select_candidates(
    analysis: RecordingAnalysis,
    prediction: Prediction,
    comparison: ResponseDifference,
    regions: list[DifferenceRegion],
) -> list[Candidate]:
    differences = [_build_candidate(region, prediction) for region in regions]
    is_different = np.zeros(analysis.binned.shape, bool)
    for region in regions:
        is_different |= region.mask
    is_different = _dilate_mask(is_different, PARAMETERS.halo_px)
    kept = []
    for candidate in analysis.candidates:
        if candidate.label == classes.CLASSES[classes.STRUCTURE]:
            continue  # any part of it that the reference lacks is among the differences
        if not candidate.is_defect:
            if _is_new_mark(candidate, analysis.maps[PATTERN_MAP], comparison):
                kept.append(candidate)
            continue
        overlapping = [other for other in differences if other.has_overlap(candidate)]
        if not overlapping:
            is_kept = not _is_explained(candidate, comparison, is_different)
        elif candidate.is_confident:
            shared = sum(candidate.count_shared_pixels(other) for other in overlapping)
            total = sum(other.area for other in overlapping)
            is_kept = shared >= PARAMETERS.min_matching_iou * (candidate.area + total - shared) or (
                candidate.area > total and not _is_explained(candidate, comparison, is_different)
            )
        else:
            is_kept = False
        if is_kept:
            kept.append(candidate)
            differences = [other for other in differences if other not in overlapping]
    return kept + differences


def _build_candidate(region: DifferenceRegion, prediction: Prediction) -> Candidate:
    """The depth is that of the first interface, which the detector estimates at every pixel."""
    window = find_window(region.mask)
    log_time = float(np.percentile(prediction.log_time[region.mask], 25))
    scale = max(
        math.exp(np.median(prediction.log_scale[region.mask])), PARAMETERS.min_log_time_scale
    )
    score = 1 - (difference.PARAMETERS.min_peak_sigmas / region.sigmas) ** 2 / 2
    label = classes.CLASSES[classes.SUBSURFACE]
    return Candidate(window, region.mask[window], label, score, log_time=(log_time, scale))


def _dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) <= radius


def _is_new_mark(candidate: Candidate, pattern: np.ndarray, comparison: ResponseDifference) -> bool:
    window = expand_window(candidate.window, PARAMETERS.halo_px, pattern.shape)
    contrast = np.std(pattern[window]) / np.mean(pattern[window])
    return bool(
        np.std(comparison.surface_difference[window])
        > PARAMETERS.max_unexplained_fraction * contrast
    )


def _is_explained(
    candidate: Candidate, comparison: ResponseDifference, is_different: np.ndarray
) -> bool:
    """Whether the reference has the same contrast as the candidate, outside ``is_different``."""
    mask = np.zeros(is_different.shape, bool)
    mask[candidate.window] = candidate.mask
    window = expand_window(candidate.window, PARAMETERS.ring_px, mask.shape)
    mask, is_shared = mask[window], np.isfinite(comparison.sigmas[0][window])
    if is_shared[mask].mean() < PARAMETERS.min_covered_fraction:
        return False
    is_usable = is_shared & ~is_different[window]
    inside = mask & is_usable
    ring = (
        _dilate_mask(mask, PARAMETERS.ring_px) & ~_dilate_mask(mask, PARAMETERS.halo_px) & is_usable
    )
    if not inside.any() or not ring.any():
        return False
    response, residual, sigmas = (
        images[:, *window]
        for images in (comparison.response, comparison.difference, comparison.sigmas)
    )
    contrast = response[:, inside].mean(axis=1) / response[:, ring].mean(axis=1) - 1
    remainder = residual[:, inside].mean(axis=1) - residual[:, ring].mean(axis=1)
    is_small = np.linalg.norm(remainder) < PARAMETERS.max_unexplained_fraction * np.linalg.norm(
        contrast
    )
    return bool(
        is_small and np.abs(sigmas[:, inside].mean(axis=1)).max() < PARAMETERS.max_explained_sigmas
    )
