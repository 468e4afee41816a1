"""Geometric mappings of a response into the camera's frame."""

from dataclasses import replace

import cv2
import numpy as np

from benchmarks.specimens.patterns import generate_smooth_noise
from benchmarks.specimens.responses import Response

MAX_VIEW_ANGLE_RAD = np.radians(60)


def resample_response(response: Response, x: np.ndarray, y: np.ndarray, gain=1.0) -> Response:
    """Sample the response at panel pixels (``x``, ``y``) and multiply it by ``gain``.

    A gain stands for irradiance only where it is smooth on the scale of the diffusion length.
    """
    x, y = np.float32(x), np.float32(y)
    rows, columns = response.labels.shape
    is_inside = (x >= -0.5) & (x <= columns - 0.5) & (y >= -0.5) & (y <= rows - 0.5)

    def remap_image(image, interpolation):
        image = cv2.remap(image, x, y, interpolation, borderMode=cv2.BORDER_REPLICATE)
        return np.where(is_inside, image, 0)

    flawed, sound = (
        np.float32([remap_image(image, cv2.INTER_CUBIC) * gain for image in images])
        for images in (response.flawed, response.sound)
    )
    labels = remap_image(response.labels, cv2.INTER_NEAREST)
    mask = remap_image(response.observable_mask.astype(np.uint8), cv2.INTER_NEAREST) > 0
    return Response(response.times, flawed, sound, labels, mask)


def wrap_on_cylinder(rng, response: Response) -> Response:
    """Bend the panel over ±50° to ±75°: foreshortening, Lambert's law and grazing emissivity."""
    rows, columns = response.labels.shape
    max_angle = np.radians(rng.uniform(50, 75))
    radius = columns / 2 / max_angle
    y, x = np.indices((rows, int(2 * radius * np.sin(max_angle))), float)
    angle = np.arcsin((x - x.mean()) / radius)
    irradiance = 0.1 + 0.9 * np.maximum(np.cos(angle - rng.uniform(-0.3, 0.3)), 0)
    emissivity = 1 - (1 - np.cos(angle)) ** 5  # Schlick's approximation
    view = resample_response(
        response, (columns - 1) / 2 + radius * angle, y, irradiance * emissivity
    )
    view.observable_mask &= abs(angle) < MAX_VIEW_ANGLE_RAD
    return view


def add_background_and_clamp(rng, response: Response) -> Response:
    """Surround the plate with a weakly heated background and cover one edge with a metal clamp."""
    rows, columns = response.labels.shape
    top, bottom, left, right = (int(margin) for margin in rng.integers(6, 22, 4))
    y, x = np.indices((top + rows + bottom, left + columns + right))
    view = resample_response(response, x - left, y - top)
    shape, is_background = y.shape, ~view.observable_mask
    clamp_x = left + columns * rng.uniform(0.15, 0.85)
    is_clamp = (abs(x - clamp_x) < rng.uniform(4, 9)) & (y > top + rows - rng.uniform(5, 11))
    is_clamp |= (abs(x - clamp_x) < 15) & (abs(y - top - rows - 5) < 2)  # the handle

    mean_rise = response.sound.mean(axis=(1, 2))[:, None]
    texture = np.exp(0.4 * generate_smooth_noise(rng, shape, 20))
    half_space = mean_rise[0] * np.sqrt(response.times[0] / response.times)[:, None]
    background_rise = rng.uniform(0.03, 0.3) * half_space * texture[is_background]
    clamp_rise = rng.uniform(0.1, 0.7) * mean_rise[-1] * texture[is_clamp]  # lumped capacity
    for images in (view.flawed, view.sound):
        images[:, is_background], images[:, is_clamp] = background_rise, clamp_rise
    offset = np.where(is_background, rng.uniform(-2, 1) + 0.5 * np.log(texture), 0)
    offset[is_clamp] = rng.uniform(-1.5, 3)
    view.labels[is_clamp] = 0
    return replace(
        view,
        observable_mask=view.observable_mask & ~is_clamp,
        ambient_offset=cv2.GaussianBlur(offset, (0, 0), 0.6),
        roi=(left, top, left + columns, top + rows),
    )
