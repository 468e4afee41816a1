"""PIQE: how much of an image's detail is blocky or noisy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from undersight.metrics.quality.local_statistics import (
    PEAK,
    compute_mscn,
    split_blocks,
    validate_grey_levels,
)

_BLOCK, _SEGMENT = 16, 6
_ACTIVE_VARIANCE, _FLAT_DEVIATION = 0.1, 0.1
_CENTRE = [7, 8]
# The reference implementation omits column 9 instead of 8. This does too, for equal scores.
_SURROUND = [column for column in range(_BLOCK) if column not in (7, 9)]


def piqe(image: ArrayLike) -> float:
    """From 0, excellent, to 100, bad, for grey levels (rows, columns). It needs no model.

    The perception-based image quality evaluator of Venkatanath et al. (2015). An image with no
    detail scores 100.

    >>> piqe(np.full((32, 32), 128))
    100.0
    """
    levels = validate_grey_levels(image)
    levels = np.pad(levels, [(0, -length % _BLOCK) for length in levels.shape], mode="symmetric")
    tiles = split_blocks(compute_mscn(np.round(PEAK * (levels / (levels.max() or 1))))[0], _BLOCK)
    variance = tiles.var(axis=(1, 2), ddof=1)
    tiles, variance = tiles[variance > _ACTIVE_VARIANCE], variance[variance > _ACTIVE_VARIANCE]

    sides = np.stack([tiles[:, 0], tiles[:, -1], tiles[:, :, 0], tiles[:, :, -1]], axis=1)
    segments = sliding_window_view(sides, _SEGMENT, axis=2)
    is_blocky = (segments.std(axis=3, ddof=1) < _FLAT_DEVIATION).any(axis=(1, 2))

    centre, surround = (tiles[:, :, part].std(axis=(1, 2), ddof=1) for part in (_CENTRE, _SURROUND))
    ratio = np.divide(centre, surround, out=np.zeros_like(centre), where=surround > 0)
    deviation = np.sqrt(variance)
    is_noisy = deviation > 2 * np.abs(deviation - ratio) / np.maximum(deviation, ratio)

    distortion = (1 - variance[is_blocky]).sum() + variance[is_noisy].sum()
    return float(100 * (distortion + 1) / (len(tiles) + 1))
