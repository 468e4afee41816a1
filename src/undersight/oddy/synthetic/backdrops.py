"""Backgrounds of the rendered photos."""

from collections.abc import Callable

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform
from undersight.oddy.synthetic.textures import (
    ImageShape,
    Rng,
    apply_ramp,
    choose_item,
    make_grid,
    perturb_colour,
    sample_fractal_noise,
    sample_noise,
    sample_optional,
)

Backdrop = Callable[[Rng, ImageShape], np.ndarray]


def render_holder(rng: Rng, shape: ImageShape) -> np.ndarray:
    """Render black plastic with specular ribs, over all or a part of the image."""
    y, x = make_grid(shape)
    along, across = choose_item(rng, ((x, y), (y, x)))
    phase = (along + rng.normal(0, 0.01) * across) * sample_log_uniform(rng, 5, 70) + rng.random()
    wave = np.sin(2 * np.pi * phase)
    rib = choose_item(
        rng, (wave / 2 + 0.5, apply_ramp(wave - rng.uniform(-0.8, 0.9), 0.3), phase % 1)
    )
    sheen = np.clip(1 + rng.uniform(0.1, 0.7) * sample_noise(rng, shape, 3, 3), 0.1, 2)
    ribs = rib * sheen * sample_log_uniform(rng, 0.03, 0.3)
    if rng.random() < 0.6:
        top, bottom = rng.uniform(-0.1, 0.5), rng.uniform(0.8, 1.1)
        tray = (y > top) & (y < bottom) & (x > rng.uniform(-0.2, 0.1)) & (x < rng.uniform(0.7, 1.2))
        ribs = (ribs + rng.uniform(-0.02, 0.08)) * tray
    for _ in range(rng.integers(4)):  # ledges and their reflections
        ledge = np.abs(choose_item(rng, (x, y, y)) - rng.random()) < sample_log_uniform(
            rng, 0.003, 0.05
        )
        ribs = ribs + ledge * sheen * rng.uniform(-0.05, 0.2)
    return render_black_card(rng, shape) + ribs[..., None] * perturb_colour(rng, 1.0, 0.05)


def render_black_card(rng: Rng, shape: ImageShape) -> np.ndarray:
    """Render velvet or card, with dust."""
    level = sample_log_uniform(rng, 0.015, 0.2) * (
        1 + 0.15 * sample_fractal_noise(rng, shape, sample_log_uniform(rng, 2, 30))
    )
    dust = (rng.random(shape, np.float32) < sample_optional(rng, 0.5, 0, 0.002)) * np.float32(0.3)
    return (level + dust)[..., None] * perturb_colour(rng, 1.0, 0.07)


def render_paper(rng: Rng, shape: ImageShape) -> np.ndarray:
    """Render white, grey or coloured paper, optionally crumpled or ruled."""
    colour = perturb_colour(
        rng,
        choose_item(rng, (0.95, 0.9, 0.8, 0.7, 0.5, 0.35)),
        choose_item(rng, (0.015, 0.04, 0.25)),
    )
    level = 1 + sample_log_uniform(rng, 0.004, 0.06) * sample_fractal_noise(
        rng, shape, sample_log_uniform(rng, 2, 40)
    )
    if rng.random() < 0.3:
        y, x = make_grid(shape)
        for along in (y, x)[: rng.integers(1, 3)]:
            line = (along * sample_log_uniform(rng, 2, 16) + rng.random()) % 1 < 0.04
            level = level * (1 - rng.uniform(0.1, 0.7) * line)
    return level[..., None] * np.minimum(colour, 1)


def render_fabric(rng: Rng, shape: ImageShape) -> np.ndarray:
    """Render a plain weave in any colour, optionally striped or printed."""
    y, x = make_grid(shape)
    threads = sample_log_uniform(rng, 100, 600)
    weave = np.sin(threads * x) * np.sin(threads * y * shape[0] / shape[1])
    slubs = sample_noise(rng, shape, 150, 8) + sample_noise(rng, shape, 8, 220)
    level = (
        1
        + sample_log_uniform(rng, 0.02, 0.2) * (weave + 0.5 * slubs)
        + 0.05 * sample_fractal_noise(rng, shape, 3)
    )
    colour = np.minimum(perturb_colour(rng, rng.uniform(0.15, 0.8), rng.uniform(0.03, 0.5)), 1)
    pattern = choose_item(
        rng, (np.sin(sample_log_uniform(rng, 20, 150) * (x + rng.normal() * y)), slubs * 0)
    )
    pattern = pattern + sample_optional(rng, 0.3, 1, 2) * sample_fractal_noise(
        rng, shape, sample_log_uniform(rng, 4, 20)
    )
    other = colour * (perturb_colour(rng, 0.8, 0.3) - 1) * apply_ramp(pattern - 0.4, 0.3)[..., None]
    return level[..., None] * (colour + other)


def render_clutter(rng: Rng, shape: ImageShape) -> np.ndarray:
    """Render discs, triangles and strokes of all sizes, as hard negatives."""
    background, sigma = (
        perturb_colour(rng, rng.uniform(0.15, 0.8), 0.2),
        sample_log_uniform(rng, 0.08, 0.6),
    )
    image = np.full((*shape, 3), background, np.float32)
    max_size = sample_log_uniform(rng, 6, 120)
    for _ in range(int(sample_log_uniform(rng, 8, 300))):
        colour = perturb_colour(rng, background * np.exp(rng.normal(0, sigma)), sigma / 4).tolist()
        size = sample_log_uniform(rng, max_size / 8, max_size)
        points = (rng.random(2) * shape[::-1] + rng.normal(0, size, (3, 2))).astype(np.int32)
        kind = rng.integers(3)
        if kind == 0:
            cv2.circle(image, points[0].tolist(), int(size / 2), colour, -1)
        elif kind == 1:
            cv2.fillConvexPoly(image, points, colour)
        else:
            cv2.polylines(image, [points], False, colour, int(rng.integers(1, 4)))
    return image * (
        1 + sample_log_uniform(rng, 0.01, 0.15) * sample_fractal_noise(rng, shape, 6)[..., None]
    )
