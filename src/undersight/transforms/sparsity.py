"""Code shared by ESPCT and sparse PCT."""

from dataclasses import dataclass

import numpy as np

from undersight.core.maps import Maps
from undersight.transforms.scaled_matrix import ScaledMatrix
from undersight.transforms.truncated_svd import build_component_maps, compute_signs

EXTRA_COMPONENT_COUNT = 12  # further principal components, within which a sparse one can rotate
_SAMPLE_SIZE = 20_000


@dataclass(eq=False)
class SparseMaps(Maps):
    """``dense`` is ``images`` before thresholding, so it still shows the noise."""

    dense: np.ndarray | None = None


def build_sparse_maps(
    matrix: ScaledMatrix, images: np.ndarray, dense_images: np.ndarray, prefix: str
) -> SparseMaps:
    """Return (n, pixels) sparse images as numbered maps, with their dense counterparts."""
    dense_images *= compute_signs(images)
    dense_images[:, ~matrix.valid] = np.nan
    maps = build_component_maps(matrix, images, prefix)
    dense_maps = matrix.source.build_maps(dense_images, maps.names)
    return SparseMaps(maps.images, maps.names, dense=dense_maps.images)


def sample_valid_pixels(matrix: ScaledMatrix) -> np.ndarray:
    """Return a deterministic sample of pixel indices, large enough for a median."""
    pixels = np.flatnonzero(matrix.valid)
    if len(pixels) <= _SAMPLE_SIZE:
        return pixels
    return pixels[np.random.default_rng(0).integers(len(pixels), size=_SAMPLE_SIZE)]
