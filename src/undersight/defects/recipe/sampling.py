"""Seeded random values, fields and shapes for a batch of specimens, on any torch device."""

import math
from typing import Any

import torch
from torch import Tensor

from undersight.defects.preprocessing.features import build_blur_matrix

FRAME_SPAN = 128  # shapes are laid out in these units, whatever the pixel count
Axes = tuple[Tensor, Tensor]


def blur_images(images: Tensor, sigma: float) -> Tensor:
    """Apply a Gaussian filter to the last two axes."""
    along_rows, along_columns = (build_blur_matrix(images, axis, sigma) for axis in (-2, -1))
    return along_rows @ images @ along_columns.mT


class BatchSampler:
    """Draws values of shape (batch, 1, 1) and fields of shape (batch, size, size)."""

    def __init__(self, batch_size: int, size: int, generator: torch.Generator) -> None:
        self.batch_size, self.size, self.generator = batch_size, size, generator
        self.device = generator.device
        self.options: dict[str, Any] = {"generator": generator, "device": self.device}
        axis = (torch.arange(size, device=self.device) - (size - 1) / 2) * FRAME_SPAN / size
        self.y, self.x = axis[None, :, None], axis[None, None, :]

    def sample_normal(self, *shape: int) -> Tensor:
        return torch.randn(self.batch_size, *(shape or (1, 1)), **self.options)

    def sample_uniform(self, low: float = 0, high: float = 1) -> Tensor:
        values = torch.empty(self.batch_size, 1, 1, device=self.device)
        return values.uniform_(low, high, generator=self.generator)

    def sample_log_uniform(self, low: float, high: float) -> Tensor:
        return self.sample_uniform(math.log(low), math.log(high)).exp()

    def sample_flag(self, probability: float) -> Tensor:
        return self.sample_uniform() < probability

    def sample_subset(self, fraction: float) -> tuple[Tensor, "BatchSampler"]:
        """Return the indices of a random part of the batch, and a sampler for that part."""
        count = max(1, round(fraction * self.batch_size))
        indices = torch.randperm(self.batch_size, **self.options)[:count]
        return indices, BatchSampler(count, self.size, self.generator)

    def sample_axes(self, aligned_probability: float = 0.6) -> Axes:
        """Return the pixel coordinates after a random rotation, which is often close to none."""
        small_angle = self.sample_uniform(-0.03, 0.03) * self.sample_flag(0.5)
        is_aligned = self.sample_flag(aligned_probability)
        angle = torch.where(is_aligned, small_angle, self.sample_uniform(0, math.tau))
        cosine, sine = angle.cos(), angle.sin()
        return self.x * cosine + self.y * sine, self.y * cosine - self.x * sine

    def sample_field(self, min_length: float, max_length: float, elongation: float = 1.0) -> Tensor:
        """Return unit-variance Gaussian noise with a correlation length in pixels in that range."""
        padded_size = self.size * 3 // 2
        row_frequency = torch.fft.fftfreq(padded_size, device=self.device)[:, None]
        column_frequency = torch.fft.rfftfreq(padded_size, device=self.device)
        angle = self.sample_uniform(0, math.pi) * self.sample_flag(0.5)
        along = column_frequency * angle.cos() + row_frequency * angle.sin()
        across = row_frequency * angle.cos() - column_frequency * angle.sin()
        squared = (along * elongation ** self.sample_uniform()) ** 2 + across**2
        length = 4 * self.sample_log_uniform(min_length, max_length)
        amplitude = (1 + squared * length**2) ** -self.sample_uniform(1.2, 4)
        amplitude[:, 0, 0] = 0
        amplitude /= amplitude.amax((1, 2), keepdim=True)
        spectrum = torch.randn(amplitude.shape, dtype=torch.complex64, **self.options) * amplitude
        field = torch.fft.irfft2(spectrum, s=(padded_size, padded_size))
        field = field[:, : self.size, : self.size]
        return (field - field.mean((1, 2), keepdim=True)) / field.std((1, 2), keepdim=True)

    def sample_shape(self, radius: Tensor, kind: Tensor, axes: Axes) -> Tensor:
        """Return a signed distance, negative inside.

        As ``kind`` rises from 0 to 1 the shape is an ellipse, a rectangle, a polygon or a blob.
        """
        u, v = (axis - self.sample_uniform(-0.5, 0.5) * FRAME_SPAN for axis in axes)
        aspect = self.sample_log_uniform(0.55, 1.8) ** self.sample_flag(0.4)
        aspect = aspect * self.sample_log_uniform(0.4, 2.5) ** self.sample_flag(0.06)
        u, v = u * aspect, v / aspect
        angle, distance = torch.atan2(v, u), torch.hypot(u, v)
        roughness = torch.zeros_like(distance)
        for order in (2, 3, 4, 5, 8):
            phase = order * angle + self.sample_uniform(0, math.tau)
            roughness += self.sample_uniform(0, 0.5 / order) * phase.cos()
        sector = math.tau / self.sample_uniform(3, 6.5).floor()
        polygon = distance * ((angle + self.sample_uniform(0, 6)) % sector - sector / 2).cos() * 1.2
        distance = torch.where(kind > 0.62, distance / roughness.exp(), distance)
        distance = torch.where((kind > 0.55) & (kind <= 0.62), polygon, distance)
        is_rectangle = (kind > 0.28) & (kind <= 0.55)
        return torch.where(is_rectangle, torch.maximum(u.abs(), v.abs()), distance) - radius

    def sample_pieces(self) -> Tensor:
        """Return a design of cells, bands and motifs, each piece with one uniform random value."""
        axes = self.sample_axes()
        span = FRAME_SPAN * self.sample_log_uniform(1, 8)
        warp = self.sample_field(8, 25) * self.sample_uniform(0, 6) * self.sample_flag(0.4)
        is_euclidean = self.sample_flag(0.6)
        pieces, nearest = torch.zeros_like(warp), torch.full_like(warp, math.inf)
        for _ in range(40):
            du = (self.x + warp - self.sample_uniform(-0.5, 0.5) * span).abs()
            dv = (self.y - self.sample_uniform(-0.5, 0.5) * span).abs()
            distance = torch.where(is_euclidean, torch.hypot(du, dv), du + dv)
            pieces = torch.where(distance < nearest, self.sample_uniform(), pieces)
            nearest = torch.minimum(nearest, distance)
        column = (axes[0] / self.sample_log_uniform(8, 70) + self.sample_uniform()).floor()
        row = (axes[1] / self.sample_log_uniform(8, 200) + self.sample_uniform()).floor()
        tiles = (column * self.sample_uniform() + row * self.sample_uniform(1, 2) + 0.3) % 1
        pieces = torch.where(self.sample_flag(0.25), tiles, pieces)
        motif_probability = self.sample_uniform(-0.3, 1.2)
        for _ in range(14):
            distance = self.sample_shape(
                self.sample_log_uniform(2.5, 28), self.sample_uniform(), axes
            )
            is_filled = (distance > -self.sample_uniform(1, 5)) | self.sample_flag(0.85)
            is_motif = (distance < 0) & is_filled & (self.sample_uniform() < motif_probability)
            pieces = torch.where(is_motif, self.sample_uniform(), pieces)
        return pieces
