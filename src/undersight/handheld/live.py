"""Frame-by-frame tracking and fusion, for a live camera."""

import math
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from undersight.core.errors import InputError
from undersight.core.recording import Recording, check_positive
from undersight.geometry import Pose
from undersight.geometry.calibration import Rig
from undersight.handheld.alarms import LimitOption, TemperatureLimits
from undersight.handheld.calibration.storage import load_rig
from undersight.handheld.device.model import Device
from undersight.handheld.fusion.observations import Observation, interpolate_observation
from undersight.handheld.fusion.overlay import OverlayRenderer, make_colour_range
from undersight.handheld.fusion.surface import DeviceSurface
from undersight.handheld.fusion.thermal_fusion import ThermalFusion, ThermalReading
from undersight.handheld.observer import ColourObserver
from undersight.handheld.streams.repeats import REPEATS, RepeatDetector, compute_validity

_MAX_LATENCY_S = 2.0  # by which a thermal frame may lag the colour frames
_MAX_PENDING_FRAMES = 64
_FROZEN_WARNING = "The thermal stream froze. Repeated frames give no readings and no alarms."


@dataclass(frozen=True, eq=False)
class Moment:
    """The state after one colour frame.

    Attributes
    ----------
    pose : the transform from device to colour camera, or None if the device is lost.
    thermal_time : the time of the newest valid thermal frame, or None.
    mean, peak : that frame's readings by component. Empty while the device is lost or the
        thermal stream is frozen.
    alarms : the names of what exceeds its limit.
    """

    time: float
    pose: Pose | None
    confidence: float
    thermal_time: float | None
    mean: dict[str, float]
    peak: dict[str, float]
    alarms: list[str]

    @property
    def lost(self) -> bool:
        return self.pose is None


class Inspector:
    """Tracks one device, and reads its components as thermal frames arrive.

    Parameters
    ----------
    device : from `load_device` or `flat_device`.
    rig : a `Rig`, or the file from `calibrate`.
    limit, show, span, detector, pose : as for `track`.
    keep : the seconds of history for `recording`.
    """

    def __init__(
        self,
        device: Device,
        rig: Rig | str | os.PathLike[str],
        *,
        limit: LimitOption = None,
        show: str | Sequence[str] = (),
        span: Sequence[float] | None = None,
        detector: str | os.PathLike[str] | None = None,
        pose: ArrayLike | None = None,
        keep: float = 30,
    ) -> None:
        check_positive("keep", keep)
        self.device, self.rig = device, rig if isinstance(rig, Rig) else load_rig(rig)
        self._limits, self._history_s = TemperatureLimits(limit, device.component_names), keep
        self._fusion = ThermalFusion(DeviceSurface(device), self.rig)
        self._renderer = OverlayRenderer(self._fusion, self._limits, show, span)
        self._observer = ColourObserver(self._fusion.surface, self.rig, detector, pose)
        self.warnings = self._observer.tracker.warnings
        self._observations: deque[Observation] = deque()
        self._pending: deque[tuple[float, NDArray]] = deque(maxlen=_MAX_PENDING_FRAMES)
        self._history: deque[tuple[float, NDArray]] = deque()
        self._reading: ThermalReading | None = None
        self._rgb: NDArray | None = None
        self._repeats, self._exposure_times = RepeatDetector(), deque[float](maxlen=9)
        self._thermal_time, self._value_range = -math.inf, (math.inf, -math.inf)

    def update(
        self,
        rgb: NDArray[np.uint8],
        time: float,
        thermal: NDArray | None = None,
        thermal_time: float | None = None,
        depth: NDArray | None = None,
    ) -> Moment:
        """Process the next colour frame, and a thermal frame if there is a new one.

        Parameters
        ----------
        rgb, time : uint8 RGB and its time in seconds.
        thermal, thermal_time : a frame in °C and its time on the same clock, by default `time`.
            A frame that is newer than `rgb` waits for the next colour frame. A repeat of an
            earlier frame is ignored.
        depth : mm, registered to `rgb`.

        Returns
        -------
        The pose and the newest readings.

        Raises
        ------
        InputError : if a time does not increase, or a frame does not have the calibrated shape.
        """
        _check_increasing(
            "time", time, self._observations[-1].time if self._observations else -math.inf
        )
        exposure_time = time if thermal_time is None else thermal_time
        is_new = thermal is not None and exposure_time != self._thermal_time
        if thermal is not None and is_new:
            _check_increasing("thermal_time", exposure_time, self._thermal_time)
            self._fusion.validate_frame(thermal)
            if abs(exposure_time - time) > _MAX_LATENCY_S:
                raise InputError(
                    f"thermal_time must be within {_MAX_LATENCY_S:g} s of time, on the same clock, "
                    f"but got {exposure_time} with {time}"
                )
        self._observations.append(observation := self._observer.process_frame(rgb, time, depth))
        self._rgb = np.array(rgb)  # a camera may reuse its buffers
        if is_new:
            self._pending.append((exposure_time, np.array(thermal, np.float32)))
            self._thermal_time = exposure_time
        while self._pending and self._pending[0][0] <= time + 1e-6:
            self._read_thermal_frame(*self._pending.popleft())
        while len(self._observations) > 2 and self._observations[1].time < time - _MAX_LATENCY_S:
            self._observations.popleft()
        validity = compute_validity(np.array(self._exposure_times))
        if observation.track.lost or (self._reading and time - self._reading.time > validity):
            self._reading = None
        return self._build_moment(observation)

    def _read_thermal_frame(self, time: float, frame: NDArray) -> None:
        if self._repeats.is_repeat(frame):
            is_frozen = time - self._exposure_times[-1] > REPEATS.max_shutter_s
            if is_frozen and _FROZEN_WARNING not in self.warnings:
                self.warnings.append(_FROZEN_WARNING)
            return
        self._exposure_times.append(time)
        observation = interpolate_observation(self._observations, time)
        self._reading = self._fusion.read_frame(frame, observation) if observation else None
        values = np.broadcast_to(np.float32(np.nan), self._fusion.atlas.labels.shape)
        if self._reading:
            values = self._reading.stabilised
            if (finite := values[np.isfinite(values)]).size:
                self._value_range = (
                    min(self._value_range[0], finite.min()),
                    max(self._value_range[1], finite.max()),
                )
        self._history.append((time, values))
        while self._history[0][0] < time - self._history_s:
            self._history.popleft()

    def _build_moment(self, observation: Observation) -> Moment:
        track_fields, reading = (
            (observation.time, observation.track.pose, observation.track.confidence),
            self._reading,
        )
        if reading is None:
            return Moment(*track_fields, None, {}, {}, [])
        names, read_indices = self._limits.names, np.flatnonzero(np.isfinite(reading.mean))
        mean, peak = (
            {names[k]: float(values[k]) for k in read_indices}
            for values in (reading.mean, reading.peak)
        )
        alarms = np.flatnonzero(self._limits.find_alarms(reading.peak, reading.unlabelled_peak))
        return Moment(*track_fields, reading.time, mean, peak, [names[k] for k in alarms])

    def overlay(self, caption: str = "") -> NDArray[np.uint8]:
        """Return the last colour frame as RGB, with temperatures, names, alarms and `caption`."""
        rgb, pose = self._get_last_frame()
        return self._renderer.render_frame(
            rgb, pose, self._reading, make_colour_range(*self._value_range), caption
        )

    def temperatures(self) -> NDArray:
        """Return the temperature at each pixel of the last colour frame, or NaN."""
        rgb, pose = self._get_last_frame()
        if pose is None:
            return np.full(rgb.shape[:2], np.nan, np.float32)
        values = self._fusion.register_reading(self._reading, pose)[0]
        return cv2.resize(values, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    def recording(self) -> Recording:
        """Return the last `keep` seconds, stabilised, for `condition.predict`."""
        if not self._history:
            raise InputError("recording() needs a call of update with a thermal frame first")
        times, frames = (np.array(column) for column in zip(*self._history, strict=True))
        return Recording(frames, times - times[0], "°C", self._fusion.atlas.pitch, source="live")

    def _get_last_frame(self) -> tuple[NDArray, Pose | None]:
        if self._rgb is None:
            raise InputError("there is no frame yet; call update first")
        return self._rgb, self._observations[-1].track.pose


def _check_increasing(name: str, time: float, last: float) -> None:
    if not last < time < math.inf:
        raise InputError(f"{name} must be seconds that rise, but {time} follows {last}")
