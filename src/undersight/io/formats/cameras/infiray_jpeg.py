"""InfiRay and Topdon radiometric JPEG (IJPEG): temperatures in APP3 segments.

The header follows ExifTool's InfiRay tags; the scale of 1/64 K is the one of ks00x/p2proviewer.
"""

import struct
from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.recording import Recording
from undersight.io.formats.binary import build_metadata, check_sensor_shape, open_source
from undersight.io.formats.jpeg_segments import APP2, APP3, APP5, JPEG_SIGNATURE, iter_segments
from undersight.io.formats.photo import read_exif
from undersight.io.image_files import open_image
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.units import ZERO_CELSIUS

NAME = "InfiRay radiometric JPEG"

_SIGNATURE, _SIGNATURE_OFFSET = b"IJPEG\0", 4
_HEADER_LAYOUT = "<14x2B16xQ8xQ2x2HB"
_STEPS_PER_KELVIN = 64
_ADVICE = "export the temperatures as CSV from the camera's software"


def recognises(path: Path, head: bytes) -> bool:
    if not head.startswith(JPEG_SIGNATURE):
        return False
    with open_source(path) as source:
        return any(
            source.read_available(segment.offset + _SIGNATURE_OFFSET, len(_SIGNATURE)) == _SIGNATURE
            for segment in iter_segments(source)
            if segment.marker == APP2
        )


def read(path: Path, options: ReadOptions) -> Recording:
    payloads: dict[int, list[bytes]] = {APP2: [], APP3: [], APP5: []}
    with open_source(path) as source:
        for marker, offset, length in iter_segments(source):
            if marker in payloads:
                payloads[marker].append(source.read_exactly(offset, length, "the thermal data"))
    headers = (data for data in payloads[APP2] if data.startswith(_SIGNATURE, _SIGNATURE_OFFSET))
    header = next(headers, b"").ljust(struct.calcsize(_HEADER_LAYOUT), b"\0")
    rotation, mirroring, offset, byte_count, width, height, bit_depth = struct.unpack_from(
        _HEADER_LAYOUT, header
    )
    height = height * bit_depth // 16  # the P2 Pro states 8 bits and twice the height
    if not byte_count or byte_count != 2 * width * height:
        raise FormatError(path, f"an InfiRay JPEG without 16-bit temperatures; {_ADVICE}")
    check_sensor_shape(height, width, path)
    data = b"".join(payloads[APP3])[offset : offset + byte_count]  # after the display image
    if len(data) < byte_count:
        raise FormatError(path, f"truncated: {len(data):,} of {byte_count:,} bytes of temperatures")
    counts = np.frombuffer(data, "<u2").reshape(height, width)
    with open_image(path) as image:
        metadata, is_portrait = read_exif(image), image.height > image.width
    if is_portrait != (height > width):  # a phone held upright
        counts = np.rot90(counts, -1)
    frame = np.ascontiguousarray(counts) / np.float32(_STEPS_PER_KELVIN)
    frame -= np.float32(ZERO_CELSIUS)
    settings = next(iter(payloads[APP5]), b"").ljust(12, b"\0")
    distance, emissivity = struct.unpack_from("<2f", settings, 4)
    metadata |= build_metadata(emissivity=emissivity or None, distance=distance or None)
    warnings = []
    if mirroring or rotation:
        warnings.append(
            "The app rotated or mirrored its image; the temperatures may be oriented otherwise."
        )
    return Recording(frame, np.zeros(1), "°C", None, metadata, warnings)
