"""Increase the contrast of footprints with a power law."""

from typing import Any

import numpy as np

from undersight.core.errors import InputError
from undersight.core.frames import LazyFrames
from undersight.core.recording import check_positive, to_frames


def highlight_footprints(frames: Any, footprints: np.ndarray, gamma: float = 0.5) -> LazyFrames:
    """Apply a power law to the frames inside the labelled footprints.

    With a frame's range scaled to 0..1, a value v becomes v**gamma in a footprint warmer than
    the frame's mean, and 1 - (1 - v)**gamma in a colder one, so that both gain contrast. Other
    pixels keep their values. After Garrido et al. (2021), section 3.3.2, which gives no gamma.

    Parameters
    ----------
    frames : (frames, rows, columns).
    footprints : (rows, columns) label image from `find_footprints`.
    gamma : the exponent, above zero.

    Returns
    -------
    Float32 frames, computed on access.

    Raises
    ------
    InputError
        If ``gamma`` is not positive or ``footprints`` differs in shape from the frames.

    >>> highlight_footprints([[0, 0, 64, 100]], np.array([[0, 0, 1, 0]]))[0]
    array([[  0.,   0.,  80., 100.]], dtype=float32)
    """
    frames, footprints = to_frames(frames), np.asarray(footprints)
    check_positive("gamma", gamma)
    frame_count, rows, columns = frames.shape
    if footprints.shape != (rows, columns):
        raise InputError(
            f"footprints: expected the frames' shape {rows, columns}, but got {footprints.shape}"
        )
    mask = footprints != 0
    _, region_indices = np.unique(footprints[mask], return_inverse=True)

    def read_block(start: int, stop: int) -> np.ndarray:
        block = np.array(frames[start:stop], np.float32)
        for frame in block:
            frame[np.isinf(frame)] = np.nan
            low, high = np.fmin.reduce(frame, None), np.fmax.reduce(frame, None)
            if high > low:
                values = frame[mask]
                deviations = np.nan_to_num(values - np.nanmean(frame))
                is_warm = np.bincount(region_indices, deviations)[region_indices] >= 0
                origin = np.where(is_warm, low, high)
                span = np.where(is_warm, high - low, low - high)
                frame[mask] = origin + span * ((values - origin) / span) ** gamma
        return block

    return LazyFrames((frame_count, rows, columns), np.float32, read_block)
