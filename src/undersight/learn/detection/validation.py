"""Score a network on the validation images, and choose its confidence threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NotRequired, Self, TypedDict

import numpy as np

from undersight.io.labels.types import Shape
from undersight.learn.detection.card import DetectorSettings
from undersight.learn.detection.examples import TrainingExample
from undersight.learn.detection.postprocessing import (
    InferenceFunction,
    convert_to_shapes,
    detect_in_tiles,
    merge_detections,
)
from undersight.metrics.detection import (
    MAX_DETECTIONS,
    AveragePrecision,
    IouKind,
    average_precision,
    pair_shapes,
)

_THRESHOLDS = np.arange(2, 96) / 100
_MIN_RELATIVE_F = 0.98  # thresholds within this fraction of the best F are equivalent
_MASK_HEAD_COST_PX = 60_000  # the image area that takes as long as the heads of Mask R-CNN
_MIN_EXAMPLE_COUNT = 4


class ValidationMetrics(TypedDict):
    """The ``metrics`` of a detector's card. Precision, recall and F are at ``threshold``."""

    images: int
    map: float | None
    map50: float | None
    mask_map: NotRequired[float | None]
    mask_map50: NotRequired[float | None]
    threshold: float
    precision: float | None
    recall: float
    f: float
    ap50_by_class: dict[str, float | None]


@dataclass(frozen=True)
class ValidationRun:
    """The ``detections`` in each of the ``examples``."""

    examples: Sequence[TrainingExample]
    detections: list[list[Shape]]
    classes: Sequence[str]

    @classmethod
    def from_network(
        cls,
        run_network: InferenceFunction,
        examples: Sequence[TrainingExample],
        classes: Sequence[str],
        settings: DetectorSettings,
    ) -> Self:
        """Run the network on ``examples``."""
        detections = []
        for example in examples:
            candidates = detect_in_tiles(
                example.standardize_pixels(), run_network, settings.tile_overlap
            )
            merged = merge_detections(candidates, settings.nms_iou)[:MAX_DETECTIONS]
            detections.append(convert_to_shapes(merged, classes, example.size))
        return cls(examples, detections, classes)

    def compute_score(self, with_masks: bool) -> float:
        """Return the mean of mAP and mAP50, over boxes and, if ``with_masks``, masks."""
        kinds: list[IouKind] = ["box", "mask"] if with_masks else ["box"]
        precisions = map(self._compute_precision, kinds)
        return float(
            np.mean([(precision.map or 0, precision.map50 or 0) for precision in precisions])
        )

    def compute_metrics(self, with_masks: bool) -> ValidationMetrics:
        """Return the scores at the threshold with the best object F.

        Of nearly equal thresholds the middle one is chosen, which leaves a margin on both sides.
        A difference of one object is not significant.
        """
        pairs = [
            pair
            for example, detections in zip(self.examples, self.detections, strict=True)
            for pair in pair_shapes(example.shapes, detections)
        ]
        scores = np.array([detection.score for _, detection in pairs if detection])
        is_correct = [
            bool(true and true.label == detection.label) for true, detection in pairs if detection
        ]
        is_reported = scores >= _THRESHOLDS[:, None]
        true_positives = np.count_nonzero(is_reported & np.array(is_correct, bool), axis=1)
        reported_counts = np.count_nonzero(is_reported, axis=1)
        object_count = max(1, len([true for true, _ in pairs if true]))
        f = 2 * true_positives / (reported_counts + object_count)
        candidates = np.flatnonzero(f >= min(_MIN_RELATIVE_F, 1 - 1 / (object_count + 1)) * f.max())
        best = candidates[len(candidates) // 2]

        boxes = self._compute_precision("box")
        metrics = ValidationMetrics(
            images=len(self.examples),
            map=boxes.map,
            map50=boxes.map50,
            threshold=float(_THRESHOLDS[best]),
            precision=float(true_positives[best] / reported_counts[best])
            if reported_counts[best]
            else None,
            recall=float(true_positives[best] / object_count),
            f=float(f[best]),
            ap50_by_class={name: precision.ap50 for name, precision in boxes.by_class.items()},
        )
        if with_masks:
            masks = self._compute_precision("mask")
            metrics["mask_map"], metrics["mask_map50"] = masks.map, masks.map50
        return metrics

    def _compute_precision(self, kind: IouKind) -> AveragePrecision:
        truth = [example.shapes for example in self.examples]
        sizes = [example.size for example in self.examples]
        return average_precision(truth, self.detections, self.classes, sizes, kind)


def sample_examples(
    examples: Sequence[TrainingExample], pixel_budget: float, with_masks: bool, seed: int
) -> list[TrainingExample]:
    """Return random examples within ``pixel_budget``: at least four, the first with an object."""
    shuffled = [examples[index] for index in np.random.default_rng(seed).permutation(len(examples))]
    first_positive = next(index for index, example in enumerate(shuffled) if example.targets)
    shuffled.insert(0, shuffled.pop(first_positive))
    overhead = _MASK_HEAD_COST_PX if with_masks else 0
    costs = np.cumsum([math.prod(example.pixels.shape[:2]) + overhead for example in shuffled])
    return shuffled[: max(_MIN_EXAMPLE_COUNT, int(np.searchsorted(costs, pixel_budget)))]
