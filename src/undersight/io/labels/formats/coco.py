"""COCO JSON: boxes, multi-part polygons, and run-length masks, plain or compressed."""

from collections import Counter
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TypedDict

import numpy as np

from undersight.core.limits import check_shape
from undersight.io.labels import shapes
from undersight.io.labels.contract import (
    EncodedFiles,
    ImageRecord,
    ParsedLabels,
    encode_json,
    parse_class_name,
    parse_size,
)
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.inventory import Inventory
from undersight.io.labels.types import DEFAULT_LABEL, Labels, Shape, Size
from undersight.io.names import format_names

FILE_NAME, HAS_OUTLINES = "annotations.json", True

_OUR_INFO = {"contributor": "Undersight"}
_MAX_RUN_LENGTH_BITS = 64


class RunLengthMask(TypedDict):
    size: list[int]
    counts: str | list[int]


class CocoAnnotation(TypedDict, total=False):
    id: int
    image_id: int | str
    category_id: int | str
    bbox: list[float]
    area: float
    segmentation: list[list[float]] | RunLengthMask
    iscrowd: int
    score: float
    attributes: dict[str, str | float]  # CVAT's extension


def is_label_file(file: DatasetFile, inventory: Inventory) -> bool:
    sections = [file.json.get(name) for name in ("images", "annotations")]
    return all(isinstance(section, list) for section in sections) and "captions" not in file.stem


def parse_file(file: DatasetFile, inventory: Inventory, parsed: ParsedLabels) -> None:
    # Ids are compared as text: VIA writes an image id as a number, and refers to it by a string.
    categories = file.json.get("categories") or []
    class_names = {
        str(category["id"]): parse_class_name(category["name"], f"class {category['id']}")
        for category in categories
    }
    records = {}
    for image in file.json["images"]:
        if str(image["id"]) in records:
            raise ValueError(f"two images have the id {image['id']}")
        size = parse_size(image.get("height"), image.get("width"))
        records[str(image["id"])] = ImageRecord(file, str(image["file_name"]), [], size)

    annotations: list[CocoAnnotation] = file.json["annotations"]
    is_our_export = file.json.get("info") == _OUR_INFO
    mask_categories = set() if is_our_export else _find_mask_categories(annotations)
    used_labels, reinterpreted_labels = set(), set()
    for annotation in annotations:
        image_id, category_id = str(annotation["image_id"]), str(annotation.get("category_id"))
        if image_id not in records:
            raise ValueError(f"an annotation refers to image {image_id}, which is not listed")
        if class_names and category_id not in class_names:
            raise ValueError(f"an annotation has category {category_id}, which is not listed")
        default_label = DEFAULT_LABEL if category_id == "None" else f"class {category_id}"
        label = class_names.get(category_id, default_label)
        shape = _parse_shape(label, annotation, records[image_id])
        is_crowd = annotation.get("iscrowd") == 1
        if _is_crowd_mask(annotation) and category_id in mask_categories:
            is_crowd = False
            reinterpreted_labels.add(label)
        score = None if annotation.get("score") is None else float(annotation["score"])
        records[image_id].shapes.append(replace(shape, score=score, crowd=is_crowd))
        used_labels.add(label)
    if reinterpreted_labels:
        parsed.warnings.append(
            f"The masks of {format_names(sorted(reinterpreted_labels))} were read as single "
            "objects despite iscrowd=1, which CVAT sets on every mask."
        )

    # Roboflow lists the supercategory as a category too.
    supercategories = {category.get("supercategory") for category in categories}
    supercategories -= {c["name"] for c in categories if c.get("supercategory") == c["name"]}
    parsed.classes += [
        name for name in class_names.values() if name in used_labels or name not in supercategories
    ]
    parsed.records += records.values()


def _is_crowd_mask(annotation: CocoAnnotation) -> bool:
    return annotation.get("iscrowd") == 1 and isinstance(annotation.get("segmentation"), dict)


def _get_attributes(annotation: CocoAnnotation) -> dict[str, str | float]:
    attributes = annotation.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _find_mask_categories(annotations: list[CocoAnnotation]) -> set[str]:
    """The categories in which iscrowd=1 only means that the outline is a run-length mask.

    CVAT writes that, and is identified by its "occluded" attribute. True crowds are rare, so the
    same holds for a category with several crowd masks that outnumber its other annotations.
    """
    counts = Counter((str(a.get("category_id")), _is_crowd_mask(a)) for a in annotations)
    is_cvat = any("occluded" in _get_attributes(annotation) for annotation in annotations)
    return {
        category_id
        for category_id, _ in counts
        if is_cvat or counts[category_id, True] > max(counts[category_id, False], 1)
    }


def _parse_shape(label: str, annotation: CocoAnnotation, record: ImageRecord) -> Shape:
    segmentation = annotation.get("segmentation")
    if isinstance(segmentation, dict):
        mask = _decode_mask(segmentation["counts"], *map(int, segmentation["size"]))
        record.size = record.size or (mask.shape[0], mask.shape[1])
        if mask.shape != record.size:
            raise ValueError(f"a mask of {record.image_name} differs from the image in size")
        return Shape.from_mask(label, mask)
    if segmentation:
        # Older releases of VIA omit the outer list.
        parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
        if (shape := shapes.make_polygon(label, *parts)).has_outline:
            return shape
    x, y, width, height = shapes.parse_coordinates(annotation["bbox"] or [0] * 4)
    degrees = float(_get_attributes(annotation).get("rotation") or 0)
    return shapes.make_rotated_box(label, (x, y, x + width, y + height), degrees)


def _decode_mask(counts: str | list[int], rows: int, columns: int) -> np.ndarray:
    """Alternating runs of 0 and 1 in column-major order. pycocotools does not validate them."""
    check_shape((1, rows, columns), "a COCO mask")
    runs = _decompress_runs(counts) if isinstance(counts, str) else [int(run) for run in counts]
    if sum(runs) != rows * columns or min(runs) < 0:
        raise ValueError(f"a mask's run lengths do not add up to {columns}×{rows} pixels")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(columns, rows).T


def _decompress_runs(text: str) -> list[int]:
    """Each character holds five bits of a signed delta, and a continuation bit."""
    runs: list[int] = []
    value = shift = 0
    for code in text.encode("ascii"):
        bits = code - 48
        value, shift = value | (bits & 31) << shift, shift + 5
        if shift > _MAX_RUN_LENGTH_BITS:
            raise ValueError(f"a mask's run length exceeds {_MAX_RUN_LENGTH_BITS} bits")
        if not bits & 32:
            if bits & 16:
                value -= 1 << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def encode_labels(labels: Labels) -> EncodedFiles:
    category_ids = {name: index for index, name in enumerate(labels.classes, 1)}
    images = []
    annotations: list[CocoAnnotation] = []
    for image_id, image in enumerate(labels.images, 1):
        rows, columns = image.size or (0, 0)
        name = image.path.as_posix()
        images.append({"id": image_id, "file_name": name, "width": columns, "height": rows})
        for shape in image.shapes:
            ids = CocoAnnotation(
                id=len(annotations) + 1, image_id=image_id, category_id=category_ids[shape.label]
            )
            annotations.append(ids | _encode_shape(shape, image.size))
    document = {
        "info": _OUR_INFO,
        "images": images,
        "annotations": annotations,
        "categories": [{"id": index, "name": name} for name, index in category_ids.items()],
    }
    return [(PurePosixPath(FILE_NAME), encode_json(document))]


def _encode_shape(shape: Shape, size: Size | None) -> CocoAnnotation:
    x0, y0, x1, y1 = shape.box
    area = (x1 - x0) * (y1 - y0)
    segmentation: list[list[float]] | RunLengthMask = []
    if shape.has_outline:
        area = int(shape.crop(size or (int(y1) + 1, int(x1) + 1))[1].sum())
        if shape.crowd and size:
            transitions = np.flatnonzero(np.diff(shape.mask(size).T.ravel(), prepend=False))
            runs = np.diff(transitions, prepend=0, append=size[0] * size[1])
            segmentation = RunLengthMask(size=list(size), counts=runs.tolist())
        else:
            rings = shapes.to_polygons(shape)
            segmentation = [shapes.round_coordinates(ring.ravel()) for ring in rings]
    annotation = CocoAnnotation(
        bbox=shapes.round_coordinates([x0, y0, x1 - x0, y1 - y0]),
        area=shapes.round_coordinates(area),
        segmentation=segmentation,
        iscrowd=int(shape.crowd),
    )
    if shape.score is not None:
        annotation["score"] = float(shape.score)
    return annotation
