import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import brentq

from benchmarks.specimens.responses import compute_pulse_weights
from benchmarks.specimens.solver import Voxels, solve_flash_response

K, C, L = 0.5, 2e6, 3e-3
SCALE = L**2 * C / K
TIMES = SCALE * np.geomspace(1e-4, 2, 30)


def build_plate(shape=(32, 2, 2), **changes):
    layers = np.full(shape[0], L / shape[0])
    defaults = {"capacity": np.full(shape, C), "conductivity": (K, K, K), "pitch": 5e-4}
    return Voxels(layers, **defaults | changes)


def compute_insulated_rise(thickness, times=TIMES):
    modes = (np.arange(1, 2000)[:, None] * np.pi / thickness) ** 2
    return (1 + 2 * np.exp(-modes * K / C * times).sum(axis=0)) / (C * thickness)


def test_solver_matches_insulated_plate_series():
    assert solve_flash_response(build_plate(), 1.0, TIMES)[:, 0, 0] == pytest.approx(
        compute_insulated_rise(L), rel=1e-3
    )


def test_solver_matches_lossy_plate_series():
    biot = 0.3

    def evaluate_eigencondition(root):
        return (root**2 - biot**2) * np.sin(root) - 2 * biot * root * np.cos(root)

    roots = np.array(
        [[brentq(evaluate_eigencondition, n * np.pi + 1e-9, (n + 1) * np.pi)] for n in range(400)]
    )
    amplitudes = 2 * roots**2 / (roots**2 + biot**2 + 2 * biot)
    exact = (amplitudes * np.exp(-(roots**2) * TIMES / SCALE)).sum(axis=0) / (C * L)
    rise = solve_flash_response(build_plate(loss=biot * K / L), 1.0, TIMES)
    assert rise[:, 0, 0] == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize(("axis", "factor"), [(0, 2), (1, 5)])
def test_solver_diffuses_anisotropically(axis, factor):
    wave = np.cos(np.pi * (np.indices((24, 24))[axis] + 0.5) / 24)
    rise = solve_flash_response(
        build_plate((32, 24, 24), conductivity=(K, 2 * K, 5 * K)), wave, TIMES
    )
    wavenumber = 2 * np.sin(np.pi / 48) / 5e-4  # of half a wave over 24 cells
    exact = compute_insulated_rise(L) * np.exp(-factor * K / C * wavenumber**2 * TIMES)
    assert rise[:, 0, 0] / wave[0, 0] == pytest.approx(exact, rel=3e-3, abs=1e-4 / (C * L))


def test_solver_treats_wide_hole_as_thinner_plate():
    voxels = build_plate()
    voxels.capacity[12:] = 0
    rise = solve_flash_response(voxels, 1.0, TIMES)
    assert rise[:, 0, 0] == pytest.approx(compute_insulated_rise(L * 12 / 32), rel=3e-3)


def test_solver_treats_wide_void_as_contact_resistance():
    void = build_plate(
        conductivity=(np.where(np.arange(32) // 4 == 2, 0.026, K)[:, None, None], K, K)
    )
    void.capacity[8:12] = 0
    contact = np.where(np.arange(27) == 7, L / 8 / 0.026, 0)[:, None, None]
    closed = Voxels(void.layers[:28], 5e-4, np.full((28, 2, 2), C), (K, K, K), contact)
    expected = solve_flash_response(closed, 1.0, TIMES)
    assert solve_flash_response(void, 1.0, TIMES) == pytest.approx(expected, rel=1e-3)


def test_solver_matches_matrix_exponential():
    rng, shape = np.random.default_rng(0), (5, 3, 4)
    capacity, k = C * rng.uniform(0.3, 3, shape), K * rng.uniform(0.1, 5, (3, *shape))
    capacity[0], k[0, 0] = C, K
    index, matrix = np.arange(60).reshape(shape), np.zeros((60, 60))
    for axis, step in enumerate((L / 5, 5e-4, 5e-4)):
        line = np.moveaxis(index, axis, 0)
        for a, b in zip(line[:-1].ravel(), line[1:].ravel(), strict=True):
            link = 2 / (1 / k[axis].flat[a] + 1 / k[axis].flat[b]) / step**2
            matrix[np.ix_([a, b], [a, b])] += link * np.array([[-1, 1], [1, -1]])
    exact = expm(matrix / capacity.reshape(-1, 1) * SCALE)[:12, :12].sum(axis=1) / (C * L / 5)
    rise = solve_flash_response(
        build_plate(shape, capacity=capacity, conductivity=tuple(k)), 1.0, [SCALE]
    )
    face_lag = 1 / (16 * 25 * np.sqrt(25 * np.pi)) / (C * L / 5)
    assert rise.ravel() == pytest.approx(exact + face_lag, rel=1e-4)


def test_pulse_weights_match_series():
    def compute_step_rise(times):
        fourier, n = np.maximum(times, 0) / SCALE, np.arange(1, 20000)[:, None] * np.pi
        return L / K * (fourier + (2 * -np.expm1(-(n**2) * fourier) / n**2).sum(axis=0))

    times, duration = SCALE * np.linspace(-0.1, 2, 40), 0.4 * SCALE
    rise = compute_pulse_weights(TIMES, times, duration) @ compute_insulated_rise(L)
    assert rise == pytest.approx(
        (compute_step_rise(times) - compute_step_rise(times - duration)) / duration, rel=1e-3
    )
