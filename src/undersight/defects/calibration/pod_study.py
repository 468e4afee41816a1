"""`pod`: the probability of detection of `inspect`, from recordings with known defects."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TypedDict

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.core.procedure import ProcedureSource, load_procedure
from undersight.core.progress import track_step
from undersight.core.recording import check_positive
from undersight.core.result import Curves, Figure, Result, Row
from undersight.core.version import VERSION
from undersight.defects.calibration.known_defects import match_known_defects
from undersight.defects.pipeline import inspect
from undersight.io import read
from undersight.io.labels import LabelledImage, read_labels
from undersight.metrics.pod import DetectionCurve, SignalResponseCurve, fit_pod, fit_signal_response
from undersight.metrics.snr import snr
from undersight.review.measurement import get_main_map

DEFAULT_SNR_THRESHOLD = 3.0
_SNR_NOISE_FLOOR = 1.0
_MIN_RECOMMENDED_DEFECT_COUNT = 60  # for a hit/miss study, in MIL-HDBK-1823A
_RING_GAP_PX, _RING_WIDTH_PX = 3, 10  # the sound area that a defect is compared with
_CURVE_POINT_COUNT = 80
_MAX_EXTRAPOLATION_FACTOR = 3.0  # below the smallest defect, for a signal-response a90


class PodDetails(TypedDict):
    """The details of the result. Sizes are equivalent diameters in ``size_unit``.

    ``a50``, ``a90`` and ``a90_95`` are those of the hit/miss model; None where it is undetermined.
    """

    size_unit: str
    recording_count: int
    known_defect_count: int
    hit_count: int
    false_call_count: int
    largest_missed_size: float | None
    a50: float | None
    a90: float | None
    a90_95: float | None
    signal_response_a90_95: float | None


@dataclass(frozen=True)
class _Trial:
    source: str
    label: str
    diameter_px: float
    pixel_size: float | None
    is_hit: bool
    snr: float | None


def pod(
    dataset: str | PathLike[str],
    *,
    procedure: ProcedureSource | None = None,
    material: str | None = None,
    diffusivity: float | None = None,
    thickness: float | None = None,
    model: str | PathLike[str] | None = None,
    threshold: float = DEFAULT_SNR_THRESHOLD,
    **reading: object,
) -> Result:
    """Inspect labelled recordings, and fit hit/miss and signal-response curves (MIL-HDBK-1823A).

    Parameters
    ----------
    dataset : a directory of recordings with their known defects, in any format of `read_labels`.
    procedure, material, diffusivity, thickness, model : as for `inspect`.
    threshold : the SNR above which the signal-response model counts a defect as detected.
    reading : the options of `undersight.read`.

    Returns
    -------
    The study's report, with `PodDetails` and one table row per known defect.

    Raises
    ------
    InputError : the data set has no known defect, or a recording cannot be inspected. No
        recording is skipped, since that would bias the curves.
    """
    check_positive("threshold", threshold)
    loaded_procedure, labels = load_procedure(procedure), read_labels(dataset)
    if not any(not shape.crowd for image in labels.images for shape in image.shapes):
        raise InputError(f"{dataset} has no labelled defect")
    trials, false_call_count, warnings = [], 0, list(labels.warnings)
    with track_step("Inspecting", len(labels.images)) as advance:
        for image in labels.images:
            result = inspect(
                read(image.path, **reading),  # type: ignore[arg-type]
                fps=reading.get("fps"),  # type: ignore[arg-type]
                pixel_size=reading.get("pixel_size"),  # type: ignore[arg-type]
                procedure=loaded_procedure,
                material=material,
                diffusivity=diffusivity,
                thickness=thickness,
                model=model,
            )
            image_trials, image_false_calls = _list_trials(image, result)
            trials += image_trials
            false_call_count += image_false_calls
            if result.status == "inconclusive":
                warnings.append(f"{image.path} is inconclusive; its undetected defects are misses")
            advance(1)
    result = _build_result(trials, len(labels.images), false_call_count, threshold)
    result.source, result.warnings = str(dataset), warnings + result.warnings
    result.settings = {"version": VERSION, "dataset": str(dataset), "threshold": threshold} | {
        "procedure": loaded_procedure.name,
        "material": material,
        "diffusivity": diffusivity,
        "thickness": thickness,
        "model": model and str(model),
        "reading": reading or None,
    }
    return result


def _list_trials(image: LabelledImage, result: Result) -> tuple[list[_Trial], int]:
    """The trial of each known defect of one recording, and its number of false calls."""
    truth = np.zeros(result.labels.shape, np.uint16)
    for shape_id, shape in enumerate(image.shapes, 1):
        truth[shape.mask(truth.shape)] = shape_id
    hits, false_calls = match_known_defects(result, truth)
    is_sound = _compute_distance(truth > 0) > _RING_GAP_PX
    signal_map, trials = get_main_map(result)[2], []
    for shape_id, shape in enumerate(image.shapes, 1):
        mask = shape.mask(truth.shape)
        if shape.crowd or not mask.any():
            continue
        ring = is_sound & (_compute_distance(mask) <= _RING_GAP_PX + _RING_WIDTH_PX)
        diameter = 2 * math.sqrt(mask.sum() / math.pi)
        signal = snr(signal_map, mask, ring)
        trials.append(
            _Trial(
                str(image.path), shape.label, diameter, result.pixel_size, shape_id in hits, signal
            )
        )
    return trials, len(false_calls)


def _compute_distance(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)


def _build_result(
    trials: Sequence[_Trial], recording_count: int, false_call_count: int, threshold: float
) -> Result:
    unit = "mm" if all(trial.pixel_size for trial in trials) else "px"
    if unit == "px" and (scaled := next((trial for trial in trials if trial.pixel_size), None)):
        raise InputError(
            f"{scaled.source} has a scale but other recordings do not; pass --pixel-size"
        )
    sizes = np.array([trial.diameter_px * (trial.pixel_size or 1) for trial in trials])
    is_hit = np.array([trial.is_hit for trial in trials], bool)
    signals = np.array([trial.snr or 0.0 for trial in trials])
    hit_miss = fit_pod(sizes, is_hit)
    response = fit_signal_response(sizes, signals, threshold, min(_SNR_NOISE_FLOOR, threshold))
    if response and response.a90 < sizes.min() / _MAX_EXTRAPOLATION_FACTOR:
        response = None
    curves = {"hit/miss": hit_miss, "signal response": response}
    details = PodDetails(
        size_unit=unit,
        recording_count=recording_count,
        known_defect_count=len(trials),
        hit_count=int(is_hit.sum()),
        false_call_count=false_call_count,
        largest_missed_size=None if is_hit.all() else float(sizes[~is_hit].max()),
        a50=hit_miss.a50 if hit_miss else None,
        a90=hit_miss.a90 if hit_miss else None,
        a90_95=hit_miss.a90_95 if hit_miss else None,
        signal_response_a90_95=response.a90_95 if response else None,
    )
    summary = f"{is_hit.sum()} of {len(trials)} defects detected"
    bound = details["a90_95"]
    curve_rows: list[Row] = [
        {"model": name}
        | {f"{key}_{unit}": getattr(curve, key, None) for key in ("a50", "a90", "a90_95")}
        for name, curve in curves.items()
    ]
    trial_rows: list[Row] = [
        {"input": trial.source, "label": trial.label, f"size_{unit}": size}
        | {"hit": trial.is_hit, "snr": trial.snr}
        for trial, size in zip(trials, sizes.tolist(), strict=True)
    ]
    return Result(
        "",
        "evaluated",
        details=dict(details),
        tables={"Detectable sizes": curve_rows, "Known defects": trial_rows},
        warnings=_list_warnings(sizes, curves),
        job="pod",
        headline=f"90/95 size {bound:.3g} {unit}; {summary}"
        if bound
        else f"No 90/95 size; {summary}",
        figures=_build_figures(sizes, is_hit, signals, curves, unit),
    )


def _list_warnings(
    sizes: np.ndarray, curves: Mapping[str, DetectionCurve | SignalResponseCurve | None]
) -> list[str]:
    warnings = []
    if len(sizes) < _MIN_RECOMMENDED_DEFECT_COUNT:
        warnings.append(
            f"{len(sizes)} known defects; a hit/miss study should have at least "
            f"{_MIN_RECOMMENDED_DEFECT_COUNT}"
        )
    for name, curve in curves.items():
        if curve is None or curve.a90_95 is None:
            warnings.append(
                f"the {name} model gives no 90/95 size; it needs more defects in the range of "
                "sizes where some are detected and some are missed"
            )
        elif not sizes.min() <= curve.a90_95 <= sizes.max():
            warnings.append(f"the {name} 90/95 size is extrapolated beyond the tested sizes")
    return warnings


def _build_figures(
    sizes: np.ndarray,
    is_hit: np.ndarray,
    signals: np.ndarray,
    curves: Mapping[str, DetectionCurve | SignalResponseCurve | None],
    unit: str,
) -> list[Figure]:
    x_label, section = f"Equivalent diameter ({unit})", "Probability of detection"
    grid = np.linspace(0, sizes.max(), _CURVE_POINT_COUNT)
    lines = {
        name: [0.0, *curve.probability(grid[1:]).tolist()]
        for name, curve in curves.items()
        if curve
    }
    points = {
        name: np.where(selection, signals, np.nan).tolist()
        for name, selection in (("missed", ~is_hit), ("detected", is_hit))
    }
    return [
        Figure(section, "POD against size", Curves(grid.tolist(), lines, x_label, "POD")),
        Figure(section, "Signal response", Curves(sizes.tolist(), points, x_label, "SNR", True)),
    ]
