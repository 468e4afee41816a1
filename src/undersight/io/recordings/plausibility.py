"""Cheap checks that run on every recording after its reader. Each returns warnings."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from undersight.core.frames import Frames
from undersight.core.recording import Recording
from undersight.core.text import format_count
from undersight.io.names import format_names
from undersight.io.recordings.frame_cache import get_cached_prefix
from undersight.io.recordings.units import ZERO_CELSIUS


@dataclass(frozen=True)
class PlausibilityParameters:
    """Thresholds of the checks."""

    min_gap_ratio: float = 1.5  # of a step to its neighbours: leaves room for a missing frame
    celsius_range: tuple[float, float] = (-100.0, 3000.0)
    kelvin_range: tuple[float, float] = (230.0, 380.0)  # of scenes near room temperature
    centikelvin_range: tuple[float, float] = (27_000.0, 32_000.0)
    fps_range: tuple[float, float] = (1 / 3600, 2e5)
    min_sentinel_distance: float = 10.0  # from the other values, in multiples of their range
    max_lazy_bytes: int = 4 * 2**20  # decoded for the checks
    max_full_scan_pixels: int = 2**15  # a larger frame is searched in every fourth row
    max_array_frames: int = 2000


class TimeGap(TypedDict):
    """An interval in which frames are missing."""

    after_frame: int
    at_s: float
    seconds: float
    missing_frames: int


_PARAMETERS = PlausibilityParameters()
_SENTINELS = (-999, -999.9, -9999, -99_999, -32_767, -32_768, 9999, 99_999, 32_767, 65_535)
_MIN_FILL_MAGNITUDE = 1e19  # 1e20, NetCDF's 9.97e36 and the float32 limits


def find_gaps(times: np.ndarray | None) -> list[TimeGap]:
    """Find the intervals in which frames are missing. A lasting change of rate is not a gap.

    >>> find_gaps(np.array([0, 1, 2, 5, 6.0]))
    [{'after_frame': 2, 'at_s': 2.0, 'seconds': 3.0, 'missing_frames': 2}]
    """
    if times is None or len(times) < 4:
        return []
    steps, min_ratio = np.diff(times), _PARAMETERS.min_gap_ratio
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 5, mode="reflect"), 11)
    baseline = np.maximum(np.median(windows[:, :5], axis=1), np.median(windows[:, 6:], axis=1))
    # With timestamps in whole milliseconds, the steps of a fast camera vary by 1 ms.
    tolerance = 0.00101 if np.allclose(steps * 1000, np.round(steps * 1000), atol=1e-3) else 0
    is_gap = (steps > np.maximum(min_ratio * baseline, baseline + tolerance)) & (baseline > 0)
    padded = np.pad(steps, 1, mode="reflect")
    is_gap &= steps > min_ratio * np.minimum(padded[:-2], padded[2:])  # excludes growing steps
    return [
        TimeGap(
            after_frame=index,
            at_s=float(times[index]),
            seconds=round(float(steps[index]), 6),
            missing_frames=round(steps[index] / baseline[index]) - 1,
        )
        for index in np.flatnonzero(is_gap).tolist()
    ]


def check_times(times: np.ndarray | None) -> list[str]:
    """Warn about gaps."""
    if not (gaps := find_gaps(times)):
        return []
    positions = format_names((f"{gap['seconds']:.4g} s at {gap['at_s']:.4g} s" for gap in gaps), 3)
    return [f"The times have {format_count(len(gaps), 'gap')}: {positions}."]


def check_frame_rate(recording: Recording) -> list[str]:
    """Warn about a frame rate that suggests a wrong time unit."""
    low, high = _PARAMETERS.fps_range
    if recording.fps is None or low <= recording.fps <= high:
        return []
    return [
        f"The frame rate of {recording.fps:.4g} Hz is implausible; the file's times may not be in "
        "seconds. Give the true rate with --fps."
    ]


def check_values(recording: Recording) -> list[str]:
    """Warn about repeated frames, sentinel values and implausible temperatures."""
    frames = _read_leading_frames(recording.frames)
    warnings = _check_repeated_frames(frames) + _check_sentinels(frames[0])
    stride = 1 + max(frames.shape[1:]) // 64
    sample = frames[:: max(1, len(frames) // 2), ::stride, ::stride]
    values = np.sort(sample[np.isfinite(sample)])
    if not values.size:
        return [*warnings, "The first frames have no finite values; check the file's calibration."]
    percentile_indices = [values.size // 100, values.size // 2, -1 - values.size // 100]
    low, median, high = values[percentile_indices].tolist()
    if recording.unit == "°C":
        if low < _PARAMETERS.celsius_range[0] or high > _PARAMETERS.celsius_range[1]:
            warnings.append(
                f"Temperatures from {low:.4g} to {high:.4g} °C are implausible; "
                "check the file's unit and calibration."
            )
    elif recording.unit == "unknown" and frames.dtype.kind == "f":
        if low > _PARAMETERS.kelvin_range[0] and median < _PARAMETERS.kelvin_range[1]:
            warnings.append(_format_scale_hint("kelvin", median, 1))
    elif "camera" not in recording.metadata:
        minimum, maximum = _PARAMETERS.centikelvin_range
        if low > minimum and median < maximum:
            warnings.append(_format_scale_hint("centikelvin", median, 0.01))
    return warnings


def _format_scale_hint(unit_name: str, median: float, gain: float) -> str:
    return (
        f"The file states no temperature unit. Its values, around {median:.5g}, look like "
        f"{unit_name} ({median * gain - ZERO_CELSIUS:.3g} °C) and were not converted; "
        f"--thermal-scale {gain:g},-273.15 converts them."
    )


def _read_leading_frames(frames: Frames) -> np.ndarray:
    if isinstance(frames, np.ndarray):
        return frames[: _PARAMETERS.max_array_frames]
    if (prefix := get_cached_prefix(frames)) is not None:
        return prefix
    frame_count = 1 + _PARAMETERS.max_lazy_bytes * len(frames) // (4 * frames.size)
    return frames.read(0, min(len(frames), frame_count))


def _check_sentinels(frame: np.ndarray) -> list[str]:
    """Warn about an extreme value that is a common no-data marker and far from all others."""
    if frame.dtype.itemsize == 1:
        return []
    sample = frame[::4] if frame.size > _PARAMETERS.max_full_scan_pixels else frame
    for extreme in (np.fmin.reduce(sample, axis=None), np.fmax.reduce(sample, axis=None)):
        value = float(f"{extreme:.6g}")
        if value not in _SENTINELS and not _MIN_FILL_MAGNITUDE < abs(value) < np.inf:
            continue
        others = frame[(frame != extreme) & np.isfinite(frame)].astype(np.float64)
        if not others.size or not 0 < np.ptp(others) < np.inf:
            continue
        if abs(value - others.mean()) > _PARAMETERS.min_sentinel_distance * np.ptp(others):
            pixels = format_count(int(np.count_nonzero(frame == extreme)), "pixel")
            return [
                f"The value {value:g} in {pixels} of the first frame is implausible: it is "
                "probably an undeclared no-data marker. Exclude those pixels with --roi."
            ]
    return []


def _check_repeated_frames(frames: np.ndarray) -> list[str]:
    """Warn about frames that equal their predecessor, as during a camera's shutter cycle."""
    rows = frames[:, frames.shape[1] // 2, :256]
    is_repeat = (rows[1:] == rows[:-1]).all(axis=1) & (rows[1:] != rows[1:, :1]).any(axis=1)
    is_repeat &= (rows[1:] != rows[0]).any(axis=1)  # a noise-free simulation starts constant
    indices = (np.flatnonzero(is_repeat) + 1).tolist()
    if not indices or not all(
        np.array_equal(frames[index], frames[index - 1], equal_nan=True) for index in indices[:4]
    ):
        return []
    numbers = format_names(map(str, indices))
    return [f"Frames that repeat the one before (counting from 0): {numbers}."]
