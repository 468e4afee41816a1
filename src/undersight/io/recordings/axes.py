"""Inference of the time axis of a 3D array whose file does not state it."""

from dataclasses import dataclass

import numpy as np

from undersight.core.frames import Frames, LazyFrames

PROBE_BYTES = 16 * 2**20  # decompressed before deciding whether the whole array is needed
INFERRED_AXES_WARNING = "The array was read as"  # the prefix of the warning about inferred axes

SENSOR_SHAPES = {  # (rows, columns)
    (240, 320),
    (256, 320),
    (288, 382),
    (288, 384),
    (480, 640),
    (512, 640),
    (768, 1024),
    (1024, 1280),
}


@dataclass(frozen=True)
class AxisInferenceParameters:
    """Thresholds on profiles along an axis. Levels are fractions of a profile's range."""

    min_heating_peak_position: float = 0.75  # as a fraction of the axis length
    min_oscillation_variation: float = 3.0  # total variation over range
    # The ratio of the last axis's range to the first's that selects the last axis, where the first
    # axis does and does not resemble a temperature history.
    min_range_ratio_with_history: float = 6.0
    min_range_ratio: float = 0.75
    flank_levels: tuple[float, float] = (0.05, 0.35)  # the foot of a gradual rise
    min_flank_samples: int = 3
    min_tail_samples: int = 8
    min_tail_fraction: float = 0.2
    decay_tolerance: float = 0.02
    min_initial_drop: float = 0.14  # in the first tenth of the tail
    max_midpoint_level: float = 0.4


_PARAMETERS = AxisInferenceParameters()


def is_time_last(array: Frames, *, transposed: bool = False) -> bool:
    """Return whether time is the last axis of ``array``, and not the first.

    This requires evidence: a cooling curve along the last axis only, or a sensor shape in the
    first two axes only. If ``transposed``, images are stored as (columns, rows).

    >>> cooling = np.arange(1, 41) ** -0.5 * np.ones((20, 30, 1))
    >>> is_time_last(cooling), is_time_last(np.moveaxis(cooling, 2, 0))
    (True, False)
    """
    step = -1 if transposed else 1
    count, height, width = array.shape
    has_sensor_shape = (count, height)[::step] in SENSOR_SHAPES
    has_sensor_shape &= (height, width)[::step] not in SENSOR_SHAPES
    if isinstance(array, LazyFrames):
        probe_length = min(count, max(1, PROBE_BYTES // (height * width * array.dtype.itemsize)))
        probe = array.read(0, probe_length)
        if not has_sensor_shape and not _is_cooling_curve(_compute_profile(probe, 2)):
            return False
        array = array.read(0, count)
    last_profile = _compute_profile(array, 2)
    last_is_cooling = _is_cooling_curve(last_profile)
    if not has_sensor_shape and (not last_is_cooling or _has_gradual_rise(last_profile)):
        return False
    first_profile = _compute_profile(array, 0)
    first_is_cooling = _is_cooling_curve(first_profile)
    first_range, last_range = np.ptp(first_profile), np.ptp(last_profile)
    if has_sensor_shape and not first_is_cooling:
        return bool(width == 1 or last_is_cooling or last_range > first_range)
    peak = first_profile.argmax()
    is_late_peak = peak > _PARAMETERS.min_heating_peak_position * count
    is_heating = is_late_peak and _is_cooling_curve(-first_profile[: peak + 1])
    variation = abs(np.diff(first_profile)).sum()
    is_oscillating = variation > _PARAMETERS.min_oscillation_variation * first_range
    min_ratio = _PARAMETERS.min_range_ratio
    if first_is_cooling or is_heating or is_oscillating:
        min_ratio = _PARAMETERS.min_range_ratio_with_history
    return last_is_cooling and bool(last_range > min_ratio * first_range)


def _compute_profile(array: np.ndarray, axis: int) -> np.ndarray:
    """Return the median of 25 lines along ``axis`` through the central part of ``array``."""
    lines = np.moveaxis(array, axis, 2)
    first, second = ((np.linspace(0.2, 0.8, 5) * length).astype(int) for length in lines.shape[:2])
    sample = lines[first[:, None], second].reshape(25, -1)
    return np.median(np.nan_to_num(sample.astype(np.float64), posinf=0, neginf=0), axis=0)


def _has_gradual_rise(profile: np.ndarray) -> bool:
    """A spatial peak rises gradually. Heating starts with a jump or at its steepest slope."""
    rise = profile[: profile.argmax() + 1]
    levels = (rise - rise[0]) / (np.ptp(profile) or 1)
    low, high = _PARAMETERS.flank_levels
    foot_count = np.count_nonzero((levels > low) & (levels < high))
    upper_count = int(np.count_nonzero((levels >= high) & (levels < 1)))
    return bool(foot_count > max(_PARAMETERS.min_flank_samples, upper_count))


def _is_cooling_curve(profile: np.ndarray) -> bool:
    """Return whether ``profile`` decays from a sharp peak, monotonically and convexly.

    A lamp's profile has a round top and a short tail, and a specimen's edge is a single step.
    """
    tail = profile[np.flatnonzero(profile == profile.max())[-1] :]
    total_drop = tail[0] - tail[-1]
    min_length = max(_PARAMETERS.min_tail_samples, _PARAMETERS.min_tail_fraction * len(profile))
    if len(tail) < min_length or total_drop <= 0:
        return False
    positions = np.linspace(0, len(tail) - 1, 11)
    levels = np.interp(positions, np.arange(len(tail)), (tail - tail[-1]) / total_drop)
    drops, tolerance = -np.diff(levels), _PARAMETERS.decay_tolerance
    is_monotonic = drops.min() > -tolerance and drops[3:].sum() > tolerance
    is_steepest_first = drops[0] > max(_PARAMETERS.min_initial_drop, drops[1:].max())
    return bool(is_monotonic and is_steepest_first and levels[5] < _PARAMETERS.max_midpoint_level)
