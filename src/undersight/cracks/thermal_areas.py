"""Outline warm and cool areas in one thermal still, and compare each with the photo."""

from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.statistics import estimate_robust_sigma
from undersight.cracks.surface import SurfaceView

_KELVIN_UNITS = ("°C", "K")


@dataclass(frozen=True)
class ThermalAreaParameters:
    """How areas are separated from their surface. Pixels are those of the working resolution.

    Attributes
    ----------
    side_px : the long side of the working resolution.
    min_contrast_k, min_contrast_sigmas : of an area's peak over the surface's fitted plane.
    min_clutter_sigmas : the same in sigmas of the whole surface around that plane.
    edge_gradient_factor : a gradient of this many minimum contrasts per pixel ends a surface.
    min_surface_fraction : of the image, for a surface to be searched.
    max_area_fraction : of its surface, for an area.
    max_elongation : longer areas are joints, edges or cracks.
    max_border_fraction : of an area's outline may lie on the border of the image.
    min_photo_contrast : the log brightness against its surroundings that marks an area as visible.
    """

    side_px: int = 160
    min_contrast_k: float = 0.5
    min_contrast_sigmas: float = 6.0
    min_clutter_sigmas: float = 2.0
    edge_gradient_factor: float = 0.5
    min_surface_fraction: float = 0.3
    min_area_px: int = 25
    max_area_fraction: float = 0.3
    max_elongation: float = 3.5
    max_border_fraction: float = 0.05
    min_photo_contrast: float = 0.12


AREAS = ThermalAreaParameters()


@dataclass(frozen=True, eq=False)
class ThermalArea:
    """An area that is warmer or cooler than its surface.

    Attributes
    ----------
    mask : bool, of the surface's ``shape``.
    contrast : of its peak against the surface, in the unit of the temperatures.
    score : from 0.5 at the detection threshold towards 1.
    surface_mark : what the photo shows there; None if it shows nothing, or there is no photo.
    """

    mask: np.ndarray
    contrast: float
    score: float
    surface_mark: str | None


def find_thermal_areas(surface: SurfaceView) -> list[ThermalArea]:
    """Find the compact warm and cool areas of a view, by decreasing absolute contrast."""
    if surface.temperatures is None:
        return []
    field = surface.temperatures - np.nanmedian(surface.temperatures)
    field = np.nan_to_num(field).astype(np.float32)
    size = [max(1, round(n * AREAS.side_px / max(field.shape))) for n in field.shape[::-1]]
    field = cv2.resize(field, size, interpolation=cv2.INTER_AREA)
    smooth = cv2.GaussianBlur(field, (0, 0), 1.5)
    min_contrast = max(
        AREAS.min_contrast_sigmas * estimate_robust_sigma(field - smooth, centre=0),
        AREAS.min_contrast_k if surface.unit in _KELVIN_UNITS else 0.02 * float(np.ptp(smooth)),
    )
    if not min_contrast:
        return []
    areas = []
    for surface_mask in _segment_surfaces(smooth, min_contrast):
        residual = smooth - _fit_plane(smooth, surface_mask, min_contrast)
        clutter_sigma = estimate_robust_sigma(residual[surface_mask], centre=0)
        min_peak = max(min_contrast, AREAS.min_clutter_sigmas * clutter_sigma)
        for sign in (1, -1):
            for mask, peak in _segment_peaks(sign * residual, surface_mask, min_peak):
                upscaled = cv2.resize(mask.astype(np.float32), surface.shape[::-1]) > 0.5
                mark = _classify_surface_mark(surface.photo, mask, is_warm=sign > 0)
                areas.append(ThermalArea(upscaled, sign * peak, peak / (peak + min_peak), mark))
    return sorted(areas, key=lambda area: -abs(area.contrast))


def _segment_surfaces(field: np.ndarray, min_contrast: float) -> list[np.ndarray]:
    """Split the image at steep edges, which separate a structure from its surroundings."""
    gradient = np.hypot(*np.gradient(field))
    threshold = AREAS.edge_gradient_factor * min_contrast + 2 * float(np.quantile(gradient, 0.3))
    contours, _ = cv2.findContours(
        (gradient < threshold).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    # Filling restores enclosed areas whose own edges are steep.
    return [
        cv2.drawContours(np.zeros(field.shape, np.uint8), [contour], 0, 1, cv2.FILLED) > 0
        for contour in contours
        if cv2.contourArea(contour) >= AREAS.min_surface_fraction * field.size
    ]


def _fit_plane(field: np.ndarray, mask: np.ndarray, min_contrast: float) -> np.ndarray:
    """Fit a plane to the pixels of ``mask`` by iteratively reweighted least squares."""
    basis = np.dstack([np.ones(field.shape), *np.indices(field.shape)])
    samples, values = basis[mask][::3], field[mask][::3]
    weights = np.ones(len(values))
    for _ in range(8):
        coefficients = np.linalg.lstsq(samples * weights[:, None], values * weights)[0]
        weights = 1 / np.hypot(1, (values - samples @ coefficients) / (0.3 * min_contrast))
    return np.asarray(basis @ coefficients)


def _segment_peaks(
    residual: np.ndarray, surface_mask: np.ndarray, min_contrast: float
) -> list[tuple[np.ndarray, float]]:
    """Outline each local maximum above ``min_contrast`` at half its height."""
    interior = cv2.erode(surface_mask.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    residual = np.where(interior, residual, 0).astype(np.float32)
    is_peak = (residual >= min_contrast) & (residual == cv2.dilate(residual, np.ones((7, 7))))
    visited, outlines = np.zeros(residual.shape, bool), []
    for y, x in np.argwhere(is_peak)[np.argsort(-residual[is_peak])]:
        if visited[y, x]:
            continue
        peak = float(residual[y, x])
        labels = cv2.connectedComponents((residual >= peak / 2).view(np.uint8))[1]
        mask = labels == labels[y, x]
        is_shoulder = bool((mask & visited).any())  # of a higher peak
        visited |= mask
        if not is_shoulder and _is_compact_area(mask, int(surface_mask.sum())):
            outlines.append((mask, peak))
    return outlines


def _is_compact_area(mask: np.ndarray, surface_area_px: int) -> bool:
    area_px = int(mask.sum())
    if not AREAS.min_area_px <= area_px <= AREAS.max_area_fraction * surface_area_px:
        return False
    half_width = float(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3).max())
    length = max(cv2.minAreaRect(np.argwhere(mask))[1])
    # At the border of the image an area cannot be told from a gradient that continues outside.
    border_px = area_px - int(mask[1:-1, 1:-1].sum())
    return (
        length <= AREAS.max_elongation * 2 * half_width
        and border_px <= AREAS.max_border_fraction * 4 * area_px**0.5
    )


def _classify_surface_mark(photo: np.ndarray | None, mask: np.ndarray, is_warm: bool) -> str | None:
    if photo is None:
        return None
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    brightness = np.log(cv2.resize(grey, mask.shape[::-1], interpolation=cv2.INTER_AREA) + 8.0)
    distance = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
    # The gap between the area and its ring allows for the parallax of the two lenses.
    gap = 0.025 * AREAS.side_px
    if not (ring := (distance > gap) & (distance < 3 * gap)).any():
        return None
    contrast = float(brightness[mask].mean() - np.median(brightness[ring]))
    if abs(contrast) < AREAS.min_photo_contrast:
        return None
    if contrast < 0:
        return "a dark stain" if is_warm else "a shadow or a wet patch"
    return "a patch of sunlight" if is_warm else "a light coating"
