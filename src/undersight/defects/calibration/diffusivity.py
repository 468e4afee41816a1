"""Measure the through-thickness diffusivity of a sound plate of known thickness."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from undersight.core.errors import InputError
from undersight.core.frames import iter_blocks
from undersight.core.maps import Maps
from undersight.core.recording import Recording
from undersight.core.result import Curves, Figure, Result
from undersight.core.roi import Region, resolve_roi
from undersight.core.statistics import estimate_robust_sigma
from undersight.defects.plate.curve_fit import PlateFit, fit_plate_curve, refit_plate_curve
from undersight.preprocess.bad_pixels import find_dead_pixels
from undersight.preprocess.heating import Heating, find_heating

_PARKER_CONSTANT = 0.1388  # the Fourier number of the half rise (Parker et al., 1961)


@dataclass(frozen=True)
class DiffusivityParameters:
    """The frame is divided into ``tile_count`` × ``tile_count`` tiles, which are fitted separately.

    Attributes
    ----------
    min_tile_rise_fraction : of the 75th percentile; a tile that rises less is background.
    max_tile_deviation : of a tile's ln(diffusivity) from the median; beyond, it is excluded.
    max_residual, max_standard_error : relative; beyond these, the plate model does not apply.
    min_fourier_number : of the whole recording; below, the back wall has not been reached.
    min_early_frame_count : frames before ``early_fourier_number``, which resolve the transient.
    """

    tile_count: int = 4
    min_frame_count: int = 12
    max_sample_count: int = 1000
    min_tile_rise_fraction: float = 0.25
    max_tile_deviation: float = 0.08
    max_residual: float = 0.02
    max_standard_error: float = 0.03
    min_fourier_number: float = 0.35
    early_fourier_number: float = 0.3
    min_early_frame_count: int = 3


PARAMETERS = DiffusivityParameters()


class DiffusivityDetails(TypedDict):
    """The details of the result. ``diffusivity`` is in mm²/s."""

    diffusivity: float
    method: str
    standard_error_percent: float
    tile_scatter_percent: float
    rms_residual_percent: float
    characteristic_time_s: float
    pulse_duration_s: float
    biot_number: float
    half_rise_time_s: float | None
    diffusivity_from_half_rise: float | None


def measure_diffusivity(recording: Recording, thickness_mm: float, roi: Region | None) -> Result:
    """Fit the plate response to the mean curve, in reflection or transmission.

    Raises
    ------
    InputError : the recording does not determine the diffusivity; the message has the cause.
    """
    if recording.times is None:
        raise InputError(f"{recording.source} has no frame times; pass its frame rate (--fps)")
    shape = recording.frames.shape[1:]
    rows, columns, roi_mask = resolve_roi(roi, shape)
    cropped = recording.crop((columns.start, rows.start, columns.stop, rows.stop))
    heating = find_heating(cropped.frames, recording.times, roi_mask)
    if not heating.found or heating.periodic or heating.sign < 0:
        raise InputError(f"{recording.source}: no flash or single heating pulse was found")
    tile_ids, curves = _read_tile_curves(cropped, roi_mask)
    samples = _select_samples(heating, curves)
    if len(samples) < PARAMETERS.min_frame_count:
        raise InputError(
            f"{recording.source}: {len(samples)} usable frames, "
            f"but the fit needs {PARAMETERS.min_frame_count}"
        )
    times, curves = recording.times[samples], curves[:, samples]
    rises = np.ptp(curves, axis=1)
    is_heated = rises >= PARAMETERS.min_tile_rise_fraction * np.percentile(rises, 75)
    fit = fit_plate_curve(times, curves[is_heated].mean(axis=0), heating.onset, heating.end)
    log_times = np.full(len(curves), np.nan)
    for index in np.flatnonzero(is_heated):
        log_times[index] = np.log(refit_plate_curve(times, curves[index], fit).characteristic_time)
    is_uniform = np.abs(log_times - np.nanmedian(log_times)) <= PARAMETERS.max_tile_deviation
    is_plate = 2 * is_uniform.sum() > is_heated.sum()
    measured = curves[is_uniform if is_plate else is_heated].mean(axis=0)
    if is_plate and (is_uniform != is_heated).any():
        fit = fit_plate_curve(times, measured, heating.onset, heating.end)
    if problem := _diagnose_fit(fit, times, bool(is_plate)):
        raise InputError(f"{recording.source}: the diffusivity cannot be measured: {problem}")

    details = _build_details(fit, times, measured, thickness_mm, log_times[is_uniform])
    image = np.full(shape, np.nan, np.float32)
    image[rows, columns] = np.r_[thickness_mm**2 / np.exp(log_times), np.nan][tile_ids]
    warnings = list(recording.warnings)
    if excluded_count := int(is_heated.sum() - is_uniform.sum()):
        warnings.append(f"{excluded_count} of {is_heated.sum()} tiles deviate and were excluded")
    return Result(
        recording.source,
        "calibrated",
        np.zeros(shape, np.uint16),
        maps=Maps(image[None], ["diffusivity by tile"], ["mm²/s"]),
        details=dict(details),
        warnings=warnings,
        settings={"thickness": thickness_mm, "pixel_size": recording.pixel_size},
        job="calibration",
        headline=f"Diffusivity {details['diffusivity']:g} mm²/s",
        figures=_build_figures(fit, times, measured, recording.unit),
    )


def _read_tile_curves(
    recording: Recording, roi_mask: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's tile index, -1 if it is not used, and the (tiles, frames) mean curves."""
    from scipy.sparse import csr_array

    frames, count = recording.frames, PARAMETERS.tile_count
    y, x = (np.arange(side) * count // side for side in frames.shape[1:])
    is_used = ~find_dead_pixels(frames) & np.isfinite(frames[len(frames) // 2])
    is_used &= True if roi_mask is None else roi_mask
    if not is_used.any():
        raise InputError(f"{recording.source}: no pixel of the ROI has a measurement")
    tile_ids = np.full(is_used.shape, -1)
    tile_ids[is_used] = np.unique((y[:, None] * count + x)[is_used], return_inverse=True)[1]
    members = tile_ids[is_used]
    averaging = csr_array(
        (1 / np.bincount(members)[members], (members, np.flatnonzero(is_used))),
        shape=(members.max() + 1, is_used.size),
    )
    curves = [averaging @ frame.ravel() for _, block in iter_blocks(frames) for frame in block]
    return tile_ids, np.transpose(curves)


def _select_samples(heating: Heating, curves: np.ndarray) -> np.ndarray:
    """The indices of the valid frames; of a long recording, a subset that is dense early on."""
    is_valid = ~(heating.saturated | heating.blank | heating.outlier) & np.isfinite(curves).all(
        axis=0
    )
    is_valid[heating.cooling.stop :] = False
    if heating.kind == "flash":  # the lamp may still glow in the brightest frame
        is_valid[heating.cold.stop : heating.peak] = False
    indices = np.flatnonzero(is_valid)
    cold, heated = indices[indices < heating.cold.stop], indices[indices >= heating.cold.stop]
    if len(heated) > PARAMETERS.max_sample_count:
        positions = np.linspace(0, 1, PARAMETERS.max_sample_count) ** 1.5 * (len(heated) - 1)
        heated = heated[np.unique(positions.astype(int))]
    return np.r_[cold[-PARAMETERS.max_sample_count // 4 :], heated]


def _diagnose_fit(fit: PlateFit, times: np.ndarray, is_uniform: bool) -> str | None:
    fourier = (times - fit.onset) / fit.characteristic_time
    is_early = (fourier > 0) & (fourier < PARAMETERS.early_fourier_number)
    if fit.residual > PARAMETERS.max_residual:
        return f"the curve is not that of a homogeneous plate (residual {fit.residual:.1%})"
    if fourier[-1] < PARAMETERS.min_fourier_number:
        return "the recording ends before the heat reaches the back wall; record for longer"
    if is_early.sum() < PARAMETERS.min_early_frame_count:
        return "the heat crosses the plate within a few frames; raise the frame rate"
    if fit.standard_error > PARAMETERS.max_standard_error:
        return f"its standard error is {fit.standard_error:.0%}; heat more or record for longer"
    if not is_uniform:
        return "it varies across the frame; select a sound area of one thickness with --roi"
    return None


def _build_details(
    fit: PlateFit, times: np.ndarray, values: np.ndarray, thickness_mm: float, log_times: np.ndarray
) -> DiffusivityDetails:
    half_rise = None
    if fit.face == "back" and not fit.duration:
        rising = slice(0, int(fit.fitted.argmax()) + 1)
        half_level = (fit.fitted[0] + fit.fitted.max()) / 2
        envelope = np.maximum.accumulate(values[rising])
        half_rise = float(np.interp(half_level, envelope, times[rising])) - fit.onset
    side = "reflection" if fit.face == "front" else "transmission"
    return DiffusivityDetails(
        diffusivity=float(f"{thickness_mm**2 / fit.characteristic_time:.4g}"),
        method=f"{side}, {'long pulse' if fit.duration else 'flash'}",
        standard_error_percent=round(100 * fit.standard_error, 2),
        tile_scatter_percent=round(100 * estimate_robust_sigma(log_times), 2),
        rms_residual_percent=round(100 * fit.residual, 3),
        characteristic_time_s=fit.characteristic_time,
        pulse_duration_s=fit.duration,
        biot_number=round(fit.biot_number, 4),
        half_rise_time_s=half_rise,
        diffusivity_from_half_rise=half_rise and _PARKER_CONSTANT * thickness_mm**2 / half_rise,
    )


def _build_figures(fit: PlateFit, times: np.ndarray, values: np.ndarray, unit: str) -> list[Figure]:
    is_heated = times > fit.onset
    baseline = fit.fitted[0] if not is_heated[0] else 0.0
    elapsed, x_label = (times[is_heated] - fit.onset).tolist(), "Time since the onset (s)"
    curves = {"measured": values - baseline, "plate model": fit.fitted - baseline}
    lines = {name: curve[is_heated].tolist() for name, curve in curves.items()}
    residuals = {"measured − model": (values - fit.fitted)[is_heated].tolist()}
    return [
        Figure("Fit", "Mean curve", Curves(elapsed, lines, x_label, f"Rise ({unit})")),
        Figure("Fit", "Residuals", Curves(elapsed, residuals, x_label, f"Residual ({unit})")),
    ]
