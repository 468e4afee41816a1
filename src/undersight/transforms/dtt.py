"""Dynamic thermal tomography, from the time of each pixel's greatest contrast."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from undersight.core.maps import Maps
from undersight.core.roi import Region
from undersight.core.tiles import Plan
from undersight.transforms.method_input import MethodInput, check_count
from undersight.transforms.time_bins import make_log_bin_weights

BIN_COUNT = 32


def dtt(
    rise: Any, times: ArrayLike | None = None, slices: int = 4, *, roi: Region | None = None
) -> Maps:
    """Dynamic thermal tomography, after Vavilov.

    Frames are averaged in up to 32 log-spaced bins and divided by the first bin. The contrast is
    that ratio minus its median over the pixels.

    Parameters
    ----------
    rise : (frames, rows, columns), minus the pre-excitation frame.
    times : seconds since the heating.
    slices : the number of equal intervals of ln(t).
    roi : a box or a mask.

    Returns
    -------
    The maxigram (the signed contrast of largest magnitude), the timegram (its time), and the
    slices from shallow to deep: the maxigram where the timegram is in the interval, else zero.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> rise = np.ones((9, 1, 3))
    >>> rise[3, 0, 0] = 1.5
    >>> dtt(rise, np.arange(1.0, 10), slices=2).images[:, 0, 0]
    array([0.5, 4. , 0. , 0.5], dtype=float32)
    """
    return MethodInput.from_frames(rise, times, roi).run_method(plan_dtt, slices)


def plan_dtt(source: MethodInput, slices: int = 4) -> Plan[Maps]:
    check_count("slices", slices, 1, BIN_COUNT)
    source.select_positive_times(2, "DTT")
    weights = make_log_bin_weights(source.times, BIN_COUNT)
    times = weights @ source.times
    # Differences from the first bin keep the precision of a small signal on a large offset.
    first, *changes = yield from source.sum_frames(
        np.vstack([weights[0], weights[1:] - weights[0]])
    )
    valid = first > 0
    peak, peak_time = np.zeros_like(first), np.full_like(first, np.nan)
    for time, contrast in zip(times[1:], changes, strict=True):
        contrast /= first
        if valid.any():
            contrast -= np.median(contrast[valid], overwrite_input=True)
        is_larger = abs(contrast) > abs(peak)
        np.copyto(peak, contrast, where=is_larger)
        np.copyto(peak_time, time, where=is_larger)
    edges = np.geomspace(times[0], times[-1], slices + 1)
    slice_index = np.digitize(peak_time, edges[1:-1])
    images = np.array(
        [peak, peak_time, *(np.where(slice_index == index, peak, 0) for index in range(slices))]
    )
    images[:, ~valid] = np.nan
    names = [f"slice {low:.4g} to {high:.4g} {source.time_unit}" for low, high in pairwise(edges)]
    return source.build_maps(
        images, ["maxigram", "timegram", *names], ["", source.time_unit, *[""] * slices]
    )
