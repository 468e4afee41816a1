"""Frame-by-frame detection, tracking and loss detection of a device."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from undersight.geometry import Camera
from undersight.geometry.poses import validate_pose
from undersight.handheld.device.model import Device
from undersight.handheld.tracking.mesh_tracker import MeshTracker
from undersight.handheld.tracking.planar_tracker import PlanarTracker
from undersight.handheld.tracking.types import (
    LOST,
    FramePreprocessor,
    SearchBox,
    Track,
    TrackingFrame,
)

if TYPE_CHECKING:
    from undersight.learn.detection.inference import Detector

__all__ = ["Track", "Tracker"]

_BOX_MARGIN = 0.15
_MAX_BOX_COUNT = 3


class Tracker:
    """Estimates the pose of one device in each frame of one colour camera.

    Parameters
    ----------
    device : from `load_device` or `flat_device`.
    camera : the colour camera's intrinsics.
    detector : a model from `undersight train`, or its path. Its boxes are searched first.
    pose : the approximate pose in the first frame, if known.

    Attributes
    ----------
    warnings : grows during tracking, for example on an unresolvable symmetry.

    Examples
    --------
    >>> from undersight.handheld.device import flat_device
    >>> tiles = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    >>> photo = tiles.repeat(8, axis=0).repeat(8, axis=1)
    >>> camera = Camera([[300, 0, 159.5], [0, 300, 119.5], [0, 0, 1]], None, (240, 320))
    >>> tracker = Tracker(flat_device(photo, [], (120, 80)), camera)
    >>> track = tracker.update(np.pad(photo, [(40, 40), (40, 40), (0, 0)]))
    >>> track.pose[:3, 3].round().tolist()
    [-60.0, -40.0, 150.0]
    >>> tracker.update(np.zeros((240, 320, 3), np.uint8)).lost
    True
    """

    def __init__(
        self,
        device: Device,
        camera: Camera,
        detector: "Detector | str | os.PathLike[str] | None" = None,
        pose: ArrayLike | None = None,
    ) -> None:
        self.device, self.camera = device, camera
        self.warnings: list[str] = []
        self._initial_pose = self._last_pose = None if pose is None else validate_pose(pose)
        if isinstance(detector, str | os.PathLike):
            from undersight.learn.detection.inference import Detector

            detector = Detector.load(detector)
        self._detector, self._preprocessor = detector, FramePreprocessor(camera)
        self._backend: PlanarTracker | MeshTracker
        if device.photo is not None:
            self._backend = PlanarTracker(device, self.warnings)
        else:
            self._backend = MeshTracker(device, self.warnings)
        self._previous_frame: TrackingFrame | None = None
        self._track, self._lost_frame_count = LOST, 0

    def update(self, rgb: NDArray[np.uint8], depth_mm: NDArray | None = None) -> Track:
        """Process the next frame.

        Parameters
        ----------
        rgb : uint8 RGB of the camera's shape.
        depth_mm : z in mm, registered to `rgb`; 0 or NaN where unknown.

        Returns
        -------
        The pose and its confidence, or a lost track.

        Raises
        ------
        InputError : if an image has another shape or type.
        """
        frame, track = self._preprocessor.prepare_frame(rgb, depth_mm), LOST
        if self._initial_pose is not None:
            track, self._initial_pose = self._backend.start_track(frame, self._initial_pose), None
        elif self._previous_frame is not None and self._track.pose is not None:
            track = self._backend.update_track(self._previous_frame, frame, self._track.pose)
        if track.lost:
            track = self._backend.detect_device(
                frame, self._iter_detections(frame), self._last_pose, self._lost_frame_count
            )
        if track.lost and self._previous_frame is None and self._last_pose is not None:
            self.warnings.append(
                "pose does not fit the first frame, so the device was searched for. A pose maps "
                "device coordinates to colour camera coordinates, in mm."
            )
        self._lost_frame_count = self._lost_frame_count + 1 if track.lost else 0
        if track.pose is not None:
            track.pose.flags.writeable = False  # the next frame starts from it
            self._last_pose = track.pose
        _ = frame.grey  # convert now: a live camera may reuse the buffer
        self._previous_frame, self._track = frame, track
        return track

    def _iter_detections(self, frame: TrackingFrame) -> Iterator[SearchBox]:
        """Yield the detector's boxes, best first. It runs only if a search iterates."""
        if self._detector is not None:
            for shape in self._detector.find(frame.rgb)[:_MAX_BOX_COUNT]:
                yield expand_box(shape.box)


def expand_box(box: SearchBox) -> SearchBox:
    """Return a detector's box with a margin for its localisation error."""
    x0, y0, x1, y1 = box
    margin = _BOX_MARGIN * max(x1 - x0, y1 - y0)
    return x0 - margin, y0 - margin, x1 + margin, y1 + margin
