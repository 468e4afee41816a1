"""The typed details of a prediction, and the fields that derive from its findings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypedDict, cast

from undersight.condition.severity import SEVERITIES, get_worst_severity
from undersight.core.result import Finding, Result, Row, Status
from undersight.io.names import format_names

JOB_NAME = "condition"
UNKNOWN = "unknown"  # the verdict for a state that the model does not have
NORMAL, ANOMALY = "normal", "anomaly"  # the verdicts of a healthy-only model
OUTSIDE_REGIONS = "outside the regions"
COMPONENTS_TABLE, PROBABILITIES_TABLE = "Components", "Probabilities, if it is a known state"
INSPECTIONS_TABLE, TRENDS_TABLE = "Inspections", "Trends"

_MIN_ALTERNATIVE_PROBABILITY = 0.15  # for the headline to name a second state
_MAX_PRINTED_PROBABILITY = 0.99
_ABNORMAL_STATE_SEVERITY = 0.5  # ranks an abnormal state above a normal one in the same band
_REPORTED_CHANGES = ("warmer", "cooler", "unusual")


class ComponentDetails(TypedDict):
    """The details of a finding, and the columns of the table of components."""

    change: str | None
    difference: float | None
    deviations: float | None
    over_ambient: float | None
    over_similar: float | None
    similar_to: str | None
    severity: str | None
    overheated: bool


class PredictionDetails(TypedDict):
    """The details of the result of `predict`."""

    probability: float | None
    likeliest_state: str
    normal_state: str | None
    false_alarm_rate: float | None  # None unless the model is healthy-only
    worst_severity: str | None
    unit: str
    ambient: float
    background: float
    background_overheated: bool
    cycle_start: float | None
    view_match: float
    view_turn_deg: float
    recorded: str | None
    simulated: bool
    over_ambient: dict[str, float | None]  # by component


class PredictionSummary(NamedTuple):
    """The fields of a result that depend on its findings."""

    verdict: str
    status: Status
    headline: str
    severity: float
    worst_severity: str | None


def summarize_prediction(
    state: str,
    details: PredictionDetails,
    findings: Sequence[Finding],
    tables: Mapping[str, list[Row]],
) -> PredictionSummary:
    """Derive the summary from the predicted ``state`` (or `UNKNOWN`) and the ``findings``.

    A named state does not depend on the findings. The verdict of a healthy-only model does.
    """
    rows = tables.get(COMPONENTS_TABLE, [])
    unreported = [
        row for row in rows if row["change"] not in _REPORTED_CHANGES and not row.get("overheated")
    ]
    severities = {row["component"]: row["severity"] for row in rows}
    worst_severity = get_worst_severity(
        [row["severity"] for row in unreported]
        # A redrawn finding has no measurements, so it keeps those of its component.
        + [finding.details.get("severity", severities.get(finding.label)) for finding in findings]
    )
    if details["false_alarm_rate"] is not None:
        is_abnormal = any(
            details["background_overheated"] or not _is_only_overheated(finding)
            for finding in findings
        )
        verdict = ANOMALY if is_abnormal else NORMAL
        headline = verdict.capitalize()
    else:
        verdict = state
        is_abnormal = state == UNKNOWN or details["normal_state"] not in (None, state)
        headline = _format_state(state, details, tables.get(PROBABILITIES_TABLE, []))
    if findings:
        separator = ": " if is_abnormal and state != UNKNOWN else "; "
        headline += separator + _format_findings(findings, details["unit"])

    status: Status = "clear"
    if is_abnormal or findings:
        status = "flagged"
    elif hidden := [row["component"] for row in rows if row["change"] == "hidden"]:
        status = "inconclusive"
        headline += f"; not examined: {format_names(hidden, 3)}"
    elif details["normal_state"] is None:
        status = "inconclusive"
    severity = float(SEVERITIES.index(worst_severity or "none"))
    if status != "clear":
        severity += _ABNORMAL_STATE_SEVERITY
    return PredictionSummary(verdict, status, headline, severity, worst_severity)


def format_trend_headline(headline: str, tables: Mapping[str, list[Row]]) -> str:
    """Extend the last inspection's ``headline`` with the series' length and rising components."""
    rising = [row["component"] for row in tables[TRENDS_TABLE] if row["trend"] == "rising"]
    suffix = f". Rising: {format_names(rising, 3)}" if rising else ""
    return f"Last of {len(tables[INSPECTIONS_TABLE])}: {headline}{suffix}"


def update_result(result: Result) -> Result:
    """Recompute the summary of a prediction or a trend after a review. A fit's is unchanged."""
    if "likeliest_state" not in result.details:
        return result
    details = _get_details(result)
    summary = summarize_prediction(result.verdict, details, result.findings, result.tables)
    tables, headline = dict(result.tables), summary.headline
    if COMPONENTS_TABLE in tables:
        labels = {finding.label for finding in result.findings}
        tables[COMPONENTS_TABLE] = [
            row | {"review": "rejected" if _is_rejected(row, labels) else None}
            for row in tables[COMPONENTS_TABLE]
        ]
    if INSPECTIONS_TABLE in tables:
        *earlier, last = tables[INSPECTIONS_TABLE]
        changes = {"verdict": summary.verdict, "worst_severity": summary.worst_severity}
        tables[INSPECTIONS_TABLE] = [*earlier, last | changes]
        headline = format_trend_headline(headline, tables)
    return replace(
        result,
        verdict=summary.verdict,
        status=summary.status,
        headline=headline,
        severity=summary.severity,
        details=result.details | {"worst_severity": summary.worst_severity},
        tables=tables,
    )


def _get_details(result: Result) -> PredictionDetails:
    """Fill in the keys that results of release 0.1.0 lack."""
    # That release added 0.5 to the severity unless the verdict was the normal state.
    was_normal = result.severity is not None and float(result.severity).is_integer()
    defaults = {
        "normal_state": result.verdict if was_normal else "",
        "false_alarm_rate": None,
        "background_overheated": False,
    }
    return cast(PredictionDetails, defaults | result.details)


def _is_rejected(row: Row, finding_labels: set[str]) -> bool:
    was_finding = row["change"] in _REPORTED_CHANGES or row.get("overheated", False)
    return was_finding and row["component"] not in finding_labels


def _is_only_overheated(finding: Finding) -> bool:
    details = finding.details
    return details.get("overheated", False) and details["change"] not in _REPORTED_CHANGES


def _format_state(state: str, details: PredictionDetails, probabilities: list[Row]) -> str:
    probability = details["probability"]
    if state == UNKNOWN or probability is None:
        return f"Unknown state, nearest to {details['likeliest_state']}"
    percentage = "over 99%" if probability > _MAX_PRINTED_PROBABILITY else f"{probability:.0%}"
    text = f"{state} ({percentage})"
    for row in probabilities[1:2]:
        if row["probability"] >= _MIN_ALTERNATIVE_PROBABILITY:
            text += f", or else {row['state']} ({row['probability']:.0%})"
    return text


def _format_findings(findings: Sequence[Finding], unit: str) -> str:
    """Describe the first finding, and the hottest overheated one."""

    def format_amount(value: float) -> str:
        return f"{abs(value):.1f} {unit}".removesuffix(" unknown")

    first, clauses = findings[0], []
    name = f"a spot {first.label}" if first.label == OUTSIDE_REGIONS else first.label
    change = first.details.get("change")
    if change in ("warmer", "cooler"):
        amount = format_amount(first.details["difference"])
        clauses.append(f"{name} is {amount} {change} than normal")
    elif change == "unusual":
        clauses.append(f"{name} is unusual")
    elif not first.details.get("overheated"):
        clauses.append(f"{name} was marked in the review")
    if overheated := [finding for finding in findings if finding.details.get("overheated")]:
        hottest = max(overheated, key=lambda finding: finding.details["over_ambient"])
        rise, severity = hottest.details["over_ambient"], hottest.details["severity"]
        clauses.append(
            f"{hottest.label} is {format_amount(rise)} over ambient ({severity} severity)"
        )
    return "; ".join(clauses)
