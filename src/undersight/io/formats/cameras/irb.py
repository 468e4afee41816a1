"""InfraTec IRB: a chain of directories, and frames that each carry a table from counts to kelvin.

There is no public specification. The layout is the one that the readers jonathanschilling/irb,
tomsoftware/Irbis-File-Format and Thermavip agree on.
"""

import struct
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from undersight.core.errors import FormatError, LimitError
from undersight.core.limits import MAX_FRAMES, check_shape
from undersight.core.recording import Recording
from undersight.io.formats.binary import (
    ByteSource,
    build_metadata,
    check_sensor_shape,
    convert_counts,
    decode_c_string,
    decode_frames,
    format_lost_frames,
    open_source,
)
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.timestamps import compute_frame_times
from undersight.io.recordings.units import ZERO_CELSIUS
from undersight.io.times import SECONDS_PER_DAY

NAME = "InfraTec IRB"

_IMAGE, _NEXT_DIRECTORY = 1, 4
_ENTRY_BYTES, _FRAME_HEADER_BYTES = 32, 1728
_PLAIN, _RUN_LENGTHS, _DIFFERENCES = 0, 1, 2
_TABLE = slice(60, 60 + 4 * 257)  # kelvin at every 256th count
_MIN_COMPRESSED_VERSION = 101
_MAX_SERIAL_DAYS = 1e5
_MAX_KELVIN = 1e4
_MIN_CLOCK_STEP_S = 1e-6
_MAX_CLOCK_ERROR_S, _MAX_CLOCK_DRIFT = 2.0, 0.01  # against the dates, which may be in whole seconds
_LONG_CODE_PREFIX = 0xC000_0000


class _IrbFrame(NamedTuple):
    offset: int
    length: int
    compression: int
    shape: tuple[int, int]
    days: float  # since 30 December 1899
    clock: bytes  # milliseconds on the camera's clock, as float32 or uint32


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(b"\xffIRB\0")


def read(path: Path, options: ReadOptions) -> Recording:
    path = path.absolute()
    with open_source(path) as source:
        frames, lost_count = _index_frames(source)
        header = source.read_available(frames[0].offset, _FRAME_HEADER_BYTES)
    times, warnings = compute_frame_times(_select_timestamps(frames))
    if lost_count:
        warnings.append(format_lost_frames(lost_count, len(frames)))
    emissivity, distance = struct.unpack_from("<2f", header, 24)
    if 0 < emissivity < 1:
        warnings.append(
            f"The file states an emissivity of {emissivity:.2f}. The temperatures are those of its "
            "table, with no further correction, and may differ from those that IRBIS shows."
        )

    def decode_frame(index: int, out: np.ndarray) -> int:
        with open_source(path) as source:
            return _decode_frame(source, frames[index], out)

    shape = (len(frames), *frames[0].shape)
    check_shape(shape, path)
    metadata = build_metadata(
        camera=decode_c_string(header[1226:1246]),
        recorded=_format_recorded_time(frames[0].days),
        emissivity=emissivity,
        distance=distance,
    )
    decoded = decode_frames(shape, decode_frame, warnings)
    return Recording(decoded, times, "°C", metadata=metadata, warnings=warnings)


def _iter_image_entries(source: ByteSource) -> Iterator[tuple[int, int, int]]:
    """Yield the version, offset and length of each image that the directories list."""
    position, count = source.unpack_fields("<25x2I", 0, "the IRB header")
    while position != source.size:
        directory = source.read_exactly(
            position, min(count, MAX_FRAMES) * _ENTRY_BYTES, "the directory"
        )
        entries = list(struct.iter_unpack("<H2xI4x2I12x", directory))
        links = [entry[2:] for entry in entries if entry[0] == _NEXT_DIRECTORY]
        next_position, next_bytes = links[0] if links else (0, 0)
        for entry_type, version, offset, length in entries:
            # A sequence ends with a spare entry that has the same offset as the link.
            if entry_type == _IMAGE and length and offset != next_position:
                yield version, offset, length
        if next_position < position + max(len(directory), 1):
            return
        position, count = next_position, next_bytes // _ENTRY_BYTES


def _index_frames(source: ByteSource) -> tuple[list[_IrbFrame], int]:
    """Return the complete frames, and the number of unreadable ones."""
    frames: list[_IrbFrame] = []
    lost_count, problem = 0, None
    try:
        for entry in _iter_image_entries(source):
            try:
                frames.append(_parse_frame_header(source, *entry))
            except (FormatError, LimitError) as error:
                lost_count, problem = lost_count + 1, problem or error
            if len(frames) + lost_count > MAX_FRAMES:
                break
    except FormatError as error:
        lost_count, problem = max(lost_count, 1), problem or error
    if not frames:
        raise problem or FormatError(source.path, "an IRB file that holds no thermal image")
    if sum(frame.length for frame in frames) > source.size:
        raise FormatError(source.path, "damaged: the directory lists more than the file holds")
    kept = [frame for frame in frames if frame.shape == frames[0].shape]
    return kept, lost_count + len(frames) - len(kept)


def _parse_frame_header(source: ByteSource, version: int, offset: int, length: int) -> _IrbFrame:
    header = source.read_exactly(offset, _FRAME_HEADER_BYTES, "a frame")
    depth, compression, columns, rows = struct.unpack_from("<4H", header)
    check_sensor_shape(rows, columns, source.path)
    plain_length = _FRAME_HEADER_BYTES + 2 * rows * columns
    if (
        depth != 2
        or compression > _DIFFERENCES
        or (version < _MIN_COMPRESSED_VERSION and length != plain_length)
    ):
        problem = (
            f"an InfraTec IRB variant that is not read (version {version}, {depth} bytes per "
            f"pixel, compression {compression}); export ASCII from IRBIS"
        )
        raise FormatError(source.path, problem, offset)
    # Both compressions need at least one byte per pixel, and neither more than three.
    if length < plain_length - (rows * columns if compression else 0):
        raise FormatError(source.path, f"damaged: too short for {columns}×{rows} pixels", offset)
    length = min(length, plain_length + (rows * columns if compression else 0))
    source.require_range(offset, length, "a frame")
    days, clock = struct.unpack_from("<d4s", header, 1624)
    return _IrbFrame(offset, length, compression, (rows, columns), days, clock)


def _select_timestamps(frames: list[_IrbFrame]) -> np.ndarray:
    """Return the camera's clock if it increases and matches the dates, else the dates.

    Public readers disagree on the clock's type. An integer read as a float has negligible steps.
    """
    days = np.array([frame.days for frame in frames])
    dates = np.where((days > 0) & (days < _MAX_SERIAL_DAYS), days, np.nan) * SECONDS_PER_DAY
    duration = dates[-1] - dates[0]
    for dtype in ("<f4", "<u4"):
        milliseconds = np.frombuffer(b"".join(frame.clock for frame in frames), dtype)
        if not np.isfinite(milliseconds).all():
            continue
        clock = milliseconds.astype(np.float64) / 1000
        error = abs(clock[-1] - clock[0] - duration)
        disagrees = duration > 0 and error > _MAX_CLOCK_ERROR_S + _MAX_CLOCK_DRIFT * duration
        if (np.diff(clock) >= _MIN_CLOCK_STEP_S).all() and not disagrees:
            return clock
    return dates


def _format_recorded_time(days: float) -> str | None:
    if not 0 < days < _MAX_SERIAL_DAYS:
        return None
    moment = datetime(1899, 12, 30) + timedelta(milliseconds=round(days * SECONDS_PER_DAY * 1000))
    return moment.isoformat(timespec="milliseconds")


def _decode_frame(source: ByteSource, frame: _IrbFrame, out: np.ndarray) -> int:
    data = source.read_exactly(frame.offset, frame.length, "a frame")
    stored = np.frombuffer(data, np.uint8, offset=_FRAME_HEADER_BYTES)
    if frame.compression == _PLAIN:
        counts = stored.view("<u2")
    else:
        expand = _decode_run_lengths if frame.compression == _RUN_LENGTHS else _decode_differences
        counts = expand(stored, out.size)
    if len(counts) != out.size:
        raise FormatError(source.path, "damaged: a compressed frame is too short", frame.offset)
    # The table's ends hold other data; the calibration is the increasing run at the median count.
    with np.errstate(invalid="ignore"):
        kelvin = np.frombuffer(data[_TABLE], "<f4").astype(np.float64)
        is_increasing = (
            (np.diff(kelvin) >= 0)
            & (kelvin[1:] > 0)
            & (kelvin[1:] < _MAX_KELVIN)
            & (kelvin[:-1] >= 0)
        )
    run_indices = np.cumsum(~is_increasing)
    median_index = int(np.median(counts[:: 1 + len(counts) // 1000])) >> 8
    is_valid = is_increasing & (run_indices == run_indices[median_index])

    def to_celsius(levels: np.ndarray) -> np.ndarray:
        values = np.interp(levels / 256, np.arange(len(kelvin)), kelvin) - ZERO_CELSIUS
        return np.where(is_valid[levels >> 8], values, np.nan)

    return convert_counts(counts.reshape(frame.shape), to_celsius, out)


def _decode_run_lengths(stored: np.ndarray, pixels: int) -> np.ndarray:
    """All low bytes come first, then pairs of a run's length and its high byte."""
    lengths, highs = stored[pixels:-1:2], stored[pixels + 1 :: 2]
    runs = np.searchsorted(np.cumsum(lengths, dtype=np.int64), pixels) + 1
    high = np.repeat(highs[:runs], lengths[:runs])[:pixels]
    return high.astype(np.uint16) << 8 | stored[: len(high)]


def _decode_differences(stored: np.ndarray, pixels: int) -> np.ndarray:
    """The first count, then a code for each step: 8 bits, or 19 if its first two are set.

    The bits are packed into little-endian words from the top, and a code's last bit is its sign.
    """
    words = stored[: len(stored) // 2 * 2].view("<u2")
    stream = np.append(words[1:], np.zeros(2, np.uint16)).astype(">u2").view(np.uint8)
    windows = np.ndarray(len(stream) - 3, ">u4", stream, strides=(1,)).astype(np.uint32)
    # Only the rare long codes move the byte boundaries, so only they are visited one by one.
    long_at_shift = [(windows << shift >= _LONG_CODE_PREFIX).tobytes() for shift in range(8)]
    widths = np.full(pixels - 1, 8)
    byte = shift = code = 0
    while (long_byte := long_at_shift[shift].find(1, byte)) >= 0:
        code += long_byte - byte
        if code >= len(widths):
            break
        widths[code], code = 19, code + 1
        byte, shift = divmod(8 * long_byte + shift + 19, 8)
    ends = np.cumsum(widths)
    starts = (ends - widths)[ends <= 16 * (len(words) - 1)]
    bits = (windows[starts >> 3] << (starts & 7)) & 0xFFFF_FFFF
    codes = np.where(bits >= _LONG_CODE_PREFIX, (bits >> 13) - 192 * 2047, bits >> 24)
    steps = np.where(codes & 1, -(codes >> 1), codes >> 1)
    return np.cumsum(np.append(words[:1], steps)).astype(np.uint16)
