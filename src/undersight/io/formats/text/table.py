"""The layout of the frames in a text export."""

import codecs
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.limits import check_shape
from undersight.io.formats.binary import format_lost_frames
from undersight.io.formats.text import header_fields
from undersight.io.formats.text.cells import find_unit_suffix, join_decimal_commas, parse_cell
from undersight.io.formats.text.lines import LineIndex, TextBuffer, decode_line
from undersight.io.formats.text.row_frames import (
    RowFrameLayout,
    find_row_frame_layout,
    is_frame_length,
)
from undersight.io.formats.text.row_parser import MAX_BATCH_CELLS, RowParser
from undersight.io.recordings.reader import ReadOptions
from undersight.io.times import find_clock_seconds, parse_time_unit, parse_times


@dataclass(frozen=True)
class TableLayoutParameters:
    """Thresholds of layout detection."""

    max_ramp_deviation: float = 0.01  # of the step
    min_position_ramp_length: int = 8  # a shorter ramp is an index only if it counts from 0 or 1
    # Split decimals: adjacent cells differ by more than ratio × (difference of the integer parts)
    # + offset.
    split_difference_ratio: float = 3.0
    split_difference_offset: float = 2.0
    min_unix_seconds: float = 1e8
    sample_rows: int = 16
    suffix_sample_bytes: int = 2048


_PARAMETERS = TableLayoutParameters()
_FRAME_LABEL = re.compile(r"frame|image|bild", re.IGNORECASE)


class NoNumbersError(FormatError):
    """A text that holds no matrix, such as notes."""


def _index_lines(text: TextBuffer, comma_role: str | None) -> tuple[LineIndex, str | None, bool]:
    """Return the lines, the unit of the cells' suffix, and whether the text was rewritten."""
    original, suffix_unit = text, None
    start = max(0, len(text) - _PARAMETERS.suffix_sample_bytes) // 2
    if suffix := find_unit_suffix(text[start : start + _PARAMETERS.suffix_sample_bytes]):
        text, suffix_unit = suffix[0].sub(b"", text[:]), suffix[1]
    if comma_role == "decimal" and (lines := LineIndex(text)).separator == b",":
        text = join_decimal_commas(lines.text[:].removeprefix(codecs.BOM_UTF8))
    return LineIndex(text), suffix_unit, text is not original


def _find_rows(path: Path, lines: LineIndex) -> np.ndarray:
    is_row = lines.classify_rows() if lines.width > 1 else np.zeros(len(lines), bool)
    _drop_index_rows(lines, is_row)
    rows = np.flatnonzero(is_row)
    is_flattened_frame = len(rows) == 1 and is_frame_length(lines.width, None)
    if len(rows) < 2 and not is_flattened_frame:
        raise NoNumbersError(
            path, "text with no matrix of numbers in it; expected one line per row of pixels"
        )
    return rows


def check_has_rows(path: Path, text: TextBuffer) -> None:
    """Raise `NoNumbersError` if ``text`` holds no matrix."""
    _find_rows(path, _index_lines(text, None)[0])


class FrameTable:
    """Blocks of rows, one per frame, and the header lines above each. Frames are parsed on demand.

    With ``is_native``, for the files of `convert`, every line without a ``#`` is a row of pixels.
    """

    def __init__(
        self, path: Path, text: TextBuffer, options: ReadOptions, *, is_native: bool = False
    ) -> None:
        self.path, self.warnings = path, list[str]()
        if is_native:
            lines, suffix_unit, self._is_rewritten = LineIndex(text), None, False
            lines.separator = b","
            is_row = lines.ends > lines.starts
            is_row[is_row] = lines.codes[lines.starts[is_row]] != ord("#")
            rows = np.flatnonzero(is_row)
        else:
            lines, suffix_unit, self._is_rewritten = _index_lines(text, options.commas)
            rows = _find_rows(path, lines)
        self._lines = lines
        self.header = lines.get_header_lines(0, int(rows[0]))
        self.unit = header_fields.find_unit(self.header)
        if suffix_unit and not header_fields.is_difference(self.header):
            self.unit = suffix_unit
        self._parser = RowParser(path, lines, rows, options.commas, self.unit, self.warnings)
        width, height = options.frame_size or header_fields.find_frame_size(self.header)
        self._row_layout = None if is_native else self._find_row_layout(rows, width, height)
        is_last_truncated = self._parser.is_truncated(int(rows[-1]))
        if self._row_layout is None:
            self._blocks = self._split_blocks(rows, height, is_last_truncated)
        else:
            self._blocks = list(rows[:, None])
            if is_last_truncated and len(rows) > 1:
                self._drop_last_block(self._blocks)
        check_shape((len(self._blocks), len(self._blocks[0]), self._parser.cell_count), path)
        first_values = self._parser.parse_rows(self._blocks[0])
        self._columns = slice(None) if is_native else self._find_pixel_columns(first_values)
        self.first_frame = self._select_pixels(first_values)
        if options.frame_size and options.frame_size != self.first_frame.shape[::-1]:
            raise FormatError(
                path,
                f"frame_size={width}x{height} does not fit rows of {self._parser.filled_count} "
                f"values in blocks of {len(self._blocks[0])} lines",
            )
        if not is_native:
            self._check_is_image(rows, options.commas)

    def __len__(self) -> int:
        return len(self._blocks)

    def parse_frame(self, index: int) -> np.ndarray:
        """Return one frame as float32."""
        if not index:
            return self.first_frame
        return self._select_pixels(self._parser.parse_rows(self._blocks[index]))

    def read_timestamps(self) -> np.ndarray:
        """Return the seconds of each frame, NaN where it has none."""
        if self._row_layout is not None:
            return self._read_row_timestamps(self._row_layout)
        starts = [0, *(int(block[-1]) + 1 for block in self._blocks[:-1])]
        headers = map(self._lines.get_header_lines, starts, (int(rows[0]) for rows in self._blocks))
        return np.array([header_fields.find_timestamp(header) for header in headers], np.float64)

    def parse_same_layout(self, text: bytes) -> tuple[np.ndarray, list[str]] | None:
        """Return the frame and header of a text that has exactly this layout, or else None.

        Layout detection takes as long as parsing the numbers, and a directory needs it only once.
        """
        rows = self._blocks[0]
        is_simple = len(self) == 1 and not self._lines.labels and not self._is_rewritten
        if not is_simple or len(rows) * self._parser.cell_count > MAX_BATCH_CELLS:
            return None
        start = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
        header = []
        for _ in range(rows[0]):
            stop = text.find(b"\n", start) + 1
            header.append(decode_line(text[start:stop].rstrip()))
            start = stop
        values = self._parser.parse_plain_text(text[start:], len(rows))
        return None if values is None else (self._select_pixels(values), header)

    def _select_pixels(self, values: np.ndarray) -> np.ndarray:
        pixels = values[:, self._columns]
        return pixels if self._row_layout is None else pixels.reshape(self._row_layout.shape)

    def _find_row_layout(
        self, rows: np.ndarray, width: int | None, height: int | None
    ) -> RowFrameLayout | None:
        stated_shape = (height, width) if width and height else None
        filled_count = self._parser.filled_count
        if not is_frame_length(filled_count, stated_shape):
            return None
        sample = self._parser.parse_rows(
            rows[: max(1, min(len(rows) - 1, _PARAMETERS.sample_rows))]
        )
        breaks = np.flatnonzero(np.diff(rows) > 1)
        block_length = int(breaks[0]) + 1 if len(breaks) else len(rows)
        layout = find_row_frame_layout(sample[:, :filled_count], block_length, stated_shape)
        if layout is None:
            return None
        leading = sample[:, : layout.leading_columns]
        if not ((np.diff(leading, axis=0) >= 0) | np.isnan(leading[1:])).all():
            raise FormatError(
                self.path,
                f"each line seems to be one frame of {layout.shape[1]}×{layout.shape[0]} pixels "
                f"and {layout.leading_columns} more columns, which are not a leading index or "
                "time; remove them, or give --frame-size for one wide image",
            )
        if stated_shape is None:
            self.warnings.append(
                f"Each line of {filled_count} values was read as one frame of "
                f"{layout.shape[1]}×{layout.shape[0]} pixels. If that is wrong, give --frame-size."
            )
        return layout

    def _read_row_timestamps(self, layout: RowFrameLayout) -> np.ndarray:
        """Read the row labels, or else the last leading column that is not a frame index."""
        lines, rows = self._lines, [int(block[0]) for block in self._blocks]
        with suppress(ValueError):
            return parse_times([lines.labels.get(row, "") for row in rows])
        names = self.header[-1].split(lines.separator.decode()) if self.header else []
        for column in reversed(range(layout.leading_columns)):
            cells = [decode_line(lines.get_cells(row, column + 1)[column]) for row in rows]
            name = names[column] if column < len(names) else ""
            unit_seconds = parse_time_unit(re.split(r"[_ (\[]", name.strip('")] '))[-1])
            with suppress(ValueError):
                times = parse_times(cells, unit_seconds)
                is_integer = all(cell.isdecimal() for cell in cells)
                is_unix_time = times[0] > _PARAMETERS.min_unix_seconds
                if unit_seconds or is_unix_time or not is_integer:  # else an index, or ms or s
                    return times
        return np.full(len(rows), np.nan)

    def _drop_last_block(self, blocks: list[np.ndarray]) -> None:
        blocks.pop()
        self.warnings.append(format_lost_frames(1, len(blocks)))

    def _split_blocks(
        self, rows: np.ndarray, stated_height: int | None, is_last_truncated: bool
    ) -> list[np.ndarray]:
        lines = self._lines
        labelled_rows = [row for row, label in lines.labels.items() if _FRAME_LABEL.match(label)]
        starts = np.flatnonzero((np.diff(rows) > 1) | np.isin(rows[1:], labelled_rows)) + 1
        has_header = np.array(
            [bool(lines.get_header_lines(rows[start - 1] + 1, rows[start])) for start in starts],
            bool,
        )
        heights = np.diff([0, *starts, len(rows)])
        modal_height, modal_count = Counter(heights.tolist()).most_common(1)[0]
        has_majority = modal_count > len(heights) / 2
        if stated_height and stated_height != heights[0] and not has_header.any():
            if len(rows) < stated_height:
                problem = f"truncated: {len(rows)} of {stated_height} rows are present"
                raise FormatError(self.path, problem)
            starts = np.arange(stated_height, len(rows), stated_height)
        elif (modal_height == 1 and has_majority) or (has_header.any() and np.ptp(heights)):
            starts = starts[has_header]  # the empty lines are inside frames
        elif len(starts) and not has_header.any() and not is_last_truncated and not has_majority:
            starts = starts[:0]
            self.warnings.append(
                "Empty lines split the numbers into blocks of unequal height "
                f"({', '.join(map(str, heights[:6]))} rows), so they were read as one frame."
            )
        blocks = np.split(rows, starts)
        height = len(blocks[0])
        if len(blocks) > 1 and (is_last_truncated or len(blocks[-1]) < height):
            self._drop_last_block(blocks)
        for block in blocks:
            if len(block) != height:
                raise FormatError(
                    self.path,
                    f"the frame at line {block[0] + 1} has {len(block)} rows, "
                    f"but the one at line {blocks[0][0] + 1} has {height}",
                )
        return blocks

    def _find_pixel_columns(self, values: np.ndarray) -> slice:
        """Exclude empty columns at the edges, and a column of row indices."""
        if self._row_layout is not None:
            return slice(self._row_layout.leading_columns, self._parser.filled_count)
        is_filled = ~np.isnan(values).all(axis=0)
        if not (is_filled[0] and is_filled[-1]):
            cells = self._lines.get_cells(int(self._blocks[0][0]))[: len(is_filled)]
            is_filled[: len(cells)] |= np.array([bool(cell) for cell in cells])
        start, stop = int(is_filled.argmax()), len(is_filled) - int(is_filled[::-1].argmax())
        if stop - start > 2 and _is_index(values[:, start]) and not _is_ramp(values[:, start + 1]):
            start += 1
        return slice(start, stop)

    def _check_is_image(self, rows: np.ndarray, comma_role: str | None) -> None:
        """Raise `FormatError` for a time series, or for decimals that were split at the comma."""
        lines, first_row = self._lines, self._lines[int(rows[0])]
        labels = (lines.labels.get(int(row), "") for row in rows[:2])
        if self._row_layout is None and all(
            find_clock_seconds(label) is not None for label in labels
        ):
            raise FormatError(
                self.path,
                "each line starts with a time, so this is a time series and not an image; "
                "if each line is one frame, give --frame-size",
            )
        if lines.separator != b"," or b"." in first_row or b'"' in first_row:
            return
        if comma_role == "decimal":
            problem = f"line {rows[0] + 1} is not pairs of an integer part and decimals"
            raise FormatError(self.path, f"commas=decimal does not fit: {problem}")
        if comma_role is None and _has_split_decimals(self.first_frame[: _PARAMETERS.sample_rows]):
            raise FormatError(
                self.path,
                f"ambiguous commas in {decode_line(first_row)[:30]!r}: they seem to be both "
                "decimal commas and separators; give --commas decimal or --commas separator",
            )


def _drop_index_rows(lines: LineIndex, is_row: np.ndarray) -> None:
    """Unmark a row of column indices above the first frame, and its repeats above the others."""
    rows = np.flatnonzero(is_row)
    if len(rows) < 3:
        return
    first, second = (
        np.array([parse_cell(cell) for cell in lines.get_cells(row, 12) if cell], np.float64)
        for row in rows[:2]
    )
    is_index_row = _is_index(first) or (len(first) > 3 and _is_index(first[1:]))
    if is_index_row and not _is_ramp(second[1:] if len(second) > 3 else second):
        index_row, lengths = lines[rows[0]], lines.ends[rows] - lines.starts[rows]
        for row in rows[lengths == len(index_row)]:
            is_row[row] = lines[row] != index_row


def _has_split_decimals(sample: np.ndarray) -> bool:
    """``21,5,22,0`` is two numbers or four. Adjacent pixels are similar; parts of one are not."""
    if sample.shape[1] % 2 or sample.shape[1] < 4:
        return False
    if (sample != np.round(sample)).any() or (sample[:, 1::2] < 0).any():
        return False
    integer_difference = np.median(abs(np.diff(sample[:, ::2], axis=1)))
    limit = _PARAMETERS.split_difference_ratio * integer_difference
    return bool(
        np.median(abs(np.diff(sample, axis=1))) > limit + _PARAMETERS.split_difference_offset
    )


def _is_ramp(values: np.ndarray) -> bool:
    steps = np.diff(values if np.isfinite(values).all() else [])
    if not len(steps) or steps[0] <= 0:
        return False
    return bool((abs(steps - steps[0]) < _PARAMETERS.max_ramp_deviation * steps[0]).all())


def _is_index(values: np.ndarray) -> bool:
    """Return whether ``values`` count from 0 or 1, or are a long ramp such as positions in mm."""
    if len(values) < 2 or not _is_ramp(values):
        return False
    is_counter = values[0] in (0, 1) and values[1] == values[0] + 1
    return len(values) >= _PARAMETERS.min_position_ramp_length or is_counter
