"""A detector without a model: blobs that stand out of several maps' own noise.

It complements a format 1 network, which was trained on neither periodic heating nor recordings of
a few frames.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from undersight.core.statistics import estimate_robust_sigma
from undersight.defects.detectors import classes
from undersight.defects.detectors.candidates import Candidate, Window, expand_window, find_window
from undersight.defects.preprocessing.contrast import Contrast, blur_image
from undersight.defects.preprocessing.time_bins import BinnedRecording
from undersight.transforms import pct, ppt


@dataclass(frozen=True)
class BlobParameters:
    """Significances are in robust sigmas, and lengths in the pixels of one pyramid level."""

    sigma_px: float = 1.5
    min_component_step_count: int = 4
    min_phase_bin_count: int = 6
    min_side_px: int = 40
    even_odds_significance: float = 7.0  # at which the score is the threshold
    threshold: float = 0.5
    min_peak_fraction: float = 0.7  # of that significance, and of the surface pattern's nearby
    max_candidate_count: int = 200
    min_area_px: int = 8
    max_area_fraction: float = 0.3  # of the neighbourhood; a larger region runs on like an edge
    min_contrast_to_pattern: float = 0.5  # over the sharpest step of the pattern nearby
    min_confirmed_area_px: int = 400
    max_confirmed_score: float = 0.99
    min_confirming_significance: float = 4.0
    confirmation_odds_factor: float = 4.0
    max_even_surface_sigmas: float = 4.0  # of marks in the pattern, over a pixel's noise


PARAMETERS = BlobParameters()


def build_detection_maps(binned: BinnedRecording, contrast: Contrast) -> list[np.ndarray]:
    """Return the contrast over a few spans of time, its principal components, and the phase."""
    images = contrast.unexplained
    if binned.baseline is None:  # the first frames may show a defect, which the pattern then hides
        gains = (contrast.level / contrast.noise).astype(np.float32)
        images = contrast.relative * gains[:, None, None]
    later = images[len(images) // 4 :]
    maps = [span.sum(axis=0) for span in np.array_split(later, min(4, len(later)))]
    if len(images) >= PARAMETERS.min_component_step_count:
        maps += list(pct(contrast.unexplained, components=3).images)
    if binned.baseline is not None and len(binned.bins) >= PARAMETERS.min_phase_bin_count:
        maps += list(ppt(binned.images, binned.elapsed, bins=1).images)
    return maps


def detect_blobs(maps: Iterable[np.ndarray], contrast: Contrast) -> list[Candidate]:
    """Return candidates from all ``maps``, strongest first, less those the surface explains."""
    shape, kernel = contrast.pattern.shape, np.ones((5, 5))
    # Paint and inlay are there from the start, and their borders leave traces later on.
    surface = [cv2.dilate(np.abs(values), kernel) for _, values in _iter_levels(contrast.pattern)]
    peaks = []
    for image in maps:
        for (smooth, significance), pattern in zip(_iter_levels(image), surface, strict=True):
            strength = np.abs(significance)
            limit = np.maximum(pattern, PARAMETERS.even_odds_significance)
            is_peak = strength == cv2.dilate(strength, kernel)
            is_peak &= strength > PARAMETERS.min_peak_fraction * limit
            peaks += [(float(significance[k]), k, smooth) for k in map(tuple, np.argwhere(is_peak))]
    peaks.sort(key=lambda peak: -abs(peak[0]))
    candidates: list[Candidate] = []
    is_explained = np.zeros(shape, bool)
    for value, position, smooth in peaks[: 10 * PARAMETERS.max_candidate_count]:
        scale = shape[0] / len(smooth)
        centre = tuple(
            min(int((k + 0.5) * scale), n - 1) for k, n in zip(position, shape, strict=True)
        )
        if is_explained[centre]:
            continue
        mask = _segment_at_half_height(smooth if value > 0 else -smooth, position, centre, shape)
        if mask is None:
            continue
        window = find_window(mask)
        score = value**4 / (value**4 + PARAMETERS.even_odds_significance**4)
        label = classes.CLASSES[classes.SUBSURFACE]
        candidate = Candidate(window, mask[window], label, score, PARAMETERS.threshold)
        is_new = not any(candidate.count_shared_pixels(other) for other in candidates)
        # A line along the whole frame is a faulty row, column or border of the sensor.
        is_line = (
            np.any(np.equal(mask[window].shape, shape))
            and min(mask[window].shape) < PARAMETERS.min_area_px
        )
        if is_new and not is_line and _is_stronger_than_surface(candidate, contrast):
            candidates.append(candidate)
            _mark_halo(is_explained, mask, window)
        if len(candidates) == PARAMETERS.max_candidate_count:
            break
    return candidates


def confirm_candidates(
    candidates: list[Candidate], maps: Iterable[np.ndarray], contrast: Contrast
) -> None:
    """On an even surface, raise the score of wide, uncertain candidates that the maps show too.

    Without a baseline a shallow defect shows from the first frame on, as paint does, so the
    network is uncertain; and its finer levels lose a wide, faint region in a camera's noise.
    """
    uncertain = [
        candidate
        for candidate in candidates
        if candidate.max_level_score > PARAMETERS.threshold
        and candidate.score < PARAMETERS.max_confirmed_score
        and candidate.area > PARAMETERS.min_confirmed_area_px
    ]
    if not uncertain:
        return
    marks = np.abs(_filter_blobs(contrast.pattern))[6:-6, 6:-6]
    if np.quantile(marks, 0.995) > PARAMETERS.max_even_surface_sigmas * contrast.pattern_noise:
        return
    strengths = np.zeros(len(uncertain))
    for image in maps:
        for _, significance in _iter_levels(image):
            full = cv2.resize(np.abs(significance), image.shape[::-1])
            strengths = np.maximum(
                strengths, [np.quantile(full[c.window][c.mask], 0.9) for c in uncertain]
            )
    for candidate, strength in zip(uncertain, strengths, strict=True):
        if strength > PARAMETERS.min_confirming_significance:
            odds = PARAMETERS.confirmation_odds_factor * candidate.max_level_score
            candidate.score = odds / (odds + 1 - candidate.max_level_score)


def _is_stronger_than_surface(candidate: Candidate, contrast: Contrast) -> bool:
    """Return whether the contrast exceeds what the removal of nearby paint or inlay leaves."""
    residuals = contrast.unexplained[:, *candidate.window][:, candidate.mask].mean(axis=1)
    peak_contrast = np.abs(residuals * contrast.noise / contrast.level).max()
    pattern = contrast.pattern[expand_window(candidate.window, 6, contrast.pattern.shape)]
    step = np.abs(blur_image(pattern, 1) - blur_image(pattern, 3)).max() - contrast.pattern_noise
    return bool(
        peak_contrast > PARAMETERS.min_contrast_to_pattern * step / max(pattern.mean(), 0.2)
    )


def _filter_blobs(image: np.ndarray) -> np.ndarray:
    return blur_image(image, PARAMETERS.sigma_px) - blur_image(image, 3 * PARAMETERS.sigma_px)


def _iter_levels(image: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, at each resolution, the smoothed image and its blobs over their robust sigma."""
    image = np.nan_to_num(image).astype(np.float32)
    min_sigma = 1e-5 * float(np.abs(image).max()) + 1e-20
    while True:
        blobs = _filter_blobs(image)
        sigma = max(estimate_robust_sigma(blobs), min_sigma)
        # A blur averages fewer pixels at the border, where the noise is therefore larger.
        for border in (np.s_[:2], np.s_[-2:], np.s_[:, :2], np.s_[:, -2:]):
            blobs[border] *= 0.7
        yield blur_image(image, PARAMETERS.sigma_px / 2), blobs / sigma
        if min(image.shape) < PARAMETERS.min_side_px:
            return
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _segment_at_half_height(
    smooth: np.ndarray, position: tuple[int, ...], centre: tuple[int, ...], shape: tuple[int, ...]
) -> np.ndarray | None:
    """Return the region around a peak that is above half its height, in a frame of ``shape``."""
    full = cv2.resize(smooth, shape[::-1], interpolation=cv2.INTER_LINEAR)
    point = (slice(position[0], position[0] + 1), slice(position[1], position[1] + 1))
    top = np.median(smooth[expand_window(point, 1, smooth.shape)])
    for radius in (10, 20, 40):
        neighbourhood = smooth[expand_window(point, radius, smooth.shape)]
        labels, _ = ndimage.label(full > (top + np.median(neighbourhood)) / 2)
        mask = labels == labels[centre]
        max_area = PARAMETERS.max_area_fraction * neighbourhood.size / smooth.size * mask.size
        if labels[centre] and PARAMETERS.min_area_px <= mask.sum() <= max_area:
            return ndimage.binary_fill_holes(mask)
    return None


def _mark_halo(is_explained: np.ndarray, mask: np.ndarray, window: Window) -> None:
    """Mark a region's surroundings: the heat that it holds back is missing there."""
    radius = int(0.5 * mask.sum() ** 0.5) + 3
    near = expand_window(window, radius, mask.shape)
    is_explained[near] |= ndimage.distance_transform_edt(~mask[near]) <= radius
