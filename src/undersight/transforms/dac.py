"""Differential absolute contrast."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from undersight.core.maps import Maps
from undersight.core.roi import Region
from undersight.core.tiles import Plan
from undersight.transforms.method_input import MethodInput, check_times


def dac(
    rise: Any,
    times: ArrayLike | None = None,
    *,
    at: ArrayLike | None = None,
    early: float | None = None,
    roi: Region | None = None,
) -> Maps:
    """Differential absolute contrast (Pilla et al., 2002): rise(t) − sqrt(early / t)·rise(early).

    Parameters
    ----------
    rise : (frames, rows, columns), minus the pre-excitation frame.
    times : seconds since the heating.
    at : the times of the maps; the nearest frames are used. Default: up to six, log-spaced.
    early : a time before any defect shows. Default: the first above zero.
    roi : a box or a mask.

    Returns
    -------
    One map per time, in the unit of ``rise``.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> times = np.arange(1.0, 10)
    >>> round(dac(times.reshape(9, 1, 1) ** -0.5, times, at=[4])["DAC at 4 s"].item(), 5)
    0.0
    """
    return MethodInput.from_frames(rise, times, roi).run_method(plan_dac, at, early)


def plan_dac(
    source: MethodInput, at: ArrayLike | None = None, early: float | None = None
) -> Plan[Maps]:
    frame_indices = np.flatnonzero(source.select_positive_times(2, "DAC"))
    times = source.times[frame_indices]

    def find_nearest_frames(name: str, requested_times: ArrayLike) -> np.ndarray:
        checked = check_times(name, requested_times, times[0], times[-1], source.time_unit)
        return frame_indices[abs(times - checked[:, None]).argmin(axis=1)]

    early_index = frame_indices[0] if early is None else find_nearest_frames("early", early)[0]
    if at is None:
        selected = np.unique(
            find_nearest_frames("at", np.geomspace(source.times[early_index], times[-1], 7)[1:])
        )
    else:
        selected = find_nearest_frames("at", at)
    weights = np.zeros((len(selected), len(source.frames)))
    weights[np.arange(len(selected)), selected] = 1
    weights[:, early_index] -= np.sqrt(source.times[early_index] / source.times[selected])
    names = [f"DAC at {time:.4g} {source.time_unit}" for time in source.times[selected]]
    return source.build_maps((yield from source.sum_frames(weights)), names, source.unit)
