"""The verdict of `track`, from stored values only, so that it can be recomputed after a review."""

from dataclasses import dataclass, replace
from typing import NotRequired, TypedDict, cast

from undersight.core.result import Finding, Result, Row, Status
from undersight.handheld.alarms import ELSEWHERE
from undersight.io.names import format_names

ALARM, WITHIN_LIMITS, TRACKED = "alarm", "within limits", "tracked"
REVIEW, NOT_FOUND = "review", "not found"
ALARMS_TABLE = "Alarms"
MIN_COVERAGE = 0.5  # of the frames: nothing that was measured in fewer is cleared
_MIN_INTEGER_VALUE = 1000  # larger counts are shown without decimals


class TrackDetails(TypedDict):
    """`Result.details` of `track`. Older results, or those without a model, lack optional keys."""

    unit: str
    colour_frames: int
    lost_frames: int
    thermal_frames: int
    thermal_frames_read: int
    repeated_thermal_frames: int
    offset_s: float
    picture_frame: int
    simulated: bool
    thermal_outage: NotRequired[str | None]  # why the thermal stream cannot clear the device
    elsewhere_peak: NotRequired[float | None]
    state: NotRequired[str]
    probability: NotRequired[float | None]
    state_status: NotRequired[Status]
    state_headline: NotRequired[str]
    state_severity: NotRequired[float]


@dataclass(frozen=True)
class TrackVerdict:
    """The fields of a result that follow from its findings."""

    verdict: str
    status: Status | None
    headline: str
    severity: float


def format_value(value: float, unit: str) -> str:
    """Format a temperature, or a reading in another unit."""
    if unit == "°C":
        return f"{value:.1f} °C"
    return f"{value:.0f}" if abs(value) >= _MIN_INTEGER_VALUE else f"{value:.1f}"


def get_key_suffix(unit: str) -> str:
    """Return the suffix of the keys that hold a reading in `unit`."""
    return "_c" if unit == "°C" else ""


def determine_verdict(
    findings: list[Finding], alarms: list[Row], details: TrackDetails, has_limits: bool
) -> TrackVerdict:
    """Apply the first rule that holds: not found, alarm, review, the state, within limits."""
    unit, suffix = details["unit"], get_key_suffix(details["unit"])
    peak_key, limit_key = f"peak{suffix}", f"limit{suffix}"
    state_headline, severity = details.get("state_headline", ""), details.get("state_severity", 0.0)
    is_state_flagged = details.get("state_status") == "flagged"

    def build_review(reason: str) -> TrackVerdict:
        status: Status = "flagged" if is_state_flagged else "inconclusive"
        return TrackVerdict(REVIEW, status, _join_sentences(reason, state_headline), severity)

    if details["lost_frames"] == details["colour_frames"]:
        return TrackVerdict(NOT_FOUND, "inconclusive", "The device was not found in any frame", 0)
    if alarms:
        ranked = sorted(alarms, key=lambda row: row[limit_key] - row[peak_key])
        texts = (f"{row['component']} at {format_value(row[peak_key], unit)}" for row in ranked)
        headline = _join_sentences(f"Alarm: {format_names(texts, 3)}", state_headline)
        excess = ranked[0][peak_key] - ranked[0][limit_key]
        return TrackVerdict(ALARM, "flagged", headline, round(excess + severity, 2))
    if outage := details.get("thermal_outage"):
        return build_review(outage)
    peaks = [
        (f.details[peak_key], f.label) for f in findings if f.details.get(peak_key) is not None
    ]
    if not peaks and (elsewhere_peak := details.get("elsewhere_peak")) is not None:
        peaks = [(elsewhere_peak, ELSEWHERE)]
    if not peaks:
        return build_review("The device was tracked, but no component was read")
    limited = (finding for finding in findings if finding.details.get(limit_key) is not None)
    if rarely_read := [finding.label for finding in limited if (finding.score or 0) < MIN_COVERAGE]:
        return build_review(f"No alarm, but seldom in view: {format_names(rarely_read, 3)}")
    if "state" in details:
        return TrackVerdict(details["state"], details.get("state_status"), state_headline, severity)
    peak, name = max(peaks, key=lambda entry: entry[0])
    hottest = f"Hottest: {name} at {format_value(peak, unit)}"
    if has_limits:
        return TrackVerdict(WITHIN_LIMITS, "clear", f"Within limits. {hottest}", 0)
    return TrackVerdict(TRACKED, None, hottest, 0)


def update_result(result: Result) -> Result:
    """Return `result` with the alarms and the verdict that follow from its reviewed findings.

    Rejecting a component dismisses its alarm. Redrawing or renaming it does not.
    """
    details = cast(TrackDetails, dict(result.details))
    peak_key = f"peak{get_key_suffix(details['unit'])}"
    if "state" in details and "state_status" not in details:  # stored without these keys
        is_verdict = result.verdict == details["state"]
        details["state_status"] = (is_verdict and result.status) or "inconclusive"
        details["state_headline"] = f"State: {details['state']}"
    stored_alarms, alarms = result.tables.get(ALARMS_TABLE, []), []
    labels = {ELSEWHERE, *(finding.label for finding in result.findings)}
    renamed = {f.details[peak_key]: f.label for f in result.findings if f.details.get("alarm")}
    for row in stored_alarms:
        name = row["component"] if row["component"] in labels else renamed.get(row[peak_key])
        if name is not None:
            alarms.append(row | {"component": name})
    has_limits = bool(stored_alarms) or result.verdict == WITHIN_LIMITS
    has_limits |= any(finding.details.get("alarm") is not None for finding in result.findings)
    verdict = determine_verdict(result.findings, alarms, details, has_limits)
    # A redrawn component has no readings, so it cannot resolve a review.
    if result.verdict == REVIEW and any(peak_key not in f.details for f in result.findings):
        return replace(result)
    tables = result.tables | {ALARMS_TABLE: alarms}
    return replace(
        result,
        verdict=verdict.verdict,
        status=verdict.status,
        headline=verdict.headline,
        severity=verdict.severity,
        tables={title: rows for title, rows in tables.items() if rows},
    )


def _join_sentences(*sentences: str) -> str:
    return ". ".join(filter(None, sentences))
