"""The marker segments before a JPEG's scan data, where cameras store their raw data."""

from collections.abc import Iterator
from typing import NamedTuple

from undersight.io.formats.binary import ByteSource

JPEG_SIGNATURE, END_OF_IMAGE = b"\xff\xd8\xff", b"\xff\xd9"
APP1, APP2, APP3, APP4, APP5 = range(0xE1, 0xE6)
_START_OF_SCAN, _FILL = 0xDA, 0xFF
_MAX_SEGMENTS = 10_000


class JpegSegment(NamedTuple):
    """A marker, and the position of its payload in the file."""

    marker: int
    offset: int
    length: int


def iter_segments(source: ByteSource) -> Iterator[JpegSegment]:
    """Yield the segments up to the scan data, or up to the first invalid marker."""
    position = 2
    for _ in range(_MAX_SEGMENTS):
        header = source.read_available(position, 4)
        if len(header) < 4 or header[0] != 0xFF or header[1] == _START_OF_SCAN:
            return
        if header[1] == _FILL:
            position += 1
            continue
        length = int.from_bytes(header[2:], "big")
        yield JpegSegment(header[1], position + 4, max(length - 2, 0))
        position += 2 + length
