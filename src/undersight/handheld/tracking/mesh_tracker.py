"""Track a mesh by its silhouette, creases and depth, and decide when to accept a pose."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from undersight.geometry import Pose, compute_pose_error, transform_points
from undersight.geometry.views import (
    MeshView,
    ViewSampler,
    get_camera_position,
    sample_farthest_points,
)
from undersight.handheld.device.model import Device
from undersight.handheld.device.symmetry import MeshSymmetry
from undersight.handheld.tracking.initialization.keyframe import Keyframe
from undersight.handheld.tracking.initialization.linemod import TemplateBank
from undersight.handheld.tracking.initialization.mesh_search import MeshSearch, PoseCandidates
from undersight.handheld.tracking.measurement.colour_histograms import LocalColourHistograms
from undersight.handheld.tracking.measurement.correspondence_lines import (
    GradientPyramid,
    refine_poses,
)
from undersight.handheld.tracking.measurement.optical_flow import predict_pose
from undersight.handheld.tracking.measurement.pose_quality import PoseQuality, measure_pose_quality
from undersight.handheld.tracking.types import LOST, SearchBox, Track, TrackingFrame, sample_image
from undersight.io.names import format_names


@dataclass(frozen=True)
class MeshTrackerParameters:
    """Thresholds of the mesh tracker. Those without a unit apply to `PoseQuality` fractions."""

    histogram_count: int = 16
    histogram_offsets_px: tuple[float, ...] = (2.0, 4, 6, 8, 11)  # from the silhouette
    min_region_search_radius: int = 3
    max_view_shift: float = 0.05  # camera motion over distance, before the view is re-rendered
    max_radius_px: float = 150  # a larger device is tracked at a coarser level
    min_distance_radii: float = 0.1
    search_interval_frames: int = 8  # a global search costs dozens of frames
    palette_retry_interval: int = 4  # global searches, once the palette was learnt from a frame
    baseline_decay: float = 0.998  # per lost frame: the background may have changed
    # Accepting the result of a search.
    max_local_angle_deg: float = 45
    min_global_visibility: float = 0.85
    min_local_visibility: float = 0.7
    min_search_depth: float = 0.6
    max_search_free_space: float = 0.06
    min_depth_step: float = 0.3
    min_decisive_depth: float = 0.75
    min_decisive_silhouette: float = 0.35
    min_competitor_score_ratio: float = 0.92
    min_search_baseline_ratio: float = 0.8
    min_global_odds: float = 2.0  # against the device being absent
    min_local_odds: float = 0.1
    min_odds_ratio: float = 10  # against all other poses together
    symmetry_tolerance_radii: float = 0.06
    # Keeping a track.
    min_depth: float = 0.4
    max_free_space: float = 0.15
    min_silhouette_with_depth: float = 0.2
    min_silhouette: float = 0.3
    min_visibility: float = 0.5
    # Updating the appearance model.
    min_line_support: float = 0.15
    min_keyframe_baseline_ratio: float = 0.95
    min_keyframe_visibility: float = 0.9


_PARAMETERS = MeshTrackerParameters()
# Refinement rounds, as (pyramid level, search radius).
_START_SCHEDULE = ((1, 6), (1, 4), (0, 4), (0, 3), (0, 2))
_TRACKING_SCHEDULE = ((1, 5), (0, 3), (0, 2))


class MeshTracker:
    """A region-based tracker with global and local re-detection."""

    def __init__(self, device: Device, warnings: list[str]) -> None:
        self.device, self.warnings = device, warnings
        self.sampler = ViewSampler(device.vertices, device.faces, max_face_count=12_000)
        templates = TemplateBank(ViewSampler(device.vertices, device.faces, max_face_count=3000))
        self.search = MeshSearch(self.sampler, templates, device.face_colours)
        self.symmetry = MeshSymmetry(device, templates.dense_views)
        points = self.symmetry.points[::7]
        self.anchors = points[sample_farthest_points(points[None], _PARAMETERS.histogram_count)[0]]
        self.histograms: LocalColourHistograms | None = None
        self.palette = self.search.mesh_palette
        self.keyframe: Keyframe | None = None
        self.baseline_support = 0.0  # the running mean of the silhouette support while tracking
        self._cached_view: tuple[NDArray, MeshView] | None = None
        if ambiguous := self.symmetry.ambiguous_components:
            warnings.append(
                f"The device's shape is rotationally symmetric, so {format_names(ambiguous)} "
                "cannot be located by shape. Tracking needs a first pose (--pose), and recovers "
                "only by surface markings or near the last orientation."
            )

    def start_track(self, frame: TrackingFrame, pose: Pose) -> Track:
        """Start tracking from a pose that may be several pixels off."""
        self.histograms = None
        return self._fit_pose(frame, pose, _START_SCHEDULE)

    def update_track(self, previous: TrackingFrame, frame: TrackingFrame, pose: Pose) -> Track:
        """Track from `pose` in `previous` to `frame`."""
        pose = predict_pose(previous, frame, pose, self._get_view(pose).surface[0, :36])
        return self._fit_pose(frame, pose, _TRACKING_SCHEDULE)

    def detect_device(
        self,
        frame: TrackingFrame,
        boxes: Iterable[SearchBox],
        last_pose: Pose | None,
        lost_frame_count: int,
    ) -> Track:
        """Search the frame after `lost_frame_count` consecutive failures."""
        self.baseline_support *= _PARAMETERS.baseline_decay
        for pose in self._iter_hypotheses(frame, boxes, last_pose, lost_frame_count):
            if not (track := self.start_track(frame, pose)).lost:
                return track
        return LOST

    def _iter_hypotheses(
        self,
        frame: TrackingFrame,
        boxes: Iterable[SearchBox],
        last_pose: Pose | None,
        lost_frame_count: int,
    ) -> Iterator[Pose]:
        """Yield accepted poses, from the cheapest search to the most expensive."""
        attempt = lost_frame_count
        if last_pose is not None:
            attempt += 1  # the local search goes first
            candidates = self.search.search_frame(frame, self.palette, prior_pose=last_pose)
            if candidates and self.is_acceptable(candidates, last_pose):
                yield candidates.poses[0]
        use_keyframe = lost_frame_count % 2 == 1
        if self.keyframe and use_keyframe and (pose := self.keyframe.find_pose(frame)) is not None:
            yield pose
        search_index, phase = divmod(attempt, _PARAMETERS.search_interval_frames)
        if phase or self.symmetry.ambiguous_components:
            return
        # Some searches drop the colour assumption: a mesh's colours may be arbitrary, the light
        # may have changed, and not every device has one dominant colour.
        drop_colours = search_index % 2 == 1
        if self.baseline_support:
            interval = _PARAMETERS.palette_retry_interval
            drop_colours = search_index % interval == 0 and search_index > interval
        palette, is_uniform = self.palette, True
        if drop_colours:
            palette, is_uniform = None, self.palette is not None
        for box in [*boxes, None]:
            candidates = self.search.search_frame(frame, palette, box, None, is_uniform)
            if candidates and self.is_acceptable(candidates):
                pose = candidates.poses[0]
                yield pose if last_pose is None else self.symmetry.align_pose(pose, last_pose)

    def is_acceptable(self, candidates: PoseCandidates, last_pose: Pose | None = None) -> bool:
        """Return whether the best candidate fits well, and clearly better than any other."""
        quality, pose = candidates.quality, candidates.poses[0]
        min_visibility = _PARAMETERS.min_global_visibility
        if last_pose is not None:
            min_visibility = _PARAMETERS.min_local_visibility
            if compute_pose_error(pose, last_pose)[1] > _PARAMETERS.max_local_angle_deg:
                return False
        if (
            quality.visibility[0] < min_visibility
            or quality.depth[0] < _PARAMETERS.min_search_depth
            or quality.free_space[0] > _PARAMETERS.max_search_free_space
        ):
            return False
        # Depth cannot confirm a plain face that is flush with its surroundings.
        if (
            (quality.depth_step[0] > _PARAMETERS.min_depth_step or not candidates.is_plain[0])
            and quality.depth[0] > _PARAMETERS.min_decisive_depth
            and quality.silhouette[0] > _PARAMETERS.min_decisive_silhouette
        ):
            min_score = _PARAMETERS.min_competitor_score_ratio * quality.score[0]
            competitors = candidates.poses[1:][quality.score[1:] > min_score]
            if all(self._is_equivalent(pose, competitor) for competitor in competitors):
                return True
        return self._is_acceptable_by_colour(candidates, is_local=last_pose is not None)

    def _is_acceptable_by_colour(self, candidates: PoseCandidates, is_local: bool) -> bool:
        baseline = _PARAMETERS.min_search_baseline_ratio * self.baseline_support
        if candidates.quality.silhouette[0] < max(_PARAMETERS.min_silhouette, baseline):
            return False
        odds, best = np.exp(candidates.log_odds), candidates.poses[0]
        competing_odds = sum(
            value
            for pose, value in zip(candidates.poses[1:], odds[1:], strict=True)
            if not self._is_equivalent(best, pose)
        )
        min_odds = _PARAMETERS.min_global_odds
        if is_local and self.baseline_support:
            min_odds = _PARAMETERS.min_local_odds
        return bool(odds[0] > max(min_odds, _PARAMETERS.min_odds_ratio * competing_odds))

    def _is_equivalent(self, pose: Pose, other: Pose) -> bool:
        """Return whether two poses differ by a symmetry that maps each component to itself."""
        if not self.symmetry.rotations:
            return False
        motion = np.linalg.inv(pose) @ other
        if not self.symmetry.is_symmetry(motion, _PARAMETERS.symmetry_tolerance_radii):
            return False
        return not self.symmetry.list_displaced_components(motion)

    def _fit_pose(
        self, frame: TrackingFrame, pose: Pose, schedule: Sequence[tuple[int, int]]
    ) -> Track:
        """Refine `pose`, validate it and update the appearance model."""
        centre, camera = self.sampler.centre, frame.camera
        view, distance = self._get_view(pose), transform_points(pose, centre)[2]
        edge_points = transform_points(pose, view.edges[0])
        if edge_points[:, 2].min() < _PARAMETERS.min_distance_radii * self.sampler.radius:
            return LOST
        radius_px = self.sampler.radius * camera.focal[0] / distance
        base_level = max(0, int(np.ceil(np.log2(radius_px / _PARAMETERS.max_radius_px))))
        pixels, margin = camera.project(edge_points), 20 * 2**base_level
        box = (*(pixels.min(axis=0) - margin), *(pixels.max(axis=0) + margin))
        pyramid, poses = GradientPyramid(frame, box), pose[None]
        for level, radius in schedule:
            model = self.histograms if radius >= _PARAMETERS.min_region_search_radius else None
            poses = refine_poses(pyramid, poses, view, centre, base_level + level, radius, model)
            view = self._get_view(poses[0])
        quality = measure_pose_quality(pyramid, poses, view, base_level, None)
        if not self._is_tracked(quality, frame.motion / 2**base_level):
            return LOST
        self._update_appearance(frame, poses[0], view, base_level, quality)
        return Track(poses[0], float(np.clip(quality.score[0], 0, 1)))

    def _is_tracked(self, quality: PoseQuality, motion_px: float) -> bool:
        silhouette = quality.silhouette[0]
        if np.isfinite(quality.depth[0]):
            return bool(
                quality.depth[0] > _PARAMETERS.min_depth
                and quality.free_space[0] < _PARAMETERS.max_free_space
                and silhouette > _PARAMETERS.min_silhouette_with_depth
            )
        baseline_ratio = np.interp(motion_px, (3, 12), (0.68, 0.55))  # motion blurs the edges
        return bool(
            quality.visibility[0] > _PARAMETERS.min_visibility
            and silhouette > max(_PARAMETERS.min_silhouette, baseline_ratio * self.baseline_support)
        )

    def _update_appearance(
        self, frame: TrackingFrame, pose: Pose, view: MeshView, level: int, quality: PoseQuality
    ) -> None:
        """Update the histograms along the unoccluded silhouette, and the keyframe."""
        lines, silhouette = quality.lines, quality.silhouette[0]
        rate = 0.05 if self.baseline_support else 1
        self.baseline_support += rate * (silhouette - self.baseline_support)
        offsets = np.array(_PARAMETERS.histogram_offsets_px) * 2**level
        outside, inside = lines.get_positions(offsets)[0], lines.get_positions(-offsets)[0]
        is_matched = quality.line_support > _PARAMETERS.min_line_support
        valid = (view.outer & lines.visible & is_matched)[0] & frame.contains_pixels(outside[:, -1])
        if self.histograms is None:
            self.histograms = LocalColourHistograms(self.anchors)
        self.histograms.update_histograms(
            view.edges[0, valid],
            sample_image(frame.rgb, inside[valid]),
            sample_image(frame.rgb, outside[valid]),
        )
        if (
            silhouette > _PARAMETERS.min_keyframe_baseline_ratio * self.baseline_support
            and quality.visibility[0] > _PARAMETERS.min_keyframe_visibility
        ):
            self.palette = sample_image(frame.rgb, quality.surface.pixels)[0]
            self.keyframe = Keyframe(self.sampler, frame, pose)

    def _get_view(self, pose: Pose) -> MeshView:
        """Return the cached view for `pose` as a stack of one, re-rendered if it is stale."""
        position = get_camera_position(pose)
        max_shift = _PARAMETERS.max_view_shift * np.linalg.norm(position - self.sampler.centre)
        if self._cached_view is None or np.linalg.norm(position - self._cached_view[0]) > max_shift:
            self._cached_view = position, self.sampler.sample_view(position, 256, 240, 200)[None]
        return self._cached_view[1]
