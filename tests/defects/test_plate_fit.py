"""The plate response against series solutions, and its fits against the second solver."""

import numpy as np
import pytest
from scipy.optimize import brentq

from undersight.defects.plate.interface_fit import BinTiming, fit_interface_times
from undersight.defects.plate.response import PlateResponse

FOURIER_NUMBERS = np.geomspace(0.005, 3, 30)


def compute_series(face, biot_number, fourier):
    """The eigenfunction expansion of Carslaw and Jaeger, for an impulse."""

    def compute_determinant(root):
        return (root**2 - biot_number**2) * np.sin(root) - 2 * root * biot_number * np.cos(root)

    roots = np.array(
        [brentq(compute_determinant, n * np.pi + 1e-9, (n + 1) * np.pi) for n in range(60)]
    )
    weights = 2 * roots**2 / (roots**2 + biot_number**2 + 2 * biot_number)
    signs = 1 if face == "front" else (-1.0) ** np.arange(60)
    return np.exp(-np.multiply.outer(fourier, roots**2)) @ (weights * signs)


@pytest.mark.parametrize("face", ["front", "back"])
@pytest.mark.parametrize("biot_number", [0.01, 0.5])
def test_plate_response_matches_series(face, biot_number):
    response = PlateResponse(face, biot_number, 4)
    expected = compute_series(face, biot_number, FOURIER_NUMBERS)
    assert response.compute_rise(FOURIER_NUMBERS) == pytest.approx(expected, abs=1e-4)
    delays = (np.arange(400) + 0.5) / 400 * 0.3
    expected = compute_series(face, biot_number, FOURIER_NUMBERS[:, None] + delays).mean(axis=1)
    assert response.compute_rise(FOURIER_NUMBERS + 0.3, 0.3) == pytest.approx(expected, abs=1e-3)


def test_fit_interface_times_recovers_times_despite_onset_error():
    times, expected = (np.arange(200) + 0.5) * 0.1, np.array([2.0, 5, 12, 20])
    bins = (np.linspace(0, 0.999, 200) ** 0.4 * 20).astype(int)
    weights = bins == np.unique(bins)[:, None]
    weights = weights / weights.sum(axis=1, keepdims=True)
    curves = [compute_series("front", 0.03, times / time) for time in expected]
    curves = weights @ np.transpose([*curves, times**-0.5, 2 + np.sin(times)])
    timing = BinTiming(weights, times, -0.02, -0.02)
    fitted = fit_interface_times(curves, timing)
    assert fitted[:4] == pytest.approx(expected, rel=0.03)
    assert np.isnan(fitted[4:]).all()  # a half-space, and a curve that is no plate's
