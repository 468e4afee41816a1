"""Derive the verdict, totals, headline, width classes and dispositions from the findings."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from undersight.core.outlines import extract_finding_mask
from undersight.core.result import Finding, Result, Status
from undersight.core.text import format_count
from undersight.cracks.classifier.inference import MIN_CRACKED_PROBABILITY
from undersight.cracks.measurement.dimensions import trace_crack
from undersight.cracks.measurement.scale import PhotoScale
from undersight.cracks.results import (
    CRACK,
    POSSIBLE_CRACK,
    POSSIBLE_DELAMINATION,
    POSSIBLE_MOISTURE,
    compute_opening,
    measure_trace,
)
from undersight.cracks.segmentation.regions import find_components
from undersight.review.acceptance import Sensitivity, apply_acceptance, get_procedure
from undersight.review.measurement import BoundedValue, IndicationSize

_STATUSES: dict[str, Status] = {
    "cracked": "flagged",
    "inconclusive": "inconclusive",
    "sound": "clear",
}
_MODALITY_PHRASES = {
    "temperatures": ", seen in the temperatures alone",
    "both": ", seen in both the photo and the temperatures",
}
_STRAIGHT_LINE_PHRASE = ("straight line", "may be a joint or a crack")
_INDICATION_PHRASES = {
    POSSIBLE_CRACK: ("faint or short line", "may be a crack"),
    POSSIBLE_DELAMINATION: ("warm area", "may be delamination"),
    POSSIBLE_MOISTURE: ("cool area", "may be moisture"),
}
_NON_DEFECT_LABELS = ("joint", "structure", "surface mark")  # that a reviewer may assign
_WIDTH_TOLERANCE_PX = 0.5
_LENGTH_TOLERANCE_FRACTION = 0.05
_MIN_CRACKED_SEVERITY = 1e-6  # ranks a crack without an outline ahead of sound surfaces


def assess_result(result: Result) -> Result:
    """Return ``result`` with everything that follows from its findings; also after a review."""
    width_classes = get_procedure(result).width_classes
    findings = [_update_finding(finding, result, width_classes) for finding in result.findings]
    cracks = [finding for finding in findings if _is_crack(finding)]
    others = [finding for finding in findings if _is_defect(finding) and not _is_crack(finding)]
    issues = result.details.get("quality_issues") or []
    probability = result.details.get("probability_cracked", 0)
    # A reviewer who rejects every outline overrules the classifier.
    is_classified = probability >= MIN_CRACKED_PROBABILITY and not result.details.get("rejected")
    is_measured = bool(result.pixel_size) and all(crack.length_mm is not None for crack in cracks)
    unit, pixel_size = ("mm", result.pixel_size or 1.0) if is_measured else ("px", 1.0)
    length = sum(crack.details.get(f"length_{unit}") or 0 for crack in cracks)
    widest = max(
        cracks, key=lambda crack: crack.details.get(f"max_width_{unit}") or 0, default=None
    )
    modalities = {crack.details.get("seen_in") for crack in cracks} - {None}
    seen_in = "both" if len(modalities) > 1 else next(iter(modalities), None)
    totals = {
        f"total_length_{unit}": round(length, 2),
        f"max_width_{unit}": widest and widest.details.get(f"max_width_{unit}"),
        "seen_in": seen_in,
        "severity_unit": "mm² of opening" if is_measured else "% of the image that is open",
    }
    if width_classes:
        totals["width_class"] = widest and widest.details["width_class"]
    severity = sum(
        compute_opening(
            crack.details.get(f"length_{unit}"), crack.details.get(f"mean_width_{unit}"), pixel_size
        )
        for crack in cracks
    )
    severity *= 1 if is_measured else 100 / result.labels.size
    reasons = _describe_indications(others) + issues
    if cracks or is_classified:
        verdict, severity = "cracked", max(severity, _MIN_CRACKED_SEVERITY)
        headline = _format_crack_headline(len(cracks), length, widest, unit)
        headline += _MODALITY_PHRASES.get(seen_in or "", "")
    elif reasons:
        verdict, headline = "inconclusive", f"Inconclusive: {'; '.join(reasons)}"
    else:
        verdict, headline = "sound", "No cracks detected"
    stale_keys = {
        f"{name}_{unit}" for name in ("total_length", "max_width") for unit in ("mm", "px")
    }
    details = {key: value for key, value in result.details.items() if key not in stale_keys}
    assessed = replace(
        result,
        verdict=verdict,
        status=_STATUSES[verdict],
        headline=headline,
        severity=severity,
        findings=findings,
        details=details | totals,
    )
    return _apply_criteria(assessed)


def classify_width(
    width_mm: float | None, is_upper_bound: bool, width_classes: Mapping[str, float]
) -> str | None:
    """Name the narrowest class whose limit is at least ``width_mm``.

    >>> classes = {"hairline": 0.1, "fine": 0.3}
    >>> [classify_width(width, width == 0.2, classes) for width in (0.1, 0.2, 0.3, 0.4)]
    ['hairline', 'fine or narrower', 'fine', 'wider than fine']
    """
    if width_mm is None:
        return None
    names = sorted(width_classes, key=lambda name: width_classes[name])
    for name in names:
        if width_mm <= width_classes[name]:
            return f"{name} or narrower" if is_upper_bound and name != names[0] else name
    return None if is_upper_bound else f"wider than {names[-1]}"


def _is_crack(finding: Finding) -> bool:
    """A reviewer confirms a possible crack by accepting it."""
    label = finding.label.casefold()
    return finding.is_accepted if label == POSSIBLE_CRACK else CRACK in label


def _is_defect(finding: Finding) -> bool:
    return finding.label.casefold() not in _NON_DEFECT_LABELS


def _update_finding(
    finding: Finding, result: Result, width_classes: Mapping[str, float] | None
) -> Finding:
    """Measure the length of a crack that a reviewer drew, and assign the width class."""
    details = dict(finding.details)
    if _is_crack(finding) and details.get("length_px") is None:
        components = find_components(extract_finding_mask(result.labels, finding).astype(np.uint8))[
            0
        ]
        if components:
            trace = trace_crack(max(components, key=len) + np.array(finding.box[:2]), None)
            details |= measure_trace(trace, 1, _restore_scale(result), 0)
    if width_classes:
        width_mm, is_bound = details.get("max_width_mm"), bool(details.get("width_is_upper_bound"))
        details["width_class"] = classify_width(width_mm, is_bound, width_classes)
    return replace(finding, details=details, length_mm=details.get("length_mm", finding.length_mm))


def _restore_scale(result: Result) -> PhotoScale | None:
    if not result.pixel_size:
        return None
    if homography := result.details.get("homography_mm"):
        return PhotoScale("marker", np.array(homography), result.pixel_size)
    return PhotoScale.from_pixel_size(result.pixel_size)


def _describe_indications(findings: list[Finding]) -> list[str]:
    """Describe, for the headline, the findings that may be defects but are not certain cracks."""
    counts = Counter(
        _STRAIGHT_LINE_PHRASE
        if finding.label == POSSIBLE_CRACK and finding.details.get("ambiguity") == "straight"
        else _INDICATION_PHRASES.get(finding.label, ("finding", f"labelled {finding.label}"))
        for finding in findings
    )
    return [f"{format_count(count, noun)} {rest}" for (noun, rest), count in counts.items()]


def _format_crack_headline(count: int, length: float, widest: Finding | None, unit: str) -> str:
    if widest is None:
        return "Cracked"
    headline = f"Cracked: {format_count(count, 'crack')}, {length:,.0f} {unit} long"
    if count > 1:
        headline += " in all"
    if width := widest.details.get(f"max_width_{unit}"):
        relation = "less than" if widest.details.get("width_is_upper_bound") else "up to"
        headline += f", {relation} {width:.3g} {unit} wide"
    return headline


def _apply_criteria(result: Result) -> Result:
    # An unconfirmed indication has no size, so it can be neither accepted nor rejected.
    sizes = {
        finding.id: _compute_size_intervals(finding) if _is_crack(finding) else IndicationSize()
        for finding in result.findings
        if _is_defect(finding)
    }
    min_width_mm = result.details.get("min_measurable_width_mm")
    if result.verdict == "cracked" and not sizes:
        sensitivity = Sensitivity(None, "for the crack that the classifier reports")
    else:
        sensitivity = Sensitivity(min_width_mm, "" if min_width_mm else "without a photo")
    return apply_acceptance(result, sizes, sensitivity, is_linear=True)


def _compute_size_intervals(crack: Finding) -> IndicationSize:
    details = crack.details
    if crack.length_mm is None:
        return IndicationSize()
    scale_error = details.get("scale_error") or 0.0
    tolerance = crack.length_mm * (_LENGTH_TOLERANCE_FRACTION + scale_error)
    length = BoundedValue.from_tolerance(crack.length_mm, tolerance)
    if not details.get("max_width_mm"):
        return IndicationSize(length)

    def compute_width_interval(statistic: str) -> BoundedValue:
        width_mm, width_px = details[f"{statistic}_width_mm"], details[f"{statistic}_width_px"]
        if details.get("width_is_upper_bound"):
            return BoundedValue(width_mm, 0.0, width_mm * (1 + scale_error))
        fraction = _WIDTH_TOLERANCE_PX / width_px + scale_error
        return BoundedValue.from_tolerance(width_mm, width_mm * fraction)

    mean = compute_width_interval("mean")
    area = BoundedValue(length.value * mean.value, length.low * mean.low, length.high * mean.high)
    return IndicationSize(length, compute_width_interval("max"), area)
