"""The appearance of corrosion: films that tint the metal, and opaque spots and crusts."""

from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform
from undersight.oddy.synthetic.textures import (
    ImageShape,
    Rng,
    apply_ramp,
    blend_images,
    choose_item,
    make_grid,
    perturb_colour,
    sample_fractal_noise,
    sample_noise,
)

# RGB transmittance at a third, two thirds and all of the maximum film thickness.
FILM_TRANSMITTANCES = {
    "Cu": (
        ((0.95, 0.76, 0.62), (0.62, 0.44, 0.42), (0.20, 0.26, 0.34)),
        ((0.92, 0.66, 0.62), (0.62, 0.38, 0.62), (0.26, 0.38, 0.66)),
        ((0.90, 0.84, 0.62), (0.58, 0.56, 0.44), (0.30, 0.34, 0.36)),
        ((0.90, 0.68, 0.58), (0.74, 0.36, 0.32), (0.42, 0.22, 0.25)),
    ),
    "Ag": (
        ((0.95, 0.87, 0.66), (0.70, 0.53, 0.36), (0.28, 0.25, 0.38)),
        ((0.88, 0.83, 0.72), (0.56, 0.50, 0.44), (0.20, 0.19, 0.20)),
        ((0.94, 0.82, 0.68), (0.64, 0.46, 0.56), (0.28, 0.38, 0.56)),
    ),
    "Pb": (
        ((0.76, 0.76, 0.80), (0.56, 0.56, 0.64), (0.42, 0.42, 0.48)),
        ((0.74, 0.78, 0.94), (0.60, 0.56, 0.82), (0.48, 0.42, 0.52)),
    ),
}
WHITE, ORANGE, BLUE, BLACK = (0.88, 0.88, 0.85), (0.8, 0.5, 0.2), (0.35, 0.65, 0.66), (0.1,) * 3
PRODUCT_COLOURS = {
    "Cu": (BLACK, BLACK, (0.28, 0.14, 0.09), BLUE, (0.4, 0.58, 0.4), WHITE),
    "Ag": (BLACK, (0.35, 0.25, 0.16), (0.25, 0.22, 0.3), (0.6, 0.42, 0.2)),
    "Pb": (WHITE, WHITE, WHITE, (0.72, 0.73, 0.74), (0.82, 0.78, 0.55), ORANGE),
}
# Of a film, spots and a crust.
DOMINANT_TYPE_PROBABILITIES = {
    "Cu": (0.7, 0.15, 0.15),
    "Ag": (0.8, 0.15, 0.05),
    "Pb": (0.35, 0.15, 0.5),
}


@dataclass(frozen=True)
class Corrosion:
    """``tint`` multiplies the metal's colour; the matte ``product`` has opacity ``coverage``."""

    tint: np.ndarray
    coverage: np.ndarray
    product: np.ndarray


def sample_corrosion(rng: Rng, metal: str, severity: float, shape: ImageShape) -> Corrosion:
    """``severity`` runs from 0 (clean) to 1. It applies fully to the dominant type alone."""
    amounts = severity * rng.uniform(0, 0.8, 3) ** 2
    amounts[rng.choice(3, p=DOMINANT_TYPE_PROBABILITIES[metal])] = severity
    film, spots, crust = amounts.tolist()
    y, x = make_grid(shape)
    exposed = (
        sample_fractal_noise(rng, shape, sample_log_uniform(rng, 1, 4)) * rng.uniform(0.3, 1)
        + (y - 0.5) * rng.uniform(-1, 3.5)
        + (np.abs(x - 0.5) - 0.25) * rng.uniform(0, 3)
    )
    exposed = (exposed - exposed.mean()) / exposed.std()
    thickness = film * (1 + rng.uniform(0.05, 0.35) * exposed)
    ramp = np.array([(1, 1, 1), *choose_item(rng, FILM_TRANSMITTANCES[metal])], np.float32)
    tint = np.dstack([np.interp(thickness, (0, 0.33, 0.66, 1), part) for part in ramp.T])
    grain = sample_noise(rng, shape, 90, 32)
    haze = 0.55 * crust * np.clip(1 + 0.3 * exposed, 0, 2)
    patches = apply_ramp(exposed + 0.4 * grain - (4.2 - 5 * crust), 0.8) * min(1, 2 * crust)
    coverage = np.maximum(np.maximum(haze, patches), _render_spots(rng, spots, shape))
    colour = perturb_colour(rng, choose_item(rng, PRODUCT_COLOURS[metal]), 0.04) * rng.uniform(
        0.8, 1.05
    )
    second = perturb_colour(rng, choose_item(rng, PRODUCT_COLOURS[metal]), 0.04)
    product = blend_images(
        colour, second, apply_ramp(sample_fractal_noise(rng, shape, 3) - 1, 1)
    ) * (1 + 0.07 * grain[..., None])
    return Corrosion(tint.astype(np.float32), np.clip(coverage, 0, 1), product)


def _render_spots(rng: Rng, amount: float, shape: ImageShape) -> np.ndarray:
    spots = np.zeros(shape, np.uint8)
    count = int(130 * amount**2)
    for x, y, size in rng.random((count, 3)):
        radius = shape[1] * (0.015 + 0.07 * amount * size) * 16
        centre = int(x * shape[1] * 16), int(y * shape[0] * 16)
        cv2.circle(spots, centre, int(radius), 230, -1, cv2.LINE_AA, shift=4)
    return spots.astype(np.float32) / 255
