"""Component temperatures from a thermal frame and a pose, and registration to the colour view."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.core.errors import InputError
from undersight.geometry import Pose
from undersight.geometry.calibration import Rig
from undersight.handheld.fusion.observations import Observation
from undersight.handheld.fusion.occlusion import MIN_OCCLUDER_CLEARANCE
from undersight.handheld.fusion.projection import Projector, downscale_camera, remap_image
from undersight.handheld.fusion.surface import (
    DeviceSurface,
    SurfaceAtlas,
    find_interior_pixels,
    is_unoccluded,
)

_RENDER_SIDE_PX = 320  # smaller frames are upsampled, as a pixel may exceed a component
_CELL_COUNT_RANGE = (60 * 80, 240 * 320)
_NO_DEVICE = -2


@dataclass(frozen=True)
class FusionParameters:
    """When a component counts as read. Pixels are the thermal camera's."""

    rim_weight: float = 0.02  # a pixel on a component's rim is mixed with its surroundings
    min_interior_pixels: int = 4
    min_visible_fraction: float = 0.4  # of a component with fewer interior pixels
    max_occluded_fraction: float = 0.2
    blur_px: float = 1.5


_PARAMETERS = FusionParameters()


@dataclass(frozen=True, eq=False)
class ThermalReading:
    """The measurements of one thermal frame, in its unit; NaN where nothing was read.

    `mean`, `peak` and `pixel_counts` have one value per component. `unlabelled_peak` is the peak
    on the rest of the device. `stabilised` is the frame resampled onto the surface atlas.
    """

    time: float
    mean: NDArray[np.float64]
    peak: NDArray[np.float64]
    pixel_counts: NDArray[np.float64]
    unlabelled_peak: float
    stabilised: NDArray[np.float32]
    frame: NDArray[np.float32]  # this and the following are for `ThermalFusion.register_reading`
    depth: NDArray[np.float32]  # 0 where the frame is unusable
    pose: Pose


class ThermalFusion:
    """Reads the thermal frames of one rig on the surface of one device."""

    def __init__(self, surface: DeviceSurface, rig: Rig) -> None:
        self.surface, self.rig = surface, rig
        rows, columns = rig.thermal.shape
        self._upsampling = max(1, _RENDER_SIDE_PX // max(rows, columns))
        fine = rig.thermal.resize_to((rows * self._upsampling, columns * self._upsampling))
        self._thermal, self._colour = Projector(fine), downscale_camera(rig.colour, 320)
        self._cell_count = int(np.clip(rows * columns, *_CELL_COUNT_RANGE))

    @property
    def atlas(self) -> SurfaceAtlas:
        """The surface points of the pixels of `ThermalReading.stabilised`."""
        return self.surface.get_atlas(self._cell_count)

    def validate_frame(self, frame: NDArray) -> None:
        """Raise InputError unless `frame` has the thermal camera's shape."""
        if np.shape(frame) != self.rig.thermal.shape:
            raise InputError(
                f"thermal: expected the calibrated shape {self.rig.thermal.shape}, "
                f"but got {np.shape(frame)}"
            )

    def read_frame(self, frame: NDArray, observation: Observation) -> ThermalReading:
        """Read a thermal `frame` at the pose of `observation`."""
        self.validate_frame(frame)
        assert observation.track.pose is not None
        camera, pose = self._thermal.camera, self.rig.pose @ observation.track.pose
        frame, size = np.array(frame, np.float32), camera.shape[::-1]
        values = cv2.resize(frame, size, interpolation=cv2.INTER_NEAREST)
        depth, labels, usable = self.surface.render_labels(camera, pose)
        usable &= np.isfinite(values)
        is_occluded = np.zeros_like(usable)
        if observation.occluder_depth is not None:
            occluder_depth = observation.occluder_depth.astype(np.float32) / (
                1 - MIN_OCCLUDER_CLEARANCE
            )
            is_occluded = cv2.resize(occluder_depth, size, interpolation=cv2.INTER_NEAREST) < depth
        if observation.track.covered:
            names = self.surface.device.component_names
            is_occluded |= np.append(np.isin(names, observation.track.covered), False).take(labels)
        labels[depth == 0] = _NO_DEVICE
        mean, peak, pixel_counts = self._compute_statistics(
            values, depth, labels, usable, is_occluded
        )
        cell_pixels, is_visible = self.atlas.project_cells(
            self._thermal, pose, depth, round(_PARAMETERS.blur_px * self._upsampling)
        )
        depth[~usable | is_occluded] = 0
        stabilised = self._sample_frame(
            frame, cell_pixels, is_visible & (remap_image(depth, cell_pixels) > 0)
        )
        return ThermalReading(
            observation.time,
            mean[1:],
            peak[1:],
            pixel_counts[1:],
            peak[0],
            stabilised,
            frame,
            depth,
            pose,
        )

    def _compute_statistics(
        self,
        values: NDArray,
        depth: NDArray,
        labels: NDArray,
        usable: NDArray,
        is_occluded: NDArray,
    ) -> tuple[NDArray, NDArray, NDArray]:
        """Return mean, peak and pixel count: of the unlabelled surface, then of each component."""
        count, mask = len(self.surface.heights) + 1, usable & ~is_occluded
        label_indices, samples, core = (
            labels[mask] + 1,
            values[mask],
            find_interior_pixels(labels, self._upsampling)[mask],
        )

        def sum_by_label(weights: NDArray | None) -> NDArray:
            return np.bincount(label_indices, weights, count)

        pixel_counts = sum_by_label(None) / self._upsampling**2
        has_core = sum_by_label(core) >= _PARAMETERS.min_interior_pixels * self._upsampling**2
        visible_fraction = sum_by_label(np.square(depth[mask])) / self._thermal.camera.focal.prod()
        visible_fraction /= np.append(np.inf, self.surface.mean_projected_areas)
        occluded_counts = (
            np.bincount(labels[usable & is_occluded] + 1, minlength=count) / self._upsampling**2
        )
        is_read = (has_core | (visible_fraction > _PARAMETERS.min_visible_fraction)) & (
            occluded_counts <= _PARAMETERS.max_occluded_fraction * (occluded_counts + pixel_counts)
        )
        is_read[0] = has_core[0]
        weights = np.where(core, 1, _PARAMETERS.rim_weight)
        mean = sum_by_label(weights * samples) / np.maximum(sum_by_label(weights), 1e-9)
        peak, is_counted = np.full(count, -np.inf, np.float32), core | ~has_core[label_indices]
        np.maximum.at(peak, label_indices[is_counted], samples[is_counted])
        return (
            np.where(is_read, mean, np.nan),
            np.where(is_read, peak.astype(float), np.nan),
            pixel_counts,
        )

    def _sample_frame(
        self, frame: NDArray, fine_pixels: NDArray, is_visible: NDArray
    ) -> NDArray[np.float32]:
        values = remap_image(frame, (fine_pixels + 0.5) / self._upsampling - 0.5, smooth=True)
        values[~(is_visible & np.isfinite(values))] = np.nan
        return values

    def register_reading(
        self, reading: ThermalReading | None, pose: Pose
    ) -> tuple[NDArray, NDArray]:
        """Return `reading` in a downscaled colour view at `pose`, and that view's labels.

        Values are NaN off the device, and where the thermal camera did not see the surface.
        """
        depth, labels, _ = self.surface.render_labels(self._colour, pose)
        values = np.full(depth.shape, np.nan, np.float32)
        x, y, width, height = cv2.boundingRect((depth > 0).view(np.uint8))
        if reading is not None and width:
            box = np.s_[y : y + height, x : x + width]
            points = self._colour.rays[box] * cv2.merge([depth[box]] * 3)
            pixels, z = self._thermal.project(points, reading.pose @ np.linalg.inv(pose))
            is_visible = is_unoccluded(self._thermal.camera, z, remap_image(reading.depth, pixels))
            values[box] = self._sample_frame(reading.frame, pixels, is_visible & (depth[box] > 0))
        return values, labels
