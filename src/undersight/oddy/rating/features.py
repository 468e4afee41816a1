"""The feature vector of a coupon's crop.

A foil reflects its lamp, so brightness is a weak feature. Colour ratios are invariant to shading.
Brush marks and folds are lines, whereas corrosion forms blobs.

A colour is (ln brightness, ln(red / green), ln(blue / green)).
"""

from pathlib import Path

import cv2
import numpy as np

from undersight.learn.inference import Model
from undersight.oddy.coupons import METALS
from undersight.oddy.detection.extraction import CLIPPED_LEVEL
from undersight.oddy.detection.locator import OUTPUT_NAME

SHIPPED_DESCRIBER = Path(__file__).with_name("describer.onnx")
PATCH_SHAPE = (64, 32)  # the describer's input

# A feature vector: colour, 10 of colour variation, 6 of blobs, the describer's output.
COLOUR, MEASURED, LEARNED = slice(0, 3), slice(0, 19), slice(19, 23)
FEATURE_COUNT = 23
FEATURES_VERSION = 1  # a library recomputes its features after a change

_LOG_OFFSET = 12  # grey levels, added before the logarithm to damp noise in dark pixels
_BLOB_SIGMAS_PX = (1.0, 2.0, 4.0)
_MIN_UNCLIPPED_FRACTION = 0.1


def extract_features(pixels: np.ndarray, mask: np.ndarray, metal: str) -> np.ndarray:
    """Return `FEATURE_COUNT` values for the uint8 RGB ``pixels`` within ``mask``."""
    left, top, columns, rows = cv2.boundingRect(mask.astype(np.uint8))
    window = slice(top, top + rows), slice(left, left + columns)
    pixels, mask = pixels[window], mask[window]
    brightness, *ratios = convert_to_log_channels(pixels)
    unclipped = mask & (pixels.max(axis=2) < CLIPPED_LEVEL)
    colour_mask = unclipped if unclipped.sum() > _MIN_UNCLIPPED_FRACTION * mask.sum() else mask
    features = [*compute_median_colour(pixels[mask]), *np.percentile(brightness[mask], (5, 95))]
    for ratio in ratios:
        low, high = np.percentile(blur_within_mask(ratio, colour_mask, 1.5)[colour_mask], (4, 96))
        mottling = np.abs(compute_blob_response(ratio, colour_mask, 3))[colour_mask].mean()
        features += [low, high, np.log(high - low + 0.01), np.log(mottling + 0.001)]
    for sigma in _BLOB_SIGMAS_PX:
        dark, bright = np.percentile(compute_blob_response(brightness, mask, sigma)[mask], (99, 1))
        features += [np.log(max(dark, 0) + 0.004), np.log(max(-bright, 0) + 0.004)]
    return np.array([*features, *_run_describer(pixels, mask, metal)], float)


def estimate_severity(
    pixels: np.ndarray, mask: np.ndarray, metal: str, clean_colour: np.ndarray | None
) -> float:
    """Return the describer's severity of corrosion, from about 0 (clean) to 1.

    Without ``clean_colour`` the term for the colour difference is zero.
    """
    features = extract_features(pixels, mask, metal)
    shift = np.zeros(3) if clean_colour is None else features[COLOUR] - clean_colour
    return float(features[LEARNED] @ np.r_[1, shift])


def compute_median_colour(pixels: np.ndarray) -> np.ndarray:
    """Return the median colour of RGB (..., 3)."""
    return np.array([np.median(channel) for channel in convert_to_log_channels(pixels)])


def get_features_id() -> str:
    """Return a string that changes whenever the output of `extract_features` could."""
    return f"{FEATURES_VERSION}-{Model.load(SHIPPED_DESCRIBER).sha256[:16]}"


def convert_to_rgb(colours: np.ndarray) -> np.ndarray:
    """Invert `convert_to_log_channels` for (..., 3).

    >>> convert_to_rgb(compute_median_colour(np.array([[200, 120, 90]]))).round().tolist()
    [200.0, 120.0, 90.0]
    """
    brightness, red, blue = np.moveaxis(colours, -1, 0)
    green = brightness - (red + blue) / 3
    rgb: np.ndarray = np.exp(np.stack([green + red, green, green + blue], axis=-1)) - _LOG_OFFSET
    return rgb


def convert_to_log_channels(pixels: np.ndarray) -> list[np.ndarray]:
    """Return each pixel's ln brightness, ln(red / green) and ln(blue / green)."""
    red, green, blue = np.moveaxis(np.log(pixels.astype(np.float32) + _LOG_OFFSET), -1, 0)
    return [(red + green + blue) / 3, red - green, blue - green]


def _run_describer(pixels: np.ndarray, mask: np.ndarray, metal: str) -> np.ndarray:
    if not mask.all():
        inpainted = np.dstack([blur_within_mask(plane, mask, 12) for plane in cv2.split(pixels)])
        pixels = np.where(mask[..., None], pixels, inpainted).astype(np.uint8)
    patch = cv2.resize(pixels, PATCH_SHAPE[::-1], interpolation=cv2.INTER_AREA).transpose(2, 0, 1)
    inputs = {
        "patches": np.stack([patch, patch[:, ::-1, ::-1]]),
        "metals": np.eye(len(METALS))[[METALS.index(metal)] * 2],
    }
    output: np.ndarray = Model.load(SHIPPED_DESCRIBER).run(inputs)[OUTPUT_NAME].mean(axis=0)
    return output


def blur_within_mask(values: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """Return a Gaussian blur of the ``values`` within ``mask`` (normalised convolution)."""
    weights = mask.astype(np.float32)
    sums, weight_sums = (cv2.GaussianBlur(x, (0, 0), sigma) for x in (values * weights, weights))
    blurred: np.ndarray = sums / np.maximum(weight_sums, 1e-20)
    return blurred


def compute_blob_response(values: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """Return the smaller Hessian eigenvalue where both have one sign: positive in a dark blob."""
    smooth = blur_within_mask(values, mask, sigma)
    xx, yy, xy = (cv2.Sobel(smooth, -1, *order) / 4 for order in ((2, 0), (0, 2), (1, 1)))
    mean, half_gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    response: np.ndarray = np.sign(mean) * np.maximum(np.abs(mean) - half_gap, 0) * 4 * sigma**2
    return response
