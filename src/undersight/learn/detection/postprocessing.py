"""Combine a network's outputs over tiles and frames into shapes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from undersight.core.roi import compute_box_iou
from undersight.io.labels.types import Shape
from undersight.learn.detection.images import SIDE_MULTIPLE, to_network_input
from undersight.learn.inference import split_axis

InferenceFunction = Callable[[np.ndarray], dict[str, np.ndarray]]


@dataclass(frozen=True)
class MergeParameters:
    """Parameters of tiling and of merging detections.

    Attributes
    ----------
    min_tile_side : in pixels.
    boundary_margin : a tile also keeps centres this fraction of the overlap past its boundary,
        since two tiles can each put an object's centre on the other's side.
    same_object_iou : detections of different classes above this IoU are one object.
    runner_up_factor : scales the confidence of the weaker class of one object.
    mask_threshold : the probability at which a mask is binarised.
    max_mask_overlap : the fraction of either mask that two detections of a class may share.
    """

    min_tile_side: int = 640
    boundary_margin: float = 1 / 8
    same_object_iou: float = 0.7
    runner_up_factor: float = 0.25
    mask_threshold: float = 0.5
    max_mask_overlap: float = 0.5


_PARAMETERS = MergeParameters()


@dataclass(frozen=True, eq=False)
class RawDetection:
    """``box`` is (x0, y0, x1, y1) in fractions of the image; ``mask`` has probabilities in it."""

    box: np.ndarray
    score: float
    class_index: int
    mask: np.ndarray | None
    frame_index: int = 0


def detect_in_tiles(
    pixels: np.ndarray, run_network: InferenceFunction, overlap: int, frame_index: int = 0
) -> list[RawDetection]:
    """Run a network on a standardised image of any size, in bounded memory.

    Tiles share ``overlap`` pixels, the size of a large object, and each keeps the detections
    centred in its own part. So every object comes from a tile that contains all of it.
    """
    tile_side, (height, width) = max(_PARAMETERS.min_tile_side, 3 * overlap), pixels.shape[:2]
    margin = _PARAMETERS.boundary_margin * overlap
    spans = (split_axis(length, tile_side, overlap, SIDE_MULTIPLE) for length in (height, width))
    detections = []
    for rows, columns in product(*spans):
        top, left = rows.input_range.start, columns.input_range.start
        tile = pixels[top : rows.input_range.stop, left : columns.input_range.stop]
        outputs = run_network(to_network_input(tile))
        boxes = outputs["boxes"] + np.array([left, top, left, top])
        x, y = np.clip((boxes[:, :2] + boxes[:, 2:]) / 2, 0, [width - 1, height - 1]).T
        is_kept = (columns.output_slice.start - margin <= x) & (
            x < columns.output_slice.stop + margin
        )
        is_kept &= (rows.output_slice.start - margin <= y) & (y < rows.output_slice.stop + margin)
        boxes /= [width, height, width, height]
        for index in np.flatnonzero(is_kept):
            mask = outputs["masks"][index] if "masks" in outputs else None
            score, class_index = float(outputs["scores"][index]), int(outputs["classes"][index])
            detections.append(RawDetection(boxes[index], score, class_index, mask, frame_index))
    return detections


def merge_detections(
    detections: Sequence[RawDetection], nms_iou: float, frame_count: int = 1
) -> list[RawDetection]:
    """Apply non-maximum suppression at ``nms_iou`` across tiles and frames. Best first.

    A defect is visible in only part of the cooling, so its score is the mean over the better half
    of the frames. If an object has two classes, the weaker one's score is reduced.
    """
    ranked = sorted(detections, key=lambda detection: -detection.score)
    boxes = np.array([detection.box for detection in ranked]).reshape(-1, 4).clip(0, 1)
    classes = np.array([detection.class_index for detection in ranked])
    is_pending = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) > 0
    clusters = []
    for index, detection in enumerate(ranked):
        if not is_pending[index]:
            continue
        ious = compute_box_iou(boxes[index], boxes)
        is_member = is_pending & (classes == detection.class_index) & (ious > nms_iou)
        frame_scores = np.zeros(frame_count)
        for member in np.flatnonzero(is_member)[::-1]:
            frame_scores[ranked[member].frame_index] = ranked[member].score
        score = float(np.sort(frame_scores)[frame_count // 2 :].mean())
        is_other_class = (ious > _PARAMETERS.same_object_iou) & (classes != detection.class_index)
        clusters.append((index, replace(detection, score=score), np.flatnonzero(is_other_class)))
        is_pending &= ~is_member
    merged, is_runner_up = [], np.zeros(len(ranked), bool)
    for index, detection, other_classes in sorted(clusters, key=lambda cluster: -cluster[1].score):
        if is_runner_up[index]:
            detection = replace(detection, score=detection.score * _PARAMETERS.runner_up_factor)
        else:
            is_runner_up[other_classes] = True
        merged.append(detection)
    return sorted(merged, key=lambda detection: -detection.score)


def convert_to_shapes(
    detections: Sequence[RawDetection], classes: Sequence[str], size: tuple[int, int]
) -> list[Shape]:
    """Convert detections, best first, to shapes in an image of (rows, columns).

    A mask that is empty, or largely overlaps a better one of its class, is dropped.
    """
    limits, shapes = np.array(size[::-1] * 2), []
    instance_maps: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(size, np.int32))
    areas = [0]  # by instance id; 0 is the background
    for detection in detections:
        box, label = detection.box * limits, classes[detection.class_index]
        if detection.mask is None:
            x0, y0, x1, y1 = box.clip(0, limits).tolist()
            shapes.append(Shape(label, (x0, y0, x1, y1), detection.score))
            continue
        left, top = np.floor(box[:2]).clip(0).astype(int).tolist()
        right, bottom = np.minimum(np.ceil(box[2:]), limits[2:]).astype(int).tolist()
        window = np.array([left, top, right, bottom])
        probabilities = warp_mask(detection.mask, box, window, (right - left, bottom - top))
        mask = probabilities >= _PARAMETERS.mask_threshold
        instances = instance_maps[detection.class_index][top:bottom, left:right]
        area, overlaps = int(mask.sum()), np.bincount(instances[mask], minlength=len(areas))[1:]
        covers_instance = np.any(overlaps >= _PARAMETERS.max_mask_overlap * np.array(areas[1:]))
        if overlaps.sum() < _PARAMETERS.max_mask_overlap * area and not covers_instance:
            instances[mask & (instances == 0)] = len(areas)
            areas.append(area)
            shapes.append(Shape.from_mask(label, mask, detection.score, (left, top)))
    return shapes


def make_pixel_transform(box: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return the 3×3 transform from the indices of a (rows, columns) array to the box it spans."""
    width, height = (box[2] - box[0]) / shape[1], (box[3] - box[1]) / shape[0]
    return np.array([[width, 0, box[0] + width / 2], [0, height, box[1] + height / 2], [0, 0, 1]])


def warp_mask(
    mask: np.ndarray,
    box: np.ndarray,
    window: np.ndarray,
    size: tuple[int, int],
    transform: np.ndarray | None = None,
) -> np.ndarray:
    """Resample a mask that spans ``box``, after ``transform``, to (width, height) in ``window``."""
    to_image = make_pixel_transform(box, mask.shape)
    if transform is not None:
        to_image = transform @ to_image
    matrix = np.linalg.solve(make_pixel_transform(window, size[::-1]), to_image)
    return cv2.warpAffine(mask, matrix[:2], size)
