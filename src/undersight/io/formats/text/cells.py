"""Normalisation of the cells of a text export: quotes, padding, units and digit grouping."""

import re
from collections import Counter

import numpy as np

from undersight.io.recordings.units import parse_unit
from undersight.io.text import decode_text

# Stands for a comma inside a quoted cell of a comma-separated text.
QUOTED_COMMA = b"\x1f"

_MISSING_CELLS = {b"", b"na", b"n/a", b"#n/a", b"null", b"none", b"-", b"--", b"---"}
_MISSING_CELLS |= {b"#div/0!", b"#value!", b"#num!", b"#nv"}  # spreadsheet errors
_NUMBER = re.compile(rb"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_GROUPED_NUMBER = re.compile(rb"[-+]?\d{1,3}((?:[.,']|\xc2\xa0|\xe2\x80\xaf)\d{3})+([.,]\d*)?")
_RANGE_MARKERS = (b">", b"<", b"~", b"*")
_RANGE_MARKER = re.compile(rb"(?<![^\s,;|])[<>~*]=? ?(?=[-+]?\d)")
_UNIT_SUFFIX = re.compile(
    rb"\d ?((?:[\x80-\xff]{1,3}|deg ?)?[CFK]|\xe2\x84[\x83\x89]|\xc2?\xb0)(?![^\s,;|\"])"
)
_SAMPLE_BYTES = 2048
_SPACE = ord(" ")


def has_range_markers(text: bytes) -> bool:
    """Return whether a cell such as ``>150.0`` marks a pixel outside the measuring range."""
    return any(marker in text for marker in _RANGE_MARKERS)


def normalize_cells(text: bytes, separator: bytes, strip_markers: bool = True) -> bytes:
    """Remove carriage returns, quotes, padding and, with ``strip_markers``, range markers."""
    text = text.replace(b"\r", b"")
    if b'"' in text:
        parts = text.split(b'"')
        if separator == b",":
            parts[1::2] = [part.replace(b",", QUOTED_COMMA) for part in parts[1::2]]
        text = b"".join(parts)
    if b"\xe2" in text:
        text = text.replace("−".encode(), b"-")
    if strip_markers and has_range_markers(text):
        text = _RANGE_MARKER.sub(b"", text)
    if separator != b" ":
        return text.translate(None, b" ") if b" " in text else text
    codes = np.frombuffer(text, np.uint8)
    is_padding = codes == _SPACE
    is_padding[1:] &= codes[:-1] <= _SPACE
    return codes[~is_padding].tobytes() if is_padding.any() else text


def parse_cell(cell: bytes) -> float | None:
    """Return the number in a normalised cell, NaN if it is marked as missing, and else None."""
    cell = cell.replace(QUOTED_COMMA, b",")
    if _NUMBER.fullmatch(cell):
        return float(cell.replace(b",", b"."))
    return np.nan if cell.lower() in _MISSING_CELLS else None


def is_numeric_cell(cell: bytes) -> bool:
    """Return whether a normalised cell is a number, possibly grouped, or marked as missing."""
    if parse_cell(cell) is not None:
        return True
    return bool(_GROUPED_NUMBER.fullmatch(cell.replace(QUOTED_COMMA, b",")))


def find_unit_suffix(sample: bytes) -> tuple[re.Pattern[bytes], str | None] | None:
    """Return the pattern and the unit of a suffix such as ``°C`` that most cells have, or None."""
    suffixes = Counter(_UNIT_SUFFIX.findall(sample))
    if not suffixes:
        return None
    suffix, count = suffixes.most_common(1)[0]
    if count < 3 or 2 * count < len(re.findall(rb"\d+(?:[.,]\d+)?", sample)):
        return None
    pattern = re.compile(rb"(?<=\d) ?" + re.escape(suffix) + rb'(?![^\s,;|"])')
    return pattern, parse_unit(decode_text(suffix))


def join_decimal_commas(text: bytes) -> bytes:
    """Convert rows such as ``21,5,22,0``, where commas have both roles, to ``21.5,22.0``."""
    return re.sub(
        rb"(?m)^(?:[-+]?\d+,\d+,){1,}(?:[-+]?\d+,\d+,?)?\r?$",
        lambda row: re.sub(rb"(\d),(\d+,?)", rb"\1.\2", row[0]),
        text,
    )


def _get_comma(separator: bytes) -> bytes:
    return QUOTED_COMMA if separator == b"," else b","


def remove_grouping_commas(text: bytes, separator: bytes) -> bytes:
    """Remove all commas inside the cells of a normalised text."""
    return text.replace(_get_comma(separator), b"")


def remove_evident_grouping(text: bytes, separator: bytes) -> bytes:
    """Remove the thousands separators of numbers such as ``1,021.5`` and ``1.021,5``."""
    comma = _get_comma(separator)
    text = re.sub(rb"(?<=\d)(?:'|\xc2\xa0|\xe2\x80\xaf)(?=\d{3}(?!\d))", b"", text)
    for group, decimal in ((comma, b"."), (b".", comma)):
        group_pattern = re.escape(group)
        evidence = rb"\d%s\d{3}[%s%s]\d" % (group_pattern, group_pattern, re.escape(decimal))
        if re.search(evidence, text) and _is_always_grouping(text, group):
            return text.replace(group, b"")
    return text


def _is_always_grouping(text: bytes, mark: bytes) -> bool:
    """Return whether each ``mark`` could be a thousands separator."""
    escaped = re.escape(mark)
    counterexample = rb"%s(?:(?!\d{3}(?![\deE]))|(?<=\d{4}.)|(?<!\d.)|(?<=(?<!\d)0.))" % escaped
    return re.search(counterexample, text) is None


def find_ambiguous_mark(
    text: bytes, separator: bytes, values: np.ndarray
) -> tuple[bytes, bool] | None:
    """Check whether a mark that ``values`` took as a decimal mark could group thousands.

    Returns
    -------
    None if it cannot. Otherwise the mark, and whether bare integers beside it indicate thousands,
    as ``912`` does beside ``8,500``.
    """
    comma = _get_comma(separator)
    mark = comma if comma in text else b"."
    position = text.find(mark)
    if position < 0 or (mark == b"." and separator == b","):
        return None
    window = text[max(position - 4, 0) : position + _SAMPLE_BYTES // 8]
    if not _is_always_grouping(window[: max(window.rfind(separator), 8)], mark):
        return None
    if not np.fmax.reduce(values, axis=None) >= 100:
        return mark, False
    large, small = values[values >= 100], values[(values < 100) & (values != np.round(values))]
    if not small.size or (large != np.round(large)).any():
        return mark, False
    if not _is_always_grouping(text, mark):
        return None
    has_bare_integer = re.search(rb"(?<![\d.%s])\d{3}(?![\d.%s])" % (comma, comma), text)
    # The thousands reading must bring the two kinds of cell closer together.
    ratio = float(np.median(large) / np.median(abs(small)))
    return mark, bool(has_bare_integer) and ratio > 1000 / ratio
