"""The raw record of an FFF block: 16-bit counts, plain or as PNG or JPEG-LS."""

import struct
from typing import NamedTuple

import numpy as np

from undersight.core.errors import FormatError
from undersight.io.formats.binary import ByteSource, check_sensor_shape
from undersight.io.formats.flir.records import (
    IMAGE_HEADER_BYTES,
    TAIL_BYTES,
    FffRecord,
    get_record_byte_order,
)
from undersight.io.formats.jpeg_segments import END_OF_IMAGE, JPEG_SIGNATURE

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PLAIN_ORDERS = {1: ">", 2: "<"}  # by the record's subtype
_MIN_VARIATION_RATIO = 4
_MIN_DISTINCT_COUNTS = 5


class RawImage(NamedTuple):
    """The position and encoding of the counts."""

    shape: tuple[int, int]
    encoding: str
    order: str  # of the pixels, according to the headers
    offset: int
    length: int


def locate_image(source: ByteSource, record: FffRecord) -> RawImage:
    """Parse the header of a raw record. Raise `FormatError` if it is inconsistent."""
    length = record.length
    if record.offset + length > source.size and _is_only_padding_missing(source, record):
        length = source.size - record.offset
    source.require_range(record.offset, max(length, IMAGE_HEADER_BYTES), "the thermal image")
    header = source.read_available(record.offset, IMAGE_HEADER_BYTES + len(_PNG_SIGNATURE))
    order, signature = get_record_byte_order(header), header[IMAGE_HEADER_BYTES:]
    columns, rows = struct.unpack_from(f"{order}2H", header, 2)
    check_sensor_shape(rows, columns, source.path)
    offset, length = record.offset + IMAGE_HEADER_BYTES, length - IMAGE_HEADER_BYTES
    has_plain_length = length >= 2 * rows * columns
    if signature == _PNG_SIGNATURE:
        if source.unpack_fields(">16x2I", offset, "the thermal image") != (columns, rows):
            problem = f"damaged: the thermal PNG cannot be decoded as {columns}×{rows} pixels"
            raise FormatError(source.path, problem, offset)
        # Cameras use their native byte order in the PNG, although the standard is big-endian.
        return RawImage((rows, columns), "PNG", order, offset, length)
    if signature.startswith(JPEG_SIGNATURE) and not (
        has_plain_length and record.subtype in _PLAIN_ORDERS
    ):
        return RawImage((rows, columns), "JPEG-LS", order, offset, length)
    if not has_plain_length:
        problem = f"damaged: {max(length, 0):,} bytes cannot hold {columns}×{rows} pixels"
        raise FormatError(source.path, problem, record.offset)
    order = _PLAIN_ORDERS.get(record.subtype, order)
    return RawImage((rows, columns), "plain", order, offset, 2 * rows * columns)


def _is_only_padding_missing(source: ByteSource, record: FffRecord) -> bool:
    tail = source.read_available(
        max(0, record.offset + record.length - 2 * TAIL_BYTES), 2 * TAIL_BYTES
    )
    return tail.rstrip(b"\0").endswith(END_OF_IMAGE)


def read_counts(source: ByteSource, image: RawImage) -> np.ndarray:
    """Decode the (rows, columns) counts."""
    data = source.read_exactly(image.offset, image.length, "the thermal image")
    if image.encoding == "plain":
        return np.frombuffer(data, f"{image.order}u2").reshape(image.shape)
    import imagecodecs

    # With ``out``, the decoders reject a stream that states another size.
    counts = np.empty(image.shape, np.uint16)
    try:
        if image.encoding == "JPEG-LS":
            return imagecodecs.jpegls_decode(data, out=counts)
        imagecodecs.png_decode(data, out=counts)
    except (RuntimeError, ValueError):
        problem = f"damaged: a thermal image ({image.encoding}) cannot be decoded"
        raise FormatError(source.path, problem, image.offset) from None
    return counts.byteswap(inplace=True) if image.order == "<" else counts


def is_byte_swapped(counts: np.ndarray) -> bool:
    """Return whether the pixels have the opposite byte order to the one in the headers.

    Swapping puts the sensor's noise into the high byte, so neighbours differ far more.
    """
    sample = counts[:: max(1, len(counts) // 16)].ravel()
    variation, swapped_variation = (
        np.abs(np.diff(values.astype(np.int32))).sum() for values in (sample, sample.byteswap())
    )
    # An image of a few flat areas can be smoother in either order.
    is_smoother = _MIN_VARIATION_RATIO * swapped_variation < variation
    return bool(is_smoother) and np.unique(sample).size >= _MIN_DISTINCT_COUNTS
