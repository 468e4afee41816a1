"""A linear classifier of mesh poses from the colour image alone.

`pose_weights.json` holds the weights of each model, with their provenance.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.geometry.views import MeshView
from undersight.handheld.tracking.initialization.colour_prior import to_log_opponent
from undersight.handheld.tracking.measurement.correspondence_lines import GradientPyramid
from undersight.handheld.tracking.measurement.pose_quality import PoseQuality, compute_masked_mean
from undersight.handheld.tracking.types import sample_image

PoseFeatures = dict[str, NDArray]  # one value per pose


@dataclass(frozen=True)
class PoseClassifierParameters:
    """Feature scales, and penalties for cases that the training data lacks. None is fitted."""

    reference_size_px: float = 20.0  # the geometric mean of the surface pixels' standard deviations
    reference_sample_count: int = 24  # surface colours in the kernel density estimate
    min_visibility: float = 0.8
    visibility_penalty: float = 10.0
    min_inner_detail: float = 0.16  # above the chance level in clutter
    inner_detail_bonus: float = 30.0
    max_hull_distance: float = 0.12  # over the view's extent
    min_convex_fraction: float = 0.9
    plain_shape_penalty: float = 5.0


_PARAMETERS = PoseClassifierParameters()


@cache
def load_weights(model_name: str) -> dict[str, float]:
    """Return the feature weights of the model "generic" or "mesh_colours"."""
    content = files(__package__).joinpath("pose_weights.json").read_text("utf-8")
    return json.loads(content)["models"][model_name]["weights"]


def compute_log_odds(
    weights: dict[str, float], features: PoseFeatures, quality: PoseQuality, is_plain: NDArray
) -> NDArray:
    """Return each pose's log odds of being correct, against the device being absent."""
    log_odds = sum(weight * features[name] for name, weight in weights.items())
    detail = np.maximum(quality.inner_detail - _PARAMETERS.min_inner_detail, 0)
    truncation = np.maximum(_PARAMETERS.min_visibility - quality.visibility, 0)
    log_odds += _PARAMETERS.inner_detail_bonus * detail
    log_odds -= _PARAMETERS.visibility_penalty * truncation
    is_ambiguous = is_plain & np.isnan(quality.colour)
    return log_odds - np.where(is_ambiguous, _PARAMETERS.plain_shape_penalty, 0)


def is_plain_shape(views: MeshView, quality: PoseQuality) -> NDArray:
    """Return which poses show only a convex silhouette, which any tile or window also has."""
    points, normals = views.edges, views.edge_normals
    hull_distance = (points @ normals.mT).max(axis=1) - (points * normals).sum(axis=2)
    extent = np.ptp(points, axis=1).max(axis=1, keepdims=True)
    on_hull = hull_distance < _PARAMETERS.max_hull_distance * extent
    is_convex = compute_masked_mean(on_hull, views.outer, 1) > _PARAMETERS.min_convex_fraction
    return is_convex & (quality.inner_detail < _PARAMETERS.min_inner_detail)


def compute_pose_features(
    pyramid: GradientPyramid,
    views: MeshView,
    level: int,
    quality: PoseQuality,
    face_colours: NDArray | None,
) -> PoseFeatures:
    """Return the features of a stack of poses.

    The occlusion-aware features are included if `pyramid` has a foreground map.
    """
    frame, lines, surface = pyramid.frame, quality.lines, quality.surface
    outer, support = views.outer & lines.visible, quality.line_support
    orientation = (lines.normals[..., 0] + 1j * lines.normals[..., 1]) ** 2
    side_pixels = lines.get_positions(np.array([-2.5, 2.5]) * 2**level)
    observed = to_log_opponent(sample_image(frame.rgb, surface.pixels))
    sides = to_log_opponent(sample_image(frame.rgb, side_pixels))
    reference, remaining = np.split(observed, [_PARAMETERS.reference_sample_count], axis=1)
    uniformity = _estimate_density(remaining, reference).mean(axis=1, keepdims=True) + 0.02
    inside, outside = (
        np.minimum(_estimate_density(sides[:, :, side], reference) / uniformity, 1)
        for side in (0, 1)
    )
    determinant = np.linalg.det(_compute_covariance(surface.pixels, surface.pixels))
    log_size = np.log(np.maximum(determinant, 1e-3) ** 0.25 / _PARAMETERS.reference_size_px)
    expected = None if face_colours is None else to_log_opponent(face_colours[views.faces])
    ones = np.ones(len(observed))
    features = {
        "silhouette": quality.silhouette,
        "creases": quality.creases,
        "anisotropy": np.abs(compute_masked_mean(support * orientation, outer, 0)),
        "colour": np.nan_to_num(quality.colour),
        "has_colour": np.isfinite(quality.colour).astype(float),
        "inside": compute_masked_mean(inside, outer, 0),  # the surface's colours reach the edge
        "outside": compute_masked_mean(outside, outer, 1),  # and continue beyond it
        "shading": _fit_shading(observed[..., :1], surface.normals),
        "pattern": 0 * ones if expected is None else _correlate_colours(observed, expected),
        "size": np.minimum(log_size, 0.5),  # small hypotheses fit by chance
        "bias": ones,
    }
    if pyramid.foreground is None or expected is None:
        return features

    # A silhouette sample without the device's colour inside it is occluded, and is weaker evidence
    # against the pose than one across which that colour continues without an edge.
    probability = sample_image(pyramid.foreground, side_pixels)
    visible, spill = inside * probability[..., 0], outside * probability[..., 1]
    surface_probability = sample_image(pyramid.foreground, surface.pixels)
    weights = surface_probability + 0.02
    weights /= weights.sum(axis=1, keepdims=True)
    residuals = observed - expected
    illumination = np.einsum("kn,kni->ki", weights, residuals)
    residuals -= illumination[:, None]
    chroma_error = np.einsum("kni,kni->kn", residuals[..., 1:], residuals[..., 1:])
    gradients = sample_image(
        pyramid.get_gradients(level), surface.pixels / 2**level, cv2.INTER_LINEAR
    )
    energy = np.hypot(gradients[..., 0], gradients[..., 1])
    sharp_support = lines.quality * np.exp(-((lines.offset / 2**level) ** 2) / 0.7)
    inner_fraction = (~views.outer).mean(axis=1)
    # Detail is relative to the pyramid level, at which a larger view matches less by chance.
    resolution = np.clip(log_size - level * np.log(2), -1.5, 1)
    return features | {
        "visible_edges": compute_masked_mean(visible * support, outer, 0),
        "visible_boundary": compute_masked_mean(visible * (1 - spill), outer, 0),
        "missing_edges": compute_masked_mean(visible * spill * (1 - support), outer, 1),
        "sharp_edges": compute_masked_mean(sharp_support, outer, 0),
        "inner_edges": inner_fraction * (quality.creases - 0.25),
        "foreground": surface_probability.mean(axis=1),
        "texture": np.einsum("kn,kn->k", weights, energy / (energy + 12)),
        "chroma_inliers": (surface_probability * np.exp(-chroma_error / 0.15)).mean(axis=1),
        "chroma_shift": np.minimum(np.hypot(*illumination[:, 1:].T), 2),
        "weighted_shading": _fit_shading(
            residuals[..., :1] * surface_probability[..., None], surface.normals
        ),
        "resolution": resolution,
        "resolved_edges": resolution * (quality.silhouette - 0.35),
    }


def _compute_covariance(first: NDArray, second: NDArray) -> NDArray:
    return (first - first.mean(axis=1, keepdims=True)).mT @ second / first.shape[1]


def _estimate_density(colours: NDArray, reference: NDArray) -> NDArray:
    """Return the mean Gaussian kernel between `colours` (k, n, 3) and `reference` (k, m, 3)."""
    exponent = colours @ reference.mT
    exponent -= np.einsum("kni,kni->kn", colours, colours)[..., None] / 2
    exponent -= np.einsum("kmi,kmi->km", reference, reference)[:, None] / 2
    averaging = np.full(reference.shape[1], 1 / reference.shape[1], np.float32)
    return np.exp(np.maximum(exponent, -30, out=exponent), out=exponent) @ averaging


def _fit_shading(luminance: NDArray, normals: NDArray) -> NDArray:
    """Return the variance fraction that one distant light explains, less its chance level."""
    covariance = _compute_covariance(normals, luminance)
    light = np.linalg.solve(_compute_covariance(normals, normals) + 0.01 * np.eye(3), covariance)
    explained = (light * covariance).sum(axis=(1, 2)) / (luminance.var(axis=(1, 2)) + 0.01)
    return explained - 3 / luminance.shape[1]


def _correlate_colours(observed: NDArray, expected: NDArray) -> NDArray:
    """Return the correlation of two stacks of colours; near 0 where either is uniform."""
    first, second = (colours.var(axis=1).mean(axis=1) + 0.03 for colours in (observed, expected))
    covariance = np.einsum("kii->k", _compute_covariance(observed, expected)) / 3
    return covariance / np.sqrt(first * second)
