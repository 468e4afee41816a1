"""Size the findings of `inspect`, correct them, and evaluate them against the procedure."""

import math
from dataclasses import replace

import cv2
import numpy as np

from undersight.core.procedure import MeasurementCorrection, Procedure
from undersight.core.result import Finding, Result
from undersight.defects import results
from undersight.defects.depth import round_significant
from undersight.geometry.polygons import Rings, list_rings, trace_polygon
from undersight.review.acceptance import Sensitivity, apply_acceptance, get_procedure
from undersight.review.measurement import (
    IndicationSize,
    SizingParameters,
    measure_region,
    trace_finding,
)

_DEPTH_TOLERANCE = 0.01  # relative: the depths of the detection limit are rounded
_OUTLINE_TOLERANCE_PX = 0.4
_MIN_GAP_WIDTH_PX = 5  # a narrower unexamined gap is not an edge


def update_result(result: Result) -> Result:
    """Recompute all that follows from the findings: verdict, sizes, totals and dispositions."""
    result = results.update_result(result)
    procedure = get_procedure(result)
    correction = procedure.correction or MeasurementCorrection()
    parameters = SizingParameters(
        offset_mm=correction.size_offset_mm, min_uncertainty_mm=correction.size_uncertainty_mm or 0
    )
    sizes = {
        finding.id: measure_region(
            trace_finding(result.labels, finding), finding.area_px, result.pixel_size, parameters
        )
        for finding in result.findings
    }
    findings = [_record_size(finding, sizes[finding.id]) for finding in result.findings]
    defects = [finding for finding in findings if results.is_defect(finding)]
    totals = {
        "total_area_mm2": result.pixel_size
        and round(sum(item.area_mm2 or 0.0 for item in defects), 2),
        "max_length_mm": max((item.length_mm for item in defects if item.length_mm), default=None),
    }
    result = replace(result, findings=findings, details=result.details | totals)
    defect_sizes = {finding.id: sizes[finding.id] for finding in defects}
    return apply_acceptance(result, defect_sizes, _get_sensitivity(result, procedure))


def _record_size(finding: Finding, size: IndicationSize) -> Finding:
    if not (size.length_mm and size.width_mm and size.area_mm2):
        return replace(finding, details=finding.details | {"width_mm": None})
    return replace(
        finding,
        length_mm=round(size.length_mm.value, 3),
        area_mm2=round(size.area_mm2.value, 6),
        details=finding.details | {"width_mm": round(size.width_mm.value, 3)},
    )


def _get_sensitivity(result: Result, procedure: Procedure) -> Sensitivity:
    """The worst detection limit down to ``max_depth_mm``, or else to half of the thickness."""
    rows: list[results.DetectionLimitRow] = result.details.get("detection_limit") or []
    if rows and "transmission" in result.details["heating"] and rows[0]["depth_mm"] is None:
        return Sensitivity(rows[0]["min_diameter_mm"], "in transmission")
    thickness = result.settings.get("thickness") or result.details.get("wall_thickness_mm")
    if not any(row["depth_mm"] for row in rows):
        return Sensitivity(None, "at a known depth; that needs a material or a diffusivity")
    if not (depth := procedure.acceptance.max_depth_mm or (thickness and thickness / 2)):
        return Sensitivity(None, "at a required depth; set thickness_mm or max_depth_mm")
    depths = np.array([row["depth_mm"] for row in rows], float)
    diameters = np.array([row["min_diameter_mm"] for row in rows], float)
    is_shallower = depths <= depth * (1 + _DEPTH_TOLERANCE)
    limits = list(diameters[is_shallower])
    if not np.isclose(depths, depth, rtol=_DEPTH_TOLERANCE).any():
        limits.append(np.interp(depth, depths, diameters, right=np.nan))
    limit = float(np.max(limits))
    return Sensitivity(None if math.isnan(limit) else limit, f"at a depth of {depth:.3g} mm")


def trace_examined_area(is_examined: np.ndarray, origin: tuple[int, int]) -> Rings:
    """The boundary of the examined pixels in the whole frame, for the edge distances."""
    kernel = np.ones((_MIN_GAP_WIDTH_PX, _MIN_GAP_WIDTH_PX), np.uint8)
    mask = cv2.morphologyEx(is_examined.astype(np.uint8), cv2.MORPH_CLOSE, kernel)
    return list_rings(trace_polygon(mask, origin).simplify(_OUTLINE_TOLERANCE_PX), decimals=1)


def correct_depths(result: Result, correction: MeasurementCorrection) -> Result:
    """Apply a standard's depth correction to the defects, and to the interface map within them."""
    if not result.pixel_size:
        return replace(result, warnings=[*result.warnings, "The corrections need --pixel-size."])
    findings, factors = [], np.ones(len(result.findings) + 1, np.float32)
    for finding in result.findings:
        if finding.depth_mm and results.is_defect(finding):
            diameter = 2 * math.sqrt(finding.area_px / math.pi) * result.pixel_size
            factors[finding.id] = correction.compute_depth_factor(finding.depth_mm, diameter)
            finding = _scale_depth(finding, float(factors[finding.id]), correction, result)
        findings.append(finding)
    maps = result.maps
    if maps and results.INTERFACE_DEPTH_MAP in maps.names:
        maps = replace(maps, images=maps.images.copy())
        maps[results.INTERFACE_DEPTH_MAP][:] *= factors[result.labels]
    return replace(result, findings=findings, maps=maps)


def _scale_depth(
    finding: Finding, factor: float, correction: MeasurementCorrection, result: Result
) -> Finding:
    """The interval is the wider of the detector's and the standard's."""
    depth, details = (finding.depth_mm or 0.0) * factor, dict(finding.details)
    margin = 1 + (correction.depth_uncertainty_fraction or 0.0)
    details["depth_low_mm"] = round_significant(
        min(details["depth_low_mm"] * factor, depth / margin)
    )
    details["depth_high_mm"] = round_significant(
        max(details["depth_high_mm"] * factor, depth * margin)
    )
    if "remaining_wall_mm" in details:
        details["remaining_wall_mm"] = round_significant(depth)
        details["wall_loss_percent"] = round(
            100 * max(1 - depth / result.settings["thickness"], 0), 1
        )
    return replace(finding, depth_mm=round_significant(depth), details=details)
