"""FLIR radiometric JPEG: a rendered image, with the counts and calibration in APP1 segments."""

from contextlib import nullcontext, suppress
from pathlib import Path

from undersight.core.errors import FormatError
from undersight.core.recording import Recording
from undersight.io.formats.binary import open_source
from undersight.io.formats.flir.camera import CameraRecord
from undersight.io.formats.flir.jpeg import CHUNK_HEADER_BYTES, iter_chunks, read_embedded_block
from undersight.io.formats.flir.recording import read_recording
from undersight.io.formats.flir.records import CAMERA, RAW, read_block
from undersight.io.formats.jpeg_segments import END_OF_IMAGE, JPEG_SIGNATURE, iter_segments
from undersight.io.recordings.reader import RADIOMETRIC_OPTIONS, ReadOptions

NAME = "FLIR radiometric JPEG"
OPTIONS = RADIOMETRIC_OPTIONS

_MAX_SCAN_BYTES = 2**26


def recognises(path: Path, head: bytes) -> bool:
    if not head.startswith(JPEG_SIGNATURE):
        return False
    with open_source(path) as source:
        if (chunk := next(iter_chunks(source), None)) is None:
            return False
        try:
            # The camera's visible-light photos have FLIR records too, but no thermal image.
            return RAW in read_block(source, chunk.offset + CHUNK_HEADER_BYTES).records
        except FormatError:
            return True


def read(path: Path, options: ReadOptions) -> Recording:
    with open_source(path) as source:
        block = read_embedded_block(source)
        *_, last_segment = iter_segments(source)
        scan = source.read_available(last_segment.offset + last_segment.length, _MAX_SCAN_BYTES)
    if block.read_available(0, 8) == b"FLIR ATS":
        problem = "a radiometric JPEG of a FLIR science camera, whose layout is not public"
        raise FormatError(path, f"{problem}; export ATS, SFMOV or 32-bit TIFF from Research Studio")
    recording = read_recording(lambda: nullcontext(block), options, first_only=True)
    if scan.rfind(END_OF_IMAGE) < 0:
        recording.warnings.append("The file is truncated, but after its thermal data.")
    return recording


def read_timestamp(path: Path) -> float | None:
    """Return the Unix time of the image without decoding its pixels, or None."""
    with suppress(FormatError), open_source(path) as source:
        block = read_embedded_block(source)
        seconds = CameraRecord(block, read_block(block, 0).records.get(CAMERA)).timestamp
        return seconds if seconds > 0 else None
    return None
