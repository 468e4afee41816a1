"""The frame counter in a series of file names: wrap-around and skipped numbers."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class FrameNumberParameters:
    """Thresholds for interpreting the numbers in file names."""

    max_digits: int = 9  # longer numbers are timestamps
    max_wrap_fraction: float = 0.01  # of the counter's period: the step across the wrap-around
    min_wrap_gap_fraction: float = 0.1  # of the period: the unused numbers between the two runs
    max_step_error: float = 0.25  # from a multiple of the median step, in median steps


_PARAMETERS = FrameNumberParameters()
_BINARY_COUNTER_PERIODS = (2**8, 2**16)


def _extract_counter(names: list[str]) -> np.ndarray | None:
    """Return the only number that varies among ``names``, or None."""
    numbers = [re.findall(r"\d+", name.rpartition(".")[0]) for name in names]
    varying = [column for column in zip(*numbers, strict=False) if len(set(column)) > 1]
    if len(varying) != 1 or max(map(len, varying[0])) > _PARAMETERS.max_digits:
        return None
    return np.array(varying[0], np.int64)


def _find_period(counter: np.ndarray) -> int | None:
    """Return the period of a counter whose values lie at both ends of its range, or None."""
    values = np.sort(counter)
    low, high = int(values[0]), int(values[-1])
    steps = np.diff(values)
    for period in (10 ** len(str(high)), *_BINARY_COUNTER_PERIODS):
        wrap_step = period - high + low
        max_wrap_step = max(2, _PARAMETERS.max_wrap_fraction * period)
        has_gap = steps.max() > max(_PARAMETERS.min_wrap_gap_fraction * period, 10 * wrap_step)
        is_dense = (
            np.median(steps) <= max_wrap_step and np.count_nonzero(steps > steps.max() / 10) == 1
        )
        if period > max(high, 100) and wrap_step <= max_wrap_step and has_gap and is_dense:
            return period
    return None


def rotate_wrapped_series(names: list[str]) -> list[str]:
    """Reorder naturally sorted ``names`` whose counter wraps around.

    >>> rotate_wrapped_series(["0000.csv", "0001.csv", "9998.csv", "9999.csv"])
    ['9998.csv', '9999.csv', '0000.csv', '0001.csv']
    """
    counter = _extract_counter(names)
    if counter is None or _find_period(counter) is None:
        return names
    start = int(np.diff(counter).argmax()) + 1
    return names[start:] + names[:start]


def get_frame_indices(paths: list[Path]) -> np.ndarray | None:
    """Return each file's frame index if the numbering skips frames, else None.

    >>> get_frame_indices([Path(f"f{number}.csv") for number in (3, 4, 5, 20, 21)]).tolist()
    [0, 1, 2, 17, 18]
    """
    counter = _extract_counter([path.name for path in paths])
    if counter is None or len(counter) < 3:
        return None
    steps = np.diff(counter)
    if period := _find_period(counter):
        is_one_based = counter.min() == 1 and period not in _BINARY_COUNTER_PERIODS
        steps %= period - 1 if is_one_based else period  # cameras count from 9999 to 0001
    elif _is_time_of_day(counter):
        steps = np.diff(counter // 10_000 * 3600 + counter // 100 % 100 * 60 + counter % 100)
    if steps.min() < 1:
        return None
    multiples = steps / (1 if steps.min() == 1 else np.quantile(steps, 0.5, method="lower"))
    counts = np.round(multiples).astype(np.int64)
    is_regular = counts.min() >= 1 and abs(multiples - counts).max() <= _PARAMETERS.max_step_error
    return np.cumsum([0, *counts]) if is_regular and counts.max() > 1 else None


def _is_time_of_day(counter: np.ndarray) -> bool:
    """Return whether the numbers are hhmmss, and cross a minute in no more than a normal step."""
    is_clock = (counter % 100 < 60) & (counter // 100 % 100 < 60) & (counter < 240_000)
    crosses_minute = np.diff(counter // 100) > 0
    if not is_clock.all() or counter[0] < 10_000 or crosses_minute.all():
        return False
    seconds_steps = np.diff(counter % 100) % 60
    return bool((seconds_steps[crosses_minute] <= seconds_steps[~crosses_minute].max()).all())
