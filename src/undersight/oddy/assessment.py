"""Extract a photo's coupons, and rate each with a library or a trained detector."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from undersight.io.images import Photo
from undersight.oddy.coupons import METALS, RATINGS
from undersight.oddy.detection.coupon_sets import CouponDetection, balance_metals
from undersight.oddy.detection.extraction import (
    CouponCrop,
    LabelledBox,
    PhotoSource,
    extract_coupons,
)
from undersight.oddy.detection.image_quality import find_quality_issues
from undersight.oddy.library.storage import Library, ReferenceCoupon
from undersight.oddy.rating.custom_detector import rate_with_detector
from undersight.oddy.rating.features import extract_features
from undersight.oddy.rating.verdicts import CouponRating

_NEAREST_TEST_COUNT = 3
_MIN_CERTAIN_METAL_PROBABILITY = 0.9
_MIN_METAL_SIMILARITY = 0.03


@dataclass(frozen=True)
class RatingModels:
    """With both a detector and a library, the detector rates and the library gives references."""

    library: Library | None = None
    detector_path: Path | None = None
    detector_sha256: str | None = None


@dataclass(frozen=True, eq=False)
class CouponAssessment:
    """A coupon with its rating, and its nearest ``references`` with their distances."""

    coupon: CouponCrop
    prediction: CouponRating
    quality_issues: list[str]
    references: list[tuple[ReferenceCoupon, float]] = field(default_factory=list)


def assess_coupons(
    source: PhotoSource, models: RatingModels, boxes: Sequence[LabelledBox] | None = None
) -> tuple[Photo, list[CouponAssessment]]:
    """Return the downscaled photo, and an assessment of each coupon in it, or in ``boxes``."""
    library = models.library
    if models.detector_path:
        photo, coupons, detector_outputs = rate_with_detector(source, models.detector_path, boxes)
    else:
        photo, coupons = extract_coupons(source, boxes)
        if library and all(map(library.classifier.can_rate, METALS)):
            coupons = _reclassify_metals(coupons, library)
    assessments = []
    for index, issues in enumerate(find_quality_issues(coupons)):
        coupon, blocking_issues = coupons[index], issues
        metal, probabilities, warning, references = coupon.metal, None, None, []
        if library:
            features = extract_features(coupon.pixels, coupon.mask, metal)
            prediction = library.classifier.rate_coupon(features, metal)
            references = _select_references(library, prediction.distances)
        if models.detector_path:
            probabilities = detector_outputs[index]
            warning = "the model gave no rating" if probabilities is None else None
        elif library:
            probabilities = prediction.probabilities
            blocking_issues = [i for i in issues if not library.is_calibrated_for(i, metal)]
            if probabilities is None:
                warning = "the library has too few references"
            elif prediction.is_outlier:
                warning = f"unlike the library's references rated {RATINGS[probabilities.argmax()]}"
        if probabilities is not None and blocking_issues:
            warning = f"{' and '.join(blocking_issues)} may hide corrosion"
        if probabilities is not None and coupon.is_metal_uncertain:
            warning = "the metal is uncertain"
        rounded = None if probabilities is None else probabilities.round(4).tolist()
        rating = CouponRating(metal, rounded, warning)
        assessments.append(CouponAssessment(coupon, rating, issues, references))
    return photo, assessments


def _reclassify_metals(coupons: list[CouponCrop], library: Library) -> list[CouponCrop]:
    """Resolve uncertain metals with the library. Corroded silver and lead confuse the locator."""
    if all(c.metal_probabilities.max() >= _MIN_CERTAIN_METAL_PROBABILITY for c in coupons):
        return coupons
    detections = []
    for coupon in coupons:
        weights = coupon.metal_probabilities
        if weights.max() < _MIN_CERTAIN_METAL_PROBABILITY:
            features = extract_features(coupon.pixels, coupon.mask, coupon.metal)
            similarities = library.classifier.compute_metal_similarities(features)
            weights = weights * np.maximum(similarities, _MIN_METAL_SIMILARITY)
        metal = METALS[weights.argmax()]
        detections.append(
            CouponDetection(coupon.rect, coupon.score, weights / weights.sum(), metal)
        )
    return [
        replace(coupon, metal=detection.metal, metal_probabilities=detection.metal_probabilities)
        for coupon, detection in zip(coupons, balance_metals(detections), strict=True)
    ]


def _select_references(
    library: Library, distances: np.ndarray
) -> list[tuple[ReferenceCoupon, float]]:
    """Select the nearest references of three tests, and the nearest of each rating."""
    selected: list[tuple[ReferenceCoupon, float]] = []
    for index in np.argsort(distances)[: np.count_nonzero(np.isfinite(distances))]:
        reference = library.references[index]
        is_new_test = all(reference.test != other.test for other, _ in selected)
        is_new_rating = all(reference.rating != other.rating for other, _ in selected)
        if is_new_rating or (is_new_test and len(selected) < _NEAREST_TEST_COUNT):
            selected.append((reference, round(float(distances[index]), 2)))
    return selected
