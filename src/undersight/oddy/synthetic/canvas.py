"""Composite sprites on a background, and simulate the camera."""

from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform
from undersight.oddy.coupons import RotatedRect
from undersight.oddy.synthetic.textures import Rng, perturb_colour, sample_noise, sample_optional


class Canvas:
    """A uint8 RGB ``image``, and ``coupon_ids``: the visible coupon at each pixel, or 0."""

    def __init__(self, backdrop: np.ndarray, shadow: tuple[float, float, float]) -> None:
        """``shadow`` is its darkness from 0 to 1, and its offset (x, y) in pixels."""
        self.image = backdrop.copy()
        self.coupon_ids = np.zeros(backdrop.shape[:2], np.uint8)
        self.shadow = shadow

    def draw_sprite(self, sprite: np.ndarray, rect: RotatedRect, number: int = 0) -> None:
        """Composite an upright RGBA ``sprite`` at ``rect``, with the coupon id ``number``."""
        darkness, *offset = self.shadow
        margin = int(2 * max(map(abs, offset))) + 2
        box = np.add(rect.box, (-margin, -margin, margin, margin)).astype(int)
        x0, y0, x1, y1 = np.clip(box, 0, self.coupon_ids.shape[::-1] * 2).tolist()
        if x1 <= x0 or y1 <= y0:
            return
        if sprite.shape[1] > 1.5 * rect.width:
            small = max(2, round(rect.width * 1.2)), max(2, round(rect.length * 1.2))
            sprite = cv2.resize(sprite, small, interpolation=cv2.INTER_AREA)
        size = x1 - x0, y1 - y0
        matrix = rect.scale_and_shift(1, -x0, -y0).compute_crop_matrix(sprite.shape)
        colour = cv2.warpAffine(
            cv2.cvtColor(sprite, cv2.COLOR_RGBA2RGB), matrix, size, borderMode=cv2.BORDER_REPLICATE
        )
        opacity = sprite[..., 3] * np.float32(1 / 255)
        alpha = cv2.warpAffine(opacity, matrix, size)
        background = self.image[y0:y1, x0:x1]
        if darkness:
            matrix[:, 2] += offset
            shade = cv2.blur(cv2.warpAffine(opacity, matrix, size), (margin // 2 | 1,) * 2)
            shade = shade * darkness
            background[:] = cv2.blendLinear(background, np.zeros_like(background), 1 - shade, shade)
        background[:] = cv2.blendLinear(background, colour, 1 - alpha, alpha)
        self.coupon_ids[y0:y1, x0:x1][alpha > 0.5] = number


@dataclass(frozen=True)
class CameraModel:
    """``gains`` are exposure and white balance; ``blur`` is in pixels, noise in grey levels."""

    gains: np.ndarray
    gamma: float = 1.0
    saturation: float = 1.0
    illumination_sigma: float = 0.04
    blur: float = 0.6
    sharpen: float = 0.0
    noise_sigma: float = 2.0
    quality: int = 90

    def capture_image(self, rng: Rng, image: np.ndarray) -> np.ndarray:
        """Apply illumination, colour response, blur, noise and JPEG compression."""
        shape = image.shape[0], image.shape[1]
        grey = np.tile(np.array([0.3, 0.59, 0.11]), (3, 1))
        matrix = self.gains[:, None] * (grey + self.saturation * (np.eye(3) - grey))
        lamp = cv2.merge([1 + self.illumination_sigma * sample_noise(rng, shape, 2, 3)] * 3)
        lit = cv2.multiply(cv2.transform(image, matrix), lamp, dtype=cv2.CV_8U)
        curve = (255 * np.linspace(0, 1, 256) ** self.gamma).round().astype(np.uint8)
        captured = cv2.GaussianBlur(cv2.LUT(lit, curve), (0, 0), self.blur)
        if self.sharpen:
            captured = cv2.addWeighted(
                captured, 1 + self.sharpen, cv2.blur(captured, (3, 3)), -self.sharpen, 0
            )
        noise = cv2.merge([rng.integers(0, 256, shape, np.uint8)] * 3)
        gain = self.noise_sigma / 74  # the standard deviation of uniform bytes
        captured = cv2.addWeighted(captured, 1, noise, gain, -127.5 * gain)
        encoded = cv2.imencode(
            ".jpg", captured[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, self.quality]
        )[1]
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))


def sample_camera(rng: Rng) -> CameraModel:
    """Return a random camera."""
    colour_cast = rng.normal(0, 0.045)
    exposure = float(np.exp(rng.normal(0, 0.15))) * (1 - sample_optional(rng, 0.08, 0.2, 0.5))
    return CameraModel(
        gains=perturb_colour(
            rng, (exposure * (1 + colour_cast), exposure, exposure * (1 - colour_cast)), 0.015
        ),
        gamma=sample_log_uniform(rng, 0.75, 1.4),
        saturation=sample_log_uniform(rng, 0.65, 1.35),
        illumination_sigma=sample_log_uniform(rng, 0.02, 0.16),
        blur=0.25 + sample_optional(rng, 0.5, 0, 0.6) + sample_optional(rng, 0.08, 0.3, 1.3),
        sharpen=sample_optional(rng, 0.3, 0.2, 1.2),
        noise_sigma=sample_log_uniform(rng, 0.3, 5),
        quality=int(rng.integers(45, 100)),
    )
