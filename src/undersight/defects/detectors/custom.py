"""A user's detector in `inspect`: it outlines, and the shipped network gives the depth."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from undersight.core.recording import Recording
from undersight.defects.detectors.candidates import Candidate, Window, find_window
from undersight.learn.inference import Model
from undersight.preprocess.drift import remove_drift

if TYPE_CHECKING:
    from undersight.learn.detection.inference import Detector

MIN_FRAME_COUNT = 3
MAX_CHANNEL_COUNT = 4  # a last axis no longer than this holds colours
MIN_SHARED_FRACTION = 0.4  # of the larger of two outlines of one defect


def load_custom_detector(path: str | PathLike[str] | None) -> "Detector | None":
    """Return the model in ``path`` if `train` wrote it, and None for any other."""
    if path is None:
        return None
    from undersight.learn.detection.inference import TASK, Detector

    return Detector.load(path) if Model.load(path).card.task == TASK else None


def is_still(recordings: Sequence[Recording]) -> bool:
    """Return whether the input is one image, RGB arrays included, or too short for a response."""
    frame_count, _, column_count = recordings[0].frames.shape
    return len(recordings) == 1 and (
        frame_count < MIN_FRAME_COUNT or column_count <= MAX_CHANNEL_COUNT
    )


def find_custom_candidates(
    detector: "Detector",
    recording: Recording,
    window: Window,
    offset: tuple[float, float] | None,
    measured: list[Candidate],
) -> list[Candidate]:
    """Return the detector's findings within ``window``, with the depths of ``measured`` matches.

    The detector sees the whole frame, as it did in training. ``offset`` aligns its findings.
    """
    measured = [
        candidate for candidate in measured if candidate.is_confident and candidate.is_defect
    ]
    candidates = []
    for shape in detector.find(recording):
        mask = shape.mask(recording.frames.shape[1:])[window]
        mask = remove_drift(mask[None].astype(np.float32), [offset or (0, 0)])[0] > 0.5
        if not mask.any():
            continue
        bounds = find_window(mask)
        candidate = Candidate(bounds, mask[bounds], shape.label, shape.score or 0.0)
        match = max(measured, key=candidate.count_shared_pixels, default=None)
        if match and candidate.count_shared_pixels(match) >= MIN_SHARED_FRACTION * max(
            candidate.area, match.area
        ):
            candidate.log_time = match.log_time
        candidates.append(candidate)
    return candidates
