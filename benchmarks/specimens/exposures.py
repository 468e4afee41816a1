"""Excitations and frame timing. Each ``plan_*`` function takes ``(rng, response)``."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.specimens.panels import MAX_FOURIER_NUMBER
from benchmarks.specimens.responses import (
    Response,
    compute_pulse_weights,
    compute_waveform_weights,
)
from benchmarks.specimens.sampling import choose_item, sample_log_uniform

HEATINGS = ("flash", "pulse")
MAX_FLASH_RISE_K = 80


@dataclass
class Exposure:
    """One excitation. ``weights`` (frames, knots) maps the flash response to frames in K."""

    heating: str
    times: np.ndarray  # seconds since the excitation began
    duration: float
    weights: np.ndarray
    glare: float  # peak reflection of the lamps while they are on, in K
    blur: float  # σ of the point spread function in pixels
    noise: float  # temporal noise of one frame in K, column noise included
    noise_pole: float = 0.0  # lag-1 autocorrelation of the temporal noise

    def select_frames(self, indices: np.ndarray) -> "Exposure":
        return replace(self, times=self.times[indices], weights=self.weights[indices])


def plan_exposure(
    rng, response: Response, heating: str | None = None, frame_range=(60, 200)
) -> Exposure:
    """Plan a flash or a long pulse (default: either) with 3 to 10 pre-excitation frames."""
    heating = heating or choose_item(rng, HEATINGS)
    length = response.times[-1] * sample_log_uniform(rng, 0.8, MAX_FOURIER_NUMBER)
    length /= MAX_FOURIER_NUMBER
    frame_count, cold_count = round(sample_log_uniform(rng, *frame_range)), int(rng.integers(3, 11))
    interval = length / (frame_count - cold_count)
    times = (np.arange(frame_count) - cold_count + rng.uniform(0.3, 1)) * interval
    if heating == "flash":
        duration = min(rng.uniform(2e-3, 8e-3), interval / 4)
    else:
        duration = length * rng.uniform(0.1, 0.5)
    weights = compute_pulse_weights(response.times, times, duration)
    peak = _compute_peak_rise(response, weights)
    if heating == "flash":
        energy, glare = min(sample_log_uniform(rng, 8e3, 30e3), MAX_FLASH_RISE_K / peak), 0.0
    else:
        rise = sample_log_uniform(rng, 4, 15)
        energy, glare = rise / peak, rise * rng.uniform(0, 0.05)
    return _build_exposure(rng, heating, times, duration, energy * weights, glare)


def plan_long_pulse(rng, response: Response) -> Exposure:
    return plan_exposure(rng, response, "pulse")


def plan_transmission(rng, response: Response) -> Exposure:
    return replace(plan_exposure(rng, response), heating="transmission", glare=0.0)


def plan_no_heating(rng, response: Response) -> Exposure:
    exposure = plan_exposure(rng, response, "flash")
    return replace(exposure, heating="none", weights=np.zeros_like(exposure.weights))


def plan_stills(rng, response: Response) -> Exposure:
    return plan_no_heating(rng, response).select_frames(np.arange(rng.integers(12, 25)))


def plan_correlated_noise(rng, response: Response) -> Exposure:
    return replace(plan_exposure(rng, response), noise_pole=rng.uniform(0.5, 0.85))


def plan_first_and_last_frames(rng, response: Response) -> Exposure:
    """Keep the first 8 and the last 8 of 1,000 to 1,500 frames."""
    exposure = plan_exposure(rng, response, frame_range=(1000, 1500))
    return exposure.select_frames(np.r_[0:8, -8:0])


def plan_few_frames(rng, response: Response) -> Exposure:
    """Keep 3 to 8 evenly or geometrically spaced frames; in half, one precedes the excitation."""
    exposure = plan_exposure(rng, response, frame_range=(200, 400))
    frame_count, onset = rng.integers(3, 9), np.searchsorted(exposure.times, 0)
    indices = [0] if rng.random() < 0.5 else []
    last = len(exposure.times) - 1 - onset
    spacing = choose_item(rng, (np.linspace, np.geomspace))
    offsets = spacing(last * rng.uniform(0.03, 0.15), last, frame_count - len(indices))
    return exposure.select_frames(np.r_[indices, onset + offsets.round()].astype(int))


def plan_six_frames(rng, response: Response) -> Exposure:
    """Keep one cold frame, the end of a long pulse and four frames at growing intervals."""
    exposure = plan_exposure(rng, response, "pulse", (600, 1000))
    peak = np.searchsorted(exposure.times, exposure.duration) - 1
    fractions = np.r_[0, np.array([0.03, 0.11, 0.33]) * rng.uniform(0.75, 1.3, 3), 1]
    offsets = (fractions * (len(exposure.times) - 1 - peak)).astype(int)
    return exposure.select_frames(np.r_[0, peak + offsets])


def plan_every_tenth_frame(rng, response: Response) -> Exposure:
    exposure = plan_exposure(rng, response, frame_range=(300, 1000))
    return exposure.select_frames(np.arange(0, len(exposure.times), 10))


def plan_uneven_times(rng, response: Response) -> Exposure:
    """Plan geometric spacing, a frame rate that drops by a factor of 8, or jitter with gaps."""
    exposure = plan_exposure(rng, response, frame_range=(500, 700))
    count, onset = len(exposure.times), np.searchsorted(exposure.times, 0)
    pattern = rng.integers(3)
    if pattern == 0:
        offsets = np.geomspace(1, count - onset, rng.integers(40, 120)).astype(int) - 1
    elif pattern == 1:
        switch = rng.integers(30, 90)
        offsets = np.r_[0:switch, switch : count - onset : 8]
    else:
        offsets = np.r_[0, rng.choice(count - onset, 150, replace=False)]
        for start in rng.uniform(0.1, 0.8, 2) * count:
            offsets = offsets[(offsets < start) | (offsets > start + 0.08 * count)]
    return exposure.select_frames(np.r_[0:onset, onset + np.unique(offsets)])


def plan_lock_in(rng, response: Response) -> Exposure:
    """Plan 3 to 6 periods of a sine or square wave; half omit the first period.

    The thermal diffusion length is 0.7 to 1.05 times the depth of the deepest flaw layer.
    """
    period, period_count = response.times[-1] / rng.uniform(7.1, 15), rng.integers(3, 7)
    frame_count = rng.integers(100, 200)
    interval = period * period_count / frame_count
    start = choose_item(rng, (period, -4.5 * interval))
    times = start + interval * np.arange(frame_count)
    edges = np.arange(0, times[-1], period / 48)
    power = 1 - np.cos(2 * np.pi * (edges / period + 1 / 96))
    if rng.random() < 0.3:
        power = np.where(np.arange(len(edges)) % 48 < 24, 2.0, 0.0)
    weights = compute_waveform_weights(response.times, times, edges, power)
    weights *= sample_log_uniform(rng, 4, 15) / _compute_peak_rise(response, weights)
    return _build_exposure(rng, "periodic", times, times[-1], weights)


def plan_cold_air(rng, response: Response) -> Exposure:
    """Plan cooling by 3 to 10 K, throughout the recording or over its first 30 to 60%."""
    times = plan_exposure(rng, response).times
    duration = times[-1] * choose_item(rng, (1, rng.uniform(0.3, 0.6)))
    weights = compute_pulse_weights(response.times, times, duration)
    weights *= -sample_log_uniform(rng, 3, 10) / _compute_peak_rise(response, weights)
    return _build_exposure(rng, "cooling", times, duration, weights)


def plan_sunlight(rng, response: Response) -> Exposure:
    """Plan 5 to 11 h of a 12 h day from 0.5 h before to 2 h after sunrise; half have clouds."""
    hour = 3600.0
    start = rng.uniform(-0.5, 2) * hour
    times = np.linspace(start, start + rng.uniform(5, 11) * hour, rng.integers(40, 140))
    edges = np.arange(0, times[-1], 300.0)
    power = rng.uniform(550, 900) * np.maximum(np.sin(np.pi * (edges + 150) / (12 * hour)), 0)
    if rng.random() < 0.5:
        for centre in rng.uniform(0, times[-1], rng.integers(2, 6)):
            power[abs(edges - centre) < rng.uniform(300, 1200)] *= rng.uniform(0.3, 0.7)
    weights = compute_waveform_weights(response.times, times, edges, power)
    return _build_exposure(rng, "solar", times, times[-1], weights)


def _compute_peak_rise(response: Response, weights: np.ndarray) -> float:
    """Return the maximum over time of the sound panel's mean rise in its observable area."""
    if response.observable_mask.all():
        return (weights @ response.sound.mean(axis=(1, 2))).max()
    return (weights @ response.sound[:, response.observable_mask].mean(axis=1)).max()


def _build_exposure(rng, heating, times, duration, weights, glare=0.0) -> Exposure:
    blur, noise = rng.uniform(0.4, 0.8), rng.uniform(0.02, 0.08)
    return Exposure(heating, times, duration, weights.astype(np.float32), glare, blur, noise)
