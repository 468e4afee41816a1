"""The details of a result of `inspect`, and all that follows from its findings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NotRequired, TypedDict, cast

import numpy as np

from undersight.core.maps import Maps
from undersight.core.result import Finding, Result, Status
from undersight.core.text import format_count
from undersight.defects.detectors.classes import NON_DEFECT_LABELS

DEPTH_MAP, INTERFACE_DEPTH_MAP = "depth", "interface depth"
THICKNESS_STEP_ISSUE = "a step in thickness may be built in or a disbond; see --thickness"
_STATUSES: Mapping[str, Status] = {
    "defects": "flagged",
    "none found": "clear",
    "inconclusive": "inconclusive",
}
_MIN_UNREMARKED_FRACTION = 0.98  # a smaller examined fraction is named in the headline


class DetectionLimitRow(TypedDict):
    """The smallest simulated flaw that was found again at one depth; None if none was."""

    depth_mm: float | None
    characteristic_time_s: float | None
    min_diameter_px: float | None
    min_diameter_mm: float | None


class FindingDetails(TypedDict):
    """``Finding.details``. docs/defects.md describes the fields."""

    depth_low_mm: float | None
    depth_high_mm: float | None
    characteristic_time_s: float | None
    contrast: str | None
    seen_in: NotRequired[str]
    remaining_wall_mm: NotRequired[float]
    wall_loss_percent: NotRequired[float]
    adjacent_depth_mm: NotRequired[float | None]
    is_thickness_step: NotRequired[bool]


class InspectionDetails(TypedDict):
    """``Result.details``. docs/defects.md describes the fields.

    ``recording_issues`` are the ``quality_issues`` that put findings in doubt too.
    """

    heating: str
    detector: str
    time_after_heating_began_s: float | None
    greatest_depth_mm: float | None
    simulated: bool
    conclusive: bool
    quality_issues: list[str]
    recording_issues: list[str]
    detection_limit: list[DetectionLimitRow]
    examined_fraction: float
    examined_area_mm2: float | None
    wall_thickness_mm: float | None
    checked_thickness_mm: float | None
    pixel_size_mm: float | None
    region: list[int] | None


def is_defect(finding: Finding) -> bool:
    """Return whether a finding counts as a defect, as any label but a few does."""
    return finding.label not in NON_DEFECT_LABELS


def update_result(result: Result) -> Result:
    """Return ``result`` with the verdict, status, headline and depth map of its findings."""
    details = cast(InspectionDetails, dict(result.details))
    if "quality_issues" not in details:  # format 1 stored only whether there were any
        is_conclusive = details.get("conclusive", True)
        details["quality_issues"] = [] if is_conclusive else ["the recording has faults"]
        details["recording_issues"] = details["quality_issues"]
    defects = [finding for finding in result.findings if is_defect(finding)]
    issues = [issue for issue in details["quality_issues"] if issue != THICKNESS_STEP_ISSUE]
    # The nominal thickness settles a step only if the step's own depth is known.
    is_checked = details.get("checked_thickness_mm") is not None
    if any(
        finding.details.get("is_thickness_step")
        and not (is_defect(finding) or finding.is_accepted)
        and not (is_checked and finding.depth_mm)
        for finding in result.findings
    ):
        issues.insert(len(details["recording_issues"]), THICKNESS_STEP_ISSUE)
    details["quality_issues"] = issues
    details["conclusive"] = not (details["recording_issues"] if defects else issues)
    verdict = "defects" if defects else "inconclusive" if issues else "none found"
    return replace(
        result,
        verdict=verdict,
        status=_STATUSES[verdict],
        headline=_format_headline(len(defects), details),
        details=dict(details),
        maps=_update_depth_map(result.maps, result.labels, defects),
    )


def _format_headline(defect_count: int, details: InspectionDetails) -> str:
    region = details.get("region")
    scope = " in the region x {}–{}, y {}–{}".format(*region[::2], *region[1::2]) if region else ""
    fraction = details.get("examined_fraction", 1)
    remarks = [f"{fraction:.0%} examined"] if fraction < _MIN_UNREMARKED_FRACTION else []
    if defect_count and details["recording_issues"]:
        count = format_count(defect_count, "possible defect")
        return f"{count} found{scope}, but {details['recording_issues'][0]}"
    if not defect_count and details["quality_issues"]:
        return f"Inconclusive{scope}: {details['quality_issues'][0]}"
    if wall_mm := details.get("wall_thickness_mm"):
        remarks.append(f"wall {wall_mm:g} mm")
    limits = [row for row in details.get("detection_limit", []) if row["min_diameter_px"]]
    if limits and not defect_count:
        row = limits[-1]
        size = (
            f"{row['min_diameter_mm']:g} mm"
            if row["min_diameter_mm"]
            else f"{row['min_diameter_px']:g} px"
        )
        depth = f" at {row['depth_mm']:g} mm depth" if row["depth_mm"] else ""
        remarks.insert(0, f"detection limit {size}{depth}")
    count = format_count(defect_count, "defect") if defect_count else "No defects"
    return f"{count} found{scope}" + (f" ({'; '.join(remarks)})" if remarks else "")


def _update_depth_map(
    maps: Maps | None, labels: np.ndarray, defects: Sequence[Finding]
) -> Maps | None:
    if maps is None:
        return None
    depths = np.full(int(labels.max()) + 1, np.nan, np.float32)
    for finding in defects:
        if finding.depth_mm is not None and finding.id < len(depths):
            depths[finding.id] = finding.depth_mm
    kept = [index for index, name in enumerate(maps.names) if name != DEPTH_MAP]
    parts = [Maps(maps.images[kept], [maps.names[k] for k in kept], [maps.units[k] for k in kept])]
    if np.isfinite(depths).any():
        parts.append(Maps(depths[labels][None], [DEPTH_MAP], ["mm"]))
    return Maps.join(parts)
