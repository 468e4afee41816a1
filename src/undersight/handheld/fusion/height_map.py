"""The heights of a flat board's components, from their parallax in the colour frames.

One photo gives no heights. Yet at a view angle of 25°, the top of a 10 mm component is displaced
by 5 mm from its footprint, so half of its reading would come from the board.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.geometry import Pose
from undersight.geometry.views import get_camera_position, normalize_vectors
from undersight.handheld.device.model import Device
from undersight.handheld.fusion.projection import Projector, remap_image
from undersight.io.images import downscale_image

_HEIGHT_COUNT, _PATCH_SIDE = 33, 12
_HEIGHT_PENALTY = np.linspace(0, 0.15, _HEIGHT_COUNT)  # of two heights that fit, prefer the lower


@dataclass(frozen=True)
class HeightParameters:
    """Thresholds of the plane sweep. Fractions are of the board's longer side."""

    max_height_fraction: float = 0.25
    min_width_fraction: float = 0.02  # a smaller component's patch is mostly board
    batch_size: int = 4  # components per frame
    min_view_tangent: float = 0.1  # in a frontal view, height has no parallax and no effect
    min_similarity: float = 0.6
    noise_sigma: float = 3.0  # grey levels
    hue_exponent: int = 8


_PARAMETERS = HeightParameters()


class HeightEstimator:
    """A plane sweep per component, which correlates its patch in the photo with the frame."""

    def __init__(self, device: Device) -> None:
        assert device.photo is not None and device.size_mm is not None
        size, count = np.array(device.size_mm), len(device.component_names)
        self.levels = np.linspace(0, _PARAMETERS.max_height_fraction * size.max(), _HEIGHT_COUNT)
        self.heights = np.zeros(count)
        self._scores, self._weights = np.zeros((count, _HEIGHT_COUNT)), np.zeros(count)
        corners = device.vertices[device.faces][..., :2]
        grid = np.mgrid[0.1 : 0.9 : _PATCH_SIDE * 1j, 0.1 : 0.9 : _PATCH_SIDE * 1j].reshape(2, -1).T
        sample_points = np.zeros((count, len(grid), 2), np.float32)
        for index in range(count):
            component_corners = corners[device.face_components == index].reshape(-1, 2)
            sample_points[index] = component_corners.min(axis=0) + grid * np.ptp(
                component_corners, axis=0
            )
        photo = cv2.GaussianBlur(downscale_image(device.photo, 200), (0, 0), 0.8)
        pixels = (sample_points * photo.shape[1::-1] / size - 0.5).astype(np.float32)
        self._patterns, self._hues = _describe_patches(remap_image(photo, pixels, smooth=True))
        self._sample_points, self._next_index = sample_points, 0

        self._large_components = np.flatnonzero(
            np.ptp(sample_points, axis=1).min(axis=1) > _PARAMETERS.min_width_fraction * size.max()
        )

    def update_heights(
        self, rgb: NDArray, projector: Projector, pose: Pose, suspects: NDArray
    ) -> NDArray:
        """Update the next batch of components; return those of `suspects` that are really occluded.

        The tracker reports a tall component as occluded, since it hides the board that the photo
        shows.
        """
        batch = self._next_index + np.arange(
            min(_PARAMETERS.batch_size, len(self._large_components))
        )
        self._next_index += len(batch)
        checked = np.intersect1d(suspects, self._large_components)[: 2 * _PARAMETERS.batch_size]
        camera_position, visible = get_camera_position(pose), []
        for index in np.union1d(
            self._large_components[batch % max(len(self._large_components), 1)], checked
        ):
            similarity = self._sweep_heights(index, rgb, projector, pose)
            if similarity.max() < _PARAMETERS.min_similarity:
                continue
            visible.append(index)
            slant = np.hypot(
                *(camera_position[:2] - self._sample_points[index].mean(axis=0))
            ) / abs(camera_position[2])
            if slant > _PARAMETERS.min_view_tangent:
                self._scores[index] += slant * similarity
                self._weights[index] += slant
                mean = self._scores[index] / self._weights[index]
                self.heights[index] = self.levels[np.argmax(mean - _HEIGHT_PENALTY)]
        return np.setdiff1d(suspects, visible)

    def _sweep_heights(self, index: int, rgb: NDArray, projector: Projector, pose: Pose) -> NDArray:
        """Return a component's similarity to its photo at each height, at most 1."""
        points = np.empty((_HEIGHT_COUNT, _PATCH_SIDE**2, 3), np.float32)
        points[..., :2], points[..., 2] = self._sample_points[index], -self.levels[:, None]
        pixels = projector.project(points, pose)[0]
        inside = ((pixels >= 0) & (pixels < rgb.shape[1::-1])).all(axis=(1, 2))
        pattern, hue = _describe_patches(remap_image(rgb, pixels, smooth=True))
        hue_weight = (hue @ self._hues[index]) ** _PARAMETERS.hue_exponent
        return np.where(inside, (pattern @ self._patterns[index]) * hue_weight, 0)


def _describe_patches(patches: NDArray) -> tuple[NDArray, NDArray]:
    """Return unit descriptors of the pattern and the hue of `patches` (n, samples, 3).

    The dot product of two patterns is their correlation, except that two uniform patches match.
    """
    count, samples = patches.shape[:2]
    values = patches.astype(np.float32)
    means = np.full(samples, 1 / samples, np.float32) @ values
    pattern = (values - means[:, None]).reshape(count, -1)
    noise_floor = np.full(count, _PARAMETERS.noise_sigma * np.sqrt(pattern.shape[1]), np.float32)
    return normalize_vectors(np.column_stack([pattern, noise_floor])), normalize_vectors(means + 20)
