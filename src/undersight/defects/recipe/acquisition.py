"""Training batches: solved specimens under random excitations and cameras, with their targets."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from undersight.defects.detectors import classes
from undersight.defects.preprocessing.features import SlotImages, compute_features
from undersight.defects.preprocessing.slots import BIN_COUNT
from undersight.defects.recipe import camera
from undersight.defects.recipe.parts import dilate_mask
from undersight.defects.recipe.sampling import BatchSampler
from undersight.defects.recipe.specimens import MAX_DEFECT_COUNT, SolvedSpecimens

SAMPLE_COUNT = 3000
MIN_VISIBLE_SNR = 10.0  # of a defect's matched filter
MIN_VISIBLE_CONTRAST = 0.003  # of the rise; a real surface varies by more
MIN_SOUND_FRACTION = 0.1  # of the part in view
INVISIBLE_WEIGHT = 0.05  # in the loss, for a defect below any of these limits


@dataclass
class _View:
    """What the camera sees of each specimen, before noise."""

    rise: Tensor
    contrast: Tensor
    emissivity: Tensor
    classes: Tensor
    instances: Tensor
    log_time: Tensor


def _sample_grid(sampler: BatchSampler, specimen_size: int) -> Tensor:
    """Return a sampling grid that zooms, rotates, mirrors and shifts.

    Beyond its insulated edge a specimen continues as its mirror image, which is exact.
    """
    uniform, flag, size = sampler.sample_uniform, sampler.sample_flag, sampler.size
    is_zoomed = flag(0.3 if size <= specimen_size else 0.7)
    zoom = torch.where(is_zoomed, sampler.sample_log_uniform(1.1, 3.5), 1.0)
    angle = uniform(0, 4).floor() * math.pi / 2 + uniform(-0.8, 0.8) * is_zoomed * flag(0.3)
    axis = torch.arange(size, device=sampler.device) - (size - 1) / 2
    x, y = axis * torch.where(flag(0.5), 1, -1) / zoom, axis[:, None] / zoom
    margin = (specimen_size - size / zoom).abs() / 2 + 20 * flag(0.25)
    coordinates = [x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()]
    shifted = [values + (uniform(-1, 1) * margin).round() for values in coordinates]
    return torch.stack(shifted, -1) * 2 / specimen_size


def _render_view(specimens: SolvedSpecimens, weights: Tensor, sampler: BatchSampler) -> _View:
    """Return the slot images, with the defects as they are, weakened or removed."""
    has_defects = sampler.sample_flag(0.88)
    is_weakened = sampler.sample_flag(0.3) & ~specimens.is_surface_defect.any((1, 2), keepdim=True)
    gain = has_defects * sampler.sample_log_uniform(0.12, 1) ** is_weakened
    size = specimens.instances.shape[-1]
    sound, contrast = (
        (weights @ response.flatten(2).float()).unflatten(2, (size, size))
        for response in (specimens.sound_response, specimens.defect_contrast)
    )
    instances = specimens.instances * has_defects
    # Labels are widened by a pixel, and the interpolated outline then cuts them back.
    widened = functional.max_pool2d(instances[:, None].float(), 3, 1, 1)[:, 0]
    shallowest = -functional.max_pool2d(-specimens.log_times[:, 1:].float(), 3, 1, 1)[:, 0]
    labels: list[Tensor] = [
        torch.where(instances > 0, instances, widened),
        torch.where(instances > 0, specimens.log_times[:, 1], shallowest),
        torch.where(
            has_defects & (widened == 0), specimens.log_times[:, 1], specimens.log_times[:, 0]
        ),
        dilate_mask(specimens.is_surface_defect, 1),
        specimens.sound_classes,
    ]
    maps = torch.stack([specimens.emissivity.float(), (instances > 0).float()], 1)
    grid = _sample_grid(sampler, size)

    def resample_images(images: Tensor, mode: str = "bilinear") -> Tensor:
        return functional.grid_sample(images, grid, mode, "reflection", False)

    emissivity, coverage = resample_images(maps).split(1, 1)
    stacked = torch.stack([label.float() for label in labels], 1)
    numbers, defect_time, wall_time, is_surface, sound_classes = resample_images(
        stacked, "nearest"
    ).unbind(1)
    is_defect = coverage[:, 0] > 0.5
    contrast = resample_images(contrast) * gain[..., None]
    return _View(
        rise=resample_images(sound) + contrast,
        contrast=contrast,
        emissivity=emissivity,
        classes=torch.where(is_defect, classes.SUBSURFACE + is_surface, sound_classes).long(),
        instances=(numbers * is_defect).long(),
        log_time=torch.where(is_defect, defect_time, wall_time),
    )


def _sample_valid_pixels(sampler: BatchSampler, is_background: Tensor) -> Tensor:
    """Return the pixels within a small frame or a region, less holes and masked surroundings."""
    uniform, flag = sampler.sample_uniform, sampler.sample_flag
    is_cropped = (sampler.x > uniform(-40, 90)) | (sampler.y > uniform(-40, 90))
    hole = sampler.sample_shape(sampler.sample_log_uniform(4, 45), uniform(), sampler.sample_axes())
    is_invalid = is_cropped & flag(0.15) | (hole < 0) & flag(0.08) | is_background & flag(0.25)
    return ~(is_invalid & (is_invalid.float().mean((1, 2), keepdim=True) < 0.93))


def _add_scene(
    view: _View, timing: dict[str, Tensor], levels: Tensor, sampler: BatchSampler
) -> Tensor:
    """Return the baseline and the slots, with reflections, convection and the unheated scene."""

    def sample_amount(probability: float, low: float, high: float) -> Tensor:
        return (sampler.sample_flag(probability) * sampler.sample_log_uniform(low, high))[..., None]

    field, uniform, emissivity = sampler.sample_field, sampler.sample_uniform, view.emissivity
    times, peak = timing["true_times"], levels.amax(1, keepdim=True)
    walk = sampler.sample_normal(times.shape[1], 1, 1).cumsum(1) * times
    convection = field(12, 60)[:, None] * sample_amount(0.35, 0.0005, 0.02) * walk
    signal = view.rise * emissivity * (1 + convection)
    signal = signal + sample_amount(0.3, 0.005, 0.08) * signal.clamp(0, 8).square() / peak.clamp(
        min=1
    )
    afterglow = (-times.clamp(min=0) / sample_amount(1, 0.002, 0.1)).exp() * sample_amount(
        0.5, 0.1, 1
    )
    glare = (field(6, 50, 3) * uniform(0.2, 1)).exp()[:, None] * (1.05 - emissivity)
    signal += (
        glare * sample_amount(0.4, 0.03, 1.5) * (timing["power"] + afterglow * timing["offset"])
    )
    is_background, is_mark = (
        view.classes[:, None] == c for c in (classes.BACKGROUND, classes.SURFACE_MARK)
    )
    texture = field(3, 60, 4)[:, None]
    scene = texture * (1 + 4 * is_background) + is_background * uniform(-8, 8)[..., None]
    scene += (1 - emissivity + 0.3 * is_mark) * uniform(-10, 10)[..., None]
    scene *= sample_amount(0.8, 0.001, 0.08)
    return torch.cat([scene, signal.addcmul_(scene, timing["offset"])], 1)


def _weigh_defects(
    view: _View, sigma: Tensor, levels: Tensor, is_used: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each pixel's visibility, and a weight that favours small defects and their rims."""
    rise, contrast = view.rise * is_used, view.contrast * is_used
    # What a change of absorptivity would explain is weak evidence.
    projection = (contrast * rise).sum(1, keepdim=True) / (
        rise.square().sum(1, keepdim=True) + 1e-9
    )
    contrast = contrast - 0.85 * projection * rise
    energy = (contrast / sigma).square().sum(1).flatten(1)
    relative = (contrast.abs() / levels.clamp(min=0.1)).amax(1).flatten(1)
    instances = view.instances.flatten(1)
    membership = (
        instances[:, None] == torch.arange(MAX_DEFECT_COUNT + 1, device=sigma.device)[:, None]
    )
    values = torch.stack([energy, relative, torch.ones_like(energy)], 2)
    energies, contrasts, areas = (membership.float() @ values).unbind(2)
    is_visible = (energies > MIN_VISIBLE_SNR**2) & (energies > 0.3 * areas)
    is_visible &= contrasts > MIN_VISIBLE_CONTRAST * areas
    is_visible[:, 0] = True
    emphasis = (300 / areas.clamp(min=1)).sqrt().clamp(0.25, 3)
    emphasis[:, 0] = 0
    is_hidden = dilate_mask(~is_visible.gather(1, instances).view_as(view.instances), 2)
    pixel_emphasis = emphasis.gather(1, instances).view_as(view.log_time)
    rim_emphasis = functional.max_pool2d(pixel_emphasis[:, None], 5, 1, 2)[:, 0].clamp(min=1)
    return ~is_hidden, torch.where(view.instances > 0, pixel_emphasis, rim_emphasis)


def mark_boundaries(instances: Tensor) -> Tensor:
    """Return the pixels of a defect that lie within two pixels of another."""
    numbers = instances[:, None].float()
    highest = functional.max_pool2d(numbers, 5, 1, 2)
    lowest = -functional.max_pool2d(-numbers.masked_fill(numbers == 0, math.inf), 5, 1, 2)
    return (instances > 0) & (highest != lowest)[:, 0]


@torch.no_grad()
def acquire_batch(
    specimens: SolvedSpecimens, timing: dict[str, Tensor], sampler: BatchSampler
) -> dict[str, Tensor]:
    """Return the network's inputs and targets for one recording of each specimen.

    ``timing`` holds one result of ``sample_timing`` per specimen, stacked.
    """
    view = _render_view(specimens, timing["weights"], sampler)
    slot_counts, slot_times = timing["counts"], timing["times"]
    timing = {name: values.reshape(len(values), -1, 1, 1) for name, values in timing.items()}
    is_used, has_baseline = timing["counts"] > 0, timing["has_baseline"] > 0
    sorted_rise = view.rise[:, :, ::4, ::4].flatten(2).sort(2).values
    levels = sorted_rise[:, :, int(0.7 * sorted_rise.shape[2]), None, None].abs()
    scale = (levels[:, BIN_COUNT - 1 : BIN_COUNT] * levels.amax(1, keepdim=True)).sqrt()
    scale = scale.maximum(0.12 * levels.amax(1, keepdim=True)).clamp(min=1e-9)
    # A few scenes are not heated at all, and show only what was warm already.
    is_heated = sampler.sample_flag(0.985)[..., None] | has_baseline
    view.contrast *= is_heated / scale
    view.rise = torch.where(is_heated, view.rise, view.rise[:, 12:13] * timing["offset"]) / scale
    levels = levels / scale
    images = _add_scene(view, timing, levels, sampler)

    def prepend_baseline(values: Tensor, baseline: Tensor | float) -> Tensor:
        return torch.cat([torch.zeros_like(scale) + baseline, values], 1)

    times = prepend_baseline(timing["true_times"], 0)
    baseline_count = sampler.sample_log_uniform(1, 30)[..., None].minimum(
        timing["counts"].sum(1, True) / 4
    )
    counts = prepend_baseline(timing["counts"], baseline_count.floor()).clamp(min=1)
    camera.add_transients(images, sampler, levels)
    camera.move_camera(images, times, sampler)
    sigma = sampler.sample_log_uniform(0.0012, 0.03) * 4.0 ** sampler.sample_flag(0.2)
    sigma = (sigma * 0.03 ** sampler.sample_flag(0.04))[..., None]
    camera.add_noise(images, sigma, counts, times, prepend_baseline(timing["offset"], 1), sampler)

    indices, subset = sampler.sample_subset(0.36)
    bins = slice(BIN_COUNT + 1)
    in_export = torch.cat([has_baseline, is_used], 1)[indices, bins]
    exported, subset_rescaled, step = camera.export_images(
        images[indices, bins], in_export, counts[indices, bins], sigma[indices], subset
    )
    is_periodic = is_used[indices, -1:]
    images[indices, bins] = torch.where(is_periodic, images[indices, bins], exported)
    is_rescaled = torch.zeros_like(has_baseline)
    is_rescaled[indices] = subset_rescaled & ~is_periodic
    has_baseline = has_baseline & ~is_rescaled
    slot_sigma = (sigma / counts.sqrt()).expand(-1, images.shape[1], 1, 1).clone()
    slot_sigma[indices, bins] = slot_sigma[indices, bins].hypot(0.4 * step * ~is_periodic)
    slot_sigma = slot_sigma[:, 1:].maximum(7e-4 * levels)

    is_valid = _sample_valid_pixels(sampler, view.classes == classes.BACKGROUND)
    baseline = images[:, :1] * has_baseline
    slots = SlotImages(
        images=((images[:, 1:] - baseline * timing["offset"]) * is_used).nan_to_num(0, 0, 0),
        baseline=baseline.nan_to_num(0, 0, 0),
        is_valid=is_valid[:, None],
        sample_indices=torch.multinomial(
            is_valid.flatten(1).float(), SAMPLE_COUNT, True, generator=sampler.generator
        ),
        counts=slot_counts,
        times=slot_times,
        has_baseline=has_baseline.flatten(),
        is_rescaled=is_rescaled.flatten(),
    )
    is_visible, emphasis = _weigh_defects(view, slot_sigma, levels, is_used)
    is_defect = view.instances > 0
    has_depth = ((timing["has_depth"] > 0) & ~is_rescaled & is_heated)[:, 0] & is_visible & is_valid
    has_depth &= (view.classes != classes.BACKGROUND) & (view.classes != classes.SURFACE)
    log_time = view.log_time - timing["log_duration"][:, 0]
    is_within_reach = view.log_time < math.log(0.95 * classes.MAX_RELATIVE_TIME)
    # Without sound material in view, a defect or a stiffener is just a wall of another thickness.
    is_part = is_valid & (view.classes != classes.BACKGROUND)
    sound_area = (is_part & (view.classes == classes.SOUND)).sum((1, 2), keepdim=True)
    has_reference = sound_area > MIN_SOUND_FRACTION * is_part.sum((1, 2), keepdim=True)
    is_visible &= has_reference
    return compute_features(slots) | {
        "classes": view.classes * is_heated[:, 0],
        "class_weight": is_valid
        * emphasis
        * torch.where(is_visible | ~is_heated[:, 0], 1, INVISIBLE_WEIGHT),
        "is_boundary": mark_boundaries(view.instances).float(),
        "is_transmission": specimens.is_transmission.expand_as(is_valid).float(),
        "log_time": log_time,
        "depth_weight": has_depth
        * torch.where(is_defect, emphasis, 0.004 + 0.03 * is_within_reach),
    }
