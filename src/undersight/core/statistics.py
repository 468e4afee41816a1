"""Small statistical functions that several packages share."""

import numpy as np
from numpy.typing import ArrayLike

MAD_TO_SIGMA = 1.4826  # standard deviation / median absolute deviation of a normal distribution


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw one number whose logarithm is uniform between ``log(low)`` and ``log(high)``."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def estimate_robust_sigma(values: ArrayLike, *, centre: float | None = None) -> float:
    """Estimate a normal standard deviation from the median absolute deviation.

    Parameters
    ----------
    values : finite samples, of any shape.
    centre : the value to measure deviations from, such as 0 for residuals. Default: the median.

    Returns
    -------
    The estimate. It is 0 if ``values`` is empty or more than half of them equal the centre.

    >>> estimate_robust_sigma([1, 2, 3, 4, 1000])
    1.4826
    """
    samples = np.ravel(values)
    if not samples.size:
        return 0.0
    if samples.dtype.kind != "f":
        samples = samples.astype(np.float64)
    deviations = np.abs(samples - (_compute_median(samples.copy()) if centre is None else centre))
    return MAD_TO_SIGMA * _compute_median(deviations)


def _compute_median(samples: np.ndarray) -> float:
    """Reorder ``samples`` in place. One partition is faster than the several of ``np.median``."""
    index = samples.size // 2
    samples.partition(index)
    upper = float(samples[index])
    return upper if samples.size % 2 else (float(samples[:index].max()) + upper) / 2
