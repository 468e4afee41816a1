"""Mask images: 0 for the background, and a grey level, palette index or colour per class."""

import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from undersight.core.errors import InputError
from undersight.io.labels import naming
from undersight.io.labels.classes import ClassTable, find_class_table
from undersight.io.labels.contract import EncodedFiles, ImageRecord, ParsedLabels, make_label_path
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.formats.mask_values import (
    BLACK,
    PALETTE_SUFFIXES,
    read_colour_indices,
    read_mask_values,
    split_objects,
)
from undersight.io.labels.inventory import Inventory
from undersight.io.labels.reserved_labels import is_ignore_label, is_reserved_label
from undersight.io.labels.types import DEFAULT_LABEL, Labels
from undersight.io.masks import read_mask

FILE_NAME, HAS_OUTLINES = None, True

MASK_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".jpg", ".jpeg", ".npy")
_BACKGROUND_CLASS = re.compile(r"_*(background|bg|sound|none|unlabell?ed)_*", re.IGNORECASE)
_PENDING_PREFIX = "value "  # marks a label that `resolve_classes` must still decide
_WHITE = 255  # the foreground of a binary mask, or Pascal VOC's value for pixels to ignore
_MAX_CLASS_INDEX = 32  # masks with no larger value but 255 store class indices, not grey levels
_MAX_FOREGROUND_FRACTION = 0.8  # above this the masks are probably inverted
_CLASS_DIRECTORY, _INSTANCE_DIRECTORY = "SegmentationClass", "SegmentationObject"  # Pascal VOC's
_PALETTE = bytes(
    round(level * 255)
    for index in range(256)
    for level in (index * 0.9 % 1, index * 0.62 % 1, index * 0.27 % 1)
)


@dataclass(eq=False)
class _MaskRecord(ImageRecord):
    """``class_suffix`` is the "crack" of ``a_crack.png``."""

    class_suffix: str = ""


def is_label_file(file: DatasetFile, inventory: Inventory) -> bool:
    return (
        file.suffix in MASK_SUFFIXES
        and inventory.is_mask(file)
        and not any(map(naming.is_visualization_name, file.directories[-1:]))
        and not _find_counterpart(file, _INSTANCE_DIRECTORY, _CLASS_DIRECTORY, inventory)
        and inventory.find_mask_image(file) is not None
    )


def find_unmarked_masks(inventory: Inventory) -> list[DatasetFile]:
    """Return masks such as ``a.png`` or ``a_crack.png`` next to ``a.jpg``.

    These names are too weak a sign to be used unless the data set has no other labels.
    """
    files = [file for file in inventory.candidates if naming.get_base_name(file.stem)]
    same_name_masks = [
        file
        for file in files
        if file.suffix == ".png"
        and (image := inventory.find_mask_image(file))
        and image.suffix != ".png"
    ]
    return same_name_masks or [
        file
        for file in files
        if file.suffix in MASK_SUFFIXES
        and _split_class_suffix(file, inventory)
        and (inventory.is_mask(file) or _has_mask_content(file))
    ]


def _has_mask_content(file: DatasetFile) -> bool:
    if file.suffix not in PALETTE_SUFFIXES:
        return False
    try:
        return len(read_mask_values(file)[1]) <= _MAX_CLASS_INDEX
    except (ValueError, InputError):
        return False


def _split_class_suffix(file: DatasetFile, inventory: Inventory) -> tuple[DatasetFile, str] | None:
    """For ``a_crack.png`` or ``a_crack_mask.png``, the image ``a.jpg`` and "crack"."""
    tokens = re.split(r"[-_. ]+", file.stem)
    for index in reversed(range(1, len(tokens))):
        stem = "_".join(tokens[:index])
        suffix = "_".join(filter(naming.get_base_name, tokens[index:]))
        if not suffix[:1].isalpha() or not naming.get_base_name(stem):
            continue
        image = inventory.find_image_by_base_name(stem, file)
        if image and not naming.is_visualization_name(suffix):
            return image, suffix
    return None


def _find_counterpart(
    file: DatasetFile, old_name: str, new_name: str, inventory: Inventory
) -> DatasetFile | None:
    """The file of the same name, with ``old_name`` in its directories replaced by ``new_name``."""
    directories = tuple(name.replace(old_name, new_name) for name in file.directories)
    if directories == file.directories:
        return None
    return inventory.files_by_directory[directories].get(naming.normalize_name(file.name))


def parse_file(file: DatasetFile, inventory: Inventory, parsed: ParsedLabels) -> None:
    image, class_suffix = inventory.find_mask_image(file), ""
    if image is None and (match := _split_class_suffix(file, inventory)):
        image, class_suffix = match
    table = find_class_table(file, inventory)
    if not parsed.records:
        parsed.classes += _map_values_to_classes(table).values()
    mask, labels = _read_labelled_values(
        file, table, _get_class_directory(file, image), class_suffix
    )

    instances = None
    if instance_file := _find_counterpart(file, _CLASS_DIRECTORY, _INSTANCE_DIRECTORY, inventory):
        instances = read_mask(instance_file.path)
        if instances.shape != mask.shape:
            raise ValueError(f"its size differs from that of {instance_file.path}")
    objects = [
        shape
        for value, label in labels.items()
        if not is_reserved_label(label)
        for shape in split_objects(label, mask == value, instances)
    ]
    size = (mask.shape[0], mask.shape[1])
    parsed.records.append(
        _MaskRecord(file, file.name, objects, size, image_file=image, class_suffix=class_suffix)
    )


def _get_class_directory(file: DatasetFile, image: DatasetFile | None) -> str:
    """The "void" of ``masks/void/a.png``: the innermost name that the image's path lacks."""
    if image is None:
        return ""
    image_parts = naming.get_specific_parts((*image.directories, image.name))
    names = [
        name
        for name in file.directories
        if not naming.is_generic_name(name)
        and naming.normalize_name(name) not in image_parts
        and not naming.get_prefix_split((name,))
    ]
    return names[-1] if names else ""


def _read_labelled_values(
    file: DatasetFile, table: ClassTable, class_directory: str, class_suffix: str
) -> tuple[np.ndarray, dict[int, str]]:
    """The mask, and the label of each value that is not background."""
    classes = _map_values_to_classes(table)
    if table.colour_indices and file.suffix in PALETTE_SUFFIXES:
        colour_indices = dict(table.colour_indices)
        if not any(map(_BACKGROUND_CLASS.fullmatch, table.names.values())):
            colour_indices.pop(BLACK, None)  # black is then the background, whatever its name
        if decoded := read_colour_indices(file, colour_indices):
            mask, indices = decoded
            names = {value: table.names[index] for value, index in indices.items()}
            return mask, {value: name for value, name in names.items() if name in classes.values()}
    mask, value_names = read_mask_values(file)
    labels = {}
    for value, name in value_names.items():
        is_unlisted_white = value == _WHITE and value not in classes
        if class_suffix in classes.values() or class_directory in classes.values():
            labels[value] = class_suffix if class_suffix in classes.values() else class_directory
        elif len(classes) == 1 and not (is_unlisted_white and len(value_names) > 1):
            labels[value] = next(iter(classes.values()))
        elif classes and name.isdecimal():
            if value in classes:
                labels[value] = classes[value]
            elif not is_unlisted_white:
                raise ValueError(f"the value {value} has no name among the {len(classes)} classes")
        else:
            labels[value] = class_directory or _PENDING_PREFIX + name
    return mask, labels


def _map_values_to_classes(table: ClassTable) -> dict[int, str]:
    """Class names by mask value. The background has the value 0, whether it is listed or not."""
    names = table.names
    if is_ignore_label(names.get(0, "")):  # LabelMe lists the value -1 first
        names = {index - 1: name for index, name in names.items() if index}
    is_black_first = table.colour_indices.get(BLACK) == 0
    if 0 in names and not (is_black_first or _BACKGROUND_CLASS.fullmatch(names[0])):
        names = {index + 1: name for index, name in names.items()}
    return {value: name for value, name in names.items() if value}


def resolve_classes(parsed: ParsedLabels) -> None:
    """Name the values of masks without a class list, which needs all masks of the data set."""
    value_counts = [
        Counter(
            shape.label.removeprefix(_PENDING_PREFIX)
            for shape in record.shapes
            if shape.label.startswith(_PENDING_PREFIX)
        )
        for record in parsed.records
    ]
    is_white_ignored = _is_white_ignored(value_counts)
    if is_white_ignored:
        parsed.warnings.append("The mask value 255 was ignored, by Pascal VOC's convention.")
        for counts in value_counts:
            del counts[str(_WHITE)]
    values = set().union(*value_counts)
    is_single_valued = all(len(counts) <= 1 for counts in value_counts)
    suffixes = [r.class_suffix if isinstance(r, _MaskRecord) else "" for r in parsed.records]
    has_class_suffixes = is_single_valued and all(suffixes) and not parsed.classes
    is_binary = len(values) <= 1 or (values <= {"1", "255", "#ffffff"} and is_single_valued)
    is_instance_ids = all(
        set(counts) == set(map(str, range(1, len(counts) + 1))) and counts.total() == len(counts)
        for counts in value_counts
    )
    if has_class_suffixes:
        parsed.classes += sorted(set(suffixes))
    elif not is_binary:
        meaning = "instance ids of one class" if is_instance_ids else "classes"
        parsed.warnings.append(
            f"The masks' {len(values)} values were read as {meaning}. A classes.txt with one name "
            "per line names the values from 1; with a single line, all are one class."
        )

    def resolve_label(label: str, suffix: str) -> str:
        if not label.startswith(_PENDING_PREFIX):
            return label
        if has_class_suffixes:
            return suffix
        if is_binary or is_instance_ids:
            return DEFAULT_LABEL
        return label.replace(_PENDING_PREFIX, "class ")

    for record, suffix in zip(parsed.records, suffixes, strict=True):
        record.shapes = [
            replace(shape, label=resolve_label(shape.label, suffix))
            for shape in record.shapes
            if not (is_white_ignored and shape.label == f"{_PENDING_PREFIX}{_WHITE}")
        ]
    if np.median(list(map(_measure_foreground, parsed.records))) > _MAX_FOREGROUND_FRACTION:
        parsed.warnings.append("The masks cover most of their images. The background must be 0.")


def _is_white_ignored(value_counts: list[Counter[str]]) -> bool:
    """Whether 255 occurs in the same mask as small class indices."""
    other_values = set().union(*value_counts) - {str(_WHITE)}
    return any(str(_WHITE) in counts and len(counts) > 1 for counts in value_counts) and all(
        value.isdecimal() and int(value) <= _MAX_CLASS_INDEX for value in other_values
    )


def _measure_foreground(record: ImageRecord) -> float:
    area = sum(shape.patch.sum() for shape in record.shapes if shape.patch is not None)
    return float(area / np.prod(record.size or 1))


def encode_labels(labels: Labels) -> EncodedFiles:
    from PIL import Image

    if len(labels.classes) >= _WHITE:
        raise InputError(f"masks store up to {_WHITE - 1} classes, but got {len(labels.classes)}")
    for image in labels.images:
        if image.size is None:
            raise InputError(f"{image.path.name}: a mask needs the image's size, which is unknown")
        mask = np.zeros(image.size, np.uint8)
        crops = [(shape.label, *shape.crop(image.size)) for shape in image.shapes]
        for label, window, pixels in sorted(crops, key=lambda crop: -crop[2].sum()):
            mask[window][pixels] = labels.classes.index(label) + 1  # small objects end up on top
        mask_image, buffer = Image.fromarray(mask), io.BytesIO()
        mask_image.putpalette(_PALETTE)
        mask_image.save(buffer, "PNG")
        yield make_label_path(image.path, "masks", ".png", "_mask"), buffer.getvalue()
    names = [" ".join(name.splitlines()) for name in ("background", *labels.classes)]
    yield PurePosixPath("classes.txt"), "".join(f"{name}\n" for name in names).encode()
