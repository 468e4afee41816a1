"""Coupons, backgrounds and distractors, rendered once so that a scene only composites them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform
from undersight.oddy.coupons import METALS
from undersight.oddy.synthetic import backdrops, distractors
from undersight.oddy.synthetic.foils import render_foil, sample_style
from undersight.oddy.synthetic.textures import (
    Rng,
    choose_item,
    make_grid,
    perturb_colour,
    sample_noise,
    to_uint8,
)

FOIL_SHAPE = (112, 40)
BACKDROP_SHAPE = (224, 336)
Foils = dict[str, list[np.ndarray]]  # two coupons of each metal, from one photo


@dataclass(frozen=True)
class SpriteCache:
    """The rendered sprites, by type."""

    foils: list[Foils]
    dark: list[np.ndarray]
    other: list[np.ndarray]
    cluttered: list[np.ndarray]
    labels: list[np.ndarray]
    targets: list[np.ndarray]
    rulers: list[np.ndarray]
    debris: list[np.ndarray]


def build_sprite_cache(rng: Rng, size: int, photos: Sequence[np.ndarray]) -> SpriteCache:
    """Render ``size`` sets of six coupons, and other sprites. ``photos`` show no coupons."""
    indices = range(size // 4 + 1)
    dark = (backdrops.render_holder, backdrops.render_holder, backdrops.render_black_card)
    other = [
        choose_item(rng, (backdrops.render_paper, backdrops.render_fabric))(rng, BACKDROP_SHAPE)
        for _ in indices
    ]
    cluttered = [backdrops.render_clutter(rng, BACKDROP_SHAPE) for _ in indices[::3]]
    cluttered += [_render_collage(rng, photos) for _ in (range(size // 2 + 1) if photos else ())]
    return SpriteCache(
        foils=[_render_foils(rng, photos) for _ in range(size)],
        dark=[to_uint8(choose_item(rng, dark)(rng, BACKDROP_SHAPE)) for _ in indices],
        other=[to_uint8(backdrop) for backdrop in other],
        cluttered=[to_uint8(backdrop) for backdrop in cluttered],
        labels=[distractors.render_label(rng) for _ in indices],
        targets=[distractors.render_colour_target(rng) for _ in indices],
        rulers=[distractors.render_ruler(rng) for _ in indices[::4]],
        debris=[distractors.render_debris(rng) for _ in indices[::2]],
    )


def _render_collage(rng: Rng, photos: Sequence[np.ndarray]) -> np.ndarray:
    """Composite real photos at random scales and angles, as a background without coupons."""
    image = np.zeros((*BACKDROP_SHAPE, 3), np.float32)
    for layer in range(choose_item(rng, (1, 1, 2, 4, 8))):
        photo, scale_factor = choose_item(rng, photos), sample_log_uniform(rng, 0.3, 1.6)
        photo = cv2.resize(
            photo, None, fx=scale_factor, fy=scale_factor, interpolation=cv2.INTER_AREA
        )
        angle = choose_item(rng, (0, 90, rng.uniform(0, 360)))
        rotation = cv2.getRotationMatrix2D((rng.random(2) * photo.shape[1::-1]).tolist(), angle, 1)
        warped = cv2.warpAffine(
            photo, rotation, BACKDROP_SHAPE[::-1], borderMode=cv2.BORDER_REFLECT
        )
        warped = warped[..., choose_item(rng, (np.arange(3), np.arange(3), rng.permutation(3)))]
        mask = (sample_noise(rng, BACKDROP_SHAPE, 3, 4) > 0.5) | (layer == 0)
        gain = perturb_colour(
            rng, rng.uniform(0.6, 1.4) / 255, choose_item(rng, (0.03, 0.03, 0.25))
        )
        np.copyto(image, warped * gain, where=mask[..., None])
    return image


def _add_reflections(rng: Rng, foil: np.ndarray) -> np.ndarray:
    """Add the sharp, curved bands in which a polished foil reflects the room."""
    y, x = make_grid(FOIL_SHAPE)
    along = y + rng.normal(0, 0.12) * (x - 0.5) + rng.normal(0, 0.25) * (x - 0.5) ** 2
    knots = int(rng.integers(4, 10))
    bands = np.interp(along, np.sort(rng.random(knots)), rng.normal(0, 0.28, knots))
    return np.dstack([to_uint8(foil[..., :3] * np.exp(bands)[..., None] / 255), foil[..., 3]])


def _render_foils(rng: Rng, photos: Sequence[np.ndarray]) -> Foils:
    style = sample_style(rng)
    if rng.random() < 0.25:  # polished foil under a bare lamp: high contrast, with saturation
        style = replace(style, contrast=rng.uniform(0.8, 1.35))
    if rng.random() < 0.2:  # straight, dull edges, so that touching coupons have a faint boundary
        style = replace(style, rim=0.0, ragged=0.004, corner=0.0)
    polished = rng.random() < 0.25
    foils: Foils = {}
    for metal in METALS:
        severity = rng.random() ** (3.5 if metal == "Ag" else 2)  # most real coupons are clean
        lights = rng.integers(2**32, size=2)
        if rng.random() < 0.3:  # the glare continues across the pair, and hides their boundary
            lights[1] = lights[0]
        foils[metal] = [
            render_foil(
                metal,
                float(np.clip(severity + rng.normal(0, 0.05), 0, 1)),
                style,
                FOIL_SHAPE,
                rng,
                np.random.default_rng(light),
                photos if rng.random() < 0.6 else (),
            )
            for light in lights
        ]
        if polished and (metal != "Pb" or rng.random() < 0.4):
            foils[metal] = [_add_reflections(rng, foil) for foil in foils[metal]]
    return foils
