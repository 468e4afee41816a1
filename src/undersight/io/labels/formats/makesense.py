"""MakeSense's CSV of boxes. Its earlier releases write no header."""

import re
from pathlib import PurePosixPath

from undersight.io.labels.box_rows import build_box_rows, parse_box_rows
from undersight.io.labels.contract import EncodedFiles, ParsedLabels
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.inventory import Inventory
from undersight.io.labels.types import Labels, Shape
from undersight.io.storage.serialization import encode_csv
from undersight.io.tables import read_rows, read_sheet

FILE_NAME, HAS_OUTLINES = "labels.csv", False

_BOX_COLUMNS = ("label_name", "bbox_x", "bbox_y", "bbox_width", "bbox_height")
_IMAGE_COLUMNS = ("image_name", "image_width", "image_height")
_SEPARATOR = r'[" ]*[,;\t|][" ]*'
_NUMBER = r"-?\d+(\xa0\d{3})?(\.\d+)?(e[-+]?\d+)?"
_ROW = re.compile(
    rf"({_SEPARATOR}{_NUMBER}){{4}}{_SEPARATOR}[^\n]*\.[a-z]\w+({_SEPARATOR}{_NUMBER}){{2}}"
)
_HEADER = re.compile("bbox[ _]width")


def is_label_file(file: DatasetFile, inventory: Inventory) -> bool:
    if file.suffix not in (".csv", ".tsv"):
        return False
    # The cheap search for a file suffix saves the slow one on each CSV frame of a recording.
    return bool(
        _HEADER.search(file.head) or (re.search(r"\.[a-z]", file.head) and _ROW.search(file.head))
    )


def parse_file(file: DatasetFile, inventory: Inventory, parsed: ParsedLabels) -> None:
    if _HEADER.search(file.head):
        rows = read_sheet(
            file.path, required_columns=[[name] for name in (*_BOX_COLUMNS, _IMAGE_COLUMNS[0])]
        )
        rows = [{key.replace(" ", "_"): cell for key, cell in row.items()} for row in rows]
    else:
        columns = _BOX_COLUMNS + _IMAGE_COLUMNS
        rows = [dict(zip(columns, row, strict=False)) for row in read_rows(file.path)]
    parse_box_rows(file, rows, _IMAGE_COLUMNS + _BOX_COLUMNS, _to_corners, parsed)


def encode_labels(labels: Labels) -> EncodedFiles:
    rows = build_box_rows(labels, _IMAGE_COLUMNS + _BOX_COLUMNS, _to_position_and_size)
    return [(PurePosixPath(FILE_NAME), encode_csv(rows, _BOX_COLUMNS))]


def _to_corners(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return x, y, x + width, y + height


def _to_position_and_size(shape: Shape) -> tuple[float, ...]:
    x0, y0, x1, y1 = shape.box
    return x0, y0, x1 - x0, y1 - y0
