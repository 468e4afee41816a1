"""When and how a recording was excited, from the mean of a grid of pixels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.core.recording import to_frames
from undersight.preprocess import frame_quality
from undersight.preprocess.bad_pixels import sample_frames


@dataclass(frozen=True)
class HeatingParameters:
    """Sigmas are of the mean curve's noise, and fractions of its range unless noted."""

    min_change_sigmas: float = 12.0
    min_turn_sigmas: float = 8.0
    min_rise_fraction: float = 0.05
    baseline_fraction: float = 0.15  # of the rise, below which a frame precedes a flash
    min_reheating_fraction: float = 0.25
    min_recovery_fraction: float = 0.1  # of a fall, to show that it was an excitation
    min_spread_growth: float = 1.5  # of the spatial spread during a fall, likewise
    min_cycle_count: float = 1.9
    min_periodic_power_fraction: float = 0.7  # of the variance about the trend
    min_slope_repetition: float = 0.4  # covariance of the slope one period apart, over its variance
    min_periodic_frame_count: int = 16
    min_modulation_fraction: float = 0.002
    min_picture_change: float = 0.2  # 1 - correlation, at the onset in rescaled frames


PARAMETERS = HeatingParameters()


@dataclass(eq=False)
class Heating:
    """The excitation. Times are in the unit of the recording's times, or else in frames.

    Attributes
    ----------
    found : the mean temperature shows heating or cooling.
    onset, end : when the excitation began and ended. They are equal for a flash, and lie one frame
        before the first where the recording starts with the cooling.
    cold : the pre-excitation frames; there may be none.
    peak : the frame whose mean has changed most.
    cooling : from the first unsaturated frame after the excitation to the last frame, or to the
        last before the object is excited again.
    window : the transient cooling of Garrido et al. (2021), from the peak to the mean's first
        minimum that noise cannot explain.
    saturated, blank, outlier, repeated : for each frame, whether it is clipped; holds no values; is
        disturbed by a passing object, a reflection or a glitch; or equals the one before.
    rescaled : each frame was scaled on its own, so that levels say nothing about temperature.
    period : the modulation period of a periodic excitation, or None.
    sign : 1 for heating, and -1 for an excitation by cooling, as with cold air.
    level : the mean of each frame, interpolated over blank and outlier frames.
    """

    found: bool
    onset: float
    end: float
    cold: slice
    peak: int
    cooling: slice
    window: slice
    saturated: np.ndarray
    blank: np.ndarray
    outlier: np.ndarray
    repeated: np.ndarray
    rescaled: bool
    period: float | None
    sign: int
    level: np.ndarray

    @property
    def periodic(self) -> bool:
        return self.period is not None

    @property
    def kind(self) -> str:
        """The excitation in a word or two."""
        if not self.found:
            return "not seen"
        if self.periodic:
            return "periodic"
        if self.sign < 0:
            return "cooling"
        if self.end > self.onset:
            return "long pulse"
        return "flash" if self.cold.stop else "before the first frame"


class _Timing(NamedTuple):
    first_excited: int
    peak: int
    onset: float
    end: float


def find_heating(
    frames: Any, times: np.ndarray | None = None, roi_mask: np.ndarray | None = None
) -> Heating:
    """Find the excitation in a recording, and the frames that are no valid measurement.

    Parameters
    ----------
    frames : (frames, rows, columns).
    times : one per frame; frame numbers by default.
    roi_mask : (rows, columns), true for the pixels to consider.

    Raises
    ------
    InputError : if ``times`` has another length, or no pixel has a value in every frame.

    Examples
    --------
    >>> rise = np.r_[0, 0, 0, np.arange(1, 40) ** -0.5]
    >>> heating = find_heating(20 + rise[:, None, None] * np.linspace(4, 5, 64).reshape(8, 8))
    >>> heating.cold, heating.peak, round(heating.onset, 2)
    (slice(0, 3, None), 3, 2.0)
    """
    frames = to_frames(frames)
    count = len(frames)
    times = np.arange(count, dtype=float) if times is None else np.asarray(times, float)
    if times.shape != (count,):
        raise InputError(f"times: expected {count}, one for each frame, but got {times.size}")
    probe, is_blank = frame_quality.read_probe(frames, roi_mask)
    rescaled = count > 2 and frame_quality.is_rescaled(sample_frames(frames))
    is_outlier, is_saturated, is_repeated = np.zeros((3, count), bool)
    if not rescaled:
        is_outlier[~is_blank] = frame_quality.find_dropped_frames(probe[~is_blank])
        is_kept = ~is_blank & ~is_outlier
        is_outlier[is_kept] = frame_quality.find_outlier_frames(probe[is_kept])
    kept = np.flatnonzero(~is_blank & ~is_outlier)
    probe, times = probe[kept], times[kept]
    level = probe.mean(axis=1, dtype=np.float64)
    saturated = (
        frame_quality.measure_rescaled_saturation(probe) > 0
        if rescaled
        else frame_quality.find_saturated_frames(probe)
    )
    is_saturated[kept], is_repeated[kept] = saturated, frame_quality.find_repeated_frames(probe)

    noise = frame_quality.estimate_curve_noise(level)
    # A few frames can agree by chance, so the pixels' own noise sets a floor.
    last_step = np.abs(probe[-1] - probe[-min(2, len(probe))])
    min_change = PARAMETERS.min_change_sigmas * max(
        noise if len(level) >= PARAMETERS.min_periodic_frame_count else 0,
        float(np.median(last_step)) / probe.shape[1] ** 0.5,
    )
    noise = min(noise, min_change / PARAMETERS.min_change_sigmas)
    period = None if rescaled else _find_period(level, times, noise)
    found = not rescaled and len(level) > 2 and bool(np.ptp(level) > min_change or period)
    sign = -1 if found and not period and _is_cooled(probe, level, noise, saturated) else 1
    excitation = sign * level
    start, stop = _select_event(excitation, noise) if found and not period else (0, len(level))
    if period:
        timing = _time_periodic_heating(excitation, times, noise, period)
    elif found:
        event = slice(start, stop)
        timing = _time_heating(excitation[event], times[event], noise, saturated[event])
        timing = timing._replace(
            first_excited=start + timing.first_excited, peak=start + timing.peak
        )
    else:
        first = _find_first_rescaled_heated(probe) if rescaled else 0
        timing = _Timing(first, first, *[_get_previous_time(times, first)] * 2)
    cooling_start = next((k for k in range(timing.peak, stop) if not saturated[k]), timing.peak)
    window_stop = (
        _find_first_minimum(excitation[:stop], cooling_start, noise) + 1 if found else stop
    )
    numbers = np.append(kept, count).tolist()  # from kept frames back to all frames
    has_baseline = not rescaled and timing.first_excited > 0
    return Heating(
        found=found,
        onset=timing.onset,
        end=timing.end,
        cold=slice(start and numbers[start], numbers[timing.first_excited] if has_baseline else 0),
        peak=numbers[timing.peak],
        cooling=slice(numbers[cooling_start], numbers[stop]),
        window=slice(numbers[cooling_start], numbers[window_stop]),
        saturated=is_saturated,
        blank=is_blank,
        outlier=is_outlier,
        repeated=is_repeated,
        rescaled=rescaled,
        period=period,
        sign=sign,
        level=np.interp(np.arange(count), kept, level),
    )


def _get_previous_time(times: np.ndarray, frame: int) -> float:
    """Return the time of the frame before ``frame``, also for the first."""
    steps = np.diff(times)
    interval = float(np.median(steps[steps > 0])) if steps.any() else 1.0
    return float(times[frame - 1] if frame and steps[frame - 1] else times[frame] - interval)


def _is_cooled(probe: np.ndarray, level: np.ndarray, noise: float, saturated: np.ndarray) -> bool:
    """Return whether the fall of the mean is the excitation, and not the decay after one.

    That takes two of three signs: a steady start, a recovery, and a growing spatial pattern.
    """
    trough = int(level.argmin())
    fall = level[0] - level[trough]
    if trough < 2 or saturated[0] or fall < (1 - PARAMETERS.min_recovery_fraction) * np.ptp(level):
        return False
    steps = np.diff(level)
    is_steady = abs(steps[0]) < max(0.1 * -steps.min(), 2 * noise) < -steps.min() / 2
    recovery = level[-1] - level[trough]
    recovers = recovery > PARAMETERS.min_recovery_fraction * fall and steps.max() < -2 * steps.min()
    spreads = np.ptp(np.quantile(probe[[0, trough]], [0.1, 0.9], axis=1), axis=0)
    return [is_steady, recovers, spreads[1] > PARAMETERS.min_spread_growth * spreads[0]].count(
        True
    ) > 1


def _time_heating(
    level: np.ndarray, times: np.ndarray, noise: float, saturated: np.ndarray
) -> _Timing:
    peak = int(level.argmax())
    floor = level[: peak + 1].min()
    height = level[peak] - floor
    if height <= max(
        PARAMETERS.min_turn_sigmas * noise, PARAMETERS.min_rise_fraction * np.ptp(level)
    ):
        return _Timing(0, 0, *[_get_previous_time(times, 0)] * 2)  # it starts with the cooling

    trough = int(level[: peak + 1].argmin())
    halfway = trough + int(np.argmax(level[trough:] > floor + 0.5 * height))
    baseline_limit = floor + PARAMETERS.baseline_fraction * height
    first = halfway - 1 if halfway > 1 and level[halfway - 1] > baseline_limit else halfway
    is_sudden = level[first - 1] < baseline_limit or first == 1
    if is_sudden and (peak <= first + 1 or saturated[first : first + 2].all()):
        is_rising = peak > halfway and level[halfway + 1] - level[halfway] > 0.05 * height
        peak = halfway + 1 if is_rising else halfway
        onset = _fit_flash_time(times, level - np.median(level[:first]), saturated, first, peak)
        return _Timing(first, peak, onset, onset)

    onset = _fit_switch_on_time(times[: min(peak, halfway + 3) + 1], level)
    first = int(np.clip(np.searchsorted(times, onset, side="right"), 1, peak))
    last_peak = int(np.flatnonzero(level == level[peak])[-1])  # saturation ends with the lamp
    return _Timing(first, last_peak, onset, float(times[last_peak]))


def _time_periodic_heating(
    level: np.ndarray, times: np.ndarray, noise: float, period: float
) -> _Timing:
    """Return the onset from the first cycle; one already in progress has no baseline."""
    first_cycles = level[times <= times[0] + 2 * period]
    limit = max(4 * noise, 0.02 * np.ptp(first_cycles))
    first = int(np.argmax(np.abs(level - np.median(level[:2])) > limit))
    has_baseline = first > 1 and level[first:].min() > level[0] - limit
    onset = _get_previous_time(times, first if has_baseline else 0)
    return _Timing(first if has_baseline else 0, int(level.argmax()), onset, float(times[-1]))


def _fit_flash_time(
    times: np.ndarray, rise: np.ndarray, saturated: np.ndarray, first: int, peak: int
) -> float:
    """Return the time of the flash: after it, 1/rise² grows linearly from zero."""
    earliest = _get_previous_time(times, first)
    has_changed = np.r_[True, np.diff(rise) != 0]
    valid = np.flatnonzero((~saturated & has_changed & (rise > 0))[peak:])[:2] + peak
    if len(valid) < 2 or rise[valid[1]] >= rise[valid[0]]:
        return earliest
    (early, late), (low, high) = times[valid], rise[valid] ** -2.0
    latest = times[peak] - 0.05 * (times[peak] - _get_previous_time(times, peak))
    return float(np.clip(early - low * (late - early) / (high - low), earliest, latest))


def _fit_switch_on_time(times: np.ndarray, level: np.ndarray) -> float:
    """Return the start that best fits a constant, then a rise with the root of time."""
    level = level[: len(times)]

    def compute_residual(start: float) -> float:
        elapsed = np.maximum(times - start, 0)
        # The linear term allows for a lamp that warms up, but needs enough frames.
        terms = [np.ones_like(elapsed), np.sqrt(elapsed), elapsed]
        design = np.transpose(terms if np.count_nonzero(elapsed) > 12 else terms[:2])
        return float(np.sum((design @ np.linalg.lstsq(design, level)[0] - level) ** 2))

    low, high = _get_previous_time(times, 0), float(times[-2])
    for count in (100, 20, 20):  # the residual has a local minimum between any two frames
        starts = np.linspace(low, high, count)
        best = int(np.argmin([compute_residual(start) for start in starts]))
        low, high = starts[max(best - 1, 0)], starts[min(best + 1, count - 1)]
    return float(starts[best])


def _find_first_rescaled_heated(probe: np.ndarray) -> int:
    """Return the first heated one of rescaled frames. A flash saturates at once, a lamp slowly."""
    fractions = frame_quality.measure_rescaled_saturation(probe)
    start, half = int(np.argmax(fractions > 0)), len(probe) // 2 + 2
    if not fractions.any():
        return _find_last_abrupt_change(probe[:half])
    if fractions[start : start + 2].max() > 0.9 * fractions.max():
        return start
    return _find_last_abrupt_change(probe[: min(start, half)]) if start else 0


def _find_last_abrupt_change(probe: np.ndarray) -> int:
    """Return the frame after the last abrupt change of image, where noise gives way to heating."""
    centred = probe - probe.mean(axis=1, keepdims=True)
    smooth = cv2.blur(centred, (max(1, min(8, probe.shape[1] // 50)), 1))
    smooth /= np.linalg.norm(smooth, axis=1, keepdims=True) + 1e-20
    change = 1 - (smooth[1:] * smooth[:-1]).sum(axis=1)
    for frame in range(len(change) - 3, -1, -1):
        if change[frame] > max(
            PARAMETERS.min_picture_change, 6 * change[frame + 1 : frame + 6].max()
        ):
            return frame + 1
    return 0


def _find_period(level: np.ndarray, times: np.ndarray, noise: float) -> float | None:
    """Return the period of a modulation that dominates the mean curve about its trend."""
    span = times[-1] - times[0]
    if len(level) < PARAMETERS.min_periodic_frame_count or span == 0:
        return None
    position = np.linspace(0, 1, min(len(level), 4096))
    curve = np.interp(position, (times - times[0]) / span, level)
    trend = np.linalg.qr(np.polynomial.legendre.legvander(2 * np.sqrt(position) - 1, 3))[0]
    wave = curve - trend @ (trend.T @ curve)
    spectrum = np.abs(np.fft.rfft(wave, 8 * len(wave)))
    coarse_count = max(int(spectrum.argmax()) / 8, PARAMETERS.min_cycle_count)

    def compute_power(cycle_count: float) -> float:
        carrier = np.exp(2j * np.pi * cycle_count * position)
        design = np.column_stack([carrier.real, carrier.imag])
        return float(np.sum((np.linalg.qr(design - trend @ (trend.T @ design))[0].T @ wave) ** 2))

    cycle_counts = coarse_count + np.linspace(-0.4, 0.4, 21)
    powers = [compute_power(cycle_count) for cycle_count in cycle_counts]
    cycle_count, amplitude = cycle_counts[np.argmax(powers)], (2 * max(powers) / len(wave)) ** 0.5
    # A single pulse less its trend can resemble two cycles, but its slope does not repeat.
    lag = round(len(curve) / cycle_count)
    stride = max(1, lag // 4)
    flattened = curve - trend[:, :2] @ (trend[:, :2].T @ curve)
    slopes = flattened[stride:] - flattened[:-stride]
    earlier, later = (part - part.mean() for part in (slopes[:-lag], slopes[lag:]))
    is_periodic = (
        cycle_count >= PARAMETERS.min_cycle_count
        and max(powers) > PARAMETERS.min_periodic_power_fraction * (wave @ wave)
        and earlier @ later
        > PARAMETERS.min_slope_repetition * max(earlier @ earlier, later @ later)
        and amplitude > PARAMETERS.min_modulation_fraction * np.ptp(level)
        and amplitude * len(wave) ** 0.5 > PARAMETERS.min_change_sigmas * noise
    )
    return float(span / cycle_count) if is_periodic else None


def _select_event(level: np.ndarray, noise: float) -> tuple[int, int]:
    """Return the range of frames of the first excitation, which ends where the mean rises again.

    A decline before a larger rise, such as the night before a sunny day, is left out.
    """
    swing = max(
        PARAMETERS.min_change_sigmas * noise, PARAMETERS.min_reheating_fraction * np.ptp(level)
    )
    has_fallen = np.maximum.accumulate(level) - level > swing
    later = level[int(has_fallen.argmax()) :]
    has_risen = later - np.minimum.accumulate(later) > swing
    if not (has_fallen.any() and has_risen.any()):
        return 0, len(level)
    trough = int(has_fallen.argmax() + later[: has_risen.argmax()].argmin())
    if level[:trough].max() - level[0] < swing and level[trough:].max() > level[:trough].max():
        start = max(trough - 1, 0)
        return start, start + _select_event(level[start:], noise)[1] if start else len(level)
    return 0, trough + 1


def _find_first_minimum(level: np.ndarray, start: int, noise: float) -> int:
    """Return the first frame after which the mean rises, or stops falling, beyond its noise."""
    cooling = level[start:]
    limit = max(PARAMETERS.min_turn_sigmas * noise, 0.01 * np.ptp(cooling))
    has_rebounded = cooling - np.minimum.accumulate(cooling) > limit
    cooling = cooling[: int(has_rebounded.argmax()) if has_rebounded.any() else None]
    return start + int(np.argmax(cooling <= cooling.min() + 3 * noise))
