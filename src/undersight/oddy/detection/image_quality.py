"""Detect the image quality issues that can hide corrosion: glare, blur and darkness."""

from dataclasses import dataclass

import numpy as np

from undersight.oddy.detection.extraction import CLIPPED_LEVEL, MARGIN_PX, CouponCrop

GLARE, BLUR, DARKNESS = "glare", "blur", "darkness"  # stored in libraries
ADVICE = {
    GLARE: "over a third is saturated; diffuse the light or lower the exposure",
    BLUR: "fine spots are not resolved; focus, or move closer",
    DARKNESS: "colours cannot be measured; add light or raise the exposure",
}


@dataclass(frozen=True)
class ImageQualityParameters:
    """Thresholds of `find_quality_issues`."""

    max_clipped_fraction: float = 1 / 3
    min_brightness: float = 80  # grey level of the brightest coupon's upper quartile
    max_edge_width_px: float = 6.5  # in the crop: a tenth of a coupon's width
    min_edge_contrast: float = 25  # grey levels
    edge_segment_count: int = 4  # a whole edge would be blurred by its slant


_PARAMS = ImageQualityParameters()


def find_quality_issues(coupons: list[CouponCrop]) -> list[list[str]]:
    """Return each coupon's issues. Blur and darkness are assessed over the whole photo."""
    if not coupons:
        return []
    edge_widths = np.concatenate([_measure_edge_widths(c.padded_pixels) for c in coupons])
    photo_issues = []
    if len(edge_widths) and np.percentile(edge_widths, 25) > _PARAMS.max_edge_width_px:
        photo_issues.append(BLUR)
    # A single black coupon is corroded, not underexposed.
    brightness = max(np.percentile(c.pixels[c.mask].max(axis=1), 75) for c in coupons)
    if brightness < _PARAMS.min_brightness:
        photo_issues.append(DARKNESS)
    return [[GLARE, *photo_issues] if _has_glare(c) else [*photo_issues] for c in coupons]


def _has_glare(coupon: CouponCrop) -> bool:
    """Test the green channel: bright copper saturates red long before detail is lost."""
    clipped_fraction = np.mean(coupon.pixels[coupon.mask][:, 1] >= CLIPPED_LEVEL)
    return bool(clipped_fraction > _PARAMS.max_clipped_fraction)


def _measure_edge_widths(padded_pixels: np.ndarray) -> np.ndarray:
    """Return contrast divided by the steepest gradient, for each edge segment with contrast."""
    green = padded_pixels[..., 1].astype(np.float32)
    widths = []
    for side in range(4):
        strip = np.rot90(green, side)[MARGIN_PX:-MARGIN_PX, : 2 * MARGIN_PX]
        for segment in np.array_split(strip, _PARAMS.edge_segment_count):
            profile = segment.mean(axis=0)
            if (contrast := np.ptp(profile)) > _PARAMS.min_edge_contrast:
                widths.append(contrast / np.abs(np.diff(profile)).max())
    return np.array(widths)
