"""Lock-in thermography: each pixel's response to periodic heating."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from undersight.core.errors import InputError
from undersight.core.maps import Maps
from undersight.core.roi import Region
from undersight.core.tiles import LANES, Pass, Plan, Tile, run_plan, to_exact_float
from undersight.transforms.method_input import RELATIVE_TIME_TOLERANCE, MethodInput

_MIN_FRAME_COUNT = 8
_TREND_DEGREE = 2
_MIN_FITTED_PERIODS = 0.9


@dataclass(frozen=True)
class FrequencySearchParameters:
    """When a sinusoid in the detrended mean signal counts as periodic heating.

    Attributes
    ----------
    min_period_count : fewer periods cannot be told from a warm-up.
    min_explained_variance : the fraction of the detrended variance that it must explain.
    false_alarm_probability : of white noise passing the test.
    min_autocorrelation : at a lag of one period. A single pulse has none.
    min_relative_energy : a detrended signal below this fraction of the total is rounding error.
    """

    min_period_count: float = 1.5
    min_explained_variance: float = 0.25
    false_alarm_probability: float = 0.001
    min_autocorrelation: float = 0.15
    min_relative_energy: float = 1e-12


_SEARCH = FrequencySearchParameters()


class NoFrequencyError(InputError):
    """The frames show no periodic heating."""


def lockin(
    frames: Any,
    times: ArrayLike | None = None,
    frequency: float | None = None,
    *,
    roi: Region | None = None,
) -> Maps:
    """Fit A·cos(2πf(t − t₀) + phase) plus a quadratic trend, with t₀ the first frame's time.

    The recording need not span whole periods.

    Parameters
    ----------
    frames : (frames, rows, columns).
    times : seconds.
    frequency : in Hz, or cycles per frame without ``times``. Default: from `find_frequency`.
    roi : a box or a mask.

    Returns
    -------
    The amplitude, and the phase in radians.

    Raises
    ------
    InputError : ``frequency`` is out of range or cannot be found, or there are under 8 frames.

    Examples
    --------
    >>> times = np.arange(100) / 10
    >>> wave = 20 + 0.1 * times + 2 * np.cos(2 * np.pi * 0.43 * times - 1)
    >>> maps = lockin(wave.reshape(100, 1, 1), times)
    >>> maps.names, maps.images.ravel().round(3).tolist()
    (['amplitude at 0.43 Hz', 'phase at 0.43 Hz'], [2.0, -1.0])
    """
    return MethodInput.from_frames(frames, times, roi).run_method(plan_lockin, frequency)


def find_frequency(
    frames: Any, times: ArrayLike | None = None, *, roi: Region | None = None
) -> float | None:
    """Find the modulation frequency in the spatial mean of the frames.

    Parameters
    ----------
    frames, times, roi : as for `lockin`.

    Returns
    -------
    The frequency in Hz, or None unless a significant one spans at least 1.5 periods.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> times = np.arange(100) / 10
    >>> round(find_frequency(np.sin(2 * np.pi * 0.43 * times).reshape(100, 1, 1), times), 4)
    0.43
    """
    source = MethodInput.from_frames(frames, times, roi)
    return run_plan(source.frames, _search_frequency(source))


def plan_lockin(source: MethodInput, frequency: float | None = None) -> Plan[Maps]:
    source.require_frames(_MIN_FRAME_COUNT, "lock-in")
    unit = "Hz" if source.time_unit == "s" else "cycles per frame"
    if frequency is None and (frequency := (yield from _search_frequency(source))) is None:
        raise NoFrequencyError("lock-in: the frames show no periodic heating; give its frequency")
    intervals = np.diff(source.times)
    min_frequency, max_frequency = (
        _MIN_FITTED_PERIODS / np.ptp(source.times),
        0.5 / np.median(intervals[intervals > 0]),
    )
    if not min_frequency <= frequency < max_frequency * (1 - RELATIVE_TIME_TOLERANCE):
        raise InputError(
            f"frequency must be from {min_frequency:.4g} (about one period in all) to below "
            f"{max_frequency:.4g} {unit} (two frames per period), but got {frequency}"
        )
    real, imaginary = yield from source.sum_frames(
        np.linalg.pinv(_build_design_matrix(source.times, frequency))[:2]
    )
    return source.build_maps(
        np.array([np.sqrt(real**2 + imaginary**2), np.arctan2(imaginary, real)]),
        [f"{name} at {frequency:.4g} {unit}" for name in ("amplitude", "phase")],
        [source.unit, "rad"],
    )


def _build_design_matrix(times: np.ndarray, frequency: float) -> np.ndarray:
    angles = 2 * np.pi * frequency * (times - times[0])
    trend = np.vander(2 * (times - times[0]) / np.ptp(times) - 1, _TREND_DEGREE + 1)
    return np.column_stack([np.cos(angles), -np.sin(angles), trend])


def _search_frequency(source: MethodInput) -> Plan[float | None]:
    source.require_frames(_MIN_FRAME_COUNT, "lock-in")
    times, count, duration = source.times, len(source.times), np.ptp(source.times)
    signal = yield from _compute_mean_change(source)

    def compute_residual(design: np.ndarray) -> np.ndarray:
        return signal - design @ np.linalg.lstsq(design, signal)[0]

    def compute_squared_error(frequency: float) -> float:
        return float(np.square(compute_residual(_build_design_matrix(times, frequency))).sum())

    detrended = compute_residual(_build_design_matrix(times, 0)[:, 2:])
    energy = detrended @ detrended
    if not energy > _SEARCH.min_relative_energy * (signal @ signal):
        return None
    resampled = np.interp(np.linspace(times[0], times[-1], count), times, detrended)
    frequencies = np.fft.rfftfreq(8 * count, duration / (count - 1))
    best = frequencies[abs(np.fft.rfft(resampled, 8 * count)).argmax()]
    for width in 0.5 / duration / 4.0 ** np.arange(8):
        best = min(best + width * np.linspace(-1, 1, 9), key=compute_squared_error)
    noise_limit = 1 - (_SEARCH.false_alarm_probability / count) ** (2 / (count - 5))
    is_significant = 1 - compute_squared_error(best) / energy > max(
        _SEARCH.min_explained_variance, noise_limit
    )
    is_in_range = _SEARCH.min_period_count / duration <= best < frequencies[-1]
    if is_significant and is_in_range and _is_periodic(resampled, best * duration):
        return float(best)
    return None


def _is_periodic(detrended: np.ndarray, periods: float) -> bool:
    """Whether a signal is correlated with itself one period later."""
    lag = round((len(detrended) - 1) / periods)
    early, late = detrended[:-lag], detrended[lag:]
    return bool(early @ late > _SEARCH.min_autocorrelation * (early @ early + late @ late) / 2)


def _compute_mean_change(source: MethodInput) -> Plan[np.ndarray]:
    """Each frame's mean change from the first, over the pixels of the region that have values."""
    first_frame = to_exact_float(source.frames[0])
    valid = np.isfinite(first_frame) & (True if source.roi_mask is None else source.roi_mask)
    weights = (valid.ravel() / max(valid.sum(), 1)).astype(np.float32)
    sums = np.zeros((LANES, len(source.frames)))

    def visit_tile(tile: Tile) -> None:
        values = tile.subtract_level(first_frame[tile.rows])
        if not np.isfinite(means := values @ weights[tile.pixels]).all():
            means = np.where(np.isfinite(values), values, 0) @ weights[tile.pixels]
        sums[tile.lane, tile.frames] += means

    yield Pass(visit_tile)
    return sums.sum(axis=0)
