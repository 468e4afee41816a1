"""The other objects in an Oddy photo: labels, rulers and colour targets, as uint8 RGBA."""

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform
from undersight.oddy.synthetic.textures import (
    Rng,
    choose_item,
    perturb_colour,
    sample_fractal_noise,
    to_uint8,
)

# A colour target's usual patches, of which several resemble copper, silver or lead.
PATCHES = (
    *((115, 82, 68), (194, 150, 130), (98, 122, 157), (87, 108, 67), (133, 128, 177)),
    *((103, 189, 170), (214, 126, 44), (80, 91, 166), (193, 90, 99), (94, 60, 108)),
    *((157, 188, 64), (224, 163, 46), (56, 61, 150), (70, 148, 73), (175, 54, 60)),
    *((231, 199, 31), (187, 86, 149), (8, 133, 161)),
)
WORDS = (
    *("Cu", "Ag", "Pb", "P", "T", "U", "Control", "Oddy test", "28 days", "Permanent"),
    *("Temporary", "Unsuitable", "Jar A", "Copper", "Silver", "Lead", "Sample", "P  P", "T  U"),
)


def render_label(rng: Rng, text: str | None = None, aspect: float | None = None) -> np.ndarray:
    """Render a printed paper label, ``aspect`` times as wide as high."""
    lines = 1 if text else int(choose_item(rng, (1, 1, 1, 2, 3, 5)))
    rows = 64
    columns = int(rows * (aspect or sample_log_uniform(rng, 0.6, 6)))
    card = np.empty((rows, columns, 3), np.uint8)
    paper = perturb_colour(rng, rng.uniform(0.62, 1.0), choose_item(rng, (0.01, 0.01, 0.03, 0.15)))
    card[:] = np.minimum(paper, 1) * 255
    ink = (perturb_colour(rng, rng.uniform(0.03, 0.3), 0.3) * 255).tolist()
    font, weight = int(rng.integers(8)), int(rng.integers(1, 4))
    fill = rng.uniform(0.3, 0.75)
    for line in range(lines):
        words = text or choose_item(
            rng, (choose_item(rng, WORDS), choose_item(rng, WORDS), str(rng.integers(9999)))
        )
        (width, height), _ = cv2.getTextSize(words, font, 1, weight)
        scale = min(fill * rows / lines / height, 0.9 * columns / width)
        origin = (
            int((columns - width * scale) / 2),
            int((line + 0.5) * rows / lines + height * scale / 2),
        )
        cv2.putText(card, words, origin, font, scale, ink, weight, cv2.LINE_AA)
    if rng.random() < 0.2:
        cv2.rectangle(card, (2, 2), (columns - 3, rows - 3), ink, 1)
    return _add_shading(rng, card)


def render_colour_target(rng: Rng) -> np.ndarray:
    """Render colour patches and a grey scale, with or without separating bars."""
    rows, columns = choose_item(
        rng, ((4, 6), (4, 6), (2, 6), (3, 6), (1, 6), (2, 9), (1, 9), (5, 6), (2, 4))
    )
    height, width = int(24 * choose_item(rng, (1, 1, 1, sample_log_uniform(rng, 0.6, 2.6)))), 24
    bar, margin = int(choose_item(rng, (0, 1, 2, 3, 4))), int(rng.integers(1, 20))
    size = rows * height + 2 * margin, columns * width + 2 * margin
    card = np.full((*size, 3), choose_item(rng, (15, 25, 40, 60, 128, 235)), np.uint8)
    greys = np.linspace(rng.uniform(215, 250), rng.uniform(25, 70), columns)
    grey_rows = {rows - 1, choose_item(rng, (0, rows - 1))} if rng.random() < 0.85 else set()
    for row, column in np.ndindex(rows, columns):
        top, left = margin + row * height, margin + column * width
        colour = greys[column] if row in grey_rows else choose_item(rng, PATCHES)
        card[top + bar : top + height, left + bar : left + width] = colour
    if margin > 9:
        ink = (255 - card[0, 0]).tolist()
        cv2.putText(card, "colour 1 2 3 4 5 cm", (margin, margin - 2), 0, 0.35, ink, 1, cv2.LINE_AA)
    return _add_shading(rng, card)


def render_ruler(rng: Rng) -> np.ndarray:
    """Render a graduated rule, or a scale bar of black and white blocks."""
    rows, columns = 40, int(rng.integers(160, 400))
    background = int(choose_item(rng, (245, 230, 170, 130, 25)))
    card = np.full((rows, columns, 3), background, np.uint8)
    ink = (15,) * 3 if background > 100 else (235,) * 3
    gap = int(rng.integers(3, 8))
    blocks = rng.random() < 0.4
    for count, x in enumerate(range(4, columns, gap)):
        cv2.line(card, (x, 0), (x, 8 + 7 * (count % 5 == 0)), ink)
        if blocks and count % 20 == 0:
            cv2.rectangle(card, (x, 18), (x + 10 * gap, rows), ink, -1)
        elif not blocks and count % 10 == 0:
            cv2.putText(card, str(count // 10), (x - 3, 32), 0, 0.45, ink, 1, cv2.LINE_AA)
    return _add_shading(rng, card)


def render_debris(rng: Rng) -> np.ndarray:
    """Render a stopper, a washer, a thread or a piece of the tested material."""
    alpha = np.zeros((64, 64), np.uint8)
    if rng.random() < 0.5:
        cv2.circle(alpha, (32, 32), 26, 255, int(choose_item(rng, (-1, -1, 2, 9))), cv2.LINE_AA)
    else:
        points = rng.integers(0, 64, (int(rng.integers(3, 8)), 2), np.int32)
        cv2.polylines(alpha, [points], False, 255, int(rng.integers(1, 9)), cv2.LINE_AA)
    colour = perturb_colour(rng, rng.uniform(0.2, 0.9), choose_item(rng, (0.02, 0.4)))
    shaded = colour * (1 + rng.uniform(0, 0.25) * sample_fractal_noise(rng, (64, 64), 3)[..., None])
    return np.dstack([to_uint8(shaded), alpha])


def _add_shading(rng: Rng, card: np.ndarray) -> np.ndarray:
    rows, columns = card.shape[:2]
    shade = 1 + sample_log_uniform(rng, 0.005, 0.06) * sample_fractal_noise(
        rng, (rows, columns), sample_log_uniform(rng, 2, 8)
    )
    image = to_uint8(card * (shade[..., None] / 255))
    return np.dstack([image, np.full((rows, columns), 255, np.uint8)])
