"""The protocol that every label format implements, and helpers for implementing it."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Protocol

from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.inventory import Inventory
from undersight.io.labels.types import DEFAULT_LABEL, Labels, Shape, Size

EncodedFiles = Iterable[tuple[PurePosixPath, bytes]]


@dataclass(eq=False)
class ImageRecord:
    """The labels of one image, as one file states them.

    Attributes
    ----------
    file : the label file.
    image_name : the image path in that file. It is matched against the inventory, never opened.
    size : the stated (rows, columns), if any.
    is_normalized : coordinates are fractions of the image's width and height.
    read_embedded_image : returns the image that the label file contains, if it has one.
    image_file : the image, if the format has already located it.
    """

    file: DatasetFile
    image_name: str
    shapes: list[Shape]
    size: Size | None = None
    is_normalized: bool = False
    read_embedded_image: Callable[[], bytes] | None = None
    image_file: DatasetFile | None = None


@dataclass
class ParsedLabels:
    """Accumulates the content of one format's files. ``classes`` are the declared classes."""

    records: list[ImageRecord] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Format(Protocol):
    """A module in ``formats/``.

    Attributes
    ----------
    FILE_NAME : the one file that holds all labels, or None if each image has its own file.
    HAS_OUTLINES : whether the format stores more than boxes.
    """

    FILE_NAME: str | None
    HAS_OUTLINES: bool

    def is_label_file(self, file: DatasetFile, inventory: Inventory) -> bool:
        """Return whether ``file`` has this format."""

    def parse_file(self, file: DatasetFile, inventory: Inventory, parsed: ParsedLabels) -> None:
        """Add the file's records to ``parsed``. ValueError and the like become FormatError."""

    def encode_labels(self, labels: Labels) -> EncodedFiles:
        """Return each file's path and content. Image paths are relative to the output."""


def parse_size(height: str | float | None, width: str | float | None) -> Size | None:
    """Return (rows, columns), or None if a tool omitted the size or wrote 0."""
    size = round(float(height or 0)), round(float(width or 0))
    return size if min(size) > 0 else None


def parse_class_name(value: object, default: str = DEFAULT_LABEL) -> str:
    """Return ``value`` as stripped text, or ``default`` if it is None or blank."""
    return ("" if value is None else str(value).strip()) or default


def encode_json(record: object) -> bytes:
    """Encode ``record`` as ASCII JSON."""
    return json.dumps(record, allow_nan=False).encode("ascii")


def make_label_path(
    image_path: Path, directory_name: str, suffix: str, stem_suffix: str = ""
) -> PurePosixPath:
    """Replace ``images`` in the path by ``directory_name``, or else append ``stem_suffix``.

    >>> str(make_label_path(Path("images/train/a.jpg"), "masks", ".png", "_mask"))
    'masks/train/a.png'
    >>> str(make_label_path(Path("a.jpg"), "masks", ".png", "_mask"))
    'a_mask.png'
    """
    parts = list(image_path.parent.parts)
    if "images" not in parts:
        return PurePosixPath(*parts, image_path.stem + stem_suffix + suffix)
    parts[len(parts) - 1 - parts[::-1].index("images")] = directory_name
    return PurePosixPath(*parts, image_path.stem + suffix)
