"""Shared code of the box tables: one row per box, and one row without a box per negative image."""

import re
from collections.abc import Callable, Sequence

from undersight.core.result import Row
from undersight.io.labels import shapes
from undersight.io.labels.contract import ImageRecord, ParsedLabels, parse_size
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.types import DEFAULT_LABEL, Labels, Shape
from undersight.io.names import is_summary
from undersight.io.storage.serialization import unescape_csv_cell
from undersight.io.text import parse_decimal


def parse_box_rows(
    file: DatasetFile,
    rows: Sequence[dict[str, str]],
    columns: Sequence[str],
    to_corners: Callable[..., tuple[float, ...]],
    parsed: ParsedLabels,
) -> None:
    """Add one record per image to ``parsed``.

    ``columns`` names the image, width, height and class columns, then the four columns whose
    values ``to_corners`` converts to (x0, y0, x1, y1).
    """
    records: dict[str, ImageRecord] = {}
    _reject_thousands_points(file, [row.get(column, "") for row in rows for column in columns[4:]])
    for row in rows:
        name, width, height, label, *cells = (row.get(column, "") for column in columns)
        name = unescape_csv_cell(name)
        # Skip notes, a row of units, and totals below the table.
        has_numbers = re.search(r"\d", "".join(cells))
        if is_summary(name + label) or not (name or has_numbers):
            continue
        try:
            if not name:
                raise ValueError("the image name is empty")
            size = parse_size(height and parse_decimal(height), width and parse_decimal(width))
            record = records.setdefault(name, ImageRecord(file, name, [], size))
            if size and record.size != size:
                raise ValueError("an earlier row states a different size for this image")
            if any(cells):
                corners = to_corners(*map(parse_decimal, cells))
                label = unescape_csv_cell(label) or DEFAULT_LABEL
                record.shapes.append(shapes.make_box(label, corners))
        except ValueError as error:
            raise ValueError(f"in the row {', '.join(row.values()):.120}: {error}") from None
    parsed.records += records.values()


def _reject_thousands_points(file: DatasetFile, cells: list[str]) -> None:
    """In a semicolon-separated file, 1.300 can mean 1300."""
    dotted_cells = [cell for cell in cells if "." in cell]
    is_ambiguous = all(re.fullmatch(r"[1-9]\.\d{3}", cell) for cell in dotted_cells)
    if ";" in file.head and dotted_cells and is_ambiguous:
        raise ValueError(
            f"the point in {dotted_cells[0]} could mark thousands or decimals; remove it"
        )


def build_box_rows(
    labels: Labels, columns: Sequence[str], get_values: Callable[[Shape], Sequence[float]]
) -> list[Row]:
    """The inverse of `parse_box_rows`."""
    rows = []
    for image in labels.images:
        height, width = image.size or (None, None)
        boxes = [
            [shape.label, *map(shapes.round_coordinates, get_values(shape))]
            for shape in image.shapes
        ]
        for cells in boxes or [[None] * 5]:
            values = [image.path.as_posix(), width, height, *cells]
            rows.append(dict(zip(columns, values, strict=True)))
    return rows
