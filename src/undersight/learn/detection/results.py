"""The findings and the verdict of a `detect` result."""

from collections import Counter
from dataclasses import replace
from typing import TypedDict

import numpy as np

from undersight.core.outlines import compute_feret_diameter, trace_outline
from undersight.core.result import Finding, Result
from undersight.core.text import format_count
from undersight.io.labels.types import Shape
from undersight.io.names import format_names


class DetectDetails(TypedDict):
    """``simulated`` says whether the input came from the simulator."""

    simulated: bool


def build_findings(
    shapes: list[Shape], size: tuple[int, int], pixel_size: float | None
) -> tuple[np.ndarray, list[Finding]]:
    """Return the label image and the findings. Small shapes are drawn last, so none is hidden."""
    labels, crops = np.zeros(size, np.uint16), []
    findings: list[Finding] = []
    for shape in shapes:
        (rows, columns), mask = shape.crop(size)
        if not (area := int(mask.sum())):
            continue
        box = (columns.start, rows.start, columns.stop, rows.stop)
        finding = Finding(len(findings) + 1, shape.label, round(shape.score or 0.0, 4), box, area)
        if shape.has_outline:  # a box does not determine the size of its object
            finding.outline = trace_outline(mask, (columns.start, rows.start))
            if pixel_size:
                finding.area_mm2 = area * pixel_size**2
                finding.length_mm = compute_feret_diameter(mask) * pixel_size
        findings.append(finding)
        crops.append((finding, labels[rows, columns], mask))
    for finding, window, mask in sorted(crops, key=lambda crop: -crop[0].area_px):
        window[mask] = finding.id
    return labels, findings


def update_result(result: Result) -> Result:
    """Return ``result`` with the verdict, status, headline and severity of its findings."""
    counts = Counter(finding.label for finding in result.findings)
    by_class = format_names(f"{count:,} {label}" for label, count in counts.most_common())
    return replace(
        result,
        verdict="defects" if counts else "none found",
        status="flagged" if counts else "clear",
        headline=f"{format_count(counts.total(), 'detection')}: {by_class}"
        if counts
        else "No detections",
        severity=sum(
            1.0 if finding.score is None else finding.score for finding in result.findings
        ),
    )
