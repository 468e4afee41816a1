"""The classical maps that a report shows: contrast, principal components, phase and pattern."""

import cv2
import numpy as np

from undersight.core.maps import Maps
from undersight.core.statistics import estimate_robust_sigma
from undersight.defects.preprocessing.network_input import (
    apply_mixing,
    get_mixing_rows,
    sample_valid_pixels,
)
from undersight.defects.preprocessing.time_bins import BinnedRecording
from undersight.transforms import ppt

CONTRAST_PREFIX = "contrast near"
PEAK_MAP = "peak contrast"
PATTERN_MAP = "surface pattern"
_CONTRAST_MAP_COUNT, _COMPONENT_COUNT = 4, 3
_MIN_PHASE_BIN_COUNT = 6
_SIGMAS_PER_UNIT = 3 * 0.6745  # the network's inputs are in units of 3 median absolute deviations


def _format_number(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def build_report_maps(
    binned: BinnedRecording, inputs: dict[str, np.ndarray], time_unit: str
) -> Maps:
    """Return the maps of a recording in time slots, from the network's ``inputs``."""
    bins = binned.bins[: binned.time_bin_count]
    sources = inputs["images"][0]
    # Without a baseline the first frames may show a defect, which their pattern would then hide.
    rows = get_mixing_rows(inputs, "detrended" if binned.baseline is None else "residual")
    rows = rows[bins] * _SIGMAS_PER_UNIT
    later = np.arange(len(bins))[len(bins) // 5 :]
    spans = np.array_split(later, min(_CONTRAST_MAP_COUNT, len(later)))
    # In units of noise, a sum over the root of its length is still in units of noise.
    contrast_rows = [rows[span].sum(axis=0) / len(span) ** 0.5 for span in spans]
    times = [_format_number(np.median(binned.elapsed[span])) for span in spans]
    names = [f"{CONTRAST_PREFIX} {time} {time_unit}" for time in times]
    parts = [Maps(apply_mixing(np.array(contrast_rows), sources), names, ["× noise"] * len(names))]
    if len(bins) >= _COMPONENT_COUNT:
        samples = rows @ sources.reshape(len(sources), -1)[:, sample_valid_pixels(binned.is_valid)]
        vectors = np.linalg.eigh(samples @ samples.T)[1][:, ::-1][:, :_COMPONENT_COUNT].T
        vectors *= np.where(((vectors @ samples) ** 3).sum(axis=1, keepdims=True) < 0, -1, 1)
        names = [f"PC {number + 1}" for number in range(_COMPONENT_COUNT)]
        parts.append(Maps(apply_mixing(vectors @ rows, sources), names))
    if binned.has_lock_in:
        phase = np.arctan2(binned.images[-1:], binned.images[-2:-1])
        unit = "Hz" if time_unit == "s" else "per frame"
        parts.append(
            Maps(phase, [f"lock-in phase {_format_number(1 / binned.elapsed[-1])} {unit}"], ["rad"])
        )
    elif binned.baseline is not None and len(bins) >= _MIN_PHASE_BIN_COUNT:
        parts.append(ppt(binned.images, binned.elapsed, bins=1))
    parts.append(_build_peak_map(parts[0].images, binned.is_valid))
    pattern = apply_mixing(get_mixing_rows(inputs, "pattern"), sources)
    return Maps.join([*parts, Maps(pattern, [PATTERN_MAP], ["× typical"])])


def _build_peak_map(contrasts: np.ndarray, is_valid: np.ndarray) -> Maps:
    """Return each pixel's strongest contrast, so that deep defects show beside shallow ones."""
    smooth = np.array([cv2.blur(image, (3, 3)) for image in contrasts])
    sigmas = [
        estimate_robust_sigma(image.flat[sample_valid_pixels(is_valid)]) or 1 for image in smooth
    ]
    smooth = smooth / np.array(sigmas, np.float32)[:, None, None]
    peak = np.take_along_axis(smooth, np.abs(smooth).argmax(axis=0)[None], 0)
    return Maps(peak, [PEAK_MAP], ["× noise"])
