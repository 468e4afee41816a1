"""Render one coupon: a bent, brushed, specular foil under a lamp."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform
from undersight.oddy.synthetic.corrosion import sample_corrosion
from undersight.oddy.synthetic.textures import (
    ImageShape,
    Rng,
    apply_ramp,
    blend_images,
    choose_item,
    make_grid,
    perturb_colour,
    sample_crop,
    sample_fractal_noise,
    sample_noise,
    sample_optional,
    to_uint8,
)

COPPER_COLOURS = ((0.93, 0.66, 0.54), (0.86, 0.54, 0.38), (0.80, 0.46, 0.25), (0.90, 0.70, 0.50))
SPECULARITY = {"Cu": 0.9, "Ag": 1.15, "Pb": 0.5}


@dataclass(frozen=True)
class FoilStyle:
    """How one museum cuts, polishes and lights its coupons."""

    colours: dict[str, np.ndarray]
    contrast: float  # between the foil's dull and bright parts: 0 under a light tent
    lamp_width: float
    bend: float
    fold: float
    dents: float
    brush: float
    brushed_along: bool
    corner: float
    ragged: float
    hole: bool
    rim: float


def sample_style(rng: Rng) -> FoilStyle:
    """Return a random style."""
    silver = rng.uniform(0.5, 0.95)
    lead = min(rng.uniform(0.2, 0.66), silver * rng.uniform(0.6, 1.0))
    warm, blue = rng.uniform(-0.025, 0.07), rng.uniform(-0.01, 0.14)
    copper = np.array(choose_item(rng, COPPER_COLOURS)) ** rng.uniform(0.7, 1.25)
    colours = {
        "Cu": perturb_colour(
            rng, copper * np.clip(silver + rng.normal(0.1, 0.12), 0.5, 1.05), 0.025
        ),
        "Ag": perturb_colour(rng, (silver, silver * (1 - warm / 4), silver * (1 - warm)), 0.008),
        "Pb": perturb_colour(rng, (lead * (1 - blue), lead, lead * (1 + blue)), 0.012),
    }
    return FoilStyle(
        colours,
        contrast=rng.uniform(0.08, 0.95),
        lamp_width=sample_log_uniform(rng, 0.4, 1.6),
        bend=rng.uniform(0.2, 1.1),
        fold=sample_optional(rng, 0.65, 0.4, 1.8),
        dents=sample_log_uniform(rng, 0.04, 0.5),
        brush=sample_log_uniform(rng, 0.008, 0.09),
        brushed_along=rng.random() < 0.7,
        corner=sample_optional(rng, 0.4, 0.05, 0.3),
        ragged=sample_log_uniform(rng, 0.004, 0.035),
        hole=rng.random() < 0.12,
        rim=sample_optional(rng, 0.65, 0.1, 0.6),
    )


def render_foil(
    metal: str,
    severity: float,
    style: FoilStyle,
    shape: ImageShape,
    surface: Rng,
    light: Rng,
    reflected: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """Return an upright coupon as uint8 RGBA.

    Parameters
    ----------
    severity : of the corrosion, from 0 to 1.
    surface, light : the same ``surface`` with another ``light`` is one coupon under another lamp.
    reflected : photos, one of which modulates the shading.
    """
    corrosion = sample_corrosion(surface, metal, severity, shape)
    alpha, inside = _sample_outline(surface, style, shape)
    lines = (surface.uniform(2, 9), 70) if style.brushed_along else (190, surface.uniform(1, 4))
    brush = style.brush * (
        sample_noise(surface, shape, *lines) + 0.4 * sample_noise(surface, shape, 160, 60)
    )
    dents = (
        style.dents
        * sample_fractal_noise(surface, shape, sample_log_uniform(surface, 1.2, 5))
        * (2 if metal == "Pb" else 1)
    )
    scratches = _render_scratches(surface, shape)
    slope, crease = _sample_slope(light, style, shape)
    facing = (slope + dents + 2.5 * brush - light.normal(0, 0.6)) / style.lamp_width
    glint = np.exp(-(facing**2))
    contrast = style.contrast * SPECULARITY[metal] * light.uniform(0.7, 1.2)
    mirrored = np.maximum(1 + contrast * (1.15 * glint - 0.55), 0.2)
    shading = mirrored * (1 + brush + crease + scratches)
    if reflected:
        texture = sample_crop(surface, choose_item(surface, reflected), shape)[..., 1]
        shading *= 1 + surface.uniform(0.02, 0.13) * (texture - texture.mean()) / (
            texture.std() + 0.02
        )
    rim = 1 - apply_ramp(inside - 0.035, 0.05)
    shading *= 1 + style.rim * rim * (sample_noise(light, shape, 4, 2) - 0.3)
    bare = style.colours[metal] * corrosion.tint * shading[..., None]
    bare += (0.22 * contrast * light.random() * glint**4)[..., None]  # the lamp itself is white
    matte = corrosion.product * (0.9 + 0.1 * shading[..., None])
    return to_uint8(np.dstack([blend_images(bare, matte, corrosion.coverage), alpha]))


def _sample_slope(rng: Rng, style: FoilStyle, shape: ImageShape) -> tuple[np.ndarray, np.ndarray]:
    """Return the foil's tilt towards the lamp, and the shading of its creases."""
    y, x = make_grid(shape)
    slope = style.bend * (
        0.7 * sample_noise(rng, shape, rng.uniform(2, 6), rng.uniform(1, 2.7))
        + rng.normal(0, 1.5) * (y - 0.5)
        + rng.normal(0, 0.8) * (x - 0.5)
    )
    crease = np.zeros(shape, np.float32)
    if style.fold:
        for position in (rng.uniform(0.1, 0.32), rng.uniform(0.1, 0.9))[
            : 2 if rng.random() < 0.35 else 1
        ]:
            offset = y - position + rng.normal(0, 0.035) * (x - 0.5)
            slope += (
                style.fold * rng.normal() * apply_ramp(-offset, sample_log_uniform(rng, 0.01, 0.15))
            )
            crease += rng.normal(0, 0.22) * np.exp(
                -((offset / sample_log_uniform(rng, 0.006, 0.03)) ** 2)
            )
    return slope, crease


def _sample_outline(rng: Rng, style: FoilStyle, shape: ImageShape) -> tuple[np.ndarray, np.ndarray]:
    """Return the opacity, and the distance from the edge in coupon widths."""
    y, x = make_grid(shape)
    aspect_ratio = shape[0] / shape[1]
    left, right = (
        style.ragged * np.abs(sample_noise(rng, (shape[0], 1), rng.uniform(2, 6), 1) + 0.5)
        for _ in "lr"
    )
    top, bottom = (
        style.ragged * (np.abs(sample_noise(rng, (1, shape[1]), 1, 3)) + rng.uniform(0, 5) * slant)
        for slant in (choose_item(rng, (x, 1 - x)), choose_item(rng, (x, 1 - x)))
    )
    across = np.minimum(x - left, 1 - x - right)
    along = np.minimum(y * aspect_ratio - top, (1 - y) * aspect_ratio - bottom)
    inside = np.minimum(across, along)
    if style.corner and rng.random() < 0.6:
        radius = style.corner
        outside = np.hypot(np.maximum(radius - across, 0), np.maximum(radius - along, 0))
        inside = np.minimum(inside, np.where(outside > 0, radius - outside, inside))
    elif style.corner:
        to_corner = choose_item(rng, (x, 1 - x)) + choose_item(rng, (y, 1 - y)) * aspect_ratio
        inside = np.minimum(inside, (to_corner - 1.3 * style.corner) * 0.7)
    if style.hole:
        inside = np.minimum(inside, np.hypot(x - 0.5, y * aspect_ratio - 0.3) - 0.08)
    return apply_ramp(inside + 0.3 / shape[1], 1 / shape[1]), inside


def _render_scratches(rng: Rng, shape: ImageShape) -> np.ndarray:
    lines = np.full(shape, 128, np.uint8)
    for _ in range(rng.poisson(2)):
        start = rng.random(2) * shape[::-1]
        end = start + rng.normal(0, 0.4 * shape[1], 2)
        ends = np.array([start, end], int).tolist()
        cv2.line(lines, ends[0], ends[1], int(rng.integers(100, 170)), 1, cv2.LINE_AA)
    return (lines.astype(np.float32) - 128) / 200
