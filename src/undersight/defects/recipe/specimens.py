"""Random defects in random parts, and the flash responses with and without them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from undersight.defects.detectors import classes
from undersight.defects.recipe.parts import AIR, SoundParts, any_pixel, sample_parts
from undersight.defects.recipe.sampling import FRAME_SPAN, BatchSampler
from undersight.simulate.solver import iter_temperatures, list_solution_times

MAX_DEFECT_COUNT = 15
STEPS_PER_DOUBLING = 3
RESPONSE_TIMES = list_solution_times(2.0**-11, 1, STEPS_PER_DOUBLING)


@dataclass
class SolvedSpecimens:
    """A batch of specimens. The responses are float16 (batch, times, rows, columns).

    ``sound_response`` is the surface's rise after a flash on the part without its defects, and
    ``defect_contrast`` what the defects add. ``log_times`` holds the logarithm of the first
    interface's characteristic time: without the defects, and with them.
    """

    sound_response: Tensor
    defect_contrast: Tensor
    sound_classes: Tensor
    instances: Tensor
    is_surface_defect: Tensor
    log_times: Tensor
    emissivity: Tensor
    is_transmission: Tensor


@dataclass
class _DefectMaps:
    """Per pixel: the instance, its depth range and filling, and a contact resistance at its top."""

    instances: Tensor
    top: Tensor
    bottom: Tensor
    conductivity: Tensor
    heat_capacity: Tensor
    resistance: Tensor


def _solve_response(parts: SoundParts, resistance: Tensor | float, exposed: Tensor) -> Tensor:
    """Return the rise of the layer ``exposed`` at `RESPONSE_TIMES`."""
    thickness = parts.thickness
    capacity = parts.heat_capacity * thickness
    half_resistance = thickness / 2 / parts.conductivity
    links = [1 / (half_resistance[1:] + half_resistance[:-1] + resistance)]
    for axis, factor in zip((2, 3), parts.lateral_factors, strict=True):
        inverse = (1 / (parts.conductivity * thickness * factor)).movedim(axis, 0).contiguous()
        links.append(2 / (inverse[1:] + inverse[:-1]))
    layers = torch.arange(len(thickness), device=thickness.device)[:, None, None, None]
    is_solid = parts.heat_capacity > 3 * AIR
    back = (layers * is_solid).amax(0, keepdim=True)
    top = (thickness.cumsum(0) - thickness).expand_as(capacity)
    below_surface = (top - top.gather(0, exposed)).clamp(min=0)
    front = (-below_surface / parts.penetration).exp() * (-thickness / parts.penetration).expm1()
    front = -front * (layers >= exposed) * is_solid + 1e-6 * (layers == exposed)
    profile = torch.where(parts.is_transmission, (layers == back) * 0.7, front * parts.absorptivity)
    energy = profile / torch.where(parts.is_transmission, 1, front.sum(0)) * parts.illumination
    loss = parts.loss * ((layers == exposed) + 0.7 * (layers == back))
    temperatures = iter_temperatures(
        capacity, loss, links, energy, RESPONSE_TIMES, STEPS_PER_DOUBLING
    )
    return torch.stack([temperature.gather(0, exposed)[0] for temperature in temperatures], 1)


def _sample_defects(sampler: BatchSampler, parts: SoundParts) -> _DefectMaps:
    """Return delaminations, voids, inserts, water in a core, and missing pieces of a coating."""
    uniform, log_uniform = sampler.sample_uniform, sampler.sample_log_uniform
    flag, wall = sampler.sample_flag, parts.wall
    faces = parts.thickness.cumsum(0)[:-1]
    maps = _DefectMaps(*(torch.zeros_like(wall) for _ in range(6)))
    defect_count = log_uniform(1.5, 24)
    common_kind, common_type, common_radius = uniform(), uniform(), log_uniform(3, 15)
    has_bond_line = parts.is_coated | parts.is_honeycomb
    is_stiffened = any_pixel(parts.is_structure & ~parts.is_fastener)
    variation = (sampler.sample_field(3, 20) * uniform(0, 0.7) * flag(0.35)).exp()
    for index in range(MAX_DEFECT_COUNT - 1):
        is_large = flag(0.12 if index == 0 else 0)
        radius = (common_radius * log_uniform(0.45, 1.8)).clamp(min=1.8 * FRAME_SPAN / sampler.size)
        radius = torch.where(is_large, uniform(25, 80), radius)
        kind = torch.where(flag(0.6), common_kind, uniform())
        axes = tuple(map(torch.where, [flag(0.7)] * 2, parts.axes, sampler.sample_axes(0)))
        distance = sampler.sample_shape(radius, kind, (axes[0], axes[1]))
        mask = (distance < 0) & ~parts.is_background & ~parts.is_fastener & (index < defect_count)
        mask &= (maps.instances == 0) & (
            ~any_pixel((distance < 2) & (maps.instances > 0)) | flag(0.1)
        )
        local_wall = torch.where(mask, wall, 9).amin((1, 2), keepdim=True)
        fraction = torch.where(flag(0.3), log_uniform(0.07, 1), uniform(0.15, 1))
        depth = (0.9 * local_wall).clamp(max=1.1) * fraction
        at_bond_line = has_bond_line & flag(0.55) | is_stiffened & (
            local_wall > 1.3 * parts.skin
        ) & flag(0.6)
        depth = torch.where(at_bond_line, parts.skin, depth)
        depth = torch.where(parts.is_coated & flag(0.85), depth.maximum(parts.skin), depth)
        depth = torch.where(parts.is_transmission, local_wall * uniform(0.1, 0.9), depth)
        depth = faces.gather(0, (faces - depth).abs().argmin(0, keepdim=True))[0]
        in_core = parts.is_honeycomb & at_bond_line
        mask &= (depth < 0.92 * wall) | in_core

        defect_type = torch.where(flag(0.6), common_type, uniform())
        is_missing = parts.is_coated & flag(0.04) & ~is_large & ~parts.is_transmission
        is_water = in_core & flag(0.45)
        is_delamination = (
            ((defect_type < 0.38) | in_core | is_large & flag(0.6)) & ~is_water & ~is_missing
        )
        is_void, is_insulator = (defect_type < 0.72) & ~is_water | is_missing, defect_type < 0.86
        extent = torch.where(is_void & flag(0.55) | is_water, 9.0, depth * log_uniform(0.12, 2))
        conductivity = torch.where(is_insulator, log_uniform(0.03, 0.6), log_uniform(1.8, 100))
        conductivity = torch.where(is_void, log_uniform(0.003, 0.2), conductivity)
        heat_capacity = torch.where(is_insulator, log_uniform(0.05, 1.2), log_uniform(1.1, 4))
        values = {
            "instances": torch.full_like(depth, index + 1),
            "top": depth * ~is_missing,
            "bottom": torch.where(
                is_missing, parts.skin * uniform(1, 1.3), depth + extent * ~is_delamination
            ),
            "conductivity": torch.where(is_water, log_uniform(0.6, 3), conductivity),
            "heat_capacity": torch.where(
                is_water, uniform(1.5, 3), torch.where(is_void, AIR, heat_capacity)
            ),
            "resistance": is_delamination * depth * log_uniform(0.1, 30) * variation,
        }
        for name, value in values.items():
            setattr(maps, name, torch.where(mask, value, getattr(maps, name)))
    return maps


def _sample_wall_loss(
    sampler: BatchSampler, parts: SoundParts, occupied: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the remaining wall after gradual corrosion, and the mask that counts as its defect."""
    radius = sampler.sample_log_uniform(8, 45)
    distance = sampler.sample_shape(radius, sampler.sample_uniform(), parts.axes) / radius + 1
    profile = (-(distance.clamp(min=0) ** sampler.sample_log_uniform(2, 5))).exp()
    profile *= (sampler.sample_field(3, 10) * sampler.sample_uniform(0, 0.12)).exp()
    is_corroded = sampler.sample_flag(0.2) & (parts.wall.amax((1, 2), True) < 1.3)
    is_corroded &= ~parts.is_coated & ~parts.is_honeycomb & ~parts.is_transmission
    loss = (profile * sampler.sample_uniform(0.2, 0.8)).clamp(max=0.88) * is_corroded
    loss *= ~parts.is_background
    threshold = (0.35 * loss.amax((1, 2), True)).clamp(min=0.12)
    return parts.wall * (1 - loss), (loss > threshold) & ~occupied


def _compute_log_time(parts: SoundParts, depth: Tensor) -> Tensor:
    """Return the logarithm of thermal resistance times heat capacity of the material above."""
    above = (
        (depth - parts.thickness.cumsum(0) + parts.thickness).clamp(min=0).minimum(parts.thickness)
    )
    is_solid = parts.heat_capacity > 3 * AIR
    time = (above * is_solid / parts.conductivity).sum(0) * (above * parts.heat_capacity).sum(0)
    return time.clamp(1e-4, classes.MAX_RELATIVE_TIME).log()


@torch.no_grad()
def generate_specimens(count: int, size: int, generator: torch.Generator) -> SolvedSpecimens:
    """Return ``count`` solved specimens of ``size`` pixels a side, on the generator's device."""
    sampler = BatchSampler(count, size, generator)
    parts = sample_parts(sampler)
    defects = _sample_defects(sampler, parts)
    wall, is_corroded = _sample_wall_loss(sampler, parts, defects.instances > 0)
    bottom = parts.thickness.cumsum(0)
    top, centre = bottom - parts.thickness, bottom - parts.thickness / 2

    is_filled = (centre > defects.top) & (top < defects.bottom) & (defects.bottom > defects.top)
    is_filled &= (top < parts.wall) | parts.is_honeycomb
    is_filled &= (defects.top > 0) | (centre < defects.bottom)
    remaining = ((wall - top) / parts.thickness).clamp(0, 1) + 1e-3
    remaining = (remaining / (((parts.wall - top) / parts.thickness).clamp(0, 1) + 1e-3)).clamp(
        max=1
    )
    is_missing = (defects.instances > 0) & (defects.top == 0)
    heat_capacity = torch.where(is_filled, defects.heat_capacity, parts.heat_capacity * remaining)
    # An air gap conducts through the thickness only.
    lateral_gain = torch.where(heat_capacity > 3 * AIR, remaining, 1e-3)
    flawed = replace(
        parts,
        conductivity=torch.where(is_filled, defects.conductivity, parts.conductivity),
        heat_capacity=heat_capacity.clamp(min=AIR),
        lateral_factors=tuple(factor * lateral_gain for factor in parts.lateral_factors),  # type: ignore[arg-type]
        absorptivity=torch.where(is_missing, sampler.sample_uniform(0.45, 1.1), parts.absorptivity),
    )
    exposed = (is_filled & is_missing).sum(0, keepdim=True)
    resistance = defects.resistance * ((bottom[:-1] - defects.top).abs() < 1e-6)
    sound_response = _solve_response(parts, 0.0, torch.zeros_like(exposed))
    contrast = _solve_response(flawed, resistance, exposed) - sound_response
    scale = sound_response[:, -9:].mean((1, 2, 3), keepdim=True)

    sound_classes = parts.is_mark * classes.SURFACE_MARK
    sound_classes = sound_classes.masked_fill(parts.is_structure, classes.STRUCTURE)
    sound_classes = sound_classes.masked_fill(parts.is_background, classes.BACKGROUND)
    interface = torch.where(defects.instances > 0, defects.top.minimum(wall), wall)
    log_times = [_compute_log_time(parts, depth) for depth in (parts.wall, interface)]
    return SolvedSpecimens(
        sound_response=(sound_response / scale).clamp(-1e4, 1e4).half(),
        defect_contrast=(contrast / scale).clamp(-1e4, 1e4).half(),
        sound_classes=sound_classes.byte(),
        instances=defects.instances.masked_fill(is_corroded, MAX_DEFECT_COUNT).byte(),
        is_surface_defect=is_missing,
        log_times=torch.stack(log_times, 1).half(),
        emissivity=parts.emissivity.half(),
        is_transmission=parts.is_transmission,
    )
