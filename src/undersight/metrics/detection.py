"""COCO's average precision, and the matching of detections to true objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from undersight.core.errors import InputError
from undersight.io.labels.types import Shape, Size

IouKind = Literal["box", "mask"]

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
MAX_DETECTIONS = 100  # per class and image; COCO drops those with lower scores


@dataclass(frozen=True)
class ClassPrecision:
    """A class's AP over IoU 0.5 to 0.95, at 0.5 and at 0.75; None if it has no true objects."""

    object_count: int
    ap: float | None = None
    ap50: float | None = None
    ap75: float | None = None


@dataclass(frozen=True)
class AveragePrecision:
    """The means over the classes that have true objects; None if none has.

    ``curves`` holds each such class's precision at IoU 0.5, at the 101 ``recalls``.
    """

    map: float | None
    map50: float | None
    map75: float | None
    by_class: dict[str, ClassPrecision]
    curves: dict[str, list[float]]
    recalls: list[float]


def average_precision(
    truth: Sequence[Sequence[Shape]],
    found: Sequence[Sequence[Shape]],
    classes: Sequence[str],
    sizes: Sequence[Size | None] | None = None,
    kind: IouKind = "box",
) -> AveragePrecision:
    """Average precision as COCO defines it (Lin et al. 2014), equal to pycocotools' figures.

    Parameters
    ----------
    truth, found : the shapes of each image. A detection without a score has confidence 1.
    classes : the labels to score.
    sizes : (rows, columns) of each image, which only masks need.
    kind : whether the overlap of boxes or of masks decides a match.

    Returns
    -------
    The mean and per-class AP, and the precision-recall curves.

    Raises
    ------
    InputError : the sequences differ in length, or ``kind`` is "mask" without ``sizes``.

    Examples
    --------
    A false positive that outranks the only true positive halves the precision:

    >>> truth = [[Shape("void", (0, 0, 9, 9))]]
    >>> found = [[Shape("void", (20, 0, 29, 9), 0.9), Shape("void", (0, 0, 9, 9), 0.8)]]
    >>> average_precision(truth, found, ["void"]).map50
    0.5
    """
    sizes = [None] * len(truth) if sizes is None else sizes
    if not len(truth) == len(found) == len(sizes):
        raise InputError(
            "truth, found and sizes must have one entry per image, "
            f"but got {len(truth)}, {len(found)} and {len(sizes)}"
        )
    object_counts = dict.fromkeys(classes, 0)
    scores: dict[str, list[float]] = {name: [] for name in classes}
    outcomes: dict[str, list[np.ndarray]] = {name: [] for name in classes}
    for true_shapes, detections, size in zip(truth, found, sizes, strict=True):
        for name in {shape.label for shape in (*true_shapes, *detections)} & object_counts.keys():
            true = [shape for shape in true_shapes if shape.label == name]
            ranked = _sort_by_score([shape for shape in detections if shape.label == name])[
                :MAX_DETECTIONS
            ]
            is_crowd = np.array([shape.crowd for shape in true], bool)
            matches = _match_detections(
                compute_shape_ious(ranked, true, size, kind), is_crowd, IOU_THRESHOLDS
            )
            # 1: true positive. 0: in a crowd. -1, through the index -1: false positive.
            outcomes[name].append(np.append(np.where(is_crowd, 0, 1), -1)[matches])
            scores[name] += map(_get_score, ranked)
            object_counts[name] += int(np.count_nonzero(~is_crowd))

    by_class = {name: ClassPrecision(0) for name in classes}
    curves, means = {}, []
    for name in filter(object_counts.get, classes):
        order = np.argsort(np.negative(scores[name]), kind="stable")
        precision = _interpolate_precision(np.hstack(outcomes[name])[:, order], object_counts[name])
        means.append([float(part.mean()) for part in (precision, precision[0], precision[5])])
        by_class[name] = ClassPrecision(object_counts[name], *means[-1])
        curves[name] = precision[0].tolist()
    overall, at_50, at_75 = np.mean(means, axis=0).tolist() if means else (None, None, None)
    return AveragePrecision(overall, at_50, at_75, by_class, curves, RECALLS.tolist())


def pair_shapes(
    truth: Sequence[Shape], found: Sequence[Shape], size: Size | None = None, kind: IouKind = "box"
) -> list[tuple[Shape | None, Shape | None]]:
    """Return one image's (true, detected) pairs at IoU 0.5. None marks an unmatched shape.

    Shapes of the same class are matched first, as for AP, and the rest across classes. Crowds and
    the detections in them are omitted.

    >>> pairs = pair_shapes([Shape("void", (0, 0, 9, 9))], [Shape("crack", (0, 0, 9, 8), 0.9)])
    >>> [(true.label, found.label) for true, found in pairs]
    [('void', 'crack')]
    """
    ranked = _sort_by_score(found)
    ious = compute_shape_ious(ranked, truth, size, kind)
    is_crowd = np.array([shape.crowd for shape in truth], bool)
    is_same_class = np.array([[a.label == b.label for b in truth] for a in ranked]).reshape(
        ious.shape
    )
    (class_matches,) = _match_detections(
        np.where(is_same_class, ious, 0), is_crowd, IOU_THRESHOLDS[:1]
    )
    ious[class_matches >= 0] = ious[:, class_matches[class_matches >= 0]] = ious[:, is_crowd] = 0
    matches = np.maximum(
        class_matches, _match_detections(ious, is_crowd, IOU_THRESHOLDS[:1])[0]
    ).tolist()
    pairs: list[tuple[Shape | None, Shape | None]] = [
        (truth[index] if index >= 0 else None, shape)
        for index, shape in zip(matches, ranked, strict=True)
    ]
    pairs += [(truth[index], None) for index in sorted(set(range(len(truth))) - set(matches))]
    return [(true, shape) for true, shape in pairs if not (true and true.crowd)]


def compute_shape_ious(
    found: Sequence[Shape], truth: Sequence[Shape], size: Size | None = None, kind: IouKind = "box"
) -> np.ndarray:
    """Return the (detected, true) IoUs. With a crowd, the divisor is the detection's area.

    >>> compute_shape_ious([Shape("a", (0, 0, 2, 2))], [Shape("a", (0, 0, 2, 4))]).tolist()
    [[0.5]]
    """
    if kind not in ("box", "mask"):
        raise InputError(f"kind must be 'box' or 'mask', but got {kind!r}")
    if kind == "mask" and size is None:
        raise InputError("sizes must give each image's (rows, columns) when kind is 'mask'")
    if not found or not truth:
        return np.zeros((len(found), len(truth)))
    shapes, count = (*found, *truth), len(found)
    crops = [shape.crop(size) for shape in shapes] if kind == "mask" and size else []
    windows = [(x.start, y.start, x.stop, y.stop) for (y, x), _ in crops]
    boxes = np.array(windows or [shape.box for shape in shapes], float)
    starts = np.maximum(boxes[:count, None, :2], boxes[None, count:, :2])
    stops = np.minimum(boxes[:count, None, 2:], boxes[None, count:, 2:])
    intersections = (stops - starts).clip(0).prod(axis=2)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    if crops:
        areas = np.array([np.count_nonzero(pixels) for _, pixels in crops])
        overlap_boxes = np.dstack([starts, stops]).astype(int).tolist()
        for row, column in np.argwhere(intersections).tolist():
            left, top, right, bottom = overlap_boxes[row][column]
            parts = [
                pixels[top - y.start : bottom - y.start, left - x.start : right - x.start]
                for (y, x), pixels in (crops[row], crops[count + column])
            ]
            intersections[row, column] = np.count_nonzero(parts[0] & parts[1])
    is_crowd = np.array([shape.crowd for shape in truth])
    union = areas[:count, None] + np.where(is_crowd, 0, areas[count:] - intersections)
    return np.divide(
        intersections, union, out=np.zeros_like(intersections), where=intersections > 0
    )


def _get_score(shape: Shape) -> float:
    return 1.0 if shape.score is None else shape.score


def _sort_by_score(shapes: Sequence[Shape]) -> list[Shape]:
    return sorted(shapes, key=_get_score, reverse=True)


def _match_detections(ious: np.ndarray, is_crowd: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """(thresholds, detections): the index of the greedily matched true object, or -1."""
    matches = np.full((len(thresholds), len(ious)), -1)
    rows, columns = np.nonzero(ious >= thresholds[0])
    overlaps = ious[rows, columns]
    # Any single object comes before a crowd; among ties, COCO takes the last.
    order = np.lexsort((-columns, -overlaps, is_crowd[columns], rows))
    pairs = list(zip(*(v[order].tolist() for v in (rows, columns, overlaps)), strict=True))
    for threshold_matches, threshold in zip(matches, thresholds.tolist(), strict=True):
        matched_row, matched_columns = -1, set()
        for row, column, overlap in pairs:
            if (
                overlap >= threshold
                and row != matched_row
                and (column not in matched_columns or is_crowd[column])
            ):
                threshold_matches[row], matched_row = column, row
                matched_columns.add(column)
    return matches


def _interpolate_precision(outcomes: np.ndarray, object_count: int) -> np.ndarray:
    """(IoUs, recalls): the best precision at that recall or a higher one."""
    true_positives, false_positives = (
        np.cumsum(outcomes > 0, axis=1),
        np.cumsum(outcomes < 0, axis=1),
    )
    precision = np.pad(
        true_positives / np.maximum(true_positives + false_positives, 1), ((0, 0), (0, 1))
    )
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    indices = np.array([np.searchsorted(row / object_count, RECALLS) for row in true_positives])
    return np.take_along_axis(envelope, indices, axis=1)
