"""The processing of each colour frame: tracking, component heights and occlusion."""

import os
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from undersight.geometry.calibration import Rig
from undersight.handheld.fusion.height_map import HeightEstimator
from undersight.handheld.fusion.observations import Observation
from undersight.handheld.fusion.occlusion import OcclusionDetector
from undersight.handheld.fusion.projection import Projector, downscale_camera
from undersight.handheld.fusion.surface import DeviceSurface
from undersight.handheld.tracking.tracker import Tracker


class ColourObserver:
    """Tracks the device, detects occluders, and updates the heights of a flat `surface`."""

    def __init__(
        self,
        surface: DeviceSurface,
        rig: Rig,
        detector: str | os.PathLike[str] | None = None,
        pose: ArrayLike | None = None,
    ) -> None:
        self.surface, self.tracker = surface, Tracker(surface.device, rig.colour, detector, pose)
        self._occlusion = OcclusionDetector(surface, rig)
        self._projector = Projector(downscale_camera(rig.colour, 320))
        has_heights = surface.is_flat and len(surface.heights) > 0
        self._heights = HeightEstimator(surface.device) if has_heights else None

    def process_frame(self, rgb: NDArray, time: float, depth: NDArray | None = None) -> Observation:
        """Process the next colour frame; `rgb` and `depth` are as for `Tracker.update`."""
        track = self.tracker.update(rgb, depth)
        if track.pose is None:
            return Observation(time, track)
        size = self._projector.camera.shape[::-1]
        small = cv2.resize(np.asarray(rgb), size, interpolation=cv2.INTER_AREA)
        names = self.surface.device.component_names
        occluded = np.flatnonzero(np.isin(names, track.covered))
        if self._heights:
            occluded = self._heights.update_heights(small, self._projector, track.pose, occluded)
            self.surface.set_heights(self._heights.heights)
        depth = None if depth is None else np.asarray(depth, np.float32)
        occluder_depth = self._occlusion.detect_occluders(small, depth, track.pose, occluded)
        covered = tuple(names[index] for index in occluded)
        return Observation(time, replace(track, covered=covered), occluder_depth)
