"""The result of `track`: a finding per component, the alarms, tables and warnings."""

from dataclasses import dataclass, field
from typing import TypedDict

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.core.outlines import trace_outline
from undersight.core.result import Finding, Result, Row, Status
from undersight.handheld.alarms import TemperatureLimits
from undersight.handheld.figures import build_curves, render_images
from undersight.handheld.fusion.overlay import OverlayRenderer
from undersight.handheld.session import TrackingSession
from undersight.handheld.streams.repeats import REPEATS, find_runs
from undersight.handheld.verdict import (
    ALARMS_TABLE,
    MIN_COVERAGE,
    TrackDetails,
    determine_verdict,
    get_key_suffix,
)
from undersight.io.names import format_names

_MIN_SPOT_PIXELS = 9  # camera makers require 3×3 pixels on a spot


class ComponentDetails(TypedDict, total=False):
    """`Finding.details` of a component. Without the unit °C, the keys lack the suffix `_c`."""

    peak_c: float | None
    mean_c: float | None
    peak_at_s: float | None
    alarm: bool | None
    limit_c: float | None
    thermal_pixels: float | None
    height_mm: float | None


@dataclass(frozen=True)
class StatePrediction:
    """The condition model's output for the stabilised recording."""

    state: str
    status: Status
    headline: str
    probability: float | None = None
    severity: float = 0.0
    tables: dict[str, list[Row]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def format_caption(prediction: StatePrediction | None) -> str:
    """Return the text that the overlay shows about the state."""
    return f"State: {prediction.state}" if prediction else ""


def build_result(
    session: TrackingSession, renderer: OverlayRenderer, prediction: StatePrediction | None
) -> Result:
    """Build the result, without the settings and files that `track` adds."""
    limits, images = renderer.limits, render_images(session, renderer, format_caption(prediction))
    alarms = limits.find_alarms(session.peak, session.unlabelled_peak)
    findings = [
        _build_finding(session, limits, alarms, images.labels, index)
        for index in range(len(renderer.names))
    ]
    details = TrackDetails(
        unit=session.stabilised.unit,
        colour_frames=len(session.observations),
        lost_frames=int(session.is_lost.sum()),
        thermal_frames=len(session.times),
        thermal_frames_read=int(session.is_measured.sum()),
        repeated_thermal_frames=session.repeat_count,
        offset_s=session.offset,
        picture_frame=images.key_index,
        simulated=bool(session.stabilised.metadata.get("simulated")),
        thermal_outage=_describe_outage(session),
        elsewhere_peak=_round_finite(np.fmax.reduce(session.unlabelled_peak), 2),
    )
    tables = {ALARMS_TABLE: _list_alarms(session, limits, alarms)}
    if prediction:
        details["state"], details["probability"] = prediction.state, prediction.probability
        details["state_status"], details["state_severity"] = prediction.status, prediction.severity
        details["state_headline"] = prediction.headline
        tables |= {f"Condition: {title.lower()}": rows for title, rows in prediction.tables.items()}
    tables["Lost"] = _list_intervals(session.streams.colour.times, session.is_lost)
    tables["Frozen"] = _list_intervals(session.times, session.is_frozen)
    verdict = determine_verdict(findings, tables[ALARMS_TABLE], details, bool(limits))
    return Result(
        session.stabilised.source,
        verdict.verdict,
        images.labels,
        findings,
        details=dict(details),
        tables={title: rows for title, rows in tables.items() if rows},
        warnings=_list_warnings(session),
        job="handheld",
        status=verdict.status,
        headline=verdict.headline,
        severity=verdict.severity,
        photo=images.photo,
        figures=images.figures,
    )


def _describe_outage(session: TrackingSession) -> str | None:
    """Return why the thermal stream cannot clear the device, or None.

    A shutter pause is tolerated: a short freeze after which the stream resumes.
    """
    times, frozen_runs = session.times, find_runs(session.is_frozen)
    for start, stop in frozen_runs:
        if stop == len(times) or times[stop - 1] - times[start] > REPEATS.max_shutter_s:
            return (
                f"The thermal stream is frozen from {times[start]:.1f} to {times[stop - 1]:.1f} s"
            )
    rows = session.displayed_rows
    coverage = ((rows >= 0) & ~session.is_frozen[rows]).mean()
    if coverage < MIN_COVERAGE:
        return f"The thermal stream covers only {coverage:.0%} of the colour stream"
    return None


def _round_finite(value: float, digits: int) -> float | None:
    return round(float(value), digits) if np.isfinite(value) else None


def _build_finding(
    session: TrackingSession,
    limits: TemperatureLimits,
    alarms: NDArray,
    labels: NDArray,
    index: int,
) -> Finding:
    mean, peak, limit = session.mean[:, index], session.peak[:, index], limits.values[index]
    is_read, mask, unit = np.isfinite(mean), labels == index + 1, session.stabilised.unit
    was_read, has_limit = bool(is_read.any()), bool(np.isfinite(limit))
    pixel_counts = session.pixel_counts[is_read, index]
    details = ComponentDetails(
        peak_c=round(float(np.nanmax(peak)), 2) if was_read else None,
        mean_c=round(float(np.nanmean(mean)), 2) if was_read else None,
        peak_at_s=round(float(session.times[np.nanargmax(peak)]), 3) if was_read else None,
        alarm=bool(alarms[:, index].any()) if was_read and has_limit else None,
        limit_c=float(limit) if has_limit else None,
        thermal_pixels=round(float(np.median(pixel_counts)), 1) if was_read else None,
        height_mm=round(float(session.fusion.surface.heights[index]), 1) or None,
    )
    lines = {"peak": peak, "mean": mean}
    if has_limit:
        lines["limit"] = np.full(len(peak), limit)
    y_label = {"°C": "Temperature (°C)", "unknown": "Value"}.get(unit, unit.capitalize())
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return Finding(
        index + 1,
        limits.names[index],
        round(float(is_read.mean()), 3),
        (x, y, x + width, y + height),
        int(mask.sum()),
        outline=trace_outline(mask),
        details={key.replace("_c", get_key_suffix(unit)): value for key, value in details.items()},
        curves=build_curves(session.times, lines, y_label) if was_read else None,
    )


def _list_alarms(session: TrackingSession, limits: TemperatureLimits, alarms: NDArray) -> list[Row]:
    suffix = get_key_suffix(session.stabilised.unit)
    return [
        {
            "component": name,
            f"peak{suffix}": round(float(session.all_peaks[rows, index].max()), 2),
            f"limit{suffix}": float(limits.values[index]),
            "first_s": float(session.times[rows[0]]),
            "last_s": float(session.times[rows[-1]]),
            "frames": len(rows),
        }
        for index, name in enumerate(limits.names)
        if len(rows := np.flatnonzero(alarms[:, index]))
    ]


def _list_intervals(times: NDArray, mask: NDArray[np.bool_]) -> list[Row]:
    return [
        {"first_s": float(times[start]), "last_s": float(times[stop - 1]), "frames": stop - start}
        for start, stop in find_runs(mask)
    ]


def _list_warnings(session: TrackingSession) -> list[str]:
    if session.is_lost.all():
        return [
            "Check that the device file describes this device at its true size, and that the "
            "calibration is of this colour camera. For a mesh, depth or --detector helps."
        ]
    warnings, names = [], np.array(session.fusion.surface.device.component_names)
    if lost_count := session.is_lost.sum():
        warnings.append(
            f"The device was lost in {lost_count} of {len(session.is_lost)} frames, "
            "which have no temperatures."
        )
    if frozen_count := session.is_frozen.sum():
        warnings.append(
            f"The thermal stream was frozen for {frozen_count} of {len(session.times)} frames, "
            "which repeat an earlier frame and were not read."
        )
    is_read = np.isfinite(session.mean)
    if unread := names[~is_read.any(axis=0)].tolist():
        warnings.append(f"Never read (occluded, out of view or too small): {format_names(unread)}.")
    sizes = np.where(is_read, session.pixel_counts, 0).sum(axis=0) / is_read.sum(axis=0).clip(1)
    if small := names[(sizes > 0) & (sizes < _MIN_SPOT_PIXELS)].tolist():
        warnings.append(
            f"Under 3×3 thermal pixels, and so mixed with the surroundings: {format_names(small)}. "
            "Move closer to read the full temperature."
        )
    return warnings
