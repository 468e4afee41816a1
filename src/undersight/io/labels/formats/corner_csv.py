"""A CSV of box corners, as in the Oddy data set, TensorFlow's tutorials and Roboflow's export."""

from pathlib import PurePosixPath

from undersight.io.labels.box_rows import build_box_rows, parse_box_rows
from undersight.io.labels.contract import EncodedFiles, ParsedLabels
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.grouping import FILE_COLUMNS
from undersight.io.labels.inventory import Inventory
from undersight.io.labels.types import Labels
from undersight.io.storage.serialization import encode_csv
from undersight.io.tables import read_sheet

FILE_NAME, HAS_OUTLINES = "boxes.csv", False

_COLUMNS = ("filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax")
_CORNER_COLUMNS = [(name, f"{name[0]}_{name[1:]}") for name in _COLUMNS[4:]]


def is_label_file(file: DatasetFile, inventory: Inventory) -> bool:
    return file.suffix in (".csv", ".tsv") and all(
        name in file.head.replace("_", "") for name in _COLUMNS[4:]
    )


def parse_file(file: DatasetFile, inventory: Inventory, parsed: ParsedLabels) -> None:
    rows = read_sheet(
        file.path, required_columns=[FILE_COLUMNS, ("class", "label", "name"), *_CORNER_COLUMNS]
    )
    parse_box_rows(file, rows, _COLUMNS, lambda *corners: corners, parsed)


def encode_labels(labels: Labels) -> EncodedFiles:
    rows = build_box_rows(labels, _COLUMNS, lambda shape: shape.box)
    return [(PurePosixPath(FILE_NAME), encode_csv(rows))]
