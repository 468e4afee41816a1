"""The result of `train`: its scores, learning curves and sample crops."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from undersight.core.result import Figure, Result
from undersight.core.text import format_count
from undersight.io.images import downscale_image
from undersight.io.labels.types import Labels
from undersight.learn.detection.examples import DetectionDataset
from undersight.learn.detection.sources import convert_to_uint8
from undersight.learn.detection.validation import ValidationMetrics
from undersight.learn.history import build_learning_curves

_MIN_USEFUL_MAP50 = 0.3
_BOX_COLOUR = (255, 200, 0)
_CROP_SIDE_PX = 400


def build_training_result(
    source: str,
    model_path: Path,
    metrics: ValidationMetrics,
    history: Sequence[Mapping[str, float]],
    dataset: DetectionDataset,
    labels: Labels,
    batch: Mapping[str, np.ndarray],
    settings: Mapping[str, object],
) -> Result:
    """Return the result of `train`. ``batch`` provides the sample crops."""
    training_counts, validation_counts = (
        Counter(
            labels.classes[target.class_index] for example in examples for target in example.targets
        )
        for examples in (dataset.train, dataset.validation)
    )
    class_rows = [
        {
            "class": name,
            "training objects": training_counts[name],
            "validation objects": validation_counts[name],
            "AP50": metrics["ap50_by_class"][name],
        }
        for name in labels.classes
    ]
    warnings = [*labels.warnings, *dataset.warnings]
    if missing := [name for name in labels.classes if not training_counts[name]]:
        warnings.append(f"No training image shows {', '.join(missing)}, so it is never detected.")
    if (metrics["map50"] or 0) < _MIN_USEFUL_MAP50:
        warnings.append(
            "The model detects few objects. Check the boxes on the training crops in the report; "
            "if they are correct, train for longer or label more images."
        )
    split = "training" if dataset.validation is dataset.train else "validation"
    return Result(
        source=source,
        verdict="trained",
        job="train",
        headline=(
            f"Trained {model_path.name}: mAP50 {metrics['map50']:.2f} and F {metrics['f']:.2f} "
            f"on {format_count(metrics['images'], f'{split} image')}"
        ),
        details={name: value for name, value in metrics.items() if name != "ap50_by_class"},
        tables={"Classes": class_rows, "Losses": [dict(row) for row in history]},
        figures=[*build_learning_curves(history), *_draw_crops(batch)],
        warnings=warnings,
        settings=dict(settings),
    )


def _draw_crops(batch: Mapping[str, np.ndarray]) -> list[Figure]:
    figures: list[Figure] = []
    for image, boxes, classes in zip(
        batch["images"], batch["boxes"], batch["classes"], strict=True
    ):
        channels = image if len(image) == 3 else image[[len(image) * 2 // 3] * 3]
        canvas = np.ascontiguousarray(convert_to_uint8(channels.transpose(1, 2, 0)))
        thickness = 1 + max(canvas.shape) // _CROP_SIDE_PX
        for x0, y0, x1, y1 in boxes[classes >= 0].round().astype(int).tolist():
            cv2.rectangle(canvas, (x0, y0), (x1 - 1, y1 - 1), _BOX_COLOUR, thickness)
        title = f"Crop {len(figures) + 1}"
        figures.append(Figure("Training crops", title, downscale_image(canvas, _CROP_SIDE_PX)))
    return figures
