"""Higher-order statistics of each pixel over time."""

from typing import Any

import numpy as np

from undersight.core.maps import Maps
from undersight.core.roi import Region
from undersight.core.tiles import Pass, Plan, Tile, to_exact_float
from undersight.transforms.method_input import MethodInput, check_count

_SAMPLED_FRAMES = 8


def moments(frames: Any, order: int = 4, *, roi: Region | None = None) -> Maps:
    """Standardised moments over time (Madruga et al., 2010), with frames weighted equally.

    Parameters
    ----------
    frames : (frames, rows, columns).
    order : the highest moment, from 3 to 6.
    roi : a box or a mask.

    Returns
    -------
    Skewness, kurtosis (not excess) and higher moments. A constant pixel is NaN.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> moments(np.array([0, 0, 0, 4]).reshape(4, 1, 1)).images.ravel().round(3)
    array([1.155, 2.333], dtype=float32)
    """
    return MethodInput.from_frames(frames, None, roi).run_method(plan_moments, order)


def plan_moments(source: MethodInput, order: int = 4) -> Plan[Maps]:
    check_count("order", order, 3, 6)
    source.require_frames(2, "a moment")
    _, variance, *higher = yield from compute_central_moments(source, order)
    sigma = np.sqrt(variance)
    scale, images = variance, []
    for moment in higher:
        scale = scale * sigma
        images.append(moment / scale)
    return source.build_maps(
        np.array(images), ["skewness", "kurtosis", "moment 5", "moment 6"][: order - 2]
    )


def compute_central_moments(source: MethodInput, order: int) -> Plan[list[np.ndarray]]:
    """Each pixel's mean, then its central moments from 2 to ``order``, as flat float64 images."""
    frames, count = source.frames, len(source.frames)
    # Sums of powers about a point near the mean need one pass, with little cancellation.
    sample_indices = np.unique(
        (np.arange(_SAMPLED_FRAMES) * 2 + 1) * count // (2 * _SAMPLED_FRAMES)
    )
    first = to_exact_float(frames[sample_indices[0]])
    origin = first + sum(frames[index] - first for index in sample_indices) / len(sample_indices)
    sums = np.zeros((order, origin.size), np.float32)

    def visit_tile(tile: Tile) -> None:
        values, power = tile.subtract_level(origin[tile.rows]), tile.get_buffer(1)
        tile_sums, ones = (
            np.empty((order, values.shape[1]), np.float32),
            np.ones(len(values), np.float32),
        )
        np.dot(ones, values, out=tile_sums[0])
        np.dot(ones, np.square(values, out=power), out=tile_sums[1])
        for row in tile_sums[2:]:
            np.dot(ones, np.multiply(power, values, out=power), out=row)
        sums[:, tile.pixels] += tile_sums

    yield Pass(visit_tile)
    raw_moments = [np.ones(1), *(np.divide(row, count, dtype=np.float64) for row in sums)]
    shift = raw_moments[1]
    for low in range(order):  # Taylor shift from `origin` to the mean
        for high in range(order, low, -1):
            raw_moments[high] = raw_moments[high] - shift * raw_moments[high - 1]
    return [origin.ravel() + shift, *raw_moments[2:]]
