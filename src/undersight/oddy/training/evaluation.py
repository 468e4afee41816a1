"""``evaluate``: score a nine-class detector by the paper's measures, and by `grade`'s verdicts."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from undersight.core import progress
from undersight.core.errors import InputError
from undersight.core.result import Result
from undersight.core.text import format_count
from undersight.io.labels import LabelledImage, Labels, Shape
from undersight.learn.detection import evaluation, fingerprints
from undersight.oddy.batch_summary import judge_tests
from undersight.oddy.coupons import CLASSES, RATINGS, StrPath
from undersight.oddy.pipeline import grade
from undersight.oddy.rating.custom_detector import load_detector
from undersight.oddy.rating.verdicts import DEFAULT_RISK, validate_risk
from undersight.oddy.training import evaluation_tables as tables
from undersight.oddy.training.dataset import read_coupon_labels
from undersight.oddy.training.evaluation_tables import GradedPhoto, LabelPair, get_worst_ratings

PhotosWithTests = Sequence[tuple[LabelledImage, str]]


class OddyEvaluationDetails(TypedDict):
    """The details of an evaluation. Rates are fractions; "too kind" is a false pass."""

    map: float
    map50: float
    map75: float
    photos: int
    tests: int
    coupons: int
    coupons_right: float
    tests_right: float
    tests_too_kind: float
    tests_too_harsh: float
    verdicts_too_kind: float
    verdicts_review: float
    verdicts_too_kind_at_most: float


def evaluate(
    dataset: StrPath | Labels,
    model: StrPath,
    *,
    tests: StrPath | None = None,
    risk: float = DEFAULT_RISK,
) -> Result:
    """Score a model from `train` on the tests of which it was trained on no photo.

    Parameters
    ----------
    dataset, tests : as for `train`.
    risk : as for `grade`.

    Returns
    -------
    A result whose ``details`` has COCO's ``map``, ``map50`` and ``map75``, and as fractions
    ``coupons_right``, ``tests_right``, ``tests_too_kind`` and ``tests_too_harsh`` by the worst
    coupon, and ``verdicts_too_kind`` and ``verdicts_review`` by the rules of `grade`.

    Raises
    ------
    InputError : the model or the data set is invalid, or no test is new to the model.
    """
    validate_risk(risk)
    path = Path(model).expanduser()
    trained = fingerprints.find_training_splits(load_detector(path).card) or {}
    labels, test_names = read_coupon_labels(dataset, tests)
    photos = list(zip(labels.images, test_names, strict=True))
    excluded = {t for image, t in photos if fingerprints.compute_fingerprint(image.path) in trained}
    held_out = [(image, test) for image, test in photos if test not in excluded]
    if not any(image.shapes for image, _ in held_out):
        raise InputError(
            "dataset: it has no coupons of a test that is new to the model. To score the photos "
            "that it was trained on, use `undersight evaluate`"
        )
    result = score_photos(held_out, path, risk)
    warnings = result.warnings + labels.warnings
    if excluded:
        warnings.append(f"Left out: {format_count(len(excluded), 'test')} used in training.")
    source, inputs = describe_dataset(dataset, tests)
    settings = result.settings | {"inputs": inputs}
    return replace(result, source=source, warnings=warnings, settings=settings)


def describe_dataset(dataset: StrPath | Labels, tests: StrPath | None) -> tuple[str, list[str]]:
    """Return a result's ``source``, and its input paths."""
    if isinstance(dataset, Labels):
        return "labels", [os.fspath(tests)] if tests else []
    return Path(dataset).resolve().name, [os.fspath(path) for path in (dataset, tests) if path]


def score_photos(photos: PhotosWithTests, model: Path, risk: float) -> Result:
    """Evaluate ``model`` on exactly ``photos``."""
    images = [replace(image, split=None) for image, _ in photos]
    detection = evaluation.evaluate(Labels(images, list(CLASSES)), model)
    graded, by_paper_rule, test_verdicts = _grade_photos(photos, model, risk)

    coupons = [pair for photo in graded for pair in photo.coupons]
    coupons_by_test: dict[str, list[LabelPair]] = defaultdict(list)
    for photo in graded:
        coupons_by_test[photo.test] += photo.coupons
    by_photo = [get_worst_ratings(photo.coupons) for photo in graded if photo.accuracy is not None]
    worst = {test: get_worst_ratings(pairs) for test, pairs in coupons_by_test.items()}
    worst = {test: pair for test, pair in worst.items() if pair[0] in RATINGS}
    by_test = list(worst.values())
    verdicts = [(true, test_verdicts[test]) for test, (true, _) in worst.items()]
    subjects = {
        "coupons": coupons,
        "photos, by the worst coupon": by_photo,
        "tests, by the worst coupon": by_test,
        "tests, by the verdict of grade": verdicts,
        "coupons, by the paper's rule": [pair for pairs in by_paper_rule for pair in pairs],
        "photos, by the paper's rule": [get_worst_ratings(p) for p in by_paper_rule if p],
    }
    rows = [tables.build_outcome_row(subject, pairs) for subject, pairs in subjects.items()]
    coupon_row, _, test_row, verdict_row, *_ = rows
    false_pass_rate = verdict_row["too_kind_percent"] / 100
    bound = tables.compute_false_pass_bound(verdicts)
    details: OddyEvaluationDetails = {
        "map": detection.details["map"],
        "map50": detection.details["map50"],
        "map75": detection.details["map75"],
        "photos": len(photos),
        "tests": len(by_test),
        "coupons": coupon_row["count"],
        "coupons_right": coupon_row["right_percent"] / 100,
        "tests_right": test_row["right_percent"] / 100,
        "tests_too_kind": test_row["too_kind_percent"] / 100,
        "tests_too_harsh": test_row["too_harsh_percent"] / 100,
        "verdicts_too_kind": false_pass_rate,
        "verdicts_review": verdict_row["review_percent"] / 100,
        "verdicts_too_kind_at_most": bound,
    }
    warnings = list(detection.warnings)
    if bound > max(risk, 2 * false_pass_rate):
        warnings.append(f"{len(by_test):,} tests bound the false-pass rate only at {bound:.1%}.")
    if false_pass_rate > risk:
        warnings.append(
            f"The false-pass rate is {false_pass_rate:.1%}, above the risk of {100 * risk:g}%. "
            "Do not rely on this model for such photos."
        )
    headline = (
        "On {tests:,} new tests: accuracy {coupons_right:.1%} by coupon and {tests_right:.1%} by "
        "test, false-pass rate {tests_too_kind:.1%}; mAP50 {map50:.2f}; grade sends "
        "{verdicts_review:.0%} to review"
    )
    settings = {key: value for key, value in detection.settings.items() if key != "split"}
    return replace(
        detection,
        details=dict(details),
        headline=headline.format(**details),
        warnings=warnings,
        settings=settings | {"risk": risk},
        tables={
            "Errors": rows,
            "Average precision by class": [
                {key: row[key] for key in ("class", "objects", "AP", "AP50")}
                for row in detection.tables["Classes"]
            ],
            "Coupons": tables.build_contingency_rows(coupons, CLASSES),
            "Photos by the worst coupon": tables.build_contingency_rows(by_photo, RATINGS),
            "Tests by the worst coupon": tables.build_contingency_rows(by_test, RATINGS),
            "Tests by the verdict of grade": tables.build_contingency_rows(verdicts, RATINGS),
            "Photos by the share of coupons right": tables.build_accuracy_histogram(graded),
            "Each photo": tables.build_photo_rows(graded),
        },
    )


def _grade_photos(
    photos: PhotosWithTests, model: Path, risk: float
) -> tuple[list[GradedPhoto], list[list[LabelPair]], dict[str, str]]:
    """Return each photo as `grade` and as the paper's rule rate it, and each test's verdict."""
    detector = load_detector(model)
    graded, by_paper_rule, entries = [], [], []
    with progress.track_step("Grading", len(photos)) as advance:
        for image, test in photos:
            result = grade(image.path, model=model, risk=risk)
            shapes = [Shape(f.label, f.box) for f in result.findings if f.label in CLASSES]
            pairs = tables.match_by_overlap(image.shapes, shapes)
            graded.append(GradedPhoto(image.path.name, test, pairs))
            by_paper_rule.append(
                tables.match_by_score(image.shapes, detector.find(image.path, 0.0))
            )
            entries.append(result.details | {"input": image.path, "source": result.source})
            advance(1)
    rows = judge_tests(entries, {str(image.path): test for image, test in photos})["tests"]
    return graded, by_paper_rule, {row["test"]: row["verdict"] for row in rows}
