"""Read the user's regions from any label format, and register them to the reference view."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from undersight.condition.preprocessing.low_rank import (
    bin_pixels,
    compress_recording,
    count_halvings,
)
from undersight.condition.preprocessing.normalizer import RecordingNormalizer
from undersight.condition.preprocessing.sources import ReadOptions, StrPath, open_source
from undersight.condition.preprocessing.view_alignment import compute_pattern, warp_layers
from undersight.condition.regions.segmentation import make_unique_names
from undersight.core.errors import InputError, LimitError, UndersightError
from undersight.core.recording import Recording
from undersight.io.labels.polygons import trace_polygons
from undersight.io.labels.types import LabelledImage, Shape
from undersight.io.names import format_names

MAX_REGIONS = 200
AUTOMATIC_REGIONS = "found"  # the value of ``regions`` that overrides embedded regions
RegionSource = StrPath | Sequence[Shape] | LabelledImage


class NamedRegions(NamedTuple):
    """(regions, rows, columns) ``weights`` in the reference view, with a name for each."""

    weights: np.ndarray
    names: list[str]
    warnings: Sequence[str] = ()


def read_regions(regions: RegionSource) -> LabelledImage:
    """Return the shapes with their image. Of several images, the one with the most shapes.

    Raises
    ------
    InputError : there is no shape, or there are more than `MAX_REGIONS`.
    """
    if isinstance(regions, str | os.PathLike):
        from undersight.io.labels import read_labels

        images = read_labels(Path(regions), need_images=False).images
        image = max(images, key=lambda image: len(image.shapes), default=LabelledImage(Path()))
    else:
        image = regions if isinstance(regions, LabelledImage) else LabelledImage(Path(), [*regions])
    if not image.shapes:
        raise InputError("regions: the labels contain no shape")
    if len(image.shapes) > MAX_REGIONS:
        raise LimitError(f"regions: {len(image.shapes)} shapes, but the limit is {MAX_REGIONS}")
    return image


def build_region_metadata(
    masks: Mapping[str, np.ndarray], shape: Sequence[int]
) -> dict[str, object]:
    """Return the metadata that embeds named ``masks`` in a recording of (rows, columns)."""
    outlines = {
        name: [polygon.tolist() for polygon in trace_polygons(mask)] for name, mask in masks.items()
    }
    return {"components": outlines, "components_shape": list(shape)}


def read_embedded_regions(recording: Recording) -> list[Shape] | None:
    """Return the regions of `build_region_metadata`; None if cropped since, or if there is one."""
    outlines = recording.metadata.get("components", {})
    is_cropped = recording.metadata.get("components_shape") != list(recording.frames.shape[1:])
    if is_cropped or not 1 < len(outlines) <= MAX_REGIONS:
        return None
    return [Shape.from_polygons(name, polygons) for name, polygons in outlines.items()]


def register_regions(
    image: LabelledImage, reading: ReadOptions, normalizer: RecordingNormalizer
) -> NamedRegions:
    """Rasterise the shapes of ``image``, and warp them from its view to the reference view.

    Raises
    ------
    InputError : ``image`` differs in size from the recordings, or a shape covers no pixel.
    """
    rows, columns = frame_shape = (normalizer.shape[0], normalizer.shape[1])
    if image.size and tuple(image.size) != frame_shape:
        raise InputError(
            f"regions were drawn on {image.size[1]}×{image.size[0]} pixels, "
            f"but the recordings have {columns}×{rows}"
        )
    names = make_unique_names([shape.label for shape in image.shapes])
    halving_count = count_halvings(frame_shape)
    weights = np.array([bin_pixels(s.mask(frame_shape), halving_count) for s in image.shapes])
    pose, warnings = None, []
    if image.path.name:
        with suppress(UndersightError):
            pose = _estimate_pose(image.path, normalizer, reading)
        if pose is None:
            warnings.append(
                f"{image.path.name}, on which the regions were drawn, is missing or does not match "
                "the device, so the regions are applied to the recordings' median view."
            )
    if pose is not None:
        weights = np.nan_to_num(warp_layers(weights, pose))
    if empty := [name for name, weight in zip(names, weights, strict=True) if not weight.any()]:
        raise InputError(f"regions: no pixel of the frames lies in {format_names(empty)}")
    return NamedRegions(weights, names, warnings)


def _estimate_pose(
    path: Path, normalizer: RecordingNormalizer, reading: ReadOptions
) -> np.ndarray | None:
    recording = compress_recording(open_source(path, normalizer.palette, reading))
    if list(recording.shape) != normalizer.shape:
        return None
    pose, similarity = normalizer.view.register_pattern(compute_pattern(recording.layers[0]))
    return pose if similarity >= normalizer.get_min_similarity(None) else None
