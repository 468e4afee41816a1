"""Synthetic cracks: branching random walks from a hairline to 32 px wide."""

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
from undersight.cracks.recipe.real_cracks import CrackLayer, label_coverage


def draw_crack(rng: Random) -> CrackLayer:
    """Draw a crack with branches, with a darkness of about 1 where it is deepest."""
    width = (
        sample_log_uniform(rng, 0.8, 4.5) if rng.random() < 0.7 else sample_log_uniform(rng, 3, 32)
    )
    length = 420 if rng.random() < 0.65 else int(rng.uniform(55, 200) + 4 * width)
    if rng.random() < 0.15:
        coverage = draw_stroke(
            integrate_headings(rng, sample_direction(rng) + _sample_regular_headings(rng, length)),
            width,
        )
        return CrackLayer(coverage, label_coverage(coverage), width)
    heading = sample_direction(rng)
    points = integrate_headings(rng, heading + sample_headings(rng, length, width))
    coverage = draw_stroke(points, sample_widths(rng, length, width))
    for _ in range(rng.choice((0, 0, 0, 0, 1, 1, 2, 4, 8) if width < 8 else (0, 0, 1))):
        steps, branch_width = (
            int(sample_log_uniform(rng, 30, 260)),
            max(0.8, width * rng.uniform(0.3, 1)),
        )
        branch_heading = heading + rng.choice((-1, 1)) * rng.uniform(0.3, 1.7)
        branch = integrate_headings(rng, branch_heading + sample_headings(rng, steps, branch_width))
        branch += points[rng.integers(length // 5, length * 4 // 5)] - branch[0]
        widths = sample_widths(rng, steps, branch_width) * np.linspace(1, 0.6, steps)
        coverage = np.maximum(coverage, draw_stroke(branch, widths))
    if width > 2.5 and rng.random() < 0.6:  # crumbled edges
        soft = blur_image(coverage, 0.5 + width / 6)
        rough = soft + sample_fractal_noise(rng, 1.5 + width / 2, 0.8) * soft * (
            1 - soft
        ) * rng.uniform(0.3, 1)
        coverage = np.maximum(
            apply_soft_threshold(rough, 0.5, 0.25),
            coverage * 0.6 * (blur_image(coverage, 1.5) < 0.6),
        )
    return CrackLayer(shade_crack(rng, coverage, width), label_coverage(coverage), width)


def draw_open_crack(rng: Random) -> CrackLayer:
    """Draw an evenly dark, nearly straight crack, which most resembles a joint."""
    width, length = sample_log_uniform(rng, 1.2, 22), 420
    headings = (
        sample_headings(rng, length, width) * rng.uniform(0.45, 0.9)
        + _sample_smooth_series(rng, length, 40) * 0.12
    )
    coverage = draw_stroke(
        integrate_headings(rng, sample_direction(rng) + headings), sample_widths(rng, length, width)
    )
    if width > 3:
        soft = blur_image(coverage, 0.5 + width / 8)
        chips = (
            sample_fractal_noise(rng, 2 + width / 2, 0.8) * soft * (1 - soft) * rng.uniform(0.4, 1)
        )
        coverage = apply_soft_threshold(soft + chips, 0.5, 0.25)
    highlight = (
        shift_image(coverage, rng.normal(0, 1 + width / 6, 2))
        * (1 - coverage)
        * rng.uniform(-0.2, 0.3)
    )
    return CrackLayer(np.minimum(1.25 * coverage, 1.1) - highlight, label_coverage(coverage), width)


def _sample_smooth_series(rng: Random, length: int, scale: float) -> np.ndarray:
    knots = rng.standard_normal(int(length / scale) + 3)
    return np.interp(np.arange(length) / scale + rng.random(), np.arange(len(knots)), knots)


def sample_headings(rng: Random, length: int, width: float) -> np.ndarray:
    """Sample headings that vary at every scale, as a crack deflects around the aggregate."""
    grain = sample_log_uniform(rng, 2, 7) + width / 2
    headings = _sample_smooth_series(rng, length, grain) * rng.uniform(0.2, 0.7)
    headings += _sample_smooth_series(rng, length, grain * 4) * rng.uniform(0.05, 0.5)
    return headings + _sample_smooth_series(rng, length, 90) * rng.uniform(0, 0.45)


def _sample_regular_headings(rng: Random, length: int) -> np.ndarray:
    """Sample the headings of a wave or a zigzag, as in a brittle coating."""
    if rng.random() < 0.4:
        phase = np.arange(length) * 2 * np.pi / sample_log_uniform(rng, 50, 320) + rng.uniform(0, 7)
        return rng.uniform(0.3, 0.9) * np.sin(phase) + _sample_smooth_series(
            rng, length, 15
        ) * rng.uniform(0, 0.1)
    segment_length = int(sample_log_uniform(rng, 4, 55))
    corners = rng.normal(0, rng.uniform(0.2, 0.6), length // segment_length + 1)
    if segment_length < 15 and rng.random() < 0.5:
        corners = np.cumsum(corners) * 0.5
    return np.repeat(corners, segment_length)[:length]


def sample_widths(rng: Random, length: int, width: float) -> np.ndarray:
    variation = _sample_smooth_series(rng, length, 4 + width) + _sample_smooth_series(
        rng, length, 50
    )
    widths = width * np.exp(variation * rng.uniform(0.05, 0.35))
    taper = np.minimum(1, 0.4 + np.arange(length)[::-1] / (25 + 3 * width))
    return np.maximum(widths * taper, 0.6)


def shade_crack(rng: Random, coverage: np.ndarray, width: float) -> np.ndarray:
    """Modulate the darkness with debris, a lit edge and a damp halo."""
    darkness = coverage * (
        1
        - apply_soft_threshold(sample_fractal_noise(rng, sample_log_uniform(rng, 10, 70)), 0.5, 2.5)
        * rng.uniform(0, 0.7)
    )
    if rng.random() < 0.6:
        debris = apply_soft_threshold(
            sample_noise(rng, sample_log_uniform(rng, 1.5, 4 + width / 3)), 0.4, 1.5
        )
        darkness *= 1 - debris * rng.uniform(0.2, 0.8)
    if rng.random() < 0.35:
        highlight = shift_image(coverage, rng.normal(0, 1 + width / 8, 2)) * (1 - coverage)
        darkness -= (
            highlight * apply_soft_threshold(sample_noise(rng, 12), 0, 2) * rng.uniform(0.1, 0.5)
        )
    if rng.random() < 0.35:
        halo = blur_image(coverage, min(SIDE / 20, width + sample_log_uniform(rng, 1, 7)))
        darkness += halo / (halo.max() + 1e-6) * (1 - coverage) * rng.uniform(-0.15, 0.3)
    if width < 6 and rng.random() < 0.15:  # the surface has sunk, or is damp, on one side
        side = blur_image(shift_image(coverage, rng.normal(0, 4, 2)), sample_log_uniform(rng, 2, 6))
        darkness += side / (side.max() + 1e-6) * (1 - coverage) * rng.uniform(-0.3, 0.3)
    return darkness


def draw_path_crack(rng: Random, points: np.ndarray, width: float, roughness: float) -> CrackLayer:
    """Draw a crack of ``width`` px along (x, y) ``points``; ``roughness`` 0 gives clean edges."""
    count = len(points)
    jitter = np.column_stack([_sample_smooth_series(rng, count, 3 + width / 2) for _ in range(2)])
    widths = width + (sample_widths(rng, count, width) - width) * min(1.5, 2 * roughness)
    coverage = draw_stroke(points + jitter * roughness * (0.6 + width / 8), np.maximum(widths, 0.6))
    if width > 2.5 and roughness > 0.2:
        soft = blur_image(coverage, 0.5 + width / 6)
        chips = sample_fractal_noise(rng, 2 + width, 0.8) * soft * (1 - soft) * roughness
        coverage = apply_soft_threshold(soft + chips, 0.5, 0.25)
    darkness = (
        shade_crack(rng, coverage, width) if roughness > 0.2 and rng.random() < 0.7 else coverage
    )
    return CrackLayer(darkness, label_coverage(coverage), width)


def draw_straight_crack(rng: Random) -> CrackLayer:
    """Draw a crack that deviates from a straight line by only a pixel or two."""
    width, length = sample_log_uniform(rng, 1.2, 14), 420
    headings = _sample_smooth_series(rng, length, sample_log_uniform(rng, 8, 40))
    points = integrate_headings(rng, sample_direction(rng) + headings * rng.uniform(0.03, 0.14))
    return draw_path_crack(rng, points, width, rng.uniform(0, 0.8) * int(rng.integers(2)))


def draw_straight_line(rng: Random) -> CrackLayer:
    """Draw an exactly straight joint, which has no crack label."""
    width = sample_log_uniform(rng, 1.2, 16)
    distance = sample_line_distance(rng)
    if rng.random() < 0.4:
        distance = distance + sample_noise(rng, sample_log_uniform(rng, 1.5, 5)) * 0.2
    coverage = compute_band_coverage(distance, width)
    darkness = shade_crack(rng, coverage, width) if rng.random() < 0.4 else coverage
    return CrackLayer(darkness, np.zeros(coverage.shape, np.uint8), width)
