"""The camera record of an FFF block: calibration, settings, names and the timestamp."""

import math
import struct
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, NamedTuple

from undersight.io.formats.binary import ByteSource, build_metadata, decode_c_string
from undersight.io.formats.flir.radiometry import AtmosphereModel, PlanckConstants, SceneSettings
from undersight.io.formats.flir.records import FffRecord, get_record_byte_order
from undersight.io.recordings.units import ZERO_CELSIUS

_USED_BYTES = 0x466
_MAX_HUMIDITY_FRACTION = 2  # a larger value is in percent
_MINUTES_PER_DAY = 1440


class FlirCalibration(NamedTuple):
    """The arguments of `build_converter`."""

    planck: PlanckConstants
    atmosphere: AtmosphereModel
    scene: SceneSettings


class CameraRecord:
    """The fields of one record. Those that an older, shorter record lacks are zero."""

    def __init__(self, source: ByteSource, record: FffRecord | None) -> None:
        data = b""
        if record is not None:
            source.require_range(record.offset, record.length, "the camera record")
            data = source.read_available(record.offset, min(record.length, _USED_BYTES))
        self._data = data.ljust(_USED_BYTES, b"\0")
        self._byte_order = get_record_byte_order(self._data)

    def _unpack_fields(self, offset: int, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(self._byte_order + layout, self._data, offset)

    def get_calibration(self) -> FlirCalibration:
        """Return the constants and the scene settings."""
        emissivity, distance, *kelvins, window, air, humidity = self._unpack_fields(0x20, "8f")
        # Rounding undoes single precision, so that 293.15 K is exactly 20 °C.
        reflected_celsius, air_celsius, window_celsius = (
            round(kelvin - ZERO_CELSIUS, 4) for kelvin in kelvins
        )
        scene = SceneSettings(
            emissivity,
            distance,
            reflected_celsius,
            air_celsius,
            humidity if humidity > _MAX_HUMIDITY_FRACTION else 100 * humidity,
            window_celsius,
            window or 1.0,
            air if 0 < air <= 1 else None,  # the SDK's estAtmosphericTransmission; 0 means unset
        )
        planck = PlanckConstants(
            *self._unpack_fields(0x58, "3f"), *self._unpack_fields(0x308, "if")
        )
        return FlirCalibration(planck, AtmosphereModel(*self._unpack_fields(0x70, "5f")), scene)

    @property
    def count_range(self) -> tuple[int, ...]:
        """The lowest and highest count that the calibration covers."""
        return self._unpack_fields(0x310, "2H")

    @property
    def frame_rate(self) -> int:
        """The sensor's rate in Hz, or 0."""
        return self._unpack_fields(0x464, "H")[0]

    @property
    def timestamp(self) -> float:
        """Unix seconds, or NaN."""
        seconds, milliseconds = self._unpack_fields(0x384, "2I")
        return seconds + (milliseconds & 0xFFFF) / 1000 if seconds or milliseconds else math.nan

    def get_metadata(self) -> dict[str, object]:
        """Return the camera's description and the time of the frame."""
        recorded = None
        if self.timestamp > 0:
            (minutes_west,) = self._unpack_fields(0x38C, "h")
            has_zone = abs(minutes_west) < _MINUTES_PER_DAY
            zone = timezone(timedelta(minutes=-minutes_west)) if has_zone else UTC
            moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=self.timestamp)
            recorded = moment.astimezone(zone).isoformat(timespec="milliseconds")
        return build_metadata(
            camera=decode_c_string(*self._unpack_fields(0xD4, "32s")),
            serial_number=decode_c_string(*self._unpack_fields(0x104, "16s")),
            lens=decode_c_string(*self._unpack_fields(0x170, "32s")),
            field_of_view_degrees=self._unpack_fields(0x1B4, "f")[0] or None,
            sensor_rate_hz=self.frame_rate or None,
            recorded=recorded,
        )
