"""The artefacts of real cameras and exported images, applied to slot images.

Images are (batch, 1 + SLOT_COUNT, rows, columns): the baseline, then the slots. A typical rise
is 1.
"""

import torch
from torch import Tensor
from torch.nn import functional

from undersight.defects.preprocessing.slots import BIN_COUNT
from undersight.defects.recipe.sampling import BatchSampler, blur_images

_SUBFRAME_OFFSETS = (-0.33, 0.0, 0.33)  # in bins: where a bin's frames lie, for quantization


def _sample_course(sampler: BatchSampler, times: Tensor) -> Tensor:
    """Return a random walk over ``times``, which are (batch, images, 1, 1)."""
    steps = times.cummax(1).values.diff(dim=1, prepend=times[:, :1]).sqrt()
    return (sampler.sample_normal(times.shape[1], 1, 1) * steps).cumsum(1)


def move_camera(images: Tensor, times: Tensor, sampler: BatchSampler) -> None:
    """Apply lens blur to all recordings, and drift and shake to some, in place."""
    for fraction, sigma in ((0.45, 0.55), (0.25, 0.75), (0.08, 1.3)):
        indices, _ = sampler.sample_subset(fraction)
        images[indices] = blur_images(images[indices], sigma)
    indices, subset = sampler.sample_subset(0.17)
    count, size = images.shape[1], sampler.size
    shifts = []
    for _ in range(2):
        drift = (times[indices] - subset.sample_uniform(0, 0.5)[..., None]) * subset.sample_normal(
            1, 1, 1
        )
        shake = subset.sample_normal(count, 1, 1) * subset.sample_log_uniform(0.01, 0.4)[..., None]
        shift = drift * subset.sample_log_uniform(0.2, 2.2)[..., None] + shake
        shifts.append(shift[:, : BIN_COUNT + 1].flatten(0, 1) * 2 / size)
    axis = (torch.arange(size, device=images.device) + 0.5) * 2 / size - 1
    grid = torch.stack(torch.broadcast_tensors(axis + shifts[0], axis[:, None] + shifts[1]), -1)
    bins = images[indices, : BIN_COUNT + 1]
    moved = functional.grid_sample(bins.flatten(0, 1)[:, None], grid, "bicubic", "border", False)
    images[indices, : BIN_COUNT + 1] = moved.view_as(bins)


def add_transients(images: Tensor, sampler: BatchSampler, levels: Tensor) -> None:
    """Add a reflection or an occlusion that lasts a few bins to some recordings, in place."""
    indices, subset = sampler.sample_subset(0.12)
    uniform, log_uniform = subset.sample_uniform, subset.sample_log_uniform
    radius = log_uniform(3, 30)
    distance = subset.sample_shape(radius, uniform(), subset.sample_axes())
    shape = (-distance / (radius * log_uniform(0.02, 0.4))).sigmoid()
    numbers = torch.arange(images.shape[1], device=images.device)[:, None, None]
    course = (log_uniform(0.6, 3)[..., None] - (numbers - uniform(3, 20)[..., None]).abs()).clamp(
        0, 1
    )
    course = course * (numbers > 0) * (numbers <= BIN_COUNT)
    height = log_uniform(0.01, 1.5) * torch.where(subset.sample_flag(0.8), 1, -0.4)
    # A transient that spans most of the frames could not be told from a defect.
    is_brief = (levels[indices] != 0).sum(1, keepdim=True) > 9
    images[indices] += course * is_brief * (shape * height)[:, None]


def add_noise(
    images: Tensor,
    sigma: Tensor,
    counts: Tensor,
    times: Tensor,
    offset: Tensor,
    sampler: BatchSampler,
) -> None:
    """Add temporal noise, stripes, fixed patterns and their drift, in place.

    ``sigma`` is one frame's noise, and ``offset`` the weight of a static image in each slot.
    """
    count, size = images.shape[1], sampler.size

    def sample_amount(probability: float, low: float, high: float) -> Tensor:
        return (sampler.sample_flag(probability) * sampler.sample_log_uniform(low, high))[..., None]

    noise = sampler.sample_normal(count, size, size)
    for blur_sigma in (0.55, 0.9, 1.6):
        indices, _ = sampler.sample_subset(0.11)
        blurred = blur_images(noise[indices], blur_sigma)
        noise[indices] = blurred / blurred.std((2, 3), keepdim=True)
    noise += sampler.sample_normal(count, 1, size) * sample_amount(0.55, 0.05, 1.2)
    noise += sampler.sample_normal(count, size, 1) * sample_amount(0.25, 0.05, 1)
    noise += sampler.sample_normal(count, 1, 1) * sample_amount(0.4, 0.05, 2)
    # A bolometer's first-order lag correlates neighbouring bins, and averages out more slowly.
    lag = sample_amount(0.35, 0.3, 0.9)
    noise = noise.addcmul(noise.roll(1, 1), lag / counts)
    correlation_length = (1 + lag) / (1 - lag)
    images.addcmul_(noise, sigma * (counts / correlation_length).clamp(min=1).rsqrt())

    numbers = torch.arange(count, device=images.device)[:, None, None]
    after_shutter = (numbers > sampler.sample_uniform(4, 20)[..., None]) * sample_amount(
        0.12, 0.2, 2
    )
    fixed_pattern = sampler.sample_normal(2, size, size)
    fixed_pattern += sampler.sample_normal(2, 1, size) * sample_amount(0.7, 0.1, 1.5)
    fixed_pattern[:, 1] += sampler.sample_normal() * 4
    border = (torch.arange(size, device=images.device) < sampler.sample_uniform(0.5, 3.5)).float()
    patterns_and_courses = [
        (fixed_pattern[:, 0], sample_amount(0.8, 0.05, 3) + sample_amount(0.2, 0.1, 1) * times),
        (fixed_pattern[:, 1], after_shutter),
        (border.expand(-1, size, -1), sample_amount(0.05, 2, 40) * (1 + times)),
    ]
    for low, high, elongation in ((1, 6, 30), (5, 50, 3)):
        course = _sample_course(sampler, times) + sampler.sample_normal(1, 1, 1)
        field = sampler.sample_field(low, high, elongation)
        patterns_and_courses.append((field, course * sample_amount(0.3, 0.05, 1.2)))
    patterns = torch.stack([pattern for pattern, _ in patterns_and_courses], 1).flatten(2)
    courses = torch.cat([(c * sigma * offset).flatten(2) for _, c in patterns_and_courses], 2)
    images += (courses @ patterns).view_as(images)
    gain = fixed_pattern[:, :1] * sample_amount(0.7, 1e-4, 3e-3)
    images *= 1 + gain


def export_images(
    images: Tensor, is_used: Tensor, counts: Tensor, sigma: Tensor, sampler: BatchSampler
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the bins as if exported, whether each frame was rescaled, and the quantization step.

    The export clips the range, which may be each frame's own, applies a non-linear palette and
    quantizes. ``images`` holds the baseline and the bins only.
    """

    def sample_amount(probability: float, low: float, high: float) -> Tensor:
        return (sampler.sample_flag(probability) * sampler.sample_log_uniform(low, high))[..., None]

    samples = images[:, :, ::3, ::3].flatten(2).sort(2).values
    low, high = (
        samples.gather(
            2, (fraction[..., 0] * (samples.shape[2] - 1)).long().expand(-1, images.shape[1], 1)
        )[..., None]
        for fraction in (sample_amount(0.35, 0.002, 0.15), 1 - sample_amount(0.35, 0.002, 0.06))
    )
    is_rescaled = sampler.sample_flag(0.5)[..., None]
    is_clipped = sampler.sample_flag(0.3)[..., None] & ~is_rescaled
    common_high = torch.where(is_used, high, -1e9).amax(1, keepdim=True)
    last_high = high[:, -1:]
    common_high = torch.where(
        is_clipped, last_high.lerp(common_high, 0.15 + sample_amount(1, 0.05, 0.8)), common_high
    )
    low = torch.where(is_rescaled, low, torch.where(is_used, low, 1e9).amin(1, keepdim=True))
    span = (torch.where(is_rescaled, high, common_high) - low).clamp(min=1e-5)
    level_count = torch.where(sampler.sample_flag(0.6), 255.0, sampler.sample_log_uniform(9, 255))[
        ..., None
    ]
    level_count = torch.where(is_rescaled, level_count.clamp(min=32), level_count)
    # A stretch about each frame's mean keeps the mean curve, and clips what is far from it.
    mean = (images.mean((2, 3), keepdim=True) - low) / span
    stretch = 1 + sample_amount(0.25, 0.2, 4) * ~is_rescaled
    scaled = (images - low) / span

    previous = torch.where(is_used.roll(1, 1), scaled.roll(1, 1), scaled)
    change = (scaled - previous) * (counts > 1)
    change[:, :2] = 0
    frame_sigma = sigma / span * (counts > 1)
    quantized = torch.zeros_like(scaled)
    for offset in _SUBFRAME_OFFSETS:
        noise = sampler.sample_normal(*scaled.shape[1:]) * frame_sigma
        frame = scaled + offset * change + noise
        quantized += (frame * level_count).round() / level_count - frame
    # Noise and the change within a bin dither the quantization error away.
    dither = (frame_sigma + change.abs().mean((2, 3), keepdim=True) / 2) * level_count
    remaining = (3 / counts).clamp(max=1).sqrt().maximum((-(3 * dither).square()).exp())
    scaled += quantized * remaining / len(_SUBFRAME_OFFSETS)
    scaled = (mean + (scaled - mean) * stretch).clamp(0, 1)
    cycles = sampler.sample_uniform(3, 25)[..., None]
    ripple = (scaled * cycles + sampler.sample_uniform(0, 6)[..., None]).sin() / cycles
    scaled += ripple * sample_amount(0.35, 0.05, 0.7)
    return scaled, is_rescaled, span / level_count * remaining
