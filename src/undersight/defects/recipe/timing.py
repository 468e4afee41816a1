"""Random excitations and frame times, as weights from a flash response to the time slots."""

from functools import cache

import numpy as np

from undersight.defects.preprocessing.slots import BIN_COUNT, assign_slots
from undersight.defects.recipe.specimens import RESPONSE_TIMES
from undersight.simulate.heating import compute_superposition_weights
from undersight.simulate.specimen import Excitation

_TABLE_LENGTH = 4096
_MAX_SIMULATED_FRAMES = 240  # a longer recording only lowers the noise of each slot
_KINDS = {"flash": 0.37, "pulse": 0.47, "periodic": 0.09, "solar": 0.07}


@cache
def _tabulate_step_response() -> np.ndarray:
    """Return the weights of the response to a unit step, evenly spaced in the root of time."""
    times = np.linspace(0, 1, _TABLE_LENGTH + 1) ** 2
    step = Excitation(kind="pulse", duration=2, power=1000)
    return compute_superposition_weights(step, RESPONSE_TIMES, times).astype(np.float32)


def _superpose_steps(times: np.ndarray, starts: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Return (times, response times) weights for steps in power of ``heights`` at ``starts``."""
    table = _tabulate_step_response()
    position = np.sqrt(np.clip(times[:, None] - starts, 0, 0.999999)) * _TABLE_LENGTH
    index = position.astype(int)
    upper = (position - index) * heights
    return ((heights - upper)[:, None] @ table[index] + upper[:, None] @ table[index + 1])[:, 0]


def _sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _sample_power(
    rng: np.random.Generator, kind: str, frame_interval: float
) -> tuple[np.ndarray, np.ndarray, float | None]:
    """Return the times at which the power changes, its values from then on, and its period."""
    if kind == "flash":
        length = max(_sample_log_uniform(rng, 0.01, 0.6) * min(frame_interval, 0.02), 3e-4)
        return np.array([0, length]), np.array([1.0, 0]), None
    if kind == "pulse":
        length = rng.choice(
            [rng.uniform(0.08, 0.6), _sample_log_uniform(rng, 0.01, 0.8), 1.1], p=[0.5, 0.42, 0.08]
        )
        if rng.random() < 0.6:
            return np.array([0, length]), np.array([1.0, 0]), None
        lag = length * _sample_log_uniform(rng, 0.01, 0.4)  # the lamp warms up, and glows on
        steps = lag * np.array([0, 0.4, 1, 2])
        tail = np.array([0.6, 0.3, 0.1, 0]) * rng.uniform(0.2, 1)
        return np.r_[steps, length + steps], np.r_[0.4, 0.7, 0.9, 1, tail], None
    if kind == "periodic":
        period = 1 / _sample_log_uniform(rng, 2, 10)
        starts = np.arange(0, 1, period / 10)
        wave = np.cos(2 * np.pi * (starts / period + 0.05) + rng.choice([0, 0, np.pi / 2, np.pi]))
        return starts, (1 - (np.sign(wave) if rng.random() < 0.3 else wave)) / 2, period
    starts = np.linspace(0, 1, 32, endpoint=False)
    day = rng.uniform(0.35, 1.6)
    sun = np.sin(np.pi * np.minimum((starts + 1 / 64) / day, 1)) ** rng.uniform(1, 2)
    clouds = 1 - rng.random(32) * rng.uniform(0, 0.6) * (rng.random() < 0.4)
    return starts, sun * clouds - rng.uniform(0, 0.25) * (starts > day), None


def _distort_times(rng: np.random.Generator, times: np.ndarray) -> np.ndarray:
    """Return the true times of frames that were picked unevenly but are taken to be even."""
    if rng.random() < 0.4 and len(times) < 40:  # the first and the last frames of a recording
        split, length = rng.integers(len(times)), _sample_log_uniform(rng, 0.004, 0.3)
        return length * times + (1 - length) * (np.arange(len(times)) >= split)
    start = rng.uniform(0, 0.2) * (rng.random() < 0.5)
    return start + (1 - start) * times ** _sample_log_uniform(rng, 0.6, 3.5)


def sample_timing(rng: np.random.Generator, is_transmission: bool) -> dict[str, np.ndarray]:
    """Return one acquisition's timing, with the errors of an estimated onset.

    ``weights`` turns a flash response at `RESPONSE_TIMES` into the slots. ``true_times`` and
    ``power`` are the slots' true times and lamp power, and ``offset`` is a static image's weight.
    """
    probabilities = [0.55, 0.45, 0, 0] if is_transmission else list(_KINDS.values())
    kind = str(rng.choice(list(_KINDS), p=probabilities))
    is_short = rng.random() < 0.24 and kind != "periodic"
    frame_count = round(_sample_log_uniform(rng, *((2, 24) if is_short else (24, 1800))))
    frame_count = max(frame_count, 60) if kind == "periodic" else frame_count
    phase = rng.choice([1, rng.uniform(0.15, 1)], p=[0.3, 0.7])
    numbers = np.arange(frame_count)
    if frame_count > _MAX_SIMULATED_FRAMES:
        kept = np.linspace(0, 1, _MAX_SIMULATED_FRAMES) ** (1 if kind == "periodic" else 2)
        numbers = np.unique(np.round(kept * (frame_count - 1)))
    true_times = (numbers + phase) / (frame_count - 1 + phase)
    interval = 1 / frame_count
    starts, power, period = _sample_power(rng, kind, interval)

    has_baseline = rng.random() < 0.68 and frame_count + rng.integers(2) > 2
    error = rng.normal(0, 0.05 if kind == "flash" else 0.25) * rng.choice([1, 1, 1, 4]) * interval
    if kind != "flash" and rng.random() < 0.4:
        error += rng.uniform(-0.01, 0.08) * (period or starts[-1]) * (2 if kind == "solar" else 0.5)
    if is_transmission:  # the front face shows the heating late
        error += rng.uniform(0, 0.1)
    elapsed = true_times - error
    has_depth = not is_transmission
    if not has_baseline:  # the recording starts late, at an unknown time, or before the onset
        switch_off = starts[-1] if kind == "pulse" and starts[-1] < 0.7 else 0
        start = rng.choice([0, switch_off]) + _sample_log_uniform(rng, 0.002, 0.25) * (
            rng.random() < 0.45
        )
        start = -rng.uniform(0, 0.1) if rng.random() < 0.06 else start
        elapsed = (numbers + 1) * interval * (1 - start)
        true_times = start + (1 - start) * true_times
    if rng.random() < (0.45 if is_short else 0.05) and kind != "periodic":
        true_times = _distort_times(rng, np.clip(true_times, 0, 1))
        elapsed, has_depth = (true_times, has_depth) if rng.random() < 0.25 else (elapsed, False)
    is_usable = elapsed > 0
    if rng.random() < 0.15 and not is_short:  # saturated frames
        is_usable &= true_times > _sample_log_uniform(rng, 0.003, 0.16)
    if rng.random() < 0.14 and not is_short:  # an occlusion, a freeze, or a saturated peak
        gap_centre = rng.choice([rng.uniform(0.02, 0.9), min(starts[1], 0.9)])
        is_usable &= abs(true_times - gap_centre) > rng.uniform(0.01, 0.1)
    is_usable[-2:] = True
    elapsed[-2:] = np.maximum(elapsed[-2:], [1e-3, 2e-3])

    order = np.argsort(starts, kind="stable")
    starts, power = starts[order], power[order]
    frame_weights = _superpose_steps(true_times, starts, np.diff(power, prepend=0))
    if has_baseline and kind != "flash" and rng.random() < 0.25:  # the baseline is warm already
        baseline_time = np.array([max(error, 0) + min(interval, 0.05) * rng.random()])
        warm = _superpose_steps(baseline_time, starts, np.diff(power, prepend=0))
        frame_weights -= warm * rng.uniform(0.3, 1)
    frame_weights /= abs(frame_weights).max() + 1e-12
    slots = assign_slots(elapsed, is_usable, frame_weights @ RESPONSE_TIMES**-0.5, period)
    frames_per_sample = slots.weights[:BIN_COUNT] @ np.gradient(numbers)
    counts = slots.counts * np.r_[frames_per_sample, [frame_count / len(numbers)] * 2]
    lamp = np.r_[0, power][np.searchsorted(starts, true_times)]
    timing = {
        "weights": slots.weights @ frame_weights,
        "counts": counts,
        "times": slots.times,
        "true_times": slots.weights @ true_times,
        "power": slots.weights @ lamp,
        "offset": slots.weights.sum(axis=1),
        "log_duration": np.log(elapsed[-1]),
        "has_baseline": has_baseline,
        "has_depth": has_depth and frame_count >= 8,
    }
    return {name: np.asarray(value, np.float32) for name, value in timing.items()}
