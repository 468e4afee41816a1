"""FLIR ATS: named header blocks, then frames that each begin with one row of metadata.

There is no public specification. The offsets, from the first letter of a block's name, are those
that ThermImageJ's scripts record for A8300 and A8581 cameras. Other layouts are rejected.
"""

import math
import re
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.recording import Recording
from undersight.io.formats.binary import (
    ByteSource,
    build_metadata,
    convert_counts,
    decode_frames,
    map_frames,
    open_source,
)
from undersight.io.formats.flir.camera import FlirCalibration
from undersight.io.formats.flir.radiometry import (
    AtmosphereModel,
    PlanckConstants,
    SceneSettings,
    build_converter,
)
from undersight.io.formats.flir.recording import describe_missing_calibration
from undersight.io.recordings.reader import RADIOMETRIC_OPTIONS, ReadOptions
from undersight.io.recordings.timestamps import compute_frame_times
from undersight.io.recordings.units import ZERO_CELSIUS

NAME = "FLIR ATS"
OPTIONS = RADIOMETRIC_OPTIONS

_MAX_HEADER_BYTES = 2**20
_SIZE_OFFSET, _FIRST_FRAME_OFFSET = 107, 589  # in the Pixels block
_FRAME_HEADER_ID = 20  # the first byte of a metadata row; its frame counter is at byte 20
_MIN_WIDTH = 12  # pixels; a narrower metadata row cannot hold the frame counter
_CALIBRATION_BYTES = 313  # of a NicevilleFactoryCal block
_PRESET_STRIDE, _PRESET_MIN_KELVIN_OFFSET = 128, 20  # in SourceInfo's array of presets
_SCENE_OFFSET = 86  # in the ObjectParameters block
_SCENE_ATTRIBUTES = (
    "emissivity",
    "distance",
    "reflectedTemp",
    "atmosphereTemp",
    "extOpticsTemp",
    "extOpticsTransmission",
    "estAtmosphericTransmission",
    "relativeHumidity",
)


class _Preset(NamedTuple):
    calibration_offset: int
    frame_rate: float


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(b"FLIR ATS")


def read(path: Path, options: ReadOptions) -> Recording:
    with open_source(path) as source:
        header, width, height = _read_header(source)
        start, row_bytes = len(header), 2 * width
        counts, warnings = map_frames(source, start, (height, width), "<u2", 0, row_bytes)
        frame_headers = [
            source.unpack_fields("<B19xI", start + index * counts.strides[0], "a frame")
            for index in range(len(counts))
        ]
    header_ids, counters = np.array(frame_headers, np.int64).T
    if (header_ids != _FRAME_HEADER_ID).any():
        index = int(np.argmax(header_ids != _FRAME_HEADER_ID))
        raise _build_layout_error(path, f"frame {index + 1} has no metadata row")
    preset = _find_active_preset(header)
    times = None
    if preset is not None and 0 < preset.frame_rate < math.inf:
        times, time_warnings = compute_frame_times(counters / preset.frame_rate, preset.frame_rate)
        warnings += time_warnings
    scene = _parse_scene(header)
    calibration, converter, polynomial = None, None, (0.0,)
    if preset is not None and scene is not None:
        polynomial = struct.unpack_from("<3d", header, preset.calibration_offset + 89)[::-1]
        r, b, f, weight, *absorption = struct.unpack_from(
            "<8d", header, preset.calibration_offset + 229
        )
        calibration = FlirCalibration(
            PlanckConstants(r, b, f, 0, 1),  # its signal is radiance, and not counts
            AtmosphereModel(absorption[0], absorption[1], absorption[2], absorption[3], weight),
            scene.apply_overrides(options.get_scene_overrides()),
        )
        converter = build_converter(*calibration)
    metadata = build_metadata(sensor_rate_hz=preset and preset.frame_rate)
    if calibration is None or converter is None:
        warnings.append(describe_missing_calibration(calibration, options, path))
        return Recording(counts, times, "counts", None, metadata, warnings)

    def decode_frame(index: int, out: np.ndarray) -> int:
        return convert_counts(
            counts[index], lambda levels: converter.to_celsius(np.polyval(polynomial, levels)), out
        )

    warnings += calibration.scene.check_ranges()
    metadata |= build_metadata(**calibration.scene._asdict())
    frames = decode_frames((len(counts), height, width), decode_frame, warnings)
    return Recording(frames, times, "°C", None, metadata, warnings)


def _build_layout_error(path: Path, reason: str) -> FormatError:
    return FormatError(
        path,
        f"a FLIR ATS recording that is damaged or has an unknown layout ({reason}); export SFMOV, "
        "32-bit TIFF or CSV from FLIR Research Studio or ResearchIR",
    )


def _read_header(source: ByteSource) -> tuple[bytes, int, int]:
    """Return the bytes before the first frame, and the width and height."""
    head = source.read_available(0, _MAX_HEADER_BYTES)
    for block in re.finditer(rb"Pixels\0", head):
        start = block.start() + _FIRST_FRAME_OFFSET
        if head[start : start + 1] == bytes([_FRAME_HEADER_ID]):
            width, height = struct.unpack_from("<2H", head, block.start() + _SIZE_OFFSET)
            if width >= _MIN_WIDTH:
                return head[:start], width, height
    raise _build_layout_error(source.path, "no Pixels block is followed by a frame")


def _find_active_preset(header: bytes) -> _Preset | None:
    """Return the only available preset, or None. Preset 0's minimum temperature locates them."""
    calibrations = {
        header[block.start() + 52]: block.start()
        for block in re.finditer(rb"NicevilleFactoryCal\0", header)
        if block.start() + _CALIBRATION_BYTES <= len(header)
    }
    if 0 not in calibrations:
        return None
    (min_celsius,) = struct.unpack_from("<f", header, calibrations[0] + 293)
    first = header.find(struct.pack("<d", min_celsius + ZERO_CELSIUS)) - _PRESET_MIN_KELVIN_OFFSET
    presets = []
    for index, calibration_offset in calibrations.items():
        entry = header[first + index * _PRESET_STRIDE :][:_PRESET_MIN_KELVIN_OFFSET]
        if first >= 0 and len(entry) == _PRESET_MIN_KELVIN_OFFSET and entry[0] == 1:
            presets.append(_Preset(calibration_offset, struct.unpack_from("<f", entry, 10)[0]))
    return presets[0] if len(presets) == 1 else None  # several presets interleave their frames


def _parse_scene(header: bytes) -> SceneSettings | None:
    """Return the object parameters of the workspace XML, or else those of the binary block."""
    element = re.search(rb"<objectParameters\b[^>]*", header)
    attributes = dict(
        re.findall(rb'(\w+)="(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)"', element[0] if element else b"")
    )
    offset = header.find(b"ObjectParameters\0") + _SCENE_OFFSET
    if all(name.encode() in attributes for name in _SCENE_ATTRIBUTES):
        values = [float(attributes[name.encode()]) for name in _SCENE_ATTRIBUTES]
    elif _SCENE_OFFSET <= offset <= len(header) - 36:
        values = list(struct.unpack_from("<7f4xf", header, offset))
    else:
        return None
    emissivity, distance, *kelvins, window, air, humidity = values
    reflected, air_celsius, window_celsius = (round(kelvin - ZERO_CELSIUS, 4) for kelvin in kelvins)
    air_transmission = air if 0 < air <= 1 else None
    return SceneSettings(
        emissivity,
        distance,
        reflected,
        air_celsius,
        100 * humidity,
        window_celsius,
        window,
        air_transmission,
    )
