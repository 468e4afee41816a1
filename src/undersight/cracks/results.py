"""The typed details of a crack result, and its findings and label image."""

import math
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

import cv2
import numpy as np

from undersight.core.limits import MAX_FINDINGS
from undersight.core.outlines import trace_outline
from undersight.core.result import Finding
from undersight.cracks.measurement.dimensions import (
    CrackTrace,
    compute_dimensions,
    trace_crack,
    transform_points,
)
from undersight.cracks.measurement.scale import PhotoScale, ScaleSource
from undersight.cracks.segmentation.detection import CrackDetection, Modality
from undersight.cracks.thermal_areas import ThermalArea

CRACK, POSSIBLE_CRACK = "crack", "possible crack"
POSSIBLE_DELAMINATION, POSSIBLE_MOISTURE = "possible delamination", "possible moisture"

_LINE_TOLERANCE_PX = 0.3  # by which a stored centre line may cut a corner


class CrackDetails(TypedDict, total=False):
    """The details of a finding. Every finding has all keys; what does not apply is None."""

    length_px: float | None
    mean_width_px: float | None
    max_width_px: float | None
    length_mm: float | None
    mean_width_mm: float | None
    max_width_mm: float | None
    width_is_upper_bound: bool | None
    width_class: str | None
    scale_error: float | None
    orientation_deg: float | None
    seen_in: Modality | None
    ambiguity: Literal["straight", "weak"] | None
    temperature_contrast: float | None
    centre_line: list[list[float]] | None
    branches: list[list[list[float]]] | None


class SurfaceDetails(TypedDict):
    """The details of a result that a review does not change."""

    quality_issues: list[str]
    min_measurable_width_px: float | None
    min_measurable_width_mm: float | None
    scale_source: ScaleSource | None
    homography_mm: NotRequired[list[list[float]]]
    examined_outline: NotRequired[list[list[list[float]]]]
    probability_cracked: NotRequired[float]


@dataclass(frozen=True, eq=False)
class FindingDraft:
    """A finding before it has an id: its (x, y) pixels on the result's grid, and its details."""

    label: str
    score: float
    points: np.ndarray
    details: CrackDetails


def build_resize_homography(scale_factor: float) -> np.ndarray:
    """Build the 3×3 matrix that maps pixel centres to an image resized by ``scale_factor``."""
    offset = (scale_factor - 1) / 2
    return np.array([[scale_factor, 0, offset], [0, scale_factor, offset], [0, 0, 1]])


def measure_detection(
    detection: CrackDetection,
    shape: tuple[int, int],
    scale: PhotoScale | None,
    min_width_px: float,
    ambiguity: Literal["straight", "weak"] | None = None,
) -> FindingDraft:
    """Measure a detection on the result's grid of ``shape``.

    ``min_width_px`` is in the pixels of the detection's own image. With an ``ambiguity`` the
    finding is a possible crack.
    """
    trace = trace_crack(detection.region.points, detection.grey)
    if detection.seen_in == "temperatures":  # heat spreads by an unknown distance
        trace = CrackTrace(trace.lines, [])
    details = measure_trace(trace, shape[0] / len(detection.grey), scale, min_width_px)
    details["seen_in"], details["ambiguity"] = detection.seen_in, ambiguity
    points = _resample_points(detection.region.points, detection.grey.shape, shape)
    label = POSSIBLE_CRACK if ambiguity else CRACK
    return FindingDraft(label, detection.region.score, points, details)


def measure_trace(
    trace: CrackTrace, scale_factor: float, scale: PhotoScale | None, min_width_px: float
) -> CrackDetails:
    """Compute the details of a trace whose image the result's grid enlarges by ``scale_factor``."""
    to_grid = build_resize_homography(scale_factor)
    lines = [transform_points(line, to_grid) for line in trace.lines]
    in_px, details = compute_dimensions(trace, to_grid, min_width_px), _build_empty_details()
    details["length_px"] = round(in_px.length, 2)
    details["mean_width_px"] = in_px.mean_width and round(in_px.mean_width, 2)
    details["max_width_px"] = in_px.max_width and round(in_px.max_width, 2)
    details["width_is_upper_bound"] = in_px.width_is_upper_bound if trace.samples else None
    details["orientation_deg"] = in_px.orientation
    if scale and scale.covers_points(points := np.concatenate(lines)):
        in_mm = compute_dimensions(trace, scale.homography @ to_grid, min_width_px)
        details["length_mm"] = round(in_mm.length, 4)
        details["mean_width_mm"] = in_mm.mean_width and round(in_mm.mean_width, 4)
        details["max_width_mm"] = in_mm.max_width and round(in_mm.max_width, 4)
        details["orientation_deg"] = in_mm.orientation
        details["scale_error"] = round(scale.estimate_relative_error(points), 3)
    details["centre_line"], *branches = map(_simplify_line, lines)
    details["branches"] = branches
    return details


def convert_thermal_area(area: ThermalArea) -> FindingDraft:
    """Convert a warm or cool area that the photo does not explain."""
    details = _build_empty_details()
    details["seen_in"], details["temperature_contrast"] = "temperatures", round(area.contrast, 2)
    label = POSSIBLE_DELAMINATION if area.contrast > 0 else POSSIBLE_MOISTURE
    return FindingDraft(label, area.score, np.argwhere(area.mask)[:, ::-1], details)


def compute_opening(length: float | None, mean_width: float | None, pixel_size: float) -> float:
    """Compute length times mean width; an unknown width counts as ``pixel_size``."""
    return (length or 0.0) * (mean_width or pixel_size)


def build_findings(
    drafts: list[FindingDraft], shape: tuple[int, int], scale: PhotoScale | None
) -> tuple[list[Finding], np.ndarray]:
    """Number the drafts, cracks first and by decreasing opening, and draw their uint16 labels."""

    def get_sort_key(draft: FindingDraft) -> tuple[bool, float]:
        details = draft.details
        opening = compute_opening(details["length_px"], details["mean_width_px"], 1)
        return draft.label != CRACK, -opening

    labels = np.zeros(shape, np.uint16)
    findings: list[Finding] = []
    for draft in sorted(drafts, key=get_sort_key)[:MAX_FINDINGS]:
        points = draft.points[labels[draft.points[:, 1], draft.points[:, 0]] == 0]
        if not len(points):
            continue
        x, y = points.T
        labels[y, x] = finding_id = len(findings) + 1
        x0, y0, x1, y1 = int(x.min()), int(y.min()), int(x.max()) + 1, int(y.max()) + 1
        mask = np.zeros((y1 - y0, x1 - x0), bool)
        mask[y - y0, x - x0] = True
        area_mm2 = None
        if scale and scale.covers_points(points):
            area_mm2 = round(float(np.square(scale.compute_pixel_sizes(points)).sum()), 6)
        findings.append(
            Finding(
                finding_id,
                draft.label,
                round(draft.score, 3),
                (x0, y0, x1, y1),
                len(points),
                area_mm2,
                outline=trace_outline(mask, (x0, y0)),
                details=dict(draft.details),
                length_mm=draft.details["length_mm"],
            )
        )
    return findings, labels


def _build_empty_details() -> CrackDetails:
    return CrackDetails(**dict.fromkeys(CrackDetails.__annotations__))  # type: ignore[typeddict-item]


def _resample_points(
    points: np.ndarray, source_shape: tuple[int, ...], target_shape: tuple[int, int]
) -> np.ndarray:
    if source_shape == target_shape:
        return points
    # Several samples per pixel, so that an enlarged region has no holes.
    scale_factors = np.array(target_shape[::-1]) / source_shape[::-1]
    count = math.ceil(scale_factors.max())
    offsets = (np.argwhere(np.ones((count, count))) + 0.5) / count
    samples = (points[:, None] + offsets) * scale_factors
    return np.unique(samples.astype(int).reshape(-1, 2), axis=0)


def _simplify_line(line: np.ndarray) -> list[list[float]]:
    vertices = cv2.approxPolyDP(line.astype(np.float32), _LINE_TOLERANCE_PX, False).reshape(-1, 2)
    return list(vertices.astype(float).round(1).tolist())
