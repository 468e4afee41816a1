"""VGG Image Annotator 1 and 2: the CSV export, with one row per region and JSON in its cells."""

import json
from pathlib import PurePosixPath

from undersight.io.labels.contract import EncodedFiles, ParsedLabels
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.formats.via import (
    ViaRegion,
    build_regions,
    count_image_bytes,
    parse_regions,
)
from undersight.io.labels.inventory import Inventory
from undersight.io.labels.types import Labels
from undersight.io.storage.serialization import encode_csv, unescape_csv_cell
from undersight.io.tables import read_sheet

FILE_NAME, HAS_OUTLINES = "via_region_data.csv", True

_SHAPE_COLUMN, _ATTRIBUTE_COLUMN = "region_shape_attributes", "region_attributes"


def is_label_file(file: DatasetFile, inventory: Inventory) -> bool:
    return file.suffix in (".csv", ".tsv") and _SHAPE_COLUMN in file.head.replace(" ", "_")


def parse_file(file: DatasetFile, inventory: Inventory, parsed: ParsedLabels) -> None:
    images: dict[str, list[ViaRegion]] = {}
    columns = [["filename", "#filename"], [_SHAPE_COLUMN], [_ATTRIBUTE_COLUMN]]
    for row in read_sheet(file.path, required_columns=columns):
        regions = images.setdefault(unescape_csv_cell(row["filename"]), [])
        if shape := json.loads(row[_SHAPE_COLUMN] or "{}"):
            attributes = json.loads(row[_ATTRIBUTE_COLUMN] or "{}")
            regions.append(ViaRegion(shape_attributes=shape, region_attributes=attributes))
    parse_regions(file, list(images.items()), {}, parsed)


def encode_labels(labels: Labels) -> EncodedFiles:
    rows = []
    empty_region = ViaRegion(shape_attributes={}, region_attributes={})
    for image in labels.images:
        regions, byte_count = build_regions(image), count_image_bytes(image)
        rows += [
            {
                "filename": image.path.as_posix(),
                "file_size": byte_count,
                "file_attributes": "{}",
                "region_count": len(regions),
                "region_id": index,
                _SHAPE_COLUMN: _encode_cell(region["shape_attributes"]),
                _ATTRIBUTE_COLUMN: _encode_cell(region["region_attributes"]),
            }
            for index, region in enumerate(regions or [empty_region])
        ]
    return [(PurePosixPath(FILE_NAME), encode_csv(rows))]


def _encode_cell(attributes: dict[str, object]) -> str:
    return json.dumps(attributes, separators=(",", ":"))
