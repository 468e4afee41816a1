"""FLIR Public image Format: one frame, usually in kelvin. The offsets are ExifTool's."""

import struct
from datetime import datetime
from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.recording import Recording, Unit
from undersight.io.formats.binary import (
    build_metadata,
    check_sensor_shape,
    decode_c_string,
    open_source,
)
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.units import ZERO_CELSIUS

NAME = "FLIR FPF"

_HEADER_BYTES = 892
_PIXEL_TYPES = ("i2", "i4", "f4", "f8")
_CONTENTS = ("temperature", "temperature difference", "object signal", "object signal difference")


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(b"FPF Public Image Format")


def read(path: Path, options: ReadOptions) -> Recording:
    with open_source(path) as source:
        header = source.read_exactly(0, _HEADER_BYTES, "the FPF header")
        order = "<" if header[0x20] else ">"
        start, content, pixel_type, columns, rows = struct.unpack_from(f"{order}I4H", header, 0x24)
        if start < _HEADER_BYTES or content >= len(_CONTENTS) or pixel_type >= len(_PIXEL_TYPES):
            raise FormatError(path, "damaged: the FPF header describes no known image", 0x24)
        check_sensor_shape(rows, columns, path)
        dtype = np.dtype(order + _PIXEL_TYPES[pixel_type])
        data = source.read_exactly(start, rows * columns * dtype.itemsize, "the image")
    with np.errstate(all="ignore"):
        frame = np.frombuffer(data, dtype).reshape(rows, columns).astype(np.float32)
    frame[~np.isfinite(frame)] = np.nan
    unit: Unit = "counts" if "signal" in _CONTENTS[content] else "unknown"
    warnings = []
    if _CONTENTS[content] == "temperature" and dtype.kind == "f":
        unit, frame = "°C", np.where(frame > 0, frame - np.float32(ZERO_CELSIUS), np.nan)
    elif unit == "unknown":
        warnings.append(
            f"The file holds a {_CONTENTS[content]} as {dtype.name}, which was not converted."
        )
    if nan_count := np.count_nonzero(np.isnan(frame)):
        warnings.append(f"{nan_count:,} of the pixels had no value: marked NaN.")
    emissivity, distance, reflected, air, humidity = struct.unpack_from(f"{order}5f", header, 0x1E0)
    metadata = build_metadata(
        camera=decode_c_string(header[0x78:0x98]),
        serial_number=decode_c_string(header[0xB8:0xD8]),
        lens=decode_c_string(header[0xE0:0x100]),
        recorded=_format_recorded_time(*struct.unpack_from(f"{order}7i", header, 0x248)),
        emissivity=emissivity,
        distance=distance,
        reflected_temperature=round(reflected - ZERO_CELSIUS, 4),
        air_temperature=round(air - ZERO_CELSIUS, 4),
        humidity=100 * humidity,
    )
    return Recording(frame, np.zeros(1), unit, metadata=metadata, warnings=warnings)


def _format_recorded_time(
    year: int, month: int, day: int, hour: int, minute: int, second: int, millisecond: int
) -> str | None:
    try:
        moment = datetime(year, month, day, hour, minute, second, 1000 * millisecond)
    except (ValueError, OverflowError):
        return None
    return moment.isoformat(timespec="milliseconds")
