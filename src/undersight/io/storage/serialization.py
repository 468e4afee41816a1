"""Plain data as strict JSON, and as CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def to_json_value(value: Any) -> Any:
    """Convert ``value`` to JSON's types, with None for a number that is not finite.

    >>> to_json_value({"a": (np.float32(0.1), float("nan")), "b": np.arange(2)})
    {'a': [0.1, None], 'b': [0, 1]}
    """
    if isinstance(value, float | np.floating):
        if not math.isfinite(value):
            return None
        # Converted directly, a float32's 0.1 would become 0.10000000149011612.
        return float(value) if isinstance(value, float) else float(str(value))
    if isinstance(value, list | tuple):
        if set(map(type, value)) == {float} and math.isfinite(sum(value)):  # fast path for curves
            return list(value)
        return [to_json_value(item) for item in value]
    if isinstance(value, dict):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return to_json_value(value.tolist())
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def to_json(value: Any) -> str:
    """Format ``value`` as JSON with one line per field. A list of numbers stays on one line."""
    return _format_json(to_json_value(value), "")


def _format_json(value: Any, indent: str) -> str:
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{json.dumps(key)}: {_format_json(value[key], inner)}" for key in value]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict | str):
        lines = [inner + _format_json(item, inner) for item in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return json.dumps(value, allow_nan=False)


def list_columns(
    rows: Iterable[Mapping[str, object]], leading_columns: Sequence[str] = ()
) -> list[str]:
    """Return ``leading_columns``, then every other key of ``rows`` in order of appearance."""
    return list(dict.fromkeys([*leading_columns, *(key for row in rows for key in row)]))


def write_csv(
    path: Path, rows: Sequence[Mapping[str, object]], leading_columns: Sequence[str] = ()
) -> None:
    """Write one line per row. None is an empty cell, and text is never a formula."""
    path.write_bytes(encode_csv(rows, leading_columns))


def encode_csv(rows: Sequence[Mapping[str, object]], leading_columns: Sequence[str] = ()) -> bytes:
    """Return the bytes that `write_csv` writes."""
    columns, buffer = list_columns(rows, leading_columns), io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_encode_cell, columns))
    writer.writerows([_encode_cell(row.get(column)) for column in columns] for row in rows)
    text = buffer.getvalue()
    # Excel needs the byte-order mark to decode non-ASCII text. Scripts are simpler without it.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def unescape_csv_cell(cell: str) -> str:
    """Remove the apostrophe that `write_csv` puts before text that looks like a formula."""
    return cell[1:] if cell[:1] == "'" and cell[1:].lstrip().startswith(_FORMULA_PREFIXES) else cell


def _encode_cell(value: object) -> object:
    value = to_json_value(value)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return value
