"""Fluke IS2: a ZIP archive of protobuf messages, with counts and piecewise quadratic curves.

There is no public specification. The field numbers are those that Fluke-Thermal-Reader records.
"""

import zipfile
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from undersight.core.errors import FormatError
from undersight.core.recording import Recording
from undersight.io.errors import translate_decode_errors
from undersight.io.formats.binary import (
    MAX_SENSOR_PIXELS,
    build_metadata,
    check_sensor_shape,
    convert_counts,
    decode_frames,
)
from undersight.io.formats.cameras.protobuf import ProtobufMessage
from undersight.io.recordings.reader import ReadOptions

NAME = "Fluke IS2"
OPTIONS = ("emissivity", "reflected_temperature")

_PIXELS_MEMBER = "Images/Main/IR.data"
_MAX_MESSAGE_BYTES = 2**20
_RANGE_CODE_BASE = 511  # a frame header stores this minus the number of its measuring range
_MAX_FRACTION = 1.0001  # a larger emissivity or transmission is in percent
_ADVICE = "export the temperatures as text or CSV from Fluke SmartView or Fluke Connect"


class _CalibrationCurve:
    """counts = a T² + b T + c for a black body at T °C, in segments, for one measuring range."""

    def __init__(self, message: ProtobufMessage) -> None:
        self.number = message.get_unsigned(1)
        self.limits = message.get_float(5, -np.inf), message.get_float(6, np.inf)
        rows = [[item.get_float(n, 0.0) for n in range(1, 6)] for item in message.get_messages(9)]
        # Placeholder segments are flat.
        rows = [r for r in sorted(rows) if (r[1] - r[0]) * (r[4] * (r[0] + r[1]) + r[3]) >= 1]
        self._starts, _, self._c, self._b, self._a = np.reshape(rows, (-1, 5)).T
        self.is_valid = bool(rows)

    def to_counts(self, celsius: float) -> float:
        index = max(int(np.searchsorted(self._starts, celsius, "right")) - 1, 0)
        return (self._a[index] * celsius + self._b[index]) * celsius + self._c[index]

    def to_celsius(self, counts: np.ndarray) -> np.ndarray:
        start_counts = (self._a * self._starts + self._b) * self._starts + self._c
        index = np.maximum(np.searchsorted(start_counts, counts, "right") - 1, 0)
        a, b, excess = self._a[index], self._b[index], counts - self._c[index]
        root = np.sqrt(np.maximum(b * b + 4 * a * excess, 0))
        return np.clip(np.where(a == 0, excess / b, (root - b) / (2 * a)), *self.limits)


def recognises(path: Path, head: bytes) -> bool:
    is_archive = head.startswith(b"PK\x03\x04")
    return path.suffix.lower() == ".is2" or (is_archive and b"CameraInfo.gpbenc" in head)


def read(path: Path, options: ReadOptions) -> Recording:
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise _build_variant_error(path, "the older layout, which is not a ZIP archive")
    with translate_decode_errors(path, "Fluke IS2"), zipfile.ZipFile(path) as archive:
        if _PIXELS_MEMBER not in archive.namelist():
            raise _build_variant_error(path, "no IR.data, as from TiS and PTi cameras")
        camera, image, calibration = (
            ProtobufMessage(_read_member(archive, f"{name}.gpbenc", _MAX_MESSAGE_BYTES))
            for name in ("CameraInfo", "Images/Main/IRImageInfo", "CalibrationData")
        )
        width, height = camera.get_signed(10), camera.get_signed(11)
        check_sensor_shape(height, width, path)
        data = _read_member(archive, _PIXELS_MEMBER, 4 * MAX_SENSOR_PIXELS)
        counts = np.frombuffer(data, "<u2").reshape(height + 1, width)[1:]  # row 0 is a header
        frame_header = ProtobufMessage(b"")
        with suppress(ValueError):  # only frames of a video have a protobuf header
            frame_header = ProtobufMessage(data[: 2 * width]).get_message(1)
        curve = _select_curve(path, calibration, frame_header)
        time_fields = next(iter(frame_header.get_messages(3)), None) or image.get_message(3)
    emissivity = options.emissivity or _convert_to_fraction(image.get_float(10))
    transmission = _convert_to_fraction(image.get_float(12, 1.0))
    reflected = options.reflected_temperature
    reflected = image.get_float(11) if reflected is None else reflected
    gain = emissivity * transmission
    if not (0 < gain <= _MAX_FRACTION and np.isfinite(reflected)):
        settings = f"emissivity {emissivity:g}, transmission {transmission:g} and {reflected:g} °C"
        raise FormatError(path, f"no temperature follows from {settings}; override the wrong one")

    def convert_to_celsius(levels: np.ndarray) -> np.ndarray:
        # Both roundings are needed to reproduce SmartView, which computes in whole counts.
        background = (1 - gain) * np.round(curve.to_counts(reflected))
        return curve.to_celsius(np.round((levels - background) / gain))

    warnings: list[str] = []
    frames = decode_frames(
        (1, height, width), lambda _, out: convert_counts(counts, convert_to_celsius, out), warnings
    )
    metadata = build_metadata(
        camera=camera.get_text(26) or camera.get_text(23).rpartition("-")[0],
        serial_number=camera.get_text(23),
        recorded=_format_recorded_time(time_fields),
        emissivity=float(emissivity),
        reflected_temperature=float(reflected),
        window_transmission=transmission,
    )
    return Recording(frames, np.zeros(1), "°C", None, metadata, warnings)


def _build_variant_error(path: Path, description: str) -> FormatError:
    return FormatError(path, f"a Fluke IS2 variant that is not read ({description}); {_ADVICE}")


def _read_member(archive: zipfile.ZipFile, name: str, max_bytes: int) -> bytes:
    if archive.getinfo(name).file_size > max_bytes:
        raise ValueError(f"{name} is larger than {max_bytes:,} bytes")
    with archive.open(name) as member:
        return member.read(max_bytes)


def _convert_to_fraction(value: float) -> float:
    return round(value / 100 if value > _MAX_FRACTION else value, 6)


def _select_curve(
    path: Path, calibration: ProtobufMessage, frame_header: ProtobufMessage
) -> _CalibrationCurve:
    curves = [
        curve for curve in map(_CalibrationCurve, calibration.get_messages(3)) if curve.is_valid
    ]
    if len(curves) > 1:
        number = _RANGE_CODE_BASE - frame_header.get_unsigned(2)
        curves = [curve for curve in curves if curve.number == number]
    if not curves:
        raise _build_variant_error(path, "it does not state which calibration applies")
    return curves[0]


def _format_recorded_time(fields: ProtobufMessage) -> str | None:
    milliseconds, day, month, year = map(fields.get_signed, (1, 2, 3, 4))
    with suppress(ValueError, OverflowError):
        moment = datetime(year, month, day) + timedelta(milliseconds=milliseconds)
        return moment.isoformat(timespec="milliseconds")
    return None
