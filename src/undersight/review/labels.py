"""Convert a result's findings to labels that can be corrected and trained on."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from undersight.core.errors import InputError
from undersight.core.outlines import extract_finding_mask
from undersight.core.result import Finding, Result
from undersight.io.labels import naming, previews, shapes
from undersight.io.labels.inventory import Inventory
from undersight.io.labels.sizes import has_size
from undersight.io.labels.types import LabelledImage, Labels, Shape, Size
from undersight.io.recordings.loader import resolve_existing_path
from undersight.io.storage import results
from undersight.io.storage.inputs import list_candidate_paths, select_input
from undersight.review.decisions import apply_decisions
from undersight.review.storage import read_review

_SIMPLIFICATION_TOLERANCES_PX = (1.0, 0.7)  # tried in this order
_MIN_SIMPLIFIED_IOU = 0.95
_MAX_BOX_OUTLINE_POINTS = 5


def build_labelled_image(result: Result, image_path: str | PathLike[str]) -> LabelledImage:
    """Return the findings of any job as the labels of its input, with the best map to draw on.

    Each outline is simplified, so that it is quick to correct, but keeps an IoU of 0.95 or more.

    >>> ids = np.pad(np.tri(9, dtype=np.uint16), 3)
    >>> result = Result("panel.seq", "defects", ids, [Finding(1, "void", 0.9, (3, 3, 12, 12), 45)])
    >>> (shape,) = build_labelled_image(result, "panel.seq").shapes
    >>> shape.label, shape.has_outline
    ('void', True)
    """
    size = len(result.labels), result.labels.shape[1]
    finding_shapes = [_build_shape(finding, result.labels, size) for finding in result.findings]
    image = LabelledImage(Path(image_path), finding_shapes, size)
    if result.maps and result.photo is None:
        best_map = result.maps[result.best_map or result.maps.names[0]]
        if best_map.shape == size:
            image.read_preview = partial(bytes, previews.encode_png(best_map))
    return image


def list_result_directories(path: Path) -> list[Path]:
    """Return the result directory that ``path`` names, or those of the batch that it names."""
    result_files = (results.FINDINGS_FILE, results.FINDINGS_TABLE_FILE, results.LABELS_FILE)
    if path.name in result_files and path.is_file():
        return [path.parent] if path.with_name(results.FINDINGS_FILE).is_file() else []
    if (path / results.FINDINGS_FILE).is_file():
        return [path]
    if not (path / "summary.csv").is_file():
        return []
    return sorted(file.parent for file in path.glob(f"*/{results.FINDINGS_FILE}"))


def load_result_labels(directories: Iterable[Path], images: Path | None = None) -> Labels:
    """Return the reviewed findings of result directories as labels.

    Parameters
    ----------
    images : the input, or a directory with the inputs, if they have moved.

    Raises
    ------
    InputError : an input is missing, ambiguous, or has changed since its result was computed.
    """
    moved_inputs: dict[str, list[Path]] = {}
    if images is not None:
        images = resolve_existing_path(images)
        files = Inventory(images).source_files if images.is_dir() else []
        for path in (images.absolute(), *(file.path for file in files)):
            moved_inputs.setdefault(naming.normalize_name(path.name), []).append(path)
    labelled_images, warnings = [], []
    for directory in directories:
        result = results.load(directory)
        review = read_review(directory, result)
        if review.warning:
            warnings.append(f"{directory}: {review.warning}")
        input_path = _locate_input(directory, result, images, moved_inputs)
        image = build_labelled_image(apply_decisions(result, review), input_path.absolute())
        if image.size and not has_size(image.path, image.size):
            raise InputError(f"{image.path} differs in size from the input of {directory}")
        labelled_images.append(image)
    return Labels(labelled_images, format="result", warnings=warnings)


def _build_shape(finding: Finding, labels: np.ndarray, size: Size) -> Shape:
    mask = extract_finding_mask(labels, finding)
    if not mask.any() or (mask.all() and len(finding.outline) <= _MAX_BOX_OUTLINE_POINTS):
        return replace(shapes.make_box(finding.label, finding.box), score=finding.score)
    shape = Shape.from_mask(finding.label, mask, finding.score, finding.box[:2])
    return _simplify_shape(shape, size)


def _simplify_shape(shape: Shape, size: Size) -> Shape:
    import cv2

    rings = [ring.astype(np.float32) for ring in shapes.to_polygons(shape)]
    exact_mask = shape.crop(size)[1]
    for tolerance in _SIMPLIFICATION_TOLERANCES_PX:
        polygons = [cv2.approxPolyDP(ring, tolerance, closed=True)[:, 0] for ring in rings]
        simplified = replace(shapes.make_polygon(shape.label, *polygons), score=shape.score)
        mask = replace(simplified, box=shape.box).crop(size)[1]
        intersection, union = (mask & exact_mask).sum(), (mask | exact_mask).sum()
        if simplified.polygons and intersection >= _MIN_SIMPLIFIED_IOU * union:
            return simplified
    return shape


def _locate_input(
    directory: Path, result: Result, images: Path | None, moved_inputs: dict[str, list[Path]]
) -> Path:
    stated_path = result.input_path or Path(result.source)  # an open recording has only a name
    name = (naming.split_path(str(stated_path)) or (result.source,))[-1]
    candidates = moved_inputs.get(naming.normalize_name(name)) or list_candidate_paths(
        directory, stated_path
    )
    renamed = [images] if images and result.input_fingerprint else []
    if path := select_input(result, candidates + renamed):
        return path
    if not candidates:
        problem = "was not found"
    elif result.input_fingerprint:
        problem = f"has other content than {candidates[0]}"
    else:
        problem = "is there more than once"
    raise InputError(f"{directory}: its input {name} {problem}; give its location with --images")
