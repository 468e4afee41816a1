"""Random sound parts: their build-up, surface, surroundings and illumination.

Everything is dimensionless: the recording lasts 1, and the base material has a diffusivity and a
heat capacity of 1. Voxel arrays have the shape (layers, batch, rows, columns).
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from undersight.defects.recipe.sampling import Axes, BatchSampler

LAYER_COUNT = 24
LAYER_GROWTH = 1.1
AIR = 2e-3  # the heat capacity and conductivity behind the back wall


@dataclass
class SoundParts:
    """``thickness`` is (layers, batch, 1, 1), the properties are voxels, and the rest are maps."""

    thickness: Tensor
    conductivity: Tensor
    heat_capacity: Tensor
    lateral_factors: tuple[Tensor, Tensor]  # conductivity along rows and columns, in pixels²
    wall: Tensor
    skin: Tensor  # the depth of the bond line under a coating, a veneer or a face sheet
    is_coated: Tensor
    is_honeycomb: Tensor
    is_structure: Tensor
    is_fastener: Tensor
    is_mark: Tensor
    is_background: Tensor
    is_transmission: Tensor
    absorptivity: Tensor
    emissivity: Tensor
    illumination: Tensor
    penetration: Tensor
    loss: Tensor
    axes: Axes


def dilate_mask(mask: Tensor, radius: int) -> Tensor:
    size = 2 * radius + 1
    return functional.max_pool2d(mask[:, None].float(), size, 1, radius)[:, 0] > 0


def any_pixel(mask: Tensor) -> Tensor:
    return mask.flatten(1).any(1)[:, None, None]


def _sample_build_up(sampler: BatchSampler) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Return the wall thickness, and masks of thickened areas, fasteners, core and core walls."""
    uniform, log_uniform, flag = (
        sampler.sample_uniform,
        sampler.sample_log_uniform,
        sampler.sample_flag,
    )
    u, v = sampler.sample_axes(0.7)
    style = uniform()
    is_stiffened, has_core = style < 0.17, style > 0.92
    wall = torch.where(flag(0.15), log_uniform(0.15, 0.6), log_uniform(0.6, 2.4))
    wall = torch.where(is_stiffened | has_core, log_uniform(0.15, 0.8), wall)
    pitch, width = log_uniform(30, 200), uniform(0.1, 0.42)
    phase = (u / pitch + uniform()) % 1
    stringers = (phase < width) & flag(0.7)
    webs = stringers & ((phase / width - 0.5).abs() < uniform(0.05, 0.2)) & flag(0.3)
    ribs = ((v / pitch / 1.5 + uniform()) % 1 < width / 1.5) & flag(0.15)
    ramp = torch.where(flag(0.6), 0.5, log_uniform(1, 25))
    along = torch.where(flag(0.5), u, v) - uniform(-45, 55)
    ply_drops = (along / ramp).clamp(0, 1) + ((along - uniform(8, 40)) / ramp).clamp(0, 1) * flag(
        0.3
    )
    extra = (stringers | ribs) * log_uniform(0.4, 3) + webs * 2
    factor = 1 + is_stiffened * (extra + ply_drops * flag(0.55) * log_uniform(0.15, 1.2))
    spacing = uniform(9, 30)
    across = torch.where(flag(0.5), (phase - width / 2) * pitch, u - uniform(-55, 55))
    offset = torch.stack([(v + uniform(0, 30)) % spacing - spacing / 2, across.expand_as(v)])
    crosswise = torch.stack([u % spacing - spacing / 2, v - uniform(-55, 55)])
    distance = torch.where(flag(0.65), offset, crosswise).square().sum(0).sqrt()
    fasteners = distance < (spacing * uniform(0.08, 0.22)).clamp(min=1.3)
    fasteners &= is_stiffened & flag(0.55) | flag(0.015)
    cell_size = log_uniform(3, 18)
    waves = torch.zeros_like(u)
    for angle in (0, math.tau / 3, 2 * math.tau / 3):
        waves += (7.26 / cell_size * (u * math.cos(angle) + v * math.sin(angle))).cos()
    wall = wall * factor * (1 + sampler.sample_field(15, 60) * uniform(0, 0.02) * flag(0.5))
    return wall, factor > 1.08, fasteners, has_core, has_core & (waves < uniform(-1.1, -0.7))


def _sample_surroundings(sampler: BatchSampler, axes: Axes) -> tuple[Tensor, Tensor]:
    """Return masks of what lies beyond the part, and of clamps on its edge."""
    uniform, flag = sampler.sample_uniform, sampler.sample_flag
    outside = (axes[0] - uniform(-14, 14)).abs() > uniform(42, 80)
    outside |= (axes[1] - uniform(-14, 14)).abs() > uniform(26, 80)
    outside = outside & flag(0.3) | flag(0.03) & (torch.hypot(*axes) > uniform(45, 75))
    near_edge = dilate_mask(outside, 6)
    clamps = torch.zeros_like(outside)
    for _ in range(6):
        shape = (
            sampler.sample_shape(sampler.sample_log_uniform(4, 18), uniform(0.3, 0.55), axes) < 0
        )
        clamps |= shape & any_pixel(shape & near_edge) & flag(0.45)
    return outside, clamps


def _sample_marks(sampler: BatchSampler, axes: Axes) -> Tensor:
    """Return a mask of lettering, stickers and specks."""
    uniform, log_uniform = sampler.sample_uniform, sampler.sample_log_uniform
    marks = sampler.sample_field(1.5, 5).abs() < uniform(0.15, 0.7)
    marks &= sampler.sample_shape(log_uniform(3, 18), uniform(0.3, 0.55), axes) < 0
    marks &= sampler.sample_flag(0.3)
    for _ in range(4):
        shape = sampler.sample_shape(log_uniform(1, 12), uniform(), axes) < 0
        marks |= shape & sampler.sample_flag(0.09)
    return marks


def _sample_illumination(sampler: BatchSampler, axes: Axes) -> tuple[Tensor, Tensor]:
    """Return the irradiance of uneven lamps on a flat or curved part, and the tilt's cosine."""
    uniform, log_uniform, flag = (
        sampler.sample_uniform,
        sampler.sample_log_uniform,
        sampler.sample_flag,
    )
    lamps = torch.zeros_like(axes[0])
    for probability in (1, 0.6):
        squared = (sampler.x - uniform(-80, 80)) ** 2 + (sampler.y - uniform(-80, 80)) ** 2
        lamps += (
            uniform(0.3, 1) * flag(probability) * (-squared / 2 / log_uniform(35, 300) ** 2).exp()
        )
    lamps = lamps / lamps.mean((1, 2), keepdim=True) + 0.05
    lamps *= (sampler.sample_field(10, 40, 3) * log_uniform(0.002, 0.2) * flag(0.7)).exp()
    tilt = ((axes[0] - uniform(-20, 20)) / uniform(55, 120)).clamp(-0.97, 0.97) * flag(0.1)
    cosine = (1 - tilt**2).sqrt()
    shadow = ((axes[1] - uniform(-10, 60)) / log_uniform(1, 12)).sigmoid() * uniform(0.3, 0.95)
    return lamps * cosine * (1 - shadow * flag(0.04)), cosine


def sample_parts(sampler: BatchSampler) -> SoundParts:
    """Return a batch of parts without defects."""
    uniform, log_uniform = sampler.sample_uniform, sampler.sample_log_uniform
    flag, field = sampler.sample_flag, sampler.sample_field
    wall, is_thickened, fasteners, has_core, core_walls = _sample_build_up(sampler)
    is_transmission = flag(0.07) & ~has_core
    wall = torch.where(
        is_transmission, wall / wall.amax((1, 2), True) * log_uniform(0.4, 1.7), wall
    )
    total = (wall.amax((1, 2), True) * (uniform(1.02, 1.2) + 2 * has_core)).clamp(0.2, 2.5)
    growth = LAYER_GROWTH ** torch.arange(LAYER_COUNT, device=sampler.device)
    thickness = (growth / growth.sum())[:, None, None, None] * total
    bottom = thickness.cumsum(0)
    centre = bottom - thickness / 2

    pieces, grain = sampler.sample_pieces(), field(0.4, 5, 14)
    is_plain = ~has_core & ~any_pixel(is_thickened) & (wall.amin((1, 2), True) > 0.45)
    style = uniform()
    is_inlaid, is_masonry = is_plain & (style < 0.36), is_plain & (style > 0.93)
    is_coated = is_inlaid | is_masonry | is_plain & flag(0.12)
    skin = torch.where(is_coated, log_uniform(0.07, 0.6).minimum(0.7 * wall), wall)
    skin = skin.amin((1, 2), True)
    is_crosswise = (pieces * 13.7 % 1 > 0.5) & is_inlaid
    grain = torch.where(is_crosswise, grain.mT, grain)
    grain_strength = log_uniform(0.004, 0.08) * (is_inlaid | flag(0.25))
    inlay = (pieces * 7.3 % 1 - 0.5) * log_uniform(0.3, 1.4)
    inlay += (pieces > 0.9) * flag(0.3) * uniform(0.4, 1) ** 2 * torch.where(flag(0.8), 1.2, 3)
    coating = is_inlaid * inlay + uniform(-0.5, 0.6)
    in_coating = (centre < skin) & is_coated
    in_glue = (centre < skin * uniform(1.1, 1.3)) & ~in_coating & is_inlaid & flag(0.8)
    axes = sampler.sample_axes(0.85)
    course = axes[1] / (height := log_uniform(8, 40))
    header = axes[0] / height / uniform(2, 3.5) + course.floor() / 2
    is_mortar = (course % 1 < (joint := uniform(0.1, 0.22))) | (header % 1 < joint / 2.7)
    bricks = ((course.floor() * 0.37 + header.floor() * 0.61) % 1 - 0.5) * uniform(0, 0.3)
    substrate = is_masonry * torch.where(is_mortar, uniform(-0.7, 0.7), bricks)
    texture = field(0.5, 10, 5) * log_uniform(0.002, 0.06) * flag(0.5)
    log_conductivity = torch.where(in_coating, coating, substrate)
    log_conductivity = torch.where(in_glue, uniform(0.2, 1.1), log_conductivity)
    log_conductivity += texture * (centre < uniform(0, 1.5))
    log_conductivity += grain * grain_strength * (in_coating | ~is_coated)
    conductivity = log_conductivity.exp()
    heat_capacity = (log_conductivity * uniform(0.5, 1.15)).exp()
    anisotropy = torch.where(flag(0.45), 1.0, log_uniform(1, 6))
    other_anisotropy = torch.where(flag(0.6) & ~is_inlaid, anisotropy, log_uniform(1, 5).sqrt())
    spread = log_uniform(1.3, 24).maximum(log_uniform(1.3, 10)) ** 2  # diffusion length, pixels²
    is_swapped = in_coating & is_crosswise
    lateral_factors = (
        spread * torch.where(is_swapped, anisotropy, other_anisotropy),
        spread * torch.where(is_swapped, other_anisotropy, anisotropy),
    )

    outside, clamps = _sample_surroundings(sampler, axes)
    is_background = outside | clamps
    core = torch.where(
        core_walls, log_uniform(0.1, 1), has_core * flag(0.4) * log_uniform(0.01, 0.2)
    )
    core_conductivity = core * log_uniform(0.5, 20)
    solid = ((wall - bottom + thickness) / thickness).clamp(0, 1)
    heat_capacity = heat_capacity * solid + (core + AIR) * (1 - solid)
    conductivity = torch.where(solid > 0, conductivity, core_conductivity + AIR)
    lateral_factors = (
        lateral_factors[0] * torch.where(solid > 0, solid, 0.02).clamp(min=0.02),
        lateral_factors[1] * torch.where(solid > 0, solid, 0.02).clamp(min=0.02),
    )
    for mask, mask_conductivity, mask_capacity in (
        (fasteners & (solid > 0), log_uniform(2, 60), uniform(1.1, 2.4)),
        (outside & flag(0.6), log_uniform(0.02, 3), log_uniform(0.3, 2)),
        (clamps, log_uniform(0.1, 40), log_uniform(0.3, 3)),
    ):
        conductivity = torch.where(mask, mask_conductivity, conductivity)
        heat_capacity = torch.where(mask, mask_capacity, heat_capacity)
    is_gap = dilate_mask(~outside, 1) & outside & flag(0.7)
    lateral_factors = (lateral_factors[0] * 0.01**is_gap, lateral_factors[1] * 0.01**is_gap)

    marks = _sample_marks(sampler, axes) & ~is_background
    heat_capacity[:2] *= log_uniform(0.6, 2.5) ** (marks & flag(0.4))
    paint = torch.where(
        flag(0.8) | is_inlaid, pieces, (field(3, 16, 2) > uniform(-0.5, 1.5)).float()
    )
    is_patterned = is_inlaid | flag(0.3)
    absorptivity = 1 - paint * is_patterned * uniform(0.05, 0.7)
    mottle = grain * grain_strength + field(1, 20) * log_uniform(0.003, 0.1) * flag(0.55)
    weave = (axes[0] * (frequency := log_uniform(0.25, 2))).sin() * (axes[1] * frequency).sin()
    absorptivity *= (mottle + weave * flag(0.12) * log_uniform(0.005, 0.06)).exp()
    absorptivity = torch.where(marks, absorptivity * log_uniform(0.25, 3), absorptivity)
    scenery = (field(3, 25, 8) * uniform(0, 1) + (pieces - 0.5) * uniform(0, 3)).exp().clamp(max=3)
    absorptivity = torch.where(outside, log_uniform(0.005, 0.9) * scenery, absorptivity)
    absorptivity = torch.where(clamps, log_uniform(0.1, 2) * scenery ** flag(0.5), absorptivity)
    absorptivity = torch.where(fasteners & flag(0.6), log_uniform(0.2, 1.6), absorptivity)
    illumination, cosine = _sample_illumination(sampler, axes)
    emissivity = (1 - is_patterned * uniform(0, 0.12) * (paint * 5.1 % 1)) * cosine ** uniform(
        0, 0.3
    )
    is_shiny = marks & flag(0.4) | (fasteners | clamps) & flag(0.5)
    return SoundParts(
        thickness=thickness,
        conductivity=conductivity,
        heat_capacity=heat_capacity,
        lateral_factors=lateral_factors,
        wall=wall,
        skin=skin,
        is_coated=is_coated,
        is_honeycomb=has_core,
        is_structure=is_thickened | fasteners,
        is_fastener=fasteners,
        is_mark=marks,
        is_background=is_background,
        is_transmission=is_transmission,
        absorptivity=absorptivity,
        emissivity=emissivity * (1 - is_shiny * uniform(0, 0.8)),
        illumination=illumination,
        penetration=torch.where(flag(0.13), log_uniform(0.01, 0.3), 1e-4),
        loss=log_uniform(0.004, 1.2) * (field(12, 50) * uniform(0, 0.25) * flag(0.5)).exp(),
        axes=axes,
    )
