"""Calibration targets and their detection in colour and thermal views."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.core.recording import check_positive

PATTERNS = ("chessboard", "circles", "asymmetric-circles")

_MAX_POINTS_PER_SIDE = 50


@dataclass(frozen=True)
class GridDetectionParameters:
    """Thresholds of the grid detector."""

    search_sides_px: tuple[int, ...] = (640, 1280)  # OpenCV needs squares of about 15 to 60 px
    max_grid_residual_spacings: float = 0.2  # of a point from the smooth grid
    min_cubic_point_count: int = 31  # a larger grid also shows the lens's cubic distortion
    min_outlier_residual_px: float = 0.3
    # Differences of Gaussians at the first search size, from large to small squares.
    band_pass_sigmas_px: tuple[tuple[float, float], ...] = ((6, 20), (5, 13), (3, 10), (1.5, 8))
    max_regular_error_spacings: float = 0.01
    max_band_pass_error_ratio: float = 0.6


_PARAMETERS = GridDetectionParameters()


@dataclass(frozen=True)
class CalibrationTarget:
    """A flat grid of ``columns`` by ``rows`` inner corners or circles, as OpenCV counts them.

    ``spacing`` is the distance in mm from row to row. In an asymmetric grid every other row is
    shifted by one spacing, and the circles of a row lie two spacings apart.

    >>> CalibrationTarget(3, 4, 10.0).points[[1, 3]]
    array([[10.,  0.,  0.],
           [ 0., 10.,  0.]], dtype=float32)
    """

    columns: int
    rows: int
    spacing: float
    pattern: str = "chessboard"

    def __post_init__(self) -> None:
        check_positive("spacing", self.spacing)
        if self.pattern not in PATTERNS:
            raise InputError(
                f"pattern must be one of {', '.join(PATTERNS)}, but got {self.pattern!r}"
            )
        if not all(3 <= side <= _MAX_POINTS_PER_SIDE for side in (self.columns, self.rows)):
            raise InputError(
                f"board must have 3 to {_MAX_POINTS_PER_SIDE} points per side, "
                f"but got {self.columns}x{self.rows}"
            )

    @cached_property
    def points(self) -> np.ndarray:
        """(points, 3) in mm, row by row."""
        row, column = np.divmod(np.arange(self.rows * self.columns), self.columns)
        x = 2 * column + row % 2 if self.pattern == "asymmetric-circles" else column
        return (np.c_[x, row, 0 * row] * self.spacing).astype(np.float32)

    def list_symmetric_orders(self, mirrored: bool = False) -> list[np.ndarray]:
        """List the point orders of the target's rotational (or `mirrored`) symmetries."""
        plane_points = self.points[:, :2] - self.points[:, :2].mean(axis=0)
        rotated, orders = plane_points * (-1 if mirrored else 1, 1), []
        for _ in range(4):
            distances = np.linalg.norm(rotated[:, None] - plane_points, axis=2)
            if np.allclose(distances.min(axis=1) / self.spacing, 0, atol=0.01):
                orders.append(distances.argmin(axis=1))
            rotated = rotated[:, ::-1] * (-1, 1)
        return orders

    def find_points(self, view: np.ndarray) -> np.ndarray | None:
        """Detect the whole grid.

        Parameters
        ----------
        view : (rows, columns), of any value range and either polarity. NaN is allowed.

        Returns
        -------
        The (points, 2) pixels, or None. They are ordered as seen from the front, starting at any
            corner that `list_symmetric_orders` allows.
        """
        values = normalize_range(view)
        if not values.any():
            return None
        for image in _iter_search_images(values):
            points = self._detect_grid(image)
            if points is None:
                continue
            points = (points + 0.5) * (np.divide(view.shape, image.shape)[::-1]) - 0.5
            if self.pattern == "chessboard":
                points = self._replace_outliers(self._refine_grid(values, points))
            if self._is_regular(points):
                return self._undo_mirroring(points).astype(np.float32)
        return None

    def _detect_grid(self, image: np.ndarray) -> np.ndarray | None:
        size = (self.columns, self.rows)
        if self.pattern == "chessboard":
            is_found, points = cv2.findChessboardCornersSB(image, size)
            return points.reshape(-1, 2) if is_found else None
        is_symmetric = self.pattern == "circles"
        grid_flag = cv2.CALIB_CB_SYMMETRIC_GRID if is_symmetric else cv2.CALIB_CB_ASYMMETRIC_GRID
        blobs = _create_blob_detector(image.size / len(self.points))
        for polarity_image in (image, ~image):
            for method in (0, cv2.CALIB_CB_CLUSTERING):  # clustering tolerates more perspective
                is_found, points = cv2.findCirclesGrid(
                    polarity_image, size, None, grid_flag | method, blobs
                )
                if is_found and self._is_regular(points.reshape(-1, 2)):
                    return points.reshape(-1, 2)
        return None

    def _refine_grid(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Refine the corners in `values`, or in its band-pass if that is clearly more regular.

        A steep heating gradient displaces the corners by pixels; the band-pass adds noise.
        """
        initial, spacing = self._fit_smooth_grid(points), _estimate_point_spacing(points)
        raw = _refine_corners(values, initial)
        raw_error = self._measure_irregularity(raw)
        if raw_error < _PARAMETERS.max_regular_error_spacings * spacing:
            return raw
        band_pass = _apply_band_pass(values, max(spacing / 18, 0.5), max(spacing / 2.8, 1))
        filtered = _refine_corners(band_pass.astype(np.float32), initial)
        max_error = _PARAMETERS.max_band_pass_error_ratio * raw_error
        return filtered if self._measure_irregularity(filtered) < max_error else raw

    def _measure_irregularity(self, points: np.ndarray) -> float:
        """Return the median distance in pixels of `points` from their smooth grid."""
        return float(np.median(np.linalg.norm(points - self._fit_smooth_grid(points), axis=1)))

    def _fit_smooth_grid(self, points: np.ndarray) -> np.ndarray:
        """Fit a homography, plus a cubic for large grids, and return the fitted points."""
        grid = self.points[:, :2] / self.spacing
        homography = cv2.findHomography(grid, points)[0]
        if homography is None:
            return np.zeros_like(points)
        smooth = cv2.perspectiveTransform(grid[None], homography)[0].astype(np.float64)
        if len(grid) >= _PARAMETERS.min_cubic_point_count:
            x, y = (grid - grid.mean(axis=0)).T
            cubic = np.stack([x**i * y**j for i in range(4) for j in range(4 - i)], axis=1)
            smooth += cubic @ np.linalg.lstsq(cubic, points - smooth)[0]
        return smooth

    def _replace_outliers(self, points: np.ndarray) -> np.ndarray:
        """Replace corners displaced by glare or creases with the smooth grid's prediction."""
        corrected = points.copy()
        for _ in range(5):
            smooth = self._fit_smooth_grid(corrected)
            residuals = np.linalg.norm(points - smooth, axis=1)
            is_outlier = residuals > max(
                4 * np.median(residuals),
                np.quantile(residuals, 0.8),
                _PARAMETERS.min_outlier_residual_px,
            )
            corrected = np.where(is_outlier[:, None], smooth, points)
        return corrected

    def _is_regular(self, points: np.ndarray) -> bool:
        """Check for stray or misordered points, which OpenCV's detectors do return."""
        residuals = np.linalg.norm(points - self._fit_smooth_grid(points), axis=1)
        return bool(
            residuals.max()
            < _PARAMETERS.max_grid_residual_spacings * _estimate_point_spacing(points)
        )

    def _undo_mirroring(self, points: np.ndarray) -> np.ndarray:
        mirrors = self.list_symmetric_orders(mirrored=True)
        return (
            points[mirrors[0]]
            if mirrors and np.linalg.det(self.estimate_axes(points)) < 0
            else points
        )

    def estimate_axes(self, points: np.ndarray) -> np.ndarray:
        """Return the target's x and y axes in the image, as rows, in pixels per mm."""
        plane_points = self.points[:, :2]
        return np.linalg.lstsq(
            plane_points - plane_points.mean(axis=0), points - points.mean(axis=0)
        )[0]


def normalize_range(view: np.ndarray) -> np.ndarray:
    """Rescale `view` to 0–255 and fill NaN; a constant view gives zeros."""
    values = view.astype(np.float32)
    finite = np.isfinite(values)
    if not finite.any():
        return np.zeros_like(values)
    low, high = np.quantile(values[finite][:: 1 + values.size // 100_000], [0.002, 0.998])
    if high <= low:
        return np.zeros_like(values)
    values = np.where(finite, (values - low) * (255 / (high - low)), 0).clip(0, 255)
    if not finite.all():
        weight = cv2.GaussianBlur(finite.astype(np.float32), (0, 0), 1.5)
        values = np.where(finite, values, cv2.GaussianBlur(values, (0, 0), 1.5) / (weight + 1e-6))
    return values.astype(np.float32)


def _iter_search_images(values: np.ndarray) -> Iterator[np.ndarray]:
    """Yield 8-bit preprocessed images, most likely to succeed first."""
    longest = max(values.shape)
    for side in _PARAMETERS.search_sides_px:
        scale = min(side / longest, side / 200)
        method = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
        resized_image = cv2.resize(values, None, fx=scale, fy=scale, interpolation=method)
        yield resized_image.clip(0, 255).astype(np.uint8)
        bands = _PARAMETERS.band_pass_sigmas_px if side == _PARAMETERS.search_sides_px[0] else ()
        yield from (_apply_band_pass(resized_image, *sigmas) for sigmas in bands[:1])
        yield _normalize_local_contrast(resized_image)
        yield from (_apply_band_pass(resized_image, *sigmas) for sigmas in bands[1:])
        yield _normalize_local_contrast(_compress_range(resized_image))


def _normalize_local_contrast(values: np.ndarray) -> np.ndarray:
    """Equalise local contrast: a target is often faint next to a hand or a lamp."""
    window = (max(values.shape) // 12 | 1,) * 2
    values = cv2.GaussianBlur(values, (0, 0), max(values.shape) / 500)
    detail = values - cv2.blur(values, window)
    local_contrast = cv2.blur(abs(detail), window)
    return (
        (128 + 70 * detail / (local_contrast + 0.3 * local_contrast.mean() + 1e-6))
        .clip(0, 255)
        .astype(np.uint8)
    )


def _apply_band_pass(values: np.ndarray, fine_sigma: float, coarse_sigma: float) -> np.ndarray:
    """Return the band-passed image over its local RMS, which removes uneven heating."""
    detail = cv2.GaussianBlur(values, (0, 0), fine_sigma)
    for _ in range(2):  # one pass leaves the curvature of a lamp's hot spot
        detail = cv2.subtract(detail, cv2.GaussianBlur(detail, (0, 0), coarse_sigma))
    rms = np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), coarse_sigma))
    normalized = detail / (rms + 0.1 * rms.mean() + 1e-6)
    return (128 + 70 * normalized).clip(0, 255).astype(np.uint8)


def _create_blob_detector(max_area: float) -> cv2.SimpleBlobDetector:
    parameters = cv2.SimpleBlobDetector.Params()
    parameters.minArea, parameters.maxArea = 12, max_area
    parameters.minThreshold, parameters.maxThreshold, parameters.thresholdStep = 15, 245, 15
    parameters.minDistBetweenBlobs, parameters.minConvexity = 5, 0.85
    return cv2.SimpleBlobDetector.create(parameters)


def _estimate_point_spacing(points: np.ndarray) -> float:
    """Return the median nearest-neighbour distance in pixels."""
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    return float(np.median(np.sort(distances, axis=1)[:, 1]))


def _compress_range(values: np.ndarray) -> np.ndarray:
    """Compress the range logarithmically, since foil squares vary widely in brightness."""
    return 40 * np.log1p(values.clip(0) / 6)


def _refine_corners(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move each corner to the centre of point symmetry of the surrounding edge magnitudes.

    Unlike `cornerSubPix`, this is unbiased under blur and under squares of unequal brightness.
    """
    radius = max(0.4 * _estimate_point_spacing(points), 2.0)

    def compute_gradients(image: np.ndarray) -> list[np.ndarray]:
        smooth = cv2.GaussianBlur(image, (0, 0), max(radius / 16, 0.6))
        return [smooth, *(cv2.Sobel(smooth, -1, x, 1 - x, scale=1 / 8) for x in (1, 0))]

    edges = np.sqrt(np.hypot(*compute_gradients(_compress_range(values))[1:]))
    layers = cv2.merge(compute_gradients(edges))
    disc = np.mgrid[-8:9, 0.5:9].reshape(2, -1).T
    offsets = disc[np.linalg.norm(disc, axis=1) <= 8] * (radius / 8)
    gradient_terms = np.broadcast_to(
        offsets, (len(points), *offsets.shape)
    )  # absorb an illumination gradient

    def sample_layers(positions: np.ndarray) -> np.ndarray:
        x, y = np.moveaxis(positions, 2, 0).astype(np.float32, order="C")
        return cv2.remap(layers, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    for _ in range(15):
        differences = sample_layers(points[:, None] + offsets) - sample_layers(
            points[:, None] - offsets
        )
        jacobian, residuals = (
            np.concatenate([differences[..., 1:], gradient_terms], axis=2),
            differences[..., :1],
        )
        weighted = jacobian / (
            abs(residuals) + np.median(abs(residuals), axis=1, keepdims=True) + 1e-6
        )
        step = np.linalg.solve(weighted.mT @ jacobian + 1e-9 * np.eye(4), weighted.mT @ residuals)
        points = points - step[:, :2, 0].clip(-radius / 3, radius / 3)
    return points
