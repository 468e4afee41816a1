"""Search a frame for a mesh: template proposals, then a cascade of refinement and ranking."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from undersight.geometry import Pose, make_pose, transform_points
from undersight.geometry.views import MeshView, ViewSampler, get_camera_position
from undersight.handheld.tracking.initialization.colour_prior import DominantColourModel
from undersight.handheld.tracking.initialization.linemod import (
    TemplateBank,
    TemplateParameters,
    TemplateQuery,
)
from undersight.handheld.tracking.initialization.mesh_colours import (
    MeshColourModel,
    to_gradient_image,
)
from undersight.handheld.tracking.initialization.pose_classifier import (
    PoseFeatures,
    compute_log_odds,
    compute_pose_features,
    is_plain_shape,
    load_weights,
)
from undersight.handheld.tracking.measurement.colour_histograms import compute_foreground_map
from undersight.handheld.tracking.measurement.correspondence_lines import (
    GradientPyramid,
    compute_surface_residuals,
    refine_poses,
)
from undersight.handheld.tracking.measurement.pose_quality import PoseQuality, measure_pose_quality
from undersight.handheld.tracking.types import SearchBox, TrackingFrame, sample_image


@dataclass(frozen=True)
class CascadeStage:
    """Refine once per search radius, then keep the best `keep_count` distinct poses."""

    search_radii: tuple[int, ...]
    keep_count: int
    max_radius_px: float = 56  # of the device, at the pyramid level used
    add_tilts: bool = False


@dataclass(frozen=True)
class SearchParameters:
    """The schedule and thresholds of one kind of search."""

    proposal_count: int
    stages: tuple[CascadeStage, ...]
    model_name: str = "generic"
    templates: TemplateParameters = field(default_factory=TemplateParameters)
    scale_step: float = 1.14
    min_radius_fraction: float = 0.04  # the device's radius over the frame's longer side
    min_shape_only_radius_fraction: float = 0.07  # without colours or depth
    max_radius_fraction: float = 0.7
    min_distance_radii: float = 1.3
    max_local_angle_deg: float = 40
    max_region_pose_count: int = 100  # more poses are refined by edges alone, which is faster
    min_region_search_radius: int = 3
    max_depth_correction: float = 0.2  # relative
    min_separation_radii: float = 0.12  # between distinct poses
    tilt_deg: float = 16
    final_radius_px: float = 110
    averaging_radii: float = 0.0  # the best pose is averaged with those this close in the image
    averaging_temperature: float = 4.0


GLOBAL_SEARCH = SearchParameters(
    480,
    (
        CascadeStage((5, 4), 80),
        CascadeStage((4, 3, 2), 10),
        CascadeStage((4, 3, 2), 6, add_tilts=True),
    ),
)
LOCAL_SEARCH = SearchParameters(24, (CascadeStage((5, 4), 6), CascadeStage((4, 3, 2), 2)))
MESH_COLOUR_SEARCH = SearchParameters(
    1500,
    (
        CascadeStage((6, 4), 100, max_radius_px=40),
        CascadeStage((5, 3, 2), 12),
        CascadeStage((5, 3, 2), 6, add_tilts=True),
    ),
    "mesh_colours",
    TemplateParameters(
        edge_point_count=44,
        inside_point_count=12,
        max_outside_response=2,
        min_gradient_energy=3.0,
        min_relative_energy=1.0,
        half_response_texture=40.0,
        surround_weight=0.4,
        min_cell_prior=0.04,
    ),
    averaging_radii=0.15,
)


@dataclass(eq=False)
class SearchContext:
    """One frame, prepared for one kind of search."""

    parameters: SearchParameters
    pyramid: GradientPyramid
    foreground: NDArray | None  # the probability map of the device's colours, if these are known
    weights: dict[str, float]


@dataclass(eq=False)
class PoseCandidates:
    """Poses (k, 4, 4) with their measures. A search returns distinct ones, best first."""

    poses: Pose
    quality: PoseQuality
    is_plain: NDArray
    features: PoseFeatures
    log_odds: NDArray
    rank_scores: NDArray


class MeshSearch:
    """Proposes and ranks poses; the tracker decides whether to accept one."""

    def __init__(
        self, sampler: ViewSampler, templates: TemplateBank, face_colours: NDArray | None
    ) -> None:
        self.sampler, self.templates, self.face_colours = sampler, templates, face_colours
        self.probes = sampler.centre + sampler.radius * 0.6 * np.vstack([np.eye(3), -np.eye(3)])
        self.mesh_palette = self._colour_model = None
        if face_colours is not None:
            self.mesh_palette = face_colours[templates.views.faces.ravel()[::5]]
            self._colour_model = MeshColourModel(self.mesh_palette)

    def search_frame(
        self,
        frame: TrackingFrame,
        palette: NDArray | None,
        box: SearchBox | None = None,
        prior_pose: Pose | None = None,
        assume_uniform_colour: bool = True,
    ) -> PoseCandidates | None:
        """Search for the mesh.

        Parameters
        ----------
        palette : colours (n, 3) of the device: `mesh_palette`, or samples from an earlier frame.
        box : contains the device's centre; by default the whole frame.
        prior_pose : restricts the search to a similar rotation and distance.
        assume_uniform_colour : whether to use one dominant colour if there is no palette or depth.

        Returns
        -------
        The best distinct candidates, or None if no template matches.
        """
        context = self.prepare_context(frame, palette, is_local=prior_pose is not None)
        poses = self.propose_poses(context, box, prior_pose, assume_uniform_colour)
        return self.run_cascade(context, poses) if len(poses) else None

    def prepare_context(
        self, frame: TrackingFrame, palette: NDArray | None, is_local: bool = False
    ) -> SearchContext:
        """Select the kind of search, and compute its image maps."""
        is_colour_only = frame.depth is None and not is_local
        if self._colour_model and palette is self.mesh_palette and is_colour_only:
            parameters = MESH_COLOUR_SEARCH
            foreground = self._colour_model.compute_foreground_map(frame.rgb)
            pyramid = GradientPyramid(frame, None, to_gradient_image(frame.rgb), foreground)
            return SearchContext(parameters, pyramid, foreground, load_weights("mesh_colours"))
        return SearchContext(
            LOCAL_SEARCH if is_local else GLOBAL_SEARCH,
            GradientPyramid(frame),
            None if palette is None else compute_foreground_map(palette, frame.rgb),
            load_weights("generic"),
        )

    def propose_poses(
        self,
        context: SearchContext,
        box: SearchBox | None = None,
        prior_pose: Pose | None = None,
        assume_uniform_colour: bool = True,
    ) -> Pose:
        """Match the templates at every distance, and return the best poses."""
        frame, parameters = context.pyramid.frame, context.parameters
        is_shape_only = context.foreground is None and frame.depth is None
        templates = np.arange(len(self.templates.rotations))
        if prior_pose is not None:
            templates = self.templates.select_templates(prior_pose, parameters.max_local_angle_deg)
        query = TemplateQuery(
            frame,
            context.pyramid.images[0],
            context.foreground,
            assume_uniform_colour and is_shape_only,
            box,
            templates,
            parameters.templates,
        )
        matches = [
            self.templates.match_templates(query, distance, parameters.proposal_count // 4)
            for distance in self._list_distances(context, is_shape_only, box, prior_pose)
        ]
        if not matches:
            return np.zeros((0, 4, 4))
        poses, scores = (np.concatenate(arrays) for arrays in zip(*matches, strict=True))
        return poses[np.argsort(-scores, kind="stable")[: parameters.proposal_count]]

    def run_cascade(self, context: SearchContext, poses: Pose) -> PoseCandidates:
        """Refine and thin out `poses` with the stored views, then with freshly rendered ones."""
        parameters = context.parameters
        for stage in parameters.stages:
            if stage.add_tilts:
                poses = self._add_tilts(poses, parameters.tilt_deg)
            samples, sample_scores = self._run_stage(context, poses, stage)
            selected = self._suppress_duplicates(
                parameters, samples, sample_scores, stage.keep_count
            )
            poses = samples[selected]
        level = self._select_levels(context, poses, parameters.final_radius_px).min()
        for radius in (4, 2):
            positions = get_camera_position(poses)
            views = MeshView.stack([self.sampler.sample_view(p, 200, 160, 120) for p in positions])
            for _ in range(2):
                poses = self._refine_poses(context, poses, views, level, radius)
        scores = self.score_poses(context, poses, views, level).rank_scores
        order = self._suppress_duplicates(parameters, poses, scores, len(poses))
        candidates = self.score_poses(context, poses[order], views[order], level)
        if parameters.averaging_radii:
            candidates.poses[0] = self._average_neighbours(
                context,
                np.concatenate([candidates.poses[:1], samples]),
                np.append(candidates.rank_scores[0], sample_scores),
            )
        return candidates

    def score_poses(
        self, context: SearchContext, poses: Pose, views: MeshView, level: int
    ) -> PoseCandidates:
        """Measure and classify a stack of poses."""
        pyramid = context.pyramid
        quality = measure_pose_quality(pyramid, poses, views, level, context.foreground)
        features = compute_pose_features(pyramid, views, level, quality, self.face_colours)
        is_plain = np.zeros(len(poses), bool)
        if pyramid.foreground is None:  # it matters only with depth or without colours
            is_plain = is_plain_shape(views, quality)
        log_odds = compute_log_odds(context.weights, features, quality, is_plain)
        scores = log_odds if pyramid.frame.depth is None else quality.score
        return PoseCandidates(poses, quality, is_plain, features, log_odds, scores)

    def _average_neighbours(self, context: SearchContext, poses: Pose, log_odds: NDArray) -> Pose:
        """Return the odds-weighted mean of the poses that project close to the first.

        Refinement ends in one of many local minima that differ mainly in distance and tilt.
        """
        camera, parameters = context.pyramid.frame.camera, context.parameters
        points = self.sampler.vertices[:: 1 + len(self.sampler.vertices) // 100]
        pixels = camera.project(transform_points(poses, points))
        distance = transform_points(poses[0], self.sampler.centre)[2]
        radius_px = self.radius * camera.focal[0] / distance
        separation = np.linalg.norm(pixels - pixels[0], axis=2).mean(axis=1) / abs(radius_px)
        weights = np.exp((log_odds - log_odds[0]) / parameters.averaging_temperature)
        weights[separation > parameters.averaging_radii] = 0
        mean = np.average(poses, axis=0, weights=weights)
        left, _, right = np.linalg.svd(mean[:3, :3])
        centre = transform_points(mean, self.sampler.centre)
        return make_pose(left @ right, centre - left @ right @ self.sampler.centre)

    def _list_distances(
        self,
        context: SearchContext,
        is_shape_only: bool,
        box: SearchBox | None,
        prior_pose: Pose | None,
    ) -> NDArray:
        camera, parameters, radius = context.pyramid.frame.camera, context.parameters, self.radius
        side, radius_times_focal = max(camera.shape), radius * camera.focal[0]
        min_px = parameters.min_radius_fraction * side
        max_px = parameters.max_radius_fraction * side
        if is_shape_only:
            min_px = parameters.min_shape_only_radius_fraction * side
        if prior_pose is not None:
            distance = max(transform_points(prior_pose, self.sampler.centre)[2], radius)
            prior_px = radius_times_focal / distance
            min_px, max_px = max(prior_px, min_px) / 1.3, prior_px * 1.35
        elif box is not None:
            max_px = max(box[2] - box[0], box[3] - box[1])
            min_px = max(0.3 * max_px, min_px / 2)
        radii_px = np.exp(np.arange(*np.log([min_px, max_px, parameters.scale_step])))
        distances = radius_times_focal / radii_px
        return distances[distances > parameters.min_distance_radii * radius]

    @property
    def radius(self) -> float:
        return self.sampler.radius

    def _select_levels(self, context: SearchContext, poses: Pose, max_radius_px: float) -> NDArray:
        """Return each pose's finest pyramid level at which the device fits `max_radius_px`."""
        distance = np.maximum(poses[:, 2, :3] @ self.sampler.centre + poses[:, 2, 3], 1)
        radius_px = self.radius * context.pyramid.frame.camera.focal[0] / distance
        return np.ceil(np.log2(radius_px / max_radius_px)).clip(0, 4).astype(int)

    def _run_stage(
        self, context: SearchContext, poses: Pose, stage: CascadeStage
    ) -> tuple[Pose, NDArray]:
        poses = poses.copy()
        if context.pyramid.frame.depth is not None:
            poses = self._move_to_measured_depth(context, poses)
        levels = self._select_levels(context, poses, stage.max_radius_px)
        scores = np.zeros(len(poses))
        for level in np.unique(levels).tolist():
            group = poses[levels == level]
            for radius in stage.search_radii:
                views = self.templates.get_nearest_views(group)
                group = self._refine_poses(context, group, views, level, radius)
            poses[levels == level] = group
            scores[levels == level] = self.score_poses(context, group, views, level).rank_scores
        return poses, scores

    def _refine_poses(
        self, context: SearchContext, poses: Pose, views: MeshView, level: int, radius: int
    ) -> Pose:
        pyramid, parameters, region_model = context.pyramid, context.parameters, None
        if (
            pyramid.frame.depth is None
            and radius >= parameters.min_region_search_radius
            and len(poses) <= parameters.max_region_pose_count
        ):
            pixels = compute_surface_residuals(pyramid.frame, poses, views).pixels
            region_model = DominantColourModel(sample_image(pyramid.frame.rgb, pixels))
        return refine_poses(pyramid, poses, views, self.sampler.centre, level, radius, region_model)

    def _add_tilts(self, poses: Pose, tilt_deg: float) -> Pose:
        """Return each pose and six tilted copies: a silhouette constrains tilt only weakly."""
        axes = np.exp(2j * np.pi * np.arange(6) / 6) * np.radians(tilt_deg)
        tilts = [make_pose([axis.real, axis.imag, 0], [0, 0, 0]) for axis in (0j, *axes)]
        centres = transform_points(poses, self.sampler.centre[None])
        tilted = np.array(tilts) @ poses[:, None]
        tilted[..., :3, 3] = centres - tilted[..., :3, :3] @ self.sampler.centre
        return tilted.reshape(-1, 4, 4)

    def _move_to_measured_depth(self, context: SearchContext, poses: Pose) -> Pose:
        frame = context.pyramid.frame
        surface = compute_surface_residuals(frame, poses, self.templates.get_nearest_views(poses))
        ratios = np.sort(frame.sample_depth(surface.pixels) / surface.points[..., 2], axis=1)
        median_index = ratios.shape[1] - 1 - surface.measured.sum(axis=1) // 2
        correction = ratios[np.arange(len(poses)), median_index] - 1
        correction[np.abs(correction) > context.parameters.max_depth_correction] = 0
        centres = transform_points(poses, self.sampler.centre[None])[:, 0]
        poses[:, :3, 3] += correction[:, None] * centres
        return poses

    def _suppress_duplicates(
        self, parameters: SearchParameters, poses: Pose, scores: NDArray, count: int
    ) -> list[int]:
        """Return the indices of the best `count` poses after non-maximum suppression."""
        probes, selected = transform_points(poses, self.probes), list[int]()
        probes[..., 2] *= 0.5  # depth is the least certain coordinate
        remaining = np.argsort(-scores, kind="stable")
        while len(remaining) and len(selected) < count:
            selected.append(int(remaining[0]))
            distances = np.linalg.norm(probes[remaining] - probes[remaining[0]], axis=2)
            separation = distances.mean(axis=1) / self.radius
            remaining = remaining[separation > parameters.min_separation_radii]
        return selected
