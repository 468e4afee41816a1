"""Pose refinement along search lines normal to a mesh's edges, and by depth.

This is the sparse form that Stoiber et al. (2022) gave the region-based tracker of Tjaden et al.
Every function takes a stack of poses, so that a search refines hundreds at once.
"""

from dataclasses import dataclass
from functools import cache
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.geometry import Pose, transform_points
from undersight.geometry.alignment import PoseOptimizer, compute_tukey_weights
from undersight.geometry.views import MeshView, normalize_vectors
from undersight.handheld.tracking.types import SearchBox, TrackingFrame, sample_image


@dataclass(frozen=True)
class RefinementParameters:
    """Weights and thresholds of the edge search."""

    half_quality_gradient: float = 3.0  # grey levels per pixel
    inner_edge_weight: float = 0.5
    region_only_weight: float = 0.1  # of a silhouette line with a colour boundary but no edge
    occluded_edge_weight: float = 0.1  # of an edge whose inner side lacks the device's colours
    outer_colour_penalty: float = 0.8  # of a silhouette edge whose outer side has them too
    side_offset_steps: int = 2  # where those two sides are sampled
    region_window_steps: int = 3
    iteration_count: int = 2


_PARAMETERS = RefinementParameters()


class RegionModel(Protocol):
    """A foreground colour model."""

    def predict_foreground(self, points: NDArray, rgb: NDArray) -> NDArray:
        """Return the foreground posterior of colours (k, n, samples, 3) seen at `points`."""
        ...


class GradientPyramid:
    """Lazily computed colour gradients of a `box` of a frame, at each power-of-two scale.

    `image` replaces the frame's RGB as the source of gradients. With a `foreground` probability
    map, refinement prefers edges that bound the device's colours, and so ignores occluders.
    """

    def __init__(
        self,
        frame: TrackingFrame,
        box: SearchBox | None = None,
        image: NDArray | None = None,
        foreground: NDArray | None = None,
    ) -> None:
        rows, columns = frame.camera.shape
        left, top, right, bottom = map(int, box or (0, 0, columns, rows))
        left, top = min(max(left, 0), columns - 1), min(max(top, 0), rows - 1)
        self.frame, self.origin, self.foreground = frame, np.array([left, top]), foreground
        source = frame.rgb if image is None else image
        self.images = [source[top : max(bottom, top + 1), left : max(right, left + 1)]]
        self._gradients: dict[int, NDArray] = {}

    def get_gradients(self, level: int) -> NDArray:
        """Return `compute_double_angle_gradients` of the box, downscaled by 2**level."""
        while len(self.images) <= level:
            self.images.append(cv2.pyrDown(self.images[-1]))
        if level not in self._gradients:
            self._gradients[level] = compute_double_angle_gradients(self.images[level])
        return self._gradients[level]


def compute_double_angle_gradients(image: NDArray) -> NDArray:
    """Return the channel-averaged squared gradient at twice its angle, (rows, columns, 2).

    The double angle makes an edge independent of its polarity (Di Zenzo, 1986).
    """
    dx, dy = (cv2.Sobel(image, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    mean = np.full((1, 3), 1 / 3)
    return cv2.merge([cv2.transform(dx * dx - dy * dy, mean), cv2.transform(dx * dy, 2 * mean)])


@dataclass(eq=False)
class CorrespondenceLines:
    """A search line at each edge sample of each view, and the best image edge on it.

    `offset` is that edge's distance along the normal in pixels. `quality`, from 0 to 1, is its
    strength times its orientation agreement, and `weight` its weight in refinement.
    """

    points: NDArray
    pixels: NDArray
    normals: NDArray
    visible: NDArray[np.bool_]
    offset: NDArray
    quality: NDArray
    weight: NDArray

    def get_positions(self, offsets: NDArray) -> NDArray:
        """Return the pixels (..., len(offsets), 2) at `offsets` outwards along each line."""
        return _compute_line_positions(self.pixels, self.normals, offsets)


def _compute_line_positions(pixels: NDArray, normals: NDArray, offsets: NDArray) -> NDArray:
    # One matrix product: broadcasting over a last axis of length 2 is many times slower.
    basis = np.zeros((4, 2 * len(offsets)), np.float32)
    basis[0, ::2] = basis[1, 1::2] = 1
    basis[2, ::2] = basis[3, 1::2] = offsets
    lines = np.concatenate([pixels, normals], axis=-1, dtype=np.float32).reshape(-1, 4)
    return (lines @ basis).reshape(*pixels.shape[:-1], len(offsets), 2)


def find_correspondences(
    pyramid: GradientPyramid,
    poses: Pose,
    views: MeshView,
    level: int,
    radius: int,
    region_model: RegionModel | None = None,
) -> CorrespondenceLines:
    """Search `radius` steps of 2**level pixels to both sides of each edge sample.

    With a `region_model`, silhouette positions that separate foreground from background colours
    are preferred.
    """
    frame, step = pyramid.frame, 2**level
    points = transform_points(poses, views.edges)
    points[..., 2] = np.maximum(points[..., 2], 1)
    pixels = frame.camera.project(points)
    normals = normalize_vectors(views.edge_normals @ poses[:, :2, :3].mT)
    steps = np.arange(-radius - 1, radius + 2)
    positions = _compute_line_positions((pixels - pyramid.origin) / step, normals, steps)
    magnitude, quality = _score_edges(
        sample_image(pyramid.get_gradients(level), positions, cv2.INTER_LINEAR), normals
    )
    weight = quality
    if pyramid.foreground is not None:
        side = _PARAMETERS.side_offset_steps
        offsets = np.arange(-radius - side, radius + side + 1) * step
        colour = sample_image(pyramid.foreground, _compute_line_positions(pixels, normals, offsets))
        penalty = np.where(views.outer, np.float32(_PARAMETERS.outer_colour_penalty), 0)
        boundary = colour[..., : -2 * side] * (1 - penalty[..., None] * colour[..., 2 * side :])
        weight = quality * (_PARAMETERS.occluded_edge_weight + boundary)
    scores = weight * np.exp(-((steps[1:-1] / radius) ** 2), dtype=np.float32)
    if region_model is not None:
        offsets, step_function = _make_region_kernel(radius)
        rgb = sample_image(frame.rgb, _compute_line_positions(pixels, normals, offsets * step))
        foreground = region_model.predict_foreground(views.edges, rgb)
        log_posterior = -np.arctanh(0.6 * (2 * foreground - 1)) @ step_function
        posterior = np.exp(log_posterior - log_posterior.max(axis=-1, keepdims=True))
        scores = np.where(views.outer[..., None], (scores + 0.05) * posterior, scores)
    best = scores.argmax(axis=-1)
    line_indices = np.arange(best.size).reshape(best.shape)
    first = line_indices * magnitude.shape[-1] + best
    low, peak, high = (magnitude.take(first + shift) for shift in range(3))
    subpixel = ((high - low) / (2 * np.maximum(2 * peak - low - high, 1e-3))).clip(-0.5, 0.5)
    visible = frame.contains_pixels(pixels, 2)
    if frame.depth is not None:
        sides = frame.sample_depth(_compute_line_positions(pixels, normals, np.array([-3, 3])))
        z = points[..., 2]
        occluder_depth = z - 3 * frame.estimate_depth_sigma(z) - 8 * step - 10
        visible &= ((sides == 0) | (sides > occluder_depth[..., None])).any(axis=-1)
    selected, offset = line_indices * scores.shape[-1] + best, (best - radius + subpixel) * step
    return CorrespondenceLines(
        points, pixels, normals, visible, offset, quality.take(selected), weight.take(selected)
    )


def _score_edges(gradients: NDArray, normals: NDArray) -> tuple[NDArray, NDArray]:
    """Return the gradient along each line, and the quality of its interior local maxima."""
    u, v = gradients[..., 0], gradients[..., 1]
    x, y = (normals[..., axis, None].astype(np.float32) for axis in (0, 1))
    energy = np.maximum(u * (x * x - y * y) + v * (2 * x * y), 0)
    magnitude = np.sqrt(energy)
    alignment = energy * energy / (u * u + v * v + 1e-6)
    quality = alignment * alignment * magnitude / (magnitude + _PARAMETERS.half_quality_gradient)
    is_peak = magnitude[..., 1:-1] >= np.maximum(magnitude[..., :-2], magnitude[..., 2:])
    return magnitude, np.where(is_peak, quality[..., 1:-1], 0)


@cache
def _make_region_kernel(radius: int) -> tuple[NDArray, NDArray]:
    """Return sample offsets, and a smoothed step function for each candidate boundary."""
    window = _PARAMETERS.region_window_steps
    offsets = np.arange(-radius - window, radius + window + 1)
    distances = offsets[:, None] - np.arange(-radius, radius + 1)
    kernel = np.where(np.abs(distances) <= window, np.tanh(distances / 1.5), 0)
    return offsets, kernel.astype(np.float32)


@dataclass(eq=False)
class SurfaceResiduals:
    """Projected surface samples, and their depth residuals where depth is `measured`."""

    points: NDArray
    normals: NDArray
    pixels: NDArray
    measured: NDArray[np.bool_]
    residuals: NDArray  # mm along the normal; positive if the measurement is behind the surface
    sigma: NDArray


def compute_surface_residuals(
    frame: TrackingFrame, poses: Pose, views: MeshView
) -> SurfaceResiduals:
    """Compare the surface samples of `views` with the frame's depth."""
    points = transform_points(poses, views.surface)
    normals = views.surface_normals @ poses[:, :3, :3].mT
    z = points[..., 2] = np.maximum(points[..., 2], 1)
    pixels = frame.camera.project(points)
    depth = frame.sample_depth(pixels)
    cosine = np.maximum(-np.einsum("...i,...i", points, normals) / z, 0.25)
    return SurfaceResiduals(
        points, normals, pixels, depth > 0, (depth - z) * cosine, frame.estimate_depth_sigma(z)
    )


def refine_poses(
    pyramid: GradientPyramid,
    poses: Pose,
    views: MeshView,
    centre: NDArray,
    level: int,
    radius: int,
    region_model: RegionModel | None = None,
) -> Pose:
    """Find correspondences once, then take robust Gauss-Newton steps with a shrinking cutoff."""
    frame, step = pyramid.frame, 2**level
    lines = find_correspondences(pyramid, poses, views, level, radius, region_model)
    outer_weight = lines.weight
    if region_model is not None:
        outer_weight = lines.weight + _PARAMETERS.region_only_weight
    line_weights = np.where(views.outer, outer_weight, _PARAMETERS.inner_edge_weight * lines.weight)
    line_weights = np.where(lines.visible, line_weights, 0) / step**2
    points, offset, cutoff = lines.points, lines.offset, 1.3 * radius * step
    for iteration in range(_PARAMETERS.iteration_count):
        if iteration:
            points = transform_points(poses, views.edges)
            points[..., 2] = np.maximum(points[..., 2], 1)
            displacement = frame.camera.project(points) - lines.pixels
            offset = lines.offset - np.einsum("...i,...i", displacement, lines.normals)
            cutoff = max(cutoff / 2, 1.5 * step)
        optimizer = PoseOptimizer(poses, centre)
        weights = line_weights * compute_tukey_weights(offset, cutoff)
        optimizer.add_line_constraints(frame.camera, points, lines.normals, offset, weights)
        pixel_mm = float(np.sort(optimizer.pivot[:, 2])[len(poses) // 2] / frame.camera.focal[0])
        if frame.depth is not None:
            surface = compute_surface_residuals(frame, poses, views)
            cutoff_mm = 2 * surface.sigma + cutoff * surface.points[..., 2] / frame.camera.focal[0]
            weights = compute_tukey_weights(surface.residuals, cutoff_mm)
            weights = np.where(surface.measured, weights, 0)
            weights /= surface.sigma**2 + (step * pixel_mm) ** 2
            optimizer.add_plane_constraints(
                surface.points, surface.normals, -surface.residuals, weights
            )
        poses = optimizer.solve_pose(0.06, translation_sigma=25 * step * max(pixel_mm, 1e-3))
    return poses
