"""NIQE: how far an image's local statistics lie from those of pristine photos."""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from undersight.metrics.quality.local_statistics import (
    compute_mscn,
    split_blocks,
    validate_grey_levels,
)

PATCH = 96
PRISTINE = Path(__file__).with_name("niqe_pristine.json")
_NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))


def niqe(image: ArrayLike) -> float | None:
    """0 or more, lower being more natural, for grey levels (rows, columns).

    The natural image quality evaluator of Mittal, Soundararajan and Bovik (2013). Its model of
    pristine photos is our own (see ``fit_niqe``), so the scale differs from that of other programs.
    None unless two patches of 96×96 pixels hold any detail.

    >>> niqe(np.random.default_rng(0).integers(0, 256, (192, 192))) > 10
    True
    """
    features = compute_patch_features(validate_grey_levels(image))[0]
    if len(features) < 2:
        return None
    mean, covariance = _load_pristine_model()
    difference = features.mean(axis=0) - mean
    pooled_covariance = (covariance + np.cov(features, rowvar=False)) / 2
    return math.sqrt(difference @ np.linalg.pinv(pooled_covariance, hermitian=True) @ difference)


def compute_patch_features(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return 36 features of each whole, non-constant patch, and its mean local deviation."""
    from PIL import Image

    rows, columns = (length // PATCH * PATCH for length in levels.shape)
    if not rows or not columns:
        return np.empty((0, 36)), np.empty(0)
    levels = levels[:rows, :columns]
    # Pillow's bicubic filter widens as it shrinks, as that of the authors' code does.
    image = Image.fromarray(levels.astype(np.float32))
    half = np.asarray(image.resize((columns // 2, rows // 2), Image.Resampling.BICUBIC), float)
    fine, deviation = compute_mscn(levels)
    scales = split_blocks(fine, PATCH), split_blocks(compute_mscn(half)[0], PATCH // 2)
    features = np.column_stack(
        [feature for patches in scales for feature in _compute_statistics(patches)]
    )
    has_detail = np.isfinite(features).all(axis=1)
    return features[has_detail], split_blocks(deviation, PATCH).mean(axis=(1, 2))[has_detail]


def _compute_statistics(patches: np.ndarray) -> list[np.ndarray]:
    """The distribution of the coefficients, and of their products with each of four neighbours."""
    shape, _, left, right = fit_asymmetric_gaussian(patches.reshape(len(patches), -1))
    features = [shape, (left + right) / 2]
    for step in _NEIGHBOURS:
        products = patches * np.roll(patches, step, axis=(1, 2))
        features += fit_asymmetric_gaussian(products.reshape(len(patches), -1))
    return features


def fit_asymmetric_gaussian(samples: np.ndarray) -> list[np.ndarray]:
    """Fit a generalised Gaussian to each row by moments: shape, mean, left and right scale.

    NaN for a row without values on both sides of 0.
    """
    below, above = np.minimum(samples, 0), np.maximum(samples, 0)
    low, high = np.vecdot(below, below), np.vecdot(above, above)
    shapes, ratios, widths, means = _build_shape_table()
    with np.errstate(invalid="ignore", divide="ignore"):
        left = np.sqrt(low / np.count_nonzero(samples < 0, axis=1))
        right = np.sqrt(high / np.count_nonzero(samples > 0, axis=1))
        skew = left / right
        ratio = (above.sum(axis=1) - below.sum(axis=1)) ** 2 / (low + high) / samples.shape[1]
        ratio *= (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    shape, width, mean = (np.interp(ratio, ratios, column) for column in (shapes, widths, means))
    return [shape, (right - left) * width * mean, left * width, right * width]


@cache
def _build_shape_table() -> tuple[np.ndarray, ...]:
    """For each shape: mean(|x|)² / mean(x²), scale over deviation, and mean(|x|) over scale."""
    shapes = np.geomspace(0.2, 10, 2000)
    gamma_1, gamma_2, gamma_3 = (
        np.array([math.gamma(k / shape) for shape in shapes]) for k in (1, 2, 3)
    )
    return shapes, gamma_2**2 / (gamma_1 * gamma_3), np.sqrt(gamma_1 / gamma_3), gamma_2 / gamma_1


@cache
def _load_pristine_model() -> tuple[np.ndarray, np.ndarray]:
    stored = json.loads(PRISTINE.read_bytes())
    return np.array(stored["mean"]), np.array(stored["covariance"])
