"""Register a shifted, rotated or slightly scaled view to the reference view of a device.

A pose is the 2×3 matrix from a reference pixel's (column, row, 1) to the same point in a recording.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from undersight.core.parallel import map_in_threads
from undersight.core.statistics import estimate_robust_sigma

_WARP_FLAGS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


@dataclass(frozen=True)
class ViewAlignmentParameters:
    """Search ranges and thresholds of the registration."""

    max_shift_fraction: float = 0.25  # of each side
    single_spot_shift_fraction: float = 0.05
    start_angles_deg: tuple[int, ...] = (0, -5, 5, -10, 10)
    min_similarity: float = 0.4  # below it, the identity replaces the estimated pose
    min_coverage: float = 0.5  # of a warped pixel, by finite pixels
    min_overlap_fraction: float = 0.05
    reference_image_count: int = 45
    gradient_point_count: int = 2500
    max_iteration_count: int = 20
    convergence_px: float = 0.02
    area_scale_range: tuple[float, float] = (0.6, 1.6)
    max_coarse_pixel_count: int = 4000
    spot_level: float = 0.6  # of the pattern's maximum
    max_spot_extent: float = 0.3  # of the shorter side
    min_state_shift_px: float = 3.0
    min_state_shift_sigmas: float = 4.0


_PARAMS = ViewAlignmentParameters()


def warp_layers(layers: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Resample (layers, rows, columns) at ``pose``. NaN outside, and where layer 0 is NaN."""
    size = layers.shape[1:][::-1]
    is_finite = np.isfinite(layers[0])
    coverage = cv2.warpAffine(is_finite.astype(np.float32), pose, size, flags=_WARP_FLAGS)
    coverage[coverage < _PARAMS.min_coverage] = np.nan
    layers = layers if is_finite.all() else np.where(is_finite, layers, 0)
    warped = [cv2.warpAffine(layer, pose, size, flags=_WARP_FLAGS) for layer in layers]
    return np.stack(warped) / coverage


def blur_finite_pixels(image: np.ndarray, sigma: float) -> np.ndarray:
    """Return a Gaussian blur that ignores and preserves NaN pixels."""
    is_finite = np.isfinite(image)
    if is_finite.all():
        return cv2.GaussianBlur(image, (0, 0), sigma)
    weights = cv2.GaussianBlur(is_finite.astype(np.float32), (0, 0), sigma)
    sums = cv2.GaussianBlur(np.where(is_finite, image, 0), (0, 0), sigma)
    return np.where(is_finite, sums / np.maximum(weights, 1e-6), np.nan)


def estimate_pixel_noise(image: np.ndarray) -> float:
    """Return the standard deviation of white noise in ``image``; 0 if most of it is flat."""
    differences = np.diff(image[1::3] - image[:-1:3], axis=1)  # four pixels each, so 2 sigma
    return estimate_robust_sigma(differences[np.isfinite(differences)], centre=0) / 2


def compute_pattern(image: np.ndarray) -> np.ndarray:
    """Band-pass ``image`` and normalise its local contrast, to suppress temperature levels."""
    scale = max(2.0, np.sqrt(image.size) / 35)
    image = image - np.nanmean(image)
    detail = blur_finite_pixels(image, 0.25 * scale) - blur_finite_pixels(image, scale)
    energy = cv2.blur(np.nan_to_num(detail) ** 2, (int(2 * scale) * 2 + 1,) * 2)
    energy = np.maximum(cv2.blur(energy, (int(scale) * 2 + 1,) * 2), 0)
    noise_energy = estimate_pixel_noise(image) ** 2
    floor = max(0.04 * np.quantile(energy[::2, ::2], 0.9), 4e-4 * energy.max(), noise_energy)
    return detail / np.sqrt(energy + np.float32(floor + 1e-20))


def _is_shift_state_dependent(shifts: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether the (examples, 2) shifts vary far more between states than within them."""
    groups = [shifts[labels == label] for label in np.unique(labels)]
    medians = np.array([np.median(group, axis=0) for group in groups])
    sigma = np.median([group.std(axis=0).max() for group in groups])
    threshold = max(_PARAMS.min_state_shift_px, _PARAMS.min_state_shift_sigmas * sigma)
    return bool(np.ptp(medians, axis=0).max() > threshold)


@dataclass(eq=False)
class ReferenceView:
    """A device's mean `compute_pattern`, and the search range as a fraction of each side."""

    pattern: np.ndarray
    max_shift_fraction: float = _PARAMS.max_shift_fraction

    @classmethod
    def fit(cls, images: Sequence[np.ndarray], labels: np.ndarray) -> "ReferenceView":
        """Return the median view of ``images``, whose state indices are ``labels``."""
        groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        per_state = max(3, _PARAMS.reference_image_count // len(groups))
        sample = np.concatenate([group[:: -(-len(group) // per_state)] for group in groups])
        patterns = np.array([compute_pattern(images[index]) for index in sample])
        flat = np.nan_to_num(patterns.reshape(len(patterns), -1))
        initial = cls(np.nan_to_num(patterns[int((flat @ flat.sum(axis=0)).argmax())]))
        view, poses = initial._average_patterns(patterns)[0]._average_patterns(patterns)
        # If each state is one spot at its own position, registration would remove the signal.
        if view._is_single_spot() and _is_shift_state_dependent(poses[:, :, 2], labels[sample]):
            initial = cls(np.nan_to_num(patterns).mean(axis=0), _PARAMS.single_spot_shift_fraction)
            view = initial._average_patterns(patterns)[0]
        return view

    @property
    def is_distinctive(self) -> bool:
        """Whether the pattern identifies the device; not so if it is one spot that moves."""
        return self.max_shift_fraction == _PARAMS.max_shift_fraction

    def _average_patterns(self, patterns: np.ndarray) -> tuple["ReferenceView", np.ndarray]:
        """Return the mean of the registered ``patterns`` in their median pose, and the poses."""
        poses = np.array([pose for pose, _ in map_in_threads(self.register_pattern, patterns)])
        from_median = np.vstack([cv2.invertAffineTransform(np.median(poses, axis=0)), (0, 0, 1)])
        warped = [
            warp_layers(pattern[None], pose @ from_median)[0]
            for pattern, pose in zip(patterns, poses, strict=True)
        ]
        return ReferenceView(np.nan_to_num(warped).mean(axis=0), self.max_shift_fraction), poses

    def _is_single_spot(self) -> bool:
        points = np.argwhere(self.pattern > _PARAMS.spot_level * self.pattern.max())
        max_extent = _PARAMS.max_spot_extent * min(self.pattern.shape)
        return bool(len(points) and np.ptp(points, axis=0).max() < max_extent)

    def register_pattern(self, pattern: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the pose of an image's `compute_pattern`, and its similarity, from 0 to 1."""
        pose = self._refine_pose(pattern, self._search_pose(np.nan_to_num(pattern)))
        similarity = max(0.0, self._compute_similarity(warp_layers(pattern[None], pose)[0]))
        return (pose if similarity > _PARAMS.min_similarity else np.eye(2, 3)), similarity

    def _compute_similarity(self, observed: np.ndarray) -> float:
        """Return the higher of two correlations, each weighted by one pattern's local energy.

        A fault adds hot components or removes some. Only another device does both.
        """
        is_finite = np.isfinite(observed)
        if is_finite.mean() < _PARAMS.min_overlap_fraction:
            return 0.0
        observed = np.where(is_finite, observed, 0)
        reference = np.where(is_finite, self.pattern, 0)
        kernel_size = (max(5, int(np.sqrt(observed.size) / 10)) | 1,) * 2
        correlations = []
        for pattern in (reference, observed):
            weights = cv2.blur(pattern**2, kernel_size)
            norms = np.vdot(weights * observed, observed) * np.vdot(weights * reference, reference)
            correlations.append(np.vdot(weights * observed, reference) / np.sqrt(max(norms, 1e-20)))
        return float(max(correlations))

    @cached_property
    def _centre(self) -> np.ndarray:
        return (np.array(self.pattern.shape[::-1]) - 1) / 2

    @cached_property
    def _templates(self) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """Each start angle with its rotation matrix and the rotated, downscaled pattern."""
        templates = []
        for angle in _PARAMS.start_angles_deg:
            rotation = cv2.getRotationMatrix2D(self._centre.tolist(), angle, 1)
            rotated = cv2.warpAffine(self.pattern, rotation, self.pattern.shape[::-1])
            templates.append((angle, rotation, _downscale_pattern(rotated)))
        return templates

    def _search_pose(self, pattern: np.ndarray) -> np.ndarray:
        """Return the best integer shift over the start angles, with a prior for small motions."""
        coarse = _downscale_pattern(pattern)
        max_dy, max_dx = (max(1, int(self.max_shift_fraction * side)) for side in coarse.shape)
        padded = cv2.copyMakeBorder(coarse, max_dy, max_dy, max_dx, max_dx, cv2.BORDER_CONSTANT)
        rows, columns = np.ogrid[-max_dy : max_dy + 1, -max_dx : max_dx + 1]
        prior = 1 - 0.1 * np.hypot(rows / max_dy, columns / max_dx)
        scale_factor = round(len(pattern) / len(coarse))
        best_score, pose = 0.0, np.eye(2, 3)
        for angle, rotation, template in self._templates:
            scores = cv2.matchTemplate(padded, template, cv2.TM_CCORR) * prior
            _, score, _, position = cv2.minMaxLoc(scores * (1 - 0.003 * abs(angle)))
            if score > best_score:
                best_score, pose = score, rotation.copy()
                pose[:, 2] += np.subtract(position, (max_dx, max_dy)) * scale_factor
        return pose

    @cached_property
    def _jacobian(self) -> tuple[np.ndarray, np.ndarray]:
        """The steepest pixels' indices, and their derivatives by scale, rotation and shift."""
        dy, dx = (gradient.ravel() for gradient in np.gradient(self.pattern))
        points = np.argsort(dy**2 + dx**2)[-min(_PARAMS.gradient_point_count, dy.size // 2) :]
        y, x = np.unravel_index(points, self.pattern.shape) - self._centre[::-1, None]
        x, y, dy, dx = x / self._centre[0], y / self._centre[0], dy[points], dx[points]
        return points, np.column_stack([x * dx + y * dy, x * dy - y * dx, dx, dy])

    def _refine_pose(self, pattern: np.ndarray, initial_pose: np.ndarray) -> np.ndarray:
        """Apply inverse compositional alignment (Baker and Matthews) with Cauchy weights."""
        points, jacobian = self._jacobian
        reference, size = self.pattern.ravel()[points], self.pattern.shape[::-1]
        # A circular component does not constrain the rotation, so the step is damped.
        damping = (2e-3 * np.square(jacobian[:, 2:]).sum() + 1e-12) * np.eye(4)
        pose = initial_pose
        for _ in range(_PARAMS.max_iteration_count):
            warped = cv2.warpAffine(pattern, pose, size, flags=_WARP_FLAGS, borderValue=np.nan)
            observed = warped.ravel()[points]
            is_finite = np.isfinite(observed)
            observed[~is_finite] = 0
            correlation = observed @ reference
            if correlation <= 0:
                return initial_pose
            gain = np.where(is_finite, reference, 0) @ reference / correlation
            residuals = observed * gain - reference
            residual_scale = 3 * np.abs(residuals[is_finite]).mean() + 1e-9
            weights = np.where(is_finite, 1 / (1 + (residuals / residual_scale) ** 2), 0)
            weighted = jacobian.T * weights
            step = np.linalg.solve(weighted @ jacobian + damping, weighted @ residuals)
            scale, rotation = step[:2] / self._centre[0]
            linear = np.array([[1 + scale, -rotation], [rotation, 1 + scale]])
            update = np.column_stack([linear, self._centre + step[2:] - linear @ self._centre])
            pose = pose @ np.vstack([cv2.invertAffineTransform(update), (0, 0, 1)])
            if np.abs(step).max() < _PARAMS.convergence_px:
                break
        min_scale, max_scale = _PARAMS.area_scale_range
        return pose if min_scale < np.linalg.det(pose[:, :2]) < max_scale else initial_pose


def _downscale_pattern(pattern: np.ndarray) -> np.ndarray:
    return cv2.pyrDown(pattern) if pattern.size > _PARAMS.max_coarse_pixel_count else pattern
