"""Sorting, grouping and classification of file and variable names."""

import re
from collections.abc import Iterable

_MASK = re.compile(r"mask|label|annotat|truth|segmentation|(?<![a-z])(gt|roi)(?![a-z])")
_SUMMARY = re.compile(r"(grand ?)?total|sum(me)?|mean|average|median|m(in|ax)(imum)?|st(d|d?dev)")


def make_natural_sort_key(name: str) -> list[str | int]:
    """Return a key that sorts numbers by value and ignores letter case.

    >>> sorted(["frame10", "Frame2"], key=make_natural_sort_key)
    ['Frame2', 'frame10']
    """
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def make_name_pattern(name: str) -> str:
    """Replace each number by ``*``. The members of a numbered series share the result."""
    return re.sub(r"\d+", "*", name)


def is_mask_name(name: str) -> bool:
    """Return whether ``name`` denotes a mask or an annotation, and not measured data."""
    return bool(_MASK.search(name.lower()))


def is_summary(label: str) -> bool:
    """Return whether a table row with this ``label`` aggregates the rows above it."""
    return bool(_SUMMARY.fullmatch(label.lower().strip(" :.")))


def format_names(names: Iterable[str], max_count: int = 6) -> str:
    """Join up to ``max_count`` names for a message, followed by the number of omitted ones."""
    names = list(names)
    suffix = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + suffix
