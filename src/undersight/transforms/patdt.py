"""The pixelwise algorithm for the time derivative of temperature."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from undersight.core.maps import Maps
from undersight.core.roi import Region
from undersight.core.tiles import Plan
from undersight.transforms.method_input import MethodInput


def patdt(rise: Any, times: ArrayLike | None = None, *, roi: Region | None = None) -> Maps:
    """The cooling rate of each pixel: −(least-squares slope) / (mean rise).

    For a slow decay this is Newton's cooling constant, which is independent of the absorbed
    energy. The name is from Yao et al. (2018); the formula is ours and may differ from theirs.

    Parameters
    ----------
    rise : (frames, rows, columns), minus the pre-excitation frame.
    times : seconds. Each frame is weighted by its interval.
    roi : a box or a mask.

    Returns
    -------
    One map in 1/s, NaN where the mean rise is not above zero.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> times = np.linspace(0, 1, 50)
    >>> round(patdt(7 * np.exp(-0.1 * times).reshape(50, 1, 1), times).images.item(), 3)
    0.1
    """
    return MethodInput.from_frames(rise, times, roi).run_method(plan_patdt)


def plan_patdt(source: MethodInput) -> Plan[Maps]:
    source.require_frames(2, "PATDT")
    intervals = np.gradient(source.times)
    weights = intervals / intervals.sum()
    centred_times = source.times - weights @ source.times
    mean, negative_slope = yield from source.sum_frames(
        np.array([weights, -weights * centred_times / (weights @ centred_times**2)])
    )
    rate = np.where(mean > 0, negative_slope / mean, np.nan)
    return source.build_maps(rate, ["cooling rate"], f"1/{source.time_unit}")
