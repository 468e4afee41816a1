"""The contrast that a wide interface causes, as echoes of the thermal wave, and its inverse."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import erfc

from undersight.defects.preprocessing.time_bins import BinnedRecording


@dataclass(frozen=True)
class EchoParameters:
    reflection: float = 0.8  # of the thermal wave, as at a delamination with an air gap
    echo_count: int = 8
    transmission_delay: float = 0.3  # by which a flaw lengthens the heat's passage
    fitted_fraction: float = 0.35  # of the peak contrast; later, heat leaks through and around
    gain_range: tuple[float, float] = (0.45, 1.3)  # of a real interface's contrast to the model's
    max_fit_error: float = 0.1  # of the peak contrast


PARAMETERS = EchoParameters()


def compute_flaw_contrast(binned: BinnedRecording, time: float | None) -> np.ndarray:
    """Return, for each image, the contrast of a laterally infinite flaw over the sound rise.

    ``time`` is the flaw's depth²/diffusivity, or None in transmission. The contrast is the sum of
    the thermal wave's echoes between the flaw and the surface.
    """
    elapsed, heating = binned.elapsed[: binned.time_bin_count], binned.heating
    if time is None:
        level = binned.images[:, binned.is_valid].mean(axis=1)
        delayed = np.interp(elapsed / (1 + PARAMETERS.transmission_delay), elapsed, level)
        return np.clip(delayed / np.maximum(level, 0.02 * np.abs(level).max() + 1e-20) - 1, -1, 1)
    orders = np.arange(1, PARAMETERS.echo_count + 1)[:, None]
    amplitudes = 2 * PARAMETERS.reflection**orders

    def compute_step_response(times: np.ndarray) -> np.ndarray:
        times = np.maximum(times, 1e-12 * time)
        x = orders * np.sqrt(time / times)
        echoes = (amplitudes * (np.exp(-(x**2)) - math.sqrt(math.pi) * x * erfc(x))).sum(axis=0)
        return np.sqrt(times) * np.array([np.ones_like(echoes), echoes])

    length = max(heating.end - heating.onset, 1e-4 * binned.duration)
    sound, echoes = compute_step_response(elapsed) - compute_step_response(elapsed - length)
    contrast = echoes / np.maximum(sound, 1e-20)
    if not binned.has_lock_in:
        return contrast
    wave = (
        amplitudes * np.exp(-2 * orders * (1 + 1j) * math.sqrt(math.pi * time / binned.elapsed[-1]))
    ).sum()
    return np.r_[contrast, wave.real, -wave.imag]  # a lead in phase is a negative quadrature


def fit_echo_time(binned: BinnedRecording, contrast: np.ndarray) -> float | None:
    """Return the characteristic time whose echo explains the early part of a contrast curve.

    ``contrast`` has one value per time bin, over the sound rise, and may have any offset and sign.
    None if no interface explains it.
    """
    contrast = contrast - np.median(contrast[:2])
    peak = int(np.abs(contrast).argmax())
    contrast = contrast * np.sign(contrast[peak])
    is_early = contrast[:peak] < PARAMETERS.fitted_fraction * contrast[peak]
    if is_early.sum() < 2:
        return None
    stop = int(np.flatnonzero(is_early)[-1]) + 2
    times = binned.duration * np.geomspace(1e-3, 1.5, 120)
    models = np.array([compute_flaw_contrast(binned, time)[:stop] for time in times])
    models -= models.mean(axis=1, keepdims=True)
    measured = contrast[:stop] - contrast[:stop].mean()
    gains = np.clip(models @ measured / ((models**2).sum(axis=1) + 1e-30), *PARAMETERS.gain_range)
    errors = (gains[:, None] * models - measured).std(axis=1)
    return (
        float(times[errors.argmin()])
        if errors.min() < PARAMETERS.max_fit_error * contrast[peak]
        else None
    )
