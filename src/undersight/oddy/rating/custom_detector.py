"""Rate coupons with a museum's detector of the nine classes.

Such a detector sees the whole photo, and can learn to read the printed ratings. The first pass
therefore only locates the coupons. A second pass, with everything else masked, rates them.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError, InputError
from undersight.core.roi import compute_box_iou
from undersight.io.images import Photo
from undersight.io.labels.types import Shape
from undersight.io.names import format_names
from undersight.learn.detection.images import isolate_boxes
from undersight.learn.detection.inference import Detector
from undersight.learn.detection.sources import PreparedFrames
from undersight.oddy.coupons import METALS, RATINGS, split_label
from undersight.oddy.detection.extraction import (
    MIN_BOX_SIDE_PX,
    CouponCrop,
    LabelledBox,
    PhotoSource,
    extract_coupons,
    open_photo,
)
from undersight.oddy.rating.calibration import RatingCalibration

CALIBRATION_KEY = "calibration"  # in the card's metrics, if `oddy train` wrote the model
_MIN_SAME_COUPON_IOU = 0.45
_MAX_BIMODAL_PROBABILITY = 0.2  # of both P and U; above it the expected rank is meaningless


def load_detector(path: Path) -> Detector:
    """Load a detector. Raises `InputError` unless each class is a metal with a rating."""
    detector = Detector.load(path)
    with suppress(InputError):
        if all(split_label(name)[1] for name in detector.classes):
            return detector
    raise InputError(
        f"model: {path} detects {format_names(detector.classes)}, but expected classes such as Cu-U"
    )


def rate_with_detector(
    source: PhotoSource,
    model_path: Path,
    boxes: Sequence[LabelledBox] | None,
    *,
    calibrate: bool = True,
) -> tuple[Photo, list[CouponCrop], list[np.ndarray | None]]:
    """Return the photo, its coupons, and each one's probabilities of P, T and U, if any."""
    detector, photo = load_detector(model_path), open_photo(source)
    if boxes is None:
        shapes = detector.find(PreparedFrames([photo.pixels], photo.shape), detector.threshold)
        shapes = sorted(_suppress_overlaps(shapes), key=lambda shape: shape.box[0])
        boxes = [(shape.box, shape.label) for shape in shapes]
    coupons = extract_coupons(source, boxes)[1]
    if not coupons:
        return photo, [], []
    shapes = detector.find(PreparedFrames([_mask_background(photo, coupons)], photo.shape), 0.0)
    probabilities = [_compute_probabilities(coupon, shapes) for coupon in coupons]
    if calibrate and (calibration := _load_calibration(detector, model_path)):
        for index, (coupon, raw) in enumerate(zip(coupons, probabilities, strict=True)):
            if raw is not None and min(raw[0], raw[-1]) < _MAX_BIMODAL_PROBABILITY:
                score, metal = compute_expected_rank(raw), METALS.index(coupon.metal)
                probabilities[index] = calibration.compute_probabilities(score, metal)
    return photo, coupons, probabilities


def compute_expected_rank(probabilities: np.ndarray) -> float:
    """Return the expected rating on the scale from 0 (P) to 2 (U)."""
    return float(probabilities @ np.arange(len(RATINGS)))


def _load_calibration(detector: Detector, path: Path) -> RatingCalibration | None:
    if (table := detector.card.metrics.get(CALIBRATION_KEY)) is None:
        return None
    with suppress(ValueError, TypeError, IndexError):
        calibration = RatingCalibration(np.array(table, float))
        calibration.compute_probabilities(0, len(METALS) - 1).reshape(len(RATINGS))
        if np.allclose(np.abs(calibration.table).sum(axis=2), 1, atol=1e-3):
            return calibration
    raise FormatError(path, "its model card is damaged: no valid calibration")


def _suppress_overlaps(shapes: list[Shape]) -> list[Shape]:
    """Apply non-maximum suppression across classes. ``shapes`` is sorted by score."""
    kept: list[Shape] = []
    for shape in shapes:
        x0, y0, x1, y1 = shape.box
        is_new = all(compute_box_iou(shape.box, other.box) < _MIN_SAME_COUPON_IOU for other in kept)
        if is_new and min(x1 - x0, y1 - y0) >= MIN_BOX_SIDE_PX:
            kept.append(shape)
    return kept


def _mask_background(photo: Photo, coupons: list[CouponCrop]) -> np.ndarray:
    scale = max(photo.pixels.shape) / max(photo.shape)
    boxes = np.array([coupon.rect.scale_and_shift(scale).box for coupon in coupons])
    return isolate_boxes(photo.pixels, boxes)


def _compute_probabilities(coupon: CouponCrop, shapes: list[Shape]) -> np.ndarray | None:
    """Normalise the scores of the metal's three classes. 1 − the best is divided equally."""
    scores, box = np.zeros(len(RATINGS)), coupon.rect.box
    for shape in shapes:
        metal, rating = split_label(shape.label)
        if metal == coupon.metal and compute_box_iou(shape.box, box) > _MIN_SAME_COUPON_IOU:
            index = RATINGS.index(str(rating))
            scores[index] = max(scores[index], shape.score or 0.0)
    if not scores.any():
        return None
    scores += (1 - scores.max()) / len(RATINGS)
    return scores / scores.sum()
