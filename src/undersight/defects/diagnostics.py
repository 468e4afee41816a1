"""Why a recording gives no all-clear, and what it could not measure, in words."""

from dataclasses import dataclass

import numpy as np

from undersight.defects.analysis import MIN_DEPTH_FRAME_COUNT, PartSpecification, RecordingAnalysis
from undersight.defects.assurance import response


@dataclass(frozen=True)
class AllClearParameters:
    max_saturated_frame_fraction: float = 0.05
    max_lost_frame_fraction: float = 0.3
    min_examined_fraction: float = 0.6
    min_usable_frame_count: int = 8
    min_limit_count: int = 2  # of the shallowest depths, at which simulated flaws must be found
    min_suspect_score: float = 0.6  # of a candidate that is too faint to be reported
    min_suspect_area_px: int = 12


PARAMETERS = AllClearParameters()


def list_recording_issues(analysis: RecordingAnalysis) -> list[str]:
    """Return the faults of the recording itself, gravest first. They put findings in doubt too."""
    heating = analysis.binned.heating
    if analysis.blind_cause:
        return [analysis.blind_cause]
    if heating.rescaled:
        return ["each frame was scaled on its own"]
    if not heating.found:
        return [response.NOT_HEATED]
    checks = {
        "the heating is too weak": analysis.rise_sigmas < response.PARAMETERS.min_rise_sigmas,
        "the mean curve is a step or a drift": not analysis.has_plausible_response,
        "many frames are saturated": heating.saturated.mean()
        > PARAMETERS.max_saturated_frame_fraction,
        "many frames are blank or disturbed": (heating.blank | heating.outlier).mean()
        > PARAMETERS.max_lost_frame_fraction,
    }
    return [issue for issue, has_failed in checks.items() if has_failed]


def list_coverage_issues(analysis: RecordingAnalysis, origin: tuple[int, int]) -> list[str]:
    """Return why defects may have been missed. ``origin`` is the region's (x, y) in the frame."""
    if analysis.blind_cause:
        return []
    issues, (row_count, column_count) = [], analysis.binned.shape
    if analysis.examined_fraction < PARAMETERS.min_examined_fraction:
        issues.append(f"only {analysis.examined_fraction:.0%} of the area was examined")
    if analysis.binned.counts.sum() < PARAMETERS.min_usable_frame_count:
        issues.append("there are too few usable frames")
    if analysis.detector_name == "statistical":
        issues.append("no detection limit can be shown for this excitation or so few frames")
    limits = analysis.detection_limit[: PARAMETERS.min_limit_count]
    if any(point.min_diameter_px is None for point in limits):
        issues.append("simulated flaws are not found in this recording")
    if any(candidate.is_defect and candidate.is_confident for candidate in analysis.candidates):
        return issues
    suspects = [
        candidate
        for candidate in analysis.candidates
        if candidate.is_defect
        and candidate.score >= PARAMETERS.min_suspect_score
        and candidate.area >= PARAMETERS.min_suspect_area_px
    ]
    position = None
    if suspects:
        rows, columns = max(suspects, key=lambda candidate: candidate.score).window
        position = ((rows.start + rows.stop) / 2, (columns.start + columns.stop) / 2)
    elif analysis.anomaly:
        position = (analysis.anomaly[0] * row_count, analysis.anomaly[1] * column_count)
    if position:
        x, y = origin[0] + position[1], origin[1] + position[0]
        issues.append(f"an anomaly near x = {x:.0f}, y = {y:.0f} px is unexplained")
    return issues


def _describe_excitation(analysis: RecordingAnalysis) -> str | None:
    heating = analysis.binned.heating
    if analysis.blind_cause == response.SPOT_HEATED:
        return (
            "Only a spot was heated, so there is no sound material to compare it with. Heat the "
            "whole surface with a flash or a lamp; `undersight enhance` makes maps of any heating."
        )
    if analysis.blind_cause == response.UNRELATED_FRAMES:
        return "The frames show different scenes. A recording is one view of one object over time."
    if analysis.blind_cause:
        return (
            "The recording shows neither heating nor cooling, so it cannot reveal hidden defects "
            "and says nothing about the object. Record it during or just after a flash or a lamp."
        )
    if heating.rescaled:
        return (
            "Each frame was scaled on its own, so there is no cooling curve: depth and "
            "characteristic time could not be measured, and inlay can pass for a defect. Export on "
            "one fixed scale or in °C."
        )
    if not heating.found:
        return "The mean level shows neither heating nor cooling, so depth could not be measured."
    if analysis.excitation == "transmission":
        return "The part was heated from behind, which shows defects but not their depth."
    if analysis.binned.baseline is None and not heating.periodic:
        return (
            "There is no frame from before the heating, so the temperature rise and the onset are "
            "estimates and depths are less certain."
        )
    return None


def list_warnings(analysis: RecordingAnalysis, part: PartSpecification) -> list[str]:
    """Return the reader's warnings, then those of the analysis."""
    recording, binned, heating = analysis.recording, analysis.binned, analysis.binned.heating
    warnings = [*recording.warnings, *filter(None, [_describe_excitation(analysis)])]
    if analysis.blind_cause is None:
        if heating.found and analysis.rise_sigmas < response.PARAMETERS.min_rise_sigmas:
            warnings.append(
                "The surface warms by less than ten times the camera's noise, so most defects "
                "would not show. Use a stronger or a nearer lamp."
            )
        if recording.times is None:
            warnings.append(
                "The frame rate is not known, so times are in frames and depth could not be "
                "measured. Give --fps."
            )
        if analysis.detector_name == "statistical":
            warnings.append(
                "The network was not trained on periodic heating, transmission or so few frames, "
                "so the statistical detector was used. It measures no depth, does not correct "
                "outlines for blur, and can take inlay for a defect."
            )
        if not analysis.has_enough_frames_for_depth:
            warnings.append(
                f"Depth takes at least {MIN_DEPTH_FRAME_COUNT} frames; 30 or more are best."
            )
        if part.thickness_mm and not (part.diffusivity and analysis.has_time_scale):
            warnings.append(
                "The nominal thickness was not checked, since depth could not be measured. That "
                "takes --material or --diffusivity, and frame times."
            )
    counts = {
        "Frames after the object warms up a second time, left out": len(recording.frames)
        - heating.cooling.stop,
        "Saturated frames left out": np.count_nonzero(heating.saturated),
        "Frames without values left out": np.count_nonzero(heating.blank),
        "Dropped or disturbed frames left out": np.count_nonzero(heating.outlier),
        "Repeated frames left out": np.count_nonzero(heating.repeated[heating.cold.stop :]),
        "Dead pixels replaced by their neighbours": np.count_nonzero(
            binned.is_dead & binned.is_valid
        ),
    }
    warnings += [f"{description}: {count:,}." for description, count in counts.items() if count]
    if binned.drift_px:
        warnings.append(
            f"The camera moved by up to {binned.drift_px:.1f} pixels, which was removed."
        )
    if analysis.offset is None:
        warnings.append(
            "It shares no pattern with the first recording; the two are taken to be aligned."
        )
    elif any(analysis.offset):
        distance = np.hypot(*analysis.offset)
        warnings.append(f"It was moved by {distance:.1f} pixels onto the first recording.")
    return warnings
