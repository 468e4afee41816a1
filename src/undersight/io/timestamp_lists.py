"""Files that list one timestamp per frame."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError
from undersight.io.tables import read_row_candidates
from undersight.io.text import decode_text
from undersight.io.times import find_clock_seconds, parse_time_unit, parse_times

_TIME_COLUMN = re.compile(
    r"#?\s*(?:(?:date|frame|elapsed|relative|unix|epoch)[ _/]?)?"
    r"(?:time[ _]?stamps?|times?|stamps?|t|seconds)(?:[ _]*[(\[]?\s*(?P<unit>[a-zµμ]+)\s*[)\]]?)?",
    re.IGNORECASE,
)
_INDEXED_LINE = re.compile(r"(\d{1,9})(?:\s*[,;]\s*|\s+)(\d[^;\t]*?)[\s,;]*")
_MAX_HEADER_ROW = 50


@dataclass(frozen=True)
class TimestampListParameters:
    """Bounds on the median step, which decide the unit where a file states none."""

    max_step_s: float = 5.0  # a larger step is not in seconds
    max_step_ms: float = 5000.0  # a larger step is not in milliseconds either


_PARAMETERS = TimestampListParameters()


def read_timestamps(path: Path) -> np.ndarray:
    """Read the timestamps in a text file or workbook.

    Parameters
    ----------
    path : a table with a column named ``time``, ``time_ms``, ``timestamp [ns]`` or similar; or,
        without a header, a time at the start of each line, or a frame index and a time. Times are
        anything that `parse_times` accepts. Integers after an index are milliseconds.

    Returns
    -------
    Strictly increasing seconds; Unix seconds if the file has dates.

    Raises
    ------
    FormatError : there is no time column, a time is invalid or does not increase, or the unit is
        ambiguous.
    """
    column = next(filter(None, map(_find_time_column, read_row_candidates(path))), None)
    cells, unit_seconds = column or _split_headerless_lines(path)
    try:
        times = parse_times(cells, unit_seconds)
    except ValueError as error:
        hint = "" if column else "; with several columns, name the time column 'time'"
        raise FormatError(path, f"{error}{hint}") from None
    steps = np.diff(times)
    if not (steps > 0).all():
        index = int(np.argmin(steps > 0)) + 1
        raise FormatError(path, f"times must rise, but {cells[index]} follows {cells[index - 1]}")
    is_unit_known = unit_seconds is not None or ":" in cells[0]
    if not is_unit_known and len(steps) and np.median(steps) > _PARAMETERS.max_step_s:
        raise FormatError(
            path,
            f"the times are {np.median(steps):g} apart, so they are not seconds; "
            "name the column time_ms, time_us or time_ns",
        )
    return times


def _find_time_column(rows: list[list[str]]) -> tuple[list[str], float | None] | None:
    """Return the cells and the stated unit of the first time column, or None."""
    for row_index, header in enumerate(rows[:_MAX_HEADER_ROW]):
        for column_index, name in enumerate(header):
            match = _TIME_COLUMN.fullmatch(name)
            unit_seconds = parse_time_unit(match["unit"]) if match and match["unit"] else None
            if not match or (match["unit"] and unit_seconds is None):
                continue
            data_rows = [
                row for row in rows[row_index + 1 :] if row != header and not row[0].startswith("#")
            ]
            if sum(map(bool, header)) == 1:  # a decimal comma was taken for a separator
                cells = [",".join(filter(None, row)) for row in data_rows]
            else:
                cells = [row[column_index] if column_index < len(row) else "" for row in data_rows]
            if cells:
                return cells, unit_seconds
    return None


def _split_headerless_lines(path: Path) -> tuple[list[str], float | None]:
    """Return the time in each line, and its unit if the layout implies one."""
    lines = [line.strip() for line in decode_text(path.read_bytes()).splitlines()]
    lines = [line for line in lines if line.strip(",;") and not line.startswith("#")]
    if not lines or not re.match(r"[-+]?\d", lines[0]):
        raise FormatError(path, "no column named time, and the first line is not a time")
    matches = [match for match in map(_INDEXED_LINE.fullmatch, lines) if match]
    if len(matches) == len(lines) > 1 and (np.diff([int(m[1]) for m in matches]) == 1).all():
        cells = [match[2] for match in matches]
        if not all(cell.isdecimal() for cell in cells):
            return cells, None
        steps = np.diff([float(cell) for cell in cells])
        is_zero_padded = any(cell != str(int(cell)) for cell in cells)
        if (steps > 0).all() and not is_zero_padded:  # otherwise they are decimals: 0,0 1,0 2,0
            if _PARAMETERS.max_step_s < np.median(steps) <= _PARAMETERS.max_step_ms:
                return cells, 1e-3
            if np.median(steps) > _PARAMETERS.max_step_ms:
                return cells, None
            raise FormatError(
                path,
                f"{lines[1]!r} is ambiguous: one time, or an index and a time in s or ms; "
                "name the time column time_s or time_ms",
            )
    if all(re.match(r"\d{1,9}\s+\d", line) for line in lines):
        raise FormatError(path, "it has several columns; name the time column 'time'")
    if find_clock_seconds(lines[0]) is not None:
        return lines, None
    return [re.split(r"[\s;]", line)[0].rstrip(",") for line in lines], None
