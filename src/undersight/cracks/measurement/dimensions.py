"""The length, width and orientation of one crack, in pixels or on the surface's plane."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undersight.cracks.measurement.skeleton import compute_skeleton, split_branches
from undersight.cracks.measurement.widths import WIDTHS, measure_widths

_SMOOTHING_SIGMA_PX = 1.2  # removes the pixel staircase from a length
_MAX_WIDTH_WINDOW_PX = 15  # the maximum width is a median over this length, which rejects pores
_MAX_SMOOTH_OUTLINE_WIDTH_PX = 30  # a wider outline merges pyramid levels, and is ragged
_PROFILE_BATCH_SIZE = 4000
_MIN_LINE_POINTS = 3  # for a tangent


@dataclass(frozen=True, eq=False)
class WidthSamples:
    """The widths in pixels along one branch, ``step`` px apart, with positions and tangents."""

    points: np.ndarray
    tangents: np.ndarray
    widths: np.ndarray
    step: int
    is_faint: bool


@dataclass(frozen=True, eq=False)
class CrackTrace:
    """A crack in its image: (x, y) centre ``lines``, the main one first, and width samples."""

    lines: list[np.ndarray]
    samples: list[WidthSamples]


@dataclass(frozen=True)
class CrackDimensions:
    """A crack's size. The widths are None where the image has no line to measure.

    Attributes
    ----------
    length : the sum over all branches.
    orientation : degrees anticlockwise from horizontal, from 0 up to 180.
    width_is_upper_bound : the crack is nowhere wider than the image resolves.
    """

    length: float
    mean_width: float | None
    max_width: float | None
    orientation: float
    width_is_upper_bound: bool = False


def trace_crack(points: np.ndarray, grey: np.ndarray | None) -> CrackTrace:
    """Trace the crack that covers the connected (x, y) ``points`` of a uint8 image.

    With ``grey`` None, only the centre lines are traced.
    """
    skeleton, mask_widths = compute_skeleton(points)
    paths = split_branches(skeleton, mask_widths)
    is_junction = np.zeros(len(skeleton), bool)
    is_junction[[path[0] for path in paths[1:]]] = True
    lines, samples = [], []
    for path in paths:
        path_widths = _smooth_series(mask_widths[path, None], 5)[:, 0]
        width = float(path_widths.mean())
        sigma = _SMOOTHING_SIGMA_PX + width / 20 + max(0, width - _MAX_SMOOTH_OUTLINE_WIDTH_PX) / 4
        line = _smooth_series(skeleton[path], sigma)
        if grey is None:
            lines.append(line)
            continue
        lines.append(_extend_to_border(line, path_widths, grey.shape))
        if branch_samples := _sample_widths(grey, line, path_widths, is_junction[path]):
            samples.append(branch_samples)
    return CrackTrace(lines, samples)


def compute_dimensions(
    trace: CrackTrace, homography: np.ndarray | None = None, min_width_px: float = 0.0
) -> CrackDimensions:
    """Compute a crack's dimensions in the plane to which ``homography`` maps its image.

    A width below ``min_width_px`` is replaced by that upper bound.

    >>> grey = np.full((40, 100), 200, np.uint8)
    >>> grey[18:23] = 40
    >>> crack = compute_dimensions(trace_crack(np.argwhere(grey.T < 100), grey))
    >>> round(crack.length), round(crack.mean_width, 1), round(crack.orientation)
    (100, 5.0, 0)
    """
    homography = np.eye(3) if homography is None else homography
    lines = [transform_points(line, homography) for line in trace.lines]
    length = sum(float(np.hypot(*np.diff(line, axis=0).T).sum()) for line in lines)
    orientation = _compute_orientation(lines[0])
    if not trace.samples:
        return CrackDimensions(length, None, None, orientation)
    widths, scales, maxima = [], [], []
    for samples in trace.samples:
        scale = _compute_width_scales(samples, homography)
        widths.append(np.repeat(samples.widths * scale, samples.step))
        scales.append(scale)
        window = int(_MAX_WIDTH_WINDOW_PX + 1.5 * samples.widths.mean()) // samples.step
        # A branch shorter than the window counts only if there is no longer one.
        maxima.append((len(scale) >= window, _compute_max_median(samples.widths * scale, window)))
    mean_width = float(np.concatenate(widths).mean())
    max_width = max(mean_width, max(maxima)[1])
    mean_scale = float(np.concatenate(scales).mean())
    bound = min_width_px * mean_scale
    is_faint = all(samples.is_faint for samples in trace.samples)
    if is_faint and max_width < WIDTHS.max_faint_unresolved_px * mean_scale:
        bound = max(bound, mean_width)  # the maximum of so faint a dip is mostly noise
        return CrackDimensions(length, bound, bound, orientation, True)
    return CrackDimensions(
        length, max(mean_width, bound), max(max_width, bound), orientation, max_width < bound
    )


def transform_points(points: np.ndarray, homography: np.ndarray) -> np.ndarray:
    """Apply a 3×3 ``homography`` to (count, 2) points."""
    return cv2.perspectiveTransform(np.asarray(points, float)[None], homography)[0]


def _compute_width_scales(samples: WidthSamples, homography: np.ndarray) -> np.ndarray:
    """The distance between two parallel edges scales as the area over the length along them."""
    origins = transform_points(samples.points, homography)
    tangents, normals = (
        transform_points(samples.points + offsets, homography) - origins
        for offsets in (samples.tangents, samples.tangents[:, ::-1] * (1, -1))
    )
    areas = np.abs(tangents[:, 0] * normals[:, 1] - tangents[:, 1] * normals[:, 0])
    return np.asarray(areas / np.maximum(np.hypot(*tangents.T), 1e-12))


def _smooth_series(values: np.ndarray, sigma: float) -> np.ndarray:
    """Smooth along the first axis, with point reflection so that the ends do not move."""
    radius = int(3 * sigma) + 1
    reflected, replicated = (
        cv2.copyMakeBorder(values.astype(float), radius, radius, 0, 0, border)
        for border in (cv2.BORDER_REFLECT_101, cv2.BORDER_REPLICATE)
    )
    padded = 2 * replicated - reflected
    return cv2.GaussianBlur(padded, (1, 2 * radius + 1), 0, sigmaY=sigma)[radius:-radius]


def _sample_widths(
    grey: np.ndarray, line: np.ndarray, mask_widths: np.ndarray, is_junction: np.ndarray
) -> WidthSamples | None:
    # At a junction, a profile would run along the other branch.
    is_valid = np.ones(len(line), bool)
    for index in np.flatnonzero(is_junction):
        margin = int(1.5 * mask_widths[index]) + 3
        is_valid[max(0, index - margin) : index + margin] = False
    step = 2 + int(mask_widths.mean()) // 16
    points, mask_widths = line[::step], np.maximum(mask_widths[::step], 1)
    if len(points) < _MIN_LINE_POINTS:
        return None
    tangents = np.gradient(_smooth_series(points, (1.5 + mask_widths.mean() / 5) / step), axis=0)
    tangents /= np.maximum(np.hypot(*tangents.T), 1e-9)[:, None]
    normals = tangents[:, ::-1] * (1, -1)
    batches = np.array_split(np.arange(len(points)), len(points) // _PROFILE_BATCH_SIZE + 1)
    parts = [
        measure_widths(grey, points[rows], normals[rows], mask_widths[rows]) for rows in batches
    ]
    widths, is_faint = np.concatenate([part[0] for part in parts]), all(part[1] for part in parts)
    is_valid = is_valid[::step] & np.isfinite(widths)
    if not is_valid.any():
        return None
    return WidthSamples(points[is_valid], tangents[is_valid], widths[is_valid], step, is_faint)


def _compute_max_median(widths: np.ndarray, window: int) -> float:
    windows = sliding_window_view(widths, min(window, len(widths)))[:: max(1, window // 5)]
    return float(np.median(windows, axis=1).max())


def _extend_to_border(line: np.ndarray, widths: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Thinning shortens a line where the crack leaves the image; extend it to the border."""
    limits = np.array(shape[::-1]) - 0.5
    for width in (widths[-1], widths[0]):
        direction = line[-1] - line[max(0, len(line) - 4 - int(width))]
        if norm := float(np.hypot(*direction)):
            direction = direction / norm + 1e-9
            distance = float(((np.where(direction > 0, limits, -0.5) - line[-1]) / direction).min())
            if distance <= 0.75 * width + 1.5:
                line = np.vstack([line, line[-1] + distance * direction])
        line = line[::-1]
    return line


def _compute_orientation(line: np.ndarray) -> float:
    x, y = (line - line.mean(axis=0)).T
    return round(float(np.degrees(np.arctan2(-2 * x @ y, x @ x - y @ y))) / 2, 1) % 180
