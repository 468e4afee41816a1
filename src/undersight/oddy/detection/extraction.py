"""Crop each coupon of a photo upright. No later stage sees the rest of the photo."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from undersight.core.errors import InputError, LimitError
from undersight.core.roi import compute_box_iou
from undersight.io.images import Photo, downscale_image, read_colour
from undersight.learn.inference import Model
from undersight.oddy.coupons import METALS, RotatedRect, StrPath, split_label
from undersight.oddy.detection.coupon_sets import CouponDetection
from undersight.oddy.detection.locator import MAX_COUPONS, SHIPPED_LOCATOR, locate_coupons

PhotoSource = StrPath | np.ndarray
LabelledBox = tuple[Sequence[float], str]  # (x0, y0, x1, y1) in the photo's pixels, and a label

CROP_WIDTH_PX = 64
MAX_CROP_LENGTH_PX = 8 * CROP_WIDTH_PX
MARGIN_PX = 8  # of a crop is not measured: cut edges glint, and outlines are imprecise
MIN_BOX_SIDE_PX = 2
CLIPPED_LEVEL = 252  # the grey level from which a channel may be saturated


@dataclass(frozen=True)
class ExtractionParameters:
    """Thresholds of `extract_coupons`."""

    working_size_px: int = 1500  # a quarter of 6000, which JPEG decodes quickly
    min_working_width_px: float = 0.6 * CROP_WIDTH_PX  # narrower coupons are decoded larger
    min_snap_iou: float = 0.7  # at which a user's box takes the locator's rectangle
    min_visible_fraction: float = 0.25  # below it, the visibility mask is ignored
    min_metal_probability: float = 0.3


_PARAMS = ExtractionParameters()


@dataclass(frozen=True, eq=False)
class CouponCrop:
    """One coupon, upright.

    Attributes
    ----------
    rect : in the full photo's pixels.
    metal_probabilities : in the order of `METALS`.
    padded_pixels : ``pixels`` with `MARGIN_PX` of their surroundings on each side.
    mask : the ``pixels`` to measure.
    """

    rect: RotatedRect
    metal: str
    score: float
    metal_probabilities: np.ndarray
    padded_pixels: np.ndarray
    mask: np.ndarray

    @property
    def pixels(self) -> np.ndarray:
        """Uint8 RGB, `CROP_WIDTH_PX` wide."""
        return self.padded_pixels[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]

    @property
    def is_metal_uncertain(self) -> bool:
        probability = self.metal_probabilities[METALS.index(self.metal)]
        return bool(probability < _PARAMS.min_metal_probability)


def open_photo(source: PhotoSource, max_size: int = _PARAMS.working_size_px) -> Photo:
    """Read or wrap ``source``, downscaled to ``max_size``. Raises `InputError` if it is not RGB."""
    if not isinstance(source, np.ndarray):
        return read_colour(source, max_size)
    if source.dtype != np.uint8 or source.shape[2:] != (3,) or not source.size:
        raise InputError(
            f"photo: expected uint8 RGB (rows, columns, 3), but got {source.dtype} {source.shape}"
        )
    return Photo(downscale_image(np.ascontiguousarray(source), max_size), source.shape[:2])


def get_source_name(source: PhotoSource) -> str:
    """Return the file name, or "photo" for an array."""
    return "photo" if isinstance(source, np.ndarray) else Path(source).name


def extract_coupons(
    source: PhotoSource, boxes: Sequence[LabelledBox] | None = None
) -> tuple[Photo, list[CouponCrop]]:
    """Return the downscaled photo and its coupons: those of ``boxes``, or else the locator's.

    Raises
    ------
    InputError : the photo is unreadable, a box is invalid, or there are too many coupons.
    """
    photo = detailed = open_photo(source)
    to_full = max(photo.shape) / max(photo.pixels.shape[:2])
    requested = None if boxes is None else [_parse_box(box, photo.shape) for box in boxes]
    detections, output = locate_coupons(photo.pixels, Model.load(SHIPPED_LOCATOR))
    if len(detections if requested is None else requested) > MAX_COUPONS:
        raise LimitError(f"{get_source_name(source)}: the limit is {MAX_COUPONS} coupons per photo")
    selected = detections
    if requested is not None:
        selected = [
            _snap_to_detection(rect.scale_and_shift(1 / to_full), metal, detections)
            for rect, metal in requested
        ]
    min_width = min((detection.rect.width for detection in selected), default=CROP_WIDTH_PX)
    if min_width < _PARAMS.min_working_width_px and to_full > 1:
        detailed = open_photo(source, int(_PARAMS.working_size_px * CROP_WIDTH_PX / min_width))
    to_detailed = max(detailed.pixels.shape) / max(photo.pixels.shape)

    coupons, photo_mask = [], np.ones(photo.pixels.shape[:2], np.uint8)
    for detection in selected:
        rect = detection.rect
        length = np.clip(
            CROP_WIDTH_PX * rect.length / rect.width, CROP_WIDTH_PX, MAX_CROP_LENGTH_PX
        )
        shape = int(length), CROP_WIDTH_PX
        mask = _crop_upright(photo_mask, rect, shape) > 0
        mask[:MARGIN_PX] = mask[-MARGIN_PX:] = mask[:, :MARGIN_PX] = mask[:, -MARGIN_PX:] = False
        if any(rect is other.rect for other in detections):
            others = [other.rect for other in detections if other.rect is not rect]
            visible = output.compute_visible_mask(rect, others, shape).astype(np.uint8)
            interior = mask & (cv2.erode(visible, np.ones((MARGIN_PX - 1,) * 2)) > 0)
            mask = interior if interior.sum() > _PARAMS.min_visible_fraction * mask.sum() else mask
        if mask.any():  # always true for a user's box, which is clipped to the photo
            coupons.append(
                CouponCrop(
                    rect.scale_and_shift(to_full),
                    detection.metal,
                    detection.score,
                    detection.metal_probabilities,
                    _crop_with_margin(detailed.pixels, rect.scale_and_shift(to_detailed), shape),
                    mask,
                )
            )
    return photo, coupons


def _parse_box(entry: LabelledBox, shape: tuple[int, int]) -> tuple[RotatedRect, str]:
    try:
        box, label = entry
        x0, y0, x1, y1 = np.clip(np.asarray(box, float), 0, shape[::-1] * 2).tolist()
    except (TypeError, ValueError):
        raise InputError(f"boxes: expected ((x0, y0, x1, y1), metal), but got {entry!r}") from None
    if not (x1 - x0 >= MIN_BOX_SIDE_PX and y1 - y0 >= MIN_BOX_SIDE_PX):
        raise InputError(
            f"boxes: {tuple(box)} (x0, y0, x1, y1) covers less than 2×2 pixels "
            f"of the photo, which has {shape[1]}×{shape[0]}"
        )
    return RotatedRect.from_box((x0, y0, x1, y1)), split_label(label)[0]


def _snap_to_detection(
    rect: RotatedRect, metal: str, detections: Sequence[CouponDetection]
) -> CouponDetection:
    """An axis-aligned box has no angle, so use the locator's rectangle if the two agree."""
    ious = [float(compute_box_iou(rect.box, detection.rect.box)) for detection in detections]
    if max(ious, default=0) >= _PARAMS.min_snap_iou:
        rect = detections[int(np.argmax(ious))].rect
    return CouponDetection(rect, 1.0, np.eye(len(METALS))[METALS.index(metal)], metal)


def _crop_upright(image: np.ndarray, rect: RotatedRect, shape: tuple[int, int]) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, rect.compute_crop_matrix(shape), shape[::-1], flags=flags)


def _crop_with_margin(pixels: np.ndarray, rect: RotatedRect, shape: tuple[int, int]) -> np.ndarray:
    rows, columns = shape[0] + 2 * MARGIN_PX, shape[1] + 2 * MARGIN_PX
    padded = replace(
        rect, width=rect.width * columns / shape[1], length=rect.length * rows / shape[0]
    )
    oversampling = min(math.ceil(rect.width / CROP_WIDTH_PX), 6)  # to avoid aliasing
    crop = _crop_upright(pixels, padded, (rows * oversampling, columns * oversampling))
    return cv2.resize(crop, (columns, rows), interpolation=cv2.INTER_AREA)
