"""edevis DisplayImg archives (.di, .OTvis, .ITvisPulse): a tar file with content.xml.

There is no public specification. The layout is the one that pyThermoNDT reads.
"""

import math
import re
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from undersight.core.errors import FormatError, InputError
from undersight.core.limits import check_shape
from undersight.core.recording import Recording, Unit
from undersight.io.errors import translate_decode_errors
from undersight.io.formats.binary import (
    ByteSource,
    apply_lookup_table,
    build_metadata,
    check_sensor_shape,
    decode_frames,
    format_lost_frames,
    open_source,
)
from undersight.io.memory_map import map_file
from undersight.io.names import format_names
from undersight.io.recordings.reader import ReadOptions
from undersight.io.recordings.timestamps import compute_frame_times
from undersight.io.text import parse_decimal
from undersight.io.times import parse_time_unit

NAME = "edevis DisplayImg"
OPTIONS = ("variable",)

_SUFFIXES = (".di", ".otvis", ".itvispulse", ".itvis", ".ptvis", ".thermovis", ".utvis")
_TAR_BLOCK_BYTES = 512
_TAR_SIZE_FIELD = slice(124, 136)
_MAX_XML_BYTES = 2**28
_MAX_FRAME_HEADER_BYTES = 4096  # 28 in known files
_TAIL_SEARCH_BYTES = 2**20
_INTENSITY, _TEMPERATURE = "2", "5"
_OTHER_DATA_TYPES = {"0": "shearography images", "13": "complex Fourier images"}
_DTYPES = {"16": "<u2", "32": "<f4", "64": "<f8"}
_LOOKUP_ENTRIES = 65_536


def recognises(path: Path, head: bytes) -> bool:
    has_member_name = head.startswith((b"content.xml\0", b"sequence0/"))
    return has_member_name or (path.suffix.lower() in _SUFFIXES and head.startswith(b"ustar", 257))


def read(path: Path, options: ReadOptions) -> Recording:
    with open_source(path) as source, translate_decode_errors(path, "edevis"):
        sequence, warnings = _select_sequence(path, _read_content(source), options.variable)
        fields = sequence.find("SequenceInfo")
        assert fields is not None  # _select_sequence has read its data type
        _, _, width, height = map(int, fields.findtext("Window", "").split(","))
        check_sensor_shape(height, width, path)
        if (bit_depth := fields.findtext("BitDepth", "").strip()) not in _DTYPES:
            raise FormatError(path, f"BitDepth is {bit_depth!r}; {', '.join(_DTYPES)} are read")
        dtype, elements = np.dtype(_DTYPES[bit_depth]), sequence.findall("FrameInfo/Frame")
        located = [
            (offset, _parse_seconds(element.findtext("FrameTime", "")))
            for element in elements
            if (offset := _locate_pixels(source, element, height * width * dtype.itemsize))
        ]
        if not located:
            raise FormatError(path, "truncated or damaged: it holds no complete frame")
        table = _read_lookup_table(source, fields) if dtype.kind == "u" else None
    offsets, timestamps = zip(*located, strict=True)
    shape = (len(offsets), height, width)
    check_shape(shape, path)
    rate = re.match(r"\s*(\d+(?:\.\d+)?)\s*(Hz)?\s*$", fields.findtext("FrameRate", ""))
    times, time_warnings = compute_frame_times(timestamps, float(rate[1]) if rate else None)
    warnings += time_warnings
    if len(offsets) < len(elements):
        warnings.append(format_lost_frames(len(elements) - len(offsets), len(offsets)))
    buffer = map_file(path)

    def decode_frame(index: int, out: np.ndarray) -> int:
        stored = np.ndarray((height, width), dtype, buffer, offsets[index])
        if table is None:
            with np.errstate(all="ignore"):
                out[:] = stored
        else:
            apply_lookup_table(table, stored, out)
        return 0

    unit: Unit = "counts" if dtype.kind == "u" else "unknown"
    metadata = build_metadata(
        camera=fields.findtext("CameraName", "").strip(),
        serial_number=fields.findtext("CameraSerialNumber", "").strip(),
        lens=fields.findtext("Lens", "").strip(),
        excitation_delay_s=_parse_seconds(fields.findtext("ExcitationDelay", "")),
        excitation_pulse_length_s=_parse_seconds(fields.findtext("ExcitationPulseLength", "")),
    )
    frames = decode_frames(shape, decode_frame, warnings)
    return Recording(frames, times, unit if table is None else "°C", None, metadata, warnings)


def _read_content(source: ByteSource) -> ElementTree.Element:
    """Parse the last content.xml. It normally is near the end, which saves walking the archive."""
    tail_start = max(0, source.size - _TAIL_SEARCH_BYTES) // _TAR_BLOCK_BYTES * _TAR_BLOCK_BYTES
    position = source.read_available(tail_start, source.size).rfind(b"content.xml\0")
    if position >= 0 and position % _TAR_BLOCK_BYTES == 0:
        header_offset = tail_start + position
    else:
        source.file.seek(0)
        with tarfile.open(fileobj=source.file, mode="r:", ignore_zeros=True) as archive:
            header_offset = archive.getmember("content.xml").offset_data - _TAR_BLOCK_BYTES
    size = min(_read_member_size(source, header_offset), _MAX_XML_BYTES)
    xml = source.read_exactly(header_offset + _TAR_BLOCK_BYTES, size, "content.xml")
    return ElementTree.fromstring(xml)


def _read_member_size(source: ByteSource, header_offset: int) -> int:
    """Return the size in the tar header at ``header_offset``, or 0 if there is none."""
    field = source.read_available(header_offset, _TAR_SIZE_FIELD.stop)[_TAR_SIZE_FIELD]
    digits = re.fullmatch(rb" *([0-7]+)[ \0]*", field)
    return int(digits[1], 8) if digits else 0


def _select_sequence(
    path: Path, content: ElementTree.Element, requested_name: str | None
) -> tuple[ElementTree.Element, list[str]]:
    """Return a sequence of images over time, and warnings."""
    sequences: dict[str, ElementTree.Element] = {}
    other_contents = set()
    for sequence in content.findall("Sequence"):
        data_type = sequence.findtext("SequenceInfo/DataType", "").strip()
        if data_type in (_INTENSITY, _TEMPERATURE):
            sequences[f"sequence{sequence.get('id', len(sequences))}"] = sequence
        else:
            other_contents.add(_OTHER_DATA_TYPES.get(data_type, f"data of type {data_type!r}"))
    if not sequences:
        raise FormatError(
            path,
            f"an edevis file with {format_names(sorted(other_contents)) or 'no sequence'} and no "
            "thermal frames over time; save the raw sequence in DisplayImg",
        )
    name = requested_name or next(iter(sequences))
    if name not in sequences:
        raise InputError(
            f"{path}: variable must be one of {format_names(sequences)}, but got {name}"
        )
    if requested_name or len(sequences) == 1:
        return sequences[name], []
    warning = f"Of {format_names(sequences)}, the first was read; --variable selects another."
    return sequences[name], [warning]


def _locate_pixels(source: ByteSource, frame: ElementTree.Element, byte_count: int) -> int | None:
    """Return the offset of a frame's pixels, which end its tar member, or None if it is damaged."""
    header_offset = int(frame.get("TarFileHeaderDataOffset", -1))
    size = _read_member_size(source, header_offset) if header_offset >= 0 else 0
    end = header_offset + _TAR_BLOCK_BYTES + size
    is_valid = 0 <= size - byte_count <= _MAX_FRAME_HEADER_BYTES and end <= source.size
    return end - byte_count if is_valid else None


def _read_lookup_table(source: ByteSource, fields: ElementTree.Element) -> np.ndarray | None:
    """Return the °C of each count, or None for an uncalibrated sequence."""
    header_offset = int(fields.get("TarFileHeaderCalibrationOffset", 0))
    if header_offset <= 0:
        return None
    offset = header_offset + _TAR_BLOCK_BYTES
    table = np.frombuffer(
        source.read_exactly(offset, 4 * _LOOKUP_ENTRIES, "the calibration"), "<f4"
    )
    return table if (table != table[0]).any() else None


def _parse_seconds(text: str) -> float:
    """Parse a duration such as ``0.02s``. Return NaN if there is none."""
    if not (match := re.fullmatch(r"\s*([-+]?\d[\d.,]*(?:[eE][-+]?\d+)?)\s*([a-zµ]*)\s*", text)):
        return math.nan
    return parse_decimal(match[1], "decimal") * (parse_time_unit(match[2] or "s") or math.nan)
