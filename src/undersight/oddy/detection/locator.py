"""Detect each coupon once, and classify its metal, with the shipped network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path

import cv2
import numpy as np

from undersight.learn.inference import Model
from undersight.oddy.coupons import METALS, RotatedRect
from undersight.oddy.detection import coupon_sets
from undersight.oddy.detection.coupon_sets import CouponDetection

SHIPPED_LOCATOR = Path(__file__).with_name("locator.onnx")
TASK = "oddy locator"
OUTPUT_NAME = "answer"  # of both shipped networks; it is stored in their files
STRIDE = 4  # pixels per output cell
MAX_COUPONS = 60


@dataclass(frozen=True)
class LocatorParameters:
    """Image sizes and thresholds of `locate_coupons`."""

    coarse_sizes_px: tuple[int, ...] = (176, 352)  # the photo's longer side in the first passes
    fine_size_px: int = 896  # if those detect nothing, or only very small coupons
    padding_px: int = 8
    min_coarse_width_px: float = 11
    min_coarse_log_odds: float = 1
    training_width_px: int = 30  # the coupon width at which the network is most accurate
    min_candidate_score: float = 0.3
    min_score: float = 0.45
    max_covered_fraction: float = 0.6  # by detections with higher scores
    max_vote_distance: float = 0.35  # from a coupon's centre, relative to its size
    min_metal_probability: float = 0.2  # of a cell, to enter the rectangle fit
    min_fit_cell_count: int = 31
    fit_area_ratio_range: tuple[float, float] = (0.75, 1.4)
    min_fit_overlap: float = 0.7
    min_oriented_aspect_ratio: float = 1.4
    min_owner_distance_ratio: float = 1.3  # of a pixel's vote: to another coupon, and to this one


_PARAMS = LocatorParameters()


@dataclass(frozen=True, eq=False)
class LocatorOutput:
    """The channels of `CouponNet` for a window at (``left``, ``top``), resized by ``scale``."""

    channels: np.ndarray
    scale: float
    left: float
    top: float

    def decode_detections(self) -> list[CouponDetection]:
        """Cluster the cells' votes into one detection per coupon, highest score first."""
        centreness = _compute_sigmoid(self.channels[0])
        rows, columns = np.nonzero(centreness > _PARAMS.min_candidate_score / 2)
        scores, votes = centreness[rows, columns], self.channels[:, rows, columns].T
        centres = self._decode_centres()[rows, columns]
        is_free = np.ones(len(scores), bool)
        detections: list[CouponDetection] = []
        for cell in np.argsort(-scores)[: np.count_nonzero(scores > _PARAMS.min_candidate_score)]:
            if not is_free[cell] or len(detections) > MAX_COUPONS:
                continue
            seed = self._decode_rect(centres[cell], votes[cell])
            distances = np.abs((centres - centres[cell]) @ seed.axes.T) / (seed.width, seed.length)
            is_member = is_free & (distances.max(axis=1) < _PARAMS.max_vote_distance)
            is_free &= ~is_member
            weights = scores[is_member] ** 2 / (scores[is_member] ** 2).sum()
            vote = weights @ votes[is_member]
            rect = self._decode_rect(weights @ centres[is_member], vote)
            covered = coupon_sets.compute_covered_fraction(rect, [d.rect for d in detections])
            if covered < _PARAMS.max_covered_fraction:
                probabilities = np.exp(vote[2:5]) / np.exp(vote[2:5]).sum()
                metal = METALS[probabilities.argmax()]
                detections.append(CouponDetection(rect, float(scores[cell]), probabilities, metal))
        return detections

    def refine_rects(self, detections: Sequence[CouponDetection]) -> list[CouponDetection]:
        """Fit each rectangle to its cells, whose mask is more accurate than the regressed size."""
        probabilities = _compute_sigmoid(self.channels[1])
        rows, columns = np.nonzero(probabilities > _PARAMS.min_metal_probability)
        points = (np.column_stack([columns, rows]) + 0.5) * STRIDE / self.scale
        points += self.left, self.top
        votes, rects = self._decode_centres()[rows, columns], [d.rect for d in detections]
        distances = np.array([np.linalg.norm(votes - (r.x, r.y), axis=1) / r.length for r in rects])
        min_ratio, max_ratio = _PARAMS.fit_area_ratio_range
        refined = []
        for index, (detection, rect) in enumerate(zip(detections, rects, strict=True)):
            is_nearest = distances.argmin(axis=0) == index
            is_member = is_nearest & (distances[index] < _PARAMS.max_vote_distance)
            if np.count_nonzero(is_member) >= _PARAMS.min_fit_cell_count:
                fitted = _fit_rect(points[is_member], probabilities[rows, columns][is_member], rect)
                overlap = fitted.compute_intersection_area(rect) / rect.area
                # A partly occluded coupon has too few cells, and keeps its regressed rectangle.
                has_similar_area = min_ratio < fitted.area / rect.area < max_ratio
                if has_similar_area and overlap > _PARAMS.min_fit_overlap:
                    detection = replace(detection, rect=fitted)
            refined.append(detection)
        return refined

    def compute_visible_mask(
        self, rect: RotatedRect, others: Sequence[RotatedRect], shape: tuple[int, int]
    ) -> np.ndarray:
        """Return where an upright crop of ``rect`` shows metal that is not one of ``others``."""
        to_cells = self.scale / STRIDE
        cell_rect = rect.scale_and_shift(to_cells, -self.left * to_cells, -self.top * to_cells)
        crop = cv2.warpAffine(
            np.dstack([self.channels[1], self._decode_centres()]).astype(np.float32),
            cell_rect.compute_crop_matrix(shape),
            shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        mask: np.ndarray = crop[..., 0] > 0
        distances = np.linalg.norm(crop[..., 1:] - (rect.x, rect.y), axis=2)
        for other in filter(rect.compute_intersection_area, others):
            other_distances = np.linalg.norm(crop[..., 1:] - (other.x, other.y), axis=2)
            mask &= _PARAMS.min_owner_distance_ratio * distances < other_distances
        return mask

    def _decode_centres(self) -> np.ndarray:
        """Return (rows, columns, 2): the coupon centre (x, y) in the photo that each cell votes."""
        rows, columns = np.indices(self.channels.shape[1:])
        cells = (np.dstack([columns, rows]) + 0.5) * STRIDE
        offsets = np.moveaxis(self.channels[5:7] * 24 * np.exp(self.channels[7]), 0, 2)
        centres: np.ndarray = (cells + offsets) / self.scale + (self.left, self.top)
        return centres

    def _decode_rect(self, centre: np.ndarray, vote: np.ndarray) -> RotatedRect:
        width, length = (np.exp(vote[7:9]) * (24, 64) / self.scale).tolist()
        angle = math.atan2(vote[12], vote[11]) / 4
        if math.cos(2 * angle) * vote[9] + math.sin(2 * angle) * vote[10] < 0:
            angle += math.pi / 2
        return RotatedRect(float(centre[0]), float(centre[1]), width, length, angle)


def locate_coupons(pixels: np.ndarray, model: Model) -> tuple[list[CouponDetection], LocatorOutput]:
    """Return the coupons in a uint8 RGB photo, in reading order, and the network's output.

    Coarse passes over the whole photo estimate their size and position. A final pass, at the
    network's training scale, gives the detections.
    """
    rows, columns = pixels.shape[:2]
    photo_size = max(rows, columns)

    def scan_photo(size: int) -> tuple[float, list[CouponDetection], LocatorOutput]:
        output = _run_network(pixels, model, (0, 0, columns, rows), size / photo_size)
        detections = output.decode_detections()
        core, log_odds = coupon_sets.select_core(detections, photo_size)
        return log_odds, coupon_sets.select_members(detections, core) if core else [], output

    log_odds, detections, output = max(map(scan_photo, _PARAMS.coarse_sizes_px), key=itemgetter(0))
    if (
        log_odds < _PARAMS.min_coarse_log_odds
        or _compute_median_width(detections) * output.scale < _PARAMS.min_coarse_width_px
    ):
        scans = (log_odds, detections, output), scan_photo(_PARAMS.fine_size_px)
        _, detections, output = max(scans, key=itemgetter(0))
    if not detections:
        return [], output

    # Quantise the window, so that a change elsewhere, as on a label, does not alter the final pass.
    width = 2 ** (round(2 * math.log2(_compute_median_width(detections))) / 2)
    corners = np.concatenate([detection.rect.corners for detection in detections]) / (2 * width)
    window = np.concatenate([corners.min(axis=0) - 1.5, corners.max(axis=0) + 1.5]).round()
    x0, y0, x1, y1 = np.clip(window * 2 * width, 0, (columns, rows) * 2).astype(int).tolist()
    if x1 > x0 and y1 > y0:
        scale = min(_PARAMS.training_width_px / width, _PARAMS.fine_size_px / max(x1 - x0, y1 - y0))
        output = _run_network(pixels, model, (x0, y0, x1, y1), scale, average_mirror=True)
    detections = [
        d
        for d in output.decode_detections()
        if d.score >= _PARAMS.min_score and 0 < d.rect.x < columns and 0 < d.rect.y < rows
    ]
    core, log_odds = coupon_sets.select_core(detections, photo_size)
    if log_odds < 0:
        return [], output
    detections = output.refine_rects(coupon_sets.select_members(detections, core))
    return coupon_sets.sort_in_reading_order(coupon_sets.balance_metals(detections)), output


def _run_network(
    pixels: np.ndarray,
    model: Model,
    window: tuple[int, int, int, int],
    scale: float,
    average_mirror: bool = False,
) -> LocatorOutput:
    """With ``average_mirror``, average the outputs for the window and for its mirror image."""
    x0, y0, x1, y1 = window
    size = [max(1, round(side * scale)) for side in (x1 - x0, y1 - y0)]
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    image = cv2.resize(pixels[y0:y1, x0:x1], size, interpolation=interpolation)
    # Padding with the background colour improves the detection of coupons at the border.
    colour = np.median(np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]]), axis=0)
    padding = _PARAMS.padding_px
    right, bottom = (padding + -(side + 2 * padding) % 32 for side in size)
    borders = padding, bottom, padding, right
    image = cv2.copyMakeBorder(image, *borders, cv2.BORDER_CONSTANT, value=colour.tolist())
    batch = np.stack([image, image[:, ::-1]] if average_mirror else [image]).transpose(0, 3, 1, 2)
    outputs = model.run({"photos": np.ascontiguousarray(batch)})[OUTPUT_NAME]
    if average_mirror:
        outputs[1] = outputs[1, :, :, ::-1].copy()
        outputs[1, [5, 10, 12]] *= -1  # the x offset, and both sines
    return LocatorOutput(outputs.mean(axis=0), scale, x0 - padding / scale, y0 - padding / scale)


def _fit_rect(points: np.ndarray, weights: np.ndarray, initial: RotatedRect) -> RotatedRect:
    """Match the points' mean and covariance. A near square keeps the angle of ``initial``."""
    x, y = np.average(points, axis=0, weights=weights).tolist()
    covariance = np.cov(points.T, aweights=weights)
    if initial.length > _PARAMS.min_oriented_aspect_ratio * initial.width:
        dx, dy = np.linalg.eigh(covariance)[1][:, 1]
        initial = replace(initial, angle=math.atan(-dx / (dy or 1e-9)))
    width, length = np.sqrt(12 * np.diag(initial.axes @ covariance @ initial.axes.T)).tolist()
    return RotatedRect(x, y, width, length, initial.angle)


def _compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _compute_median_width(detections: Sequence[CouponDetection]) -> float:
    return float(np.median([detection.rect.width for detection in detections]))
