"""A coupon's discoloured fraction, colour difference and spot count.

A foil reflects its lamp, so brightness varies widely within one coupon. Colours are therefore
compared at equal brightness, and only a large difference in brightness counts.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from undersight.oddy.detection.extraction import CLIPPED_LEVEL
from undersight.oddy.rating.features import (
    blur_within_mask,
    compute_blob_response,
    compute_median_colour,
    convert_to_log_channels,
    convert_to_rgb,
)


@dataclass(frozen=True)
class MeasurementParameters:
    """Thresholds of discolouration and of spots."""

    min_chroma_distance: float = 7.0  # CIE a*b*
    min_log_darkening: float = 0.85
    min_lead_log_brightening: float = 0.5  # lead is dull, so a much brighter area is a crust
    spot_sigmas_px: tuple[float, ...] = (1.5, 3.0)
    min_spot_response: float = 0.22  # about 1.5 times a sharp spot's contrast in ln brightness
    min_spot_area_px: int = 3


_PARAMS = MeasurementParameters()


class Discolouration(NamedTuple):
    """The discoloured area in percent, the mean Δa*b*, and the ΔL* of the median colour."""

    percent: float
    colour_shift: float
    lightness_shift: float


def measure_discolouration(
    pixels: np.ndarray, mask: np.ndarray, metal: str, clean_colour: np.ndarray
) -> Discolouration:
    """Compare the uint8 RGB ``pixels`` within ``mask`` with clean metal's median colour.

    >>> pixels, mask = np.full((100, 40, 3), 170, np.uint8), np.ones((100, 40), bool)
    >>> clean_colour = compute_median_colour(pixels)
    >>> pixels[:25] = (170, 140, 90)
    >>> round(measure_discolouration(pixels, mask, "Ag", clean_colour).percent, -1)
    30.0
    """
    median_colour, clean_lab = compute_median_colour(pixels[mask]), convert_to_lab(clean_colour)
    brightness, *ratios = (
        blur_within_mask(channel, mask, 1.2)[mask] for channel in convert_to_log_channels(pixels)
    )
    levelled = np.column_stack([np.full_like(brightness, clean_colour[0]), *ratios])
    distances = np.linalg.norm(convert_to_lab(levelled)[:, 1:] - clean_lab[1:], axis=1)
    distances[pixels.max(axis=2)[mask] >= CLIPPED_LEVEL] = 0  # saturated pixels have no colour
    is_discoloured = distances > _PARAMS.min_chroma_distance
    is_discoloured |= clean_colour[0] - brightness > _PARAMS.min_log_darkening
    if metal == "Pb":
        brightening = brightness - min(clean_colour[0], median_colour[0])
        is_discoloured |= brightening > _PARAMS.min_lead_log_brightening
    return Discolouration(
        round(100 * float(is_discoloured.mean()), 1),
        round(float(distances.mean()), 1),
        round(float(convert_to_lab(median_colour)[0] - clean_lab[0]), 1),
    )


def convert_to_lab(colours: np.ndarray) -> np.ndarray:
    """Convert (..., 3) log colours to CIE L*a*b*, assuming that the photo is sRGB."""
    rgb = (convert_to_rgb(colours) / 255).clip(0, 1).astype(np.float32)
    return cv2.cvtColor(rgb.reshape(1, -1, 3), cv2.COLOR_RGB2Lab).reshape(colours.shape)


def count_spots(pixels: np.ndarray, mask: np.ndarray) -> int:
    """Count the dark, bright or coloured blobs within ``mask``. Lines do not count."""
    responses = [
        np.abs(compute_blob_response(channel, mask, sigma))
        for channel in convert_to_log_channels(pixels)
        for sigma in _PARAMS.spot_sigmas_px
    ]
    is_spot = (np.max(responses, axis=0) > _PARAMS.min_spot_response) & mask
    areas = cv2.connectedComponentsWithStats(is_spot.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return int(np.count_nonzero(areas >= _PARAMS.min_spot_area_px))
