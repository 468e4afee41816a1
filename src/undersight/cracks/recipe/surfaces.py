"""Uncracked surfaces as float32 log brightness around 0, photographed or procedural."""

from collections.abc import Sequence

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform
from undersight.cracks.recipe.fields import (
    SIDE,
    Random,
    apply_soft_threshold,
    blur_image,
    sample_fractal_noise,
    sample_line_distance,
    sample_noise,
    shift_image,
)


def render_surface(rng: Random, photos: Sequence[np.ndarray]) -> np.ndarray:
    """Render one weathered material. ``photos`` are uint8 grey images of sound surfaces."""
    kind = rng.random()
    if kind < 0.4:
        field = sample_photo_field(
            rng, photos, sample_log_uniform(rng, 0.25, 1.3)
        ) * sample_log_uniform(rng, 0.8, 3)
    elif kind < 0.65:
        field = _render_aggregate(rng)
    elif kind < 0.9:
        field = _render_plaster(rng)
    else:
        field = sample_fractal_noise(rng, sample_log_uniform(rng, 3, 80)) * sample_log_uniform(
            rng, 0.004, 0.06
        )
    for render_weathering, probability in (
        (_render_pores, 0.35),
        (_render_mould, 0.3),
        (_render_stains, 0.3),
        (_render_streaks, 0.15),
        (_render_ridges, 0.1),
    ):
        if rng.random() < probability:
            field = field + render_weathering(rng)
    return np.asarray(field + sample_noise(rng, 120) * rng.uniform(0, 0.12), np.float32)


def sample_photo_field(
    rng: Random, photos: Sequence[np.ndarray], scale_factor: float
) -> np.ndarray:
    """Sample a rotated view of a photo at ``scale_factor``, reflected at its border."""
    photo = photos[int(rng.integers(len(photos)))]
    method = cv2.INTER_AREA if scale_factor < 1 else cv2.INTER_CUBIC
    field = np.log(
        cv2.resize(photo, None, fx=scale_factor, fy=scale_factor, interpolation=method)
        + np.float32(8)
    )
    matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1)
    matrix[:, 2] = rng.uniform(0.3, 0.7, 2) * field.shape[::-1] - matrix[:, :2].sum(1) * SIDE / 2
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    field = cv2.warpAffine(field, matrix, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(field - field.mean())


def _render_aggregate(rng: Random) -> np.ndarray:
    """Asphalt or exposed aggregate: light and dark stones in a grainy binder."""
    size, stretch, angle = (
        sample_log_uniform(rng, 1.1, 5),
        sample_log_uniform(rng, 1, 2),
        rng.uniform(0, np.pi),
    )
    field = sample_noise(rng, sample_log_uniform(rng, 1, 2), stretch, angle) * rng.uniform(0.3, 1)
    field += sample_fractal_noise(rng, size * 6, 0.9) * rng.uniform(0.1, 0.6)
    for sign in (1, -1, rng.choice((1, -1))):
        stones = apply_soft_threshold(
            sample_noise(rng, size * sample_log_uniform(rng, 1, 2), stretch, angle),
            rng.uniform(0.5, 2),
            0.6,
        )
        field += stones * float(sign * rng.uniform(0.5, 3))
    return field * sample_log_uniform(rng, 0.025, 0.16)


def _render_plaster(rng: Random) -> np.ndarray:
    """Relief under slanting light: render, rolled paint, or a broom's or trowel's marks."""
    size, angle = sample_log_uniform(rng, 2, 12), rng.uniform(0, np.pi)
    height = sample_noise(rng, size, sample_log_uniform(rng, 1, 7), angle)
    kind = rng.random()
    if kind < 0.4:  # the sharp crests that a roller pulls up
        height = (
            np.exp(-np.abs(height) * 2.5)
            * apply_soft_threshold(sample_noise(rng, size * 2), -0.2, 1.5)
            * 3
        )
    elif kind < 0.65:  # a knockdown finish
        height = (
            apply_soft_threshold(
                height + 0.3 * sample_noise(rng, size / 2), rng.uniform(-0.5, 1), 0.7
            )
            * 2
        )
    height += sample_noise(rng, sample_log_uniform(rng, 1.2, 3)) * rng.uniform(0.02, 0.25)
    light_angle = angle + np.pi / 2 + rng.normal(0, 0.6)
    slope = blur_image(
        height - shift_image(height, (np.cos(light_angle), np.sin(light_angle))), 0.6
    )
    slope /= slope.std()
    shading = np.where(slope > 0, slope * rng.uniform(0.2, 1), slope)
    return shading * sample_log_uniform(rng, 0.02, 0.14) * (1 + 0.3 * sample_noise(rng, 90))


def _render_ridges(rng: Random) -> np.ndarray:
    """Wandering ridges of paint or mortar, all one way: lit on one side and dark on the other."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    heading, heading_sigma, steps = (
        rng.uniform(0, np.pi),
        rng.uniform(0.1, 0.6),
        sample_log_uniform(rng, 3, 12),
    )
    for _ in range(int(sample_log_uniform(rng, 200, 1500) / steps)):
        headings = heading + rng.normal(
            0, heading_sigma, 2 + int(steps * sample_log_uniform(rng, 0.4, 1.6))
        )
        path = np.cumsum(5 * np.column_stack([np.cos(headings), np.sin(headings)]), axis=0)
        path += rng.uniform(0, SIDE, 2) - path.mean(axis=0)
        height, width = int(sample_log_uniform(rng, 50, 255)), int(rng.integers(1, 4))
        cv2.polylines(canvas, [(path * 16).astype(np.int32)], False, height, width, cv2.LINE_AA, 4)
    relief = blur_image(canvas.astype(np.float32), sample_log_uniform(rng, 0.6, 1.6))
    light_angle = heading + np.pi / 2 + rng.normal(0, 0.4)
    slope = relief - shift_image(relief, (np.cos(light_angle), np.sin(light_angle)))
    slope = np.where(slope > 0, slope * rng.uniform(0.3, 1), slope)
    return np.asarray(slope / np.abs(slope).max() * sample_log_uniform(rng, 0.15, 0.7))


def _render_pores(rng: Random) -> np.ndarray:
    """Blowholes, grit and splashes of paint."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    size = sample_log_uniform(rng, 0.8, 6)
    for _ in range(int(sample_log_uniform(rng, 3, 500 / size))):
        radius = size * sample_log_uniform(rng, 0.4, 2)
        axes = (2 * radius, 2 * radius * sample_log_uniform(rng, 1, 2.2))
        box = (tuple(rng.uniform(0, SIDE, 2)), axes, rng.uniform(0, 180))
        cv2.ellipse(canvas, box, int(rng.integers(130, 256)), -1, cv2.LINE_AA)
    spots = canvas.astype(np.float32) / 255
    spots *= apply_soft_threshold(sample_noise(rng, max(size, 1.5)), -1.2, 1)
    highlights = shift_image(spots, rng.normal(0, 1.2, 2)) * rng.uniform(0, 0.25)
    return (
        spots
        * (rng.uniform(0.2, 0.7) if rng.random() < 0.25 else -sample_log_uniform(rng, 0.3, 1.6))
        + highlights
    )


def _render_mould(rng: Random) -> np.ndarray:
    """Dark speckles that gather in patches."""
    speckles = sample_noise(rng, sample_log_uniform(rng, 1.2, 4), sample_log_uniform(rng, 1, 3))
    density = sample_fractal_noise(rng, sample_log_uniform(rng, 15, 90), 0.7) * rng.uniform(0.3, 1)
    return -apply_soft_threshold(
        speckles + density, rng.uniform(0.3, 1.8), 1.2
    ) * sample_log_uniform(rng, 0.15, 0.9)


def _render_stains(rng: Random) -> np.ndarray:
    """Damp, oil or flaking paint, with ragged borders."""
    field = sample_fractal_noise(rng, sample_log_uniform(rng, 15, 110), rng.uniform(0.35, 0.75))
    stain = apply_soft_threshold(field, rng.uniform(0, 1.6), sample_log_uniform(rng, 0.05, 1))
    return stain * sample_log_uniform(rng, 0.1, 0.8) * (1 if rng.random() < 0.3 else -1)


def _render_streaks(rng: Random) -> np.ndarray:
    """Run-off streaks or a tyre mark."""
    if rng.random() < 0.5:
        streaks = sample_noise(rng, sample_log_uniform(rng, 4, 20), sample_log_uniform(rng, 8, 40))
        return -apply_soft_threshold(streaks, rng.uniform(0.3, 1.3), 1.5) * sample_log_uniform(
            rng, 0.1, 0.5
        )
    band = (
        sample_line_distance(rng) + sample_noise(rng, 70) * rng.uniform(0, 8)
    ) / sample_log_uniform(rng, 5, 25)
    return (
        -np.exp(-band * band)
        * sample_log_uniform(rng, 0.1, 0.6)
        * (1 + 0.3 * sample_fractal_noise(rng, 12))
    )
