"""Render an excited panel and pass it through a model of an infrared camera."""

from dataclasses import dataclass

import cv2
import numpy as np

from benchmarks.specimens.exposures import Exposure
from benchmarks.specimens.patterns import generate_smooth_noise
from benchmarks.specimens.responses import Response


@dataclass
class Capture:
    """A recording under construction, with the physical quantities that determine its truth.

    Attributes
    ----------
    frames : (frames, rows, columns) in °C, or uint8 after an 8-bit export.
    times : seconds since the excitation began.
    contrast : (frames, defect pixels) noise-free difference from the sound panel, in K.
    noise : (frames,) temporal noise in K, quantisation included.
    has_times : whether the recording states its frame times.
    """

    response: Response
    exposure: Exposure
    frames: np.ndarray
    times: np.ndarray
    contrast: np.ndarray
    noise: np.ndarray
    observable_mask: np.ndarray
    dead_mask: np.ndarray
    has_times: bool = True

    @property
    def defect_mask(self) -> np.ndarray:
        return self.response.labels > 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.response.labels.shape


def render_scene(rng: np.random.Generator, response: Response, exposure: Exposure) -> Capture:
    """Return the noise-free apparent temperatures behind the lens."""
    times, shape = exposure.times, response.labels.shape
    frames = np.tensordot(exposure.weights, _blur_images(response.flawed, exposure.blur), 1)
    reflectance = np.exp(generate_smooth_noise(rng, shape, shape[1] / 2))
    is_lit = (times > 0) & (times < exposure.duration)
    frames[is_lit] += exposure.glare * reflectance / reflectance.max()
    ambient = rng.uniform(17, 27) + 0.08 * generate_smooth_noise(rng, shape, shape[1] / 2)
    frames += ambient + response.ambient_offset
    difference = _blur_images(response.flawed - response.sound, exposure.blur)
    contrast = exposure.weights @ difference[:, response.labels > 0]
    noise, dead_mask = np.full(len(times), exposure.noise), np.zeros(shape, bool)
    observable_mask = response.observable_mask.copy()
    return Capture(response, exposure, frames, times, contrast, noise, observable_mask, dead_mask)


def apply_sensor(rng: np.random.Generator, capture: Capture) -> None:
    """Add gain and offset non-uniformity, pixel and column noise, and dead pixels."""
    frames, shape, sigma = capture.frames, capture.shape, capture.exposure.noise
    frames *= (1 + rng.uniform(0, 0.003) * rng.standard_normal(shape)).astype(np.float32)
    pattern = rng.standard_normal(shape) + 0.7 * rng.standard_normal(shape[1])
    frames += (sigma * rng.uniform(0.2, 1) * pattern).astype(np.float32)
    column_fraction, pole, state = rng.uniform(0, 0.35), capture.exposure.noise_pole, None
    for frame in frames:
        pixel_noise = (
            sigma * (1 - column_fraction**2) ** 0.5 * rng.standard_normal(shape, np.float32)
        )
        column_noise = sigma * column_fraction * rng.standard_normal(shape[1], np.float32)
        if pole:
            innovation = pixel_noise + column_noise
            state = (
                innovation if state is None else pole * state + (1 - pole**2) ** 0.5 * innovation
            )
            frame += state
        else:
            frame += pixel_noise
            frame += column_noise
    capture.dead_mask = rng.random(shape) < rng.uniform(0, 1e-3)
    frames[:, capture.dead_mask] = rng.choice([10.0, 22.0, 60.0], capture.dead_mask.sum())


def _blur_images(images: np.ndarray, sigma: float) -> np.ndarray:
    return np.array([cv2.GaussianBlur(image, (0, 0), sigma) for image in images])
