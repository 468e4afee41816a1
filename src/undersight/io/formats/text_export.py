"""Text exports: ResearchIR, FLIR Tools, IRBIS, Optris, NEC/Avio, plain matrices and `convert`."""

import mmap
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from undersight.core.recording import Recording
from undersight.io.errors import translate_decode_errors
from undersight.io.formats.text import header_fields
from undersight.io.formats.text.lines import TextBuffer, decode_line
from undersight.io.formats.text.recording import NATIVE_HEADER_PREFIX, build_recording
from undersight.io.formats.text.table import FrameTable, check_has_rows
from undersight.io.memory_map import register_mapped_file
from undersight.io.recordings.reader import TEXT_OPTIONS, ReadOptions
from undersight.io.recordings.units import convert_to_celsius
from undersight.io.text import UTF16_BYTE_ORDER_MARKS, decode_text

NAME = "text"
OPTIONS = TEXT_OPTIONS

_MIN_MAPPED_BYTES = 2**24
_MAX_HEADER_BYTES = 8192
_PIXEL_ROW = re.compile(rb"[-+\d.,;\t eE]{80}")


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(UTF16_BYTE_ORDER_MARKS) or not re.search(rb"[\0-\x08]", head[:4096])


def read(path: Path, options: ReadOptions) -> Recording:
    text = _load_text(path)
    if not _is_native(text):
        return build_recording([FrameTable(path, text, options)])
    options.check_supported((), path)
    with translate_decode_errors(path, "CSV"):
        header = text[len(NATIVE_HEADER_PREFIX) : text.find(b"\n")]
        return build_recording([FrameTable(path, text, options, is_native=True)], header)


def check_has_frames(path: Path) -> None:
    """Raise `NoNumbersError` for a text without a matrix, such as notes."""
    if not _is_native(text := _load_text(path)):
        check_has_rows(path, text)


def make_frame_loader(
    first_path: Path, options: ReadOptions, fallback: Callable[[Path], np.ndarray]
) -> Callable[[Path], np.ndarray]:
    """Return a loader that skips layout detection for files laid out like ``first_path``."""
    text = _load_text(first_path)
    if _is_native(text):
        return fallback
    template = FrameTable(first_path, text, options)
    unit = header_fields.find_unit(template.header)

    def load_frame(path: Path) -> np.ndarray:
        parsed = template.parse_same_layout(path.read_bytes())
        if parsed is None or header_fields.find_unit(parsed[1]) != unit:
            return fallback(path)
        return convert_to_celsius(parsed[0][None], unit)[0][0]

    return load_frame


def read_timestamp(path: Path) -> float | None:
    """Return the time in the header in seconds, without parsing the pixels, or None."""
    with path.open("rb") as file:
        head = _convert_to_utf8(file.read(_MAX_HEADER_BYTES))[:]
    first_row = _PIXEL_ROW.search(head)
    lines = head[: first_row.start() if first_row else None].splitlines()
    return header_fields.find_timestamp([decode_line(line) for line in lines])


def _is_native(text: TextBuffer) -> bool:
    return text[: len(NATIVE_HEADER_PREFIX)] == NATIVE_HEADER_PREFIX


def _convert_to_utf8(text: TextBuffer) -> TextBuffer:
    return decode_text(text[:]).encode() if text[:2] in UTF16_BYTE_ORDER_MARKS else text


def _load_text(path: Path) -> TextBuffer:
    with path.open("rb") as file:
        if path.stat().st_size < _MIN_MAPPED_BYTES:
            text: TextBuffer = file.read()
        else:
            register_mapped_file(path)
            text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    text = _convert_to_utf8(text)
    return text if text.find(b"\n") >= 0 else text[:].replace(b"\r", b"\n")
