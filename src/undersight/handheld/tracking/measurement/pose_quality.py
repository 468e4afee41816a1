"""Measures of how well a frame supports poses of a mesh."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from undersight.geometry import Pose
from undersight.geometry.alignment import compute_tukey_weights
from undersight.geometry.views import MeshView
from undersight.handheld.tracking.measurement.correspondence_lines import (
    CorrespondenceLines,
    GradientPyramid,
    SurfaceResiduals,
    compute_surface_residuals,
    find_correspondences,
)
from undersight.handheld.tracking.types import sample_image


@dataclass(frozen=True)
class PoseQualityParameters:
    """Thresholds of the quality measures."""

    min_sample_fraction: float = 0.1  # a mean over fewer samples is undefined
    min_inner_edge_count: int = 5
    depth_inlier_sigmas: float = 3.0
    depth_step_sigmas: float = 4.0
    full_visibility_fraction: float = 0.8


_PARAMETERS = PoseQualityParameters()


@dataclass(eq=False)
class PoseQuality:
    """Fractions from 0 to 1, one per pose; NaN where the frame lacks the data."""

    silhouette: NDArray  # of the visible silhouette, matched by image edges
    creases: NDArray  # the same for inner edges
    inner_detail: NDArray  # of all edges, matched inner ones; 0 for box-like views
    visibility: NDArray  # of the silhouette, inside the frame and not behind measured depth
    colour: NDArray  # foreground probability on the surface, less that around it
    depth: NDArray  # of the surface, at the measured depth
    free_space: NDArray  # of the surface, in front of the measured depth
    depth_step: NDArray  # of the silhouette, with greater depth outside it
    lines: CorrespondenceLines
    line_support: NDArray  # per line, how well an image edge matches it
    surface: SurfaceResiduals

    @property
    def score(self) -> NDArray:
        """The weighted mean of the available measures."""
        terms = np.array(
            [self.silhouette, self.creases, self.colour, self.depth - 2 * self.free_space]
        )
        is_known = np.isfinite(terms)
        weights = np.where(is_known, np.array([1, 0.3, 0.7, 1.5])[:, None], 0)
        mean = (np.where(is_known, terms, 0) * weights).sum(axis=0) / weights.sum(axis=0)
        return mean * np.minimum(self.visibility / _PARAMETERS.full_visibility_fraction, 1)


def measure_pose_quality(
    pyramid: GradientPyramid, poses: Pose, views: MeshView, level: int, foreground: NDArray | None
) -> PoseQuality:
    """Measure a stack of poses. `foreground` is the device's colour probability map, if known."""
    frame = pyramid.frame
    lines = find_correspondences(pyramid, poses, views, level, radius=2)
    support = lines.quality * compute_tukey_weights(lines.offset, 3 * 2**level)
    outer, inner = views.outer & lines.visible, ~views.outer & lines.visible
    surface = compute_surface_residuals(frame, poses, views)
    colour = depth = free_space = np.full(len(poses), np.nan)
    depth_step = np.zeros(len(poses))
    if foreground is not None:
        surround = sample_image(foreground, lines.get_positions(np.array([3.0, 6.0]) * 2**level))
        colour = sample_image(foreground, surface.pixels).mean(axis=1)
        colour = colour - 0.7 * compute_masked_mean(surround.mean(axis=-1), views.outer, 0)
    if frame.depth is not None:
        tolerance = _PARAMETERS.depth_inlier_sigmas * surface.sigma
        is_free = surface.residuals > tolerance
        for shift in (frame.motion + 3) * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]):
            neighbour = frame.sample_depth(surface.pixels + shift)
            is_free &= (neighbour == 0) | (neighbour > surface.points[..., 2] + tolerance)
        inliers = compute_tukey_weights(surface.residuals, tolerance)
        depth = compute_masked_mean(inliers, surface.measured, np.nan)
        free_space = compute_masked_mean(is_free, surface.measured, np.nan)
        outside = frame.sample_depth(lines.get_positions(np.array([5.0, 10.0]) * 2**level))
        outside, z = outside.max(axis=-1), lines.points[..., 2]
        is_step = outside > z + _PARAMETERS.depth_step_sigmas * frame.estimate_depth_sigma(z)
        depth_step = compute_masked_mean(is_step, outer & (outside > 0), 0)
    silhouette = compute_masked_mean(support, outer, 0)
    has_creases = inner.sum(axis=1) >= _PARAMETERS.min_inner_edge_count
    detail_weight = np.interp(views.inner_edge_ratio, (0.55, 0.7), (0, 1))
    return PoseQuality(
        silhouette=silhouette,
        creases=np.where(has_creases, compute_masked_mean(support, inner, 0), 0.8 * silhouette),
        inner_detail=np.where(inner, support, 0).mean(axis=1) * detail_weight,
        visibility=compute_masked_mean(lines.visible, views.outer, 0),
        colour=colour,
        depth=depth,
        free_space=free_space,
        depth_step=depth_step,
        lines=lines,
        line_support=support,
        surface=surface,
    )


def compute_masked_mean(values: NDArray, mask: NDArray, default: float) -> NDArray:
    """Return each row's mean over `mask`, or `default` if the mask selects too few samples."""
    count = mask.sum(axis=1)
    mean = np.where(mask, values, 0).sum(axis=1) / np.maximum(count, 1)
    return np.where(count >= _PARAMETERS.min_sample_fraction * mask.shape[1], mean, default)
