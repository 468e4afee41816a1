"""Bounds-checked reading of binary camera files, whose headers may be corrupt."""

import math
import os
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from undersight.core.errors import FormatError, LimitError
from undersight.core.frames import Frames
from undersight.core.limits import check_shape
from undersight.core.parallel import map_in_threads
from undersight.core.text import format_count, pluralize
from undersight.io.memory_map import map_file
from undersight.io.recordings.frame_cache import DecodedFrames

MAX_SENSOR_PIXELS = 4096 * 4096  # five times the largest thermal image that cameras write
_LOOKUP_CHUNK_PIXELS = 2**15  # NumPy widens the indices to 64 bits; this many stay in the cache


class ByteSource:
    """A file's bytes. Each read is checked against the file size before anything is allocated."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self.file = path, file
        self.size = file.seek(0, os.SEEK_END)

    def require_range(self, offset: int, length: int, description: str) -> None:
        """Raise `FormatError`, naming ``description``, unless the range is inside the file."""
        if offset < 0 or offset + length > self.size:
            problem = f"truncated or damaged: {description} extends past the end of the file"
            raise FormatError(self.path, problem, offset)

    def read_exactly(self, offset: int, length: int, description: str) -> bytes:
        """Read a range that must be inside the file."""
        self.require_range(offset, length, description)
        return self.read_available(offset, length)

    def read_available(self, offset: int, length: int) -> bytes:
        """Read the part of a range that is inside the file."""
        self.file.seek(min(offset, self.size))
        return self.file.read(max(0, min(length, self.size - offset)))

    def unpack_fields(self, layout: str, offset: int, description: str) -> tuple[Any, ...]:
        """Read the `struct` ``layout`` at ``offset``."""
        data = self.read_exactly(offset, struct.calcsize(layout), description)
        return struct.unpack(layout, data)


@contextmanager
def open_source(path: Path) -> Iterator[ByteSource]:
    """Open ``path`` for one operation. Raise `FormatError` if it cannot be read."""
    try:
        with path.open("rb") as file:
            yield ByteSource(path, file)
    except OSError as error:
        raise FormatError(path, f"cannot be read: {error.strerror}") from None


def decode_c_string(field: bytes) -> str:
    """Return the printable characters of a zero-terminated Latin-1 field."""
    return "".join(filter(str.isprintable, field.partition(b"\0")[0].decode("latin-1"))).strip()


def build_metadata(**values: object) -> dict[str, object]:
    """Drop empty and non-finite values, and round floats to single precision."""
    return {
        name: float(f"{value:.6g}") if isinstance(value, float) else value
        for name, value in values.items()
        if value not in (None, "") and not (isinstance(value, float) and not math.isfinite(value))
    }


def check_sensor_shape(height: int, width: int, path: Path) -> None:
    """Raise `FormatError` or `LimitError` for a frame size that no thermal camera has."""
    if height < 1 or width < 1:
        raise FormatError(path, f"damaged: its header states frames of {width}×{height} pixels")
    if height * width > MAX_SENSOR_PIXELS:
        raise LimitError(
            f"{path}: frames of {width:,}×{height:,} pixels, "
            f"but the limit for camera files is {MAX_SENSOR_PIXELS:,} pixels per frame"
        )


def format_lost_frames(lost_count: int, kept_count: int) -> str:
    """Return the warning for a file that has lost frames."""
    lost = f"{format_count(lost_count, 'frame')} {pluralize(lost_count, 'was', 'were')} lost"
    return f"The file is truncated or damaged: {lost}, {kept_count:,} kept."


def map_frames(
    source: ByteSource,
    offset: int,
    shape: tuple[int, int],
    dtype: str,
    stated_count: int,
    header_bytes: int = 0,
) -> tuple[np.ndarray, list[str]]:
    """Memory-map the complete frames from byte ``offset`` on.

    Parameters
    ----------
    stated_count : the frame count in the file header, or 0 if it has none.
    header_bytes : the length of the header before each frame.

    Returns
    -------
    The frames, and warnings.
    """
    check_sensor_shape(*shape, source.path)
    pixel_bytes = np.dtype(dtype).itemsize
    stride = header_bytes + shape[0] * shape[1] * pixel_bytes
    source.require_range(offset, stride, "the first frame")
    count, remainder = divmod(source.size - offset, stride)
    check_shape((count, *shape), source.path)
    warnings = []
    if stated_count > count or (remainder and not stated_count):
        warnings.append(format_lost_frames(max(stated_count - count, 1), count))
    elif 0 < stated_count < count:
        warnings.append(f"The header counts {stated_count:,} frames, but the file holds {count:,}.")
    strides = (stride, shape[1] * pixel_bytes, pixel_bytes)
    buffer = map_file(source.path)
    return np.ndarray((count, *shape), dtype, buffer, offset + header_bytes, strides), warnings


def apply_lookup_table(table: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """Fill the contiguous array ``out`` with ``table[counts]``."""
    indices, values = counts.reshape(-1), out.reshape(-1)
    for start in range(0, len(indices), _LOOKUP_CHUNK_PIXELS):
        span = slice(start, start + _LOOKUP_CHUNK_PIXELS)
        table.take(indices[span], out=values[span], mode="wrap")  # the default mode buffers out


def convert_counts(
    counts: np.ndarray, convert: Callable[[np.ndarray], np.ndarray], out: np.ndarray
) -> int:
    """Fill ``out`` with ``convert(counts)``, and NaN for a zero count. Return the NaN count.

    The lookup table spans only this frame's counts. It is therefore cheap enough for every frame
    to have a different calibration.
    """
    low, high = int(counts.min()), int(counts.max()) + 1
    table = np.empty(high, np.float32)
    with np.errstate(all="ignore"):
        table[low:] = convert(np.arange(low, high))
    table[0] = np.nan
    apply_lookup_table(table, counts, out)
    return int(np.count_nonzero(np.isnan(out))) if np.isnan(table[low:]).any() else 0


def decode_frames(
    shape: tuple[int, int, int],
    decode_frame: Callable[[int, np.ndarray], int],
    warnings: list[str],
) -> Frames:
    """Return float32 frames that ``decode_frame(index, out)`` fills on demand, in parallel.

    ``decode_frame`` returns its number of NaN pixels. One entry of ``warnings`` is kept up to date
    with the total over the frames read so far, because a full count would read the whole file.
    """
    counted_frames: set[int] = set()
    lock, total, warning_index = threading.Lock(), 0, None

    def update_warning(nan_counts: dict[int, int]) -> None:
        nonlocal total, warning_index
        with lock:
            new_frames = {index for index, count in nan_counts.items() if count} - counted_frames
            if not new_frames:
                return
            counted_frames.update(new_frames)
            total += sum(nan_counts[index] for index in new_frames)
            if warning_index is None:
                warning_index = len(warnings)
                warnings.append("")
            scope = f" in {len(counted_frames):,} of the frames read" if shape[0] > 1 else ""
            warnings[warning_index] = (
                f"{format_count(total, 'pixel')}{scope} had a zero count "
                "or a count outside the calibration: marked NaN."
            )

    def read_frames(start: int, stop: int) -> np.ndarray:
        block, indices = np.empty((stop - start, *shape[1:]), np.float32), range(start, stop)
        counts = map_in_threads(lambda index: decode_frame(index, block[index - start]), indices)
        update_warning(dict(zip(indices, counts, strict=True)))
        return block

    first_frame = read_frames(0, 1)
    return first_frame if shape[0] == 1 else DecodedFrames(shape[0], first_frame, read_frames)
