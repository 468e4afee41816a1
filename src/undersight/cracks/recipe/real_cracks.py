"""Model-labelled masks for photos of cracks, and crack layers that are extracted from photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform
from undersight.cracks.recipe.fields import SIDE, Random, blur_image, sample_view

# The bits of a label image. OBJECT is anything that is not the surface of a structure.
CRACK, IGNORED, OBJECT = 1, 2, 4


@dataclass(frozen=True)
class CrackLayer:
    """A crack without its surface: the fraction of light that it removes, and its labels."""

    darkness: np.ndarray
    labels: np.ndarray
    width: float


def build_disc_kernel(diameter: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))


def label_crack(grey: np.ndarray) -> CrackLayer:
    """Label the long dark valleys of a photo that is known to be cracked.

    Ambiguous pixels, which are slightly dark or beside a valley, are labelled IGNORED.
    """
    downscaled = cv2.resize(grey, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    background = cv2.resize(cv2.medianBlur(downscaled, 31), grey.shape[::-1]) + np.float32(1)
    darkness = 1 - grey / background
    smooth = blur_image(darkness, 1.2)
    peak_darkness = float(np.quantile(smooth, 0.995))
    local_peak = blur_image(cv2.dilate(smooth, np.ones((21, 21))), 4)
    crack = select_long_components(
        smooth > np.maximum(0.5 * local_peak, 0.33 * peak_darkness),
        smooth > 0.7 * peak_darkness,
        40,
    )
    crack = cv2.morphologyEx(crack, cv2.MORPH_CLOSE, build_disc_kernel(5))
    ridges = cv2.morphologyEx(smooth, cv2.MORPH_TOPHAT, np.ones((11, 11)))
    is_candidate = (smooth > 0.25 * peak_darkness) | (
        ridges > max(0.05, 2.5 * float(np.median(ridges)))
    )
    ignored = cv2.dilate(
        select_long_components(is_candidate, is_candidate, 30), build_disc_kernel(5)
    )
    labels = np.where(crack, CRACK, ignored * IGNORED).astype(np.uint8)
    distances = cv2.distanceTransform(crack, cv2.DIST_L2, 3)[crack > 0]
    return CrackLayer(
        darkness.astype(np.float16), labels, 4 * float(distances.mean()) if len(distances) else 0
    )


def select_long_components(mask: np.ndarray, seeds: np.ndarray, length: int) -> np.ndarray:
    _, components, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    is_selected = np.zeros(len(stats), np.uint8)
    is_selected[components[seeds & mask]] = 1
    is_selected[np.hypot(stats[:, 2], stats[:, 3]) < length] = 0
    return np.asarray(is_selected[np.asarray(components, int)])


def select_crossing_cracks(layers: Sequence[CrackLayer]) -> list[CrackLayer]:
    """Select the cracks that cross their photo in one piece, oriented from left to right."""
    pieces = []
    for layer in layers:
        crack = (layer.labels == CRACK).astype(np.uint8)
        for orient in (np.asarray, np.transpose):
            mask = np.ascontiguousarray(orient(crack))
            crosses = mask.any(axis=0).mean() > 0.97 and mask[:, 0].any() and mask[:, -1].any()
            if crosses and not (mask[0].any() or mask[-1].any()):
                neighbourhood = blur_image(
                    cv2.dilate(mask, build_disc_kernel(13)).astype(np.float32), 3
                )
                darkness = (orient(layer.darkness) * neighbourhood).astype(np.float16)
                pieces.append(CrackLayer(darkness, mask, layer.width))
    return pieces


def chain_cracks(rng: Random, pieces: Sequence[CrackLayer]) -> CrackLayer:
    """Join downscaled real cracks end to end, so that wide close-ups become long thin cracks."""
    scale_factor, length = sample_log_uniform(rng, 0.13, 0.7), SIDE * 3 // 2
    strip = np.zeros((3 * length, 2 * length, 2), np.float32)
    x, y, widths, centre_y = 0, 1.5 * length, [], 1.5 * length
    while x < length and SIDE < y < len(strip) - SIDE:
        piece = pieces[int(rng.integers(len(pieces)))]
        channels: np.ndarray = np.dstack([piece.darkness, piece.labels]).astype(np.float32)
        channels = cv2.resize(
            channels, None, fx=scale_factor, fy=scale_factor, interpolation=cv2.INTER_AREA
        )
        channels = channels[:: rng.choice((1, -1)), :: rng.choice((1, -1))]
        rows, columns = channels.shape[:2]
        start, end = (np.average(range(rows), weights=channels[:, k, 1] + 1e-9) for k in (0, -1))
        top = round(y - start)
        strip[top : top + rows, x : x + columns] = channels
        if x <= length / 2:
            centre_y = y + (end - start) * min(1, (length / 2 - x) / columns)
        x, y = x + columns, top + end
        widths.append(piece.width * scale_factor)
    matrix: np.ndarray = cv2.getRotationMatrix2D((length / 2, centre_y), rng.uniform(0, 360), 1)
    matrix[:, 2] += rng.uniform(0.3, 0.7, 2) * SIDE - (length / 2, centre_y)
    darkness, coverage = cv2.split(cv2.warpAffine(strip, matrix, (SIDE, SIDE)))
    peak_darkness = np.quantile(darkness[coverage > 0.2], 0.9) if coverage.max() > 0.2 else 1
    return CrackLayer(
        darkness / float(peak_darkness), label_coverage(coverage), float(np.mean(widths))
    )


def label_coverage(coverage: np.ndarray) -> np.ndarray:
    """Label the pixels that a crack covers by half, and a hairline as about two pixels wide."""
    soft = blur_image(coverage, 0.7)
    peak = cv2.dilate(soft, np.ones((5, 5)))
    return ((soft > 0.5 * peak) & (peak > 0.1)).astype(np.uint8)


def extract_crack(rng: Random, photo: np.ndarray, labels: np.ndarray) -> CrackLayer:
    """Separate a random view of a labelled crack in an RGB ``photo`` from its surface."""
    view, mask = sample_view(
        rng, [photo, (labels & CRACK) * np.uint8(255)], sample_log_uniform(rng, 0.7, 2)
    )
    grey, mask = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), (mask > 100).astype(np.uint8)
    if not mask.any():
        return CrackLayer(np.zeros(mask.shape, np.float32), mask, 1)
    neighbourhood = cv2.dilate(mask, build_disc_kernel(5)).astype(np.float32)
    outside = 1 - neighbourhood + 1e-3
    background = cv2.blur(grey * outside, (41, 41)) / cv2.blur(outside, (41, 41))
    darkness = (1 - grey / (background + 1)) * blur_image(neighbourhood, 1.5)
    peak = max(float(np.quantile(darkness[mask > 0], 0.85)), 0.15)
    width = 3 * float(cv2.distanceTransform(mask, cv2.DIST_L2, 3)[mask > 0].mean())
    return CrackLayer(np.clip(darkness / peak, -0.3, 1.15), mask, width)
