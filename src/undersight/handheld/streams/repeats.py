"""Repeated thermal frames, which are not measurements.

Sensor noise makes every real exposure differ from the last. Cameras repeat frames to fill a faster
stream, while their shutter is closed, and when they hang.
"""

import zlib
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class RepeatParameters:
    """How repeats are detected, and how long a measurement stays valid."""

    history_frame_count: int = 8  # a hung driver may cycle through its ring buffer
    telemetry_row_count: int = 2  # at the top and the bottom; a frame counter there keeps running
    min_validity_s: float = 0.5
    validity_periods: float = 1.5  # of a camera that is slower than that
    max_shutter_s: float = 2.0  # a longer freeze is a camera fault


REPEATS = RepeatParameters()


class RepeatDetector:
    """Detects frames that equal one of the last few distinct frames."""

    def __init__(self) -> None:
        self._checksums: deque[int] = deque(maxlen=REPEATS.history_frame_count)

    def is_repeat(self, frame: NDArray) -> bool:
        """Record `frame`, the next of the stream, and return whether it is a repeat."""
        margin = REPEATS.telemetry_row_count
        checksum = zlib.crc32(np.asarray(frame)[margin:-margin].tobytes())
        if checksum in self._checksums:
            return True
        self._checksums.append(checksum)
        return False


def compute_validity(measurement_times: NDArray) -> float:
    """Return the seconds for which a measurement stays valid, from the camera's true rate."""
    steps = np.diff(measurement_times)
    period = float(np.median(steps)) if len(steps) > 1 else 0.0
    validity = max(REPEATS.min_validity_s, REPEATS.validity_periods * period)
    return min(validity, REPEATS.max_shutter_s)


def find_frozen_frames(times: NDArray, is_repeat: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the repeats of each run that outlasts a measurement's validity.

    The other repeats only fill the stream between two exposures.

    >>> is_repeat = np.array([0, 1, 0, 1, 0, 1, 1, 1, 1], bool)
    >>> find_frozen_frames(np.arange(9) / 7, is_repeat).astype(int).tolist()
    [0, 0, 0, 0, 0, 1, 1, 1, 1]
    """
    is_frozen, validity = np.zeros_like(is_repeat), compute_validity(times[~is_repeat])
    for start, stop in find_runs(is_repeat):
        is_frozen[start:stop] = times[stop - 1] - times[max(start - 1, 0)] > validity
    return is_frozen


def find_runs(mask: NDArray[np.bool_]) -> list[list[int]]:
    """Return the start and stop index of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()
