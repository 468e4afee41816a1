"""Detection of a hand or tool in front of the device, as the thermal camera sees it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.geometry import Pose, transform_points
from undersight.geometry.calibration import Rig
from undersight.handheld.fusion.projection import Projector, downscale_camera, remap_image
from undersight.handheld.fusion.surface import DeviceSurface

MIN_OCCLUDER_CLEARANCE = 0.08  # relative depth; a smaller protrusion is not an occluder
_CELL_COUNT = 3000
_NO_OCCLUDER_MM = 60_000.0
_RAY_FRACTIONS = np.linspace(1, 0.6, 6)  # candidate depths of an occluder that only colour shows
_KERNEL = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class OcclusionParameters:
    """Thresholds of the background model. Colours are in 8-bit levels."""

    min_colour_distance: float = 30.0
    gain_range: tuple[float, float] = (0.5, 1.7)  # of a shadow or a highlight
    glare_level: int = 235
    learning_rate: float = 0.15


_PARAMETERS = OcclusionParameters()


class OcclusionDetector:
    """A per-cell colour background model of the device; depth is used where available."""

    def __init__(self, surface: DeviceSurface, rig: Rig) -> None:
        self.surface, self.rig = surface, rig
        self._colour = Projector(downscale_camera(rig.colour, 160))
        self._thermal = Projector(downscale_camera(rig.thermal, 40))
        shape = surface.get_atlas(_CELL_COUNT).labels.shape
        self._colours = np.zeros((*shape, 3), np.float32)
        self._votes = np.zeros(shape, np.int32)  # a Boyer-Moore majority vote per cell

    def detect_occluders(
        self, rgb: NDArray, depth: NDArray | None, pose: Pose, occluded_components: NDArray
    ) -> NDArray[np.float16] | None:
        """Return the occluders' depth in a coarse thermal view, or None if there are none.

        `occluded_components` holds the indices of the components that the tracker reports as
        covered.
        """
        camera = self._colour.camera
        rendered_depth = self.surface.render_labels(camera, pose)[0]
        small = cv2.resize(rgb, camera.shape[::-1], interpolation=cv2.INTER_AREA)
        nearest: NDArray = np.full(self._thermal.camera.shape, _NO_OCCLUDER_MM, np.float32)
        changed_points = self._find_colour_changes(small, rendered_depth, pose, occluded_components)
        if len(changed_points):
            rays = transform_points(pose, changed_points)
            self._splat_points(nearest, rays * _RAY_FRACTIONS[:, None, None], has_depth=False)
            pitch = self.surface.get_atlas(_CELL_COUNT).pitch * self._thermal.camera.focal[0]
            nearest = cv2.erode(nearest, _KERNEL, iterations=int(pitch / rays[:, 2].mean()))
        if depth is not None and len(outliers := self._find_depth_outliers(depth, rendered_depth)):
            self._splat_points(nearest, outliers[:, None], has_depth=True)
        if nearest.min() >= _NO_OCCLUDER_MM:
            return None
        return cv2.erode(nearest, _KERNEL).astype(np.float16)

    def _find_colour_changes(
        self, rgb: NDArray, rendered_depth: NDArray, pose: Pose, occluded_components: NDArray
    ) -> NDArray:
        """Return the surface points whose colour changed, and update the model elsewhere."""
        atlas, background = self.surface.get_atlas(_CELL_COUNT), self._colours
        is_interior = cv2.erode((rendered_depth > 0).view(np.uint8), _KERNEL) > 0
        interior_depth = np.where(is_interior, rendered_depth, 0)
        pixels, is_visible = atlas.project_cells(self._colour, pose, interior_depth)
        observed = remap_image(rgb, pixels, smooth=True).astype(np.float32)
        is_visible &= observed @ np.ones(3, np.float32) < 3 * _PARAMETERS.glare_level
        is_modelled = is_visible & (self._votes > 0)
        gain = np.vecdot(observed, background) / (np.vecdot(background, background) + 1)
        exposure = np.median(gain[is_modelled]).clip(0.25, 4) if is_modelled.any() else 1.0
        gain = gain.clip(*np.multiply(_PARAMETERS.gain_range, exposure)).astype(np.float32)
        residuals = observed - background * gain[..., None]
        is_different = np.vecdot(residuals, residuals) > _PARAMETERS.min_colour_distance**2
        changes = cv2.morphologyEx((is_modelled & is_different).view("u1"), cv2.MORPH_OPEN, _KERNEL)
        is_changed, is_near_change = changes > 0, cv2.dilate(changes, _KERNEL, iterations=2) > 0
        is_trusted = ~np.isin(atlas.labels, occluded_components)
        is_background = is_visible & is_trusted & ~is_near_change
        rate = np.where(is_modelled, np.float32(_PARAMETERS.learning_rate), np.float32(1))
        rate[~is_background] = 0
        background += rate[..., None] * (observed - background)
        self._votes[is_background] += 1
        self._votes[is_changed & is_trusted] -= 1
        return atlas.points[is_changed]

    def _find_depth_outliers(self, depth: NDArray, rendered_depth: NDArray) -> NDArray:
        """Return the points of `depth` that lie clearly in front of the device."""
        camera = self._colour.camera
        depth = cv2.resize(depth, camera.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        device = cv2.erode(
            np.where(rendered_depth > 0, rendered_depth, rendered_depth.max()),
            _KERNEL,
            iterations=2,
        )
        # A board may have tall parts that are not labelled.
        height_margin = 0.3 * self.surface.device.radius if self.surface.is_flat else 0
        is_nearer = (depth > 0) & (
            depth < np.minimum(device * (1 - MIN_OCCLUDER_CLEARANCE), device - height_margin)
        )
        is_nearer = cv2.morphologyEx(is_nearer.view(np.uint8), cv2.MORPH_OPEN, _KERNEL) > 0
        return camera.rays[is_nearer] * depth[is_nearer, None]

    def _splat_points(self, nearest: NDArray, points: NDArray, has_depth: bool) -> None:
        pixels, z = self._thermal.project(points.astype(np.float32), self.rig.pose)
        x, y = np.rint(pixels).astype(int).reshape(-1, 2).T
        inside = (x >= 0) & (y >= 0) & (x < nearest.shape[1]) & (y < nearest.shape[0])
        np.minimum.at(nearest, (y[inside], x[inside]), z.ravel()[inside] if has_depth else 0)
