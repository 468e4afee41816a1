"""Classification of the lines of a text as pixel rows or header lines."""

import codecs
import mmap
import re
from array import array
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from undersight.io.formats.text.cells import is_numeric_cell, normalize_cells
from undersight.io.names import is_summary
from undersight.io.text import decode_text

TextBuffer = bytes | mmap.mmap


@dataclass(frozen=True)
class RowDetectionParameters:
    """Thresholds of row detection."""

    prefix_length: int = 24  # characters that identify a long line as a row
    min_long_line_length: int = 96
    min_length_fraction: float = 0.6  # of the reference row, for the test by prefix
    reference_sample_lines: int = 100
    max_non_numeric_fraction: float = 0.4  # of a reference row's characters
    min_numeric_cell_fraction: float = 0.5
    min_width_for_corrupt_first_row: int = 8  # cells; a narrower line is taken for a header
    max_date_line_length: int = 40
    max_header_line_length: int = 300


_PARAMETERS = RowDetectionParameters()
_DIGITS = b"0123456789"
_NUMERIC_CHARACTERS = _DIGITS + b'.,;|\t\r -+eE"naN<>'
_LETTER, _PUNCTUATION, _DIGIT = 0, 1, 2
_CHARACTER_CLASSES = np.full(256, _LETTER, np.uint8)
_CHARACTER_CLASSES[list(b'.,;|\t -+eE"')] = _PUNCTUATION
_CHARACTER_CLASSES[list(_DIGITS)] = _DIGIT


class LineIndex:
    """The lines of a text. `classify_rows` moves ``starts`` past a label such as ``Frame 1``."""

    def __init__(self, text: TextBuffer) -> None:
        self.text = text
        self.codes = np.frombuffer(text, np.uint8)
        newlines, position = array("q"), -1
        while (position := text.find(b"\n", position + 1)) >= 0:  # faster than NumPy on long lines
            newlines.append(position)
        self.ends = np.append(np.frombuffer(newlines, np.int64), len(text))
        first_start = len(codecs.BOM_UTF8) if text[:3] == codecs.BOM_UTF8 else 0
        self.starts = np.append(first_start, self.ends[:-1] + 1)
        self.labels: dict[int, str] = {}
        reference_row = self._find_reference_row()
        self.separator = _detect_separator(reference_row)
        self._reference_length = len(reference_row)
        self.width = len(self._split_label(reference_row)[1])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> bytes:
        return self.text[self.starts[index] : self.ends[index]]

    def get_cells(self, index: int, max_count: int | None = None) -> list[bytes]:
        """Return the normalised cells of a line."""
        line = normalize_cells(self[index], self.separator)
        return line.split(self.separator, max_count or -1)[:max_count]

    def join_rows(self, rows: np.ndarray) -> bytes:
        """Return the lines at the indices ``rows``, each ending in a newline."""
        breaks = np.flatnonzero(self.starts[rows[1:]] != self.ends[rows[:-1]] + 1) + 1
        text = b"".join(
            self.text[self.starts[rows[first]] : self.ends[rows[stop - 1]] + 1]
            for first, stop in pairwise([0, *breaks.tolist(), len(rows)])
        )
        return text if text.endswith(b"\n") else text + b"\n"

    def get_header_lines(self, start: int, row: int) -> list[str]:
        """Return the non-empty lines from ``start`` up to ``row``, and the label of ``row``."""
        lines = [decode_line(self[index]) for index in range(start, row)]
        return [line for line in [*lines, self.labels.get(row, "")] if line]

    def classify_rows(self) -> np.ndarray:
        """Return whether each line is a row of pixels."""
        min_length = _PARAMETERS.min_length_fraction * self._reference_length
        min_length = max(min_length, _PARAMETERS.min_long_line_length)
        long_lines = np.flatnonzero(self.ends - self.starts > min_length)
        prefixes = self.codes[self.starts[long_lines, None] + np.arange(_PARAMETERS.prefix_length)]
        classes = _CHARACTER_CLASSES[prefixes]
        is_row = np.zeros(len(self), bool)
        is_row[long_lines[(classes.min(axis=1) > _LETTER) & (classes.max(axis=1) == _DIGIT)]] = True
        for index in np.flatnonzero(~is_row & (self.ends > self.starts)).tolist():
            is_row[index] = self._is_row(index, follows_row=bool(index and is_row[index - 1]))
        # If unlabelled rows have an empty cell in the label's column, labelled rows keep one too.
        unlabelled = next((row for row in np.flatnonzero(is_row) if row not in self.labels), None)
        is_indented = (
            unlabelled is not None and self.separator != b" " and not self.get_cells(unlabelled)[0]
        )
        for index in self.labels:
            line = self[index]
            label_end = line.index(self.separator, len(line) - len(line.lstrip(b" ")))
            self.starts[index] += label_end if is_indented else label_end + 1
        return is_row

    def _is_row(self, index: int, follows_row: bool) -> bool:
        line = self[index]
        label, cells = self._split_label(line)
        if not cells or label.startswith(b"#") or (label and is_summary(decode_line(label))):
            return False
        sample = cells[:: 1 + len(cells) // 16]  # the others are validated when they are parsed
        numeric_fraction = len(list(filter(is_numeric_cell, sample))) / len(sample)
        is_word = bool(label.strip(_DIGITS + b".,"))
        if is_word and len(cells) >= self.width > 1 and numeric_fraction == 1:
            self.labels[index] = decode_line(line.lstrip(b" ").split(self.separator)[0])
            return True
        if label:  # a row whose first number is corrupt is still a row, and an error later
            is_column_index = cells[:2] in ([b"0", b"1"], [b"1", b"2"])
            min_width = 3 if follows_row else _PARAMETERS.min_width_for_corrupt_first_row
            is_complete = len(cells) + 1 >= self.width >= min_width and numeric_fraction == 1
            return is_complete and not is_column_index
        if numeric_fraction < 1:
            is_mostly_numeric = numeric_fraction >= _PARAMETERS.min_numeric_cell_fraction
            return is_mostly_numeric and len(cells) > self.width / 2 and self.width > 2
        # A short line of numbers is a row with gaps or a truncated row, unless it numbers a frame.
        if line.count(self.separator) + 1 >= self.width > 2 and self.separator != b" ":
            return follows_row or len(cells) != 2 or not cells[0].isdigit()  # not "640,480,,"
        is_last = self.ends[index] >= len(self.codes) - 1
        return len(cells) > self.width / 2 or (follows_row and (len(cells) > 2 or bool(is_last)))

    def _split_label(self, line: bytes) -> tuple[bytes, list[bytes]]:
        """Return a line's label or b"", and its cells from the first non-empty one to the last."""
        line = normalize_cells(line, self.separator)
        first_cell, _, remainder = line.partition(self.separator)
        label = b"" if is_numeric_cell(first_cell) else first_cell
        cells = (remainder if label else line).strip(self.separator)
        return label, cells.split(self.separator) if cells else []

    def _find_reference_row(self) -> bytes:
        """Return a typical row: the one with the most digits in a sample of the lines."""
        quartile_lines = np.searchsorted(self.ends, np.arange(1, 8, 2) * len(self.codes) // 8)
        even_lines = np.linspace(0, len(self) - 1, _PARAMETERS.reference_sample_lines).astype(int)
        for indices in (quartile_lines, even_lines):
            lines = [self[index] for index in np.unique(indices)]
            lines = list(filter(_is_row_candidate, lines))
            are_long = min(map(len, lines), default=0) > _PARAMETERS.min_long_line_length
            if are_long or (lines and indices is even_lines):
                return max(lines, key=lambda line: len(line) - len(line.translate(None, _DIGITS)))
        return b""


def decode_line(line: bytes) -> str:
    """Decode the start of a header line, without surrounding separators and quotes."""
    return decode_text(line[: _PARAMETERS.max_header_line_length]).strip(' ,;\t\r"')


def _is_row_candidate(line: bytes) -> bool:
    non_numeric_count = len(line.translate(None, _NUMERIC_CHARACTERS))
    is_text = non_numeric_count > _PARAMETERS.max_non_numeric_fraction * len(line)
    if is_text or line.lstrip().startswith(b"#"):
        return False
    # A long row may begin with a date and a time.
    is_long = len(line) > _PARAMETERS.min_long_line_length
    parts = re.split(rb"[,;|\t ]", line.strip(), maxsplit=2 if is_long else 1)
    if len(parts) < 2 or b":" in parts[-1] or b"=" in line:
        return False
    is_short = len(line) < _PARAMETERS.max_date_line_length
    return not (is_short and re.search(rb"\d[-/]\d\d?[-/]\d|\d\.\d\d?\.\d", line))


def _detect_separator(row: bytes) -> bytes:
    for separator in (b";", b"\t", b"|"):
        if separator in row.strip():
            return separator
    if b"," not in row:
        return b" "
    # In "21,5 22,0", a space and not a comma is between most numbers.
    sample = row[:200]
    return b" " if len(re.findall(rb"\d +[-+\d]", sample)) > sample.count(b",") / 2 else b","
