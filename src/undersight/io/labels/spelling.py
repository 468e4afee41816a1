"""Merge class and group names that differ only in spelling."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from undersight.io.labels.types import LabelledImage
from undersight.io.names import format_names


def merge_spellings(images: list[LabelledImage], declared_classes: list[str]) -> list[str]:
    """Give each class and group one spelling, and return warnings. Declared classes are kept."""
    labels = (shape.label for image in images for shape in image.shapes)
    classes = _map_spellings(labels, declared_classes)
    groups = _map_spellings((image.group for image in images if image.group), [])
    for image in images:
        image.group = groups.get(image.group or "", image.group)
        image.shapes = [
            replace(shape, label=classes[shape.label]) if shape.label in classes else shape
            for shape in image.shapes
        ]
    return [
        f"Merged spellings of the same {kind}: "
        f"{format_names(f'{variant!r} is {name!r}' for variant, name in mapping.items())}."
        for kind, mapping in (("class", classes), ("group", groups))
        if mapping
    ]


def _map_spellings(names: Iterable[str], declared_names: list[str]) -> dict[str, str]:
    """Map each variant to the declared spelling, or else to the most frequent one."""
    variants = [name for name, _ in Counter(names).most_common() if name not in declared_names]
    canonical = {_normalize_spelling(name): name for name in reversed([*declared_names, *variants])}
    mapping = {name: canonical[_normalize_spelling(name)] for name in variants}
    return {variant: name for variant, name in mapping.items() if variant != name}


def _normalize_spelling(name: str) -> str:
    """
    >>> _normalize_spelling("Air  Void."), _normalize_spelling("air_void")
    ('air void', 'air void')
    """
    words = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split()
    return " ".join(words).rstrip(".\0")
