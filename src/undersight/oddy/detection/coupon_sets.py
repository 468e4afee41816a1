"""Priors on a set of coupons: equal size, close together, and mostly equal counts per metal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from undersight.oddy.coupons import METALS, RotatedRect


@dataclass(frozen=True)
class CouponSetParameters:
    """Thresholds for accepting detections as a set. Distances are in coupon lengths."""

    balanced_prior_odds: float = 30  # of equal metal counts against any other assignment
    min_standalone_score: float = 0.8  # a detection above it needs no similar neighbour
    min_standalone_area_ratio: float = 0.1  # to the core's median area
    min_log_odds: float = 2.6
    single_detection_log_odds: float = 2.1
    clutter_log_odds: float = 0.15  # subtracted for each low-score detection outside the core
    max_distance: float = 4
    area_ratio_range: tuple[float, float] = (0.4, 2.5)
    max_covered_fraction: float = 0.3
    max_log_size_ratio: float = 0.3
    min_crossing_sine: float = 0.8
    min_crossing_aspect_ratio: float = 1.8


_PARAMS = CouponSetParameters()


@dataclass(frozen=True, eq=False)
class CouponDetection:
    """``metal_probabilities`` follows `METALS`. ``metal`` also depends on the other coupons."""

    rect: RotatedRect
    score: float
    metal_probabilities: np.ndarray
    metal: str


def select_core(
    detections: Sequence[CouponDetection], photo_size: int
) -> tuple[list[CouponDetection], float]:
    """Return up to four similar detections that best support a set, and their log odds.

    A photo with a longer side of ``photo_size`` pixels has more positions for a small false
    detection than for a large one, so small coupons need higher scores.
    """
    is_single = len(detections) == 1  # one large, clear coupon may be all that a photo shows
    min_log_odds = _PARAMS.single_detection_log_odds if is_single else _PARAMS.min_log_odds

    def compute_log_odds(core: list[CouponDetection]) -> float:
        size_penalty = 0.55 * math.log(max(photo_size / core[0].rect.width / 9, 1))
        log_odds = sum(math.log(d.score / (1.001 - d.score)) - size_penalty for d in core)
        clutter = [
            d for d in detections if d.score < _PARAMS.min_standalone_score and d not in core
        ]
        clutter_penalty = _PARAMS.clutter_log_odds * min(len(clutter), 15)
        return log_odds - size_penalty - min_log_odds - clutter_penalty

    groups = [
        [other for other in detections[index:] if _is_similar(first, other)][:4]
        for index, first in enumerate(detections)
    ]
    cores = [group[:size] for group in groups for size in range(1, len(group) + 1)]
    core = max(cores, key=compute_log_odds, default=[])
    return core, compute_log_odds(core) if core else -math.inf


def select_members(
    detections: Sequence[CouponDetection], core: Sequence[CouponDetection]
) -> list[CouponDetection]:
    """Drop low-score detections that differ in size, are distant, or overlap better ones."""
    median_area = np.median([detection.rect.area for detection in core])
    min_ratio, max_ratio = _PARAMS.area_ratio_range
    members: list[CouponDetection] = []
    for detection in detections:
        area_ratio = detection.rect.area / median_area
        distance = min(_measure_distance(detection, other) for other in [*core, *members])
        covered = compute_covered_fraction(detection.rect, [other.rect for other in members])
        is_consistent = (
            distance < _PARAMS.max_distance
            and min_ratio < area_ratio < max_ratio
            and covered < _PARAMS.max_covered_fraction
        )
        is_standalone = (
            detection.score > _PARAMS.min_standalone_score
            and area_ratio > _PARAMS.min_standalone_area_ratio
        )
        if is_consistent or is_standalone:
            members.append(detection)
    return members


def compute_covered_fraction(rect: RotatedRect, others: Sequence[RotatedRect]) -> float:
    """Return the fraction of ``rect`` that ``others`` cover, ignoring those that cross it."""
    parallel = [other for other in others if not _is_crossing(rect, other)]
    return sum(map(rect.compute_intersection_area, parallel)) / rect.area


def _is_crossing(first: RotatedRect, second: RotatedRect) -> bool:
    """A coupon that lies across a row is a separate coupon, however much of the row it covers."""
    aspect_ratio = min(rect.length / rect.width for rect in (first, second))
    return (
        abs(math.sin(first.angle - second.angle)) > _PARAMS.min_crossing_sine
        and aspect_ratio > _PARAMS.min_crossing_aspect_ratio
    )


def _is_similar(first: CouponDetection, second: CouponDetection) -> bool:
    ratios = first.rect.width / second.rect.width, first.rect.length / second.rect.length
    has_similar_size = bool(np.abs(np.log(ratios)).max() < _PARAMS.max_log_size_ratio)
    return has_similar_size and _measure_distance(first, second) < _PARAMS.max_distance


def _measure_distance(first: CouponDetection, second: CouponDetection) -> float:
    dx, dy = first.rect.x - second.rect.x, first.rect.y - second.rect.y
    return math.hypot(dx, dy) / first.rect.length


def balance_metals(detections: list[CouponDetection]) -> list[CouponDetection]:
    """Reassign metals to equal counts, if that is probable. Silver and lead can look the same."""
    if not detections or len(detections) % len(METALS):
        return detections
    from scipy.optimize import linear_sum_assignment

    per_metal = len(detections) // len(METALS)
    costs = -np.log([d.metal_probabilities for d in detections]).repeat(per_metal, axis=1)
    rows, slots = linear_sum_assignment(costs)
    if costs[rows, slots].sum() - costs.min(axis=1).sum() > math.log(_PARAMS.balanced_prior_odds):
        return detections
    return [
        replace(detection, metal=METALS[slot // per_metal])
        for detection, slot in zip(detections, slots, strict=True)
    ]


def sort_in_reading_order(detections: list[CouponDetection]) -> list[CouponDetection]:
    """Sort by rows from the top, and from the left within a row."""
    rows: list[list[CouponDetection]] = []
    for detection in sorted(detections, key=lambda d: d.rect.y):
        if not rows or detection.rect.y > rows[-1][0].rect.box[3]:
            rows.append([])
        rows[-1].append(detection)
    return [detection for row in rows for detection in sorted(row, key=lambda d: d.rect.x)]
