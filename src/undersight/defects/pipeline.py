"""The main job: recordings in, defects out, with no labels and no tuning."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from undersight.core.errors import InputError
from undersight.core.procedure import Procedure, ProcedureSource, load_procedure
from undersight.core.recording import Recording, check_positive
from undersight.core.result import Result
from undersight.core.roi import Region, resolve_roi
from undersight.core.version import VERSION
from undersight.defects.analysis import (
    PartSpecification,
    RecordingAnalysis,
    analyse_recording,
    check_recording_size,
)
from undersight.defects.assembly import build_result
from undersight.defects.depth import Diffusivity
from undersight.defects.detectors.custom import (
    find_custom_candidates,
    is_still,
    load_custom_detector,
)
from undersight.defects.detectors.network import load_detector
from undersight.defects.evaluation import correct_depths, trace_examined_area, update_result
from undersight.defects.plate.wall_refinement import refine_wall
from undersight.defects.reference.comparison import (
    apply_reference,
    prepare_reference,
    record_reference,
)
from undersight.defects.sources import RecordingSource, to_recording
from undersight.io import read_mask
from undersight.review.acceptance import record_procedure

_log = logging.getLogger("undersight")


def inspect(
    recording: RecordingSource | Sequence[RecordingSource],
    *,
    fps: float | None = None,
    pixel_size: float | None = None,
    material: str | None = None,
    diffusivity: float | None = None,
    thickness: float | None = None,
    roi: Region | None = None,
    model: str | PathLike[str] | None = None,
    reference: RecordingSource | None = None,
    procedure: ProcedureSource | None = None,
    part_id: str | None = None,
    operator: str | None = None,
) -> Result:
    """Find, outline and size hidden defects, and measure their depth.

    Parameters
    ----------
    recording : a `Recording`, a (frames, rows, columns) array or a path. A list of them, all of
        one object from one viewpoint, is fused into one result.
    fps, pixel_size : the frame rate in Hz and the mm per pixel, instead of the recording's own.
    material, diffusivity : a name from `simulate.MATERIALS`, or mm²/s through the thickness.
        Without either, depths are None and only characteristic times are given.
    thickness : the nominal wall thickness in mm; of the thinnest area, where it varies. An
        interface well short of it is a defect, and a thicker area is structure.
    roi : where to look: a box (x0, y0, x1, y1) or a mask.
    model : a file instead of the shipped detector. One that `train` wrote finds and outlines the
        defects, and those that the shipped one sees too get their depth. It also takes a still.
    reference : a recording of a sound part with the same excitation. Only what differs from it is
        reported.
    procedure : a `Procedure` or its TOML file, with settings and acceptance criteria. Any other
        argument overrides it.
    part_id, operator : text for the reports.

    Returns
    -------
    A result whose verdict is "defects", "none found" or "inconclusive". With acceptance criteria,
    it and its defects have a disposition.

    Raises
    ------
    InputError : for an invalid option, or a recording that is too small or too large.

    Examples
    --------
    >>> from undersight.simulate import Specimen, simulate
    >>> plate = Specimen(
    ...     layers=[{"material": "cfrp", "thickness": 3}],
    ...     defects=[{"kind": "void", "depth": 1, "circle": (16, 16, 5)}],
    ...     camera={"rows": 64, "columns": 64},
    ... )
    >>> result = inspect(simulate(plate).recording, material="cfrp")
    >>> result.verdict, len(result.findings), round(result.findings[0].depth_mm)
    ('defects', 1, 1)
    """
    procedure = _override_procedure(load_procedure(procedure), material, diffusivity)
    part = _specify_part(procedure, material, diffusivity, thickness)
    fps = procedure.fps if fps is None else fps
    pixel_size = procedure.pixel_size_mm if pixel_size is None else pixel_size
    if roi is None:
        roi = read_mask(procedure.roi) if isinstance(procedure.roi, Path) else procedure.roi
    reference = procedure.reference if reference is None else reference
    custom_detector = load_custom_detector(model)
    detector = load_detector(None if custom_detector else model)
    sources = _list_sources(recording)
    recordings = [to_recording(source, fps, pixel_size) for source in sources]
    if custom_detector and model and is_still(recordings):
        from undersight.learn.detection.inference import detect

        if procedure.acceptance.has_limits or reference is not None:
            raise InputError("acceptance criteria and a reference need a recording, not a still")
        result = detect(sources[0], model, pixel_size=pixel_size, roi=roi)
        return record_procedure(result, procedure, part_id, operator)

    shape = _get_common_shape(recordings)
    rows, columns, roi_mask = resolve_roi(roi, shape)
    box = (columns.start, rows.start, columns.stop, rows.stop)
    crops = [recording.crop(box) for recording in recordings]
    for crop in crops:
        check_recording_size(crop)
    sound = (
        None if reference is None else prepare_reference(to_recording(reference, fps, pixel_size))
    )
    # A standard's correction was fitted to the detector's own depths.
    refine_defects = part.thickness_mm is not None and procedure.correction is None
    analyses: list[RecordingAnalysis] = []
    reference_failures = []
    for whole, crop in zip(recordings, crops, strict=True):
        analysis = analyse_recording(crop, roi_mask, detector, part, *analyses[:1])
        analysis = refine_wall(analysis, part, refine_defects)
        if custom_detector:
            analysis.candidates = find_custom_candidates(
                custom_detector, whole, (rows, columns), analysis.offset, analysis.candidates
            )
        if sound:
            analysis, failure = apply_reference(analysis, sound, box[:2])
            reference_failures += [failure] if failure else []
        analyses.append(analysis)
    result = build_result(
        analyses, part, shape, None if roi is None else box, bool(custom_detector)
    )
    if sound:
        result = record_reference(result, sound, reference_failures)
    is_examined = np.any([analysis.is_examined for analysis in analyses], axis=0)
    result.details["examined_outline"] = trace_examined_area(is_examined, box[:2])
    result.settings = {
        "version": VERSION,
        "inputs": [recording.path for recording in recordings if recording.path],
        "fps": [r.fps for r in recordings] if len(recordings) > 1 else recordings[0].fps,
        "pixel_size": recordings[0].pixel_size,
        "material": procedure.material if material is None else material,
        "diffusivity": part.diffusivity and part.diffusivity.value,
        "thickness": part.thickness_mm,
        "reference": sound and sound.path,
        "roi": None if roi is None else list(box),
        "roi_is_mask": roi_mask is not None,
        "model": "shipped" if model is None else str(model),
        "model_sha256": (custom_detector or detector.model).sha256,
    }
    if procedure.correction:
        result = correct_depths(result, procedure.correction)
    return update_result(record_procedure(result, procedure, part_id, operator))


def _override_procedure(
    procedure: Procedure, material: str | None, diffusivity: float | None
) -> Procedure:
    """Remove the keys that an explicit material or diffusivity makes invalid."""
    if material is None and diffusivity in (None, procedure.diffusivity):
        return procedure
    if procedure.correction:
        _log.warning(
            "the procedure's corrections belong to its own diffusivity and are not applied"
        )
    return procedure.model_copy(update={"material": None, "diffusivity": None, "correction": None})


def _specify_part(
    procedure: Procedure, material: str | None, diffusivity: float | None, thickness: float | None
) -> PartSpecification:
    check_positive("thickness", thickness)
    known = Diffusivity.from_options(material, diffusivity) or Diffusivity.from_options(
        None, procedure.diffusivity
    )
    if known is None:
        known = Diffusivity.from_options(procedure.material, None)
    elif procedure.material:
        with suppress(InputError):  # beside a diffusivity, the material may be any name
            tabulated = Diffusivity.from_options(procedure.material, None) or known
            known = replace(known, anisotropy=tabulated.anisotropy)
    return PartSpecification(
        known, thickness or procedure.thickness_mm, procedure.acceptance.max_depth_mm
    )


def _list_sources(argument: Any) -> Sequence[RecordingSource]:
    """Return several recordings as they are; and one, even as a list of frames, in a list."""
    if not isinstance(argument, list | tuple):
        return [argument]
    if not argument:
        raise InputError("recording: the list is empty")
    is_recording = isinstance(argument[0], Recording | str | PathLike) or np.ndim(argument[0]) == 3
    return argument if is_recording else [argument]  # type: ignore[list-item]


def _get_common_shape(recordings: Sequence[Recording]) -> tuple[int, ...]:
    shape = recordings[0].frames.shape[1:]
    if any(recording.frames.shape[1:] != shape for recording in recordings):
        sizes = (f"{r.source} is {r.frames.shape[2]}×{r.frames.shape[1]}" for r in recordings)
        raise InputError(f"recordings to fuse must have frames of one size, but {', '.join(sizes)}")
    return shape
