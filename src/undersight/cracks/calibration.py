"""Resolve a view's scale and examined area from the options and the procedure."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.core.procedure import Procedure
from undersight.core.roi import resolve_roi
from undersight.cracks.measurement.dimensions import transform_points
from undersight.cracks.measurement.scale import (
    PhotoScale,
    ScaleUnavailableError,
    build_exif_scale,
    build_marker_scale,
    build_two_point_scale,
    detect_markers,
    draw_marker_mask,
)
from undersight.cracks.options import CrackOptions
from undersight.cracks.results import build_resize_homography
from undersight.cracks.surface import SurfaceView
from undersight.io import read_mask


@dataclass(frozen=True, eq=False)
class ViewCalibration:
    """A view's scale, and uint8 masks of its region of interest and of the pixels to leave out."""

    scale: PhotoScale | None
    roi: np.ndarray | None = None
    excluded: np.ndarray | None = None
    warnings: list[str] = field(default_factory=list)


def calibrate_view(
    surface: SurfaceView, path: Path | None, options: CrackOptions, procedure: Procedure
) -> ViewCalibration:
    """Resolve the scale and the masks. A photo that cannot give its scale gets a warning.

    Raises
    ------
    InputError : ``scale_points`` or the procedure's ``roi`` lies outside the photo.
    """
    markers = []
    if options.marker_size and surface.photo is not None:
        to_grid = build_resize_homography(surface.shape[0] / len(surface.photo))
        grey = cv2.cvtColor(surface.photo, cv2.COLOR_RGB2GRAY)
        markers = [transform_points(corners, to_grid) for corners in detect_markers(grey)]
    excluded = draw_marker_mask(markers, surface.shape) if markers else None
    roi = None
    if procedure.roi is not None:
        region = read_mask(procedure.roi) if isinstance(procedure.roi, Path) else procedure.roi
        rows, columns, mask = resolve_roi(region, surface.shape)
        roi = np.zeros(surface.shape, np.uint8)
        roi[rows, columns] = 1 if mask is None else mask
        excluded = 1 - roi if excluded is None else excluded | (1 - roi)
    try:
        scale = _resolve_scale(surface, path, options, procedure, markers)
    except ScaleUnavailableError as error:
        return ViewCalibration(None, roi, excluded, [f"Sizes are in pixels, because {error}."])
    return ViewCalibration(scale, roi, excluded)


def _resolve_scale(
    surface: SurfaceView,
    path: Path | None,
    options: CrackOptions,
    procedure: Procedure,
    markers: list[np.ndarray],
) -> PhotoScale | None:
    if options.marker_size:
        if not markers:
            raise ScaleUnavailableError("no ArUco DICT_4X4_50 marker was detected")
        return build_marker_scale(markers[0], options.marker_size)
    if options.scale_points and options.scale_length:
        points, (rows, columns) = np.reshape(options.scale_points, (2, 2)), surface.shape
        if (points < 0).any() or (points > (columns, rows)).any():
            raise InputError(
                f"scale_points: {options.scale_points} lie outside {surface.name}, "
                f"which has {columns}×{rows} pixels"
            )
        return build_two_point_scale(options.scale_points, options.scale_length)
    if options.distance:
        if surface.temperatures is not None:
            raise ScaleUnavailableError(
                "distance applies to ordinary photos, not to thermal stills"
            )
        return build_exif_scale(path, surface.shape, options.distance)
    pixel_size = options.pixel_size or procedure.pixel_size_mm or surface.pixel_size
    return PhotoScale.from_pixel_size(pixel_size) if pixel_size else None
