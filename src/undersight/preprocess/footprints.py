"""Segment the thermal footprints of possible defects at the crossings of two histograms."""

from dataclasses import dataclass

import numpy as np

from undersight.core.errors import InputError
from undersight.core.statistics import estimate_robust_sigma


@dataclass(frozen=True)
class FootprintParameters:
    """Histogram bins and the significance test of a crossing."""

    bins_per_sigma: int = 10
    max_sigmas: int = 12  # larger values fall in the last bin
    min_excess_z_score: float = 4.0  # of the tail count over the reference's, as Poisson counts
    min_count_ratio: float = 2.0  # the same counts as a ratio


PARAMETERS = FootprintParameters()


def find_footprints(
    reference: np.ndarray,
    image: np.ndarray,
    *,
    erosion: int = 1,
    dilation: int = 2,
    min_area: int = 50,
) -> np.ndarray:
    """Label the regions of ``image`` whose values lie beyond the `histogram_crossings`.

    After Garrido et al. (2021), section 3.3.2.

    Parameters
    ----------
    reference, image : (rows, columns) without their background, from the start of cooling (before
        defects appear) and from its end.
    erosion, dilation : radii in pixels of the discs by which the mask is eroded, then dilated.
    min_area : smaller regions, in pixels, are discarded.

    Returns
    -------
    An int32 (rows, columns) label image: 0, or 1, 2, ... for the footprints.

    Raises
    ------
    InputError
        If the shapes differ, a size is not a non-negative integer, or a radius exceeds the image.

    >>> reference, image = np.random.default_rng(0).normal(size=(2, 60, 80))
    >>> image[20:35, 30:50] += 8
    >>> labels = find_footprints(reference, image)
    >>> int(labels.max()), int(labels[27, 40])
    (1, 1)
    """
    import cv2

    for name, value in (("erosion", erosion), ("dilation", dilation), ("min_area", min_area)):
        if not (isinstance(value, int | np.integer) and value >= 0):
            raise InputError(f"{name}: expected a non-negative integer in pixels, but got {value}")
    low, high = histogram_crossings(reference, image)
    is_finite = np.isfinite(image)
    mask = (is_finite & ((image < np.float64(low)) | (image > np.float64(high)))).astype(np.uint8)
    eroded = cv2.erode(mask, _build_disc("erosion", erosion, mask.shape))
    mask = cv2.dilate(eroded, _build_disc("dilation", dilation, mask.shape)) & is_finite
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
    is_kept = statistics[:, cv2.CC_STAT_AREA] >= min_area
    is_kept[0] = False
    return np.where(is_kept, np.cumsum(is_kept), 0).astype(np.int32)[labels]


def histogram_crossings(reference: np.ndarray, image: np.ndarray) -> tuple[float, float]:
    """Find the values of ``image`` beyond which its histogram exceeds that of ``reference``.

    The surface cools between the two images, so each is first standardised by its median and
    robust sigma. Of several crossings on one side, that with the largest excess is selected.

    Parameters
    ----------
    reference, image : (rows, columns). Non-finite pixels are ignored.

    Returns
    -------
    The lower and the upper crossing; infinite on a side without a significant excess.

    Raises
    ------
    InputError
        If the images are not two-dimensional or differ in shape.

    >>> reference, image = np.random.default_rng(0).normal(size=(2, 60, 80))
    >>> histogram_crossings(reference, image)
    (-inf, inf)
    """
    if np.ndim(image) != 2 or np.shape(image) != np.shape(reference):
        raise InputError(
            "reference and image must be 2-D arrays of one size, "
            f"but have shapes {np.shape(reference)} and {np.shape(image)}"
        )
    reference_values, values = (np.asarray(x, float)[np.isfinite(x)] for x in (reference, image))
    if not (reference_values.size and values.size):
        return -np.inf, np.inf
    reference_scores, _, _ = _standardise_values(reference_values)
    scores, median, sigma = _standardise_values(values)
    low = _find_upper_crossing(-reference_scores, -scores)
    high = _find_upper_crossing(reference_scores, scores)
    return median - low * sigma, median + high * sigma


def _standardise_values(values: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the z-scores, the median and a non-zero robust sigma."""
    median = float(np.median(values))
    centred = values - median
    sigma = float(estimate_robust_sigma(centred, centre=0) or np.abs(centred).mean() or 1.0)
    return centred / sigma, median, sigma


def _find_upper_crossing(reference_scores: np.ndarray, scores: np.ndarray) -> float:
    """Return the z-score above which the density of ``scores`` exceeds the reference's."""
    bins_per_sigma = PARAMETERS.bins_per_sigma
    edges = np.arange(bins_per_sigma, PARAMETERS.max_sigmas * bins_per_sigma) / bins_per_sigma
    # The difference of the tail counts peaks at the crossing and is less noisy than single bins.
    expected, observed = (
        (len(x) - np.sort(x).searchsorted(edges, "right")) * len(scores) / len(x)
        for x in (reference_scores, scores)
    )
    excess = observed - expected
    is_significant = excess > PARAMETERS.min_excess_z_score * np.sqrt(observed + expected)
    is_significant &= observed > PARAMETERS.min_count_ratio * expected
    if not is_significant.any():
        return np.inf
    return float(edges[np.argmax(np.where(is_significant, excess, 0))])


def _build_disc(name: str, radius: int, shape: tuple[int, ...]) -> np.ndarray:
    if radius > max(shape):
        raise InputError(f"{name}: a radius of {radius} pixels exceeds the image's shape {shape}")
    offsets = np.arange(-radius, radius + 1)
    return (np.hypot(offsets[:, None], offsets) <= radius + 0.5).astype(np.uint8)
