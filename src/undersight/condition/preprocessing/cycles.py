"""Detect the operating cycle in a recording, and resample recordings onto one time grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undersight.condition.preprocessing.low_rank import LowRankRecording

SAMPLE_COUNT = 32
_OVERSAMPLING = 4  # interpolated points averaged into each sample


@dataclass(frozen=True)
class CycleParameters:
    """Thresholds of cycle detection and resampling."""

    min_frame_count: int = 6
    edge_levels: tuple[float, float] = (0.15, 0.4)  # fractions of an edge, to extrapolate its onset
    min_snr: float = 8.0  # of a rise or a fall
    min_rise_to_fall: float = 0.1
    min_rise_to_steady_level: float = 0.03
    min_fall_to_rise: float = 0.03
    min_energy_ratio: float = 1.2  # of the first temporal component to the third
    max_length_ratio: float = 1.6  # a cycle further from the typical length is not rescaled
    min_length_f_ratio: float = 8.0  # between-state to within-state variance of the cycle length
    min_length_range: float = 0.08  # of the states' mean lengths, relative to the median length


_PARAMS = CycleParameters()


@dataclass(frozen=True)
class OperatingCycle:
    """One heating cycle, in the recording's unit of time.

    Attributes
    ----------
    start : the onset of the heating.
    length : its duration; None if no end was detected.
    recorded_duration : from ``start`` to the last frame.
    """

    start: float
    length: float | None
    recorded_duration: float


def find_cycle(recording: LowRankRecording) -> OperatingCycle:
    """Return the cycle of the pixels that vary most, or one that starts at the first frame."""
    times = recording.times
    no_cycle = OperatingCycle(0.0, None, float(times[-1]))
    if len(times) < _PARAMS.min_frame_count:
        return no_cycle
    images = recording.layers[1:].reshape(recording.basis.shape[1], -1)
    images = images[:, np.isfinite(images[0])]
    active_count = max(2, images.shape[1] // 100)
    active = np.argpartition(np.einsum("rp,rp->p", images, images), -active_count)[-active_count:]
    camera_drift = np.median(images[:, :: 1 + images.shape[1] // 500], axis=1)
    activity = recording.basis @ (images[:, active].mean(axis=1) - camera_drift)
    noise_sigma = 0.6 * np.median(np.abs(np.diff(activity, 2))) + 1e-9
    peak = int(activity.argmax())
    trough = int(activity[: peak + 1].argmin())
    rise, fall = activity[peak] - activity[trough], activity[peak] - activity[peak:].min()
    # Noise has equal energy in all components, and a steady device may drift slightly.
    energies = np.einsum("rp,rp->r", images, images)
    mean = recording.layers[0][np.isfinite(recording.layers[0])]
    steady_level = abs(mean[active].mean() - np.median(mean[::7]))
    min_rise = max(
        _PARAMS.min_snr * noise_sigma,
        _PARAMS.min_rise_to_fall * fall,
        _PARAMS.min_rise_to_steady_level * steady_level,
    )
    if rise < min_rise or energies[0] < _PARAMS.min_energy_ratio * energies[2]:
        return no_cycle
    rising = slice(trough, peak + 1)
    start = max(0.0, _estimate_onset(times[rising], (activity[rising] - activity[trough]) / rise))
    length = None
    if fall > max(_PARAMS.min_snr * noise_sigma, _PARAMS.min_fall_to_rise * rise):
        end = _estimate_onset(times[peak:], (activity[peak] - activity[peak:]) / fall)
        length = max(end, times[peak]) - start
    return OperatingCycle(start, length, float(times[-1] - start))


def _estimate_onset(times: np.ndarray, edge: np.ndarray) -> float:
    """Extrapolate the time at which ``edge``, which runs from 0 to 1, leaves 0."""
    low_level, high_level = _PARAMS.edge_levels
    upper = int(np.argmax(edge >= high_level))
    lower = int(np.flatnonzero(edge[:upper] < low_level)[-1]) + 1
    low_time, high_time = (
        np.interp(level, edge[index - 1 : index + 1], times[index - 1 : index + 1])
        for level, index in ((low_level, lower), (high_level, upper))
    )
    return float(low_time - (high_time - low_time) * low_level / (high_level - low_level))


@dataclass(frozen=True)
class TimeGrid:
    """The common time axis of a device's recordings.

    Attributes
    ----------
    window : the compared duration from the cycle's start; 0 for stills.
    cycle_length : the length that cycles are rescaled to; None if they are not rescaled.
    """

    window: float
    cycle_length: float | None

    @classmethod
    def fit(cls, cycles: Sequence[OperatingCycle], labels: np.ndarray) -> "TimeGrid":
        """Choose one cycle length, unless the lengths discriminate the states in ``labels``."""
        window = float(np.quantile([cycle.recorded_duration for cycle in cycles], 0.2))
        complete_lengths = [cycle.length for cycle in cycles if cycle.length]
        if len(complete_lengths) < len(cycles) / 2:
            return cls(window, None)
        lengths = np.array([cycle.length or cycle.recorded_duration for cycle in cycles])
        median_length = float(np.median(complete_lengths))
        counts = np.bincount(labels)
        means = np.bincount(labels, lengths) / counts
        within_variance = np.sum((lengths - means[labels]) ** 2) / (len(labels) - len(counts))
        between_variance = counts @ (means - lengths.mean()) ** 2 / max(1, len(counts) - 1)
        if (
            between_variance > _PARAMS.min_length_f_ratio * within_variance
            and np.ptp(means) > _PARAMS.min_length_range * median_length
        ):
            return cls(window, None)
        return cls(min(window, 2 * median_length), median_length)

    @property
    def times(self) -> np.ndarray:
        """The time of each sample from the cycle's start."""
        return (np.arange(SAMPLE_COUNT) + 0.5) * self.window / SAMPLE_COUNT

    def compute_weights(self, recording: LowRankRecording, cycle: OperatingCycle) -> np.ndarray:
        """Return the (1 + samples, layers) matrix from the layers to the baseline and the rise.

        Heat flow is linear, so a cycle of length L gives s(t) − s(t − L), where s is the step
        response. This recovers s, and from it the response to a cycle of ``cycle_length``.
        """
        if recording.is_still:
            return np.ones((1, 1))
        baseline_times = cycle.start - np.linspace(0.02, 0.12, 12) * self.window
        baseline = _resample_columns(recording.basis, recording.times, baseline_times).mean(axis=0)
        times = np.linspace(0, self.window, SAMPLE_COUNT * _OVERSAMPLING + 1)
        rise = _resample_columns(recording.basis, recording.times, cycle.start + times) - baseline

        length = cycle.length or max(cycle.recorded_duration, self.cycle_length or 0)
        target_length = self.cycle_length if self._can_rescale(length) else None
        response = rise.copy()
        if target_length and cycle.length:
            for delay in np.arange(cycle.length, self.window, cycle.length):
                response += _shift_columns(rise, times, delay)
        if (is_missing := times > cycle.recorded_duration).any():  # extrapolate linearly
            anchor_times = np.array([0.88, 0.98]) * cycle.recorded_duration
            previous, last = _resample_columns(response, times, anchor_times)
            overhang = times[is_missing] / cycle.recorded_duration - 0.98
            response[is_missing] = last + np.outer(overhang / 0.1, last - previous)
        if target_length:
            response -= _shift_columns(response, times, target_length)
        samples = response[1:].reshape(SAMPLE_COUNT, _OVERSAMPLING, -1).mean(axis=1)
        return np.column_stack([np.eye(1 + SAMPLE_COUNT)[0], np.vstack([baseline, samples])])

    def _can_rescale(self, length: float) -> bool:
        if not self.cycle_length:
            return False
        return 1 / _PARAMS.max_length_ratio < length / self.cycle_length < _PARAMS.max_length_ratio


def _resample_columns(curves: np.ndarray, times: np.ndarray, new_times: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(new_times, times, curve) for curve in curves.T])


def _shift_columns(curves: np.ndarray, times: np.ndarray, delay: float) -> np.ndarray:
    return np.where((times > delay)[:, None], _resample_columns(curves, times, times - delay), 0)
