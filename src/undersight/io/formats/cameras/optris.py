"""Optris snapshots (.optris) and RAVI recordings, in counts.

Both store the sensor's energy values. The curve from energy to temperature is specific to each
camera and is not in the file. There is no public specification.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.limits import MAX_FRAMES, check_shape
from undersight.core.recording import Recording
from undersight.io.formats.binary import (
    ByteSource,
    build_metadata,
    check_sensor_shape,
    format_lost_frames,
    open_source,
)
from undersight.io.memory_map import map_file
from undersight.io.recordings.frame_cache import DecodedFrames
from undersight.io.recordings.reader import ReadOptions

NAME = "Optris"

_SNAPSHOT_SIGNATURE = b"Optris\0"
# The metadata block: its length and version, the serial number, the width and the height.
_METADATA_LAYOUT = struct.Struct("<2HI2H")
_METADATA_VERSIONS = range(1000, 1100)
_TICKS_OFFSET = 48  # .NET ticks of 100 ns since the year 1
_GPS_END = 264  # in a snapshot: the offset of the length of the display settings
_MAX_SIGNED_MAGNITUDE = 2**14  # newer software centres the energy on 0, older on 32,768
_MAX_CHUNKS = 4 * MAX_FRAMES
_WARNING = (
    "Optris files hold the sensor's energy values without the camera's calibration curve, so the "
    "values are counts and not °C. For °C, export CSV or TIFF from PIX Connect."
)


def recognises(path: Path, head: bytes) -> bool:
    is_avi = head.startswith(b"RIFF") and head.startswith(b"AVI ", 8)
    is_ravi = path.suffix.lower() == ".ravi" or (b"YUY2" in head[:512] and b"INFOMETA" in head)
    return head.startswith(_SNAPSHOT_SIGNATURE) or (is_avi and is_ravi)


def read(path: Path, options: ReadOptions) -> Recording:
    with open_source(path) as source:
        if source.read_available(0, len(_SNAPSHOT_SIGNATURE)) == _SNAPSHOT_SIGNATURE:
            return _read_snapshot(source)
        return _read_ravi(source)


def _read_snapshot(source: ByteSource) -> Recording:
    block = source.read_exactly(8, _TICKS_OFFSET + 8, "the Optris header")
    _, _, _, width, height = _METADATA_LAYOUT.unpack_from(block)
    check_sensor_shape(height, width, source.path)
    (settings_bytes,) = source.unpack_fields("<H", _GPS_END, "the Optris header")
    offset, byte_count = _GPS_END + settings_bytes, 2 * width * height
    if offset + byte_count != source.size:
        problem = f"its length does not fit {width}×{height} pixels; export CSV from PIX Connect"
        raise FormatError(source.path, f"truncated, or an unknown Optris variant: {problem}")
    counts = np.frombuffer(source.read_available(offset, byte_count), "<u2").reshape(height, width)
    frame = counts.view(_select_dtype(counts))
    return Recording(frame, np.zeros(1), "counts", None, _parse_metadata(block), [_WARNING])


def _select_dtype(counts: np.ndarray) -> str:
    sample = counts[::4, ::4].view("<i2").astype(np.int32)
    return "<i2" if np.median(abs(sample)) < _MAX_SIGNED_MAGNITUDE else "<u2"


def _parse_metadata(block: bytes) -> dict[str, object]:
    _, _, serial_number, _, _ = _METADATA_LAYOUT.unpack_from(block)
    ticks, recorded = int.from_bytes(block[_TICKS_OFFSET : _TICKS_OFFSET + 8], "little"), None
    with suppress(OverflowError):
        moment = datetime.min + timedelta(microseconds=ticks // 10)
        recorded = moment.isoformat(timespec="milliseconds") if ticks else None
    return build_metadata(camera="Optris", serial_number=str(serial_number), recorded=recorded)


def _iter_chunks(source: ByteSource) -> Iterator[tuple[bytes, int, int]]:
    """Yield the code, offset and length of every RIFF chunk, entering the lists."""
    position = 0
    for _ in range(_MAX_CHUNKS):
        header = source.read_available(position, 8)
        if len(header) < 8 or not header.strip(b"\0"):
            return
        code, length = header[:4], int.from_bytes(header[4:], "little")
        if code in (b"RIFF", b"LIST"):
            position += 12
        else:
            yield code, position + 8, length
            position += 8 + length + length % 2


def _read_ravi(source: ByteSource) -> Recording:
    """Read an AVI file whose "YUY2" frames are 16-bit counts, with one row of metadata."""
    width = height = stated_count = scale = rate = slot_count = 0
    offsets, slots = [], []
    for code, offset, length in _iter_chunks(source):
        if code == b"avih":
            width, height = source.unpack_fields("<32x2I", offset, "the AVI header")
        elif code == b"strh" and not rate:
            scale, rate, stated_count = source.unpack_fields("<20x2I4xI", offset, "the AVI header")
        elif code in (b"00db", b"00dc"):  # an empty chunk is a dropped frame
            if 0 < length == 2 * width * height and offset + length <= source.size:
                offsets.append(offset)
                slots.append(slot_count)
            slot_count += 1
    if not offsets or height < 2:
        problem = "an Optris RAVI recording without a complete 16-bit frame"
        raise FormatError(source.path, f"{problem}; export the frames as CSV from PIX Connect")
    check_sensor_shape(height, width, source.path)
    check_shape((len(offsets), height, width), source.path)
    first_row = source.read_available(offsets[0], 2 * width).ljust(_METADATA_LAYOUT.size, b"\0")
    _, version, _, stated_width, _ = _METADATA_LAYOUT.unpack_from(first_row)
    has_leading_metadata = version in _METADATA_VERSIONS and stated_width == width
    # Older files have the metadata in the last row, unless the height is that of the sensor.
    rows = slice(1, None) if has_leading_metadata else slice(height - height % 2)
    buffer = map_file(source.path)
    dtype = _select_dtype(np.ndarray((height, width), "<u2", buffer, offsets[0])[rows])

    def read_frames(start: int, stop: int) -> np.ndarray:
        block = np.empty((stop - start, len(range(height)[rows]), width), dtype)
        for frame, offset in zip(block, offsets[start:stop], strict=True):
            frame[:] = np.ndarray((height, width), dtype, buffer, offset)[rows]
        return block

    warnings = [_WARNING]
    if (lost_count := max(stated_count, slot_count) - len(offsets)) > 0:
        warnings.append(format_lost_frames(lost_count, len(offsets)))
    times = (np.array(slots) - slots[0]) * scale / rate if rate and scale else None
    metadata = _parse_metadata(first_row) if has_leading_metadata else {"camera": "Optris"}
    frames = DecodedFrames(len(offsets), read_frames(0, 1), read_frames)
    return Recording(frames, times, "counts", None, dict(metadata), warnings)
