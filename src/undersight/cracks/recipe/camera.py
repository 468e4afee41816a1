"""Models of a colour camera and of a microbolometer."""

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform
from undersight.cracks.recipe.fields import SIDE, Random, blur_image, sample_noise
from undersight.cracks.recipe.real_cracks import CrackLayer
from undersight.cracks.segmentation.local_contrast import normalize_temperatures


def apply_camera_model(rng: Random, radiance: np.ndarray) -> np.ndarray:
    """Convert RGB ``radiance`` to uint8, with exposure, blur, noise, sharpening and JPEG."""
    image: np.ndarray = np.asarray(radiance, np.float32)
    mean, sigma = float(image[::4, ::4].mean()), float(image[::4, ::4].std())
    exposure = min(rng.uniform(60, 205) / mean, 245 / (mean + sigma))
    saturation = 0 if rng.random() < 0.12 else sample_log_uniform(rng, 0.4, 1.4)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    white_balance = np.exp(rng.normal(0, 0.05, (3, 1)) * saturation)
    image = cv2.transform(image, mixing * white_balance * exposure)
    if rng.random() < 0.5:
        image = blur_image(image, sample_log_uniform(rng, 0.4, 1.1 if rng.random() < 0.85 else 2.2))
    grain = sample_noise(rng, sample_log_uniform(rng, 1, 1.8)) * sample_log_uniform(rng, 0.4, 6)
    image += grain[..., None]
    if rng.random() < 0.35:
        amount = rng.uniform(0.3, 1.3)
        blurred = blur_image(image, rng.uniform(0.8, 2))
        image = cv2.addWeighted(image, 1 + amount, blurred, -amount, 0)
    pixels = cv2.convertScaleAbs(np.maximum(image, 0))
    if rng.random() < 0.3:  # a steep or flat tone curve
        level = mean * exposure
        curve = (np.arange(256) - level) * sample_log_uniform(rng, 0.7, 1.7) + level
        pixels = cv2.LUT(pixels, np.clip(curve, 0, 255).astype(np.uint8))
    if rng.random() < 0.5:
        return pixels
    _, encoded = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))))
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def render_thermal_view(rng: Random, scene: np.ndarray, crack: CrackLayer) -> np.ndarray:
    """Render the log-brightness ``scene`` as a coarse, noisy thermal image with column stripes."""
    side, sigma = round(SIDE / rng.uniform(1, 2.2)), rng.uniform(1, 2.5)
    gain = sample_log_uniform(rng, 3, 100) * float(rng.choice((1, -1)))
    field = blur_image(scene, sigma * sample_log_uniform(rng, 1, 3)) * gain
    depth = sample_log_uniform(rng, 2, 20) + 3 * float(np.std(field - blur_image(field, 5)))
    field = field - blur_image(crack.darkness, sigma) * depth * max(1, 2 * sigma / crack.width)
    field = cv2.resize(field.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    stripes = sample_noise(rng, sample_log_uniform(rng, 1, 4))[:1, :side] * rng.uniform(0, 1)
    noise = blur_image(sample_noise(rng, 1)[:side, :side], rng.uniform(0.3, 0.8))
    return normalize_temperatures(field + noise / noise.std() + stripes, (SIDE, SIDE))
