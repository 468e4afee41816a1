"""Independent component thermography."""

from functools import partial
from typing import Any

import numpy as np

from undersight.core.maps import Maps
from undersight.core.roi import Region
from undersight.core.tiles import Plan
from undersight.transforms.method_input import MethodInput
from undersight.transforms.truncated_svd import (
    build_component_maps,
    compute_subspace,
    map_pixel_chunks,
)

_MAX_ITERATIONS = 200
_TOLERANCE = 1e-6
_MIN_RELATIVE_ENERGY = 1e-12  # weaker components are rounding error
_GAUSSIAN_LOG_COSH = 0.3746  # E[log cosh(x)] of a standard normal x


def ict(frames: Any, components: int = 4, *, roi: Region | None = None) -> Maps:
    """Independent component thermography.

    Symmetric FastICA with the log-cosh contrast (Hyvärinen, 1999) rotates the whitened images of
    `pct`. It starts from those images, so it is deterministic.

    Parameters
    ----------
    frames : (frames, rows, columns).
    components : the number of maps.
    roi : a box or a mask.

    Returns
    -------
    Images of unit variance, the least Gaussian first.

    Raises
    ------
    InputError : an argument is invalid, or there are too few frames.

    Examples
    --------
    >>> frames = np.random.default_rng(0).normal(size=(20, 30, 30))
    >>> frames[:, 5:9, 5:9] += 3
    >>> bool((ict(frames, components=2)["IC 1"][5:9, 5:9] > 4).all())
    True
    """
    return MethodInput.from_frames(frames, None, roi).run_method(plan_ict, components)


def plan_ict(source: MethodInput, components: int = 4) -> Plan[Maps]:
    subspace = yield from compute_subspace(source, components, "centre")
    valid, energies = subspace.matrix.valid, subspace.energies
    rank = int(np.count_nonzero(energies > _MIN_RELATIVE_ENERGY * energies[0]))
    images = np.zeros_like(subspace.scores)
    if rank:
        pixel_count = int(valid.sum())
        whitened = subspace.scores[:rank] * np.sqrt(pixel_count / energies[:rank, None]).astype(
            np.float32
        )
        separated = _fit_unmixing(whitened, pixel_count) @ whitened
        magnitudes = abs(separated)
        contrast = (magnitudes + np.log((1 + np.exp(-2 * magnitudes)) / 2)).sum(
            axis=1
        ) / pixel_count
        images[:rank] = separated[np.argsort(-abs(contrast - _GAUSSIAN_LOG_COSH))]
    return build_component_maps(subspace.matrix, images, "IC")


def _fit_unmixing(whitened: np.ndarray, pixel_count: int) -> np.ndarray:
    """Only ``pixel_count`` pixels are valid; the others are zero and contribute nothing."""
    unmixing = np.eye(len(whitened), dtype=np.float32)

    def compute_update(unmixing: np.ndarray, pixels: slice) -> np.ndarray:
        chunk = whitened[:, pixels]
        activations = unmixing @ chunk
        np.tanh(activations, out=activations)
        return activations @ chunk.T + np.vecdot(activations, activations)[:, None] * unmixing

    for _ in range(_MAX_ITERATIONS):
        updates = map_pixel_chunks(partial(compute_update, unmixing), whitened.shape[1])
        left, _, right = np.linalg.svd(
            np.sum(updates, axis=0, dtype=float) - pixel_count * unmixing
        )
        previous, unmixing = unmixing, (left @ right).astype(np.float32)
        if 1 - abs(np.vecdot(unmixing, previous)).min() < _TOLERANCE:
            break
    return unmixing
