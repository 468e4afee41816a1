"""Classical tests that complement a format 1 network where it was not trained.

Such a network has seen flashes and long pulses of 30 frames or more, in reflection, on plates of
one thickness.
"""

from dataclasses import dataclass, replace

import numpy as np

from undersight.defects.assurance.response import has_delayed_rise
from undersight.defects.detectors import classes
from undersight.defects.detectors.candidates import Candidate, expand_window
from undersight.defects.detectors.pyramid import Prediction
from undersight.defects.detectors.statistical import (
    build_detection_maps,
    confirm_candidates,
    detect_blobs,
)
from undersight.defects.preprocessing.contrast import Contrast, blur_image, measure_contrast
from undersight.defects.preprocessing.time_bins import BinnedRecording
from undersight.defects.thickness_step import add_thickness_step
from undersight.preprocess.bad_pixels import fill_pixels


@dataclass(frozen=True)
class ComplementParameters:
    min_network_frame_count: int = 12  # usable ones
    transmission_rise_fractions: tuple[float, ...] = (0.15, 0.35, 0.6)
    max_level_ratio: float = 0.7  # of the lowest rise to the highest
    max_pattern_range: float = 0.3  # of the early rise around a defect; a mark or a clamp has more


PARAMETERS = ComplementParameters()


def complement_prediction(
    prediction: Prediction,
    binned: BinnedRecording,
    slots: BinnedRecording,
    is_examined: np.ndarray,
    nominal_time: float | None,
    is_solar: bool,
) -> None:
    """Revise ``prediction`` in place. ``binned`` is in log-spaced bins, and ``slots`` in slots."""
    heating = binned.heating
    prediction.is_transmission = has_delayed_rise(heating) and heating.sign > 0 and not is_solar
    is_short = binned.counts.sum() < PARAMETERS.min_network_frame_count
    if prediction.is_transmission and binned.baseline is not None:
        prediction.candidates, prediction.is_statistical = _detect_in_transmission(binned), True
    elif heating.periodic or is_short:
        contrast = measure_contrast(binned, binned.is_valid)
        maps = build_detection_maps(binned, contrast)
        if slots.has_lock_in:
            phase = np.arctan2(slots.images[-1:], slots.images[-2:-1])
            fill_pixels(phase, ~slots.is_valid)
            maps.insert(0, phase[0])
        prediction.candidates, prediction.is_statistical = detect_blobs(maps, contrast), True
        # Frames that are all late show no surface pattern that is free of the defects.
        has_early_frame = contrast.level.min() < PARAMETERS.max_level_ratio * contrast.level.max()
        if binned.baseline is not None and has_early_frame and not heating.periodic:
            for candidate in prediction.candidates:
                if _lies_on_uneven_surface(candidate, contrast):
                    candidate.label = classes.CLASSES[classes.SURFACE_MARK]
    elif binned.baseline is not None:
        prediction.candidates = add_thickness_step(
            prediction.candidates, slots, is_examined, nominal_time
        )
    elif prediction.candidates:
        contrast = measure_contrast(binned, binned.is_valid)
        confirm_candidates(prediction.candidates, build_detection_maps(binned, contrast), contrast)


def _detect_in_transmission(binned: BinnedRecording) -> list[Candidate]:
    """Return blobs in the early rise over the late one, from which the lamp has divided out."""
    level = binned.images[:, binned.is_valid].mean(axis=1)
    late = blur_image(binned.images[level.argmax()], 0.7) / level.max()
    indices = np.unique(
        [np.argmax(level > f * level.max()) for f in PARAMETERS.transmission_rise_fractions]
    )
    ratios = binned.images[indices] / (level[indices, None, None] * np.maximum(late, 0.05))
    ones = np.ones(len(indices))
    # The late rise still shows the defects, so it is no surface pattern that could explain them.
    contrast = replace(
        measure_contrast(binned, binned.is_valid),
        pattern=np.ones_like(late),
        unexplained=ratios,
        noise=ones,
        level=ones,
    )
    return detect_blobs(np.log(np.maximum(ratios, 0.05)), contrast)


def _lies_on_uneven_surface(candidate: Candidate, contrast: Contrast) -> bool:
    pattern = contrast.pattern[expand_window(candidate.window, 2, contrast.pattern.shape)]
    low, high = np.quantile(pattern, [0.05, 0.95])
    return bool(high - low > PARAMETERS.max_pattern_range * high)
