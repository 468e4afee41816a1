"""One image's true and detected shapes, and the errors between them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from undersight.io.labels.shapes import rasterize_shapes
from undersight.io.labels.types import Shape, Size
from undersight.metrics.detection import AveragePrecision, IouKind, average_precision, pair_shapes
from undersight.metrics.overlap import PixelScores

ShapePair = tuple[Shape | None, Shape | None]  # true, detected

OUTCOMES = ("right", "wrong class", "missed", "false")  # also the columns of images.csv


@dataclass(frozen=True, eq=False)
class DetectionCase:
    """All ``detections`` in an image. Those at or above ``threshold`` are reported.

    >>> detections = [Shape("void", (0, 0, 4, 3), 0.9), Shape("void", (6, 6, 8, 8), 0.1)]
    >>> case = DetectionCase(Path("a.png"), (9, 9), [Shape("void", (0, 0, 4, 4))], detections, 0.5)
    >>> case.outcome_counts, case.score_pixels().recall
    ({'right': 1, 'wrong class': 0, 'missed': 0, 'false': 0}, 0.75)
    """

    path: Path
    size: Size
    truth: list[Shape]
    detections: list[Shape]
    threshold: float

    def to_boxes(self) -> Self:
        """Return the case without outlines, for when only one side has them."""
        truth, detections = (
            [replace(shape, polygons=(), patch=None) for shape in shapes]
            for shapes in (self.truth, self.detections)
        )
        return replace(self, truth=truth, detections=detections)

    @cached_property
    def reported(self) -> list[Shape]:
        return [s for s in self.detections if s.score is None or s.score >= self.threshold]

    @cached_property
    def pairs(self) -> list[ShapePair]:
        return pair_shapes(self.truth, self.reported)

    @cached_property
    def outcome_counts(self) -> dict[str, int]:
        counts = Counter(map(classify_pair, self.pairs))
        return {outcome: counts[outcome] for outcome in OUTCOMES}

    @property
    def error_score(self) -> float:
        """The number of misses, plus the confidences of the wrong detections."""
        errors = [pair[1] for pair in self.pairs if classify_pair(pair) != "right"]
        return sum(1 if shape is None or shape.score is None else shape.score for shape in errors)

    def score_pixels(self, label: str | None = None) -> PixelScores:
        """Count the pixels of one class, or of all. Those that only a crowd covers are ignored."""
        truth, reported = (
            [shape for shape in shapes if label in (None, shape.label)]
            for shapes in (self.truth, self.reported)
        )
        if not truth and not reported:
            return PixelScores()
        true_mask = rasterize_shapes([shape for shape in truth if not shape.crowd], self.size)
        detected_mask = rasterize_shapes(reported, self.size)
        true_positives = int((detected_mask & true_mask).sum())
        false_positives = int((detected_mask & ~rasterize_shapes(truth, self.size)).sum())
        return PixelScores(true_positives, false_positives, int(true_mask.sum()) - true_positives)


def classify_pair(pair: ShapePair) -> str:
    """Return the pair's entry in `OUTCOMES`."""
    true, detection = pair
    if true is None or detection is None:
        return "false" if true is None else "missed"
    return "right" if true.label == detection.label else "wrong class"


def compute_object_scores(cases: Iterable[DetectionCase], label: str | None = None) -> PixelScores:
    """Count objects instead of pixels. A wrong class is a false negative and a false positive."""
    pairs = [pair for case in cases for pair in case.pairs]
    correct = [pair for pair in pairs if classify_pair(pair) == "right"]
    errors = [pair for pair in pairs if classify_pair(pair) != "right"]

    def count_shapes(shapes: Iterable[Shape | None]) -> int:
        return len([shape for shape in shapes if shape and label in (None, shape.label)])

    return PixelScores(
        count_shapes(true for true, _ in correct),
        count_shapes(detection for _, detection in errors),
        count_shapes(true for true, _ in errors),
    )


def compute_case_precision(
    cases: Sequence[DetectionCase], classes: Sequence[str], kind: IouKind
) -> AveragePrecision:
    """Return the average precision of all detections, whatever their threshold."""
    truth, detections = [case.truth for case in cases], [case.detections for case in cases]
    return average_precision(truth, detections, classes, [case.size for case in cases], kind)
