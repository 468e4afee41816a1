"""Find duplicate photos: flipped, rotated, resized, brightened or recompressed."""

import cv2
import numpy as np

THUMBNAIL_SIDE_PX = 48
FREQUENCY_COUNT = 16  # cosine frequencies kept along each axis
MIN_CORRELATION = 0.85  # the correlation of two fingerprints at which they are duplicates
_BACKGROUND_SIGMA_PX = 3.0  # σ, in pixels of the thumbnail
_MIN_CONTRAST = 0.5  # grey levels; less contrast than this is rounding
_BLOCK_SIZE = 256

_FREQUENCIES = np.arange(FREQUENCY_COUNT)
_SIGNS = [np.ones(FREQUENCY_COUNT), (-1.0) ** _FREQUENCIES]  # a flip negates the odd frequencies
_FLIPS = np.array(
    [np.outer(vertical, horizontal) for vertical in _SIGNS for horizontal in _SIGNS], np.float32
)


def compute_photo_fingerprint(rgb: np.ndarray) -> np.ndarray:
    """Compute the low DCT coefficients of a uint8 RGB photo, as a float32 array of unit norm."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    thumbnail = cv2.resize(
        grey, (THUMBNAIL_SIDE_PX, THUMBNAIL_SIDE_PX), interpolation=cv2.INTER_AREA
    )
    detail = thumbnail - cv2.GaussianBlur(thumbnail, (0, 0), _BACKGROUND_SIGMA_PX)
    # Without local normalisation, a camera's logo and scale would dominate the correlation.
    detail /= np.sqrt(
        cv2.GaussianBlur(detail**2, (0, 0), _BACKGROUND_SIGMA_PX / 2) + _MIN_CONTRAST**2
    )
    coefficients = cv2.dct(detail)[:FREQUENCY_COUNT, :FREQUENCY_COUNT]
    coefficients[0, 0] = 0.1  # far below any texture, so that only blank photos match through it
    return coefficients / np.linalg.norm(coefficients)


def group_duplicates(fingerprints: np.ndarray) -> np.ndarray:
    """Return, for each photo, the index of the first photo in its transitive duplicate group.

    >>> photo, other = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)
    >>> photos = [photo, other, np.rot90(photo) // 2]
    >>> group_duplicates(np.stack([*map(compute_photo_fingerprint, photos)])).tolist()
    [0, 1, 0]
    """
    count = len(fingerprints)
    groups = np.arange(count)
    flat = fingerprints.reshape(count, -1)
    # Invariant to flips and rotations; their product bounds the correlation from above.
    invariants = np.hypot(fingerprints, fingerprints.swapaxes(1, 2))
    invariants[:, _FREQUENCIES, _FREQUENCIES] /= np.sqrt(2)
    invariants = np.ascontiguousarray(invariants[:, *np.triu_indices(FREQUENCY_COUNT)])
    for start in range(0, count, _BLOCK_SIZE):
        is_candidate = (
            invariants[start : start + _BLOCK_SIZE] @ invariants[: start + _BLOCK_SIZE].T
            >= MIN_CORRELATION
        )
        for index, row in enumerate(is_candidate, start):
            candidates = np.flatnonzero(row[:index])
            views = np.concatenate([fingerprints[index] * _FLIPS, fingerprints[index].T * _FLIPS])
            copies = candidates[
                (flat[candidates] @ views.reshape(8, -1).T >= MIN_CORRELATION).any(axis=1)
            ]
            if copies.size:
                merged_groups = np.unique(groups[copies])
                groups[np.isin(groups, merged_groups)] = groups[index] = merged_groups[0]
    return groups
