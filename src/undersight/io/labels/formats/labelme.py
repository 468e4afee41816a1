"""LabelMe JSON, one file per image. Shapes with the same label and ``group_id`` are one object."""

import base64
import io
from functools import partial
from pathlib import PurePosixPath
from typing import NotRequired, TypedDict

import numpy as np

from undersight.core.limits import check_shape
from undersight.io.errors import translate_decode_errors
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
from undersight.io.labels.types import Labels, Shape

FILE_NAME, HAS_OUTLINES = None, True

_LABELME_VERSION = "5.5.0"  # the release whose layout is written


class LabelmeShape(TypedDict):
    label: str
    points: list[list[float]]
    group_id: int | None
    shape_type: str
    flags: dict[str, bool]
    mask: NotRequired[str]  # a PNG in base64


def is_label_file(file: DatasetFile, inventory: Inventory) -> bool:
    is_labelme = isinstance(file.json.get("shapes"), list)
    if is_labelme and file.json.get("imageData"):
        file.json["imageData"] = True  # drop the embedded image from the cached document
    return is_labelme


def parse_file(file: DatasetFile, inventory: Inventory, parsed: ParsedLabels) -> None:
    size = parse_size(file.json.get("imageHeight"), file.json.get("imageWidth"))
    parts_by_object: dict[tuple[str, object], list[Shape]] = {}
    for index, annotation in enumerate(file.json["shapes"]):
        label, group_id = parse_class_name(annotation["label"]), annotation.get("group_id")
        object_key = (label, index if group_id is None else str(group_id))
        parts_by_object.setdefault(object_key, []).append(_parse_shape(label, annotation, file))
    objects = [shapes.merge_shapes(parts, size) for parts in parts_by_object.values()]
    record = ImageRecord(file, str(file.json.get("imagePath") or ""), objects, size)
    if file.json.get("imageData"):
        record.read_embedded_image = partial(_read_embedded_image, file)
    parsed.records.append(record)


def _read_embedded_image(file: DatasetFile) -> bytes:
    with translate_decode_errors(file.path, "LabelMe"):
        return base64.b64decode(DatasetFile(file.path, ()).json["imageData"])


def _parse_shape(label: str, annotation: LabelmeShape, file: DatasetFile) -> Shape:
    points = shapes.parse_coordinates(annotation["points"]).reshape(-1, 2)
    match annotation.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle" | "rotation":
            return shapes.make_polygon(label, points)
        case "rectangle":
            return shapes.make_box(label, points)
        case "circle":
            return shapes.make_ellipse(label, points[0], np.hypot(*(points[1] - points[0])))
        case "line" | "linestrip":
            return shapes.make_line(label, points)
        case "point" | "points":
            discs = [shapes.make_ellipse(label, point, shapes.POINT_RADIUS) for point in points]
            return shapes.merge_shapes(discs, None)
        case "mask":
            x, y = points.min(axis=0).astype(int).tolist()
            return Shape.from_mask(label, _decode_mask(annotation["mask"], file), origin=(x, y))
    raise ValueError(f"unknown shape_type {annotation['shape_type']!r}")


def _decode_mask(text: str, file: DatasetFile) -> np.ndarray:
    from PIL import Image

    buffer = io.BytesIO(base64.b64decode(text))
    with (
        translate_decode_errors(file.path, "LabelMe"),
        Image.open(buffer, formats=["PNG"]) as image,
    ):
        check_shape((1, image.height, image.width), file.path)
        return np.atleast_3d(np.asarray(image))[..., 0] > 0


def encode_labels(labels: Labels) -> EncodedFiles:
    for image in labels.images:
        annotations = []
        for group_id, shape in enumerate(image.shapes, 1):
            parts = (
                shapes.to_polygons(shape) if shape.has_outline else [np.reshape(shape.box, (2, 2))]
            )
            annotations += [
                LabelmeShape(
                    label=shape.label,
                    points=shapes.round_coordinates(points),
                    group_id=group_id if len(parts) > 1 else None,
                    shape_type="polygon" if shape.has_outline else "rectangle",
                    flags={},
                )
                for points in parts
            ]
        rows, columns = image.size or (None, None)
        document: dict[str, object] = {
            "version": _LABELME_VERSION,
            "flags": {},
            "shapes": annotations,
            "imagePath": image.path.name,
            "imageData": None,
            "imageHeight": rows,
            "imageWidth": columns,
        }
        yield PurePosixPath(image.path.with_suffix(".json").as_posix()), encode_json(document)
