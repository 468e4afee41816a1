"""Spatial and temporal profile of the excitation, as a superposition of flashes."""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline

from undersight.simulate.specimen import Camera, Excitation


def compute_illumination(heating: Excitation, camera: Camera) -> np.ndarray:
    """Return the lamps' (rows, columns) irradiance, normalised to a maximum of 1."""
    if not heating.lamps:
        return np.ones((camera.rows, camera.columns), np.float32)
    y, x = (np.ogrid[: camera.rows, : camera.columns][axis] + 0.5 for axis in (0, 1))
    exponents = np.array(
        [
            -((x * camera.pixel_size - lamp.x) ** 2 + (y * camera.pixel_size - lamp.y) ** 2)
            / (2 * lamp.width**2)
            for lamp in heating.lamps
        ]
    )
    irradiance = np.exp(exponents - exponents.max()).sum(axis=0)
    return (irradiance / irradiance.max()).astype(np.float32)


def compute_superposition_weights(
    heating: Excitation, response_times: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Return the weights that convert a flash response into the response to ``heating``.

    Parameters
    ----------
    heating : the excitation, which begins at time 0.
    response_times : the increasing times at which the flash response is known, in seconds.
    times : the output times in seconds. The rise is zero up to time 0.

    Returns
    -------
    A (len(times), len(response_times)) matrix.
    """
    # Rise × √time is constant in a half-space, so that product is interpolated.
    spline = CubicSpline(np.log(response_times), np.diag(np.sqrt(response_times)))

    def interpolate_scaled_response(query_times: np.ndarray) -> np.ndarray:
        return spline(np.log(np.clip(query_times, response_times[0], response_times[-1])))

    elapsed = np.maximum(times, 0)
    if heating.kind == "flash":
        decay = np.where(times > 0, np.maximum(times, 1e-30) ** -0.5, 0)
        return heating.energy / 1000 * interpolate_scaled_response(elapsed) * decay[:, None]

    angular_frequency = 2 * np.pi * (heating.frequency or 0)
    roots = np.linspace(
        0, np.sqrt(response_times[-1]), 600 + int(12 * angular_frequency * response_times[-1])
    )
    integrand_samples = 2 * interpolate_scaled_response(roots**2)

    def integrate_over_roots(integrand: np.ndarray, end_times: np.ndarray) -> np.ndarray:
        cumulative = cumulative_trapezoid(integrand, roots, axis=0, initial=0)
        return np.array([np.interp(np.sqrt(end_times), roots, column) for column in cumulative.T]).T

    weights = integrate_over_roots(integrand_samples, elapsed)
    if heating.duration:
        weights -= integrate_over_roots(
            integrand_samples, np.maximum(elapsed - heating.duration, 0)
        )
    else:
        harmonic = integrate_over_roots(
            integrand_samples * np.exp(-1j * angular_frequency * roots**2)[:, None], elapsed
        )
        weights = (
            weights - (np.exp(1j * angular_frequency * elapsed)[:, None] * harmonic).real
        ) / 2
    return heating.power / 1000 * weights
