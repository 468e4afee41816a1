"""Cedip and FLIR PTW: counts, each frame preceded by a header with its time of day.

The offsets are those of the Altair reference guide, as pyradi records them.
"""

import struct
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.recording import Recording
from undersight.io.formats.binary import build_metadata, decode_c_string, map_frames, open_source
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.timestamps import compute_frame_times
from undersight.io.times import unwrap_clock

NAME = "Cedip PTW"

_MAX_RATE_MISMATCH = 0.05
_HEADER_BYTES, _TIMESTAMP_HEADER_BYTES = 411, 163
_LOCK_IN_LINE = (1220, 3907, 1204, 2382)


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith((b"CED\0", b"AIO\0"))


def read(path: Path, options: ReadOptions) -> Recording:
    with open_source(path) as source:
        header = source.read_exactly(0, _HEADER_BYTES, "the PTW header")
        start, frame_header_bytes, word_count, stated_count = struct.unpack_from(
            "<2I4x2I", header, 11
        )
        columns, rows = struct.unpack_from("<2H", header, 377)
        if start < _HEADER_BYTES or word_count not in (0, rows * columns, 2 * rows * columns):
            raise FormatError(path, "damaged: the sizes in the PTW header disagree", 11)
        frames, warnings = map_frames(
            source, start, (rows, columns), "<u2", stated_count, frame_header_bytes
        )
        stride = frames.strides[0]
        timestamps = [
            _parse_time_of_day(
                source.read_available(
                    start + index * stride, min(frame_header_bytes, _TIMESTAMP_HEADER_BYTES)
                )
            )
            for index in range(len(frames))
        ]
    if rows > 1 and tuple(frames[0, 0, :4]) == _LOCK_IN_LINE:
        frames = frames[:, 1:]  # that row is the lock-in signal, not part of the image
    period, integration = struct.unpack_from("<2f", header, 403)
    rate = float(f"{1 / period:.6g}") if period > 0 else None
    times, time_warnings = compute_frame_times(unwrap_clock(np.array(timestamps)), rate)
    (is_rescaled,) = struct.unpack_from("<H", header, 277)
    recording = Recording(
        frames,
        times,
        "unknown" if is_rescaled else "counts",
        metadata=build_metadata(
            camera=decode_c_string(header[44:64]),
            serial_number=decode_c_string(header[220:231]),
            lens=decode_c_string(header[64:84]),
            sensor_rate_hz=rate,
            integration_time_s=integration or None,
            recorded=_format_recorded_time(header, timestamps[0]),
        ),
        warnings=warnings + time_warnings,
    )
    if rate and recording.fps and abs(recording.fps / rate - 1) > _MAX_RATE_MISMATCH:
        recording.warnings.append(
            f"The header gives the sensor's rate as {rate:.4g} Hz, but the frames' timestamps, "
            f"which were used, give {recording.fps:.4g} Hz."
        )
    return recording


def _parse_time_of_day(header: bytes) -> float:
    """Return the seconds since midnight in a frame header, or NaN."""
    minute, hour, hundredths, second, thousandths, millionths = struct.unpack(
        "<80x4B76xBH", header.ljust(_TIMESTAMP_HEADER_BYTES, b"\0")
    )
    seconds = 3600 * hour + 60 * minute + second + hundredths / 1e2 + thousandths / 1e3
    is_valid = hour < 24 and minute < 60 and second < 61
    return seconds + (millionths / 1e6 if millionths < 1000 else 0) if is_valid else float("nan")


def _format_recorded_time(header: bytes, time_of_day: float) -> str | None:
    year, day, month = struct.unpack_from("<H2B", header, 35)
    try:
        moment = datetime(year, month, day) + timedelta(seconds=time_of_day)
    except (ValueError, OverflowError):
        return None
    return moment.isoformat(timespec="milliseconds")
