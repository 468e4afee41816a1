"""Assign each image its split and group, from tables, list files or directory names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from undersight.core.errors import FormatError
from undersight.core.text import format_count
from undersight.io.labels import naming
from undersight.io.labels.classes import read_yaml
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.inventory import Inventory
from undersight.io.labels.types import LabelledImage, Split
from undersight.io.storage.serialization import unescape_csv_cell
from undersight.io.tables import read_sheet

GROUP_TABLE_FILE = "groups.csv"
FILE_COLUMNS = ("filename", "file name", "file_name", "file", "image_name", "image", "recording")
_GROUP_COLUMNS = ("specimen", "group", "sample", "panel")
_SPLIT_COLUMNS = ("split", "set", "subset", "group")  # the Oddy data set calls its split "group"
_GROUP_TABLE_WORD = re.compile(r"group|split|specimen|sample|meta")


@dataclass(eq=False)
class LocatedImage:
    """A labelled image with its file and its label file in the inventory."""

    image: LabelledImage
    file: DatasetFile
    label_file: DatasetFile


def assign_splits_and_groups(items: list[LocatedImage], inventory: Inventory) -> None:
    """Set ``split`` and ``group`` of each image. Tables override lists, which override names."""
    _assign_splits_from_paths(items, inventory)
    _assign_groups_from_directories(items)
    images_by_path = {item.file.path: item.image for item in items}
    images_by_name = {naming.normalize_name(item.file.name): item.image for item in items}

    def find_image(name: str, source: DatasetFile) -> LabelledImage | None:
        if file := inventory.find_image(name, source):
            return images_by_path.get(file.path)
        return images_by_name.get(naming.normalize_name(name))

    for file, split in _find_split_lists(inventory):
        for line in filter(None, file.read_lines()):
            if image := find_image(line, file):
                image.split = split
    for file in inventory.source_files:
        for row in _read_group_table(file):
            if image := find_image(unescape_csv_cell(row["filename"]), file):
                _apply_table_row(row, image, file)
    splits = {item.image.split for item in items}
    if None in splits and len(splits) > 1 and "train" not in splits:
        for item in items:
            item.image.split = item.image.split or "train"


def _assign_splits_from_paths(items: list[LocatedImage], inventory: Inventory) -> None:
    declared = _read_yaml_split_directories(inventory)
    splits = [
        naming.get_directory_split(item.file.directories)
        or next((split for parts, split in declared if _is_inside(item.file, parts)), None)
        or naming.get_directory_split(item.label_file.directories)
        for item in items
    ]
    if not any(splits):  # label files for many images, such as instances_train.json
        splits = [
            naming.parse_split(item.label_file.stem)
            if item.label_file.stem != item.file.stem
            else None
            for item in items
        ]
    if not any(splits):
        prefixes = [naming.get_prefix_split((*i.file.directories, i.file.stem)) for i in items]
        if all(prefixes) and "train" in prefixes:  # test_1.png alone is just a name
            splits = prefixes
    if len(set(splits)) > 1:  # a data set inside a directory named test is not a test split
        for item, split in zip(items, splits, strict=True):
            item.image.split = split


def _read_yaml_split_directories(inventory: Inventory) -> list[tuple[naming.PathParts, Split]]:
    """The directories that a ``data.yaml`` declares for each split."""
    return [
        (parts, split)
        for file in inventory.source_files
        if file.suffix in (".yaml", ".yml") and "train:" in file.head
        for name, value in read_yaml(file).items()
        if naming.is_generic_name(name) and (split := naming.parse_split(name))
        for directory in (value if isinstance(value, list) else [value])
        if isinstance(directory, str) and (parts := naming.split_path(directory))
    ]


def _is_inside(file: DatasetFile, directory: naming.PathParts) -> bool:
    return f"/{'/'.join(directory)}/" in f"/{'/'.join(file.directories)}/"


def _find_split_lists(inventory: Inventory) -> list[tuple[DatasetFile, Split]]:
    """Files such as ``ImageSets/Main/val.txt``. The others override VOC's ``trainval``."""
    split_lists: list[tuple[DatasetFile, Split]] = []
    text_files = [file for file in inventory.source_files if file.suffix == ".txt"]
    main_files = [
        file for file in text_files if naming.get_specific_parts(file.directories)[-2:] == ("main",)
    ]
    for file in main_files or text_files:
        if file.stem.lower() == "trainval":
            split_lists.insert(0, (file, "train"))
        elif split := naming.get_directory_split((file.stem,)):
            split_lists.append((file, split))
    return split_lists


def _assign_groups_from_directories(items: list[LocatedImage]) -> None:
    classes = {naming.normalize_name(shape.label) for item in items for shape in item.image.shapes}
    paths = [
        [
            name
            for name in item.file.directories
            if not (naming.is_generic_name(name) or naming.is_negative_name(name))
            and naming.normalize_name(name) not in classes
            and not (item.image.split and naming.get_prefix_split((name,)) == item.image.split)
        ]
        for item in items
    ]
    common_names = set.intersection(*map(set, paths))
    groups = ["/".join(name for name in path if name not in common_names) for path in paths]
    labels_by_group: dict[str, set[str]] = defaultdict(set)
    for item, group in zip(items, groups, strict=True):
        labels_by_group[group].update(shape.label for shape in item.image.shapes)
    # With one directory per class, holding out a directory would remove its class from training.
    label_counts = [len(labels) for labels in labels_by_group.values()]
    is_directory_per_class = 1 < len(classes) == sum(label_counts) and max(label_counts) == 1
    if len(labels_by_group) > 1 and not is_directory_per_class:
        for item, group in zip(items, groups, strict=True):
            item.image.group = group or None


def _read_group_table(file: DatasetFile) -> Iterator[dict[str, str]]:
    """The rows of ``file`` if it is a table of groups or splits."""
    if file.suffix in (".csv", ".tsv"):
        cells = {cell.strip(" \"'") for cell in re.split(r"[,;\t|\r\n]", file.head)}
        if cells & {*FILE_COLUMNS} and cells & {*_GROUP_COLUMNS, *_SPLIT_COLUMNS}:
            yield from read_sheet(file.path, required_columns=[FILE_COLUMNS])
    elif file.suffix == ".xlsx" and all(
        map(_GROUP_TABLE_WORD.match, naming.split_words(file.stem))
    ):
        yield from read_sheet(file.path, required_columns=[FILE_COLUMNS])


def _apply_table_row(row: dict[str, str], image: LabelledImage, table_file: DatasetFile) -> None:
    groups = (row.get(column) for column in _GROUP_COLUMNS)
    group = next(
        (name for name in groups if name and not naming.get_directory_split((name,))), None
    )
    image.group = unescape_csv_cell(group) if group else image.group
    if row.get("split") and not naming.get_directory_split((row["split"],)):
        problem = f"split must be train, validation or test, but got {row['split']!r}"
        raise FormatError(table_file.path, f"{row['filename']}: {problem}")
    splits = (naming.get_directory_split((row.get(column, ""),)) for column in _SPLIT_COLUMNS)
    image.split = next(filter(None, splits), image.split)


def check_split_leakage(images: list[LabelledImage]) -> list[str]:
    """Return a warning if a group has images in both the train and the test split."""
    training_groups = {image.group for image in images if image.split == "train" and image.group}
    leaked_groups = training_groups & {image.group for image in images if image.split == "test"}
    if not leaked_groups:
        return []
    return [
        f"Test scores will be optimistic: both the train and the test split have images of "
        f"{format_count(len(leaked_groups), 'group')}, such as {min(leaked_groups)}."
    ]
