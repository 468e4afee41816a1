"""Formats that are recognised but not read. Each is rejected by name, with advice."""

from pathlib import Path
from typing import NamedTuple, NoReturn

from undersight.core.errors import FormatError
from undersight.core.recording import Recording
from undersight.io.formats.binary import open_source
from undersight.io.formats.jpeg_segments import APP1, APP3, APP4, JPEG_SIGNATURE, iter_segments
from undersight.io.recordings.reader import (
    HEAD_BYTES,
    RADIOMETRIC_OPTIONS,
    TEXT_OPTIONS,
    ReadOptions,
)
from undersight.io.text import decode_text

NAME = "unsupported"
# All options are accepted, so that the error names the format and not an option.
OPTIONS = (*RADIOMETRIC_OPTIONS, *TEXT_OPTIONS, "variable")


class _Rejection(NamedTuple):
    description: str
    advice: str


def _build_proprietary(name: str, advice: str) -> _Rejection:
    return _Rejection(f"{name}, whose layout or calibration is not public", advice)


def _build_document(name: str) -> _Rejection:
    return _Rejection(f"{name}, not a recording", "give the camera's file or an export of its data")


_FLIR_ADVICE = "export SFMOV, 32-bit TIFF or CSV from FLIR Research Studio or ResearchIR"
_TESTO_ADVICE = "export the temperatures as xlsx from testo IRSoft"
_FLUKE_ADVICE = "export the temperatures as text or CSV from Fluke SmartView or Fluke Connect"
_DJI = _build_proprietary(
    "a DJI radiometric JPEG",
    "convert it to temperatures with the DJI Thermal SDK and save them as 32-bit TIFF or CSV",
)
_OPTRIS_TRACE = _Rejection(
    "an Optris temperature-time trace of measuring areas, which holds no images",
    "give the RAVI file, or export the frames as CSV from PIX Connect",
)
_WORD = _build_document("a Word document")
_POWERPOINT = _build_document("a PowerPoint presentation")
_BY_SIGNATURE = {
    b"AFF\0": _build_proprietary("a FLIR sequence in the old Agema format (AFF)", _FLIR_ADVICE),
    b"\xed\xfe\0\0": _build_proprietary(
        "a NorPix StreamPix sequence", "export 16-bit TIFF from StreamPix"
    ),
    b"%PDF-": _build_document("a PDF document"),
    b"{\\rtf": _build_document("an RTF document"),
    b"CDF\x05": _Rejection("a NetCDF file in the CDF-5 variant", "save it as NetCDF-4"),
}
_BY_SUFFIX = {
    ".xvi": _build_proprietary("a Xenics XVI recording", "export 16-bit TIFF or CSV from Xeneth"),
    ".is3": _build_proprietary("a Fluke IS3 recording", _FLUKE_ADVICE),
    ".bmt": _build_proprietary("a Testo BMT image", _TESTO_ADVICE),
    ".vmt": _build_proprietary("a Testo VMT recording", _TESTO_ADVICE),
    ".doc": _WORD,
    ".docx": _WORD,
    ".odt": _build_document("an OpenDocument text"),
    ".ppt": _POWERPOINT,
    ".pptx": _POWERPOINT,
    ".heic": _Rejection("a HEIF photo", "export it as JPEG or PNG"),
}
_MIN_DJI_RAW_BYTES = 640 * 512 * 2


def recognises(path: Path, head: bytes) -> bool:
    return _identify_format(path, head) is not None


def read(path: Path, options: ReadOptions) -> Recording:
    check_has_frames(path)


def check_has_frames(path: Path) -> NoReturn:
    """Raise the `FormatError` that names the format."""
    with open_source(path) as source:
        rejection = _identify_format(path, source.read_available(0, HEAD_BYTES))
    description, advice = rejection or ("changed while it was read", "try again")
    raise FormatError(path, f"{description}; {advice}")


def _identify_format(path: Path, head: bytes) -> _Rejection | None:
    for signature, rejection in _BY_SIGNATURE.items():
        if head.startswith(signature):
            return rejection
    if decode_text(head[:64]).startswith("[Connect DataFile]"):
        return _OPTRIS_TRACE
    if head.startswith(JPEG_SIGNATURE) and _is_dji_thermal(path):
        return _DJI
    if head.startswith(b"PK\x03\x04") and b"word/document.xml" in head:
        return _WORD
    return _BY_SUFFIX.get(path.suffix.lower())


def _is_dji_thermal(path: Path) -> bool:
    """Return whether the JPEG is from DJI and, unlike a photo, holds a sensor's raw data."""
    with open_source(path) as source:
        segments = list(iter_segments(source))
        raw_bytes = sum(segment.length for segment in segments if segment.marker in (APP3, APP4))
        return raw_bytes >= _MIN_DJI_RAW_BYTES and any(
            b"DJI" in source.read_available(segment.offset, segment.length)
            for segment in segments
            if segment.marker == APP1
        )
