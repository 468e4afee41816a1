"""Tables of named columns, as CSV, TSV or a workbook."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path

from undersight.core.errors import FormatError, InputError, LimitError
from undersight.io.errors import translate_decode_errors
from undersight.io.formats import spreadsheet
from undersight.io.names import format_names
from undersight.io.recordings.reader import HEAD_BYTES
from undersight.io.text import decode_text

MAX_SHEET_BYTES = 2**28
_SEPARATORS = ",;\t|"
_MAX_HEADER_ROW = 50

Rows = list[list[str]]


def read_sheet(
    path: str | os.PathLike[str], *, required_columns: Sequence[Sequence[str]] = ()
) -> list[dict[str, str]]:
    """Read the non-empty rows of a CSV file, a TSV file or a workbook.

    Parameters
    ----------
    path : the file. Text must be UTF-8 or UTF-16.
    required_columns : the accepted names of each column; the first name becomes its key. A space
        and an underscore are equivalent. The header is the first row that has all required
        columns or, with none, the first row of full width.

    Returns
    -------
    One dict per row, from the case-folded column name to the cell's text.

    Raises
    ------
    InputError : the file is missing, empty or too large, or a column is missing or duplicated.
    """
    path = Path(path).expanduser()
    candidates = read_row_candidates(path)
    column_names = [[_normalize_name(name) for name in names] for names in required_columns]
    for rows in candidates:
        if (header_index := _find_header_row(rows, column_names)) is not None:
            return _build_records(path, rows[header_index:], column_names)
    if not any(candidates) or not column_names:
        raise FormatError(path, "the sheet is empty")
    header = max(
        next(filter(None, candidates))[:_MAX_HEADER_ROW],
        key=lambda row: (-len(_find_missing_columns(row, column_names)), _count_cells(row)),
    )
    missing_names = [names[0] for names in _find_missing_columns(header, column_names)]
    raise FormatError(
        path,
        f"no column named {format_names(missing_names)}; "
        f"its header seems to be: {format_names(filter(None, header), 12)}",
    )


def read_rows(path: Path) -> Rows:
    """Read the non-empty rows of a table that may have no header."""
    return read_row_candidates(path)[0]


def read_row_candidates(path: Path) -> list[Rows]:
    """Return each sheet of a workbook, or a text split at each separator, widest first."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MAX_SHEET_BYTES:
        raise LimitError(f"{path}: a sheet may have {MAX_SHEET_BYTES // 2**20} MiB at most")
    content = path.read_bytes()
    if spreadsheet.recognises(path, content[:HEAD_BYTES]):
        with spreadsheet.open_workbook(path) as workbook:
            return [
                _clean_rows(workbook.get_sheet_by_name(name, load_merged_cells=False).to_python())
                for name in workbook.sheet_names
            ]
    text = decode_text(content, path)
    separators = [separator for separator in _SEPARATORS if separator in text[:HEAD_BYTES]]
    with translate_decode_errors(path, "CSV"):
        candidates = [_split_text(text, separator) for separator in separators or ","]
    return sorted(candidates, key=lambda rows: -_compute_median_width(rows))


def _split_text(text: str, separator: str) -> Rows:
    stream = io.StringIO(text, newline="")
    return _clean_rows(list(csv.reader(stream, delimiter=separator, skipinitialspace=True)))


def _clean_rows(rows: Sequence[Sequence[object]]) -> Rows:
    text_rows = ([_format_cell(cell) for cell in row] for row in rows)
    return [row for row in text_rows if any(row)]


def _format_cell(cell: object) -> str:
    is_integer = isinstance(cell, float) and cell.is_integer()  # a workbook stores 1316 as 1316.0
    return (f"{cell:.0f}" if is_integer else str(cell)).replace("\0", "").strip()


def _normalize_name(name: str) -> str:
    return " ".join(name.casefold().split())


def _make_match_key(name: str) -> str:
    return _normalize_name(name.replace("_", " "))


def _count_cells(row: list[str]) -> int:
    return len(row) - row.count("")


def _compute_median_width(rows: Rows) -> int:
    widths = sorted(map(_count_cells, rows[:_MAX_HEADER_ROW]))
    return widths[len(widths) // 2] if widths else 0


def _find_missing_columns(row: list[str], column_names: Rows) -> Rows:
    keys = set(map(_make_match_key, row))
    return [names for names in column_names if keys.isdisjoint(map(_make_match_key, names))]


def _find_header_row(rows: Rows, column_names: Rows) -> int | None:
    min_width = 0 if column_names else _compute_median_width(rows)
    for index, row in enumerate(rows[:_MAX_HEADER_ROW]):
        if not _find_missing_columns(row, column_names) and _count_cells(row) >= min_width:
            return index
    return None


def _build_records(path: Path, rows: Rows, column_names: Rows) -> list[dict[str, str]]:
    header = [_normalize_name(name) for name in rows[0]]
    keys, match_keys = list(header), [_make_match_key(name) for name in header]
    for names in column_names:
        match_key = next(key for key in map(_make_match_key, names) if key in match_keys)
        keys[match_keys.index(match_key)] = names[0]
    if duplicates := sorted({key for key in keys if key and keys.count(key) > 1}):
        raise FormatError(path, f"two columns are named {format_names(duplicates)}; rename one")
    return [
        {key: row[index] if index < len(row) else "" for index, key in enumerate(keys) if key}
        for row in rows[1:]
        if list(map(_normalize_name, row)) != header  # concatenated tables repeat the header
    ]
