"""Run the segmentation network on an image of any size."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from undersight.cracks.segmentation.local_contrast import compute_log_contrast
from undersight.cracks.segmentation.regions import REGIONS, compute_min_evidence, extract_regions
from undersight.learn.inference import Model

TASK = "crack outlines"
SHIPPED_MODEL = Path(__file__).with_name("outliner.onnx")
# The model card stores the input version under this key. Version 1 takes grey log contrast and
# predicts cracks alone; version 2 takes RGB and also predicts objects.
INPUT_VERSION_KEY = "levels"
INPUT_VERSION = 2

_MIN_OBJECT_LOG_VARIATION = 0.1


@dataclass(frozen=True)
class PyramidParameters:
    """How an image is tiled and downscaled.

    Attributes
    ----------
    min_side_px : the short side of the coarsest level.
    evidence_factor : scales the evidence that a crack needs at a downscaled level.
    min_width_px : a crack this wide at a downscaled level replaces the finer level's outline.
    merge_window_px : a narrower one does so only where the finer level has none in this window.
    """

    tile_px: int = 1024
    overlap_px: int = 96
    stride_px: int = 32
    downscale_factor: int = 4
    min_side_px: int = 150
    evidence_factor: float = 1.5
    min_width_px: int = 5
    merge_window_px: int = 7


PYRAMID = PyramidParameters()


@dataclass(frozen=True, eq=False)
class CrackPrediction:
    """Per-pixel logits of a crack.

    ``object_fraction`` is the part of the image that does not show the surface of a structure.
    """

    crack_logits: np.ndarray
    object_fraction: float = 0.0


def predict_cracks(rgb: np.ndarray, model: Model) -> CrackPrediction:
    """Segment a uint8 RGB image at full resolution and at each level of its pyramid.

    The network is trained on cracks of up to about 30 px, so wider and blurrier ones come from the
    downscaled levels.
    """
    logits, object_logits = _run_network(rgb, model)
    factor = PYRAMID.downscale_factor
    rows, columns = (length // factor for length in rgb.shape[:2])
    if min(rows, columns) < PYRAMID.min_side_px:
        return CrackPrediction(logits, _compute_object_fraction(rgb, object_logits))
    del object_logits
    window = np.s_[: rows * factor, : columns * factor]
    downscaled = cv2.resize(rgb[window], (columns, rows), interpolation=cv2.INTER_AREA)
    fine_mask: np.ndarray = (logits[window] > 0).view(np.uint8) * np.uint8(255)
    fine_mask = cv2.resize(fine_mask, (columns, rows), interpolation=cv2.INTER_AREA)
    coarse = predict_cracks(downscaled, model)
    additions = _select_coarse_cracks(coarse.crack_logits, fine_mask)
    if additions.max() > 0:
        upscaled = cv2.resize(additions, None, fx=factor, fy=factor)
        np.maximum(logits[window], upscaled, out=logits[window])
    return CrackPrediction(logits, coarse.object_fraction)


def _run_network(rgb: np.ndarray, model: Model) -> tuple[np.ndarray, np.ndarray | None]:
    is_grey_model = model.card.preprocessing[INPUT_VERSION_KEY] == 1
    image: np.ndarray
    if is_grey_model:
        image = compute_log_contrast(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))[None]
    else:
        image = np.stack(cv2.split(rgb))
    outputs = model.run_tiled(
        {"images": image[None]}, PYRAMID.tile_px, PYRAMID.overlap_px, PYRAMID.stride_px
    )
    return outputs["logits"][0, 0], None if is_grey_model else outputs["object_logits"][0, 0]


def _compute_object_fraction(rgb: np.ndarray, object_logits: np.ndarray | None) -> float:
    """The network is unreliable on an image of one even colour, which shows no object."""
    thumbnail = np.log(cv2.resize(rgb, (16, 16), interpolation=cv2.INTER_AREA) + 16.0)
    variation = np.abs(thumbnail - np.median(thumbnail, axis=(0, 1))).mean()
    if object_logits is None or variation < _MIN_OBJECT_LOG_VARIATION:
        return 0.0
    return float(np.mean(object_logits[::8, ::8] > 0))


def _select_coarse_cracks(logits: np.ndarray, fine_mask: np.ndarray) -> np.ndarray:
    """Keep a downscaled level's logits where its cracks are wide or absent from ``fine_mask``."""
    cracks = np.zeros(logits.shape, np.uint8)
    min_evidence = PYRAMID.evidence_factor * compute_min_evidence(logits.shape)
    for region in extract_regions(logits):
        if region.evidence >= min_evidence:
            cracks[region.points[:, 1], region.points[:, 0]] = 1
    cracks &= logits > REGIONS.core_logit  # the uncertain margin would be upscaled too
    missed = cracks & (cv2.dilate(fine_mask, _build_kernel(PYRAMID.merge_window_px)) == 0)
    # The larger kernel makes the added stretch meet the finer level's outline.
    selected: np.ndarray = cv2.dilate(missed, _build_kernel(PYRAMID.merge_window_px + 2))
    wide = cv2.morphologyEx(cracks, cv2.MORPH_OPEN, _build_kernel(PYRAMID.min_width_px))
    selected |= np.asarray(wide, np.uint8)
    return np.where(selected & cracks, np.maximum(logits, 0), np.float32(-2))


def _build_kernel(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)
