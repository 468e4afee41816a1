"""Detect cracks in a surface's photo and temperatures, and record which of the two shows each."""

from dataclasses import dataclass, field, replace
from typing import Literal

import cv2
import numpy as np

from undersight.cracks.segmentation.isolated_lines import find_isolated_lines
from undersight.cracks.segmentation.local_contrast import normalize_temperatures
from undersight.cracks.segmentation.network import predict_cracks
from undersight.cracks.segmentation.regions import (
    CrackRegion,
    compute_extent,
    compute_min_evidence,
    extract_regions,
    find_components,
    select_cracks,
)
from undersight.cracks.segmentation.thermal_traces import compute_trace_z_score
from undersight.cracks.surface import SurfaceView
from undersight.learn.inference import Model

Modality = Literal["photo", "temperatures", "both"]


@dataclass(frozen=True)
class CrackDetectionParameters:
    """The thresholds between regions and cracks. Evidence factors scale `compute_min_evidence`.

    Attributes
    ----------
    possible_crack_factor : a region with this much evidence is a possible crack.
    line_logit : given to an isolated line that is a crack.
    complete_line_fraction : of such a line in the network's outline leaves that outline as it is.
    max_object_fraction : a photo with more object pixels does not show a surface.
    max_upsampled_side_px : temperatures up to this size are upsampled by two.
    parallax_fraction : of the long side, by which the two lenses may disagree.
    min_trace_z_score : another scene's temperatures reach this once in a hundred.
    max_thermal_width_px : broader thermal regions are leaves, steps or damp.
    max_unconfirmed_width_px, unconfirmed_factor : the same limit, and the evidence needed, for a
        thermal line that the photo does not show.
    min_match_fraction : of a thermal or isolated line's pixels on a crack identify the two.
    """

    possible_crack_factor: float = 0.8
    line_logit: float = 1.5
    complete_line_fraction: float = 0.9
    max_object_fraction: float = 0.5
    max_upsampled_side_px: int = 400
    parallax_fraction: float = 0.04
    min_trace_z_score: float = 4.5
    max_thermal_width_px: float = 30
    max_unconfirmed_width_px: float = 10
    unconfirmed_factor: float = 2.5
    min_match_fraction: float = 0.25


DETECTION = CrackDetectionParameters()


@dataclass(frozen=True, eq=False)
class CrackDetection:
    """A region, in the pixels of the uint8 ``grey`` image in which it was detected."""

    region: CrackRegion
    grey: np.ndarray
    seen_in: Modality


@dataclass
class SurfaceDetections:
    """What one view shows.

    Attributes
    ----------
    weak_lines : too short or faint to be called cracks; empty if there is a crack in the photo.
    straight_lines : isolated straight gaps, which may be joints or cracks.
    is_surface : False for a photo of something other than a structure.
    """

    cracks: list[CrackDetection] = field(default_factory=list)
    weak_lines: list[CrackDetection] = field(default_factory=list)
    straight_lines: list[CrackDetection] = field(default_factory=list)
    is_surface: bool = True


def detect_with_network(
    surface: SurfaceView, model: Model, excluded: np.ndarray | None = None
) -> SurfaceDetections:
    """Detect the cracks in the photo, and then those that only the temperatures show.

    ``excluded`` is a uint8 mask, of the surface's ``shape``, of the pixels to leave out.
    """
    detections = SurfaceDetections()
    if surface.photo is not None:
        detections = _detect_in_photo(surface.photo, model, excluded)
    if surface.temperatures is not None and detections.is_surface:
        detections.cracks = _add_thermal_cracks(surface, detections.cracks, model, excluded)
    return detections


def detect_in_mask(
    surface: SurfaceView, mask: np.ndarray, excluded: np.ndarray | None = None
) -> SurfaceDetections:
    """Select the long components of another method's ``mask`` of the surface's image."""
    grey = cv2.cvtColor(surface.get_image(), cv2.COLOR_RGB2GRAY)
    components = find_components(_fill_excluded(mask.astype(np.uint8), excluded, 0))[0]
    regions = [CrackRegion(points, 1.0, compute_extent(points)) for points in components]
    seen_in: Modality = "temperatures" if surface.photo is None else "photo"
    cracks = select_cracks(regions, compute_min_evidence(grey.shape))
    return SurfaceDetections([CrackDetection(region, grey, seen_in) for region in cracks])


def _detect_in_photo(
    photo: np.ndarray, model: Model, excluded: np.ndarray | None
) -> SurfaceDetections:
    prediction = predict_cracks(photo, model)
    if prediction.object_fraction > DETECTION.max_object_fraction:
        return SurfaceDetections(is_surface=False)
    grey, min_evidence = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), compute_min_evidence(photo.shape)
    straight_lines = _merge_isolated_lines(prediction.crack_logits, grey, excluded)
    regions = extract_regions(_fill_excluded(prediction.crack_logits, excluded, -np.inf))
    cracks = select_cracks(regions, min_evidence)
    weak_threshold = np.inf if cracks else DETECTION.possible_crack_factor * min_evidence
    weak_lines = [region for region in regions if region.evidence >= weak_threshold]
    groups = [
        [CrackDetection(region, grey, "photo") for region in group]
        for group in (cracks, weak_lines, straight_lines)
    ]
    return SurfaceDetections(groups[0], groups[1], groups[2])


def _merge_isolated_lines(
    logits: np.ndarray, grey: np.ndarray, excluded: np.ndarray | None
) -> list[CrackRegion]:
    """Add the isolated lines that are cracks to ``logits``; return the exactly straight ones."""
    straight_lines = []
    for line in find_isolated_lines(grey):
        points = line.points
        if excluded is not None:
            x, y = np.minimum(
                points * len(excluded) // len(grey), np.array(excluded.shape[::-1]) - 1
            ).T
            if len(points := points[excluded[y, x] == 0]) < len(line.points) / 2:
                continue
        x, y = points.T
        detected_fraction = float(np.mean(logits[y, x] > 0))
        if detected_fraction > DETECTION.complete_line_fraction:
            continue
        if (
            line.shape in ("wandering", "stepped")
            or detected_fraction > DETECTION.min_match_fraction
        ):
            logits[y, x] = np.maximum(logits[y, x], DETECTION.line_logit)
        elif line.shape == "straight":
            straight_lines.append(CrackRegion(points, 0.5, compute_extent(points)))
    return straight_lines


def _add_thermal_cracks(
    surface: SurfaceView,
    photo_cracks: list[CrackDetection],
    model: Model,
    excluded: np.ndarray | None,
) -> list[CrackDetection]:
    assert surface.temperatures is not None
    rows, columns = surface.temperatures.shape
    factor = 2 if max(rows, columns) <= DETECTION.max_upsampled_side_px else 1
    grey = normalize_temperatures(surface.temperatures, (rows * factor, columns * factor))
    parallax_px = round(DETECTION.parallax_fraction * max(grey.shape))
    cracks, photo_mask = [], np.zeros(grey.shape, np.uint8)
    for crack in photo_cracks:
        points = crack.region.points * len(grey) // len(crack.grey)
        points = np.minimum(points, np.array(grey.shape[::-1]) - 1)
        photo_mask[points[:, 1], points[:, 0]] = 1
        has_trace = compute_trace_z_score(grey, points, parallax_px) >= DETECTION.min_trace_z_score
        cracks.append(replace(crack, seen_in="both") if has_trace else crack)
    near_photo_crack = cv2.dilate(photo_mask, np.ones((2 * parallax_px + 1,) * 2, np.uint8))

    # A crack is colder than a surface that is warming, and warmer than one that is cooling.
    cold, warm = (
        predict_cracks(cv2.cvtColor(image, cv2.COLOR_GRAY2RGB), model).crack_logits
        for image in (grey, ~grey)
    )
    max_width, min_evidence = DETECTION.max_thermal_width_px, compute_min_evidence(grey.shape)
    if surface.photo is not None:
        max_width = DETECTION.max_unconfirmed_width_px
        min_evidence *= DETECTION.unconfirmed_factor
    regions = [
        region
        for logits in (cold, warm)
        for region in extract_regions(_fill_excluded(logits, excluded, -np.inf))
        if len(region.points) <= max_width * compute_extent(region.points)
    ]
    regions.sort(key=lambda region: -region.evidence)
    thermal_mask = np.zeros(grey.shape, np.uint8)
    for region in select_cracks(regions, min_evidence):
        x, y = region.points.T
        if thermal_mask[y, x].mean() >= DETECTION.min_match_fraction:  # in the other polarity
            continue
        thermal_mask[y, x] = 1
        if near_photo_crack[y, x].mean() < DETECTION.min_match_fraction:
            cracks.append(CrackDetection(region, grey, "temperatures"))
    return cracks


def _fill_excluded(image: np.ndarray, excluded: np.ndarray | None, value: float) -> np.ndarray:
    """Set the excluded pixels of ``image`` to ``value``, in place."""
    if excluded is not None:
        mask = cv2.resize(excluded, image.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        image[mask > 0] = value
    return image
