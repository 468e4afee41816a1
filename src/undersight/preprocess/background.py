"""Model each frame's non-uniform heating as one Gaussian, and subtract it."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from undersight.core import progress
from undersight.core.frames import Frames, LazyFrames, get_block_length
from undersight.core.parallel import count_cores, limit_blas_threads, map_in_threads
from undersight.core.recording import to_frames
from undersight.preprocess.gaussian_fit import GaussianFitter

BATCH_FRAME_COUNT = 48  # frames fitted together; the working set fits in the CPU cache


@dataclass(frozen=True)
class BackgroundParameters:
    """Binning and saturation thresholds of the background fit."""

    cells_per_side: int = 32  # the model is smooth, so cell means suffice for the fit
    saturation_sample_size: int = 4096  # pixels per frame
    pixels_per_stuck_pixel: int = 500  # stuck pixels may lie above the saturation level
    # A level is saturated if its count exceeds ratio × the next lower level's count + excess.
    saturation_count_ratio: int = 2
    saturation_count_excess: int = 6
    min_flat_saturated_fraction: float = 0.5
    min_precision: float = 1e-5  # least eigenvalue of Σ⁻¹ of a peak, in coordinates from -1 to 1


PARAMETERS = BackgroundParameters()


@dataclass(frozen=True, eq=False)
class Background:
    """One surface per frame: ``scale * exp(coefficients @ (1, y, x, y², yx, x²))``.

    y and x run from -1 to 1 between the frame's edges. ``centre``, ``covariance`` and
    ``amplitude`` describe the surface as a Gaussian, and are NaN where it has no peak.
    """

    frames: Frames = field(repr=False)
    scale: np.ndarray  # (frames,); NaN for a frame with no finite pixel
    coefficients: np.ndarray  # (frames, 6)

    def surface(self, k: int) -> np.ndarray:
        """Return the float64 (rows, columns) background of frame ``k``, in the frames' unit."""
        y, x = (_normalise_indices(np.arange(length), length) for length in self.frames.shape[1:])
        c_1, c_y, c_x, c_yy, c_yx, c_xx = self.coefficients[k]
        exponent = np.outer(c_yx * y, x)
        exponent += (c_1 + c_y * y + c_yy * y * y)[:, None]
        exponent += c_x * x + c_xx * x * x
        return self.scale[k] * np.exp(exponent, out=exponent)

    @property
    def residual(self) -> LazyFrames:
        """Each frame minus its background, as float32, computed on access."""
        return self._build_residual_frames(rescale=False)

    @property
    def compensated(self) -> LazyFrames:
        """Each residual, rescaled linearly to its frame's range, as in Garrido et al. (2021)."""
        return self._build_residual_frames(rescale=True)

    @property
    def covariance(self) -> np.ndarray:
        """(frames, 2, 2) in pixels², rows first."""
        half_size = np.array(self.frames.shape[1:]) / 2
        return _compute_covariance(self.coefficients) * np.outer(half_size, half_size)

    @property
    def centre(self) -> np.ndarray:
        """(frames, 2) row and column of the peak, which may lie outside the frame."""
        return (self._peak_position + 1) * np.array(self.frames.shape[1:]) / 2 - 0.5

    @property
    def amplitude(self) -> np.ndarray:
        """(frames,) value at the peak."""
        linear_term = (self.coefficients[:, 1:3] * self._peak_position).sum(axis=1)
        with np.errstate(over="ignore"):
            return self.scale * np.exp(self.coefficients[:, 0] + linear_term / 2)

    @property
    def _peak_position(self) -> np.ndarray:
        covariance = _compute_covariance(self.coefficients)
        return np.einsum("kij,kj->ki", covariance, self.coefficients[:, 1:3])

    def _build_residual_frames(self, rescale: bool) -> LazyFrames:
        frame_count, rows, columns = self.frames.shape
        read_block = partial(self._read_residuals, rescale=rescale)
        return LazyFrames((frame_count, rows, columns), np.float32, read_block)

    def _read_residuals(self, start: int, stop: int, rescale: bool) -> np.ndarray:
        block = self.frames[start:stop]
        output = np.empty(block.shape, np.float32)

        def subtract_surface(index: int) -> None:
            frame = np.where(np.isfinite(block[index]), block[index], np.float64("nan"))
            residual = frame - self.surface(start + index)
            output[index] = _rescale_residual(residual, frame) if rescale else residual

        map_in_threads(subtract_surface, range(len(block)))
        return output


def fit_background(frames: Any, *, robust: bool = True) -> Background:
    """Fit A·exp(-½ (x-μ)ᵀ Σ⁻¹ (x-μ)) to each frame by least squares.

    This is the model of Erazo-Aux et al. (2020) as Garrido et al. (2021) use it, with no offset.
    Under uniform or two-lamp heating, Σ⁻¹ may be singular or indefinite. Saturated and non-finite
    pixels are excluded.

    Parameters
    ----------
    frames : (frames, rows, columns), or one image.
    robust : also exclude outlying regions, so that the fit does not absorb a defect. False gives
        the published fit.

    Returns
    -------
    The fitted surfaces, with the residual frames computed on access.

    Raises
    ------
    InputError
        If ``frames`` is not a real array of two or three dimensions.

    >>> y, x = np.mgrid[:60, :80]
    >>> lamp = 30 * np.exp(-((y - 20) ** 2 + (x - 50) ** 2) / (2 * 40**2))
    >>> background = fit_background(lamp + 2 * (np.hypot(y - 30, x - 40) < 15))
    >>> background.centre.round(1), background.residual[0, 30, 40].round(1)
    (array([[20., 50.]]), np.float32(2.0))
    """
    frames = to_frames(frames)
    grid = _CellGrid(*frames.shape[1:])
    if isinstance(frames, np.ndarray):
        block_length = (
            BATCH_FRAME_COUNT * 2 * count_cores()
        )  # two batches per core balance the load
    else:
        block_length = get_block_length(frames)
    fits = []
    with (
        progress.track_step("Fitting the background", len(frames)) as advance,
        limit_blas_threads(),
    ):
        for start in range(0, len(frames), block_length):
            block = frames[start : start + block_length]
            batch_count = min(len(block), max(count_cores(), len(block) // BATCH_FRAME_COUNT))
            fits += map_in_threads(
                partial(_fit_batch, grid, robust), np.array_split(block, batch_count)
            )
            advance(len(block))
    return Background(frames, *(np.concatenate(parts) for parts in zip(*fits, strict=True)))


class _CellGrid:
    """Bins frames of one size into cells. The last row and column of cells may be narrower."""

    def __init__(self, height: int, width: int) -> None:
        lengths = np.array([height, width])
        self.cell_shape = -(-lengths // PARAMETERS.cells_per_side)
        self.starts = [
            np.arange(0, n, size) for n, size in zip(lengths, self.cell_shape, strict=True)
        ]
        sizes = [np.diff(starts, append=n) for starts, n in zip(self.starts, lengths, strict=True)]
        self.areas = np.outer(*sizes).ravel()
        centres = (
            _normalise_indices(starts + (size - 1) / 2, length)
            for starts, size, length in zip(self.starts, sizes, lengths, strict=True)
        )
        self.fitter = GaussianFitter(*centres)
        self.cell_variance = (self.cell_shape**2 - 1) / 12 * (2 / lengths) ** 2
        # A stride coprime to the width samples every column.
        stride = max(1, height * width // PARAMETERS.saturation_sample_size)
        while np.gcd(stride, width) > 1:
            stride += 1
        self.sample_indices = np.unravel_index(
            np.arange(0, height * width, stride), (height, width)
        )

    def sum_cells(self, frame: np.ndarray) -> np.ndarray:
        values = np.asarray(frame, np.result_type(frame.dtype, np.float32))
        cell_height = self.cell_shape[0]
        full_height = len(frame) // cell_height * cell_height
        full_bands = values[:full_height].reshape(-1, cell_height, frame.shape[1])
        bands = np.ones(cell_height, values.dtype) @ full_bands
        if full_height < len(frame):
            bands = np.vstack([bands, values[full_height:].sum(axis=0)])
        return np.add.reduceat(bands.astype(float), self.starts[1], axis=1).ravel()

    def correct_binning(self, coefficients: np.ndarray) -> np.ndarray:
        """Deconvolve each Gaussian by the variance that averaging over cells added."""
        precision, slope = _compute_precision(coefficients), coefficients[:, 1:3]
        correction = np.eye(2) - precision * self.cell_variance
        precision = np.linalg.solve(correction, precision)
        new_slope = np.linalg.solve(correction, slope[..., None])[..., 0]
        log_gain = (
            -((slope * new_slope) @ self.cell_variance + np.log(np.linalg.det(correction))) / 2
        )
        curvature = precision.reshape(-1, 4)[:, [0, 1, 3]] * [-0.5, -1, -0.5]
        return np.column_stack([coefficients[:, 0] + log_gain, new_slope, curvature])


def _fit_batch(grid: _CellGrid, robust: bool, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale and the coefficients of each frame."""
    sums, counts = np.empty((2, len(frames), len(grid.areas)))
    saturation_levels, saturated_fractions = np.empty((2, len(frames)))
    with np.errstate(invalid="ignore", over="ignore"):
        for index, frame in enumerate(frames):
            sums[index], counts[index] = grid.sum_cells(frame), grid.areas
            saturation_levels[index], saturated_fractions[index] = _find_saturation(
                frame[grid.sample_indices]
            )
            if saturated_fractions[index] or not np.isfinite(sums[index]).all():
                is_valid = np.isfinite(frame) & (frame < saturation_levels[index])
                sums[index] = grid.sum_cells(np.where(is_valid, frame, np.float64(0)))
                counts[index] = grid.sum_cells(is_valid)
    means = sums / np.maximum(counts, 1)
    # The mean of a partly valid cell is biased away from the cell's centre, so it is downweighted.
    weights = counts * (counts / grid.areas) ** 4
    weights /= weights.max(axis=1, keepdims=True) + 1e-100
    peak = np.abs(means).max(axis=1)
    values = means / np.where(peak > 0, peak, 1)[:, None]
    sign = np.sign(np.einsum("ij,ij,ij->i", weights, values, np.abs(values)))
    values *= sign[:, None]
    coefficients = grid.fitter.fit_all_points(values, weights)
    if robust:
        coefficients = grid.fitter.refit_inliers(coefficients, values, weights)
    scale = np.where(counts.any(axis=1), sign * peak, np.nan)
    coefficients = grid.correct_binning(coefficients)
    # A mostly saturated frame whose other pixels do not form a peak has a constant background.
    has_no_peak = np.isnan(_compute_covariance(coefficients * sign[:, None])[:, 0, 0])
    is_flat = (saturated_fractions > PARAMETERS.min_flat_saturated_fraction) & has_no_peak
    scale[is_flat], coefficients[is_flat] = saturation_levels[is_flat], 0
    return scale, coefficients


def _find_saturation(sample: np.ndarray) -> tuple[float, float]:
    """Return the saturation level and the fraction of the sample at it, or (inf, 0)."""
    ordered = np.sort(sample[np.isfinite(sample)])
    if not ordered.size:
        return np.inf, 0
    level = ordered[-1 - len(ordered) // PARAMETERS.pixels_per_stuck_pixel]
    start, stop = ordered.searchsorted(level), ordered.searchsorted(level, "right")
    lower_count = start - ordered.searchsorted(ordered[start - 1]) if start else 0
    if (
        stop - start
        > PARAMETERS.saturation_count_ratio * lower_count + PARAMETERS.saturation_count_excess
    ):
        return float(level), float(stop - start) / len(ordered)
    return np.inf, 0


def _normalise_indices(indices: np.ndarray, length: int) -> np.ndarray:
    return (2 * indices + 1) / length - 1


def _compute_precision(coefficients: np.ndarray) -> np.ndarray:
    return (coefficients[:, [3, 4, 4, 5]] * [-2, -1, -1, -2]).reshape(-1, 2, 2)


def _compute_covariance(coefficients: np.ndarray) -> np.ndarray:
    """Return the covariance in normalised coordinates; NaN unless it is positive definite."""
    precision = _compute_precision(coefficients)
    has_peak = np.linalg.eigvalsh(precision)[:, 0] > PARAMETERS.min_precision
    covariance = np.full(precision.shape, np.nan)
    covariance[has_peak] = np.linalg.inv(precision[has_peak])
    return covariance


def _rescale_residual(residual: np.ndarray, frame: np.ndarray) -> np.ndarray:
    frame_min, frame_max = np.fmin.reduce(frame, None), np.fmax.reduce(frame, None)
    residual_min, residual_max = np.fmin.reduce(residual, None), np.fmax.reduce(residual, None)
    if not residual_max > residual_min:
        return residual - residual_min + frame_min
    gain = (frame_max - frame_min) / (residual_max - residual_min)
    return (residual - residual_min) * gain + frame_min
