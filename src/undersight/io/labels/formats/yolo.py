"""YOLO text, one file per image.

A line is a class index, a box or polygon in fractions of the image size, and then optionally a
confidence, a track id, or both in that order.
"""

import json
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePosixPath

import numpy as np

from undersight.core.errors import InputError
from undersight.io.labels import naming, shapes
from undersight.io.labels.classes import CLASS_LIST_FILES, find_class_table
from undersight.io.labels.contract import EncodedFiles, ImageRecord, ParsedLabels, make_label_path
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.inventory import Inventory
from undersight.io.labels.types import Labels, Shape

FILE_NAME, HAS_OUTLINES = None, True

_LINE = re.compile(r"\d+(\.0*)?([ \t]+[-+.,e\d]+){4,}")
_MAX_COORDINATE = 1.5  # a larger value is in pixels, not a shape that crosses the border
_BOX_VALUE_COUNT = 4


def is_label_file(file: DatasetFile, inventory: Inventory) -> bool:
    if file.suffix != ".txt" or file.name.lower() in CLASS_LIST_FILES:
        return False
    first_line = next((line for line in file.head.splitlines() if _split_line(line)), "").strip()
    if first_line and not _LINE.match(first_line):
        return False
    # Temperature frames and empty notes look the same, but are not named after an image.
    is_in_label_directory = bool(first_line) and naming.is_label_directory(file.directories)
    return is_in_label_directory or inventory.find_image(file.name, file) is not None


def _split_line(line: str) -> list[str]:
    return line.partition("#")[0].replace(",", ".").split()


def parse_file(file: DatasetFile, inventory: Inventory, parsed: ParsedLabels) -> None:
    class_names = find_class_table(file, inventory).names
    if not parsed.records:
        parsed.classes += class_names.values()
        if not class_names:
            parsed.warnings.append("No data.yaml or classes.txt names the classes.")
    record = ImageRecord(file, "", [], is_normalized=True)
    for line_number, line in enumerate(file.read_lines(), 1):
        if tokens := _split_line(line):
            try:
                values = shapes.parse_coordinates(_strip_track_id(tokens, inventory))
                record.shapes.append(_parse_shape(values, class_names))
            except ValueError as error:
                raise ValueError(f"line {line_number}: {error}") from None
    parsed.records.append(record)


def _strip_track_id(tokens: list[str], inventory: Inventory) -> list[str]:
    """Remove a final integer that is not a coordinate."""
    value_count = len(tokens) - 1
    if value_count <= _BOX_VALUE_COUNT or not tokens[-1].isdecimal():
        return tokens
    # After an even number of values, a 0 or 1 can also be a polygon vertex on the image border.
    is_track_id = value_count % 2 or int(tokens[-1]) > 1 or _has_scored_tracks(inventory)
    return tokens[:-1] if is_track_id else tokens


@lru_cache(1)
def _has_scored_tracks(inventory: Inventory) -> bool:
    """Whether the data set's lines that could be plain polygons end in a confidence and an id."""
    lines = []
    for file in inventory.candidates:
        if is_label_file(file, inventory):
            for tokens in map(_split_line, file.read_lines()):
                if len(tokens) > _BOX_VALUE_COUNT + 1 and len(tokens) % 2:
                    if not tokens[-1].isdecimal():
                        return False
                    lines.append(tokens)
    if any(int(tokens[-1]) > 1 for tokens in lines):
        return True
    # One track only. A polygon that ends on the border usually has other border coordinates.
    has_border_values = any(token.isdecimal() for tokens in lines for token in tokens[1:-1])
    is_box = all(len(tokens) == _BOX_VALUE_COUNT + 3 for tokens in lines)
    return not has_border_values and (is_box or len(lines) > 1)


def _parse_shape(values: np.ndarray, class_names: dict[int, str]) -> Shape:
    class_index, values = values[0], values[1:]
    if class_index % 1 or class_index < 0 or (class_names and class_index not in class_names):
        raise ValueError(f"class {class_index:g} has no name in data.yaml or classes.txt")
    if len(values) < _BOX_VALUE_COUNT:
        raise ValueError(f"expected four numbers after the class, but got {len(values)}")
    if abs(values).max() > _MAX_COORDINATE:
        raise ValueError("coordinates must be fractions of the image size, from 0 to 1")
    label = class_names.get(int(class_index), f"class {class_index:g}")
    score = float(values[-1]) if len(values) % 2 else None
    points = values[: len(values) // 2 * 2].reshape(-1, 2)
    if len(points) >= shapes.MIN_VERTEX_COUNT:
        return replace(shapes.make_polygon(label, points), score=score)
    centre, size = points
    return replace(shapes.make_box(label, [centre - size / 2, centre + size / 2]), score=score)


def encode_labels(labels: Labels) -> EncodedFiles:
    use_polygons = labels.has_outlines  # Ultralytics does not allow a mixture
    directories: dict[str, set[str]] = {"train": set(), "validation": set(), "test": set()}
    for image in labels.images:
        if image.size is None:
            raise InputError(f"{image.path.name}: YOLO needs the image's size, which is unknown")
        lines = []
        for shape in image.shapes:
            start, end = np.reshape(shape.box, (2, 2))
            points = np.array([(start + end) / 2, end - start])
            if use_polygons:
                points = shapes.to_single_polygon(shape, image.size)
            values = " ".join(f"{value:.8f}" for value in (points / image.size[::-1]).ravel())
            lines.append(f"{labels.classes.index(shape.label)} {values}\n")
        directories[image.split or "train"].add(image.path.parent.as_posix())
        yield make_label_path(image.path, "labels", ".txt"), "".join(lines).encode("ascii")
    # Ultralytics requires both train and val.
    training_directories = sorted(next(filter(None, directories.values())))
    settings = {
        "train": training_directories,
        "val": sorted(directories["validation"]) or training_directories,
        "test": sorted(directories["test"]),
        "names": labels.classes,
    }
    lines = [
        f"{key}: {json.dumps(value, ensure_ascii=False)}\n"
        for key, value in settings.items()
        if value or key == "names"
    ]
    yield PurePosixPath("data.yaml"), "".join(lines).encode()
