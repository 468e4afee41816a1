"""Render maps as small inline images with a lookup table, which takes milliseconds."""

import base64
from dataclasses import dataclass

import cv2
import numpy as np

from undersight.core.result import Result
from undersight.core.statistics import estimate_robust_sigma
from undersight.io.images import downscale_image, encode_image
from undersight.review.measurement import get_main_map

NO_VALUE_RGB = (150, 150, 150)  # a grey that the colour map lacks
OUTLINE_RGB = (0, 229, 255)
_SAMPLE_COUNT = 20_000
_RANGE_PERCENTILES = (0.5, 99.5)
_MAX_SCALED_FINDINGS = 300
_MIN_DYNAMIC_RANGE = 3.0  # the strongest contrast over the weakest, for a nonlinear scale


@dataclass(frozen=True)
class ColourScale:
    """Maps the values from ``low`` to ``high`` onto the colour map.

    With a ``linear_width`` the scale is asinh: linear within that distance of ``centre`` and
    logarithmic beyond, so that weak indications stay visible beside strong ones.
    """

    low: float
    high: float
    centre: float = 0.0
    linear_width: float | None = None

    def compress_values(self, values: np.ndarray) -> np.ndarray:
        """The values on an axis along which the colours are evenly spaced."""
        if self.linear_width is None:
            return values
        return np.arcsinh((values - self.centre) / self.linear_width)

    def expand_values(self, compressed: np.ndarray) -> np.ndarray:
        """The inverse of `compress_values`."""
        if self.linear_width is None:
            return compressed
        return self.centre + self.linear_width * np.sinh(compressed)

    def list_tick_values(self, count: int) -> list[float]:
        """The values at ``count`` evenly spaced positions of the colour bar."""
        low, high = self.compress_values(np.array([self.low, self.high]))
        ticks = np.linspace(low, high, count)
        return list(self.expand_values(ticks).tolist())

    def render_image(self, image: np.ndarray, max_side: int) -> np.ndarray:
        """A map as uint8 RGB, at most ``max_side`` pixels on a side."""
        low, high = self.compress_values(np.array([self.low, self.high])).tolist()
        return apply_colormap(self.compress_values(image), low, high, max_side)


@dataclass
class RenderedMap:
    """A map as a data URI, with what its colour bar needs."""

    name: str
    unit: str
    uri: str
    scale: ColourScale
    has_gaps: bool


def compute_colour_range(image: np.ndarray, keep: np.ndarray | None = None) -> tuple[float, float]:
    """A display range that ignores outlier pixels.

    It extends towards the pixels where ``keep`` is non-zero, by at most half of its span, so that
    small findings exceed the noise without compressing the rest.

    >>> image = np.tile(np.linspace(0, 1, 11), (100, 1))
    >>> image[0, 0], image[0, 1] = 1e9, np.nan
    >>> compute_colour_range(image)
    (0.0, 1.0)
    """
    values = _sample_values(image)
    if not values.size:
        return 0.0, 1.0
    low, high = np.percentile(values, _RANGE_PERCENTILES)
    # A fit that diverges in scattered pixels has long tails, which a median filter removes.
    filled = image.astype(np.float32)
    filled[~np.isfinite(filled)] = np.median(values)
    bottom, top = np.percentile(_sample_values(cv2.medianBlur(filled, 5)), _RANGE_PERCENTILES)
    if bottom < top:
        low, high = max(low, bottom - 3 * (top - bottom)), min(high, top + 3 * (top - bottom))
    if keep is not None and (kept_values := _sample_values(image[keep != 0])).size:
        darkest, brightest = np.percentile(kept_values, [5, 95])
        margin = (high - low) / 2
        low, high = np.clip(darkest, low - margin, low), np.clip(brightest, high, high + margin)
    if low == high:  # a sparse map, whose content is the few pixels that differ
        finite_values = image[np.isfinite(image)]
        low, high = finite_values.min(), finite_values.max()
    return float(low), float(high)


def _sample_values(image: np.ndarray) -> np.ndarray:
    """A random sample of the finite values; a fixed stride could alias with the columns."""
    is_finite = np.isfinite(image)
    values = image.ravel() if is_finite.all() else image[is_finite]
    if values.size > _SAMPLE_COUNT:
        values = values[np.random.default_rng(0).integers(values.size, size=_SAMPLE_COUNT)]
    return values.astype(np.float64)


def compute_main_scale(result: Result) -> ColourScale:
    """The main map's scale: asinh where the findings differ widely in contrast, else linear."""
    image = get_main_map(result)[2]
    if image.shape != result.labels.shape:
        return ColourScale(*compute_colour_range(image))
    low, high = compute_colour_range(image, result.labels)
    background = _sample_values(image[result.labels == 0])
    levels = []
    for finding in result.findings[:_MAX_SCALED_FINDINGS]:
        x0, y0, x1, y1 = finding.box
        values = _sample_values(image[y0:y1, x0:x1][result.labels[y0:y1, x0:x1] == finding.id])
        if values.size:
            levels.append(np.median(values))
    if not levels or not background.size:
        return ColourScale(low, high)
    centre = float(np.median(background))
    contrasts = np.abs(np.subtract(levels, centre))
    noise_floor = 2 * estimate_robust_sigma(background)
    weakest = max(float(contrasts.min()), noise_floor)
    if not weakest or contrasts.max() < _MIN_DYNAMIC_RANGE * weakest:
        return ColourScale(low, high)
    return ColourScale(min(low, *levels), max(high, *levels), centre, max(weakest / 2, noise_floor))


def render_map(
    name: str, unit: str, image: np.ndarray, max_side: int, scale: ColourScale | None = None
) -> RenderedMap:
    """``image`` in colour, at most ``max_side`` pixels on a side."""
    scale = scale or ColourScale(*compute_colour_range(image))
    uri = encode_data_uri(scale.render_image(image, max_side))
    return RenderedMap(name, unit, uri, scale, not np.isfinite(image).all())


def render_thumbnail(result: Result, max_side: int = 200) -> str:
    """The findings on their photo or map, as the data URI of a small image."""
    if result.photo is None:
        rgb = compute_main_scale(result).render_image(get_main_map(result)[2], max_side)
    else:
        rgb = downscale_image(result.photo, max_side).copy()
    scale_factor = rgb.shape[1] / result.labels.shape[1]
    for finding in result.findings:
        x0, y0, x1, y1 = finding.box
        ring = np.array(finding.outline or [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]) * scale_factor
        cv2.polylines(rgb, [ring.round().astype(np.int32)], True, OUTLINE_RGB, 1, cv2.LINE_AA)
    return encode_data_uri(rgb)


def render_colour_bar() -> str:
    """The colour map from low to high, as a data URI."""
    return encode_data_uri(apply_colormap(np.arange(256.0)[None], 0, 255, 256))


def apply_colormap(image: np.ndarray, low: float, high: float, max_side: int) -> np.ndarray:
    """A map as uint8 RGB on a linear scale, at most ``max_side`` pixels on a side."""
    is_finite = np.isfinite(image)
    with np.errstate(invalid="ignore", over="ignore"):
        levels = np.subtract(image, low, dtype=np.result_type(image, np.float32))
        levels *= 256 / ((high - low) or 1)
        levels = np.clip(levels, 0, 255, out=levels).astype(np.uint8)
    rgb = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
    if not is_finite.all():
        rgb[~is_finite] = NO_VALUE_RGB
    scale_factor = max_side / max(image.shape)
    if scale_factor >= 1:
        return rgb
    size = [max(1, round(side * scale_factor)) for side in image.shape[::-1]]
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)


def encode_data_uri(image: np.ndarray) -> str:
    """A grey or RGB image as a data URI."""
    image_format, content = encode_image(image)
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"
