"""The inputs of a format 1 detector. What this module and ``contrast`` compute must not change."""

import numpy as np

from undersight.defects.preprocessing.contrast import STEP_COUNT, blur_image, measure_contrast
from undersight.defects.preprocessing.time_bins import BinnedRecording

FEATURES_VERSION = 1


def _compress_values(values: np.ndarray, knee: float, gain: float) -> np.ndarray:
    """Return eight bits that are linear below ``knee`` and logarithmic above it."""
    compressed = np.arcsinh(values * np.float32(1 / knee)) * np.float32(gain)
    return np.rint(np.clip(compressed, -127, 127)).astype(np.int8)


def build_network_input(binned: BinnedRecording) -> dict[str, np.ndarray]:
    """Return int8 ``images`` and the ``context`` that holds for all pixels, as a batch of one."""
    contrast, heating = measure_contrast(binned, binned.is_valid), binned.heating
    is_present = np.isin(np.arange(STEP_COUNT), contrast.steps)
    # A step without frames repeats the one before it; those before the first are left at zero.
    source = np.maximum(np.cumsum(is_present) - 1, 0)
    has_begun = np.cumsum(is_present) > 0
    pattern = contrast.pattern
    images = np.zeros((2 * STEP_COUNT + 3, *pattern.shape), np.int8)
    residual, relative = images[:STEP_COUNT], images[STEP_COUNT : 2 * STEP_COUNT]
    residual[has_begun] = _compress_values(contrast.unexplained, 3, 24)[source[has_begun]]
    relative[has_begun] = _compress_values(contrast.relative, 0.08, 32)[source[has_begun]]
    images[-3] = _compress_values(np.log(np.maximum(pattern, 0.05)), 0.5, 56)
    images[-2] = _compress_values(
        (pattern - blur_image(pattern, 1.5)) / contrast.pattern_noise, 3, 20
    )
    images[-1] = _compress_values(pattern - blur_image(pattern, 8), 0.02, 28)

    # Relative to a half-space after a flash, whose rise falls with the root of time.
    curve = np.log(contrast.level * np.sqrt(contrast.elapsed))
    per_step = [
        np.log(contrast.noise / contrast.level)[source] / 2 + 2.5,
        (curve - curve[-1])[source] / 2 if heating.found else np.zeros(STEP_COUNT),
        contrast.lamp_fraction[source],
    ]
    context = np.concatenate(
        [
            is_present,
            *(np.where(has_begun, values, 0) for values in per_step),
            [binned.baseline is not None, heating.found, heating.end > heating.onset],
            [np.log(contrast.pattern_noise) / 2 + 2.5],
        ]
    )
    return {"images": images[None], "context": np.clip(context, -4, 4).astype(np.float32)[None]}
