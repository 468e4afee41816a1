"""Format a result's fields as text, for the reports, the workbench and the terminal."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from undersight.core.result import Finding, Result, Row
from undersight.io.storage.results import build_finding_row
from undersight.io.storage.serialization import list_columns, to_json_value
from undersight.review.measurement import get_uniform_scale

UNKNOWN = "–"
MAX_UNWRAPPED_CHARACTERS = 24

_POSITIONAL_RANGE = (1e-5, 1e12)  # magnitudes that are written without an exponent
_ALIGNED_RANGE = (0.1, 1e6)  # column maxima for which all cells share their decimal places
_MAX_LIST_ITEMS = 8
_PAGE_WIDTH_CHARACTERS = 116
_CELL_PADDING_CHARACTERS = 2
_BOLD_WIDTH_RATIO = 1.1
_UNITS = {
    "mm2": "mm²",
    "mm": "mm",
    "px": "px",
    "s": "s",
    "ms": "ms",
    "hz": "Hz",
    "db": "dB",
    "c": "°C",
    "k": "K",
    "deg": "°",
    "percent": "%",
}
_SYMBOLS = {"a50": "a50", "a90": "a90", "a90_95": "a90/95"}
_HEADINGS = {
    "signal_response_a90_95": "Signal-response a90/95",
    "id": "No.",
    "label": "Type",
    "kind": "Type",
    "score": "Confidence",
    "snr": "SNR",
    "iou": "IoU",
    "chances": "Probabilities of P, T, U",
    "pixel_f": "Pixel F",
    "fps": "Frame rate (Hz)",
    "pixel_size": "Pixel size (mm)",
    "thickness": "Nominal thickness (mm)",
    "thickness_mm": "Nominal thickness (mm)",
    "diffusivity": "Diffusivity (mm²/s)",
    "roi": "ROI",
    "roi_file": "ROI file",
    "roi_is_mask": "ROI is a mask",
    "dtype": "Data type",
    "box": "Bounding box (px)",
    "x_mm": "x (mm)",
    "y_mm": "y (mm)",
    "depth_interval_mm": "90% interval (mm)",
    "greatest_depth_mm": "Thermal diffusion length (mm)",
    "min_diameter_mm": "Smallest diameter detected (mm)",
    "min_diameter_px": "Smallest diameter detected (px)",
    "disposition_rule": "Rule",
    "part_id": "Part",
    "heating": "Excitation",
    "reflected_temperature": "Reflected temperature (°C)",
    "air_temperature": "Air temperature (°C)",
    "distance": "Distance (m)",
    "humidity": "Humidity (%)",
    "model_sha256": "Model SHA-256",
}
# The leading columns of a table of findings. The job's other details follow in their own order.
_PRINCIPAL_COLUMNS = (
    *("id", "label", "score", "x_mm", "y_mm", "length_mm", "length_px"),
    *("max_width_mm", "max_width_px", "area_mm2", "area_px", "depth_mm", "depth_interval_mm"),
    *("snr", "box", "disposition", "width_mm"),
)


@dataclass
class Table:
    """Cells as text. ``numeric`` is true for each column that is right-aligned."""

    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]

    def select_columns(self, indices: Sequence[int]) -> "Table":
        """The table with only these columns."""
        return Table(
            [self.headings[index] for index in indices],
            [self.numeric[index] for index in indices],
            [[row[index] for index in indices] for row in self.rows],
        )


def format_headline(result: Result) -> str:
    """The job's headline, or else its verdict."""
    return result.headline or result.verdict


def is_map_comparison(result: Result) -> bool:
    """Whether the result assesses nothing and consists of maps. Its findings were an input."""
    has_only_maps = result.status is None and bool(result.maps) and result.photo is None
    return has_only_maps and (not result.findings or "best_maps" in result.details)


def format_heading(key: str) -> str:
    """A field's name with its unit.

    >>> [format_heading(key) for key in ("characteristic_time_s", "area_mm2", "PCT")]
    ['Characteristic time (s)', 'Area (mm²)', 'PCT']
    """
    if key in _HEADINGS:
        return _HEADINGS[key]
    stem, _, suffix = key.rpartition("_")
    if stem in _SYMBOLS and suffix in _UNITS:
        return f"{_SYMBOLS[stem]} ({_UNITS[suffix]})"
    name = f"{stem} ({_UNITS[suffix]})" if stem and suffix in _UNITS else key
    return _SYMBOLS.get(key) or name[:1].upper() + name[1:].replace("_", " ")


def format_value(value: object, digits: int = 3) -> str:
    """A value as text. A number keeps ``digits`` significant digits and its whole integer part.

    >>> [format_value(value) for value in (0.41666667, 1512.3, 2e-5, None, True, [1, 2.0])]
    ['0.417', '1512', '0.00002', '–', 'yes', '1, 2']
    """
    value = to_json_value(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        if not _POSITIONAL_RANGE[0] <= abs(value) < _POSITIONAL_RANGE[1]:
            return f"{value + 0:.{digits}g}"
        precision = max(digits, len(f"{abs(value):.0f}"))
        return np.format_float_positional(value, precision, fractional=False, trim="-")
    if isinstance(value, dict):
        pairs = (f"{key}: {format_value(item, digits)}" for key, item in value.items())
        return "; ".join(pairs) or UNKNOWN
    if isinstance(value, list):
        return ", ".join(format_value(item, digits) for item in value) or UNKNOWN
    return UNKNOWN if value is None else str(value)


def format_fields(values: Mapping[str, object], digits: int = 3) -> list[tuple[str, str]]:
    """(heading, value) for each field."""
    return [(format_heading(str(key)), format_value(item, digits)) for key, item in values.items()]


def build_table(rows: Sequence[Mapping[str, object]]) -> Table:
    """Rows as text, under headings with units."""
    values = {key: [to_json_value(row.get(key)) for row in rows] for key in list_columns(rows)}
    columns = [_format_column(column) for column in values.values()]
    return Table(
        [format_heading(str(key)) for key in values],
        [any(type(value) in (int, float) for value in column) for column in values.values()],
        [list(row) for row in zip(*columns, strict=True)],
    )


def _format_column(values: list[object]) -> list[str]:
    """Numbers share their decimal places, so that the decimal points are aligned."""
    largest = max((abs(value) for value in values if isinstance(value, float)), default=0)
    if not _ALIGNED_RANGE[0] <= largest < _ALIGNED_RANGE[1]:
        return [format_value(value) for value in values]
    decimals = {1: 2, 2: 1, 3: 1}.get(len(str(int(largest))), 0)
    return [
        f"{round(value, decimals) + 0:.{decimals}f}"
        if isinstance(value, float)
        else format_value(value)
        for value in values
    ]


def estimate_column_widths(table: Table) -> list[int]:
    """Widths in characters. Columns of long text wrap, and share the rest of the page's width."""
    widths = _list_min_widths(table)
    wrapped = [
        index
        for index in range(len(widths))
        if any(len(row[index]) > MAX_UNWRAPPED_CHARACTERS for row in table.rows)
    ]
    spare_width = max(_PAGE_WIDTH_CHARACTERS - sum(widths), 0)
    for index in wrapped:
        widths[index] += spare_width // len(wrapped)
    return widths


def _list_min_widths(table: Table) -> list[int]:
    return [
        _CELL_PADDING_CHARACTERS
        + max(
            *(math.ceil(len(word) * _BOLD_WIDTH_RATIO) for word in (*heading.split(), "", "")),
            *(min(len(cell), MAX_UNWRAPPED_CHARACTERS) for cell in cells),
        )
        for heading, *cells in zip(table.headings, *table.rows, strict=True)
    ]


def split_table(table: Table) -> list[Table]:
    """Split a table into parts that fit the page's width. Each part repeats the first column."""
    widths = _list_min_widths(table)
    parts = [[0]]
    for index in range(1, len(widths)):
        if sum(widths[column] for column in (*parts[-1], index)) > _PAGE_WIDTH_CHARACTERS:
            parts.append([0])
        parts[-1].append(index)
    return [table.select_columns(part) for part in parts] if widths else []


def drop_redundant_columns(rows: Sequence[Row]) -> list[Row]:
    """The rows without empty columns, and without a column in px that is also there in mm."""
    keys = [key for key in list_columns(rows) if any(row.get(key) is not None for row in rows)]
    metric_stems = {key.rpartition("_")[0] for key in keys if key.endswith(("_mm", "_mm2"))}
    keys = [key for key in keys if not (key.endswith("_px") and key[:-3] in metric_stems)]
    return [{key: row.get(key) for key in keys} for row in rows]


def build_findings_table(
    result: Result, max_rows: int, exclude: Sequence[str] = ("disposition_rule",)
) -> Table:
    """The first ``max_rows`` findings, in mm where the scale is known."""
    rows = [
        format_finding_cells(item, get_uniform_scale(result)) for item in result.findings[:max_rows]
    ]
    keys = [key for key in list_columns(rows, _PRINCIPAL_COLUMNS) if key not in exclude]
    return build_table(
        drop_redundant_columns([{key: row.get(key) for key in keys} for row in rows])
    )


def format_finding_cells(finding: Finding, pixel_size: float | None = None) -> Row:
    """A finding's scalar fields. With a scale, its centre in mm replaces its bounding box."""
    row = build_finding_row(finding)
    x0, y0, x1, y1 = (row.pop(corner) for corner in ("x0", "y0", "x1", "y1"))
    if pixel_size:
        row |= {"x_mm": (x0 + x1) / 2 * pixel_size, "y_mm": (y0 + y1) / 2 * pixel_size}
    else:
        row["box"] = [x0, y0, x1, y1]
    low, high = to_json_value([row.pop("depth_low_mm", None), row.pop("depth_high_mm", None)])
    row["depth_interval_mm"] = None if None in (low, high) else f"{low:.2f}–{high:.2f}"
    if row.pop("width_is_upper_bound", False):
        widths = [key for key in row if key.endswith(("width_mm", "width_px")) and row[key]]
        row |= {key: f"< {format_value(row[key], 2)}" for key in widths}
    keys = [key for key in list_columns([row], _PRINCIPAL_COLUMNS) if key in row]
    return {key: value for key in keys if is_cell_value(value := to_json_value(row[key]))}


def is_cell_value(value: object) -> bool:
    """Whether a value is short enough to show. Long and nested lists are for programs."""
    items = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(items, list):
        return True
    is_flat = not any(isinstance(item, list | dict) for item in items)
    return is_flat and 0 < len(items) <= _MAX_LIST_ITEMS
