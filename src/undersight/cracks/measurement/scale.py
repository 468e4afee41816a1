"""The scale of one photo: from a pixel size, a marker, two points, or EXIF and a distance."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from undersight.cracks.measurement.dimensions import transform_points

MARKER_DICTIONARY = cv2.aruco.DICT_4X4_50
MARKER_CELL_COUNT = 6  # per side, with the black border

ScaleSource = Literal["pixel size", "marker", "two points", "EXIF"]

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_MM_PER_RESOLUTION_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_MAX_ASPECT_ERROR = 0.01


@dataclass(frozen=True)
class MarkerParameters:
    """How a marker is detected and trusted.

    Attributes
    ----------
    max_search_side_px : a larger photo is first searched at this size.
    margin_fraction : of the side, excluded from the crack search all around the marker.
    min_correlation : with the ideal marker, after alignment.
    corner_sigma_px : the error of a refined corner, from which the scale's uncertainty follows.
    max_depth_ratio : the plane is not used where it is this many times farther than the marker.
    """

    max_search_side_px: int = 1600
    margin_fraction: float = 0.3
    min_correlation: float = 0.85
    corner_sigma_px: float = 0.15
    max_depth_ratio: float = 4.0


MARKER = MarkerParameters()


class ScaleUnavailableError(Exception):
    """A photo lacks what the requested source of the scale needs. The message says what."""


@dataclass(frozen=True, eq=False)
class PhotoScale:
    """The mapping from a photo to the surface's plane.

    Attributes
    ----------
    homography : from (x, y) pixel centres to mm.
    pixel_size : mm per pixel; at the marker, if there is perspective.
    relative_error : of a size, at the reference.
    marker_corners : (4, 2) pixels of the marker that gave the scale.
    """

    source: ScaleSource
    homography: np.ndarray
    pixel_size: float
    relative_error: float = 0.0
    marker_corners: np.ndarray | None = None

    @classmethod
    def from_pixel_size(
        cls, pixel_size: float, source: ScaleSource = "pixel size", relative_error: float = 0.0
    ) -> "PhotoScale":
        """Build the scale of a surface that faces the camera."""
        return cls(source, np.diag([pixel_size, pixel_size, 1.0]), pixel_size, relative_error)

    def compute_pixel_sizes(self, points: np.ndarray) -> np.ndarray:
        """Compute the side in mm of a square with the area of the pixel at each (x, y) point."""
        weights = points @ self.homography[2, :2] + self.homography[2, 2]
        return np.asarray(np.sqrt(abs(np.linalg.det(self.homography)) / np.abs(weights) ** 3))

    def compute_max_pixel_size(self, shape: tuple[int, int]) -> float:
        """Compute the largest pixel size in the usable part of a photo of ``shape``."""
        points = np.argwhere(np.ones((9, 9))) / 8 * shape[::-1]
        usable = [point for point in points if self.covers_points(point[None])]
        return float(
            self.compute_pixel_sizes(np.reshape(usable, (-1, 2))).max(initial=self.pixel_size)
        )

    def covers_points(self, points: np.ndarray) -> bool:
        """Whether all ``points`` lie on the plane, well short of its horizon."""
        if self.marker_corners is None:
            return True
        reference = np.append(self.marker_corners.mean(axis=0), 1) @ self.homography[2]
        weights = points @ self.homography[2, :2] + self.homography[2, 2]
        return bool((weights / reference).min() * MARKER.max_depth_ratio > 1)

    def estimate_relative_error(self, points: np.ndarray) -> float:
        """Estimate the scale's error at ``points``; a marker's grows with the distance from it."""
        if self.marker_corners is None:
            return self.relative_error
        side = math.sqrt(cv2.contourArea(self.marker_corners.astype(np.float32)))
        distance = float(np.hypot(*(points - self.marker_corners.mean(axis=0)).T).mean())
        return self.relative_error + 2 * MARKER.corner_sigma_px / side * (1 + 2 * distance / side)


def detect_markers(grey: np.ndarray) -> list[np.ndarray]:
    """Detect ArUco markers; return each one's (4, 2) corners, clockwise, the largest first."""
    dictionary = cv2.aruco.getPredefinedDictionary(MARKER_DICTIONARY)
    parameters = cv2.aruco.DetectorParameters()
    parameters.minMarkerPerimeterRate = 0.02
    # The default merges the outline of the white card with that of the marker, and loses both.
    parameters.minMarkerDistanceRate = 0.02
    detector = cv2.aruco.ArucoDetector(dictionary, parameters)
    for factor in sorted({math.ceil(max(grey.shape) / MARKER.max_search_side_px), 1}, reverse=True):
        image = cv2.resize(grey, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
        corners, ids, _ = detector.detectMarkers(image)
        refined = [
            _refine_corners(grey, (quad[0] + 0.5) * factor - 0.5, dictionary, int(marker_id))
            for quad, marker_id in zip(corners, np.ravel(ids if corners else []), strict=True)
        ]
        if markers := [quad for quad in refined if quad is not None]:
            return sorted(markers, key=lambda quad: -cv2.contourArea(quad.astype(np.float32)))
    return []


def build_marker_scale(corners: np.ndarray, marker_size: float) -> PhotoScale:
    """Build the scale from a marker's corners, with the plane's x axis along the photo's there."""
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * marker_size
    homography = _fit_homography(corners, square)
    centre = corners.mean(axis=0)
    origin, step = transform_points(np.array([centre, centre + np.array([1, 0])]), homography)
    cos, sin = (step - origin) / np.hypot(*(step - origin))
    homography = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ homography
    pixel_size = marker_size / math.sqrt(cv2.contourArea(corners.astype(np.float32)))
    return PhotoScale("marker", homography, pixel_size, 0.005, corners)


def draw_marker_mask(markers: list[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """Draw a uint8 mask of the markers with their margins."""
    mask = np.zeros(shape, np.uint8)
    for corners in markers:
        expanded = corners + 2 * MARKER.margin_fraction * (corners - corners.mean(axis=0))
        cv2.fillConvexPoly(mask, expanded.round().astype(np.int32), 1)
    return mask


def build_two_point_scale(points: tuple[float, ...], length: float) -> PhotoScale:
    """Build the scale from (x0, y0, x1, y1) in pixels and their distance ``length`` in mm."""
    length_px = math.dist(points[:2], points[2:])
    return PhotoScale.from_pixel_size(length / length_px, "two points", 2 / length_px)


def build_exif_scale(path: Path | None, shape: tuple[int, int], distance: float) -> PhotoScale:
    """Build the scale from the EXIF focal length and the ``distance`` in m from the lens.

    Raises
    ------
    ScaleUnavailableError : the EXIF data do not give the focal length in pixels.
    """
    from PIL import ExifTags, Image

    try:
        with Image.open(path or "") as image:
            tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
    except (OSError, ValueError, Image.DecompressionBombError):
        tags = {}

    def read_tag(name: str) -> float:
        try:
            value = float(tags.get(ExifTags.Base[name], 0))
        except (TypeError, ValueError, ZeroDivisionError):
            return 0.0
        return value if 0 < value < math.inf else 0.0

    short_side, long_side = sorted(shape)
    stored_short, stored_long = sorted(map(read_tag, ("ExifImageWidth", "ExifImageHeight")))
    if not stored_short:
        stored_short, stored_long = short_side, long_side
    if abs(stored_long / stored_short * short_side / long_side - 1) > _MAX_ASPECT_ERROR:
        raise ScaleUnavailableError(
            "the photo was cropped, so its EXIF focal length does not give its field of view"
        )
    focal_mm, equivalent_mm = read_tag("FocalLength"), read_tag("FocalLengthIn35mmFilm")
    unit_mm = _MM_PER_RESOLUTION_UNIT.get(int(read_tag("FocalPlaneResolutionUnit")) or 2)
    if equivalent_mm:  # unlike the sensor's resolution, it is unaffected by resizing
        focal_px = equivalent_mm * math.hypot(*shape) / _FULL_FRAME_DIAGONAL_MM
    elif focal_mm and unit_mm and (resolution := read_tag("FocalPlaneXResolution")):
        focal_px = focal_mm * resolution / unit_mm * long_side / stored_long
    else:
        raise ScaleUnavailableError(
            "the photo's EXIF data have neither a 35 mm equivalent focal length nor a focal length "
            "with the sensor's resolution"
        )
    if (object_distance_mm := 1000 * distance - focal_mm) <= 0:
        raise ScaleUnavailableError(f"distance = {distance:g} m is within the focal length")
    return PhotoScale.from_pixel_size(object_distance_mm / focal_px, "EXIF", 0.05)


def _fit_homography(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return cv2.getPerspectiveTransform(source.astype(np.float32), target.astype(np.float32))


def _refine_corners(
    grey: np.ndarray, corners: np.ndarray, dictionary: cv2.aruco.Dictionary, marker_id: int
) -> np.ndarray | None:
    """Align the ideal marker with the photo; return None if it does not match, as bricks may not.

    Perspective is extrapolated from the marker to the whole photo, so the detector's corners, which
    are off by up to a pixel, are not accurate enough.
    """
    side = math.sqrt(cv2.contourArea(corners.astype(np.float32)))
    cell = int(np.clip(side / MARKER_CELL_COUNT, 6, 64))
    margin, size = cell // 2, cell * MARKER_CELL_COUNT
    template = np.pad(dictionary.generateImageMarker(marker_id, size), margin, constant_values=255)
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size + margin - 0.5
    origin = np.maximum(corners.min(axis=0) - side / 4, 0).astype(int)
    right, bottom = (corners.max(axis=0) + side / 4).astype(int) + 1
    window = grey[origin[1] : bottom, origin[0] : right]
    warp = _fit_homography(square, corners - origin).astype(np.float32)
    criteria = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 40, 1e-6)
    try:
        correlation, warp = cv2.findTransformECC(  # type: ignore[call-overload]
            template, window, warp, cv2.MOTION_HOMOGRAPHY, criteria, None, 5
        )
    except cv2.error:  # it did not converge
        return None
    if correlation < MARKER.min_correlation:
        return None
    return np.asarray(transform_points(square, warp.astype(float)) + origin)
