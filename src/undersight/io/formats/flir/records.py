"""An FFF block: a header, a directory and the records that it lists.

The layout follows ExifTool's FLIR tag documentation. A JPEG holds one block; a SEQ or CSQ file is
one block per frame.
"""

import struct
from typing import NamedTuple

from undersight.core.errors import FormatError
from undersight.io.formats.binary import ByteSource

MAGIC = b"FFF\0"
RAW, PHOTO, CAMERA, ALIGNMENT = 0x01, 0x0E, 0x20, 0x2A
IMAGE_HEADER_BYTES = 32
TAIL_BYTES = 16  # padding after a compressed image: included in lengths, absent in a last frame

_HEADER_BYTES, _ENTRY_BYTES, _MAX_ENTRIES = 64, 32, 1024
_MAX_PADDING_BYTES = 65_536
_SUPPORTED_VERSIONS = range(100, 200)


class FffRecord(NamedTuple):
    """A directory entry."""

    subtype: int
    offset: int  # from the start of the source
    length: int


class FffBlock(NamedTuple):
    """The directory of a block."""

    records: dict[int, FffRecord]  # by type
    end: int  # of the last record
    stated_end: int  # newer cameras give the block's length, padding included


def read_block(source: ByteSource, start: int) -> FffBlock:
    """Read the directory of the block at byte ``start``. Raise `FormatError` if it is invalid."""
    header = source.read_exactly(start, _HEADER_BYTES, "a FLIR header")
    # No field states the byte order, but the 32-bit version is below 256.
    order = "<" if header[0x14] else ">"
    magic, version, directory, count, length = struct.unpack(f"{order}4s16x3I20xI8x", header)
    if magic != MAGIC or count > _MAX_ENTRIES:
        raise FormatError(source.path, "damaged: expected a FLIR header", start)
    if version not in _SUPPORTED_VERSIONS:
        raise FormatError(source.path, f"FLIR format version {version}; 100 to 199 are read", start)
    entries = source.read_exactly(start + directory, count * _ENTRY_BYTES, "the record directory")
    records: dict[int, FffRecord] = {}
    end = max(_HEADER_BYTES, directory + len(entries))
    for record_type, subtype, offset, size in struct.iter_unpack(f"{order}2H8x2I12x", entries):
        if record_type and size:
            records.setdefault(record_type, FffRecord(subtype, start + offset, size))
            end = max(end, offset + size)
    return FffBlock(records, start + end, start + length)


def find_next_block(source: ByteSource, block: FffBlock) -> int:
    """Return the next block's offset. `MAGIC` can occur in pixels, so it is never searched for."""
    for end in (block.end, max(block.end, block.stated_end)):
        if end == source.size or source.read_available(end, len(MAGIC)) == MAGIC:
            return end
    padding = source.read_available(block.end, _MAX_PADDING_BYTES)
    remainder = padding.lstrip(b"\0")
    return block.end + (len(padding) - len(remainder) if remainder[:4] in (MAGIC, b"") else 0)


def get_record_byte_order(record: bytes) -> str:
    """Return a record's byte order, which may differ from its block's. Its first word is 2 or 3."""
    return "<" if record[0] else ">"
