"""Distractors that resemble cracks. Each takes and returns float32 log brightness."""

import string
from collections.abc import Sequence

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform
from undersight.cracks.recipe.fields import (
    SIDE,
    Random,
    apply_soft_threshold,
    blur_image,
    compute_band_coverage,
    draw_stroke,
    integrate_headings,
    sample_direction,
    sample_fractal_noise,
    sample_line_distance,
    sample_noise,
    shift_image,
)
from undersight.cracks.recipe.surfaces import render_surface, sample_photo_field

_CHARACTERS = list(string.ascii_letters + string.digits * 3 + ".-/  ")


def render_uncracked_scene(
    rng: Random, photos: Sequence[np.ndarray], clutter: Sequence[np.ndarray]
) -> np.ndarray:
    """Render a surface without cracks, often with a material boundary or joints."""
    field = render_surface(rng, photos)
    for _ in range(rng.choice(3, p=(0.55, 0.31, 0.14))):
        kind = rng.random()
        if kind < 0.25:
            second_field = sample_photo_field(rng, clutter, sample_log_uniform(rng, 0.4, 1.3))
        else:
            second_field = (
                _render_litter(rng, field) if kind < 0.35 else render_surface(rng, photos)
            )
        field = _add_material_boundary(rng, field, second_field)
    if rng.random() < 0.15:
        field = _add_joints(rng, field)
    return field


def add_distractors(rng: Random, field: np.ndarray, rate: float) -> np.ndarray:
    """Add edges, shadows, cables, formwork lines and writing; ``rate`` scales their frequency."""
    for add_distractor, probability in (
        (_add_kerb, 0.1),
        (_add_dark_band, 0.12),
        (_add_marks, 0.12),
        (_add_shadow, 0.2),
        (_add_cable, 0.07),
        (_add_formwork, 0.2),
        (_add_road_marking, 0.06),
        (_add_writing, 0.08),
        (_add_camera_overlay, 0.05),
        (_add_scale_marker, 0.05),
    ):
        if rng.random() < probability * rate:
            field = add_distractor(rng, field)
    return field


def _add_scale_marker(rng: Random, field: np.ndarray) -> np.ndarray:
    """Add a white card with a square code, and its shadow."""
    bits = np.pad(np.pad(rng.integers(2, size=(4, 4)), 1), 1, constant_values=1)
    card = bits.repeat(cell := int(sample_log_uniform(rng, 4, 50)), 0).repeat(cell, 1)
    matrix: np.ndarray = cv2.getRotationMatrix2D(
        (4 * cell,) * 2, np.degrees(sample_direction(rng)), 1
    )
    matrix[:, 2] += rng.uniform(0, SIDE, 2) - 4 * cell
    pattern, coverage = (
        cv2.warpAffine(image.astype(np.float32), matrix, (SIDE, SIDE))
        for image in (card, np.ones_like(card))
    )
    shadow = blur_image(shift_image(coverage, rng.normal(0, 2, 2)), 1) * rng.uniform(0, 0.8)
    return _blend_field(field - shadow, coverage, np.log(0.15 + pattern * rng.uniform(1.1, 1.8)))


def _add_formwork(rng: Random, field: np.ndarray) -> np.ndarray:
    """Add the imprint of boards: parallel seams, a tone per board and wood grain."""
    angle, pitch = sample_direction(rng), sample_log_uniform(rng, 14, 120)
    distance = sample_line_distance(rng, angle) + sample_noise(rng, 130) * rng.uniform(0, 0.6)
    distance = distance + sample_noise(rng, 3) * rng.uniform(0, 0.4)
    profile = np.zeros(8 * SIDE, np.float32)  # sampled at 0.5 px
    width, contrast = sample_log_uniform(rng, 1, 5), sample_log_uniform(rng, 0.05, 0.5)
    ridge, tone_sigma = rng.uniform(0, 1) * int(rng.integers(2)), rng.uniform(0, 0.07)
    tones = np.zeros_like(profile)
    position = 0
    while (position := position + int(2 * pitch * rng.uniform(0.85, 1.15))) < len(profile):
        seam_width, depth = int(2 * width * rng.uniform(0.7, 1.4)), contrast * rng.uniform(0.3, 1.3)
        profile[position : position + seam_width] -= depth
        profile[position - seam_width : position] += depth * ridge
        tones[position:] = rng.normal(0, tone_sigma)
    coordinates = np.asarray(2 * distance + 4 * SIDE, np.float32)
    seams, boards = (
        cv2.remap(row[None], coordinates, np.zeros_like(coordinates), cv2.INTER_LINEAR)
        for row in (profile, tones)
    )
    wear = apply_soft_threshold(sample_fractal_noise(rng, 30, 0.8), rng.uniform(-2, 0), 2.5)
    grain = sample_noise(rng, sample_log_uniform(rng, 1.5, 5), 25, angle + np.pi / 2)
    return field + blur_image(seams, 0.6) * wear + boards + grain * rng.uniform(0, 0.04)


def _blend_field(field: np.ndarray, coverage: np.ndarray, level: float | np.ndarray) -> np.ndarray:
    return np.log(np.exp(field) * (1 - coverage) + np.exp(level) * coverage + 1e-4).astype(
        np.float32
    )


def _add_material_boundary(rng: Random, field: np.ndarray, second_field: np.ndarray) -> np.ndarray:
    """Join two materials along a straight or ragged boundary."""
    distance = sample_line_distance(rng)
    if rng.random() < 0.3:
        distance = np.minimum(distance, sample_line_distance(rng))
    if rng.random() < 0.4:
        distance = distance + sample_fractal_noise(
            rng, sample_log_uniform(rng, 8, 80)
        ) * sample_log_uniform(rng, 0.5, 14)
    elif rng.random() < 0.4:
        field = field - compute_band_coverage(
            distance, sample_log_uniform(rng, 2, 14)
        ) * sample_log_uniform(rng, 0.2, 1.2)
    if rng.random() < 0.5:  # the lower ground darkens towards the step
        second_field = second_field - np.exp(
            -np.abs(distance) / sample_log_uniform(rng, 8, 50)
        ) * rng.uniform(0.2, 0.8)
    return _blend_field(
        field,
        apply_soft_threshold(distance, 0, sample_log_uniform(rng, 1, 4)),
        second_field + rng.uniform(-2, 0.8),
    )


def _add_kerb(rng: Random, field: np.ndarray) -> np.ndarray:
    """Parallel faces in different light, as of a kerb, a step or a frame, worn along the edges."""
    distance = sample_line_distance(rng) + 40
    for _ in range(rng.integers(2, 5)):
        edge = distance + sample_fractal_noise(
            rng, sample_log_uniform(rng, 3, 20), 0.8
        ) * sample_log_uniform(rng, 0.1, 2.5)
        face = apply_soft_threshold(edge, 0, sample_log_uniform(rng, 1, 8))
        field = field + face * (rng.normal(0, 0.45) + sample_noise(rng, 2) * rng.uniform(0, 0.12))
        distance = distance - sample_log_uniform(rng, 8, 70)
    return field - field.mean()


def _add_dark_band(rng: Random, field: np.ndarray) -> np.ndarray:
    """A face in shade, a mouldy strip or a trail of damp: as dark as a wide crack, but no gap."""
    width = sample_log_uniform(rng, 18, 120)
    distance = sample_line_distance(rng) + sample_noise(rng, 150) * sample_log_uniform(rng, 0.3, 8)
    coverage = np.ones_like(field)
    for side in (1, -1):
        fringe = sample_fractal_noise(
            rng, sample_log_uniform(rng, 3, 25), 0.9
        ) * sample_log_uniform(rng, 0.2, width / 10)
        coverage *= apply_soft_threshold(
            side * distance + fringe, -width / 2, sample_log_uniform(rng, 1, width / 2)
        )
    if rng.random() < 0.3:  # it ends, or breaks up into blotches
        coverage *= apply_soft_threshold(
            sample_fractal_noise(rng, sample_log_uniform(rng, 30, 120), 0.7),
            -0.3,
            sample_log_uniform(rng, 0.2, 2),
        )
    mottle = 1 + sample_fractal_noise(
        rng, sample_log_uniform(rng, 3, 40), 0.9
    ) * sample_log_uniform(rng, 0.03, 0.35)
    return field - coverage * mottle * sample_log_uniform(rng, 0.35, 2)


def _add_marks(rng: Random, field: np.ndarray) -> np.ndarray:
    """Short straight scuffs, and dark leaves or lumps."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    scuffs = rng.random() < 0.5
    for _ in range(int(sample_log_uniform(rng, 1, 25))):
        length = sample_log_uniform(rng, 10, 60)
        axes = (length, sample_log_uniform(rng, 1, 5) if scuffs else length * rng.uniform(0.3, 0.8))
        box = (tuple(rng.uniform(0, SIDE, 2)), axes, rng.uniform(0, 180))
        cv2.ellipse(canvas, box, int(rng.integers(150, 256)), -1, cv2.LINE_AA)
    marks = blur_image(canvas.astype(np.float32) / 255, sample_log_uniform(rng, 0.5, 1.5))
    return field - marks * (
        sample_log_uniform(rng, 0.1, 0.5) if scuffs else sample_log_uniform(rng, 0.3, 1.5)
    )


def _add_joints(rng: Random, field: np.ndarray) -> np.ndarray:
    """Add sawn or formed joints: two that meet, tiles, or a brick bond."""
    angle, width, kind = sample_direction(rng), sample_log_uniform(rng, 1, 16), rng.random()
    first = sample_line_distance(rng, angle)
    second = sample_line_distance(rng, angle + np.pi / 2 + rng.normal(0, 0.15) * rng.integers(2))
    if kind < 0.25:
        crossing = np.where(first > 0, np.abs(second), SIDE) if rng.random() < 0.6 else second
        distance = np.minimum(np.abs(first), np.abs(crossing))
    else:
        pitch = max(sample_log_uniform(rng, 25, 160), 6 * width)
        length = pitch * float(rng.choice((1, 2, 3)))
        course = np.floor(first / pitch)
        second = second + course * length / 2 * int(rng.integers(2))
        field = field + np.sin(course * 5.1 + np.floor(second / length) * 9.7) * rng.uniform(
            0, 0.15
        )
        distance = np.minimum(
            np.abs((first + pitch / 2) % pitch - pitch / 2),
            np.abs((second + length / 2) % length - length / 2),
        )
    if rng.random() < 0.5:  # worn edges
        distance = distance + sample_noise(rng, sample_log_uniform(rng, 1.5, 6)) * rng.uniform(
            0.05, 0.35
        )
    coverage = compute_band_coverage(distance, width)
    if rng.random() < 0.3:  # a filled or tooled joint, dark along its sides
        coverage = coverage - compute_band_coverage(distance, width * 0.55) * rng.uniform(0.5, 1)
    if rng.random() < 0.4:
        coverage = coverage * apply_soft_threshold(
            sample_fractal_noise(rng, sample_log_uniform(rng, 4, 40)), -1, 3
        )
    highlights = (
        shift_image(coverage, rng.normal(0, 1 + width / 4, 2))
        * rng.uniform(0, 0.3)
        * int(rng.integers(2))
    )
    depth = rng.uniform(0.2, 0.6) if rng.random() < 0.15 else -sample_log_uniform(rng, 0.2, 2)
    return _blend_field(field + highlights, coverage, field * rng.uniform(0.2, 1) + depth)


def _add_shadow(rng: Random, field: np.ndarray) -> np.ndarray:
    """Add the shadow of a wall, a railing or leaves."""
    kind = rng.random()
    if kind < 0.35:
        shade = apply_soft_threshold(
            sample_line_distance(rng)
            + sample_fractal_noise(rng, 60) * sample_log_uniform(rng, 0.3, 20),
            0,
            1,
        )
    elif kind < 0.65:
        shade = compute_band_coverage(sample_line_distance(rng), sample_log_uniform(rng, 4, 50))
    else:
        shade = apply_soft_threshold(
            sample_fractal_noise(rng, sample_log_uniform(rng, 25, 90), 0.45), rng.uniform(0, 1), 0.1
        )
    return field - blur_image(shade, sample_log_uniform(rng, 0.7, 5)) * rng.uniform(0.25, 1.1)


def _add_cable(rng: Random, field: np.ndarray) -> np.ndarray:
    """Add a smooth cable with a specular highlight and a shadow."""
    bend = rng.normal(0, 1 / 350) * np.linspace(-200, 200, 400)
    points, width = (
        integrate_headings(rng, sample_direction(rng) + bend),
        sample_log_uniform(rng, 2.5, 14),
    )
    coverage, light = draw_stroke(points, width), rng.normal(0, 1, 2)
    field = field - blur_image(shift_image(coverage, light * width), 1 + width / 3) * rng.uniform(
        0.2, 0.5
    )
    highlight = blur_image(
        draw_stroke(points - np.tanh(light) * width / 5, width / 4), 0.4 + width / 10
    )
    return _blend_field(field, coverage, rng.uniform(-2, 0.3) + highlight * rng.uniform(0.5, 1.3))


def _add_road_marking(rng: Random, field: np.ndarray) -> np.ndarray:
    """Worn road markings, single or double."""
    distance, width = (
        sample_line_distance(rng) + sample_fractal_noise(rng, 8) * rng.uniform(0, 1),
        sample_log_uniform(rng, 6, 45),
    )
    if rng.random() < 0.3:
        distance = np.abs(distance) - width * rng.uniform(0.7, 1.2)
    coverage = compute_band_coverage(distance, width) * apply_soft_threshold(
        sample_fractal_noise(rng, 9, 0.9), rng.uniform(-3, -0.5), 1
    )
    return _blend_field(field, coverage, field * 0.4 + rng.uniform(0.25, 0.8))


def _render_litter(rng: Random, field: np.ndarray) -> np.ndarray:
    """Straw and twigs on soil."""
    canvas = np.clip(70 + 25 * sample_fractal_noise(rng, 12, 0.9), 10, 255).astype(np.uint8)
    for _ in range(int(sample_log_uniform(rng, 60, 700))):
        start = rng.uniform(0, SIDE, 2)
        ends = np.array([start, start + rng.normal(0, 14, 2)], np.int32)
        shade, width = int(rng.integers(20, 200)), int(rng.integers(1, 3))
        cv2.polylines(canvas, [ends], False, shade, width, cv2.LINE_AA)
    return np.log(canvas / np.float32(80)) + field / 2


def _draw_text(rng: Random, canvas: np.ndarray, size: float) -> None:
    text = "".join(rng.choice(_CHARACTERS, rng.integers(2, 9)))
    position = (int(rng.integers(0, SIDE - 60)), int(rng.integers(30, SIDE)))
    thickness = max(1, round(size * rng.uniform(1, 3)))
    cv2.putText(canvas, text, position, int(rng.integers(8)), size, 255, thickness, cv2.LINE_AA)


def _add_writing(rng: Random, field: np.ndarray) -> np.ndarray:
    """Letters and rings on the surface."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    for _ in range(rng.integers(1, 5)):
        _draw_text(rng, canvas, sample_log_uniform(rng, 0.4, 2.5))
    if rng.random() < 0.4:
        centre, radius = rng.integers(0, SIDE, 2).tolist(), int(sample_log_uniform(rng, 8, 70))
        cv2.circle(canvas, centre, radius, 255, int(rng.integers(1, 5)), cv2.LINE_AA)
    rotation = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), np.degrees(sample_direction(rng)), 1)
    coverage = cv2.warpAffine(canvas, rotation, (SIDE, SIDE)).astype(np.float32) / 255
    return _blend_field(field, coverage, rng.uniform(-2, -0.4) if rng.random() < 0.8 else 0.6)


def _add_camera_overlay(rng: Random, field: np.ndarray) -> np.ndarray:
    """Add a camera's crosshair, readings, logo and colour scale."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    x, y = rng.integers(60, SIDE - 60, 2).tolist()
    arm, width = int(sample_log_uniform(rng, 8, 70)), int(rng.integers(1, 4))
    gap = arm // 3 * int(rng.integers(2))
    for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        cv2.line(canvas, (x + dx * gap, y + dy * gap), (x + dx * arm, y + dy * arm), 255, width)
    cv2.circle(canvas, (x, y), gap, 255, width, cv2.LINE_AA)
    for _ in range(3):
        _draw_text(rng, canvas, sample_log_uniform(rng, 0.4, 1.2))
    left, top = rng.integers(0, SIDE - 20), rng.integers(0, 100)
    right, bottom = left + rng.integers(6, 24), top + rng.integers(60, 200)
    field = field.copy()
    bar = field[top:bottom, left:right]
    bar[:] = np.linspace(0.6, -2, len(bar))[:, None]
    cv2.rectangle(canvas, (int(left), int(top)), (int(right), int(bottom)), 255, 1)
    for tick in range(top, bottom, rng.integers(6, 30)):
        canvas[tick : tick + 1, right : right + 6] = 255
    coverage = canvas.astype(np.float32) / 255
    if rng.random() < 0.5:
        return _blend_field(field, coverage, -2.5)
    return _blend_field(
        _blend_field(field, cv2.dilate(coverage, np.ones((3, 3))), -2.5), coverage, 0.7
    )
