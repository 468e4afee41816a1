"""The table with one row per test, which combines the photos of each."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from undersight.core.result import Row
from undersight.oddy.file_names import assign_tests, parse_lighting, parse_test_name
from undersight.oddy.rating.verdicts import CouponRating, RiskLimit, decide_verdict, join_lightings


def judge_tests(done: list[Row], tests: Mapping[Any, str] | None = None) -> dict[str, list[Row]]:
    """Decide the verdict on each test from all of its photos.

    Parameters
    ----------
    done : each graded photo's details, with the further keys ``input`` and ``source``.
    tests : the test of some or all paths. The others are grouped by file name. A path that is not
        in ``done`` has failed, and sends its test to review.

    Returns
    -------
    The table "tests".
    """
    entries = {Path(entry["input"]): entry for entry in done}
    overrides = {Path(path): test for path, test in (tests or {}).items()}
    paths = list(entries | overrides)
    photos_by_test: dict[str, list[Row]] = {}
    for path, test in zip(paths, assign_tests(paths, overrides), strict=True):
        photos_by_test.setdefault(test, []).append(entries.get(path, {"source": path.name}))
    return {"tests": [_build_row(test, photos) for test, photos in photos_by_test.items()]}


def _build_row(test: str, photos: Sequence[Row]) -> Row:
    views, problems, signs, risk_limit = [], [], [], RiskLimit()
    for photo in photos:
        if "evidence" not in photo:
            problems.append(f"{photo['source']} could not be graded")
            continue
        risk_limit = RiskLimit.from_record(photo["evidence"]["caution"])
        views.append([CouponRating.from_record(record) for record in photo["evidence"]["coupons"]])
        signs += photo.get("provisional", [])
        if photo.get("invalid"):
            problems.append(f"invalid test: {photo['invalid']}")
        if not views[-1] and len(photos) > 1:
            problems.append(f"{photo['source']} shows no coupons")
    # Photos with the same lighting, or none in their names, may show different coupons.
    lightings = {parse_lighting(photo["source"]) for photo in photos} - {None}
    names = {parse_test_name(photo["source"]).casefold() for photo in photos}
    if len(lightings) == len(photos) and len(names) == 1:
        coupons = join_lightings(views)
    else:
        coupons = [coupon for view in views for coupon in view]
    decision = decide_verdict(coupons, risk_limit, list(dict.fromkeys(problems)), signs)
    return {
        "test": test,
        "verdict": decision.verdict,
        **decision.ratings,
        "likely": decision.likely_rating,
        "chance_too_kind": decision.false_pass_probability,
        "reasons": "; ".join(decision.reasons),
        "coupons": len(coupons),
        "photos": "; ".join(photo["source"] for photo in photos),
    }
