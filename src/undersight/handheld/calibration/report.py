"""The result of a calibration: errors, dropped views and figures."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import cv2
import numpy as np

from undersight.core.result import Curves, Figure, Result, Row
from undersight.core.text import format_count
from undersight.geometry.calibration import LensFit, RigFit, compute_rms, predict_thermal_points
from undersight.geometry.calibration_target import CalibrationTarget, normalize_range
from undersight.geometry.poses import compute_pose_error
from undersight.handheld.calibration.pairing import Pairing

_FIGURE_SIDE_PX = 640
_DETECTED_COLOUR, _PREDICTED_COLOUR = (0, 220, 0), (255, 40, 40)
_MAX_FOCAL_RELATIVE_ERROR, _MAX_HELD_OUT_ERROR_PX, _RECOMMENDED_PAIR_COUNT = 0.02, 1.0, 10


@dataclass(eq=False)
class CameraViews:
    """One camera's files, its fitted lens, and the detected `points` by view index."""

    name: str
    paths: list[Path]
    load: Callable[[Path], np.ndarray]
    points: dict[int, np.ndarray]
    lens: LensFit


class CalibrationDetails(TypedDict):
    """`Result.details` of `calibrate`. Errors are RMS distances in thermal pixels."""

    pairs: int
    pairs_with_board: int
    pairs_used: int
    held_out_error_px: float
    held_out_error_with_dropped_px: float
    dropped_error_less_shift_px: float | None
    fitted_error_px: float
    baseline_mm: float
    angle_deg: float
    paired_by: str


def build_calibration_result(
    source: str,
    target: CalibrationTarget,
    fit: RigFit,
    colour: CameraViews,
    thermal: CameraViews,
    method: str,
    pairing: Pairing,
    detected_pairs: Pairing,
) -> Result:
    """Build the result. `pairing` lists all pairs, and `detected_pairs` those in `fit`."""
    rig, used = fit.rig, int(fit.used.sum())
    held_out = compute_rms(fit.held_out[fit.used])
    baseline, angle = compute_pose_error(rig.pose, np.eye(4))
    details: CalibrationDetails = {
        "pairs": len(pairing),
        "pairs_with_board": len(detected_pairs),
        "pairs_used": used,
        "held_out_error_px": round(held_out, 3),
        "held_out_error_with_dropped_px": round(compute_rms(fit.held_out), 3),
        "dropped_error_less_shift_px": _compute_shift_free_error(target, fit),
        "fitted_error_px": round(compute_rms(fit.errors[fit.used]), 3),
        "baseline_mm": round(baseline, 1),
        "angle_deg": round(angle, 2),
        "paired_by": method,
    }
    lenses = [
        {
            "camera": views.name,
            "size": f"{camera.shape[1]}×{camera.shape[0]}",
            "views": len(views.points),
            "reprojection_error_px": round(compute_rms(views.lens.errors), 3),
            **dict(zip(("fx", "fy"), camera.focal.round(1).tolist(), strict=True)),
            **dict(zip(("cx", "cy"), camera.centre.round(1).tolist(), strict=True)),
            "k1": round(float(camera.distortion[0]), 4),
        }
        for views, camera in ((colour, rig.colour), (thermal, rig.thermal))
    ]
    return Result(
        source,
        "calibrated",
        np.zeros(rig.thermal.shape, np.uint16),
        job="calibration",
        headline=f"{used} of {len(pairing)} pairs used; {held_out:.2f} thermal pixels held out",
        details=dict(details),
        tables={
            "Cameras": lenses,
            "Pairs": _list_pair_rows(fit, colour, thermal, pairing, detected_pairs),
        },
        figures=_render_figures(target, fit, colour, thermal, detected_pairs),
        warnings=_list_warnings(fit, colour, thermal, pairing, held_out),
    )


def _compute_shift_free_error(target: CalibrationTarget, fit: RigFit) -> float | None:
    """Return the dropped pairs' error without their mean shift: small if the board only moved."""
    dropped = (fit.pairs[index] for index in np.flatnonzero(~fit.used))
    residuals = [
        predict_thermal_points(target, colour, fit.rig) - thermal for colour, thermal in dropped
    ]
    return (
        round(float(np.sqrt(np.var(residuals, axis=1).sum(axis=1).mean())), 3)
        if residuals
        else None
    )


def _list_pair_rows(
    fit: RigFit,
    colour: CameraViews,
    thermal: CameraViews,
    pairing: Pairing,
    detected_pairs: Pairing,
) -> list[Row]:
    rows: list[tuple[str | None, str | None, float | None, str]] = []
    for c, t in pairing:
        names = colour.paths[c].name, thermal.paths[t].name
        if (c, t) in detected_pairs:
            index = detected_pairs.index((c, t))
            outcome = "used" if fit.used[index] else "dropped: disagrees with the other pairs"
            rows.append((*names, round(float(fit.held_out[index]), 3), outcome))
        else:
            missing = [v.name for v, k in ((colour, c), (thermal, t)) if k not in v.points]
            rows.append((*names, None, f"dropped: no board in {' and '.join(missing)}"))
    paired = [set(indices) for indices in zip(*pairing, strict=True)]
    unpaired = "dropped: no partner"
    rows += [
        (p.name, None, None, unpaired) for k, p in enumerate(colour.paths) if k not in paired[0]
    ]
    rows += [
        (None, p.name, None, unpaired) for k, p in enumerate(thermal.paths) if k not in paired[1]
    ]
    keys = "colour", "thermal", "held_out_error_px", "outcome"
    return [dict(zip(keys, row, strict=True)) for row in rows]


def _list_warnings(
    fit: RigFit, colour: CameraViews, thermal: CameraViews, pairing: Pairing, held_out: float
) -> list[str]:
    warnings = []
    if unpaired := len(colour.paths) + len(thermal.paths) - 2 * len(pairing):
        warnings.append(
            f"Without a partner from the other camera: {format_count(unpaired, 'view')}."
        )
    if dropped := int((~fit.used).sum()):
        warnings.append(
            f"Dropped as inconsistent with the rest: {format_count(dropped, 'pair')}. The usual "
            "cause is motion of the board or the rig between the two exposures."
        )
    if fit.used.sum() < _RECOMMENDED_PAIR_COUNT:
        warnings.append(f"Only {fit.used.sum()} pairs were used; take 15 or more.")
    if held_out > _MAX_HELD_OUT_ERROR_PX:
        warnings.append(
            f"Temperatures will be misregistered by about {held_out:.1f} thermal pixels."
        )
    warnings += [
        f"The {views.name} focal length is uncertain by {views.lens.focal_relative_error:.0%}; "
        "add views with the board nearer and more tilted."
        for views in (colour, thermal)
        if views.lens.focal_relative_error > _MAX_FOCAL_RELATIVE_ERROR
    ]
    return warnings


def _render_figures(
    target: CalibrationTarget,
    fit: RigFit,
    colour: CameraViews,
    thermal: CameraViews,
    detected_pairs: Pairing,
) -> list[Figure]:
    used = np.flatnonzero(fit.used)
    ranked = used[np.argsort(fit.errors[used])].tolist()
    figures = []
    for title, index in (("A typical pair", ranked[len(ranked) // 2]), ("The worst", ranked[-1])):
        path, (in_colour, in_thermal) = thermal.paths[detected_pairs[index][1]], fit.pairs[index]
        marks = {
            _DETECTED_COLOUR: in_thermal,
            _PREDICTED_COLOUR: predict_thermal_points(target, in_colour, fit.rig),
        }
        note = f"{path.name}. Green: detected. Red: projected from the colour view."
        figures.append(Figure("Pairs used", title, _draw_points(thermal.load(path), marks), note))
    for side, views in enumerate((colour, thermal)):
        all_points = np.concatenate([fit.pairs[index][side] for index in used])
        image = _draw_points(
            views.load(views.paths[detected_pairs[used[0]][side]]), {_DETECTED_COLOUR: all_points}
        )
        note = "Away from these points the lens is extrapolated."
        figures.append(Figure("Coverage", views.name.capitalize(), image, note))
    lines = {
        name: np.where(mask, fit.held_out, np.nan).tolist()
        for name, mask in (("used", fit.used), ("dropped", ~fit.used))
    }
    indices = [float(c) for c, _ in detected_pairs]
    errors = Curves(indices, lines, "Colour view, from 0", "Thermal pixels", dots=True)
    return [*figures, Figure("Errors", "Each pair, held out", errors)]


def _draw_points(view: np.ndarray, marks: dict[tuple[int, int, int], np.ndarray]) -> np.ndarray:
    scale = _FIGURE_SIDE_PX / max(view.shape)
    method = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    grey = cv2.resize(normalize_range(view), None, fx=scale, fy=scale, interpolation=method)
    image = cv2.cvtColor(grey.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    for order, (colour, points) in enumerate(marks.items()):
        for point in np.rint(((points + 0.5) * scale - 0.5) * 16).astype(int).tolist():
            cv2.circle(image, point, 32 + 64 * order, colour, 1 if order else -1, cv2.LINE_AA, 4)
    return image
