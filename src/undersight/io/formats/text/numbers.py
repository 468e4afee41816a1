"""Vectorised parsing of rows of numbers, several times faster than ``numpy.loadtxt``.

Up to eight characters are processed as one little-endian 64-bit word, whose lowest byte is the
first character.
"""

import ctypes
import platform
import re
from functools import cache

import numpy as np

from undersight.io.formats.text.cells import QUOTED_COMMA

_CHUNK_BYTES = 2**21  # parsed at a time, which bounds the temporary arrays
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # parameters of glibc's mallopt
_MAX_HEAP_BLOCK_BYTES = 32 * 2**20  # the value to which glibc's adaptive threshold can rise
_WORD_BYTES = 8
_MAX_CELL_BYTES = 40
_NEWLINE = ord("\n")
_ZEROS = 0x3030303030303030
_NAN_WORD = int.from_bytes(b"nan", "little")
_SCALE_BY_DECIMAL_BITS = 10.0 ** (np.arange(65) // 8)
_POWERS_OF_TEN = 10.0 ** np.arange(309)


@cache
def _configure_allocator() -> None:
    """Raise glibc's adaptive thresholds to their maximum, as freeing one large array would.

    Below it, each frame's temporary arrays go back to the system, and faulting them in again for
    the next frame nearly doubles the time.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _MAX_HEAP_BLOCK_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _MAX_HEAP_BLOCK_BYTES)


def parse_matrix(text: bytes, separator: bytes, shape: tuple[int, int]) -> np.ndarray | None:
    """Parse normalised lines that each end in a newline.

    Returns
    -------
    float32 of ``shape``, NaN for an empty cell; or None if a cell is not a plain number or the
    lines have another shape.

    Examples
    --------
    >>> parse_matrix(b"21,5;-3\\n0,25;\\n", b";", (2, 2))
    array([[21.5 , -3.  ],
           [ 0.25,   nan]], dtype=float32)
    """
    if len(text) < shape[0] * shape[1]:
        return None
    if separator == b"," and QUOTED_COMMA in text and b"." not in text:
        text = text.replace(QUOTED_COMMA, b".")
    _configure_allocator()
    mark = b"," if separator != b"," and b"," in text else b"."
    chunks, start = [], 0
    while start < len(text):
        stop = text.find(b"\n", start + _CHUNK_BYTES) + 1 or len(text)
        chunk = _parse_lines(text[start:stop], separator, mark, shape[1])
        if chunk is None:
            return None
        chunks.append(chunk)
        start = stop
    if not chunks or sum(map(len, chunks)) != shape[0] * shape[1]:
        return None
    return (chunks[0] if len(chunks) == 1 else np.concatenate(chunks)).reshape(shape)


def _parse_lines(text: bytes, separator: bytes, mark: bytes, width: int) -> np.ndarray | None:
    padded = np.frombuffer(text + bytes(_MAX_CELL_BYTES + 2 * _WORD_BYTES), np.uint8)
    words = np.ndarray(len(padded) - _WORD_BYTES, "<u8", padded, strides=(1,))  # at every byte
    codes, is_signed = padded[: len(text)], b"-" in text
    step = text.find(separator if width > 1 else b"\n") + 1
    if step and not len(text) % (step * width):  # all cells may have the same length
        delimiters = codes[step - 1 :: step].copy()
        separator_count = len(delimiters) - len(delimiters) // width
        length, exponent = _find_common_exponent(text, step)
        if (
            np.count_nonzero(delimiters == separator[0]) == separator_count
            and (delimiters[width - 1 :: width] == _NEWLINE).all()
        ):
            if length <= _WORD_BYTES:
                cells = words[: len(text) : step].copy()
                values = _parse_short_decimals(cells, np.array([length]), mark, is_signed, exponent)
            else:
                values = _parse_fixed_layout(text[: step - 1], codes, words, mark)
            if values is not None:
                return values
    is_newline = codes == _NEWLINE
    is_end = codes == separator[0]
    is_end |= is_newline
    ends = np.flatnonzero(is_end)
    if len(ends) != width * np.count_nonzero(is_newline) or not len(ends):
        return None
    if not is_newline[ends[width - 1 :: width]].all():
        return None
    starts = np.empty_like(ends)
    starts[0] = 0
    np.add(ends[:-1], 1, out=starts[1:])
    lengths = ends - starts
    max_length = lengths.max()
    if max_length <= _WORD_BYTES:
        values = _parse_short_decimals(words[starts], lengths, mark, is_signed)
        if values is not None:
            return values
    if max_length > _MAX_CELL_BYTES:
        return None
    return _parse_long_decimals(text, codes, words, starts, ends, mark)


def _find_common_exponent(text: bytes, step: int) -> tuple[int, int]:
    """Return the length of equally long cells without the ``e+01`` they share, and that power."""
    if step > 5 and re.fullmatch(rb"[eE][-+]0\d", text[step - 5 : step - 1]):
        suffixes = np.ndarray(len(text) // step, "<u4", text, step - 5, (step,)).copy()
        if suffixes.min() == suffixes.max():
            return step - 5, int(text[step - 4 : step - 1])
    return step - 1, 0


def _combine_digits(words: np.ndarray) -> np.ndarray:
    """Convert words of eight digit values to integers, in place: join 1, 2, then 4 digits."""
    for lane_bytes, factor in ((2, 10), (4, 100), (8, 10_000)):
        lanes = words.view(f"<u{lane_bytes}")
        lanes *= (factor << 4 * lane_bytes) + 1
        lanes >>= 4 * lane_bytes
    return words.view(np.int64)


def _parse_short_decimals(
    words: np.ndarray, lengths: np.ndarray, mark: bytes, is_signed: bool, exponent: int = 0
) -> np.ndarray | None:
    """Parse cells of up to eight characters. ``words`` and ``lengths`` are overwritten."""
    words ^= _ZEROS  # digits become 0 to 9; the decimal mark and the minus get bit 4
    is_negative = None
    if is_signed:
        is_negative = words.astype(np.uint8) == ord("-") ^ 0x30
        np.bitwise_xor(words, ord("-") ^ 0x30, out=words, where=is_negative)
    short_lengths = np.broadcast_to(lengths, words.shape).copy() if lengths.min() < 3 else None
    lengths *= -8
    lengths += 64
    words <<= lengths.view(np.uint64)  # drops what follows the cell, and pads it with zeros
    marks = words & 0x1010101010101010
    if marks.min() == marks.max():  # a fixed number of decimals, so one mask serves all cells
        marks = marks[:1].copy()
    marks >>= 4
    words ^= marks * (mark[0] ^ 0x30)
    if words.view(np.uint8).max() > 9 or np.bitwise_or.reduce(words & marks * 0xFF):
        return None
    if np.bitwise_count(marks).max() > 1:
        return None
    if short_lengths is not None:  # a cell such as "-." has no digit
        digit_counts = short_lengths - np.bitwise_count(marks)
        if is_negative is not None:
            digit_counts[is_negative] -= 1
        if ((digit_counts < 1) & (short_lengths > 0)).any():
            return None
    decimal_mask = np.negative(marks, out=marks)  # the bytes from the mark on
    decimals = words & decimal_mask
    words ^= decimals
    decimals >>= 8  # they move over the mark, which leaves a trailing zero
    words |= decimals
    values = np.empty(len(words), np.float32)
    scale = (_SCALE_BY_DECIMAL_BITS / 10.0**exponent).take(np.bitwise_count(decimal_mask))
    np.divide(_combine_digits(words), scale, out=values, casting="same_kind")
    if is_negative is not None:
        values.view(np.uint32)[:] |= is_negative.astype(np.uint32) << 31
    if short_lengths is not None:
        values[short_lengths == 0] = np.nan
    return values


def _parse_fixed_layout(
    first_cell: bytes, codes: np.ndarray, words: np.ndarray, mark: bytes
) -> np.ndarray | None:
    """Parse equally long cells whose punctuation is at the same offsets as in ``first_cell``."""
    layout = re.fullmatch(rb"(\d{1,16})[%s](\d{1,24})(?:[eE][-+](\d\d))?" % mark, first_cell)
    if layout is None:
        return None
    step = len(first_cell) + 1
    for offset in (layout.end(1), layout.end(2)) if layout[3] else (layout.end(1),):
        if (codes[offset::step] != first_cell[offset]).any():
            return None
    values, magnitudes = np.zeros(len(codes) // step), np.zeros(len(codes) // step)
    for group, totals in ((1, values), (2, values), (3, magnitudes)):
        starts, lengths = slice(layout.start(group), len(codes), step), [len(layout[group] or "")]
        if not _accumulate_digits(totals, words, starts, np.array(lengths)):
            return None
    if layout[3]:
        signs = codes[layout.start(3) - 1 :: step]
        is_negative = signs == ord("-")
        if not (is_negative | (signs == ord("+"))).all():
            return None
        np.negative(magnitudes, out=magnitudes, where=is_negative)
    return _apply_exponents(values, magnitudes.astype(np.int64) - len(layout[2]))


def _apply_exponents(mantissas: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """One multiplication or division by an exact power rounds correctly up to 15 digits."""
    if exponents.min() == exponents.max():
        exponents = exponents[:1]
    if exponents.max() > 0:
        mantissas *= _POWERS_OF_TEN.take(np.maximum(exponents, 0))
    mantissas /= _POWERS_OF_TEN.take(np.maximum(-exponents, 0))
    with np.errstate(over="ignore"):
        return mantissas.astype(np.float32)


def _locate_in_cells(
    codes: np.ndarray, code: int, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Return the position of the character ``code`` in each cell, or the cell's end."""
    positions = starts + codes[starts[0] : ends[0]].tobytes().find(code)  # as in the first cell
    is_inside = (positions >= starts).all() and (positions < ends).all()
    if is_inside and (codes[positions] == code).all():
        return positions
    positions = np.flatnonzero(codes == code)
    if len(positions) == len(ends) and (positions >= starts).all() and (positions < ends).all():
        return positions
    located = ends.copy()
    located[np.searchsorted(starts, positions, "right") - 1] = positions
    return np.minimum(located, ends)


def _accumulate_digits(
    totals: np.ndarray, words: np.ndarray, starts: np.ndarray | slice, lengths: np.ndarray
) -> bool:
    """Append each cell's ``lengths`` digits to ``totals``. Return whether all were digits."""
    min_length, max_length = lengths.min(), lengths.max()
    if min_length == max_length:
        lengths = lengths[:1]
    for offset in range(0, max_length, _WORD_BYTES):
        counts = np.array([_WORD_BYTES])
        digits = words[offset:][starts] ^ np.uint64(_ZEROS)
        if offset + _WORD_BYTES > min_length:
            counts = np.minimum(np.maximum(lengths - offset, 0), _WORD_BYTES)
            digits <<= (64 - 8 * counts).view(np.uint64)
        if digits.view(np.uint8).max() > 9:
            return False
        totals *= _POWERS_OF_TEN.take(counts)
        totals += _combine_digits(digits)
    return True


def _skip_signs(first_codes: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions after an optional sign, and whether it is a minus."""
    is_negative = first_codes == ord("-")
    return np.where(is_negative | (first_codes == ord("+")), starts + 1, starts), is_negative


def _parse_long_decimals(
    text: bytes,
    codes: np.ndarray,
    words: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    mark: bytes,
) -> np.ndarray | None:
    """Parse cells of any length, with optional signs and exponents, or ``nan``."""
    is_missing = starts == ends
    if b"n" in text or b"N" in text:
        is_nan = ((words[starts] | 0x202020) & 0xFFFFFF == _NAN_WORD) & (ends - starts == 3)
        starts, is_missing = np.where(is_nan, ends, starts), is_missing | is_nan
    mantissa_ends, exponents = ends, np.zeros(1, np.int64)
    if b"e" in text or b"E" in text:
        mantissa_ends = _locate_in_cells(codes | 0x20, ord("e"), starts, ends)
        after_letter = np.minimum(mantissa_ends + 1, ends)
        exponent_starts, is_negative = _skip_signs(codes[after_letter], after_letter)
        lengths, magnitudes = ends - exponent_starts, np.zeros(len(ends))
        if lengths.max() > 2 or ((lengths < 1) & (mantissa_ends < ends)).any():
            return None
        if not _accumulate_digits(magnitudes, words, exponent_starts, lengths):
            return None
        exponents = np.where(is_negative, -magnitudes, magnitudes).astype(np.int64)
    marks = _locate_in_cells(codes, mark[0], starts, mantissa_ends)
    is_negative = np.zeros(1, bool)
    if b"-" in text or b"+" in text:
        starts, is_negative = _skip_signs(codes[starts], starts)
    integer_lengths, decimal_lengths = marks - starts, np.maximum(mantissa_ends - marks - 1, 0)
    values = np.zeros(len(ends))
    if (
        ((integer_lengths + decimal_lengths < 1) & ~is_missing).any()
        or not _accumulate_digits(values, words, starts, integer_lengths)
        or not _accumulate_digits(values, words, marks + 1, decimal_lengths)
    ):
        return None
    values = _apply_exponents(values, exponents - decimal_lengths)
    if is_negative.any():
        np.negative(values, out=values, where=is_negative)
    values[is_missing] = np.nan
    return values
