"""Parsing of pixel rows, with the resolution of ambiguous commas and line-level errors."""

from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError
from undersight.io.formats.text import cells
from undersight.io.formats.text.lines import LineIndex, decode_line
from undersight.io.formats.text.numbers import parse_matrix

MAX_BATCH_CELLS = 2**21  # parsed at a time, which bounds the memory

_SATURATION_WARNING = (
    "Some cells, such as >150.0, are marked as saturated or outside the measuring range; "
    "they were read as the stated limit."
)
_THOUSANDS_WARNING = (
    "Commas as in 8,500 were read as thousands separators, because the other cells are integers "
    "of similar size. --commas decimal overrides this."
)


class RowParser:
    """Parses the rows of one text.

    Attributes
    ----------
    cell_count : the cells per row, including those that trailing separators make.
    filled_count : the cells per row up to the last non-empty one.
    """

    def __init__(
        self,
        path: Path,
        lines: LineIndex,
        rows: np.ndarray,
        comma_role: str | None,
        unit: str | None,
        warnings: list[str],
    ) -> None:
        self.path, self.lines, self.warnings = path, lines, warnings
        self._comma_role, self._unit = comma_role, unit
        separator = lines.separator
        samples = [
            cells.normalize_cells(lines[rows[index]], separator)
            for index in (0, (len(rows) - 1) // 2, -1)
        ]
        self.cell_count = sorted(row.count(separator) + 1 for row in samples)[1]
        filled_count = max(row.rstrip(separator).count(separator) + 1 for row in samples)
        self.filled_count = min(filled_count, self.cell_count)

    def is_truncated(self, row: int) -> bool:
        """Return whether a row has too few cells."""
        row_cells = self.lines.get_cells(row)
        if self.lines.ends[row] == len(self.lines.codes) and not row_cells[-1]:
            row_cells.pop()  # the file ends directly after a separator
        return len(row_cells) < self.filled_count

    def parse_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return float32 (rows, ``cell_count``). Raise `FormatError`, naming an invalid line."""
        values = np.empty((len(rows), self.cell_count), np.float32)
        batch_length = max(1, MAX_BATCH_CELLS // self.cell_count)
        for start in range(0, len(rows), batch_length):
            batch = rows[start : start + batch_length]
            text = self.lines.join_rows(batch)
            if has_markers := cells.has_range_markers(text):
                self._add_warning(_SATURATION_WARNING)
            text = self._normalize_text(text, strip_markers=has_markers)
            parsed = self._parse_text(text, batch)
            if self._is_grouped(text, parsed):
                self._add_warning(_THOUSANDS_WARNING)
                text = cells.remove_grouping_commas(text, self.lines.separator)
                parsed = self._parse_text(text, batch)
            values[start : start + batch_length] = parsed
        return values

    def parse_plain_text(self, text: bytes, row_count: int) -> np.ndarray | None:
        """Parse another file's rows. Return None if they need any special treatment."""
        text = self._normalize_text(text, strip_markers=False)
        if text.endswith(b"\n\n") or not text.endswith(b"\n"):
            text = text.rstrip(b"\n") + b"\n"
        values = parse_matrix(text, self.lines.separator, (row_count, self.cell_count))
        try:
            return None if values is None or self._is_grouped(text, values) else values
        except FormatError:
            return None

    def _add_warning(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def _normalize_text(self, text: bytes, strip_markers: bool) -> bytes:
        text = cells.normalize_cells(text, self.lines.separator, strip_markers)
        if self._comma_role == "thousands":
            return cells.remove_grouping_commas(text, self.lines.separator)
        return text

    def _is_grouped(self, text: bytes, values: np.ndarray) -> bool:
        """Return whether the commas that were read as decimal marks group thousands."""
        if self._comma_role is not None:
            return False
        mark, has_evidence = cells.find_ambiguous_mark(text, self.lines.separator, values) or (
            b"",
            False,
        )
        if not mark or (self._unit is not None and self._unit != "counts" and not has_evidence):
            return False
        position = text.index(mark)
        example = text[max(position - 1, 0) : position + 4].replace(cells.QUOTED_COMMA, b",")
        if mark == b".":
            if not has_evidence:
                return False
            raise FormatError(
                self.path,
                f"ambiguous points in {decode_line(example)!r}: they could mark decimals or "
                "thousands; save it without thousands separators, or give --commas separator "
                "if they are decimal points",
            )
        if has_evidence or self._unit == "counts":
            return True
        # Semicolons imply decimal commas. Quotes occur with both conventions.
        if mark == cells.QUOTED_COMMA and b"." not in text:
            raise FormatError(
                self.path,
                f"ambiguous commas in {decode_line(example)!r}: they could mark decimals or "
                "thousands; give --commas decimal or --commas thousands",
            )
        if self.lines.separator != b";":
            self._add_warning(
                "Every comma is followed by three digits, and was read as a decimal comma. "
                "If the commas group thousands, give --commas thousands."
            )
        return False

    def _parse_text(self, text: bytes, rows: np.ndarray) -> np.ndarray:
        separator, shape = self.lines.separator, (len(rows), self.cell_count)
        values = parse_matrix(text, separator, shape)
        if values is None:
            text = cells.remove_evident_grouping(text, separator)
            values = parse_matrix(text, separator, shape)
        return self._parse_by_cell(text, rows) if values is None else values

    def _parse_by_cell(self, text: bytes, rows: np.ndarray) -> np.ndarray:
        """Slow, but accepts uneven trailing separators and missing-value markers."""
        values = np.full((len(rows), self.cell_count), np.nan, np.float32)
        for out, row, line in zip(values, rows.tolist(), text.split(b"\n"), strict=False):
            row_cells = line.split(self.lines.separator)
            if any(row_cells[self.cell_count :]) or self.is_truncated(row):
                value_count = len(row_cells) - row_cells.count(b"")
                raise FormatError(self.path, self._describe_uneven_row(row, value_count))
            numbers = [cells.parse_cell(cell) for cell in row_cells[: self.cell_count]]
            if None in numbers:
                cell = row_cells[numbers.index(None)].replace(cells.QUOTED_COMMA, b",")
                problem = f"line {row + 1}: {decode_line(cell)[:40]!r} is not a number"
                if b"," in cell and b"." in cell:
                    problem += "; save it without thousands separators"
                raise FormatError(self.path, problem)
            with np.errstate(over="ignore"):
                out[: len(numbers)] = numbers
        return values

    def _describe_uneven_row(self, row: int, value_count: int) -> str:
        lines = self.lines
        problem = f"line {row + 1} has {value_count} values, but others have {self.filled_count}"
        if lines.ends[row] >= len(lines.codes) - 1 and value_count < self.filled_count:
            return f"{problem}; the file is truncated"
        if lines.separator == b"," and b"." not in lines[row]:
            return f"{problem}; if the commas are also decimal commas, export with semicolons"
        return problem
