"""Class tables for formats that store numbers or colours: ``data.yaml``, ``classes.txt`` etc."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from undersight.core.errors import FormatError
from undersight.io.errors import translate_decode_errors
from undersight.io.labels.contract import parse_class_name
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.inventory import Inventory
from undersight.io.tables import read_sheet

Colour = tuple[int, ...]  # red, green, blue

CLASS_LIST_FILES = (
    "classes.txt",
    "classes.names",
    "class_names.txt",
    "label_names.txt",  # LabelMe
    "labelmap.txt",  # CVAT
    "label_colors.txt",  # CamVid, CVAT
    "labels.txt",
    "obj.names",
    "_darknet.labels",  # Roboflow
    "_classes.csv",  # Roboflow
)
_YAML_FILES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_COLOUR_LINES = (
    re.compile(r"(?P<name>.+?)\s*:\s*(?P<rgb>\d+\s*,\s*\d+\s*,\s*\d+)?\s*(:[^:]*){2}"),
    re.compile(r"(?P<name>.+?)\s*:\s*(?P<rgb>\d+\s*,\s*\d+\s*,\s*\d+)\s*:?"),
    re.compile(r"(?P<rgb>\d+\s+\d+\s+\d+)\s+(?P<name>.+)"),
)


@dataclass(frozen=True)
class ClassTable:
    """Class names by index and, where the file states colours, the index of each colour."""

    names: dict[int, str] = field(default_factory=dict)
    colour_indices: dict[Colour, int] = field(default_factory=dict)


def find_class_table(label_file: DatasetFile, inventory: Inventory) -> ClassTable:
    """Return the table in the class file nearest to ``label_file``; empty if there is none."""
    nearest = inventory.find_nearest_file(_YAML_FILES + CLASS_LIST_FILES, label_file)
    tables = map(_read_class_table, [nearest] if nearest else _list_class_files(inventory))
    return next((table for table in tables if table.names), ClassTable())


@lru_cache(1)
def _list_class_files(inventory: Inventory) -> list[DatasetFile]:
    return [
        file
        for file in inventory.files
        if file.name.lower() in CLASS_LIST_FILES
        or (file.suffix in (".yaml", ".yml", ".names") and file.directories == ())
    ]


@lru_cache(16)
def _read_class_table(file: DatasetFile) -> ClassTable:
    if file.suffix in (".yaml", ".yml"):
        return ClassTable(_read_yaml_names(file))
    if file.suffix == ".csv":
        # Roboflow uses this file name for image-level classes too, without pixel values.
        rows = read_sheet(file.path) if "pixel value" in file.head else []
        return ClassTable({int(row["pixel value"]): row["class"] for row in rows})
    table = ClassTable()
    lines = (line for line in file.read_lines() if line and not line.startswith("# "))
    for index, line in enumerate(lines):
        match = next(filter(None, (pattern.fullmatch(line) for pattern in _COLOUR_LINES)), None)
        table.names[index] = match["name"] if match else line
        if match and match["rgb"]:
            table.colour_indices.setdefault(
                tuple(map(int, re.findall(r"\d+", match["rgb"]))), index
            )
    return table


def _read_yaml_names(file: DatasetFile) -> dict[int, str]:
    settings = read_yaml(file)
    if "kpt_shape" in settings:  # pose lines would be misread as polygons
        raise FormatError(file.path, "YOLO poses are not supported; export boxes or polygons")
    names = settings.get("names", [])
    error = FormatError(file.path, "names must be a list of names, or map class numbers to names")
    if not isinstance(names, list | dict):
        raise error
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if not all(str(index).isdecimal() and isinstance(name, str) for index, name in pairs):
        raise error
    return {
        int(index): parse_class_name(name, f"class {index}")
        for index, name in sorted(pairs, key=lambda pair: int(pair[0]))
    }


def read_yaml(file: DatasetFile) -> dict[str, object]:
    """Read strings, lists and mappings only: tags construct no objects, and "no" stays a string."""
    import yaml

    with translate_decode_errors(file.path, "YAML"):
        settings = yaml.load(file.read_bytes(), yaml.BaseLoader)
    return settings if isinstance(settings, dict) else {}
