"""Conversion of per-frame timestamps to the times of a recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np


@dataclass(frozen=True)
class FrameTimeParameters:
    """Thresholds of `compute_frame_times`."""

    header_rate_range_hz: tuple[float, float] = (1e-6, 1e7)
    max_repeated_fraction: float = 0.5  # of the steps; more means a clock coarser than the rate
    max_outlier_span_steps: float = 3.0  # the two steps around one wrong timestamp, together


_PARAMETERS = FrameTimeParameters()


def compute_frame_times(
    timestamps: Sequence[float] | np.ndarray, header_rate: float | None = None
) -> tuple[np.ndarray | None, list[str]]:
    """Convert timestamps to non-decreasing seconds from the first frame.

    Parameters
    ----------
    timestamps : seconds on any clock, NaN for a frame that has none.
    header_rate : the stated rate in Hz. It is often the sensor's and not the recording's, so it
        is used only if there are fewer than two distinct timestamps.

    Returns
    -------
    The times or None, and warnings.

    Examples
    --------
    >>> compute_frame_times([100.0, 100.25, 101.0], header_rate=30)
    (array([0.  , 0.25, 1.  ]), [])
    """
    seconds = np.asarray(timestamps, np.float64)
    indices, is_finite = np.arange(len(seconds)), np.isfinite(seconds)
    if len(seconds) == 1:
        return np.zeros(1), []
    if np.unique(seconds[is_finite]).size < 2:
        min_rate, max_rate = _PARAMETERS.header_rate_range_hz
        if header_rate is None or not min_rate < header_rate < max_rate:
            return None, []
        warning = f"The frames have no timestamps; the header's {header_rate:.6g} Hz was used."
        return indices / header_rate, [warning]
    elapsed = seconds[is_finite] - seconds[is_finite][0]
    steps = np.diff(np.interp(indices, indices[is_finite], elapsed))
    if not (steps > 0).any():
        return None, ["The timestamps only run backwards, so they were ignored."]
    median_step = float(np.quantile(steps[steps > 0], 0.5, method="lower"))
    steps[: is_finite.argmax()] = steps[len(steps) - is_finite[::-1].argmax() :] = median_step
    backward_indices = np.flatnonzero(steps < 0)
    for index in backward_indices.tolist():
        _repair_backward_step(steps, index, median_step)
    times, warnings = np.concatenate([[0], np.cumsum(steps)]), []
    if estimated_count := len(backward_indices) + np.count_nonzero(~is_finite):
        warnings.append(
            f"Timestamps are missing or run backwards at {estimated_count:,} of {len(times):,} "
            "frames; those times were interpolated."
        )
    if np.mean(steps == 0) > _PARAMETERS.max_repeated_fraction:
        times = indices * np.polyfit(indices, times, 1)[0]
        warnings.append("The clock is coarser than the frame rate; the frames were spaced evenly.")
    return times.round(6), warnings  # Unix seconds in float64 have rounding errors below 1 µs


def _repair_backward_step(steps: np.ndarray, index: int, median_step: float) -> None:
    """One wrong timestamp corrupts two steps; a clock that was set back corrupts only one."""
    for first in (index - 1, index):
        pair = steps[max(first, 0) : first + 2]
        if len(pair) == 2 and 1 < pair.sum() / median_step < _PARAMETERS.max_outlier_span_steps:
            pair[:] = pair.mean()
            return
    steps[index] = median_step


def parse_recorded_time(recorded: object) -> float | None:
    """Convert the metadata value ``recorded`` to Unix seconds. Without a zone, UTC is assumed."""
    try:
        moment = datetime.fromisoformat(str(recorded))
    except ValueError:
        return None
    zone_offset = moment.utcoffset()
    seconds = (moment.replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds()
    return seconds - (zone_offset.total_seconds() if zone_offset else 0)
