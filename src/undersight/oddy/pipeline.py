"""``grade``: from one photo to its measured and rated coupons, and the material's verdict."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from undersight.core.result import Finding, Result
from undersight.core.version import VERSION
from undersight.io.images import list_photos
from undersight.learn.inference import Model
from undersight.oddy.assessment import CouponAssessment, RatingModels, assess_coupons
from undersight.oddy.controls import ControlMeasurement, assess_control, measure_controls
from undersight.oddy.coupons import StrPath
from undersight.oddy.detection.extraction import LabelledBox, PhotoSource, get_source_name
from undersight.oddy.detection.image_quality import ADVICE
from undersight.oddy.detection.locator import SHIPPED_LOCATOR
from undersight.oddy.figures import build_figure
from undersight.oddy.library.storage import Library
from undersight.oddy.library.validation import calibrate_risk_limit
from undersight.oddy.rating.custom_detector import load_detector
from undersight.oddy.rating.features import estimate_severity
from undersight.oddy.rating.measurements import count_spots, measure_discolouration
from undersight.oddy.rating.verdicts import DEFAULT_RISK, RiskLimit, validate_risk
from undersight.oddy.results import JOB_NAME, CouponDetails, summarize_findings

_MIN_PROVISIONAL_SEVERITY = 0.65  # rendered T coupons reach 0.5, and U coupons start at 0.7

Controls = PhotoSource | Sequence[PhotoSource] | None


def grade(
    source: PhotoSource,
    library: StrPath | Library | None = None,
    model: StrPath | None = None,
    control: Controls = None,
    boxes: Sequence[LabelledBox] | None = None,
    *,
    risk: float = DEFAULT_RISK,
) -> Result:
    """Detect and measure a photo's coupons. With a library or a model, rate them and the material.

    Parameters
    ----------
    source : a photo's path, or its uint8 RGB pixels.
    library : the museum's reference coupons, from `teach`.
    model : a detector of the nine classes, from ``oddy train``.
    control : one or more photos of the control coupons, or a directory of them. Colours are
        measured against them, and a corroded control makes the test invalid.
    boxes : ``((x0, y0, x1, y1), "Cu")`` for each coupon, instead of the locator's. A rating in a
        label is ignored.
    risk : the highest false-pass rate over tests. A lower one sends more tests to review.

    Returns
    -------
    A `Result` whose verdict is "P", "T", "U" or "review", with one finding per coupon.

    Raises
    ------
    InputError : an option is invalid, or a file is unreadable.

    Examples
    --------
    >>> from undersight.oddy.demo import render_demo_photo
    >>> result = grade(render_demo_photo("PPU"))
    >>> result.verdict, [finding.label for finding in result.findings]
    ('review', ['Cu', 'Cu', 'Ag', 'Ag', 'Pb', 'Pb'])
    """
    models, controls = load_grading_inputs(library, model, control, risk)
    photo, assessments = assess_coupons(source, models, boxes)
    baseline = measure_controls(controls, source, models) if controls else None
    labels = np.zeros(photo.shape, np.uint8)  # OpenCV fills uint8 several times as fast as uint16
    findings = [
        _build_finding(number, a, labels, _measure_coupon(a, baseline, models.library))
        for number, a in enumerate(assessments, 1)
    ]
    if models.library and not models.detector_path:
        risk_limit = calibrate_risk_limit(models.library, risk)
    else:
        risk_limit = RiskLimit(risk)
    summary = summarize_findings(
        findings, risk_limit, baseline.invalid_reason if baseline else None
    )
    library_path = None if isinstance(library, Library) else library
    inputs = [] if isinstance(source, np.ndarray) else [source, library_path, model, *controls]
    return Result(
        get_source_name(source),
        summary.verdict,
        labels.astype(np.uint16),
        findings,
        job=JOB_NAME,
        status=summary.status,
        headline=summary.headline,
        severity=summary.severity,
        photo=photo.pixels,
        figures=[
            build_figure(finding, assessment, models.library)
            for finding, assessment in zip(findings, assessments, strict=True)
        ],
        details=dict(summary.details),
        warnings=_list_warnings(assessments, models) + (baseline.warnings if baseline else []),
        settings={
            "version": VERSION,
            "inputs": _select_paths(inputs),
            "risk": risk,
            "caution": risk_limit.to_record(),
            "library": library_path and str(library_path),
            "library_fingerprint": models.library and models.library.fingerprint,
            "model": model and str(model),
            "model_sha256": models.detector_sha256 or Model.load(SHIPPED_LOCATOR).sha256,
            "control": _select_paths(controls),
            "boxes": boxes and [[list(map(float, box)), label] for box, label in boxes],
        },
    )


def load_grading_inputs(
    library: StrPath | Library | None, model: StrPath | None, control: Controls, risk: float
) -> tuple[RatingModels, list[PhotoSource]]:
    """Validate the options of `grade`. Return the rating models, and the control photos."""
    validate_risk(risk)
    if library is not None and not isinstance(library, Library):
        library = Library.load(library)
    path = None if model is None else Path(model).expanduser()
    models = RatingModels(library, path, load_detector(path).sha256 if path else None)
    if isinstance(control, str) or not isinstance(control, Sequence):
        control = [] if control is None else [control]
    photos: list[PhotoSource] = []
    for source in control:
        photos += [source] if isinstance(source, np.ndarray) else list_photos([source])
    for photo in photos:
        if isinstance(photo, Path):
            assess_control(photo, models)
    return models, photos


def _select_paths(sources: Sequence[PhotoSource | None]) -> list[str]:
    return [str(s) for s in sources if s is not None and not isinstance(s, np.ndarray)]


def _measure_coupon(
    assessment: CouponAssessment, control: ControlMeasurement | None, library: Library | None
) -> CouponDetails:
    coupon, prediction = assessment.coupon, assessment.prediction
    reference_name, clean_colour = "control", control.colours.get(coupon.metal) if control else None
    if clean_colour is None and library:
        reference_name, clean_colour = "library", library.classifier.get_clean_colour(coupon.metal)
    change = None
    if clean_colour is not None:
        change = measure_discolouration(coupon.pixels, coupon.mask, coupon.metal, clean_colour)
    has_clear_corrosion = (
        not prediction.rating
        and not assessment.quality_issues
        and estimate_severity(coupon.pixels, coupon.mask, coupon.metal, clean_colour)
        > _MIN_PROVISIONAL_SEVERITY
    )
    return {
        "confidence": prediction.confidence or None,
        "discoloured_percent": change.percent if change else None,
        "colour_shift": change.colour_shift if change else None,
        "lightness_shift": change.lightness_shift if change else None,
        "spots": count_spots(coupon.pixels, coupon.mask),
        "measured_against": reference_name if change else None,
        "corrosion": "shows clear corrosion" if has_clear_corrosion else None,
        "metal": coupon.metal,
        "chances": prediction.probabilities,
        "doubt": prediction.warning,
        "references": [
            {"id": ref.id, "rating": ref.rating, "source": ref.source, "distance": distance}
            for ref, distance in assessment.references
        ],
    }


def _build_finding(
    number: int, assessment: CouponAssessment, labels: np.ndarray, details: CouponDetails
) -> Finding:
    """Return a coupon's finding, and draw its ``number`` into ``labels``."""
    coupon = assessment.coupon
    corners = np.clip(coupon.rect.corners - 0.5, 0, np.array(labels.shape[::-1]) - 1).round()
    cv2.fillConvexPoly(labels, corners.astype(np.int32), number)
    (x0, y0), (x1, y1) = corners.min(axis=0).astype(int), corners.max(axis=0).astype(int) + 1
    return Finding(
        number,
        "-".join(filter(None, (coupon.metal, assessment.prediction.rating))),
        round(coupon.score, 2),
        (int(x0), int(y0), int(x1), int(y1)),
        int(np.count_nonzero(labels[y0:y1, x0:x1] == number)),
        outline=[(x, y) for x, y in corners.tolist()],
        details=dict(details),
    )


def _list_warnings(assessments: list[CouponAssessment], models: RatingModels) -> list[str]:
    def format_numbers(predicate: Callable[[CouponAssessment], bool]) -> str | None:
        numbers = [str(number) for number, a in enumerate(assessments, 1) if predicate(a)]
        if not numbers:
            return None
        return "all coupons" if len(numbers) == len(assessments) else f"No. {', '.join(numbers)}"

    warnings = [
        f"{issue.capitalize()} on {numbers}: {advice}."
        for issue, advice in ADVICE.items()
        if (numbers := format_numbers(lambda a: issue in a.quality_issues))  # noqa: B023
    ]
    if numbers := format_numbers(lambda a: a.coupon.is_metal_uncertain):
        warnings.append(f"The metal of {numbers} is uncertain.")
    if assessments and not models.library and not models.detector_path:
        warnings.append(
            "Ratings need your own examples: run `oddy teach` on a few dozen rated photos, "
            "and give its file as --library."
        )
    return warnings
