"""Random training scenes, and the locator's targets for each."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform
from undersight.oddy.coupons import METALS, RotatedRect
from undersight.oddy.detection.locator import STRIDE
from undersight.oddy.recipe.sprite_cache import SpriteCache
from undersight.oddy.synthetic import layouts
from undersight.oddy.synthetic.canvas import Canvas, sample_camera
from undersight.oddy.synthetic.textures import Rng, choose_item, perturb_colour, sample_optional

SHAPE = (192, 288)
Layout = list[tuple[RotatedRect, str]]  # with each coupon's metal


def make_batch(
    rng: Rng, sprites: SpriteCache, real_layouts: Sequence[Layout], count: int
) -> dict[str, np.ndarray]:
    """Return ``count`` scenes with their targets."""
    scenes = [render_scene(rng, sprites, real_layouts) for _ in range(count)]
    return {
        "photos": np.stack([photo for photo, _, _ in scenes]).transpose(0, 3, 1, 2),
        "targets": np.stack(
            [_build_targets(coupon_ids, layout) for _, coupon_ids, layout in scenes]
        ),
    }


def render_scene(
    rng: Rng, sprites: SpriteCache, real_layouts: Sequence[Layout]
) -> tuple[np.ndarray, np.ndarray, Layout]:
    """Return a photo, the coupon id at each pixel, and the coupons."""
    on_holder = rng.random() < 0.42
    layout = _sample_holder_layout(rng, real_layouts) if on_holder else _sample_free_layout(rng)
    rects = [rect for rect, _ in layout]
    distractors = _sample_distractors(rng, sprites, rects)
    angle = rng.normal(0, 0.015) + choose_item(rng, (0, 0, 0, 0, 0, 1, 2, 3)) * math.pi / 2
    angle += sample_optional(rng, 0.1 if on_holder else 0.3, -1.5, 1.5)
    all_rects = layouts.rotate_layout(rects + [rect for _, rect in distractors], angle)
    width = rng.uniform(22, 44) if on_holder else sample_log_uniform(rng, 9, 56)
    transform = layouts.fit_to_image(rng, all_rects[: len(rects)], SHAPE, width)
    all_rects = [rect.scale_and_shift(*transform) for rect in all_rects]
    rects = all_rects[: len(rects)]

    cluttered = rng.random() < (0.04 if on_holder else 0.33)
    plain = sprites.dark if rng.random() < (0.8 if on_holder else 0.2) else sprites.other
    backdrop = _sample_backdrop(rng, sprites.cluttered if cluttered else plain)
    shadow = (
        sample_optional(rng, 0.55, 0.1, 0.8),
        *rng.normal(0, 0.4 + 0.04 * transform[0], 2).tolist(),
    )
    canvas = Canvas(backdrop, (shadow[0], shadow[1], shadow[2]))
    if rng.random() < 0.15:  # a card or a swatch under the coupons
        low, high = layouts.compute_bounds(rects)
        size = high - low + transform[0] * rng.uniform(0.5, 3, 2)
        card = cv2.cvtColor(
            choose_item(rng, choose_item(rng, (sprites.other, sprites.dark))), cv2.COLOR_RGB2RGBA
        )
        x, y = (low + high) / 2
        canvas.draw_sprite(card, RotatedRect(x, y, size[0], size[1], rng.normal(0, 0.03)))
    for (sprite, _), rect in zip(distractors, all_rects[len(rects) :], strict=True):
        canvas.draw_sprite(sprite, rect)
    layout = [(rect, metal) for rect, (_, metal) in zip(rects, layout, strict=True)]
    if rng.random() < (0.4 if cluttered else 0.04):
        layout = []
    _draw_coupons(rng, sprites, canvas, layout)
    return sample_camera(rng).capture_image(rng, canvas.image), canvas.coupon_ids, layout


def _sample_holder_layout(rng: Rng, real_layouts: Sequence[Layout]) -> Layout:
    """Return a tight row, usually with the geometry of one of ``real_layouts``."""
    if real_layouts and rng.random() < 0.7:
        layout = choose_item(rng, real_layouts)
        unit = float(np.median([rect.width for rect, _ in layout]))
        slim, stretch = rng.uniform(0.9, 1.02), sample_log_uniform(rng, 0.85, 1.2)
        rects = [rect.scale_and_shift(1 / unit) for rect, _ in layout]
        rects = [
            replace(
                rect,
                y=rect.y * stretch,
                width=rect.width * slim,
                length=rect.length * stretch,
                angle=rect.angle + rng.normal(0, 0.015),
            )
            for rect in rects
        ]
        metals = [metal for _, metal in layout]
    else:
        metals = [metal for metal in METALS for _ in range(2)]
        gap, disorder = rng.uniform(-0.08, 0.1), rng.uniform(0, 0.15)
        rects = layouts.arrange_in_rows(rng, 6, rng.uniform(1.4, 4), gap, disorder)
    if rng.random() < 0.35:
        other = dict(zip(METALS, rng.permutation(METALS).tolist(), strict=True))
        metals = [other[metal] for metal in metals]
    if rng.random() < 0.07:
        rects.append(layouts.add_crossing_coupon(rng, rects))
        metals.append(choose_item(rng, METALS))
    return list(zip(rects, metals, strict=True))


def _sample_free_layout(rng: Rng) -> Layout:
    order = rng.permutation(METALS).tolist()[: choose_item(rng, (3, 3, 3, 3, 3, 2, 1))]
    repeats = choose_item(rng, (1, 1, 2, 2, 2, 3))
    metals = choose_item(rng, (order * repeats, [metal for metal in order for _ in range(repeats)]))
    aspect = sample_log_uniform(rng, 1.05, 5.5)
    if rng.random() < 0.3:
        rects = layouts.arrange_randomly(rng, len(metals), aspect, rng.uniform(1, 2.2))
    else:
        gap = choose_item(
            rng,
            (
                rng.uniform(-0.15, 0.1),
                sample_log_uniform(rng, 0.1, 2.5),
                sample_log_uniform(rng, 0.1, 2.5),
            ),
        )
        rows = choose_item(rng, (1, repeats))
        rects = layouts.arrange_in_rows(rng, len(metals), aspect, gap, rng.random() ** 2, rows)
    return list(zip(rects, metals, strict=True))


def _sample_distractors(
    rng: Rng, sprites: SpriteCache, rects: Sequence[RotatedRect]
) -> list[tuple[np.ndarray, RotatedRect]]:
    (left, top), (right, bottom) = layouts.compute_bounds(rects)
    distractors = []
    if rng.random() < 0.5:  # a label over each coupon or pair
        stride, height, gap = choose_item(rng, (1, 2)), rng.uniform(0.4, 1.6), rng.uniform(0, 0.7)
        y = choose_item(rng, (top - gap - height / 2,) * 3 + (bottom + gap + height / 2,))
        for rect in rects[::stride]:
            width = stride * rng.uniform(0.6, 1)
            distractors.append(
                (
                    choose_item(rng, sprites.labels),
                    RotatedRect(rect.x + (stride - 1) / 2, y, width, height),
                )
            )
    kinds = (
        (sprites.labels, 0.7, 0.6, 2.2),
        (sprites.labels, 0.4, 0.6, 3.0),
        (sprites.targets, 0.65, 1.2, 5.0),
        (sprites.rulers, 0.35, 0.5, 1.8),
        (sprites.debris, 0.3, 0.6, 3.0),
    )
    for choices, probability, min_height, max_height in kinds:
        if rng.random() > probability:
            continue
        sprite = choose_item(rng, choices)
        height, gap = (
            sample_log_uniform(rng, min_height, max_height),
            sample_log_uniform(rng, 0.05, 2),
        )
        width = height * sprite.shape[1] / sprite.shape[0]
        is_lateral = rng.random() < (0.7 if choices is sprites.targets else 0.25)
        if is_lateral:
            x = choose_item(
                rng, (right + gap + height / 2, right + gap + height / 2, left - gap - height / 2)
            )
            y = rng.uniform(top, bottom)
        else:
            x = rng.uniform(left, right)
            y = choose_item(
                rng, (top - gap - height / 2, top - gap - height / 2, bottom + gap + height / 2)
            )
        angle = (
            (1 if is_lateral else 0) + choose_item(rng, (0, 0, 0, 2))
        ) * math.pi / 2 + rng.normal(0, 0.03)
        distractors.append((sprite, RotatedRect(x, y, width, height, angle)))
    return distractors


def _sample_backdrop(rng: Rng, choices: Sequence[np.ndarray]) -> np.ndarray:
    backdrop = choose_item(rng, choices)
    top, left = (rng.integers(backdrop.shape[axis] - SHAPE[axis] + 1) for axis in (0, 1))
    return cv2.flip(
        backdrop[top : top + SHAPE[0], left : left + SHAPE[1]], int(rng.integers(-1, 2))
    )


def _draw_coupons(rng: Rng, sprites: SpriteCache, canvas: Canvas, layout: Layout) -> None:
    foils, flip = choose_item(rng, sprites.foils), choose_item(rng, (1, 1, 1, -1))
    gains = {metal: perturb_colour(rng, rng.uniform(0.88, 1.12), 0.012) for metal in METALS}
    vary = sample_optional(rng, 0.7, 0, 0.12) + sample_optional(rng, 0.1, 0.1, 0.25)
    # Any of a row may be on top, but one that lies across it comes last.
    order = [*rng.permutation(len(layout[:-1])).tolist(), len(layout) - 1][: len(layout)]
    for index in order:
        rect, metal = layout[index]
        earlier_count = [other for _, other in layout[:index]].count(metal)
        source = (
            foils if earlier_count < 2 and rng.random() < 0.93 else choose_item(rng, sprites.foils)
        )
        sprite = np.ascontiguousarray(
            source[metal][earlier_count % 2][::flip, :: choose_item(rng, (1, -1))]
        )
        gain = np.append(gains[metal] * math.exp(rng.normal(0, vary)), 1)
        canvas.draw_sprite(cv2.transform(sprite, np.diag(gain)), rect, index + 1)


def _build_targets(coupon_ids: np.ndarray, layout: Layout) -> np.ndarray:
    """Return (12, rows, columns) in cells, as ``CouponNet.losses`` expects."""
    numbers = coupon_ids[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]
    targets = np.zeros((12, *numbers.shape), np.float32)
    covered = (coupon_ids > 0).astype(np.float32)
    targets[1] = cv2.resize(covered, numbers.shape[::-1], interpolation=cv2.INTER_AREA)
    for number, (rect, metal) in enumerate(layout, 1):
        rows, columns = np.nonzero(numbers == number)
        if not len(rows):
            continue
        offsets = (rect.x, rect.y) - (np.column_stack([columns, rows]) + 0.5) * STRIDE
        sigma = np.maximum((0.22 * rect.width, 0.2 * rect.length), 0.6 * STRIDE)
        centreness = np.exp(-0.5 * ((offsets @ rect.axes.T / sigma) ** 2).sum(axis=1))
        centreness /= max(centreness.max(), 0.5)
        targets[0, rows, columns] = centreness
        targets[2, rows, columns] = (centreness + 0.1) / (centreness + 0.1).sum()
        targets[3, rows, columns] = METALS.index(metal)
        targets[4:6, rows, columns] = offsets.T / rect.width
        # The direction of a square is defined only modulo 90°, which the last two channels encode.
        elongation = min(1.0, 2.5 * math.log(rect.length / rect.width))
        twice, four_times = 2 * rect.angle, 4 * rect.angle
        shape = (
            *(math.log(rect.width / 24), math.log(rect.length / 64)),
            *(elongation * math.cos(twice), elongation * math.sin(twice)),
            *(math.cos(four_times), math.sin(four_times)),
        )
        targets[6:, rows, columns] = np.array(shape)[:, None]
    return targets
