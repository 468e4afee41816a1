"""Run a trained detector, without torch."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.core.limits import MAX_FINDINGS
from undersight.core.recording import Recording, check_positive
from undersight.core.result import Result
from undersight.core.roi import Region, resolve_roi
from undersight.core.version import VERSION
from undersight.io.labels.types import Shape
from undersight.learn.detection.card import TASK, DetectorSettings
from undersight.learn.detection.images import resize_frame, standardize_frame
from undersight.learn.detection.postprocessing import (
    RawDetection,
    convert_to_shapes,
    detect_in_tiles,
    merge_detections,
)
from undersight.learn.detection.results import DetectDetails, build_findings, update_result
from undersight.learn.detection.sources import (
    ImageSource,
    PreparedFrames,
    convert_to_uint8,
    prepare_frames,
)
from undersight.learn.inference import Model
from undersight.learn.model_card import ModelCard

__all__ = ["TASK", "Detector", "check_threshold", "detect", "detect_file"]

_FRAMES_PER_RECORDING = 8
_MIN_CONFIDENCE_GAIN = 0.1  # for the alternative scale to replace the preferred one
_MIN_ROI_FRACTION = 0.5  # of a detection's area
_PHOTO_SIDE_PX = 1600


@dataclass(frozen=True)
class Detector:
    """A model that `train` wrote. Create one with `load`."""

    model: Model
    settings: DetectorSettings

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model file, running no code from it. Raises InputError for any other file."""
        model = Model.load(path)
        if model.card.task != TASK:
            raise InputError(
                f"model: {path} is for {model.card.task!r}, but expected one that "
                "`undersight train` wrote"
            )
        return cls(model, DetectorSettings.from_card(model.card, Path(path)))

    @property
    def card(self) -> ModelCard:
        return self.model.card

    @property
    def classes(self) -> list[str]:
        return list(self.card.classes)

    @property
    def sha256(self) -> str:
        return self.model.sha256

    @property
    def threshold(self) -> float:
        """The minimum confidence of a detection, as chosen on the validation images."""
        return self.settings.threshold

    def resolve_threshold(self, threshold: float | None) -> float:
        """Return the validated ``threshold``, or the model's if it is None."""
        check_threshold(threshold)
        return self.threshold if threshold is None else threshold

    def prepare(self, source: ImageSource | PreparedFrames) -> PreparedFrames:
        """Read a file, a `Recording` or an array, and pre-process it as in training."""
        if isinstance(source, PreparedFrames):
            return source
        return prepare_frames(
            source, self.settings.input, self.settings.is_colour, _FRAMES_PER_RECORDING
        )

    def find(
        self, image: ImageSource | PreparedFrames, threshold: float | None = None
    ) -> list[Shape]:
        """Return the detections at or above ``threshold``, best first, in the source's pixels.

        An image of a size not seen in training may show a wider scene, or the same in more detail.
        Both scales are tried, and the more confident one is kept.
        """
        threshold, image = self.resolve_threshold(threshold), self.prepare(image)
        preferred_size, *other_sizes = self.settings.scaling.compute_sizes(image.size)
        detections = self._detect_at_size(image, preferred_size)
        if other_sizes and (min_score := _get_top_score(detections) + _MIN_CONFIDENCE_GAIN) < 1:
            alternative = self._detect_at_size(image, other_sizes[0])
            detections = alternative if _get_top_score(alternative) > min_score else detections
        confident = [detection for detection in detections if detection.score >= threshold]
        return convert_to_shapes(confident, self.classes, image.size)

    def render_input(self, image: ImageSource | PreparedFrames) -> np.ndarray:
        """Return the input as uint8 RGB: the photo, or a middle frame or map in grey."""
        frames = self.prepare(image).frames
        frame = frames[len(frames) // 2]
        if frame.dtype == np.uint8:
            return frame
        return cv2.cvtColor(
            convert_to_uint8(frame[..., frame.shape[2] * 2 // 3]), cv2.COLOR_GRAY2RGB
        )

    def _detect_at_size(self, image: PreparedFrames, size: tuple[int, int]) -> list[RawDetection]:
        detections = []
        for frame_index, frame in enumerate(image.frames):
            pixels = standardize_frame(resize_frame(frame, size), self.settings.min_contrast)
            detections += detect_in_tiles(
                pixels, self._run_model, self.settings.tile_overlap, frame_index
            )
        return merge_detections(detections, self.settings.nms_iou, len(image.frames))

    def _run_model(self, image: np.ndarray) -> dict[str, np.ndarray]:
        return self.model.run({"image": image})


def check_threshold(threshold: float | None) -> None:
    """Raise InputError unless ``threshold`` is None or from 0 to 1."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"threshold: expected 0 to 1, but got {threshold}")


def _get_top_score(detections: list[RawDetection]) -> float:
    return max((detection.score for detection in detections), default=0.0)


def detect(
    source: ImageSource,
    model: str | os.PathLike[str],
    *,
    threshold: float | None = None,
    pixel_size: float | None = None,
    roi: Region | None = None,
) -> Result:
    """Run a trained detector on an image or a recording of any size.

    Parameters
    ----------
    source : a path, a `Recording`, or an array: (rows, columns), (rows, columns, 3) RGB, or
        (frames, rows, columns).
    model : a file that `train` wrote.
    threshold : the minimum confidence, from 0 to 1, instead of the model's.
    pixel_size : mm per pixel, instead of the recording's, for the sizes of outlines.
    roi : a box (x0, y0, x1, y1) or a mask. Detections that lie mostly outside it are dropped.

    Returns
    -------
    A result with one finding per detection, the most confident first.

    Raises
    ------
    InputError : an argument is invalid, or ``source`` or ``model`` cannot be read.
    """
    from undersight.io.images import downscale_image

    check_positive("pixel_size", pixel_size)
    detector = Detector.load(model)
    threshold, image = detector.resolve_threshold(threshold), detector.prepare(source)
    pixel_size, shapes = pixel_size or image.pixel_size, detector.find(image, threshold)
    rows, columns, box_mask = resolve_roi(roi, image.size)
    if roi is not None:
        roi_mask = np.zeros(image.size, bool)
        roi_mask[rows, columns] = True if box_mask is None else box_mask
        shapes = [shape for shape in shapes if _is_inside_roi(shape, roi_mask)]
    labels, findings = build_findings(shapes[:MAX_FINDINGS], image.size, pixel_size)
    warnings = list(image.warnings)
    if len(shapes) > MAX_FINDINGS:
        warnings.append(
            f"Only the {MAX_FINDINGS:,} most confident of {len(shapes):,} findings are listed."
        )
    path = source.path if isinstance(source, Recording) else source
    result = Result(
        source=image.name,
        verdict="",
        labels=labels,
        findings=findings,
        job="detect",
        photo=downscale_image(detector.render_input(image), _PHOTO_SIDE_PX),
        details=dict(DetectDetails(simulated=image.is_simulated)),
        warnings=warnings,
        settings={
            "version": VERSION,
            "model": str(model),
            "model_sha256": detector.sha256,
            "input": detector.settings.input,
            "threshold": threshold,
            "pixel_size": pixel_size,
            "roi": None if roi is None else [columns.start, rows.start, columns.stop, rows.stop],
            "roi_is_mask": box_mask is not None,
            "inputs": [os.fspath(path)] if isinstance(path, str | os.PathLike) else [],
        },
    )
    return update_result(result)


def _is_inside_roi(shape: Shape, roi_mask: np.ndarray) -> bool:
    window, pixels = shape.crop(roi_mask.shape)
    return bool(roi_mask[window][pixels].sum() > _MIN_ROI_FRACTION * pixels.sum())


def detect_file(path: Path, model: Path, reading: Mapping[str, Any], **options: Any) -> Result:
    """Run `detect` with ``options`` on a file. ``reading`` has the arguments of `read`."""
    from undersight.io import read

    # Without reading options a photo is passed as a path, which keeps its colours.
    source = read(path, **reading) if reading.keys() - {"pixel_size"} else path
    result = detect(source, model, pixel_size=reading.get("pixel_size"), **options)
    result.settings |= {**reading, "inputs": [str(path)]}
    return result
