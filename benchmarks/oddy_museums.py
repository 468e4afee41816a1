"""Simulated museums whose backdrops and arrangements the locator's training never draws.

They share the coupon painter with the training scenes, each with a look of its own. Settings were
chosen on DEVELOPMENT; the figures in the docs come from EVALUATION.
"""

import math

import numpy as np

from undersight.oddy.coupons import RotatedRect
from undersight.oddy.synthetic import layouts
from undersight.oddy.synthetic.museum import Museum
from undersight.oddy.synthetic.textures import make_grid, sample_fractal_noise, sample_noise

PAIRS = ("Cu", "Cu", "Ag", "Ag", "Pb", "Pb")
THREE = ("Ag", "Cu", "Pb")


def apply_colour(level, colour):
    return (level[..., None] * np.array(colour)).astype(np.float32)


def render_foam(rng, shape):
    return apply_colour(0.13 + 0.04 * sample_noise(rng, shape, 200, 300), (1, 1, 1.05))


def render_wood(rng, shape):
    rings = np.sin(90 * make_grid(shape)[0] + 3 * sample_fractal_noise(rng, shape, 2))
    return apply_colour(
        0.8 + 0.08 * rings + 0.04 * sample_noise(rng, shape, 300, 9), (0.9, 0.75, 0.55)
    )


def render_dotted_card(rng, shape):
    y, x = make_grid(shape)
    return apply_colour(0.9 - 0.4 * ((y * 30 % 1 < 0.15) & (x * 45 % 1 < 0.15)), (1, 1, 0.95))


def render_blue_board(rng, shape):
    flutes = np.sin(200 * make_grid(shape)[1] + 0.2 * sample_fractal_noise(rng, shape, 3))
    return apply_colour(0.75 + 0.04 * flutes, (0.78, 0.88, 1))


def render_perforated_tray(rng, shape):
    y, x = make_grid(shape)
    holes = np.hypot(y * 20 % 1 - 0.5, x * 30 % 1 - 0.5) < 0.25
    return apply_colour(
        0.14 - 0.11 * holes + 0.015 * sample_fractal_noise(rng, shape, 2), (1, 1, 1)
    )


def render_cutting_mat(rng, shape):
    y, x = make_grid(shape)
    lines = (y * 12 % 1 < 0.04) | (x * 18 % 1 < 0.04) | (np.abs(1.5 * x - y - 0.2) < 0.003)
    return apply_colour(np.ones(shape), (0.1, 0.36, 0.28)) + apply_colour(lines, (0.6, 0.45, 0.4))


def render_herringbone(rng, shape):
    y, x = make_grid(shape)
    twill = np.sin(260 * (y + np.abs(x * 14 % 1 - 0.5) / 9))
    return apply_colour(
        0.72 + 0.1 * twill + 0.03 * sample_noise(rng, shape, 300, 400), (1, 0.95, 0.85)
    )


def render_gingham(rng, shape):
    y, x = make_grid(shape)
    dye = 0.5 * (y * 22 % 1 < 0.5) + 0.5 * (x * 33 % 1 < 0.5)
    return 0.9 - apply_colour(dye, (0.6, 0.45, 0.15))


def render_cork(rng, shape):
    crumbs = np.abs(sample_noise(rng, shape, 110, 160))
    return apply_colour(0.62 + 0.17 * np.minimum(crumbs, 1.5), (0.92, 0.76, 0.56))


def render_marble(rng, shape):
    veins = np.exp(-np.abs(sample_fractal_noise(rng, shape, 3)) * 9)
    return apply_colour(0.9 - 0.2 * veins, (1, 1, 1))


def arrange_touching(aspect):
    return lambda rng: layouts.arrange_in_rows(rng, 6, aspect, -0.03, 0.05)


def arrange_fan(rng):
    angles = np.linspace(-0.55, 0.55, 6) + rng.normal(0, 0.015, 6)
    return [RotatedRect(6.3 * math.sin(a), -6.3 * math.cos(a), 1, 3, a) for a in angles]


def arrange_ring(rng):
    angles = np.arange(6) * math.pi / 3 + rng.uniform(0, 6)
    return [RotatedRect(2.2 * math.sin(a), -2.2 * math.cos(a), 1, 2.2, a) for a in angles]


def arrange_stairs(count, aspect):
    return lambda rng: [
        RotatedRect(1.35 * k, 0.45 * k, 1, aspect, rng.normal(0, 0.06)) for k in range(count)
    ]


def arrange_shingles(rng):
    return [
        RotatedRect(0.95 * k, rng.normal(0, 0.1), 1, 3.4, rng.normal(0.4, 0.02)) for k in range(6)
    ]


def arrange_chevrons(rng):
    return [RotatedRect(2.1 * k, 0, 1, 2.5, (-1) ** k * rng.uniform(0.2, 0.5)) for k in range(3)]


# name: seed, backdrop, arrangement, metals, a coupon's width in a photo of 960×640
DEVELOPMENT = {
    "foam, touching": (101, render_foam, arrange_touching(2.9), PAIRS, 105),
    "wood, stairs": (102, render_wood, arrange_stairs(3, 1.6), THREE, 120),
    "dotted card, tiny": (103, render_dotted_card, arrange_stairs(6, 2.5), PAIRS, 24),
    "blue board, ring": (104, render_blue_board, arrange_ring, PAIRS, 65),
}
EVALUATION = {
    "perforated tray, touching": (201, render_perforated_tray, arrange_touching(3.1), PAIRS, 105),
    "cutting mat, fan": (202, render_cutting_mat, arrange_fan, PAIRS, 80),
    "herringbone, overlapping": (203, render_herringbone, arrange_shingles, PAIRS, 85),
    "gingham, chevrons": (204, render_gingham, arrange_chevrons, THREE, 90),
    "cork, short and touching": (205, render_cork, arrange_touching(1.5), PAIRS, 100),
    "marble, tiny": (206, render_marble, arrange_chevrons, THREE, 22),
}


def build_museums(styles):
    return {name: Museum(*style) for name, style in styles.items()}
