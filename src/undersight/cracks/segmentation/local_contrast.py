"""Convert temperatures and grey levels to local contrast."""

import cv2
import numpy as np

from undersight.core.statistics import estimate_robust_sigma

_BACKGROUND_WINDOW_PX = 161
# The offset keeps the noise of black pixels from being amplified.
_LOG_TABLE = (4 * np.log(np.arange(256) + 16.0)).astype(np.float32)
_GREY_LEVELS_PER_SIGMA = 4.5
_MIN_NOISE_FRACTION = 0.002  # of the range: rounded or synthetic temperatures may have no noise


def compute_log_contrast(grey: np.ndarray) -> np.ndarray:
    """Compute the input of a version 1 model: float32 log brightness minus its local mean."""
    logarithm = cv2.LUT(grey, _LOG_TABLE)
    background = cv2.blur(logarithm, (_BACKGROUND_WINDOW_PX,) * 2, borderType=cv2.BORDER_REFLECT)
    return cv2.subtract(logarithm, background, dst=logarithm)


def normalize_temperatures(temperatures: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Convert temperatures to a uint8 image of ``shape`` in which a cold line is dark.

    Only local differences remain, in units of the image's noise sigma, so the result depends on
    neither the offset nor the unit of the temperatures.
    """
    is_finite = np.isfinite(temperatures)
    median = np.median(temperatures[is_finite]) if is_finite.any() else 0.0
    field = np.where(is_finite, temperatures - median, 0).astype(np.float32)
    noise_sigma = max(
        estimate_robust_sigma(field - cv2.GaussianBlur(field, (0, 0), 1.5), centre=0),
        _MIN_NOISE_FRACTION * float(np.ptp(field)),
        1e-12,
    )
    z_scores = (field - cv2.blur(field, (_BACKGROUND_WINDOW_PX // 2,) * 2)) / noise_sigma
    grey = 127.5 + 110 * np.tanh(z_scores * _GREY_LEVELS_PER_SIGMA / 110)
    resized = cv2.resize(grey, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.clip(resized.round(), 0, 255).astype(np.uint8)
