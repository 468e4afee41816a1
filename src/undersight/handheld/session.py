"""The passes over recorded streams: tracking, clock synchronization, then thermal readings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from undersight.core.errors import InputError
from undersight.core.progress import track_step
from undersight.core.recording import Recording
from undersight.handheld.fusion.observations import (
    INTERPOLATION,
    Observation,
    interpolate_observation,
)
from undersight.handheld.fusion.thermal_fusion import ThermalFusion, ThermalReading
from undersight.handheld.observer import ColourObserver
from undersight.handheld.streams.repeats import REPEATS, RepeatDetector, find_frozen_frames
from undersight.handheld.streams.sources import (
    RigStreams,
    find_nearest_indices,
    prefetch_items,
    resize_depth,
)
from undersight.handheld.streams.synchronization import SYNCHRONIZATION, estimate_clock_offset
from undersight.io.recordings.frame_cache import allocate_scratch_array

_MAX_UNMATCHED_FRACTION, _MAX_UNMATCHED_COUNT = 0.1, 2  # of thermal frames, without a warning


@dataclass(eq=False)
class TrackingSession:
    """A tracked recording. Its arrays have a row for each thermal frame that is not a filler."""

    streams: RigStreams
    fusion: ThermalFusion
    observations: list[Observation]  # one per colour frame
    offset: float  # seconds added to the thermal times
    frame_indices: NDArray  # into the thermal stream
    times: NDArray  # on the colour clock
    is_measured: NDArray[np.bool_]  # a new exposure with a pose
    is_frozen: NDArray[np.bool_]
    repeat_count: int
    mean: NDArray  # (frames, components), like the next two
    peak: NDArray
    pixel_counts: NDArray
    unlabelled_peak: NDArray  # off the components
    stabilised: Recording
    value_range: tuple[float, float]  # on the device
    warnings: list[str]

    @cached_property
    def is_lost(self) -> NDArray[np.bool_]:
        """For each colour frame, whether it has no pose."""
        return np.array([observation.track.lost for observation in self.observations])

    @cached_property
    def all_peaks(self) -> NDArray:
        """`peak`, with `unlabelled_peak` as the last column."""
        return np.column_stack([self.peak, self.unlabelled_peak])

    @cached_property
    def displayed_rows(self) -> NDArray:
        """For each colour frame, the row of the nearest thermal frame, or -1 if that is too old."""
        colour_times = self.streams.colour.times
        nearest = find_nearest_indices(self.times, colour_times)
        max_age = max(REPEATS.min_validity_s, 0.75 / (self.stabilised.fps or np.inf))
        return np.where(abs(self.times[nearest] - colour_times) <= max_age, nearest, -1)

    def iter_frames(
        self, indices: list[int]
    ) -> Iterator[tuple[NDArray, Observation, ThermalReading | None]]:
        """Yield the colour frames at increasing `indices`, each with its thermal reading."""
        current_row, reading = -1, None
        for index, rgb in zip(indices, self.streams.colour.read(indices), strict=True):
            # Readings are recomputed: stored, they would be larger than the input.
            if (row := self.displayed_rows[index]) != current_row:
                current_row, reading = row, None
                if row >= 0 and self.is_measured[row]:
                    observation = interpolate_observation(self.observations, self.times[row])
                    assert observation is not None
                    frame = self.streams.thermal.frames[self.frame_indices[row]]
                    reading = self.fusion.read_frame(frame, observation)
            yield rgb, self.observations[index], reading


def track_colour_frames(streams: RigStreams, observer: ColourObserver) -> list[Observation]:
    """Return the observation of each colour frame."""
    times, observations = streams.colour.times, []
    indices = range(len(times))
    frames = zip(streams.colour.read(indices), map(streams.read_depth, indices), strict=True)
    with track_step("Tracking", len(times)) as advance:
        for time, (rgb, depth) in zip(times.tolist(), prefetch_items(frames), strict=True):
            observations.append(observer.process_frame(rgb, time, resize_depth(depth, rgb.shape)))
            advance(1)
    return observations


def check_overlap(streams: RigStreams, offset: float | None) -> None:
    """Raise InputError unless the streams overlap in time, at `offset` or at a searchable one."""
    tolerance = SYNCHRONIZATION.max_offset_s if offset is None else INTERPOLATION.simultaneous_s
    assert streams.thermal.times is not None
    duration, thermal_times = streams.colour.times[-1], streams.thermal.times + (offset or 0)
    if not ((thermal_times >= -tolerance) & (thermal_times <= duration + tolerance)).any():
        raise InputError(
            f"the colour frames span 0 to {duration:.3f} s, but on that clock the thermal frames "
            f"span {thermal_times[0]:.3f} to {thermal_times[-1]:.3f} s. If the cameras have "
            "separate clocks, give the seconds to add to the thermal times (--offset)"
        )


def read_thermal_frames(
    streams: RigStreams,
    observations: list[Observation],
    fusion: ThermalFusion,
    offset: float | None,
) -> TrackingSession:
    """Read the thermal frames in the colour stream's span. An `offset` of None is estimated."""
    thermal, warnings = streams.thermal, list[str]()
    assert thermal.times is not None
    if offset is None:
        offset = _estimate_offset(streams, observations, fusion, warnings)
    check_overlap(streams, offset)
    times, tolerance = (thermal.times + offset).round(6), INTERPOLATION.simultaneous_s
    indices = np.flatnonzero((times >= -tolerance) & (times <= observations[-1].time + tolerance))
    unmatched_count = len(times) - len(indices)
    if unmatched_count > max(_MAX_UNMATCHED_COUNT, _MAX_UNMATCHED_FRACTION * len(times)):
        warnings.append(
            f"{unmatched_count} of {len(times)} thermal frames lie outside the colour stream."
        )
    is_repeat = _detect_repeats(thermal, indices)
    is_frozen = find_frozen_frames(times[indices], is_repeat) | is_repeat.all()
    is_row = ~is_repeat | is_frozen
    indices, is_frozen = indices[is_row], is_frozen[is_row]

    atlas, component_count = fusion.atlas, len(fusion.surface.heights)
    frames = allocate_scratch_array((len(indices), *atlas.labels.shape), np.float32)
    values = np.full((3, len(indices), component_count), np.nan)
    unlabelled_peak, is_measured = np.full(len(indices), np.nan), np.zeros(len(indices), bool)
    with track_step("Reading temperatures", len(indices)) as advance:
        for row, index in enumerate(indices.tolist()):
            observation = interpolate_observation(observations, times[index])
            if observation is None or is_frozen[row]:
                frames[row] = np.nan
            else:
                reading = fusion.read_frame(thermal.frames[index], observation)
                frames[row], unlabelled_peak[row] = reading.stabilised, reading.unlabelled_peak
                values[:, row] = reading.mean, reading.peak, reading.pixel_counts
                is_measured[row] = True
            advance(1)
    repeat_count, times = int(is_repeat.sum()), times[indices]
    metadata = {
        key: thermal.metadata[key]
        for key in ("camera", "recorded", "simulated")
        if key in thermal.metadata
    } | {"stabilised": True, "repeated_frames": repeat_count}
    mean, peak, pixel_counts = values
    return TrackingSession(
        streams=streams,
        fusion=fusion,
        observations=observations,
        offset=offset,
        frame_indices=indices,
        times=times,
        is_measured=is_measured,
        is_frozen=is_frozen,
        repeat_count=repeat_count,
        mean=mean,
        peak=peak,
        pixel_counts=pixel_counts,
        unlabelled_peak=unlabelled_peak,
        stabilised=Recording(
            frames, times - times[0], thermal.unit, atlas.pitch, metadata, [], thermal.source
        ),
        value_range=_estimate_value_range(frames, peak),
        warnings=warnings,
    )


def _detect_repeats(thermal: Recording, indices: NDArray) -> NDArray[np.bool_]:
    detector, first = (
        RepeatDetector(),
        max(indices[0] - 1, 0),
    )  # the first may repeat an earlier one
    flags = [detector.is_repeat(thermal.frames[index]) for index in range(first, indices[-1] + 1)]
    return np.array(flags)[indices - first]


def _estimate_offset(
    streams: RigStreams, observations: list[Observation], fusion: ThermalFusion, warnings: list[str]
) -> float:
    thermal = streams.thermal
    assert thermal.times is not None
    estimate = estimate_clock_offset(
        observations, thermal.frames, thermal.times, fusion.surface, fusion.rig
    )
    if estimate.seconds is None and estimate.rig_moved:
        assumption = "share a clock" if streams.has_common_clock else "start together"
        warnings.append(
            f"The streams were assumed to {assumption}, but the thermal frames confirm no offset "
            f"up to {SYNCHRONIZATION.max_offset_s:g} s. If the overlay drifts on the device, give "
            "--offset and check the calibration."
        )
    return estimate.seconds or 0.0


def _estimate_value_range(frames: NDArray, peak: NDArray) -> tuple[float, float]:
    sample = frames[:: 1 + len(frames) // 50]
    if not (finite := sample[np.isfinite(sample)]).size:
        return np.nan, np.nan
    low, high = np.quantile(finite, [0.01, 0.9995])
    return float(low), float(np.fmax.reduce(peak, axis=None, initial=high))
