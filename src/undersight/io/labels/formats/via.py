"""VGG Image Annotator 1 and 2: the JSON export and the project file. MakeSense writes it too."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import TypedDict

import numpy as np

from undersight.io.labels import shapes
from undersight.io.labels.contract import EncodedFiles, ImageRecord, ParsedLabels, encode_json
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.inventory import Inventory
from undersight.io.labels.types import DEFAULT_LABEL, LabelledImage, Labels, Shape
from undersight.io.names import format_names

FILE_NAME, HAS_OUTLINES = "via_region_data.json", True

_CLASS_ATTRIBUTES = ("class", "label", "category", "type", "defect", "damage", "name", "names")
_MAX_CLOSING_GAP_FRACTION = 0.25  # of a polyline's extent


class ViaRegion(TypedDict):
    shape_attributes: dict[str, object]
    region_attributes: dict[str, object]


def is_label_file(file: DatasetFile, inventory: Inventory) -> bool:
    first_image = next(iter(file.json.values()), None)
    return "_via_img_metadata" in file.json or (
        isinstance(first_image, dict) and {"filename", "regions"} <= first_image.keys()
    )


def parse_file(file: DatasetFile, inventory: Inventory, parsed: ParsedLabels) -> None:
    images = []
    for image in file.json.get("_via_img_metadata", file.json).values():
        regions = image["regions"] or []  # a list in VIA 2, a mapping by index in VIA 1
        regions = regions.values() if isinstance(regions, dict) else regions
        images.append((str(image["filename"]), [region for region in regions if region]))
    attributes = file.json.get("_via_attributes", {}).get("region", {})
    options = {name: attribute.get("options", {}) for name, attribute in attributes.items()}
    parse_regions(file, images, options, parsed)


def parse_regions(
    file: DatasetFile,
    images: list[tuple[str, list[ViaRegion]]],
    attribute_options: Mapping[str, Mapping[str, str]],
    parsed: ParsedLabels,
) -> None:
    """Add a record for each (image name, regions) to ``parsed``.

    ``attribute_options`` maps each attribute's option ids to their names, as a project declares.
    """
    values: dict[str, list[str]] = defaultdict(list)
    all_regions = [region for _, regions in images for region in regions]
    for region in all_regions:
        for name, value in (region.get("region_attributes") or {}).items():
            if text := _format_attribute(value):
                values[name].append(text)

    def rank_attribute(name: str) -> tuple[bool, int, int]:
        if name.lower() in _CLASS_ATTRIBUTES:
            return True, len(values[name]), -_CLASS_ATTRIBUTES.index(name.lower())
        return False, len(values[name]), -len(set(values[name]))

    attribute = max(values, key=rank_attribute, default="")
    if len(values) > 1:
        others = format_names(name for name in values if name != attribute)
        parsed.warnings.append(f"The classes are from the attribute {attribute}, not {others}.")
    if values and len(values[attribute]) < len(all_regions):
        parsed.warnings.append(
            f"{file.name}: regions without {attribute} are labelled {DEFAULT_LABEL}."
        )
    options = attribute_options.get(attribute, {})
    for image_name, regions in images:
        record = ImageRecord(file, image_name, [])
        for region in regions:
            label = _format_attribute((region.get("region_attributes") or {}).get(attribute))
            if label.isdecimal():
                label = str(options.get(label) or label)
            record.shapes.append(_parse_shape(label or DEFAULT_LABEL, region["shape_attributes"]))
        parsed.records.append(record)


def _format_attribute(value: object) -> str:
    if isinstance(value, dict):  # check boxes
        return "+".join(sorted(option for option, is_checked in value.items() if is_checked))
    return "" if value is None else str(value).strip()


def _parse_shape(label: str, attributes: dict[str, object]) -> Shape:
    def get_values(*names: str) -> np.ndarray:
        return shapes.parse_coordinates([attributes[name] for name in names])

    match attributes["name"]:
        case "rect":
            corner = get_values("x", "y")
            return shapes.make_box(label, [corner, corner + get_values("width", "height")])
        case "circle":
            return shapes.make_ellipse(label, get_values("cx", "cy"), get_values("r"))
        case "ellipse":
            radians = get_values("theta")[0] if attributes.get("theta") else 0
            return shapes.make_ellipse(
                label, get_values("cx", "cy"), get_values("rx", "ry"), radians
            )
        case "point":
            return shapes.make_ellipse(label, get_values("cx", "cy"), shapes.POINT_RADIUS)
        case "polygon":
            return shapes.make_polygon(label, get_values("all_points_x", "all_points_y").T)
        case "polyline":
            points = get_values("all_points_x", "all_points_y").T
            # Users confuse the polyline and polygon tools, so a closed polyline is a polygon.
            gap, extent = np.hypot(*(points[-1] - points[0])), np.ptp(points, axis=0).max()
            max_gap = min(shapes.LINE_WIDTH, _MAX_CLOSING_GAP_FRACTION * extent)
            if len(points) > shapes.MIN_VERTEX_COUNT and gap <= max_gap:
                return shapes.make_polygon(label, points)
            return shapes.make_line(label, points)
    raise ValueError(f"unknown shape {attributes['name']!r}")


def encode_labels(labels: Labels) -> EncodedFiles:
    document = {}
    for image in labels.images:
        name, byte_count = image.path.as_posix(), count_image_bytes(image)
        document[f"{name}{byte_count}"] = {
            "filename": name,
            "size": byte_count,
            "regions": build_regions(image),
            "file_attributes": {},
        }
    return [(PurePosixPath(FILE_NAME), encode_json(document))]


def count_image_bytes(image: LabelledImage) -> int:
    """VIA identifies an image by name and byte count, which is -1 for one added by its path."""
    return len(image.read_preview()) if image.read_preview else -1


def build_regions(image: LabelledImage) -> list[ViaRegion]:
    """Return the shapes of ``image`` as VIA polygons and rectangles."""
    regions = []
    for shape in image.shapes:
        if shape.has_outline:
            xs, ys = shapes.round_coordinates(shapes.to_single_polygon(shape, image.size).T)
            attributes = {"name": "polygon", "all_points_x": xs, "all_points_y": ys}
        else:
            x0, y0, x1, y1 = shape.box
            x, y, width, height = shapes.round_coordinates([x0, y0, x1 - x0, y1 - y0])
            attributes = {"name": "rect", "x": x, "y": y, "width": width, "height": height}
        regions.append(
            ViaRegion(shape_attributes=attributes, region_attributes={"class": shape.label})
        )
    return regions
