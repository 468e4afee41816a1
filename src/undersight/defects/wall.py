"""The back wall: its thickness, and areas where an interface falls short of the nominal one."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.special import ndtr

from undersight.defects.detectors import classes
from undersight.defects.detectors.candidates import Candidate, rasterize_candidates
from undersight.defects.detectors.pyramid import Prediction


@dataclass(frozen=True)
class WallParameters:
    max_relative_time: float = 1.15  # over the duration: a deeper interface is beyond reach
    max_log_scale: float = 0.3  # a less certain interface is not reported
    min_visible_fraction: float = 0.6  # of the sound area, for the wall to count as visible
    max_thickness_fraction: float = 0.8  # of nominal: a shallower interface is a defect
    min_area_px: int = 40
    min_new_fraction: float = 0.5  # of a thin area that findings do not cover yet


PARAMETERS = WallParameters()


def find_reached_pixels(prediction: Prediction, duration: float) -> np.ndarray:
    """Return the pixels whose first interface the heat has reached, so that it is measured."""
    is_reached = prediction.log_time < math.log(PARAMETERS.max_relative_time * duration)
    return is_reached & (prediction.log_scale < math.log(PARAMETERS.max_log_scale))


def measure_wall_time(
    prediction: Prediction, is_sound: np.ndarray, duration: float
) -> float | None:
    """Return the characteristic time of the back wall under ``is_sound``, if it is visible."""
    is_reached = find_reached_pixels(prediction, duration) & is_sound
    if is_reached.sum() <= PARAMETERS.min_visible_fraction * is_sound.sum():
        return None
    return math.exp(np.median(prediction.log_time[is_reached]))


def add_thin_areas(
    prediction: Prediction, is_examined: np.ndarray, duration: float, nominal_time: float
) -> list[Candidate]:
    """Return the candidates, with a defect for each area whose interface is well short of nominal.

    Such a defect may fill the frame. It takes the place of the findings that it contains.
    """
    limit = math.log(PARAMETERS.max_thickness_fraction**2 * nominal_time)
    scale = np.exp(prediction.log_scale)
    is_thin = (prediction.log_time + scale < limit) & find_reached_pixels(prediction, duration)
    is_thin = cv2.morphologyEx(
        (is_thin & is_examined).astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5))
    )
    candidates = prediction.candidates
    is_defect = rasterize_candidates(
        [c for c in candidates if c.is_defect and c.is_confident], is_thin.shape
    )
    labels, _ = ndimage.label(is_thin)
    for number, window in enumerate(ndimage.find_objects(labels), 1):
        mask = labels[window] == number
        is_new = mask & ~is_defect[window]
        if is_new.sum() < max(PARAMETERS.min_area_px, PARAMETERS.min_new_fraction * mask.sum()):
            continue
        log_time, log_error = (
            float(np.median(values[window][is_new])) for values in (prediction.log_time, scale)
        )
        thin = Candidate(
            window,
            mask,
            classes.CLASSES[classes.SUBSURFACE],
            float(ndtr((limit - log_time) / log_error)),
            log_time=(log_time, log_error),
        )
        kept = [
            c
            for c in candidates
            if c.count_shared_pixels(thin) < PARAMETERS.min_new_fraction * c.area
        ]
        candidates = [*kept, thin]
    return candidates
