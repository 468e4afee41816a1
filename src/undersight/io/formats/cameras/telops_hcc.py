"""Telops HCC: 16-bit frames, each after a header with its scale and time.

The header layout is that of IRFM/librir. A value is ``count * 2**DataExp + DataOffset``.
"""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.recording import Recording, Unit
from undersight.io.formats.binary import build_metadata, decode_frames, map_frames, open_source
from undersight.io.memory_map import map_file
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.timestamps import compute_frame_times
from undersight.io.recordings.units import ZERO_CELSIUS

NAME = "Telops HCC"

_SIGNATURE = b"TC"
_HEADER_FIELDS = {  # name: (dtype, offset)
    "signature": ("S2", 0),
    "header_bytes": ("<u2", 4),
    "data_offset": ("<f4", 12),
    "data_exponent": ("i1", 16),
    "exposure_time": ("<u4", 24),  # 10 ns
    "calibration_mode": ("u1", 28),
    "width": ("<u2", 32),
    "height": ("<u2", 34),
    "frame_rate": ("<u4", 44),  # mHz
    "unix_seconds": ("<u4", 100),
    "subseconds": ("<u4", 104),  # 100 ns
}
_HEADER_DTYPE = np.dtype(_HEADER_FIELDS)  # type: ignore[call-overload]  # valid, but untyped
_MIN_HEADER_BYTES = 256
_TEMPERATURE_MODE, _RADIANCE_MODES = 2, (3, 4)
_MIN_INVALID_COUNT = 0xFFF1  # codes for bad, saturated and uncalibrated pixels


def recognises(path: Path, head: bytes) -> bool:
    if not head.startswith(_SIGNATURE) or len(head) < _MIN_HEADER_BYTES:
        return False
    header = np.frombuffer(head, _HEADER_DTYPE, 1)[0]
    header_bytes, row_bytes = int(header["header_bytes"]), 2 * int(header["width"])
    is_whole_rows = row_bytes > 0 and header_bytes % row_bytes == 0
    return header_bytes >= _MIN_HEADER_BYTES and b"\0" in head[:16] and is_whole_rows


def read(path: Path, options: ReadOptions) -> Recording:
    with open_source(path) as source:
        data = source.read_exactly(0, _MIN_HEADER_BYTES, "the HCC header")
        first = np.frombuffer(data, _HEADER_DTYPE, 1)[0]
        shape = int(first["height"]), int(first["width"])
        counts, warnings = map_frames(source, 0, shape, "<u2", 0, int(first["header_bytes"]))
    headers = np.ndarray(len(counts), _HEADER_DTYPE, map_file(path), 0, counts.strides[:1]).copy()
    for name in ("signature", "width", "height", "calibration_mode"):
        if (headers[name] != first[name]).any():
            index = int(np.argmax(headers[name] != first[name]))
            problem = f"the {name.replace('_', ' ')} of frame {index + 1} differs from the first's"
            raise FormatError(path, f"damaged or inconsistent: {problem}")
    seconds = headers["unix_seconds"].astype(np.int64) - int(first["unix_seconds"])
    rate = int(first["frame_rate"]) / 1000
    times, time_warnings = compute_frame_times(seconds + headers["subseconds"] / 1e7, rate)
    warnings += time_warnings
    unit: Unit = "counts"
    gains, offsets = np.ones(len(counts), np.float32), np.zeros(len(counts), np.float32)
    if (mode := first["calibration_mode"]) == _TEMPERATURE_MODE or mode in _RADIANCE_MODES:
        unit, zero = ("°C", ZERO_CELSIUS) if mode == _TEMPERATURE_MODE else ("unknown", 0)
        with np.errstate(all="ignore"):
            gains = np.exp2(headers["data_exponent"].astype(np.float32))
            offsets = (headers["data_offset"].astype(np.float64) - zero).astype(np.float32)
    if mode in _RADIANCE_MODES:
        warnings.append("The file holds in-band radiance or irradiance, and not temperatures.")

    def decode_frame(index: int, out: np.ndarray) -> int:
        frame = counts[index]
        with np.errstate(all="ignore"):
            np.multiply(frame, gains[index], out=out)
            if offsets[index]:
                out += offsets[index]
        if frame.max() < _MIN_INVALID_COUNT:
            return 0
        is_invalid = frame >= _MIN_INVALID_COUNT
        out[is_invalid] = np.nan
        return int(np.count_nonzero(is_invalid))

    start = int(first["unix_seconds"]) + int(first["subseconds"]) / 1e7
    recorded = datetime.fromtimestamp(start, UTC).isoformat(timespec="milliseconds")
    metadata = build_metadata(
        camera="Telops",
        recorded=recorded if first["unix_seconds"] else None,
        sensor_rate_hz=rate or None,
        integration_time_s=int(first["exposure_time"]) * 1e-8 or None,
    )
    frames = decode_frames((len(counts), *shape), decode_frame, warnings)
    return Recording(frames, times, unit, None, metadata, warnings)
