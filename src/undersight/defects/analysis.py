"""One recording, from its frames to candidates and the checks that an all-clear needs."""

import math
from dataclasses import dataclass, field

import numpy as np

from undersight.core.errors import InputError
from undersight.core.maps import Maps
from undersight.core.recording import Recording
from undersight.core.text import format_count
from undersight.defects.assurance import response
from undersight.defects.assurance.anomalies import find_unexplained_anomaly
from undersight.defects.assurance.detection_limit import LimitPoint, measure_detection_limit
from undersight.defects.complements import complement_prediction
from undersight.defects.depth import Diffusivity
from undersight.defects.detectors.candidates import Candidate, rasterize_candidates
from undersight.defects.detectors.custom import MIN_FRAME_COUNT
from undersight.defects.detectors.network import DefectDetector, DefectDetectorV1
from undersight.defects.detectors.pyramid import Prediction, predict_candidates
from undersight.defects.preprocessing.examined_area import (
    find_examined_pixels,
    measure_relative_rise,
)
from undersight.defects.preprocessing.features import RELATIVE_CONTRAST_UNIT
from undersight.defects.preprocessing.network_input import (
    apply_mixing,
    build_network_input,
    get_mixing_rows,
)
from undersight.defects.preprocessing.time_bins import BinnedRecording, bin_frames_into_slots
from undersight.defects.report_maps import PATTERN_MAP, build_report_maps
from undersight.defects.wall import add_thin_areas, measure_wall_time
from undersight.preprocess.drift import find_offset, remove_drift
from undersight.preprocess.heating import find_heating

MIN_SIDE_PX = 16
MAX_PIXEL_COUNT = 2560 * 2048
MIN_DEPTH_FRAME_COUNT = 12
_LIMIT_DEPTH_FRACTIONS = (0.25, 0.5, 0.75)  # of the wall, or of the thermal diffusion length
_MAX_LIMIT_DEPTH_FRACTION = 0.9  # of the wall, below which a flaw adds no contrast


@dataclass(frozen=True)
class PartSpecification:
    """What is known of the part. ``required_depth_mm`` adds a row to the detection limit."""

    diffusivity: Diffusivity | None = None
    thickness_mm: float | None = None
    required_depth_mm: float | None = None

    def compute_time(self, depth_mm: float | None) -> float | None:
        """Return the characteristic time of ``depth_mm`` in seconds, if both are known."""
        return depth_mm**2 / self.diffusivity.value if depth_mm and self.diffusivity else None


@dataclass(eq=False)
class RecordingAnalysis:
    """What one recording shows.

    Attributes
    ----------
    binned : the recording in time slots.
    is_examined : the pixels of the part that measure and that the excitation reached.
    offset : the (rows, columns) by which it was moved onto the first recording; None if unknown.
    blind_cause : why the detector did not run; ``prediction`` is then None.
    candidates : of any score, in the pixels of ``binned``.
    wall_time : the characteristic time of the back wall, where it is visible.
    anomaly : the position of an unexplained anomaly, as (row, column) fractions of the frame.
    """

    recording: Recording
    binned: BinnedRecording
    maps: Maps
    is_examined: np.ndarray
    roi_area_px: int
    offset: tuple[float, float] | None
    rise_sigmas: float
    blind_cause: str | None = None
    prediction: Prediction | None = None
    candidates: list[Candidate] = field(default_factory=list)
    wall_time: float | None = None
    detection_limit: list[LimitPoint] = field(default_factory=list)
    anomaly: tuple[float, float] | None = None

    @property
    def excitation(self) -> str:
        """The heating's kind, or "transmission" or "solar"."""
        heating = self.binned.heating
        if not heating.found or heating.periodic or heating.sign < 0:
            return heating.kind
        is_slow = heating.end - heating.onset > response.PARAMETERS.min_solar_duration_s
        if is_slow and self.recording.times is not None:
            return "solar"
        is_transmission = self.prediction is not None and self.prediction.is_transmission
        return "transmission" if is_transmission else heating.kind

    @property
    def detector_name(self) -> str:
        if self.prediction is None:
            return "none"
        return "statistical" if self.prediction.is_statistical else "network"

    @property
    def has_plausible_response(self) -> bool:
        times = self.recording.times
        times = np.arange(len(self.recording.frames), dtype=float) if times is None else times
        is_indirect = self.excitation in ("transmission", "solar")
        is_weak = self.rise_sigmas < response.PARAMETERS.min_indirect_rise_sigmas
        if is_indirect and (is_weak or not response.has_uneven_rise(self.binned)):
            return False
        return response.is_plausible_response(self.binned.heating, times, is_indirect)

    @property
    def has_enough_frames_for_depth(self) -> bool:
        return len(self.recording.frames) >= MIN_DEPTH_FRAME_COUNT

    @property
    def has_time_scale(self) -> bool:
        """Whether characteristic times, and so depths, can be measured."""
        has_curve = self.recording.times is not None and self.binned.heating.found
        is_learned = self.prediction is not None and not self.prediction.is_statistical
        is_reflection = is_learned and self.excitation != "transmission"
        return has_curve and is_reflection and self.has_enough_frames_for_depth

    @property
    def examined_fraction(self) -> float:
        return int(self.is_examined.sum()) / self.roi_area_px


def check_recording_size(recording: Recording) -> None:
    """Raise ``InputError`` for too few frames, or a frame that is too small or too large."""
    frame_count, row_count, column_count = recording.frames.shape
    if frame_count < MIN_FRAME_COUNT:
        raise InputError(
            f"{recording.source} has {format_count(frame_count, 'frame')}, but hidden defects show "
            f"in how a surface cools, which takes at least {MIN_FRAME_COUNT} (30 or more are "
            "best). If each file is one frame, give their directory"
        )
    if min(row_count, column_count) < MIN_SIDE_PX or row_count * column_count > MAX_PIXEL_COUNT:
        raise InputError(
            f"{recording.source}: {column_count}×{row_count} pixels to inspect, but it takes at "
            f"least {MIN_SIDE_PX} per side and at most {MAX_PIXEL_COUNT:,} in all "
            "(--roi selects a part)"
        )


def bin_recording(recording: Recording, roi_mask: np.ndarray | None = None) -> BinnedRecording:
    """Return the recording in time slots, with the pixels outside ``roi_mask`` invalid."""
    heating = find_heating(recording.frames, recording.times, roi_mask)
    binned = bin_frames_into_slots(recording.frames, recording.times, heating)
    if roi_mask is not None:
        binned.is_valid &= roi_mask
    if not binned.is_valid.any():
        raise InputError(f"{recording.source}: no pixel of the region has a value in every frame")
    return binned


def analyse_recording(
    recording: Recording,
    roi_mask: np.ndarray | None,
    detector: DefectDetector,
    part: PartSpecification,
    first: RecordingAnalysis | None = None,
) -> RecordingAnalysis:
    """Find candidates in the pixels of ``roi_mask``, in the view of the ``first`` recording."""
    binned = bin_recording(recording, roi_mask)
    offset: tuple[float, float] | None = (0.0, 0.0)
    if first is not None:
        inputs = build_network_input(binned)
        pattern = apply_mixing(get_mixing_rows(inputs, "pattern"), inputs["images"][0])[0]
        offset = find_offset(pattern, first.maps[PATTERN_MAP])
        if offset is None and response.show_different_scenes(pattern, first.maps[PATTERN_MAP]):
            raise InputError(
                f"{recording.source} and {first.recording.source} cannot be fused: their surface "
                "patterns do not match, so they show different areas. Inspect them separately"
            )
        _shift_images(binned, offset)
    is_spot = binned.baseline is not None and response.is_spot_heated(measure_relative_rise(binned))
    binned.is_valid, is_examined = find_examined_pixels(binned)
    inputs = build_network_input(binned)
    analysis = RecordingAnalysis(
        recording,
        binned,
        build_report_maps(binned, inputs, "frames" if recording.times is None else "s"),
        is_examined,
        binned.is_valid.size if roi_mask is None else int(roi_mask.sum()),
        offset,
        response.measure_rise_sigmas(binned),
    )
    analysis.blind_cause = response.SPOT_HEATED if is_spot else _find_blind_cause(analysis)
    if analysis.blind_cause:
        analysis.is_examined = np.zeros_like(is_examined)
        return analysis

    detector_bins = detector.prepare_bins(recording, binned)
    if detector_bins is not binned:
        _shift_images(detector_bins, offset)
    prediction = predict_candidates(
        detector, detector_bins, inputs if detector_bins is binned else None
    )
    analysis.prediction = prediction
    analysis.is_examined &= ~prediction.is_background
    nominal_time = part.compute_time(part.thickness_mm) if recording.times is not None else None
    if isinstance(detector, DefectDetectorV1):
        is_solar = analysis.excitation == "solar"
        complement_prediction(
            prediction, detector_bins, binned, analysis.is_examined, nominal_time, is_solar
        )
    analysis.candidates = prediction.candidates
    if analysis.has_time_scale and nominal_time:
        analysis.candidates = add_thin_areas(
            prediction, analysis.is_examined, binned.duration, nominal_time
        )
    confident = [candidate for candidate in analysis.candidates if candidate.is_confident]
    is_explained = rasterize_candidates(confident, binned.shape)
    is_sound = analysis.is_examined & ~is_explained
    analysis.wall_time = measure_wall_time(prediction, is_sound, binned.duration)
    # Flaws that the network finds say nothing about what the statistical detector would miss.
    if binned.heating.found and not prediction.is_statistical:
        is_defect = rasterize_candidates([c for c in confident if c.is_defect], binned.shape)
        analysis.detection_limit = _measure_limit(
            analysis, detector, detector_bins, analysis.is_examined & ~is_defect, part
        )
        analysis.anomaly = _find_anomaly(analysis, inputs, is_explained)
    return analysis


def _shift_images(binned: BinnedRecording, offset: tuple[float, float] | None) -> None:
    if offset and any(offset):
        binned.images = remove_drift(binned.images, [offset] * len(binned.images))
        if binned.baseline is not None:
            binned.baseline = remove_drift(binned.baseline, [offset])[0]


def _find_blind_cause(analysis: RecordingAnalysis) -> str | None:
    """Return why the recording cannot show any defect, or None."""
    recording, binned, heating = analysis.recording, analysis.binned, analysis.binned.heating
    # Grey levels may hide the heating behind a camera's gain; temperatures and counts cannot.
    if not heating.found and not heating.rescaled and recording.unit in ("°C", "counts"):
        return response.NOT_HEATED
    if response.has_unrelated_frames(recording.frames):
        return response.UNRELATED_FRAMES
    # Without a baseline, warm objects in a scene look like defects, except that they never change.
    if binned.baseline is None and not heating.periodic and not analysis.has_plausible_response:
        return response.NOT_HEATED if response.is_static_scene(binned) else None
    return None


def _measure_limit(
    analysis: RecordingAnalysis,
    detector: DefectDetector,
    binned: BinnedRecording,
    is_free: np.ndarray,
    part: PartSpecification,
) -> list[LimitPoint]:
    """Return the detection limit at fractions of the wall, or else of the diffusion length."""
    duration, pixel_size = binned.duration, analysis.recording.pixel_size
    length_px = None
    if part.diffusivity and pixel_size and analysis.recording.times is not None:
        length_px = (
            math.sqrt(part.diffusivity.value * part.diffusivity.anisotropy * duration) / pixel_size
        )
    if analysis.excitation == "transmission":
        return measure_detection_limit(detector, binned, is_free, [None], length_px)
    wall_time = analysis.wall_time or math.inf
    times = [fraction**2 * min(wall_time, duration) for fraction in _LIMIT_DEPTH_FRACTIONS]
    if analysis.has_time_scale:
        if (nominal_time := part.compute_time(part.thickness_mm)) and nominal_time <= duration:
            times = [fraction**2 * nominal_time for fraction in _LIMIT_DEPTH_FRACTIONS]
        elif nominal_time:
            times.append(nominal_time / 4)
        times += filter(None, [part.compute_time(part.required_depth_mm)])
    max_time = min(_MAX_LIMIT_DEPTH_FRACTION**2 * wall_time, duration)
    times = sorted(set(times))
    points = measure_detection_limit(
        detector, binned, is_free, [t for t in times if t <= max_time], length_px
    )
    return points + [LimitPoint(time, None) for time in times if time > max_time]


def _find_anomaly(
    analysis: RecordingAnalysis, inputs: dict[str, np.ndarray], is_explained: np.ndarray
) -> tuple[float, float] | None:
    """Search the relative contrast, averaged over a few spans of time."""
    binned, pattern = analysis.binned, analysis.maps[PATTERN_MAP]
    if binned.baseline is None or any(c.is_defect and c.is_confident for c in analysis.candidates):
        return None
    rows = get_mixing_rows(inputs, "relative")[binned.bins[: binned.time_bin_count]]
    spans = np.array_split(rows, min(4, len(rows)))
    contrasts = apply_mixing(np.array([span.mean(axis=0) for span in spans]), inputs["images"][0])
    contrasts *= RELATIVE_CONTRAST_UNIT / np.maximum(pattern, 0.2)
    return find_unexplained_anomaly(contrasts, pattern, analysis.is_examined, is_explained)
