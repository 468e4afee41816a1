"""Fit depth and size corrections on a reference standard with known holes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self, TypedDict

import numpy as np
from pydantic import Field, model_validator

from undersight.core.errors import InputError
from undersight.core.procedure import (
    MeasurementCorrection,
    NonNegativeFloat,
    PositiveFloat,
    Text,
    TomlTable,
)
from undersight.core.result import Curves, Figure, Finding, Result, Row
from undersight.defects.calibration.known_defects import match_known_defects
from undersight.review.measurement import SizingParameters, measure_region, trace_finding

MIN_HOLE_COUNT = 3
_MAX_HOLE_COUNT = 1000
_HOLES_PER_COEFFICIENT = 3
_MIN_MODEL_GAIN = 1.3  # by this factor a further coefficient must lower the held-out error
_MAX_EXPONENT = 1.0
_HUBER_LOG_ERROR = 0.02
_ROBUST_ITERATION_COUNT = 15
_Z_90 = 1.645  # the half-width of a 90% interval, in standard deviations
# The columns of (1, ln depth, ln aspect ratio) in each candidate model of the depth correction.
_DEPTH_MODELS = ([0], [0, 1], [0, 2], [0, 1, 2])


class StandardHole(TomlTable):
    """A hole's centre from the image's top left corner, in mm or in px, and its true geometry."""

    diameter_mm: PositiveFloat
    depth_mm: PositiveFloat
    x_mm: NonNegativeFloat | None = None
    y_mm: NonNegativeFloat | None = None
    x_px: NonNegativeFloat | None = None
    y_px: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _check_position(self) -> Self:
        keys = self.model_dump(exclude_none=True).keys() - {"diameter_mm", "depth_mm"}
        if keys not in ({"x_mm", "y_mm"}, {"x_px", "y_px"}):
            raise ValueError("each hole needs either x_mm and y_mm, or x_px and y_px")
        return self

    def compute_centre(self, pixel_size: float) -> tuple[float, float]:
        """(x, y) in mm. An integer pixel coordinate is the centre of that pixel."""
        if self.x_px is not None and self.y_px is not None:
            return (self.x_px + 0.5) * pixel_size, (self.y_px + 0.5) * pixel_size
        return self.x_mm or 0.0, self.y_mm or 0.0


class ReferenceStandard(TomlTable):
    """The TOML description of a reference standard. ``depth_mm`` is from the inspected face."""

    name: Text | None = None
    holes: Annotated[list[StandardHole], Field(min_length=1, max_length=_MAX_HOLE_COUNT)]


class StandardDetails(TypedDict):
    """The details of the result. The errors are of holes held out from the fit, one at a time."""

    diffusivity: float
    hole_count: int
    detected_hole_count: int
    false_call_count: int
    smallest_detected_diameter_mm: float
    smallest_detected_aspect_ratio: float
    deepest_detected_depth_mm: float
    rms_depth_error_percent: float
    rms_diameter_error_mm: float
    simulated: bool


@dataclass(frozen=True)
class _HoleMeasurement:
    hole: StandardHole
    finding_id: int
    characteristic_time_s: float
    diameter_mm: float
    length_mm: float


def fit_standard(
    inspection: Result, standard: ReferenceStandard, diffusivity: float | None
) -> tuple[Result, MeasurementCorrection]:
    """Compare an uncorrected inspection of a standard with its description.

    Without ``diffusivity``, the value that fits the holes' depths best is used.

    Raises
    ------
    InputError : the scale is unknown, a hole is outside the frame, or too few were measured.
    """
    if not (pixel_size := inspection.pixel_size):
        raise InputError(f"{inspection.source} has no scale; pass --pixel-size")
    truth = _draw_holes(standard.holes, inspection.labels.shape, pixel_size)
    hits, false_calls = match_known_defects(inspection, truth)
    hit_ids = [finding.id for finding in hits.values()]
    measurements = {
        hole_id: _measure_hole(standard.holes[hole_id - 1], finding, inspection)
        for hole_id, finding in sorted(hits.items())
        if finding.details.get("characteristic_time_s") and hit_ids.count(finding.id) == 1
    }
    if len(measurements) < MIN_HOLE_COUNT:
        raise InputError(
            f"{inspection.source}: {len(hits)} of {len(standard.holes)} holes were detected and "
            f"{len(measurements)} have a depth, but the fit needs {MIN_HOLE_COUNT}; check the "
            "holes' positions, the pixel size and the frame rate"
        )
    true_depths, true_diameters, times, diameters, lengths = np.transpose(
        [
            (
                m.hole.depth_mm,
                m.hole.diameter_mm,
                m.characteristic_time_s,
                m.diameter_mm,
                m.length_mm,
            )
            for m in measurements.values()
        ]
    )
    diffusivity = diffusivity or _round_digits(np.median(true_depths**2 / times))
    depths = np.sqrt(diffusivity * times)
    coefficients, depth_errors = _fit_depth_model(depths, diameters / depths, true_depths)
    # One offset serves the length and the equivalent diameter, which are equal for a round hole.
    offsets = true_diameters - (diameters + lengths) / 2
    size_errors = (offsets.mean() - offsets) * len(offsets) / (len(offsets) - 1)
    depth_rms, size_rms = (math.sqrt(np.mean(errors**2)) for errors in (depth_errors, size_errors))
    correction = MeasurementCorrection(
        depth_scale=_round_digits(math.exp(coefficients[0])),
        depth_exponent=_round_digits(coefficients[1]),
        aspect_exponent=_round_digits(coefficients[2]),
        depth_range_mm=_compute_range(depths),
        aspect_range=_compute_range(diameters / depths),
        depth_uncertainty_fraction=_round_digits(_Z_90 * depth_rms),
        size_offset_mm=_round_digits(offsets.mean()),
        size_uncertainty_mm=_round_digits(_Z_90 * size_rms),
    )
    detected = [standard.holes[hole_id - 1] for hole_id in hits]
    details = StandardDetails(
        diffusivity=diffusivity,
        hole_count=len(standard.holes),
        detected_hole_count=len(hits),
        false_call_count=len(false_calls),
        smallest_detected_diameter_mm=min(hole.diameter_mm for hole in detected),
        smallest_detected_aspect_ratio=min(hole.diameter_mm / hole.depth_mm for hole in detected),
        deepest_detected_depth_mm=max(hole.depth_mm for hole in detected),
        rms_depth_error_percent=round(100 * depth_rms, 2),
        rms_diameter_error_mm=round(size_rms, 3),
        simulated=bool(inspection.details.get("simulated")),
    )
    residuals = {
        "measured_depth_mm": depths,
        "depth_residual_percent": 100 * np.expm1(depth_errors),
        "measured_diameter_mm": diameters,
        "diameter_residual_mm": size_errors,
    }
    result = replace(
        inspection,
        verdict="calibrated",
        job="calibration",
        status=None,
        severity=None,
        headline=f"{len(hits)} of {len(standard.holes)} holes detected, the smallest of "
        f"{details['smallest_detected_diameter_mm']:g} mm; depth error {depth_rms:.1%} RMS",
        details=dict(details),
        tables={"Holes": _build_hole_rows(standard.holes, hits, list(measurements), residuals)},
        figures=_build_figures(true_depths, true_diameters, residuals),
    )
    return result, correction


def _round_digits(value: float) -> float:
    return float(f"{value:.4g}")


def _compute_range(values: np.ndarray) -> tuple[float, float]:
    return _round_digits(values.min()), _round_digits(values.max())


def _draw_holes(
    holes: Sequence[StandardHole], shape: Sequence[int], pixel_size: float
) -> np.ndarray:
    y, x = ((np.arange(side) + 0.5) * pixel_size for side in shape)
    truth = np.zeros(shape, np.uint16)
    for hole_id, hole in enumerate(holes, 1):
        centre_x, centre_y = hole.compute_centre(pixel_size)
        if centre_x > x[-1] or centre_y > y[-1]:
            raise InputError(
                f"standard: hole {hole_id} at ({centre_x:g}, {centre_y:g}) mm is outside the "
                f"frame of {shape[1] * pixel_size:g} × {shape[0] * pixel_size:g} mm"
            )
        radius = max(hole.diameter_mm / 2, pixel_size)
        truth[np.hypot(x - centre_x, y[:, None] - centre_y) <= radius] = hole_id
    return truth


def _measure_hole(hole: StandardHole, finding: Finding, result: Result) -> _HoleMeasurement:
    region = trace_finding(result.labels, finding)
    size = measure_region(region, finding.area_px, result.pixel_size, SizingParameters())
    assert size.area_mm2 and size.length_mm
    diameter = 2 * math.sqrt(size.area_mm2.value / math.pi)
    time = finding.details["characteristic_time_s"]
    return _HoleMeasurement(hole, finding.id, time, diameter, size.length_mm.value)


def _fit_depth_model(
    depths: np.ndarray, aspect_ratios: np.ndarray, true_depths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of the model that predicts held-out holes best, and its log errors."""
    features = np.c_[np.ones_like(depths), np.log(depths), np.log(aspect_ratios)]
    target = np.log(true_depths / depths)
    best_coefficients, best_errors = np.zeros(3), np.full(len(depths), np.inf)
    for columns in _DEPTH_MODELS:
        if len(depths) < _HOLES_PER_COEFFICIENT * len(columns):
            continue
        design = features[:, columns]
        # One fit per held-out hole, and a last one on all holes.
        fits = _fit_robustly(design, target, 1 - np.eye(len(depths) + 1, len(depths)))
        errors = np.sum(design * fits[:-1], axis=1) - target
        is_better = _MIN_MODEL_GAIN * np.median(np.abs(errors)) < np.median(np.abs(best_errors))
        if is_better and (np.abs(fits[-1, 1:]) < _MAX_EXPONENT).all():
            best_coefficients, best_errors = np.zeros(3), errors
            best_coefficients[columns] = fits[-1]
    return best_coefficients, best_errors


def _fit_robustly(design: np.ndarray, target: np.ndarray, selections: np.ndarray) -> np.ndarray:
    """Huber regression for each row of ``selections``; a few misread holes do not bias it."""
    weights = selections
    for _ in range(_ROBUST_ITERATION_COUNT):
        weighted = design.T * weights[:, None]
        fits = (np.linalg.pinv(weighted @ design) @ (weighted @ target)[..., None])[..., 0]
        weights = selections / np.maximum(np.abs(fits @ design.T - target), _HUBER_LOG_ERROR)
    return fits


def _build_hole_rows(
    holes: Sequence[StandardHole],
    hits: dict[int, Finding],
    measured_ids: list[int],
    columns: dict[str, np.ndarray],
) -> list[Row]:
    return [
        {
            "hole": hole_id,
            "diameter_mm": hole.diameter_mm,
            "depth_mm": hole.depth_mm,
            "finding": hits[hole_id].id if hole_id in hits else "missed",
        }
        | {
            key: float(values[measured_ids.index(hole_id)]) if hole_id in measured_ids else None
            for key, values in columns.items()
        }
        for hole_id, hole in enumerate(holes, 1)
    ]


def _build_figures(
    depths: np.ndarray, diameters: np.ndarray, columns: dict[str, np.ndarray]
) -> list[Figure]:
    charts = {
        "Depth": (depths, columns["depth_residual_percent"], "Residual (%)"),
        "Diameter": (diameters, columns["diameter_residual_mm"], "Residual (mm)"),
    }
    return [
        Figure(
            "Residuals after correction, each hole held out",
            title,
            Curves(x.tolist(), {"hole": y.tolist()}, f"True {title.lower()} (mm)", label, True),
        )
        for title, (x, y, label) in charts.items()
    ]
