"""The typed details of a graded photo, and everything that derives from its findings."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypedDict

from undersight.core.result import Figure, Finding, Result, Status
from undersight.oddy.coupons import METAL_NAMES, RATING_NAMES, RATINGS, REVIEW, split_label
from undersight.oddy.rating.verdicts import (
    NO_COUPONS,
    CouponRating,
    CouponRatingRecord,
    MaterialVerdict,
    RiskLimit,
    RiskLimitRecord,
    decide_verdict,
)

JOB_NAME = "oddy"
_CONFIRMING_REVIEWS = ("accepted", "redrawn", "added")
_SEVERITIES = {"P": 0.0, "T": 1.0, REVIEW: 1.5, "U": 2.0}
_STATUSES: dict[str, Status] = {
    "P": "clear",
    "T": "flagged",
    "U": "flagged",
    REVIEW: "inconclusive",
}
_MAX_PRINTED_CONFIDENCE = 0.99
_RATING_FIELDS = ("confidence", "chances", "doubt")
_METAL_FIELDS = (
    *("discoloured_percent", "colour_shift", "lightness_shift", "measured_against", "corrosion"),
)


class ReferenceDetails(TypedDict):
    """A library coupon that is similar to a graded one."""

    id: str
    rating: str
    source: str
    distance: float


class CouponDetails(TypedDict):
    """The details of a finding."""

    confidence: float | None
    discoloured_percent: float | None
    colour_shift: float | None
    lightness_shift: float | None
    spots: int
    measured_against: str | None
    corrosion: str | None
    metal: str
    chances: list[float] | None
    doubt: str | None
    references: list[ReferenceDetails]


class EvidenceRecord(TypedDict):
    """What `judge_tests` needs to combine a photo with the others of its test."""

    caution: RiskLimitRecord
    coupons: list[CouponRatingRecord]


class GradeDetails(TypedDict):
    """The details of the result of `grade`."""

    invalid: str | None
    Cu: str | None
    Ag: str | None
    Pb: str | None
    likely: str | None
    provisional: list[str]
    chance_too_kind: float | None
    reasons: list[str]
    evidence: EvidenceRecord


class GradeSummary(NamedTuple):
    """The fields of a result that depend on its findings."""

    verdict: str
    status: Status
    headline: str
    severity: float
    details: GradeDetails


def summarize_findings(
    findings: Sequence[Finding], risk_limit: RiskLimit, invalid_reason: str | None
) -> GradeSummary:
    """Decide the verdict on one photo. ``invalid_reason`` describes a corroded control."""
    coupons = [_get_rating(finding) for finding in findings]
    signs = [
        f"{METAL_NAMES[coupon.metal]} {sign}"
        for finding, coupon in zip(findings, coupons, strict=True)
        if not coupon.rating and (sign := finding.details.get("corrosion"))
    ]
    problems = [invalid_reason] if invalid_reason else []
    # If the control is corroded too, corrosion says nothing about the material.
    decision = decide_verdict(coupons, risk_limit, problems, [] if invalid_reason else signs)
    details: GradeDetails = {
        "invalid": invalid_reason,
        "Cu": decision.ratings["Cu"],
        "Ag": decision.ratings["Ag"],
        "Pb": decision.ratings["Pb"],
        "likely": decision.likely_rating,
        "provisional": list(dict.fromkeys(signs)) if decision.is_provisional else [],
        "chance_too_kind": decision.false_pass_probability,
        "reasons": decision.reasons,
        "evidence": {
            "caution": risk_limit.to_record(),
            "coupons": [coupon.to_record() for coupon in coupons],
        },
    }
    verdict, headline = decision.verdict, _format_headline(decision, invalid_reason)
    return GradeSummary(verdict, _STATUSES[verdict], headline, _SEVERITIES[verdict], details)


def with_ratings(result: Result) -> Result:
    """Recompute the verdict, the headline and the details from the findings.

    Parameters
    ----------
    result : from `grade`. A finding with a label such as ``Cu-U`` has a person's certain rating if
        its ``details["review"]`` is accepted, redrawn or added.

    Returns
    -------
    A new result. A relabelled coupon loses the predicted confidence, and the measurements too if
    its metal changed.

    Raises
    ------
    InputError : a label names no metal.
    """
    findings = [_drop_stale_details(finding) for finding in result.findings]
    risk_limit = RiskLimit.from_record(result.settings.get("caution"))
    summary = summarize_findings(findings, risk_limit, result.details.get("invalid"))
    return replace(
        result,
        findings=findings,
        verdict=summary.verdict,
        status=summary.status,
        headline=summary.headline,
        severity=summary.severity,
        details=result.details | summary.details,
        figures=_update_figures(result.figures, findings),
    )


def update_result(result: Result) -> Result:
    """Apply `with_ratings` after a review. Moving a box does not confirm the rating in it."""
    findings = [
        finding
        if finding.is_accepted
        else replace(finding, details=finding.details | {"review": "open"})
        for finding in result.findings
    ]
    return with_ratings(replace(result, findings=findings))


def format_figure_title(finding: Finding) -> str:
    """Return the title of a coupon's figure, which starts with its number."""
    title = f"No. {finding.id}: {finding.label}"
    if confidence := finding.details.get("confidence"):
        return f"{title}, confidence {min(confidence, _MAX_PRINTED_CONFIDENCE):.0%}"
    return title


def format_figure_note(finding: Finding) -> str:
    """Return the measurements, the warning and the references of a coupon, as sentences."""
    details, sentences = finding.details, []
    if (percent := details.get("discoloured_percent")) is not None:
        sentences.append(f"{percent:.0f}% discoloured.")
    if (spot_count := details.get("spots")) is not None:
        sentences.append(f"Spots: {spot_count}.")
    if sign := details.get("corrosion"):
        sentences.append(f"Likely unsuitable: it {sign}.")
    if warning := details.get("doubt"):
        sentences.append(f"Uncertain: {warning}.")
    if references := details.get("references"):
        sources = ", ".join(f"{entry['source']} ({entry['rating']})" for entry in references)
        sentences.append(f"References, nearest first: {sources}.")
    return " ".join(sentences)


def _update_figures(figures: list[Figure], findings: list[Finding]) -> list[Figure]:
    """Remove the figures of rejected coupons, and rewrite the captions of the others."""
    by_id, updated = {finding.id: finding for finding in findings}, []
    for figure in figures:
        if not (match := re.match(r"No\. (\d+):", figure.title)):
            updated.append(figure)
        elif finding := by_id.get(int(match[1])):
            title, note = format_figure_title(finding), format_figure_note(finding)
            updated.append(replace(figure, title=title, note=note))
    return updated


def _drop_stale_details(finding: Finding) -> Finding:
    """Remove the predictions that describe a label other than the finding's current one."""
    (metal, rating), details = split_label(finding.label), dict(finding.details)
    is_same_metal = metal == details.get("metal")
    if not is_same_metal:
        details |= dict.fromkeys(_METAL_FIELDS) | {"metal": metal, "references": []}
    if not is_same_metal or rating != CouponRating(metal, details.get("chances")).rating:
        details |= dict.fromkeys(_RATING_FIELDS)
    if rating and details.get("review") in _CONFIRMING_REVIEWS:
        details |= {"doubt": None, "corrosion": None}
    return replace(finding, details=details)


def _get_rating(finding: Finding) -> CouponRating:
    (metal, rating), details = split_label(finding.label), finding.details
    if rating and details.get("review") in _CONFIRMING_REVIEWS:
        probabilities = [1.0 if candidate == rating else 0.0 for candidate in RATINGS]
        return CouponRating(metal, probabilities, is_confirmed=True)
    return CouponRating(metal, details.get("chances"), details.get("doubt"))


def _format_headline(decision: MaterialVerdict, invalid_reason: str | None) -> str:
    if decision.reasons == [NO_COUPONS]:
        return "No coupons were found"
    if invalid_reason:
        return f"Invalid test: {invalid_reason}"
    if decision.is_provisional:
        return f"Review (provisional: likely unsuitable): {decision.reasons[0]}"
    if (verdict := decision.verdict) == REVIEW:
        likely = f" (probably {decision.likely_rating})" if decision.likely_rating else ""
        first, *others = decision.reasons
        return f"Review{likely}: {first}" + (f", and {len(others)} more" if others else "")
    metals = [METAL_NAMES[m] for m, rating in decision.ratings.items() if verdict in (rating or "")]
    cause = "no metal is corroded" if verdict == "P" else f"decided by {' and '.join(metals)}"
    return f"{RATING_NAMES[verdict].capitalize()} ({verdict}): {cause}"
