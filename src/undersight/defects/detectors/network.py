"""The shipped detector, and others that its recipe trained in this or an earlier format."""

from dataclasses import dataclass
from functools import reduce
from os import PathLike
from pathlib import Path

import numpy as np

from undersight.core.errors import InputError
from undersight.core.recording import Recording
from undersight.defects.detectors import classes
from undersight.defects.preprocessing import features_v1
from undersight.defects.preprocessing.features import FEATURES_VERSION
from undersight.defects.preprocessing.network_input import build_network_input
from undersight.defects.preprocessing.time_bins import BinnedRecording, bin_frames
from undersight.learn.inference import Model
from undersight.preprocess.bad_pixels import fill_pixels

TASK = "hidden defects"
SHIPPED_MODEL = Path(__file__).with_name("detector.onnx")
_TILE_PX, _TILE_OVERLAP_PX = 352, 48
_V1_OUTLINE_LOGIT = -0.35  # at which a format 1 network's outlines were drawn
_V1_SCALE_FACTOR = 0.5  # of its depth error; fitted on the development split of benchmarks.accuracy
_MAX_SMALL_PIXEL_COUNT = 40_000
_IMPOSSIBLE_LOGIT = -30.0

Inputs = dict[str, np.ndarray]


@dataclass(frozen=True)
class DefectDetector:
    """Maps a binned recording to the channels that ``classes`` names."""

    model: Model
    threshold: float = 0.8
    surface_penalty: float = 0.0

    def prepare_bins(self, recording: Recording, slots: BinnedRecording) -> BinnedRecording:
        """Return the recording in the bins that this detector reads."""
        return slots

    def build_input(self, binned: BinnedRecording) -> Inputs:
        return build_network_input(binned)

    def run_network(self, inputs: Inputs) -> np.ndarray:
        return self.model.run_tiled(inputs, _TILE_PX, _TILE_OVERLAP_PX, 16)["logits"][0]

    def list_mirror_axes(self, pixel_count: int) -> list[tuple[int, ...]]:
        """Return the views whose mean cancels chance responses; fewer for a large frame."""
        return [(), (-2, -1)] if pixel_count <= _MAX_SMALL_PIXEL_COUNT else [()]

    def predict_channels(self, inputs: Inputs, is_mirrored: bool = False) -> np.ndarray:
        """Return (channels, rows, columns); averaged over mirrored views if ``is_mirrored``."""
        images = inputs["images"]
        views = self.list_mirror_axes(images[0, 0].size) if is_mirrored else [()]
        outputs = (
            np.flip(self.run_network(inputs | {"images": np.flip(images, axes)}), axes)
            for axes in views
        )
        return reduce(np.add, outputs) / np.float32(len(views))


@dataclass(frozen=True)
class DefectDetectorV1(DefectDetector):
    """A detector of format 1: it knows defects only, and their depths only where it finds them."""

    threshold: float = 0.89
    surface_penalty: float = 0.7  # log odds: inlay resembles a missing piece more than in training

    def list_mirror_axes(self, pixel_count: int) -> list[tuple[int, ...]]:
        views = [(), (-2, -1), (-2,), (-1,)]
        return views if pixel_count <= _MAX_SMALL_PIXEL_COUNT else views[:2]

    def prepare_bins(self, recording: Recording, slots: BinnedRecording) -> BinnedRecording:
        binned = bin_frames(recording.frames, recording.times, slots.heating)
        binned.is_valid = slots.is_valid
        fill_pixels(binned.images, ~binned.is_valid)
        return binned

    def build_input(self, binned: BinnedRecording) -> Inputs:
        return features_v1.build_network_input(binned)

    def run_network(self, inputs: Inputs) -> np.ndarray:
        output = self.model.run_tiled(inputs, 704, 96, 8)["answer"][0]
        defect, surface, boundary, log_time, log_scale = output
        channels = np.full((classes.LOG_SCALE + 1, *defect.shape), _IMPOSSIBLE_LOGIT, np.float32)
        channels[classes.SOUND] = _V1_OUTLINE_LOGIT
        channels[classes.SUBSURFACE] = defect - np.logaddexp(0, surface)
        channels[classes.SURFACE] = defect - np.logaddexp(0, -surface)
        channels[classes.BOUNDARY] = boundary
        channels[classes.LOG_SCALE] = log_scale + np.log(_V1_SCALE_FACTOR)
        is_near_defect = defect > 10 * _V1_OUTLINE_LOGIT
        channels[classes.LOG_TIME] = np.where(
            is_near_defect, log_time, np.log(classes.MAX_RELATIVE_TIME)
        )
        return channels


_DETECTOR_TYPES = {FEATURES_VERSION: DefectDetector, features_v1.FEATURES_VERSION: DefectDetectorV1}


def load_detector(path: str | PathLike[str] | None) -> DefectDetector:
    """Return the detector in the file ``path``, or the shipped one.

    Raises
    ------
    InputError : if the model is for another task, or takes unknown inputs.
    """
    model = Model.load(SHIPPED_MODEL if path is None else path)
    version = model.card.preprocessing.get("features")
    if model.card.task != TASK or not isinstance(version, int) or version not in _DETECTOR_TYPES:
        raise InputError(
            f"model: {path} is for {model.card.task!r} with inputs {model.card.preprocessing}, "
            f"but inspect needs {TASK!r} with features 1 to {FEATURES_VERSION}"
        )
    return _DETECTOR_TYPES[version](model)
