"""The crack job: from one view of a surface to its verdict and its measured cracks."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from undersight.core.maps import Maps
from undersight.core.procedure import Procedure, ProcedureSource, load_procedure
from undersight.core.recording import check_positive
from undersight.core.result import Figure, Result, Row
from undersight.core.text import format_count
from undersight.core.version import VERSION
from undersight.cracks.assessment import assess_result
from undersight.cracks.calibration import ViewCalibration, calibrate_view
from undersight.cracks.classifier.inference import MIN_CRACKED_PROBABILITY, classify_photo
from undersight.cracks.image_quality import estimate_min_width, find_quality_issues
from undersight.cracks.models import CrackModels, load_models
from undersight.cracks.options import CrackOptions
from undersight.cracks.paper.pipeline import EdgePipelineStages, segment
from undersight.cracks.results import (
    SurfaceDetails,
    build_findings,
    convert_thermal_area,
    measure_detection,
)
from undersight.cracks.segmentation.detection import (
    SurfaceDetections,
    detect_in_mask,
    detect_with_network,
)
from undersight.cracks.surface import SurfaceSource, SurfaceView, open_surface
from undersight.cracks.thermal_areas import ThermalArea, find_thermal_areas
from undersight.geometry.polygons import list_rings, trace_polygon
from undersight.io.images import downscale_image
from undersight.review.acceptance import record_procedure

FilePath = str | PathLike[str]

_MAX_BACKDROP_SIDE_PX = 1600
_PAPER_WARNING = "The edge pipeline marks every edge, so joints, stains and grain count as cracks."
_THERMAL_AREA_WARNING = (
    "One thermal still cannot prove delamination or moisture: confirm by sounding, a moisture "
    "meter or a recording. The labels assume sunlight; at night, delamination is cool."
)


def find(
    source: SurfaceSource,
    *,
    pixel_size: float | None = None,
    marker_size: float | None = None,
    scale_points: Sequence[float] | str | None = None,
    scale_length: float | None = None,
    distance: float | None = None,
    procedure: ProcedureSource | None = None,
    part_id: str | None = None,
    operator: str | None = None,
    method: str = "network",
    edges: str | None = None,
    model: FilePath | None = None,
    analysis: bool = False,
    reference: FilePath | None = None,
    brisque_model: FilePath | None = None,
) -> Result:
    """Decide whether a surface is cracked, and outline and measure each crack.

    Parameters
    ----------
    source : a photo, a radiometric JPEG or another thermal still; uint8 grey or RGB pixels; or a
        `Recording` of one frame.
    pixel_size : mm on the surface per pixel. It and the next three are alternatives.
    marker_size : the side in mm of the black square of an ArUco DICT_4X4_50 marker in the photo.
    scale_points, scale_length : (x0, y0, x1, y1) in pixels, and their distance in mm.
    distance : from the lens to the surface in m, for the scale from the EXIF focal length.
    procedure : a procedure or its TOML file, with width classes and acceptance criteria.
    part_id, operator : recorded in the result.
    method : "network", the shipped one, or "paper", the edge pipeline with its stages.
    edges : the pipeline's operator: sobel (the default), canny, prewitt, roberts or laplacian.
    model : a classifier from ``cracks train``, which then gives the verdict; or a segmentation
        network from the recipe, in place of the shipped one.
    analysis : add the histogram, tonal zones and quality measures. The method "paper",
        ``reference`` (an image to compare with) and ``brisque_model`` imply it.

    Returns
    -------
    A `Result` whose verdict is "cracked", "sound" or "inconclusive". Its findings have the details
    of `undersight.cracks.results.CrackDetails`.

    Raises
    ------
    InputError : ``source`` cannot be read, or an option is invalid.

    Examples
    --------
    >>> from undersight.cracks.demo import demo_wall
    >>> result = find(demo_wall().photo, pixel_size=0.25)
    >>> result.verdict, round(result.findings[0].details["length_mm"], -1)
    ('cracked', 150.0)
    """
    check_positive("pixel_size", pixel_size)
    options = CrackOptions.parse(
        {
            "pixel_size": pixel_size,
            "marker_size": marker_size,
            "scale_points": scale_points,
            "scale_length": scale_length,
            "distance": distance,
            "procedure": None if isinstance(procedure, Procedure) else procedure,
            "part_id": part_id,
            "operator": operator,
            "method": method,
            "edges": edges,
            "model": model,
            "analysis": analysis or None,
            "reference": reference,
            "brisque_model": brisque_model,
        }
    )
    procedure, models = load_procedure(procedure), load_models(options)
    surface = open_surface(source)
    path = Path(source).expanduser() if isinstance(source, str | PathLike) else None
    calibration = calibrate_view(surface, path, options, procedure)
    result = _build_result(surface, calibration, models, options)
    input_paths = [path or getattr(source, "path", None), *options.list_files()]
    result.settings = options.model_dump(mode="json", exclude={"part_id", "operator"}) | {
        "version": VERSION,
        "inputs": [str(input_path) for input_path in input_paths if input_path],
        "method": options.method.lower(),
        "edges": None if models.segmenter else (options.edges or "sobel").lower(),
        "pixel_size": calibration.scale and calibration.scale.pixel_size,
        "model_sha256": models.segmenter and models.segmenter.sha256,
        "classifier_sha256": models.classifier and models.classifier.sha256,
        "analysis": _needs_analysis(options),
    }
    return assess_result(record_procedure(result, procedure, options.part_id, options.operator))


def _build_result(
    surface: SurfaceView, calibration: ViewCalibration, models: CrackModels, options: CrackOptions
) -> Result:
    """Build the result, up to the verdict and what else `assess_result` derives."""
    warnings, stages = surface.warnings + calibration.warnings, None
    if models.segmenter:
        detections = detect_with_network(surface, models.segmenter, calibration.excluded)
    else:
        stages = segment(surface.get_image(), options.edges or "sobel")
        detections = detect_in_mask(surface, stages.mask, calibration.excluded)
        warnings.append(_PAPER_WARNING)
    details, min_width_px = _assess_view(surface, calibration, detections)
    if models.classifier:
        probability = classify_photo(surface.get_image(), models.classifier)
        details["probability_cracked"] = round(probability, 4)
        is_cracked = probability >= MIN_CRACKED_PROBABILITY
        if is_cracked != bool(detections.cracks):
            warnings.append(_format_disagreement(len(detections.cracks)))
        detections = SurfaceDetections(detections.cracks if is_cracked else [])

    measure = partial(
        measure_detection, shape=surface.shape, scale=calibration.scale, min_width_px=min_width_px
    )
    drafts = [measure(crack) for crack in detections.cracks]
    if drafts:
        details["quality_issues"] += _describe_straight_lines(detections, surface.shape)
        warnings += [
            f"Further cracks may be missed: {issue}." for issue in details["quality_issues"]
        ]
    else:
        drafts = [measure(line, ambiguity="straight") for line in detections.straight_lines]
        drafts += [measure(line, ambiguity="weak") for line in detections.weak_lines]
        if surface.photo is None:
            warnings.append("Many cracks leave no trace in the temperatures; add a photo.")
    areas = find_thermal_areas(surface) if detections.is_surface else []
    if calibration.excluded is not None:
        areas = [area for area in areas if not calibration.excluded[area.mask].all()]
    if unexplained_areas := [area for area in areas if not area.surface_mark]:
        drafts += map(convert_thermal_area, unexplained_areas)
        warnings.append(_THERMAL_AREA_WARNING)
        if surface.photo is None:
            warnings.append("Without a photo, stains and shadows could not be ruled out.")
    findings, labels = build_findings(drafts, surface.shape, calibration.scale)
    tables = _build_surface_mark_table(areas, surface.unit)
    figures: list[Figure] = []
    if _needs_analysis(options):
        analysis_tables, figures, analysis_warnings = _analyse_surface(surface, options, stages)
        tables, warnings = tables | analysis_tables, warnings + analysis_warnings
    return Result(
        surface.name,
        "inconclusive",
        labels,
        findings,
        maps=_build_temperature_map(surface),
        details=dict(details),
        tables=tables,
        warnings=warnings,
        job="cracks",
        photo=downscale_image(surface.get_image(), _MAX_BACKDROP_SIDE_PX),
        figures=figures,
    )


def _assess_view(
    surface: SurfaceView, calibration: ViewCalibration, detections: SurfaceDetections
) -> tuple[SurfaceDetails, float]:
    """Return the view's details, and the smallest measurable width in the photo's own pixels."""
    scale, min_width_px = calibration.scale, 0.0
    details = SurfaceDetails(
        quality_issues=[],
        min_measurable_width_px=None,
        min_measurable_width_mm=None,
        scale_source=scale.source if scale else None,
    )
    if surface.photo is not None:
        grey = cv2.cvtColor(surface.photo, cv2.COLOR_RGB2GRAY)
        details["quality_issues"], min_width_px = (
            find_quality_issues(grey),
            estimate_min_width(grey),
        )
        if not detections.is_surface and not details["quality_issues"]:
            details["quality_issues"] = ["the photo does not show the surface of a structure"]
        grid_width_px = min_width_px * surface.shape[0] / len(grey)
        details["min_measurable_width_px"] = round(grid_width_px, 2)
        if scale:
            pixel_size = scale.compute_max_pixel_size(surface.shape)
            details["min_measurable_width_mm"] = round(grid_width_px * pixel_size, 4)
    elif surface.temperatures is not None and not np.nanstd(surface.temperatures):
        details["quality_issues"] = ["all temperatures are equal"]
    if scale and scale.marker_corners is not None:
        details["homography_mm"] = scale.homography.tolist()
    if calibration.roi is not None:
        details["examined_outline"] = list_rings(trace_polygon(calibration.roi > 0))
    return details, min_width_px


def _describe_straight_lines(detections: SurfaceDetections, shape: tuple[int, int]) -> list[str]:
    issues = []
    for line in detections.straight_lines:
        x, y = np.median(line.region.points, axis=0) * shape[0] / len(line.grey)
        issues.append(f"the straight line through x={x:.0f}, y={y:.0f} may be a joint or a crack")
    return issues


def _format_disagreement(crack_count: int) -> str:
    if crack_count:
        cracks = format_count(crack_count, "crack")
        return (
            f"The classifier predicts sound, so the result omits {cracks}. "
            "Run without the model to see the outlines."
        )
    return "The classifier predicts cracked, but no crack could be outlined."


def _build_surface_mark_table(areas: list[ThermalArea], unit: str) -> dict[str, list[Row]]:
    rows: list[Row] = []
    for area in areas:
        if area.surface_mark:
            y, x = np.argwhere(area.mask).mean(axis=0).round().astype(int).tolist()
            contrast = {f"contrast ({unit})": round(area.contrast, 2)}
            rows.append({"x": x, "y": y, **contrast, "the photo shows": area.surface_mark})
    return {"Warm and cool areas that the photo explains": rows} if rows else {}


def _build_temperature_map(surface: SurfaceView) -> Maps | None:
    if surface.temperatures is None:
        return None
    image = cv2.resize(surface.temperatures, surface.shape[::-1], interpolation=cv2.INTER_LINEAR)
    return Maps(image[None], ["temperature"], [surface.unit])


def _needs_analysis(options: CrackOptions) -> bool:
    is_paper = options.method.lower() == "paper"
    return bool(options.analysis or is_paper or options.reference or options.brisque_model)


def _analyse_surface(
    surface: SurfaceView, options: CrackOptions, stages: EdgePipelineStages | None
) -> tuple[dict[str, list[Row]], list[Figure], list[str]]:
    """Return the tables, figures and warnings of the image analysis."""
    from undersight.cracks.paper.analysis import analyse
    from undersight.cracks.paper.comparison import TITLE, compare

    analysis = analyse(surface.get_image(), options.reference, options.brisque_model, stages=stages)
    tables, figures = dict(analysis.tables), stages.build_figures() if stages else []
    figures += analysis.figures
    if surface.photo is not None and surface.temperatures is not None:
        views = {"Embedded photo": surface.photo, "Temperatures": surface.render_thermogram()}
        tables[TITLE], comparison = compare(views, options.edges or "sobel", options.brisque_model)
        figures += comparison
    return tables, figures, analysis.warnings
