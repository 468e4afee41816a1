"""A simulated museum: one style of coupon, layout and photography, over many tests."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from undersight.oddy.coupons import METALS, RATINGS, RotatedRect
from undersight.oddy.synthetic import distractors, layouts
from undersight.oddy.synthetic.backdrops import Backdrop
from undersight.oddy.synthetic.canvas import CameraModel, Canvas
from undersight.oddy.synthetic.foils import render_foil, sample_style
from undersight.oddy.synthetic.textures import ImageShape, Rng, perturb_colour, to_uint8

LIGHTINGS = ("GA", "Si")
# Relative frequencies of P, T and U among the Met's coupons (Long et al. 2022).
RATING_FREQUENCIES = {"Cu": (0.58, 0.28, 0.14), "Ag": (0.72, 0.21, 0.07), "Pb": (0.26, 0.56, 0.18)}
SEVERITIES = {"P": (0.0, 0.1), "T": (0.28, 0.5), "U": (0.7, 1.0)}


@dataclass(frozen=True)
class RenderedTest:
    """``number`` seeds the coupons' surfaces; each metal has a rating and a severity, 0 to 1."""

    number: int
    ratings: dict[str, str]
    severities: dict[str, float]

    @property
    def verdict(self) -> str:
        return max(self.ratings.values(), key=RATINGS.index)


class Museum:
    """``arrange`` lays out one coupon for each of ``metals``; each is ``width`` pixels wide."""

    def __init__(
        self,
        seed: int,
        backdrop: Backdrop,
        arrange: Callable[[Rng], list[RotatedRect]],
        metals: Sequence[str] = ("Cu", "Cu", "Ag", "Ag", "Pb", "Pb"),
        width: float = 100,
        shape: ImageShape = (640, 960),
    ) -> None:
        rng = np.random.default_rng([seed, 2**20])
        self.seed, self.arrange, self.metals = seed, arrange, metals
        self.width, self.shape = width, shape
        self.style = sample_style(rng)
        self.backdrop = to_uint8(backdrop(rng, shape))
        self.target, self.ruler = (
            distractors.render_colour_target(rng),
            distractors.render_ruler(rng),
        )
        self.gains = perturb_colour(rng, 1.0, 0.025)
        self.shadow = rng.uniform(0.1, 0.5), 0.03 * width, 0.04 * width

    def sample_test(self, number: int, ratings: str | None = None) -> RenderedTest:
        """``ratings`` are three letters, for Cu, Ag and Pb. Default: random, at the Met's rates."""
        rng = np.random.default_rng([self.seed, number, 1])
        sampled = [RATINGS[rng.choice(3, p=RATING_FREQUENCIES[metal])] for metal in METALS]
        by_metal = dict(zip(METALS, ratings or sampled, strict=True))
        severities = {metal: rng.uniform(*SEVERITIES[by_metal[metal]]) for metal in METALS}
        return RenderedTest(number, by_metal, severities)

    def render_photo(
        self, test: RenderedTest, lighting: str = "Si", printed: str | None = None
    ) -> tuple[np.ndarray, list[RotatedRect]]:
        """Return uint8 RGB and the coupons. ``printed`` overrides the label's ratings."""
        lamp = LIGHTINGS.index(lighting)
        layout_rng = np.random.default_rng([self.seed, test.number, 2])
        light = np.random.default_rng([self.seed, test.number, 3 + lamp])
        rects = self.arrange(layout_rng)
        (left, top), (right, bottom) = layouts.compute_bounds(rects)
        target_width = 1.6 * self.target.shape[1] / self.target.shape[0]
        extras = [
            RotatedRect((left + right) / 2, top - 0.7, 3.2, 0.8),
            RotatedRect(right + 1.1, (top + bottom) / 2, min(target_width, 4), 1.6, math.pi / 2),
            RotatedRect((left + right) / 2, bottom + 0.5, 3.6, 0.5),
        ]
        transform = layouts.fit_to_image(layout_rng, rects + extras, self.shape, self.width)
        rects = [rect.scale_and_shift(*transform) for rect in rects]
        canvas = Canvas(self.backdrop, self.shadow)
        text = "  ".join(map(" ".join, zip(METALS, printed or test.ratings.values(), strict=True)))
        sprites = (
            distractors.render_label(np.random.default_rng(self.seed), text, 4),
            self.target,
            self.ruler,
        )
        for sprite, rect in zip(sprites, extras, strict=True):
            canvas.draw_sprite(sprite, rect.scale_and_shift(*transform))
        style = replace(self.style, contrast=self.style.contrast * (1.0, 0.6)[lamp])
        for index, (rect, metal) in enumerate(zip(rects, self.metals, strict=True)):
            surface = np.random.default_rng([self.seed, test.number, 5 + index])
            severity = test.severities[metal] * surface.uniform(0.93, 1.07)
            columns = int(np.clip(rect.width, 40, 96))
            shape = int(columns * rect.length / rect.width), columns
            canvas.draw_sprite(render_foil(metal, severity, style, shape, surface, light), rect)
        camera = CameraModel(self.gains * perturb_colour(light, light.uniform(0.95, 1.05), 0.006))
        return camera.capture_image(light, canvas.image), rects
