"""The FFF block inside a radiometric JPEG, which is split over APP1 segments."""

from collections.abc import Iterator
from io import BytesIO

from undersight.core.errors import FormatError
from undersight.io.formats.binary import ByteSource
from undersight.io.formats.jpeg_segments import APP1, JpegSegment, iter_segments

_CHUNK_TAG = b"FLIR\0"
CHUNK_HEADER_BYTES = 8  # the tag, a version, this chunk's index and the last chunk's index


def iter_chunks(source: ByteSource) -> Iterator[JpegSegment]:
    """Yield the segments that hold FLIR's data."""
    for segment in iter_segments(source):
        is_candidate = segment.marker == APP1 and segment.length >= CHUNK_HEADER_BYTES
        if is_candidate and source.read_available(segment.offset, len(_CHUNK_TAG)) == _CHUNK_TAG:
            yield segment


def read_embedded_block(source: ByteSource) -> ByteSource:
    """Concatenate the chunks in index order. Raise `FormatError` if any is missing."""
    chunks = [
        source.read_exactly(segment.offset, segment.length, "the thermal data")
        for segment in iter_chunks(source)
    ]
    if not chunks:
        raise FormatError(source.path, "not a FLIR radiometric JPEG")
    if len(chunks) < (expected_count := chunks[0][7] + 1):
        problem = f"only {len(chunks)} of {expected_count} chunks of the thermal data"
        raise FormatError(source.path, f"truncated or damaged: {problem}")
    chunks.sort(key=lambda chunk: chunk[6])  # stable, because some software numbers every chunk 0
    block = b"".join(chunk[CHUNK_HEADER_BYTES:] for chunk in chunks)
    return ByteSource(source.path, BytesIO(block))
