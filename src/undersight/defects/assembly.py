"""Build the result of `inspect` from the analyses of one or several recordings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from undersight.core.maps import Maps
from undersight.core.result import Finding, Result
from undersight.core.roi import Box
from undersight.defects.analysis import PartSpecification, RecordingAnalysis
from undersight.defects.depth import round_significant
from undersight.defects.diagnostics import (
    list_coverage_issues,
    list_recording_issues,
    list_warnings,
)
from undersight.defects.findings import build_findings, rasterize_findings, translate_finding
from undersight.defects.fusion import fuse_candidates
from undersight.defects.results import (
    INTERFACE_DEPTH_MAP,
    DetectionLimitRow,
    InspectionDetails,
    is_defect,
    update_result,
)
from undersight.defects.wall import find_reached_pixels

_MAX_RANKED_SNR = 10  # so that the main map shows every defect, and not one very well


def build_result(
    analyses: Sequence[RecordingAnalysis],
    part: PartSpecification,
    frame_shape: tuple[int, ...],
    region: Box | None,
    is_custom: bool = False,
) -> Result:
    """Return the result in the pixels of the whole frame, without its settings.

    Parameters
    ----------
    region : the box of the frame that was analysed, if not all of it.
    is_custom : the candidates come from a user's detector, which may not need the excitation.
    """
    x0, y0, x1, y1 = region or (0, 0, frame_shape[1], frame_shape[0])
    is_valid = np.any([analysis.binned.is_valid for analysis in analyses], axis=0)
    labels, fused = rasterize_findings(fuse_candidates(analyses), is_valid)
    findings, snrs = build_findings(fused, labels, is_valid, part)
    map_scores = Counter[str]()
    for item, finding, snr_by_map in zip(fused, findings, snrs, strict=True):
        prefix = _get_prefix(item.analyses[0], analyses)
        if is_defect(finding):
            map_scores.update(
                {
                    prefix + name: np.log1p(min(snr, _MAX_RANKED_SNR))
                    for name, snr in snr_by_map.items()
                }
            )
        if len(analyses) > 1:
            finding.details["seen_in"] = ", ".join(
                analysis.recording.source for analysis in item.analyses
            )

    # One good recording is enough.
    issues = [(list_recording_issues(a), list_coverage_issues(a, (x0, y0))) for a in analyses]
    best = min(
        range(len(analyses)), key=lambda k: (*map(len, issues[k]), -analyses[k].binned.duration)
    )
    details = _build_details(analyses, analyses[best], part, *issues[best])
    details["region"] = region and list(region)
    if is_custom:
        details["detector"], details["recording_issues"] = "trained", []
    parts = [
        replace(a.maps, names=[_get_prefix(a, analyses) + name for name in a.maps.names])
        for a in analyses
    ]
    maps = Maps.join([*parts, *_build_interface_map(analyses[best], part, labels, findings)])
    maps.images[:, ~is_valid] = np.nan
    margins = ((y0, frame_shape[0] - y1), (x0, frame_shape[1] - x1))
    if region:
        maps.images = np.pad(maps.images, ((0, 0), *margins), constant_values=np.nan)
    result = Result(
        source=" + ".join(analysis.recording.source for analysis in analyses),
        verdict="inconclusive",
        labels=np.pad(labels, margins),
        findings=[translate_finding(finding, x0, y0) for finding in findings],
        maps=maps,
        best_map=max(maps.names, key=lambda name: (map_scores[name], name.endswith("PC 1"))),
        details=dict(details),
        warnings=[
            _get_prefix(a, analyses) + warning
            for a in analyses
            for warning in list_warnings(a, part)
        ],
    )
    return update_result(result)


def _get_prefix(analysis: RecordingAnalysis, analyses: Sequence[RecordingAnalysis]) -> str:
    """Return what tells one of several recordings from the others, whose names may be the same."""
    number = analyses.index(analysis) + 1
    return f"{analysis.recording.source} ({number}): " if len(analyses) > 1 else ""


def _build_interface_map(
    analysis: RecordingAnalysis,
    part: PartSpecification,
    labels: np.ndarray,
    findings: Sequence[Finding],
) -> list[Maps]:
    """Return the depth of the first interface at every pixel, if depth can be measured."""
    prediction = analysis.prediction
    if not (prediction and part.diffusivity and analysis.has_time_scale):
        return []
    is_known = find_reached_pixels(prediction, analysis.binned.duration) & analysis.is_examined
    depths = np.where(
        is_known, np.sqrt(part.diffusivity.value * np.exp(prediction.log_time)), np.nan
    )
    # A defect that the overview does not resolve has the depth that a finer level measured.
    by_label = np.array(
        [None, *(f.depth_mm if is_defect(f) else None for f in findings)], np.float32
    )[labels]
    is_unresolved = np.isfinite(by_label) & ~(prediction.is_defect & is_known) | (by_label == 0)
    depths = np.where(is_unresolved, by_label, depths).astype(np.float32)
    return [Maps(depths[None], [INTERFACE_DEPTH_MAP], ["mm"])]


def _build_details(
    analyses: Sequence[RecordingAnalysis],
    best: RecordingAnalysis,
    part: PartSpecification,
    recording_issues: list[str],
    coverage_issues: list[str],
) -> InspectionDetails:
    """Return the details. The detection limit and the examined area are those of ``best``."""
    pixel_size = best.recording.pixel_size
    duration = max((a.binned.duration for a in analyses if a.has_time_scale), default=None)

    def to_depth(time: float | None, is_measured: bool = best.has_time_scale) -> float | None:
        return (
            part.diffusivity.compute_depth(time)
            if part.diffusivity and time and is_measured
            else None
        )

    limit = [
        DetectionLimitRow(
            depth_mm=to_depth(time),
            characteristic_time_s=round_significant(time) if time and best.has_time_scale else None,
            min_diameter_px=diameter and round(diameter, 1),
            min_diameter_mm=round_significant(diameter * pixel_size)
            if diameter and pixel_size
            else None,
        )
        for time, diameter in best.detection_limit
    ]
    return InspectionDetails(
        heating=", ".join(analysis.excitation for analysis in analyses),
        detector=", ".join(dict.fromkeys(analysis.detector_name for analysis in analyses)),
        time_after_heating_began_s=duration and round(duration, 4),
        greatest_depth_mm=to_depth(duration, True),
        simulated=all(analysis.recording.metadata.get("simulated", False) for analysis in analyses),
        conclusive=False,
        quality_issues=[*recording_issues, *coverage_issues],
        recording_issues=recording_issues,
        detection_limit=limit,
        examined_fraction=round(best.examined_fraction, 3),
        examined_area_mm2=pixel_size and round(float(best.is_examined.sum()) * pixel_size**2, 1),
        wall_thickness_mm=to_depth(best.wall_time),
        checked_thickness_mm=part.thickness_mm
        if part.diffusivity and best.has_time_scale
        else None,
        pixel_size_mm=pixel_size,
        region=None,
    )
