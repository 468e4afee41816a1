"""Template matching of a mesh from all viewpoints, after LINEMOD.

Hinterstoisser et al. (2012): gradient and surface-normal orientations are quantised and spread,
so that a template's score is a sum of a few dozen bytes, evaluated on a coarse grid. Here the
frame is scaled instead of the templates, and colour is a third modality.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.geometry import Pose, make_pose
from undersight.geometry.views import (
    MeshView,
    ViewSampler,
    get_camera_position,
    make_look_at_pose,
    normalize_vectors,
    sample_farthest_points,
)
from undersight.handheld.tracking.initialization.colour_prior import SelfSimilarityMap
from undersight.handheld.tracking.measurement.correspondence_lines import (
    compute_double_angle_gradients,
)
from undersight.handheld.tracking.types import SearchBox, TrackingFrame

_VIEWPOINT_COUNT, _ROLL_COUNT = 200, 24
_DISTANCE_RADII = 7  # of the camera from the device
_RADIUS_PX, _CELL_PX = 24, 4  # of a template and of a grid cell, in the scaled frame
_HALF_SPAN = 14  # of a template in response pixels, which are half cells
_SPAN = 2 * _HALF_SPAN + 1
_ORIENTATION_COUNT = 8
_NORMAL_CHANNEL, _INSIDE_CHANNEL, _OUTSIDE_CHANNEL = 8, 16, 17  # gradient channels come first
_MAX_RESPONSE = 4
_NORMAL_POINT_COUNT, _OUTSIDE_POINT_COUNT = 12, 9
_BLOCK_CELL_COUNT = 256  # per batch, so that the sums stay in the CPU cache
_MAX_LINEAR_DOWNSCALE = 1.7


@dataclass(frozen=True)
class TemplateParameters:
    """Feature counts and thresholds. A template's responses must sum to at most 255."""

    edge_point_count: int = 32
    inside_point_count: int = 9
    max_outside_response: int = 4
    min_gradient_energy: float = 4.0  # (grey levels per pixel)²
    min_relative_energy: float = 0.5  # of the local mean: fine texture has every orientation
    half_response_texture: float = np.inf  # gradient energy that halves the inside response
    surround_weight: float = 0.0  # in the colour prior of a cell
    min_cell_prior: float = 0.15
    min_edge_density: float = 0.15
    min_depth_density: float = 0.15
    max_cell_count: int = 900  # per scale, where colour can rank the cells
    max_matched_cell_count: int = 100
    templates_per_cell: int = 10


@dataclass(eq=False)
class TemplateQuery:
    """What to match, and where."""

    frame: TrackingFrame
    image: NDArray  # the source of gradients
    foreground: NDArray | None  # the probability map of the device's colours, if these are known
    assume_uniform_colour: bool
    box: SearchBox | None  # contains the device's centre
    templates: NDArray  # indices
    parameters: TemplateParameters


class TemplateBank:
    """`views` of a mesh from the directions `viewpoints`, each at several in-plane rotations."""

    def __init__(self, sampler: ViewSampler) -> None:
        self.centre, self.radius = sampler.centre, sampler.radius
        indices = np.arange(_VIEWPOINT_COUNT)
        height = 1 - (2 * indices + 1) / _VIEWPOINT_COUNT  # a Fibonacci sphere
        azimuth, ring = indices * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - height**2)
        self.viewpoints = np.column_stack([ring * np.cos(azimuth), ring * np.sin(azimuth), height])
        positions = self.centre + _DISTANCE_RADII * self.radius * self.viewpoints
        dense = MeshView.stack([sampler.sample_view(origin, 128, 160, 96) for origin in positions])
        edge, surface = (indices[:, None], sample_farthest_points(dense.edges, 56)), np.s_[:, :40]
        self.dense_views = dense
        self.views = MeshView(
            dense.edges[edge],
            dense.edge_normals[edge],
            dense.outer[edge],
            dense.surface[surface],
            dense.surface_normals[surface],
            dense.faces[surface],
            dense.inner_edge_ratio,
        )
        angles = 2 * np.pi * np.arange(_ROLL_COUNT) / _ROLL_COUNT
        rolls = np.array([make_pose([0, 0, angle], [0, 0, 0]) for angle in angles])
        poses = np.array([make_look_at_pose(origin, self.centre) for origin in positions])
        rotations = (rolls @ poses[:, None])[..., :3, :3]
        self.rotations = rotations.reshape(-1, 3, 3)
        self.features = self._build_features(rotations)

    def _build_features(self, rotations: NDArray) -> dict[str, NDArray]:
        """Return, per modality, (templates, points) indices into a flattened response patch."""
        views, rows = self.views, np.arange(_VIEWPOINT_COUNT)[:, None]

        def compute_indices(points: NDArray, channel: NDArray | int) -> NDArray:
            rotated = (points - self.centre)[:, None] @ rotations.mT / self.radius
            scale = _DISTANCE_RADII / (_DISTANCE_RADII + rotated[..., 2:])
            offsets = np.rint(rotated[..., :2] * scale * 2 * _RADIUS_PX / _CELL_PX)
            x, y = np.moveaxis(offsets.clip(-_HALF_SPAN, _HALF_SPAN).astype(int), -1, 0)
            indices = (channel * _SPAN + y + _HALF_SPAN) * _SPAN + x + _HALF_SPAN
            return indices.reshape(len(self.rotations), -1)

        def compute_orientations(normals: NDArray, period: float) -> NDArray:
            rotated = normals[:, None] @ rotations.mT
            return _quantize_angles(np.arctan2(rotated[..., 1], rotated[..., 0]), period)

        surface = np.s_[:, :_NORMAL_POINT_COUNT]
        outer = rows, np.argsort(~views.outer, axis=1, kind="stable")[:, :_OUTSIDE_POINT_COUNT]
        outside = views.edges[outer] + views.edge_normals[outer] * 0.17 * self.radius
        channels = _NORMAL_CHANNEL + compute_orientations(views.surface_normals[surface], 2 * np.pi)
        return {
            "edges": compute_indices(views.edges, compute_orientations(views.edge_normals, np.pi)),
            "normals": compute_indices(views.surface[surface], channels),
            "inside": compute_indices(views.surface[surface], _INSIDE_CHANNEL),
            "outside": compute_indices(outside, _OUTSIDE_CHANNEL),
        }

    def get_nearest_views(self, poses: Pose) -> MeshView:
        """Return the stored view nearest to each of a stack of poses."""
        directions = get_camera_position(poses) - self.centre
        return self.views[(directions @ self.viewpoints.T).argmax(axis=1)]

    def select_templates(self, pose: Pose, max_angle_deg: float) -> NDArray:
        """Return the indices of the templates within `max_angle_deg` of `pose`."""
        centre = pose[:3, :3] @ self.centre + pose[:3, 3]
        rotation = _rotate_onto_rays(normalize_vectors(centre)[None])[0].T @ pose[:3, :3]
        cosines = ((self.rotations * rotation).sum(axis=(1, 2)) - 1) / 2
        return np.flatnonzero(cosines > np.cos(np.radians(max_angle_deg)))

    def match_templates(
        self, query: TemplateQuery, distance: float, count: int
    ) -> tuple[Pose, NDArray]:
        """Return the best `count` poses at one `distance` in mm, and their scores."""
        frame, parameters = query.frame, query.parameters
        scale = _RADIUS_PX * distance / (self.radius * frame.camera.focal)
        columns, rows = np.maximum(np.rint(frame.camera.shape[::-1] * scale), 8).astype(int)
        camera = frame.camera.resize_to((rows, columns))
        image, similarity = _resize_image(query.image, camera.shape[::-1]), None
        responses, energy, y, x = self._compute_responses(query, image, distance)
        features = [self.features["edges"][:, : parameters.edge_point_count]]
        if frame.depth is not None:
            features.append(self.features["normals"])
        if query.foreground is not None or query.assume_uniform_colour:
            if query.foreground is not None:
                foreground = _resize_image(query.foreground, camera.shape[::-1])
                prior = _add_colour_responses(responses, foreground, energy, parameters)[y, x]
            else:
                similarity = SelfSimilarityMap(image[::2, ::2], _HALF_SPAN)
                prior = similarity.compute_centre_surround(y, x)
            cell_count = min(parameters.max_cell_count, (prior > parameters.min_cell_prior).sum())
            selected = np.argsort(-prior)[:cell_count]
            y, x = y[selected], x[selected]
            features.append(self.features["inside"][:, : parameters.inside_point_count])
            features.append(self.features["outside"])
        if not len(x):
            return np.zeros((0, 4, 4)), np.zeros(0)
        indices = np.hstack([modality[query.templates] for modality in features])
        templates, cells, scores = _find_best_matches(
            responses, similarity, y, x, indices, count, parameters
        )
        rays = camera.unproject(np.column_stack([x[cells], y[cells]]) * 2)
        rotations = self.rotations[query.templates[templates]]
        poses = np.tile(np.eye(4), (len(templates), 1, 1))
        poses[:, :3, :3] = _rotate_onto_rays(normalize_vectors(rays)) @ rotations
        poses[:, :3, 3] = rays * distance - poses[:, :3, :3] @ self.centre
        return poses, scores

    def _compute_responses(
        self, query: TemplateQuery, image: NDArray, distance: float
    ) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Return responses (channels, rows, columns), gradient energy, and candidate y and x."""
        frame, parameters, size = query.frame, query.parameters, image.shape[1::-1]
        gradients = compute_double_angle_gradients(image)
        energy, angle = cv2.cartToPolar(gradients[..., 0], gradients[..., 1])
        is_edge = energy > parameters.min_gradient_energy
        is_edge &= energy > parameters.min_relative_energy * cv2.blur(energy, (5, 5))
        edges = _spread_orientations(_quantize_angles(angle, 2 * np.pi), is_edge, 5)
        responses = np.zeros((_OUTSIDE_CHANNEL + 1, *edges.shape[1:]), np.uint8)
        responses[:_NORMAL_CHANNEL] = edges
        edge_density = cv2.blur((edges.max(axis=0) > 0).astype(np.float32), (_SPAN - 4,) * 2)
        is_candidate = edge_density > parameters.min_edge_density
        if frame.depth is not None:
            depth = cv2.resize(frame.depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
            depth = cv2.medianBlur(depth, 3)
            depth_error = np.abs(depth - distance + 0.4 * self.radius) - 0.08 * distance
            dx, dy = (cv2.Sobel(depth, cv2.CV_32F, *order, ksize=5) for order in ((1, 0), (0, 1)))
            responses[_NORMAL_CHANNEL:_INSIDE_CHANNEL] = _spread_orientations(
                _quantize_angles(cv2.phase(dx, dy), 2 * np.pi), depth_error < self.radius, 3
            )
            in_range = (depth_error[::2, ::2] < self.radius / 2).astype(np.float32)
            is_candidate &= cv2.blur(in_range, (11, 11)) > parameters.min_depth_density
        is_candidate[1::2] = is_candidate[:, 1::2] = False
        y, x = np.nonzero(is_candidate)
        if query.box is not None:
            low, high = np.reshape(query.box, (2, 2)) * size / frame.camera.shape[::-1] / 2
            in_box = (x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1])
            y, x = y[in_box], x[in_box]
        return responses, energy, y, x


def _add_colour_responses(
    responses: NDArray, foreground: NDArray, energy: NDArray, parameters: TemplateParameters
) -> NDArray:
    """Fill the inside and outside channels; return each position's prior of being the centre."""
    foreground, energy = (cv2.blur(image, (3, 3))[::2, ::2] for image in (foreground, energy))
    smoothness: NDArray = 1 / (1 + energy / parameters.half_response_texture)
    saturated = np.minimum(foreground * 1.3, 1)
    responses[_INSIDE_CHANNEL] = np.rint(_MAX_RESPONSE * saturated * smoothness)
    responses[_OUTSIDE_CHANNEL] = np.rint(parameters.max_outside_response * (1 - saturated))
    centre, surround = (cv2.blur(foreground * smoothness, (side, side)) for side in (11, _SPAN))
    return centre - parameters.surround_weight * surround


def _find_best_matches(
    responses: NDArray,
    similarity: SelfSimilarityMap | None,
    y: NDArray,
    x: NDArray,
    features: NDArray,
    count: int,
    parameters: TemplateParameters,
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the templates, cells and scores of the best matches, a few from each cell."""
    padded = np.pad(responses, [(0, 0), (_HALF_SPAN, _HALF_SPAN), (_HALF_SPAN, _HALF_SPAN)])
    is_used = np.bincount(features.ravel()) > 0
    positions = np.unravel_index(np.flatnonzero(is_used), (len(padded), _SPAN, _SPAN))
    starts, corners = np.ravel_multi_index(positions, padded.shape), y * padded.shape[2] + x
    columns = np.ascontiguousarray((np.cumsum(is_used) - 1)[features].T)
    inside, outside = np.searchsorted(positions[0], [_INSIDE_CHANNEL, _OUTSIDE_CHANNEL])
    dy, dx = (offsets[inside:] - _HALF_SPAN for offsets in positions[1:])

    def sum_responses(cells: NDArray) -> NDArray:
        patches = padded.take(starts[:, None] + corners[cells])
        if similarity is not None:
            patches[inside:] = similarity.compute_similarity(y[cells], x[cells], dy, dx)
            patches[outside:] = _MAX_RESPONSE - patches[outside:]
        totals = np.zeros((len(features), len(cells)), np.uint8)
        for start in range(0, len(features), 1024):
            block = totals[start : start + 1024]
            for column in columns[:, start : start + 1024]:
                block += patches.take(column, axis=0)
        return totals

    blocks = np.array_split(np.arange(len(x)), -(-len(x) // _BLOCK_CELL_COUNT))
    peaks = np.concatenate([sum_responses(block).max(axis=0) for block in blocks])
    cell_count = min(count // 2, parameters.max_matched_cell_count)
    cells = np.argsort(255 - peaks, kind="stable")[:cell_count]
    table = np.ascontiguousarray(sum_responses(cells).T)
    best = np.argsort(255 - table, axis=1, kind="stable")[:, : parameters.templates_per_cell]
    # The rank penalty spreads the matches over cells.
    scores = np.take_along_axis(table, best, axis=1) - np.arange(best.shape[1], dtype=float)
    top = np.argsort(-scores.ravel(), kind="stable")[:count]
    return best.ravel()[top], cells[top // best.shape[1]], scores.ravel()[top]


def _resize_image(image: NDArray, size: tuple[int, ...]) -> NDArray:
    while image.shape[1] >= _MAX_LINEAR_DOWNSCALE * size[0]:
        image = cv2.resize(image, None, fx=0.5, fy=0.5)
    return cv2.resize(image, size)


def _quantize_angles(angles: NDArray, period: float) -> NDArray:
    bins = np.rint(angles * (_ORIENTATION_COUNT / period)).astype(np.int16)
    return bins & (_ORIENTATION_COUNT - 1)


def _spread_orientations(orientations: NDArray, mask: NDArray, width: int) -> NDArray:
    """Return half-resolution responses: 4 near a pixel of that orientation, 1 of an adjacent."""
    bits = np.where(mask, 1 << orientations, 0).astype(np.uint8)
    rows, columns = bits.shape
    bits = np.pad(bits, width // 2)
    bits = np.bitwise_or.reduce([bits[k : k + rows : 2] for k in range(width)])
    bits = np.bitwise_or.reduce([bits[:, k : k + columns : 2] for k in range(width)])
    exact = (np.arange(256) >> np.arange(_ORIENTATION_COUNT)[:, None]) & 1
    adjacent = np.roll(exact, 1, axis=0) | np.roll(exact, -1, axis=0)
    return np.maximum(_MAX_RESPONSE * exact, adjacent).astype(np.uint8).take(bits, axis=1)


def _rotate_onto_rays(rays: NDArray) -> NDArray:
    """Return the minimal rotations that map the optical axis to the unit `rays` (n, 3)."""
    skew = np.zeros((len(rays), 3, 3))
    skew[:, :2, 2], skew[:, 2, :2] = rays[:, :2], -rays[:, :2]
    return np.eye(3) + skew + skew @ skew / (1 + rays[:, 2, None, None])
