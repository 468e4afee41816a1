"""Score a trained detector on labelled images, without torch."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from undersight.core.errors import InputError
from undersight.core.progress import track_step
from undersight.core.result import Result
from undersight.core.version import VERSION
from undersight.io.labels import LabelledImage, Labels, read_labels, shapes
from undersight.io.names import format_names
from undersight.io.storage.serialization import write_csv
from undersight.learn.detection import evaluation_results as results
from undersight.learn.detection import fingerprints
from undersight.learn.detection.gallery import draw_worst_errors
from undersight.learn.detection.inference import Detector, check_threshold
from undersight.metrics.detection import IouKind
from undersight.metrics.detection_cases import DetectionCase, compute_case_precision

SPLITS = ("test", "validation", "train", "all")


def evaluate(
    dataset: str | os.PathLike[str] | Labels,
    model: str | os.PathLike[str] | Detector,
    *,
    split: str | None = None,
    threshold: float | None = None,
) -> Result:
    """Compute COCO's mAP, scores by class, object and pixel, and a confusion matrix.

    Parameters
    ----------
    dataset : a path that `read_labels` accepts, or `Labels`.
    model : a file that `train` wrote.
    split : "test", "validation", "train" or "all". Default: the test split, or else the
        validation split, or else all images.
    threshold : the minimum confidence of a detection, instead of the model's. AP ignores it.

    Returns
    -------
    A result whose ``details`` has the keys of `EvaluationDetails`, and whose figures show the
    precision-recall curves and the worst errors.

    Raises
    ------
    InputError : the data set lacks ``split``, or has none of the model's classes.
    """
    check_threshold(threshold)
    detector = Detector.load(model) if isinstance(model, str | os.PathLike) else model
    threshold = detector.threshold if threshold is None else threshold
    labels = dataset if isinstance(dataset, Labels) else read_labels(dataset)
    split, images = _select_split(labels.images, split)
    class_map, class_warnings = _map_class_names(labels.classes, detector.classes)
    classes = list(dict.fromkeys([*detector.classes, *class_map.values()]))

    cases, is_simulated = [], True
    with track_step("Evaluating", len(images)) as advance:
        for image in images:
            prepared = detector.prepare(image.path)
            truth = [replace(shape, label=class_map[shape.label]) for shape in image.shapes]
            if image.size not in (None, prepared.size):  # drawn on a radiometric JPEG's photo
                truth = [shapes.resize_shape(shape, image.size, prepared.size) for shape in truth]
            detections = detector.find(prepared, 0.0)
            cases.append(DetectionCase(image.path, prepared.size, truth, detections, threshold))
            is_simulated &= prepared.is_simulated
            advance(1)
    kinds: list[IouKind] = ["box", "mask"]
    if not (labels.has_outlines and any(s.has_outline for case in cases for s in case.detections)):
        cases, kinds = [case.to_boxes() for case in cases], ["box"]
    precisions = {kind: compute_case_precision(cases, classes, kind) for kind in kinds}

    training_splits = None
    if (splits_by_hash := fingerprints.find_training_splits(detector.card)) is not None:
        training_splits = [
            splits_by_hash.get(fingerprints.compute_fingerprint(c.path)) for c in cases
        ]
    details = results.build_details(cases, precisions, split, training_splits, is_simulated)
    return Result(
        source="labels" if isinstance(dataset, Labels) else Path(dataset).resolve().name,
        verdict="evaluated",
        job="evaluate",
        headline=results.format_headline(details),
        details=dict(details),
        tables=results.build_tables(cases, classes, precisions, training_splits),
        files={"images.csv": partial(write_csv, rows=results.build_image_rows(cases))},
        figures=[
            *results.build_curves(precisions),
            *draw_worst_errors(cases, detector.render_input),
        ],
        warnings=[
            *results.check_training_overlap(training_splits),
            *class_warnings,
            *labels.warnings,
        ],
        settings={
            "version": VERSION,
            "inputs": [] if isinstance(dataset, Labels) else [os.fspath(dataset)],
            "split": split,
            "model": str(model) if isinstance(model, str | os.PathLike) else None,
            "model_sha256": detector.sha256,
            "threshold": threshold,
        },
    )


def _select_split(
    images: list[LabelledImage], split: str | None
) -> tuple[str, list[LabelledImage]]:
    if not images:
        raise InputError("dataset: it has no images")
    available = [name for name in SPLITS if name in {"all", *(image.split for image in images)}]
    split = split or next(name for name in available if name != "train")
    if split not in available:
        raise InputError(f"split: got {split!r}, but this data set has {', '.join(available)}")
    return split, [image for image in images if split in ("all", image.split)]


def _map_class_names(
    label_classes: list[str], model_classes: list[str]
) -> tuple[dict[str, str], list[str]]:
    """The model's name for each class of the labels, and warnings."""
    lookup = {name.casefold(): name for name in model_classes} | {
        name: name for name in model_classes
    }
    class_map = {
        name: lookup.get(name) or lookup.get(name.casefold(), name) for name in label_classes
    }
    unknown = [name for name in class_map.values() if name not in model_classes]
    if not unknown:
        return class_map, []
    if len(label_classes) == len(model_classes) == 1:
        (label_class,), (model_class,) = label_classes, model_classes
        warning = (
            f"The labels' only class, {label_class}, was mapped to the model's, {model_class}."
        )
        return {label_class: model_class}, [warning]
    if len(unknown) == len(label_classes):
        raise InputError(
            f"dataset: the model has none of its classes ({format_names(label_classes)}), "
            f"but only {format_names(model_classes)}"
        )
    return class_map, [
        f"The model has no class {format_names(unknown)}; those objects count as missed."
    ]
