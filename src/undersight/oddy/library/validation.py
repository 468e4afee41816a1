"""Leave-one-test-out validation of a library, and the risk limit that follows from it."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache

import numpy as np

from undersight.core.result import Row
from undersight.oddy.coupons import METAL_NAMES, METALS, RATINGS, REVIEW
from undersight.oddy.library.storage import Library
from undersight.oddy.rating.classifier import MIN_TESTS_PER_METAL
from undersight.oddy.rating.verdicts import (
    DEFAULT_RISK,
    MAX_RISK,
    CouponRating,
    MaterialVerdict,
    RiskLimit,
    decide_verdict,
)

_MAX_LIMIT_TO_RISK = 10
_MIN_CALIBRATION_TESTS = 15


def build_metal_rows(library: Library) -> list[Row]:
    """Return one row per metal: its coupons of each rating, and its held-out accuracy."""
    classifier, rows = library.classifier, []
    ranks = np.array([RATINGS.index(reference.rating) for reference in library.references])
    is_correct = classifier.held_out_probabilities.argmax(axis=1) == ranks
    for metal in METALS:
        selected = np.array([reference.metal == metal for reference in library.references])
        accuracy = 100 * float(is_correct[selected].mean()) if classifier.can_rate(metal) else None
        counts = np.bincount(ranks[selected], minlength=len(RATINGS)).tolist()
        by_rating = dict(zip(RATINGS, counts, strict=True))
        rows.append({"metal": metal, **by_rating, "held_out_accuracy_percent": accuracy})
    return rows


def list_limitations(library: Library) -> list[str]:
    """Describe the metals and ratings for which ``library`` has too few references."""
    limitations = []
    for row in build_metal_rows(library):
        name = METAL_NAMES[row["metal"]]
        if not library.classifier.can_rate(row["metal"]):
            limitations.append(
                f"To rate {name}, add {MIN_TESTS_PER_METAL} or more tests, with different ratings."
            )
        elif missing := [rating for rating in RATINGS if not row[rating]]:
            limitations.append(f"No {name} is rated {missing[0]}, so such coupons go to review.")
    return limitations


@lru_cache(maxsize=4)
def calibrate_risk_limit(library: Library, risk: float) -> RiskLimit:
    """Return the limit on one verdict at which the expected false-pass rate is ``risk``.

    Most tests are unambiguous, so the limit may exceed ``risk``. It is never below it.
    """
    max_probability = min(_MAX_LIMIT_TO_RISK * risk, MAX_RISK)
    widest = RiskLimit(max_probability, library.classifier.error_correlation)
    decisions = [decision for _, decision in _cross_validate_tests(library, widest)]
    if len(decisions) < _MIN_CALIBRATION_TESTS:
        return replace(widest, max_probability=risk)
    probabilities = sorted(
        d.false_pass_probability or 0.0 for d in decisions if d.verdict != REVIEW
    )
    allowed_count = np.count_nonzero(np.cumsum(probabilities) <= risk * len(decisions))
    if allowed_count == len(probabilities) > len(decisions) / 2:
        return widest
    return replace(widest, max_probability=float(max([risk, *probabilities[:allowed_count]])))


def _cross_validate_tests(
    library: Library, risk_limit: RiskLimit
) -> list[tuple[int, MaterialVerdict]]:
    """Return each complete test's true worst rank, and its verdict when it is held out."""
    tests: dict[str, list[tuple[int, CouponRating]]] = {}
    held_out = library.classifier.held_out_probabilities
    for reference, probabilities in zip(library.references, held_out, strict=True):
        if not np.isnan(probabilities).any():
            coupon = CouponRating(reference.metal, probabilities.tolist())
            tests.setdefault(reference.test, []).append((RATINGS.index(reference.rating), coupon))
    return [
        (max(rank for rank, _ in pairs), decide_verdict([c for _, c in pairs], risk_limit))
        for pairs in tests.values()
        if len({coupon.metal for _, coupon in pairs}) == len(METALS)
    ]


def format_validation_summary(library: Library) -> str | None:
    """Describe the held-out verdicts on the library's tests; None if no test is complete."""
    counts = Counter(
        None if decision.verdict == REVIEW else int(np.sign(RATINGS.index(decision.verdict) - rank))
        for rank, decision in _cross_validate_tests(
            library, calibrate_risk_limit(library, DEFAULT_RISK)
        )
    )
    if not counts:
        return None
    return (
        f"Of {counts.total()} tests, each held out in turn: {counts[0]} correct, "
        f"{counts[None]} for review, {counts[-1]} falsely passed, {counts[1]} falsely failed."
    )
