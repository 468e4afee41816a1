"""``predict``: the state of one recording, and the components that differ from normal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from undersight.condition import results
from undersight.condition.components import (
    ComponentAssessment,
    assess_components,
    is_scene_overheated,
)
from undersight.condition.model import ConditionModel, StatePrediction
from undersight.condition.preprocessing.low_rank import compress_recording
from undersight.condition.preprocessing.normalizer import RecordingNormalizer, compute_mean_rise
from undersight.condition.preprocessing.sources import Source, StrPath, open_source, select_paths
from undersight.condition.regions.projection import ReportedRegion, ViewProjection
from undersight.condition.severity import SeverityBands
from undersight.condition.storage import load_model
from undersight.core.errors import InputError
from undersight.core.maps import Maps
from undersight.core.parallel import limit_blas_threads
from undersight.core.result import Result, Row
from undersight.core.version import VERSION
from undersight.io.names import format_names, make_natural_sort_key


@dataclass(frozen=True)
class AmbientParameters:
    """The plausible range of the ambient temperature."""

    max_celsius: float = 50.0  # a hotter background is heated by the equipment, or by a fire
    unitless_ranges: tuple[tuple[float, float], ...] = ((-30, 60), (243, 333))  # °C, and kelvin


_PARAMS = AmbientParameters()


def predict(
    source: Source,
    model: StrPath | ConditionModel,
    fps: float | None = None,
    *,
    ambient: float | None = None,
    similar_bands: Sequence[float] | None = None,
    ambient_bands: Sequence[float] | None = None,
    **reading: Any,
) -> Result:
    """Classify the state of a recording.

    Parameters
    ----------
    source : a path or a `Recording`. NaN marks hidden pixels.
    model : from `fit`, as a path or loaded.
    fps : the frame rate of a file without timestamps.
    ambient : the air temperature. Default: that of the frames' background, up to 50 °C.
    similar_bands, ambient_bands : the rises over a similar component, and over ambient, at which
        the severities low, medium and high begin. Default: 1, 4, 15 K and 1, 10, 40 K.
    reading : the other options of `undersight.read`.

    Returns
    -------
    A result whose verdict is one of the model's states or "unknown"; with a healthy-only model,
    "normal" or "anomaly". The findings are the components that differ from normal or are
    overheated. ``tables["Components"]`` lists all components.

    Raises
    ------
    InputError : an option is invalid, or the recording is not comparable with the examples.
    """
    model_paths, model = select_paths([model]), load_model(model)
    if ambient is not None and not math.isfinite(ambient):
        raise InputError(f"ambient must be a finite temperature, but got {ambient}")
    normalizer, reading = model.normalizer, model.resolve_read_options(source, fps, reading)
    recording = open_source(source, normalizer.palette, reading)
    model.validate_input(recording.source, recording.frames.shape, recording.unit)
    unit = normalizer.unit if recording.unit == "unknown" else recording.unit
    with limit_blas_threads():
        compressed = normalizer.convert_times(compress_recording(recording))
        normalized = normalizer.normalize_recording(compressed)
        prediction = model.predict_state(normalized, compressed.name)
        background = normalized.background_temperature
        is_unit_assumed = unit == "unknown" and any(
            low < background < high for low, high in _PARAMS.unitless_ranges
        )
        bands = SeverityBands.from_options(
            similar_bands, ambient_bands, unit == "°C" or is_unit_assumed
        )
        default_ambient = min(background, _PARAMS.max_celsius) if unit == "°C" else background
        reference = default_ambient if ambient is None else ambient
        components = assess_components(model, compressed, normalized, prediction, bands, reference)

    projection = ViewProjection(normalizer.shape, normalized.pose, recording.pixel_size)
    labels, findings = projection.build_findings(_list_reported_regions(components, normalizer))
    tables = _build_tables(model, prediction, components)
    state = model.states[prediction.state]
    has_probability = not (prediction.is_anomalous or model.is_healthy_only)
    details: results.PredictionDetails = {
        "probability": float(prediction.probabilities.max()) if has_probability else None,
        "likeliest_state": state,
        "normal_state": None if model.normal_state is None else model.states[model.normal_state],
        "false_alarm_rate": model.settings.get("false_alarm_rate"),
        "worst_severity": None,
        "unit": "K" if unit == "°C" else unit,
        "ambient": reference,
        "background": background,
        "background_overheated": is_scene_overheated(bands, background - reference),
        "cycle_start": None if compressed.is_still else normalized.cycle.start,
        "view_match": normalized.similarity,
        "view_turn_deg": math.degrees(math.atan2(normalized.pose[1, 0], normalized.pose[0, 0])),
        "recorded": recording.metadata.get("recorded"),
        "simulated": bool(recording.metadata.get("simulated")),
        "over_ambient": {
            row["component"]: row["over_ambient"]
            for row in tables[results.COMPONENTS_TABLE]
            if row["component"] != results.OUTSIDE_REGIONS
        },
    }
    is_unknown = prediction.is_anomalous and not model.is_healthy_only
    summary = results.summarize_prediction(
        results.UNKNOWN if is_unknown else state, details, findings, tables
    )
    details["worst_severity"] = summary.worst_severity
    warnings = compressed.warnings + _list_warnings(model, components)
    if is_unit_assumed and not ambient_bands:
        warnings.append("The file states no unit. The severity bands assume degrees.")
    if ambient is None and reference < background:
        warnings.append(
            f"The background is at {background:.0f} °C, so ambient is taken as {reference:.0f} °C. "
            "Give the air temperature with --ambient."
        )
    source_paths = select_paths([source]) or select_paths([recording.path])
    return Result(
        recording.source,
        summary.verdict,
        labels,
        findings,
        _build_maps(model, prediction, projection, background - reference),
        "over ambient",
        details=dict(details),
        tables=tables,
        warnings=warnings,
        settings={
            "inputs": [*source_paths, *model_paths] if source_paths else [],
            **reading,
            "pixel_size": recording.pixel_size,
            "ambient": ambient,
            "similar_bands": bands.over_similar,
            "ambient_bands": bands.over_ambient,
            "model_sha256": model.sha256,
            "version": VERSION,
        },
        job=results.JOB_NAME,
        headline=summary.headline,
        severity=summary.severity,
        status=summary.status,
    )


def _list_reported_regions(
    components: list[ComponentAssessment], normalizer: RecordingNormalizer
) -> list[ReportedRegion]:
    """Anomalous components come first, then by their difference from normal."""
    reported = sorted(
        (component for component in components if component.is_finding),
        key=lambda c: (not c.is_anomalous, not c.is_different, -abs(c.difference or 0)),
    )
    regions = []
    for component in reported:
        curves = {"this recording": component.curve}
        if component.normal_curve is not None:
            curves["normal"] = component.normal_curve
        chart = None if normalizer.takes_stills else normalizer.build_chart(curves)
        details = component.to_details()
        regions.append(
            ReportedRegion(component.weights, component.name, component.confidence, details, chart)
        )
    return regions


def _build_tables(
    model: ConditionModel, prediction: StatePrediction, components: list[ComponentAssessment]
) -> dict[str, list[Row]]:
    ordered = sorted(
        components, key=lambda c: (c.name == results.OUTSIDE_REGIONS, make_natural_sort_key(c.name))
    )
    tables: dict[str, list[Row]] = {
        results.COMPONENTS_TABLE: [{"component": c.name, **c.to_details()} for c in ordered]
    }
    if not model.is_healthy_only:
        tables[results.PROBABILITIES_TABLE] = [
            {"state": model.states[state], "probability": float(prediction.probabilities[state])}
            for state in np.argsort(-prediction.probabilities, kind="stable")
        ]
    return tables


def _build_maps(
    model: ConditionModel,
    prediction: StatePrediction,
    projection: ViewProjection,
    background_rise: float,
) -> Maps:
    images = {"over ambient": compute_mean_rise(prediction.maps) + background_rise}
    if model.normal_state is not None:
        normal_maps = model.novelty.pixels.mean[model.normal_state].reshape(prediction.maps.shape)
        images["difference from normal"] = compute_mean_rise(prediction.maps - normal_maps)
    units = [model.normalizer.difference_unit] * len(images)
    if prediction.is_anomalous:
        images["deviations from the nearest state"] = prediction.pixel_scores
        units.append("")
    return Maps(projection.project_images(list(images.values())), list(images), units)


def _list_warnings(model: ConditionModel, components: list[ComponentAssessment]) -> list[str]:
    warnings = []
    if hidden := [component.name for component in components if component.is_hidden]:
        warnings.append(f"Hidden or out of view, and so not checked: {format_names(hidden)}.")
    if model.normal_state is None:
        warnings.append("The model has no normal state to compare with; refit it with --normal.")
    return warnings
