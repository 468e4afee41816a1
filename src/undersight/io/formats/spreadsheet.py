"""Workbooks (xlsx, xls, ods) laid out like a text export. Sheets of equal size are frames."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from undersight.core.errors import FormatError, InputError, LimitError
from undersight.core.recording import Recording
from undersight.io.errors import translate_decode_errors
from undersight.io.formats.text.recording import build_recording
from undersight.io.formats.text.table import FrameTable, NoNumbersError
from undersight.io.names import format_names, is_mask_name, make_name_pattern
from undersight.io.recordings.reader import TEXT_OPTIONS, ReadOptions

NAME = "spreadsheet"
OPTIONS = ("variable", *TEXT_OPTIONS)
MAX_UNPACKED_BYTES = 2**31

_MAX_SIZE_RATIO = 10  # a sheet smaller than the largest by this factor is auxiliary


def recognises(path: Path, head: bytes) -> bool:
    has_suffix = path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")
    if head.startswith(b"PK\x03\x04"):
        return has_suffix or b"xl/" in head[:4096]
    return has_suffix and head.startswith(b"\xd0\xcf\x11\xe0")


@contextmanager
def open_workbook(path: Path) -> Iterator[Any]:
    """Yield a calamine workbook.

    Raises
    ------
    FormatError : the workbook is damaged.
    LimitError : it decompresses to more than ``MAX_UNPACKED_BYTES``.
    """
    from python_calamine import CalamineWorkbook

    with translate_decode_errors(path, "spreadsheet"), path.open("rb") as file:
        _check_unpacked_size(path)
        yield CalamineWorkbook.from_filelike(file)


def read(path: Path, options: ReadOptions) -> Recording:
    tables: dict[str, FrameTable] = {}
    with open_workbook(path) as workbook:
        names = workbook.sheet_names
        if options.variable is not None:
            names = [name for name in names if options.variable in (name, make_name_pattern(name))]
            if not names:
                raise InputError(
                    f"{path}: variable must be among the sheets "
                    f"{format_names(workbook.sheet_names)}, but got {options.variable}"
                )
        for name in [name for name in names if not is_mask_name(name)] or names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False)
            text = "\n".join(";".join(map(_format_cell, row)) for row in rows).encode()
            with suppress(NoNumbersError):
                tables[name] = FrameTable(Path(f"{path}, sheet {name}"), text, options)
    if not tables:
        raise FormatError(path, "no sheet holds a matrix of numbers")
    max_size = max(table.first_frame.size for table in tables.values())
    tables = {
        name: table
        for name, table in tables.items()
        if _MAX_SIZE_RATIO * table.first_frame.size > max_size
    }
    layouts = {(make_name_pattern(name), table.first_frame.shape) for name, table in tables.items()}
    if len(layouts) > 1:
        raise InputError(
            f"{path} holds several sheets that could be the recording: {format_names(tables)}. "
            "Name one with variable (--variable)"
        )
    return build_recording(list(tables.values()))


def _check_unpacked_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            byte_count = sum(member.file_size for member in archive.infolist())
        if byte_count > MAX_UNPACKED_BYTES:
            raise LimitError(
                f"{path}: the workbook unpacks to {byte_count / 2**30:.1f} GiB, but the limit is "
                f"{MAX_UNPACKED_BYTES / 2**30:.0f} GiB; export CSV instead"
            )


def _format_cell(value: object) -> str:
    return repr(value) if isinstance(value, float) else " ".join(str(value).split())
