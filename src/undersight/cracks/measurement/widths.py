"""Measure a crack's width from the image's intensity profiles across its centre line."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class WidthParameters:
    """How profiles are averaged and interpreted.

    Attributes
    ----------
    profile_count, faint_profile_count : neighbouring profiles that are averaged against grain,
        for a crack above and below ``faint_contrast``.
    min_depth : in grey levels, of a dip that can be measured.
    floor_fraction : samples within this fraction of the depth form the floor of the dip.
    max_unresolved_px : a narrower dip is shallower and wider than the crack that caused it.
    max_faint_unresolved_px : a narrower dip below ``faint_contrast`` may be a blurred hairline, so
        its width is only an upper bound.
    """

    profile_count: int = 3
    faint_profile_count: int = 9
    faint_contrast: float = 0.25
    min_depth: float = 2.0
    floor_fraction: float = 0.15
    max_unresolved_px: float = 3.5
    max_faint_unresolved_px: float = 4.5


WIDTHS = WidthParameters()


def measure_widths(
    grey: np.ndarray, points: np.ndarray, normals: np.ndarray, mask_widths: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Measure the full width at half depth at each (x, y) point; NaN where there is no dip.

    ``mask_widths`` approximates the width at each point, and determines where the surface's
    brightness is sampled. A crack that is lighter than its surface is measured as a peak.

    Returns
    -------
    The widths in pixels, and whether the dip is below ``faint_contrast``.
    """
    half_widths = mask_widths[:, None] / 2 + 1
    radius = 1.6 * float(half_widths.max()) + 4
    step = max(0.5, radius / 48)
    half_count = int(np.ceil(radius / step))
    offsets = np.arange(-half_count, half_count + 1) * step
    profiles = _sample_bilinear(grey, points[:, None] + normals[:, None] * offsets[:, None])
    distances = np.abs(offsets)
    is_surface = (distances >= 1.2 * half_widths + 1) & (distances <= 1.6 * half_widths + 4)
    level = float(np.median(_compute_masked_mean(profiles, is_surface))) + 1e-3
    contrast = 1 - float(np.median(profiles[:, half_count])) / level
    if contrast < -WIDTHS.faint_contrast / 2:
        profiles = level**2 / np.maximum(profiles, 1)
    is_faint = abs(contrast) < WIDTHS.faint_contrast
    count = WIDTHS.faint_profile_count if is_faint else WIDTHS.profile_count
    profiles = cv2.blur(profiles, (1, count), borderType=cv2.BORDER_REFLECT)

    left, right = (
        _compute_masked_mean(profiles, is_surface & side) for side in (offsets < 0, offsets > 0)
    )
    darkest = np.where(distances <= half_widths, profiles, np.inf).argmin(axis=1)[:, None]
    floor = np.take_along_axis(profiles, darkest, 1)
    surface = np.where(np.arange(len(offsets)) < darkest, left, right)
    # The darkest sample of a wide crack is below its floor by the noise.
    is_inside = distances <= half_widths + 1
    is_floor = is_inside & (profiles - floor <= WIDTHS.floor_fraction * (surface - floor))
    floor = _compute_masked_mean(profiles, is_floor)
    depths = (surface - profiles) / np.maximum(surface - floor, 1e-3)
    is_dip, last_index = is_inside & (depths >= 0.5), len(offsets) - 1
    right_edge = _locate_edge(depths, last_index - is_dip[:, ::-1].argmax(axis=1))
    left_edge = last_index - _locate_edge(depths[:, ::-1], last_index - is_dip.argmax(axis=1))
    widths = step * (right_edge - left_edge)
    darker_side = np.minimum(left, right)[:, 0]
    widths[darker_side - floor[:, 0] < WIDTHS.min_depth] = np.nan
    if is_faint:
        return widths, True
    # An unresolved crack lies between the dip's width and that of a black line of equal area.
    contrasts = np.clip(1 - floor[:, 0] / np.maximum(darker_side, 1), 0.05, 1)
    return widths * contrasts ** (0.4 * np.clip(WIDTHS.max_unresolved_px - widths, 0, 1)), False


def _sample_bilinear(grey: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Replaces cv2.remap, which takes at most 32,767 points or pixels per side."""
    rows, columns = grey.shape
    x = np.clip(positions[..., 0], 0, columns - 1.001)
    y = np.clip(positions[..., 1], 0, rows - 1.001)
    x0, y0 = x.astype(np.intp), y.astype(np.intp)
    indices, pixels, dx, dy = y0 * columns + x0, grey.ravel(), x - x0, y - y0
    upper = pixels[indices] * (1 - dx) + pixels[indices + 1] * dx
    lower = pixels[indices + columns] * (1 - dx) + pixels[indices + columns + 1] * dx
    return np.asarray(upper + (lower - upper) * dy, np.float32)


def _compute_masked_mean(profiles: np.ndarray, mask: np.ndarray) -> np.ndarray:
    counts = np.maximum(mask.sum(axis=1, keepdims=True), 1)
    return np.asarray((profiles * mask).sum(axis=1, keepdims=True) / counts)


def _locate_edge(depths: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Interpolate the index at which each profile first falls below half depth after its start."""
    is_outside = (depths < 0.5) & (np.arange(depths.shape[1]) > starts[:, None])
    indices, rows = is_outside.argmax(axis=1), np.arange(len(depths))
    inner, outer = depths[rows, indices - 1], depths[rows, indices]
    edges = indices - (0.5 - outer) / np.maximum(inner - outer, 1e-6)
    return np.where(is_outside.any(axis=1) & (inner >= 0.5), edges, np.nan)
