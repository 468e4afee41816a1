"""InfiRay IRG: a header, an 8-bit preview, 16-bit temperatures and an optional JPEG.

There is no public specification. The layout and the scales are those of jaseg/infiray_irg.
"""

from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.recording import Recording
from undersight.io.formats.binary import build_metadata, check_sensor_shape, open_source
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.units import ZERO_CELSIUS

NAME = "InfiRay IRG"

_C200, _GENERIC, _P200 = b"\xca\xac", b"\xba\xab", b"\x04\xa0"
_P200_ZERO_CELSIUS = 273.2
_DECIKELVIN_FLAG = 1  # in a C200-style header of an Autel drone
_HEADER_LAYOUT = "<2sHI3H16xI"


def recognises(path: Path, head: bytes) -> bool:
    if not head.startswith((_C200, _GENERIC, _P200)):
        return False
    height, width = (int.from_bytes(head[start : start + 2], "little") for start in (8, 10))
    return 0 < height * width == int.from_bytes(head[4:8], "little")


def read(path: Path, options: ReadOptions) -> Recording:
    with open_source(path) as source:
        signature, header_bytes, pixel_count, height, width, flag, emissivity = (
            source.unpack_fields(_HEADER_LAYOUT, 0, "the IRG header")
        )
        check_sensor_shape(height, width, path)
        end_marker = source.read_exactly(header_bytes - 2, 2, "the IRG header")
        if signature != _P200 and end_marker != _C200[::-1]:
            raise FormatError(path, "damaged: the IRG header has no end marker", header_bytes)
        data = source.read_exactly(header_bytes + pixel_count, 2 * pixel_count, "the image")
    steps_per_kelvin = 16 if signature == _C200 and flag != _DECIKELVIN_FLAG else 10
    frame = np.frombuffer(data, "<u2").reshape(height, width) / np.float32(steps_per_kelvin)
    frame -= np.float32(_P200_ZERO_CELSIUS if signature == _P200 else ZERO_CELSIUS)
    return Recording(frame, np.zeros(1), "°C", None, build_metadata(emissivity=emissivity / 1e4))
