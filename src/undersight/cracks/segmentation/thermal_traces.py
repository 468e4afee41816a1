"""Test whether the temperatures show a crack whose path is known from the photo."""

import cv2
import numpy as np

from undersight.core.statistics import estimate_robust_sigma

_CLIP_SIGMAS = 3.0  # so that a leaf or a step cannot outweigh the rest of the path
_NULL_RADIUS_FACTOR = 3  # shifts of up to this many parallaxes give the null distribution


def compute_trace_z_score(grey: np.ndarray, points: np.ndarray, parallax_px: int) -> float:
    """Compute the z-score of a warm or cold line along (x, y) ``points`` in a thermal image.

    The path may be shifted by up to ``parallax_px``, and is compared with larger shifts.
    """
    field = grey.astype(np.float32)
    ridges = cv2.GaussianBlur(field, (0, 0), 1.3) - cv2.GaussianBlur(field, (0, 0), 2.6)
    # The offsets keep both denominators positive for noise-free synthetic data.
    limit = _CLIP_SIGMAS * estimate_robust_sigma(ridges, centre=0) + 0.2
    template = np.zeros(grey.shape, np.float32)
    template[points[:, 1], points[:, 0]] = 1
    radius = _NULL_RADIUS_FACTOR * parallax_px
    padded = np.pad(np.clip(ridges, -limit, limit), radius)
    sums = np.abs(cv2.matchTemplate(padded, template, cv2.TM_CCORR))
    window = slice(radius - parallax_px, radius + parallax_px + 1)
    null_sigma = estimate_robust_sigma(sums, centre=0) + 0.005 * len(points)
    return float(sums[window, window].max() / null_sigma)
