"""UNI-T BMP (UTi260B): a screenshot, then 8-bit levels, a palette and three temperatures.

There is no public specification. The layout is that of Santi-hr/UNI-T-Thermal-Utilities.
"""

import struct
from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.recording import Recording
from undersight.io.formats.binary import build_metadata, check_sensor_shape, open_source
from undersight.io.recordings.reader import ReadOptions

NAME = "UNI-T BMP"

_BMP_LAYOUT = "<2xI12x2I"  # the length of the bitmap, its width and its height
_PALETTE_BYTES = 512
_FOOTER_LAYOUT = "<B2h2xhB12x2H"
_MAX_EXTRA_BYTES = 4  # a timestamp that other software appends
_MAX_LEVEL = 254
_WARNING = (
    "UNI-T stores 8-bit levels with enhanced contrast. Only the minimum, the maximum and the "
    "centre are measured; the temperatures between them are interpolated and can be far off."
)


def recognises(path: Path, head: bytes) -> bool:
    if not head.startswith(b"BM") or len(head) < struct.calcsize(_BMP_LAYOUT):
        return False
    bitmap_bytes, width, height = struct.unpack_from(_BMP_LAYOUT, head)
    appended_bytes = path.stat().st_size - bitmap_bytes
    max_bytes = width * height + _PALETTE_BYTES + struct.calcsize(_FOOTER_LAYOUT) + _MAX_EXTRA_BYTES
    return bitmap_bytes > 0 and _MAX_EXTRA_BYTES < width * height // 2 < appended_bytes <= max_bytes


def read(path: Path, options: ReadOptions) -> Recording:
    with open_source(path) as source:
        offset, width, height = source.unpack_fields(_BMP_LAYOUT, 0, "the BMP header")
        check_sensor_shape(height, width, path)
        data = source.read_exactly(offset, width * height, "the thermal image")
        is_fahrenheit, maximum, minimum, centre, emissivity, x, y = source.unpack_fields(
            _FOOTER_LAYOUT, offset + len(data) + _PALETTE_BYTES, "the temperature range"
        )
    if minimum > maximum or x >= width or y >= height:
        raise FormatError(path, "damaged: the UNI-T temperature range is inconsistent")
    levels = np.frombuffer(data, np.uint8).reshape(height, width)
    # A centre at an extreme level still bounds the temperatures of the other levels.
    centre_level = np.clip(float(levels[y, x]), 1e-3, _MAX_LEVEL - 1e-3)
    tenths = (minimum, np.clip(centre, minimum, maximum), maximum)
    table = np.interp(np.arange(256), (0, centre_level, _MAX_LEVEL), tenths) / 10
    table = (table - 32) / 1.8 if is_fahrenheit else table
    metadata = build_metadata(emissivity=emissivity / 100)
    frame = table.astype(np.float32).take(levels)
    return Recording(frame, np.zeros(1), "°C", None, metadata, [_WARNING])
