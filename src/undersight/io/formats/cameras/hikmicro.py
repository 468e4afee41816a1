"""HIKMICRO radiometric JPEG: counts in an HDRI block after the image.

There is no public specification, and the calibration is unknown. The layout is that of
Higomon/hikmicropy.
"""

import re
import struct
from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.recording import Recording
from undersight.io.formats.binary import MAX_SENSOR_PIXELS, open_source
from undersight.io.formats.jpeg_segments import END_OF_IMAGE, JPEG_SIGNATURE
from undersight.io.formats.photo import read_exif_header
from undersight.io.recordings.reader import ReadOptions

NAME = "HIKMICRO radiometric JPEG"

_BLOCK_LAYOUT = struct.Struct("<12x3I20x")  # the width, the height and the bytes that follow
_MAX_FILE_BYTES = 2**26
_WARNING = (
    "HIKMICRO's calibration is not public, so the values are counts and not °C. For °C, export CSV "
    "from HIKMICRO Analyzer, or give --thermal-scale from the ends of the image's colour bar."
)


def recognises(path: Path, head: bytes) -> bool:
    if not head.startswith(JPEG_SIGNATURE):
        return False
    with open_source(path) as source:
        is_plain = source.read_available(max(source.size - 2, 0), 2) == END_OF_IMAGE
        if is_plain and b"HIK" not in head:  # spares ordinary photos the search
            return False
        return _find_block(source.read_available(0, _MAX_FILE_BYTES)) is not None


def read(path: Path, options: ReadOptions) -> Recording:
    with open_source(path) as source:
        if (block := _find_block(source.read_available(0, _MAX_FILE_BYTES))) is None:
            raise FormatError(path, "not a HIKMICRO radiometric JPEG")
        offset, width, height = block
        data = source.read_exactly(offset, 2 * width * height, "the thermal image")
    counts = np.frombuffer(data, "<u2").reshape(height, width)
    return Recording(counts, np.zeros(1), "counts", None, read_exif_header(path), [_WARNING])


def _find_block(data: bytes) -> tuple[int, int, int] | None:
    """Return the offset of the counts, their width and their height, or None."""
    for match in re.finditer(b"HDRI", data):
        header = data[match.start() : match.start() + _BLOCK_LAYOUT.size]
        width, height, byte_count = _BLOCK_LAYOUT.unpack(header.ljust(_BLOCK_LAYOUT.size, b"\0"))
        if 0 < width * height <= min(MAX_SENSOR_PIXELS, byte_count // 2):
            return match.start() + _BLOCK_LAYOUT.size, width, height
    return None
