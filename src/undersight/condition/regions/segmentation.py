"""Segment a device into regions, rank pixels by Gini importance, and pair similar regions."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from undersight.condition.preprocessing.view_alignment import (
    blur_finite_pixels,
    estimate_pixel_noise,
)


@dataclass(frozen=True)
class SegmentationParameters:
    """Thresholds of `find_regions`, and of the similarity of regions."""

    max_region_count: int = 40
    outline_levels: tuple[float, ...] = (0.5, 0.6, 0.7, 0.8)  # fractions of a spot's peak
    min_unassigned_fraction: float = 0.7  # of a new spot's area
    min_body_level: float = 0.15  # of the highest rise, for the warm body around the spots
    min_body_fraction: float = 0.02  # of the frame
    max_frame_fraction: float = 0.08  # a larger region is split into tiles
    max_total_fraction: float = 0.6  # of all regions' area; a larger region is split too
    tile_count: int = 20  # over the area of all regions
    min_tile_area_px: int = 20
    max_passive_variation: float = 0.15  # of the highest; a passive region gets two tiles at most
    min_visibility: float = 0.9  # fraction of the examples that show a pixel
    min_interior_visibility: float = 0.55
    min_variation_ratio: float = 3.0  # of a varying pixel to the lower quartile
    min_name_stem_length: int = 3
    max_curve_distance: float = 0.1  # between similar regions, relative to the peak
    max_log_area_ratio: float = 0.25


_PARAMS = SegmentationParameters()


def find_regions(maps: np.ndarray) -> np.ndarray:
    """Return (regions, rows, columns) masks from (examples, channels, rows, columns).

    Regions are the spots that heat in the cycle, then those that are warm before it, then those
    that vary between examples. The remainder of a large warm body is tiled. No label is used.
    """
    is_visible = _find_visible_pixels(maps)
    mean, sigma = np.zeros((2, *maps.shape[1:]), np.float32)
    values = maps[:, :, is_visible]
    mean[:, is_visible], sigma[:, is_visible] = np.nanmean(values, 0), np.nanstd(values, 0)
    rms = np.hypot(mean, sigma)
    amplitude = rms.max(axis=0)
    side = int(np.sqrt(is_visible.size))
    regions: list[np.ndarray] = []
    is_free = is_visible.copy()
    margin = np.ones((2 * max(1, side // 60) + 1,) * 2, np.uint8)
    for image in (rms[-1], rms[0], sigma[-1]):
        noise_sigma = estimate_pixel_noise(image)
        min_prominence = max(0.02 * amplitude.max(), 0.04 * image.max(), 5 * noise_sigma)
        for spot in _find_spots(image, side // 3 | 1, min_prominence):
            if is_free[spot].mean() > _PARAMS.min_unassigned_fraction:
                regions.append(spot & is_free)
        is_free &= cv2.dilate(np.any([~is_visible, *regions], 0).astype(np.uint8), margin) == 0
    body = (is_free & (amplitude > _PARAMS.min_body_level * amplitude.max())).astype(np.uint8)
    body = cv2.morphologyEx(body, cv2.MORPH_OPEN, np.ones((max(3, side // 15) | 1,) * 2, np.uint8))
    if body.mean() > _PARAMS.min_body_fraction or not regions:
        regions.append(body > 0 if body.any() else is_visible)

    total_area, tiles = np.sum(regions), []
    for region in regions:
        area = region.sum()
        is_large = (
            region.mean() > _PARAMS.max_frame_fraction
            or area > _PARAMS.max_total_fraction * total_area
            or (region == body).all()
        )
        count = min(round(_PARAMS.tile_count * area / total_area), area // _PARAMS.min_tile_area_px)
        # The tiles of a passive substrate would be redundant, and outnumber the components.
        if np.median(sigma[-1][region]) < _PARAMS.max_passive_variation * sigma[-1].max():
            count = min(count, 2)
        tiles += _split_mask(region, count) if is_large and count > 1 else [region]
    return np.array(tiles[: _PARAMS.max_region_count])


def _find_visible_pixels(maps: np.ndarray) -> np.ndarray:
    """Exclude the border of the view, but keep interior pixels that are sometimes occluded."""
    visibility = np.isfinite(maps[:, 0]).mean(axis=0)
    is_visible = visibility >= _PARAMS.min_visibility * visibility.max()
    hull = np.zeros(visibility.shape, np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(is_visible.view(np.uint8))), 1)
    return is_visible | (hull > 0) & (visibility > _PARAMS.min_interior_visibility)


def select_connected_pixels(mask: np.ndarray, flat_index: int) -> np.ndarray:
    """Return the connected component of ``mask`` that contains the pixel ``flat_index``."""
    labels = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return labels == labels.flat[flat_index]


def _find_spots(image: np.ndarray, max_width: int, min_prominence: float) -> list[np.ndarray]:
    """Return the masks of the peaks with at least ``min_prominence``, highest first."""
    kernel = np.ones((max_width, max_width))
    image = cv2.morphologyEx(blur_finite_pixels(image, 0.6), cv2.MORPH_TOPHAT, kernel)
    is_maximum = (image == cv2.dilate(image, np.ones((3, 3)))) & (image > min_prominence)
    maxima = np.flatnonzero(is_maximum)
    peaks: list[int] = []
    for index in maxima[np.argsort(-image.flat[maxima], kind="stable")][:500]:
        height = float(image.flat[index])
        level = min(_PARAMS.outline_levels[-1] * height, height - min_prominence)
        mask = select_connected_pixels(image >= level, index)
        if image[mask].max() <= height and not mask.flat[peaks].any():
            peaks.append(index)
    spots = []
    for peak in peaks[: _PARAMS.max_region_count]:
        masks = [
            select_connected_pixels(image >= level * float(image.flat[peak]), peak)
            for level in _PARAMS.outline_levels
        ]
        spots.append(next((mask for mask in masks if mask.flat[peaks].sum() == 1), masks[-1]))
    return spots


def _split_mask(mask: np.ndarray, count: int) -> list[np.ndarray]:
    """Return ``count`` compact tiles of equal area, by recursive bisection of the longer axis."""
    if count == 1:
        return [mask]
    points = np.argwhere(mask)
    order = np.argsort(points[:, points.std(axis=0).argmax()], kind="stable")
    first = np.zeros_like(mask)
    first[tuple(points[order[: len(order) * (count // 2) // count]].T)] = True
    return _split_mask(first, count // 2) + _split_mask(mask & ~first, count - count // 2)


def find_varying_pixels(maps: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Return the mask of ``regions``, and of all other pixels that vary well above the noise."""
    sigma = np.nan_to_num(maps[:, -1]).std(axis=0)
    is_visible = _find_visible_pixels(maps)
    threshold = _PARAMS.min_variation_ratio * np.quantile(sigma[is_visible], 0.25)
    return regions.any(axis=0) | (is_visible & (sigma > threshold))


def compute_gini_importance(
    pixels: np.ndarray, labels: np.ndarray, tree_count: int, use_extra_trees: bool, seed: int
) -> np.ndarray:
    """Return each pixel's mean decrease in impurity, from (examples, channels, pixels)."""
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

    values = pixels.reshape(len(pixels), -1)
    is_finite = np.isfinite(values)
    values = np.where(is_finite, values, np.nansum(values, axis=0) / is_finite.sum(axis=0).clip(1))
    forest_type = ExtraTreesClassifier if use_extra_trees else RandomForestClassifier
    forest = forest_type(tree_count, max_features=min(128, values.shape[1]), random_state=seed)
    importance = forest.fit(values, labels).feature_importances_
    return importance.reshape(pixels.shape[1:]).sum(axis=0)


def make_unique_names(names: Sequence[str]) -> list[str]:
    """Append a number to each name that occurs more than once.

    >>> make_unique_names(["fuse", "relay", "fuse"])
    ['fuse (1)', 'relay', 'fuse (2)']
    """
    counts = Counter(names)
    return [
        f"{name} ({names[: index + 1].count(name)})" if counts[name] > 1 else name
        for index, name in enumerate(names)
    ]


def pair_regions_by_name(names: Sequence[str]) -> np.ndarray:
    """Return (regions, regions): whether two names differ only in a final number or letter.

    >>> pair_regions_by_name(["Fuse 1", "fuse_2", "relay"])[0].tolist()
    [False, True, False]
    """
    suffix_pattern = r"[\s_-]*\(?\d+\)?$|[\s_-]+([a-z]|left|right)$"
    stems = np.array([re.sub(suffix_pattern, "", name.casefold()) for name in names])
    # R1 and R2 on a circuit board are both resistors, but seldom carry the same load.
    is_descriptive = np.char.str_len(stems) >= _PARAMS.min_name_stem_length
    return (stems[:, None] == stems) & is_descriptive & ~np.eye(len(names), dtype=bool)


def pair_regions_by_curve(curves: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Return (regions, regions): whether two have similar ``areas`` and mean ``curves``."""
    distances = np.abs(curves[:, None] - curves).max(axis=2) / (np.abs(curves).max(axis=1) + 1e-12)
    has_similar_area = np.abs(np.log(areas[:, None] / areas)) < _PARAMS.max_log_area_ratio
    is_similar = (distances < _PARAMS.max_curve_distance) & has_similar_area
    return is_similar & is_similar.T & ~np.eye(len(areas), dtype=bool)
