"""The details, tables and charts of an `evaluate` result."""

import os
from typing import NotRequired, TypedDict

import numpy as np

from undersight.core.result import Curves, Figure, Row
from undersight.core.text import format_count
from undersight.io.labels.shapes import rasterize_shapes
from undersight.metrics.confusion import build_confusion_rows, confusion
from undersight.metrics.detection import AveragePrecision, IouKind
from undersight.metrics.detection_cases import (
    DetectionCase,
    compute_case_precision,
    compute_object_scores,
)
from undersight.metrics.overlap import PixelScores
from undersight.metrics.tolerance import TolerantScores, tolerant_scores

Precisions = dict[IouKind, AveragePrecision]
TrainingSplits = list[str | None] | None  # per image; None if the model records no images

_NO_OBJECT = "(nothing)"
_SPLIT_TITLES = {None: "new to the model", "validation": "used to tune it", "train": "trained on"}
_MAX_LINES_PER_CHART = 6
_TOLERANCE_PX = 2


class EvaluationDetails(TypedDict):
    """The scores of `evaluate`; see docs/training.md. An undefined ratio is None."""

    split: str
    images: int
    images_trained_on: int | None
    map: float | None
    map50: float | None
    map75: float | None
    mask_map: NotRequired[float | None]
    mask_map50: NotRequired[float | None]
    mask_map75: NotRequired[float | None]
    precision: float | None
    recall: float | None
    f: float | None
    pixel_precision: float | None
    pixel_recall: float | None
    pixel_f: float | None
    mean_pixel_f_by_image: float | None
    pixel_f_within_2_pixels: float | None
    pixels_are_of: str
    flawed_images: int
    flawed_images_flagged: int
    sound_images: int
    sound_images_flagged: int
    simulated: bool


def build_details(
    cases: list[DetectionCase],
    precisions: Precisions,
    split: str,
    training_splits: TrainingSplits,
    is_simulated: bool,
) -> EvaluationDetails:
    """Compute the overall scores."""
    boxes, masks = precisions["box"], precisions.get("mask")
    objects = compute_object_scores(cases)
    pixels_by_image = [case.score_pixels() for case in cases]
    pixels = sum(pixels_by_image, PixelScores())
    f_by_image = [scores.f or 0.0 for scores in pixels_by_image if scores.recall is not None]
    positives = [case for case in cases if case.truth]
    negatives = [case for case in cases if not case.truth]
    details = EvaluationDetails(
        split=split,
        images=len(cases),
        images_trained_on=None if training_splits is None else training_splits.count("train"),
        map=boxes.map,
        map50=boxes.map50,
        map75=boxes.map75,
        precision=objects.precision,
        recall=objects.recall,
        f=objects.f,
        pixel_precision=pixels.precision,
        pixel_recall=pixels.recall,
        pixel_f=pixels.f,
        mean_pixel_f_by_image=float(np.mean(f_by_image)) if f_by_image else None,
        pixel_f_within_2_pixels=_compute_tolerant_f(cases) if masks else None,
        pixels_are_of="outlines" if masks else "boxes",
        flawed_images=len(positives),
        flawed_images_flagged=len([case for case in positives if case.reported]),
        sound_images=len(negatives),
        sound_images_flagged=len([case for case in negatives if case.reported]),
        simulated=is_simulated,
    )
    if masks:
        details.update(
            {"mask_map": masks.map, "mask_map50": masks.map50, "mask_map75": masks.map75}
        )
    return details


def _compute_tolerant_f(cases: list[DetectionCase]) -> float | None:
    """For thin objects, whose labelled and detected lines rarely coincide exactly."""
    total = TolerantScores()
    for case in cases:
        detected = rasterize_shapes(case.reported, case.size)
        total += tolerant_scores(detected, rasterize_shapes(case.truth, case.size), _TOLERANCE_PX)
    return total.f


def build_tables(
    cases: list[DetectionCase],
    classes: list[str],
    precisions: Precisions,
    training_splits: TrainingSplits,
) -> dict[str, list[Row]]:
    """Return the scores by class and by use in training, and the confusion matrix."""
    tables = {"Classes": [_build_class_row(cases, name, precisions) for name in classes]}
    if training_splits and len(set(training_splits)) > 1:
        tables["By what the model has seen"] = _build_split_rows(cases, training_splits, classes)
    return tables | {"Confusion matrix": _build_confusion_table(cases, classes)}


def _get_ratios(scores: PixelScores, prefix: str = "") -> Row:
    return {prefix + name: getattr(scores, name) for name in ("precision", "recall", "f")}


def _build_class_row(cases: list[DetectionCase], name: str, precisions: Precisions) -> Row:
    boxes = precisions["box"].by_class[name]
    row: Row = {"class": name, "objects": boxes.object_count, "AP": boxes.ap, "AP50": boxes.ap50}
    row |= _get_ratios(compute_object_scores(cases, name))
    if "mask" in precisions:
        masks = precisions["mask"].by_class[name]
        row |= {"mask AP": masks.ap, "mask AP50": masks.ap50}
    pixels = sum((case.score_pixels(name) for case in cases), PixelScores())
    return row | _get_ratios(pixels, "pixel_")


def _build_split_rows(
    cases: list[DetectionCase], training_splits: list[str | None], classes: list[str]
) -> list[Row]:
    rows = []
    for split, title in _SPLIT_TITLES.items():
        pairs = zip(cases, training_splits, strict=True)
        if subset := [case for case, case_split in pairs if case_split == split]:
            boxes = compute_case_precision(subset, classes, "box")
            row = {"images": title, "count": len(subset), "mAP": boxes.map, "mAP50": boxes.map50}
            rows.append(row | _get_ratios(compute_object_scores(subset)))
    return rows


def _build_confusion_table(cases: list[DetectionCase], classes: list[str]) -> list[Row]:
    pairs = [[s.label if s else _NO_OBJECT for s in pair] for case in cases for pair in case.pairs]
    names = [*classes, _NO_OBJECT]
    matrix = confusion((pair[0] for pair in pairs), (pair[1] for pair in pairs), names)
    rows = build_confusion_rows(matrix, names)
    rows[-1][list(rows[-1])[-1]] = None  # true negatives are undefined in detection
    return rows


def build_image_rows(cases: list[DetectionCase]) -> list[Row]:
    """Return each image's error counts, worst first."""
    common_directory = os.path.commonpath([case.path.absolute().parent for case in cases])
    return [
        {"image": case.path.absolute().relative_to(common_directory).as_posix()}
        | case.outcome_counts
        | {"pixel_f": case.score_pixels().f}
        for case in sorted(cases, key=lambda case: -case.error_score)
    ]


def build_curves(precisions: Precisions) -> list[Figure]:
    """Return the precision-recall charts."""
    figures = []
    for kind, precision in precisions.items():
        title = f"{'Boxes' if kind == 'box' else 'Outlines'} at IoU 0.5"
        lines = list(precision.curves.items())
        for start in range(0, len(lines), _MAX_LINES_PER_CHART):
            chart_lines = dict(lines[start : start + _MAX_LINES_PER_CHART])
            curves = Curves(precision.recalls, chart_lines, "Recall", "Precision")
            figures.append(Figure("Precision and recall", title, curves))
    return figures


def check_training_overlap(training_splits: TrainingSplits) -> list[str]:
    """Return warnings if the model was trained or tuned on the evaluated images."""
    if training_splits is None:
        return ["The model does not record its training images, so these may be among them."]
    templates = {
        "train": "The model was trained on {} of these {} images. It will do worse on new ones.",
        "validation": "The model's checkpoint and threshold were chosen on {} of these {} images, "
        "so it may do slightly worse on new ones.",
    }
    return [
        template.format(training_splits.count(split), len(training_splits))
        for split, template in templates.items()
        if split in training_splits
    ]


def format_headline(details: EvaluationDetails) -> str:
    """Return the main scores as one sentence."""
    noun = "image" if details["split"] == "all" else f"{details['split']} image"
    images = format_count(details["images"], noun)
    if trained_count := details["images_trained_on"]:
        images += f", of which it was trained on {trained_count:,}"
    if details["map"] is None:
        return f"No objects are labelled; {details['sound_images_flagged']} flagged of {images}"
    return (
        f"mAP {details['map']:.2f}, mAP50 {details['map50']:.2f}, F {details['f']:.2f} by object "
        f"and {details['pixel_f'] or 0:.2f} by pixel on {images}"
    )
