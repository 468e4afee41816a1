"""A recording as a scaled frames × pixels matrix X, which is multiplied but never materialised."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from undersight.core.errors import InputError
from undersight.core.tiles import LANES, Pass, Plan, Tile, plan_weighted_sums, to_exact_float
from undersight.transforms.method_input import MethodInput
from undersight.transforms.moments import compute_central_moments

Scaling = Literal["centre", "standardise", "pixel-centre", "pixel-standardise", "none"]

_MIN_RELATIVE_VARIANCE = 1e-13  # of the mean square; anything less is rounding error
_FRAME_MEAN_SAMPLE_COUNT = 256


@dataclass(eq=False)
class ScaledMatrix:
    """Pixels outside the region, or not finite in some frame, are zero columns.

    Attributes
    ----------
    reference : the middle frame. float32 sums are taken relative to it, to keep their precision.
    offset : the image that is subtracted: the baseline, plus any offset that the scaling removes.
    valid : bool per pixel. It is final once the frames have been read.
    frame_scale, pixel_scale : the factor of each row and of each column.
    """

    source: MethodInput
    scaling: Scaling
    reference: np.ndarray
    offset: np.ndarray
    valid: np.ndarray
    frame_scale: np.ndarray
    pixel_scale: np.ndarray | None = None

    @property
    def centres_frames(self) -> bool:
        return self.scaling in ("centre", "standardise")

    def project_on_curves(self, curves: np.ndarray) -> Plan[np.ndarray]:
        """Compute ``curves.T @ X``: (frames, n) curves give (n, pixels) float32 scores."""
        weights = self._centre_curves(curves * self.frame_scale[:, None]).T
        scores = yield from plan_weighted_sums(self.source.frames, weights, self.offset)
        scores = scores.reshape(len(weights), -1)
        self.restrict_pixels(np.isfinite(scores[0]))
        if self.pixel_scale is not None:
            scores *= self.pixel_scale
        return self.centre_images(scores)

    def centre_images(self, images: np.ndarray) -> np.ndarray:
        """In place, zero the invalid pixels and, if frames are centred, subtract each mean."""
        invalid = np.flatnonzero(~self.valid)
        for image in images:
            image[invalid] = 0
            if self.centres_frames:
                image -= image.sum() / np.float32(len(image) - len(invalid))
                image[invalid] = 0
        return images

    def project_on_images(self, images: np.ndarray) -> Plan[np.ndarray]:
        """Compute ``X @ images.T``, for (n, pixels) images from `centre_images`."""
        if self.pixel_scale is not None:
            images = images * self.pixel_scale
        sums = np.zeros((LANES, len(self.source.frames), len(images)))
        invalid = None if self.valid.all() else ~self.valid

        def visit_tile(tile: Tile) -> None:
            values = tile.subtract_level(self.reference[tile.rows])
            if invalid is not None:
                np.copyto(values, 0, where=invalid[tile.pixels])
            sums[tile.lane, tile.frames] += values @ images[:, tile.pixels].T

        yield Pass(visit_tile)
        remainder = np.where(self.valid, (self.reference - self.offset).ravel(), 0)
        return self._scale_rows(sums.sum(axis=0) + images @ remainder.astype(np.float32))

    def compute_gram(self, dtype: type[np.floating]) -> Plan[tuple[np.ndarray, float]]:
        """Compute ``X @ X.T`` with products in ``dtype``, and an estimate of its rounding error.

        The products are taken of a residual R: each frame minus the reference frame and minus its
        approximate mean. X = expansion @ R, where R's last two rows are the images removed.
        """
        frame_count = len(self.source.frames)
        products = np.zeros((LANES, frame_count + 2, frame_count + 2), dtype)
        remainder = (self.reference - self.offset).ravel()
        means = self._estimate_frame_means().astype(dtype)

        def visit_tile(tile: Tile) -> None:
            residual = np.empty((frame_count + 2, tile.raw[0].size), dtype)
            values = residual[:frame_count].reshape(tile.raw.shape)
            if np.can_cast(tile.raw.dtype, dtype) and tile.raw.dtype != dtype:
                values[...] = tile.raw  # faster than casting inside the ufunc
                values -= self.reference[tile.rows]
            else:
                np.subtract(tile.raw, self.reference[tile.rows], out=values, casting="same_kind")
            residual[:frame_count] -= means[:, None]
            residual[-2], residual[-1] = remainder[tile.pixels], 1
            if self.pixel_scale is not None:
                residual *= self.pixel_scale[tile.pixels]
            valid = self.valid[tile.pixels]
            if not (valid.all() and np.isfinite(product := residual @ residual.T).all()):
                valid &= np.isfinite(residual).all(axis=0)
                residual[:, ~valid] = 0
                product = residual @ residual.T
            products[tile.lane] += product

        yield Pass(visit_tile, whole=True)
        self.restrict_pixels(self.valid)
        total = products.sum(axis=0, dtype=float)
        energies = np.diag(total)[:-1].copy()
        if self.centres_frames:
            total -= np.outer(total[-1], total[-1]) / total[-1, -1]

        def expand_rows(rows: np.ndarray) -> np.ndarray:
            return self._scale_rows(rows[:-2] + rows[-2] + means[:, None] * rows[-1])

        error = np.finfo(dtype).eps * (self.frame_scale**2 @ (energies[:-1] + energies[-1]))
        return expand_rows(expand_rows(total).T), float(error)

    def _estimate_frame_means(self) -> np.ndarray:
        """Each frame's mean difference from the reference, on a few pixels; zero if lazy."""
        frames = self.source.frames
        if not isinstance(frames, np.ndarray):
            return np.zeros(len(frames))
        pixels = np.flatnonzero(self.valid)
        pixels = pixels[:: len(pixels) // _FRAME_MEAN_SAMPLE_COUNT | 1]
        rows, columns = np.divmod(pixels, frames.shape[2])
        differences = frames[:, rows, columns] - self.reference[rows, columns]
        return np.where(np.isfinite(differences), differences, 0).sum(axis=1) / max(len(pixels), 1)

    def _centre_curves(self, curves: np.ndarray) -> np.ndarray:
        return curves - curves.mean(axis=0) if self.scaling.startswith("pixel") else curves

    def _scale_rows(self, curves: np.ndarray) -> np.ndarray:
        return self._centre_curves(curves) * self.frame_scale[:, None]

    def restrict_pixels(self, is_valid: np.ndarray) -> None:
        """Mark the other pixels as invalid. Raises InputError if none remains."""
        self.valid &= is_valid
        if not self.valid.any():
            raise InputError("frames: no pixel in the region has a value in every frame")


def build_scaled_matrix(source: MethodInput, scaling: Scaling) -> Plan[ScaledMatrix]:
    """Build the matrix of ``source``. Standardising needs a pass over the frames."""
    if scaling not in get_args(Scaling):
        raise InputError(
            f"scaling must be one of {', '.join(get_args(Scaling))}, but got {scaling!r}"
        )
    reference = to_exact_float(source.frames[len(source.frames) // 2])
    offset = np.zeros_like(reference) if source.baseline is None else source.baseline
    valid = np.isfinite(reference - offset)
    if source.roi_mask is not None:
        valid &= source.roi_mask
    if scaling.startswith("pixel"):
        offset = reference
    elif scaling != "none" and valid.any():
        offset = offset + (reference - offset)[valid].mean()
    weights = np.ones(len(source.frames)) if source.frame_weights is None else source.frame_weights
    matrix = ScaledMatrix(source, scaling, reference, offset, valid.ravel(), weights)
    if scaling.endswith("standardise"):
        _, variance = yield from compute_central_moments(source, 2)
        matrix.restrict_pixels(np.isfinite(variance))
        if scaling == "standardise":
            matrix.frame_scale = _invert_deviation((yield from _compute_frame_variances(matrix)))
        else:
            matrix.pixel_scale = _invert_deviation(variance).astype(np.float32)
    return matrix


def _compute_frame_variances(matrix: ScaledMatrix) -> Plan[np.ndarray]:
    sums = np.zeros((LANES, 2, len(matrix.source.frames)))
    offset = matrix.offset.astype(np.float64)

    def visit_tile(tile: Tile) -> None:
        values = (tile.raw - offset[tile.rows]).reshape(len(tile.raw), -1)
        np.copyto(values, 0, where=~matrix.valid[tile.pixels])
        sums[tile.lane, :, tile.frames] += values.sum(axis=1), np.vecdot(values, values)

    yield Pass(visit_tile)
    mean, mean_square = sums.sum(axis=0) / matrix.valid.sum()
    variance = mean_square - mean**2
    return np.where(variance > _MIN_RELATIVE_VARIANCE * mean_square, variance, 0)


def _invert_deviation(variance: np.ndarray) -> np.ndarray:
    return np.where(variance > 0, variance**-0.5, 0)
