"""The assignment of frames to the time slots that the network reads.

Training and inference share this module. A change needs a new ``FEATURES_VERSION``.
"""

from dataclasses import dataclass

import numpy as np

BIN_COUNT = 20
BIN_EXPONENT = 2.5  # bin k ends at ((k + 1) / BIN_COUNT) ** BIN_EXPONENT of the duration
MAX_BINNED_CYCLES = 10  # later cycles of a periodic excitation enter the lock-in slots only
SLOT_COUNT = BIN_COUNT + 2  # the bins, then the in-phase and quadrature images of lock-in


@dataclass(frozen=True)
class TimeSlots:
    """Weighted sums of frames, and their timing.

    Attributes
    ----------
    weights : (SLOT_COUNT, frames). The row of an empty slot is zero.
    counts : the number of frames whose mean is as noisy as each slot; 0 for an empty one.
    times : each bin's mean time since the onset, as a fraction of the duration. The lock-in slots
        hold the modulation period on the same scale.
    duration : the time from the onset to the last binned frame.
    """

    weights: np.ndarray
    counts: np.ndarray
    times: np.ndarray
    duration: float


def assign_slots(
    elapsed: np.ndarray, is_usable: np.ndarray, level: np.ndarray, period: float | None = None
) -> TimeSlots:
    """Assign the usable frames to bins that widen with time, and to the lock-in slots.

    Parameters
    ----------
    elapsed : each frame's time since the onset of the excitation; positive where ``is_usable``.
    level : each frame's mean, whose modulation sets the zero of the phase.
    period : the modulation period of a periodic excitation, in the unit of ``elapsed``.

    >>> elapsed = np.arange(1.0, 5)
    >>> np.flatnonzero(assign_slots(elapsed, elapsed > 0, elapsed).counts).tolist()
    [11, 15, 17, 19]
    """
    is_binned = is_usable
    if period is not None:
        is_binned = is_usable & (elapsed <= elapsed[is_usable][0] + MAX_BINNED_CYCLES * period)
    duration = elapsed[is_binned][-1]
    fractions = np.clip(elapsed / duration, 0, 1)
    indices = np.minimum(fractions ** (1 / BIN_EXPONENT) * BIN_COUNT, BIN_COUNT - 1).astype(int)
    membership = (indices == np.arange(SLOT_COUNT)[:, None]) & is_binned
    counts = membership.sum(axis=1).astype(float)
    weights = membership / np.maximum(counts, 1)[:, None]
    times = weights @ fractions
    if period is not None:
        angle = 2 * np.pi * elapsed[is_usable] / period
        trend = np.polynomial.legendre.legvander(
            2 * np.sqrt(elapsed[is_usable] / elapsed[is_usable][-1]) - 1, 3
        )
        cosine, sine = np.linalg.pinv(np.column_stack([np.cos(angle), np.sin(angle), trend]))[:2]
        wave = cosine + 1j * sine
        wave *= np.exp(-1j * np.angle(wave @ level[is_usable]))
        weights[BIN_COUNT:, is_usable] = wave.real, wave.imag
        counts[BIN_COUNT:], times[BIN_COUNT:] = is_usable.sum() / 2, period / duration
    return TimeSlots(weights, counts, times, float(duration))
