"""Prepare a recording: its heating, bad pixels, drift, background and footprints."""

from undersight.preprocess.background import Background, fit_background
from undersight.preprocess.bad_pixels import find_dead_pixels
from undersight.preprocess.drift import find_drift, find_offset, remove_drift
from undersight.preprocess.footprints import find_footprints, histogram_crossings
from undersight.preprocess.heating import Heating, find_heating
from undersight.preprocess.highlight import highlight_footprints

__all__ = [
    "Background",
    "Heating",
    "find_dead_pixels",
    "find_drift",
    "find_footprints",
    "find_heating",
    "find_offset",
    "fit_background",
    "highlight_footprints",
    "histogram_crossings",
    "remove_drift",
]
