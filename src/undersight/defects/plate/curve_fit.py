"""Fit the plate response to one temperature curve, in reflection or in transmission."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from undersight.defects.plate.response import Face, PlateResponse


@dataclass(frozen=True)
class CurveFitParameters:
    """Residuals are relative to the rise plus ``floor_fraction`` of its 90th percentile.

    Attributes
    ----------
    outlier_residual : beyond this, a residual counts linearly.
    min_pulse_gain : by this factor a finite pulse must lower the cost to be preferred to a flash.
    loss_range : bounds of the Biot number times the recording's Fourier number. A negative value
        is heat that flows in from the sides.
    """

    floor_fraction: float = 0.5
    outlier_residual: float = 0.005
    initial_biot_numbers: tuple[float, ...] = (0.02, 0.3)
    min_pulse_gain: float = 1.5
    loss_range: tuple[float, float] = (-0.3, 30.0)


PARAMETERS = CurveFitParameters()


@dataclass(frozen=True, eq=False)
class PlateFit:
    """Times are in seconds on the recording's clock.

    Attributes
    ----------
    characteristic_time : thickness² / diffusivity.
    duration : of the heating; 0 for a flash.
    fitted : the model at each time.
    residual : the RMS relative residual.
    standard_error : of the logarithm of ``characteristic_time``, for independent noise.
    """

    face: Face
    characteristic_time: float
    biot_number: float
    onset: float
    duration: float
    fitted: np.ndarray
    cost: float
    residual: float
    standard_error: float


def fit_plate_curve(times: np.ndarray, values: np.ndarray, onset: float, end: float) -> PlateFit:
    """Fit a flash or a pulse on either face, and return the model that fits best.

    Parameters
    ----------
    times, values : (n,), including the pre-excitation frames.
    onset, end : estimates of when the curve starts to rise and when it peaks.
    """
    span = times[-1] - onset
    fits = [_fit_from_grid(times, values, "front", [onset], [0.0], span)]
    if end > onset:
        # The lamp's reflection makes the cost jump at each frame, so both sides of `end` are tried.
        margin = float(np.diff(times)[max(int(np.searchsorted(times, end)) - 1, 0)]) / 2
        for duration in (max(end - onset - margin, margin / 2), end - onset + margin):
            fits.append(_fit_from_grid(times, values, "front", [onset], [duration], span))
        # In transmission the rise is gradual, and begins some time after the heating.
        half_rise = times[np.argmax(values >= (values[0] + values.max()) / 2)] - onset
        onsets = list(onset - half_rise * np.array([-0.3, 0, 0.3, 0.6, 1, 1.5]))
        flash = _fit_from_grid(times, values, "back", onsets, [0.0], span)
        pulses = list((end - onset) * np.array([0.25, 0.5, 0.75, 1]))
        pulse = _fit_from_grid(times, values, "back", onsets, pulses, span)
        fits.append(pulse if pulse.cost * PARAMETERS.min_pulse_gain < flash.cost else flash)
    return min(fits, key=lambda fit: fit.cost)


def refit_plate_curve(times: np.ndarray, values: np.ndarray, fit: PlateFit) -> PlateFit:
    """Fit another curve of the same recording, with the excitation of ``fit``."""
    start = (fit.characteristic_time, fit.onset, fit.duration)
    return _optimize_fit(times, values, fit.face, fit.biot_number, start, is_timing_fixed=True)


def _compute_weights(values: np.ndarray) -> np.ndarray:
    rise = np.abs(values - values.min())
    return 1 / (rise + PARAMETERS.floor_fraction * np.percentile(rise, 90) + 1e-12)


def _project_curve(
    times: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    response: PlateResponse,
    face: Face,
    timing: tuple[float, float, float],
) -> np.ndarray:
    """The best linear combination of the response, an offset and the lamp's reflection."""
    characteristic_time, onset, duration = timing
    elapsed = times - onset
    columns = [
        response.compute_rise(elapsed / characteristic_time, duration / characteristic_time),
        np.ones_like(times),
    ]
    if duration and face == "front":
        columns.append(((elapsed > 0) & (elapsed <= duration)).astype(float))
    design = np.transpose(columns)
    return design @ np.linalg.lstsq(design * weights[:, None], values * weights)[0]


def _fit_from_grid(
    times: np.ndarray,
    values: np.ndarray,
    face: Face,
    onsets: list[float],
    durations: list[float],
    span: float,
) -> PlateFit:
    weights = _compute_weights(values)
    timings = list(product((span * np.geomspace(0.02, 5, 14)).tolist(), onsets, durations))
    fits = []
    # Heat loss and the back wall bend the curve in opposite ways, which makes local minima.
    for biot_number in PARAMETERS.initial_biot_numbers:
        response = PlateResponse(face, biot_number, 500)
        curves = [_project_curve(times, values, weights, response, face, item) for item in timings]
        start = timings[int(np.abs((curves - values) * weights).sum(axis=1).argmin())]
        fits.append(_optimize_fit(times, values, face, biot_number, start))
    return min(fits, key=lambda fit: fit.cost)


def _optimize_fit(
    times: np.ndarray,
    values: np.ndarray,
    face: Face,
    biot_number: float,
    start: tuple[float, float, float],
    is_timing_fixed: bool = False,
) -> PlateFit:
    from scipy.optimize import least_squares

    weights, span = _compute_weights(values), times[-1] - start[1]
    # The variables: ln(characteristic time / span), loss, onset shift / span, ln(duration ratio).
    free_count = 2 if is_timing_fixed else 4 if start[2] else 3
    lower = np.array([np.log(2e-3), PARAMETERS.loss_range[0], -1, -6])[:free_count]
    upper = np.array([np.log(100), PARAMETERS.loss_range[1], 0.9, 2])[:free_count]
    initial_loss = biot_number / min(start[0] / span, 1.0)
    initial = np.clip(
        np.array([np.log(start[0] / span), initial_loss, 0, 0])[:free_count], lower, upper
    )

    def unpack_variables(free: np.ndarray) -> tuple[float, tuple[float, float, float]]:
        log_time, loss, shift, log_duration = np.pad(free, (0, 4 - free_count))
        timing = (span * np.exp(log_time), start[1] + shift * span, start[2] * np.exp(log_duration))
        return loss * min(np.exp(log_time), 1.0), timing

    def compute_curve(free: np.ndarray) -> np.ndarray:
        biot_number, timing = unpack_variables(free)
        response = PlateResponse(face, biot_number, (times[-1] - timing[1]) / timing[0])
        return _project_curve(times, values, weights, response, face, timing)

    solution = least_squares(
        lambda free: (compute_curve(free) - values) * weights,
        initial,
        bounds=(lower, upper),
        loss="soft_l1",
        f_scale=PARAMETERS.outlier_residual,
        x_scale=np.array([1, 1, 0.05, 0.3])[:free_count],
        max_nfev=40,
        ftol=1e-4,
    )
    biot_number, (characteristic_time, onset, duration) = unpack_variables(solution.x)
    residual = float(np.sqrt(np.mean(solution.fun**2)))
    information = solution.jac.T @ solution.jac + 1e-12 * np.eye(free_count)
    return PlateFit(
        face,
        float(characteristic_time),
        float(biot_number),
        float(onset),
        float(duration),
        compute_curve(solution.x),
        float(solution.cost),
        residual,
        residual * float(np.sqrt(np.linalg.inv(information)[0, 0])),
    )
