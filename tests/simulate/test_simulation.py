import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import erf

from benchmarks.specimens.solver import Voxels, solve_flash_response
from undersight.simulate import MATERIALS, Material, Specimen, simulate

PVC = MATERIALS["pvc"]
HEAT_CAPACITY = PVC.density * PVC.specific_heat


def simulate_rise(specimen):
    """Return the times since the excitation began and the noise-free rise."""
    recording = simulate(specimen).recording
    return recording.times[1:], np.asarray(recording.frames)[1:] - specimen.ambient


def build_plate(thickness=2.0, layers=None, camera=(), **fields):
    camera = {"rows": 3, "columns": 3, "fps": 20, "frames": 600, **dict(camera)}
    return Specimen(
        layers=layers or [{"material": "pvc", "thickness": thickness}],
        camera={**camera, "noise": 0, "cold_frames": 1},
        **{"absorptivity": 1, "surface_loss": 0, "ambient": 0, **fields},
    )


def test_simulate_flash_matches_analytic_plate():
    times, frames = simulate_rise(build_plate())
    modes = np.arange(1, 300)[:, None] ** 2 * np.pi**2 * PVC.diffusivity / 2.0**2
    exact = 5000 / (HEAT_CAPACITY * 2e-3) * (1 + 2 * np.exp(-modes * times).sum(axis=0))
    np.testing.assert_allclose(frames[:, 1, 1], exact, rtol=3e-3)


def test_simulate_long_pulse_matches_analytic_half_space():
    times, frames = simulate_rise(build_plate(30, heating={"kind": "pulse", "duration": 10}))
    effusivity = (PVC.conductivity * HEAT_CAPACITY) ** 0.5
    roots = np.sqrt(times) - np.sqrt(np.maximum(times - 10, 0))
    np.testing.assert_allclose(
        frames[:, 1, 1], 2 * 2000 * roots / effusivity / np.pi**0.5, rtol=5e-3
    )


def test_simulate_periodic_heating_lags_45_degrees():
    times, frames = simulate_rise(build_plate(30, heating={"kind": "periodic", "frequency": 0.5}))
    is_late, angular_frequency = times > 15, np.pi
    t = times[is_late]
    design = np.transpose(
        [np.cos(angular_frequency * t), np.sin(angular_frequency * t), t**0, t, t**2]
    )
    cosine, sine = np.linalg.lstsq(design, frames[is_late, 1, 1])[0][:2]
    assert np.degrees(np.arctan2(-sine, -cosine)) == pytest.approx(45, abs=0.5)
    amplitude = 1000 / (PVC.conductivity * HEAT_CAPACITY * angular_frequency) ** 0.5
    assert np.hypot(cosine, sine) == pytest.approx(amplitude, rel=0.01)


@pytest.mark.parametrize("axis", [0, 1])
def test_simulate_diffuses_anisotropically(axis):
    material = Material(0.2, 1000, 1000, conductivity_x=0.8, conductivity_y=0.1)
    specimen = build_plate(
        layers=[{"material": material, "thickness": 1}],
        inlays=[{"box": (0, 0, 8, 99) if axis else (0, 0, 99, 8), "absorptivity": 0.5}],
        camera={"rows": 80, "columns": 80, "pixel_size": 0.2, "frames": 60},
    )
    times, frames = simulate_rise(specimen)
    profile = frames[-1].mean(axis=1 - axis)
    position = (np.arange(80) + 0.5) * 0.2 - 8
    exact = 0.75 + 0.25 * erf(position / np.sqrt(4 * (0.8 if axis else 0.1) * times[-1]))
    np.testing.assert_allclose(profile / profile.mean() * 0.75, exact, atol=3e-3)


@pytest.mark.parametrize("kind", ["delamination", "void", "insert"])
def test_simulate_defects_match_reference_solver(kind):
    filling = {"insert": {"material": "plaster"}}.get(kind, {})
    thickness = 0.05 if kind == "delamination" else 0.5
    defect = {"kind": kind, "depth": 0.5, "thickness": thickness, "box": (3, 3, 6, 6), **filling}
    camera = {"rows": 18, "columns": 18, "fps": 4, "frames": 41}
    times, actual = simulate_rise(build_plate(defects=[defect], camera=camera, surface_loss=10))

    capacity, conductivity = (
        np.full((40, 18, 18), HEAT_CAPACITY, float),
        np.full((40, 18, 18), 0.17),
    )
    resistance = np.zeros((39, 18, 18))
    if kind == "delamination":
        resistance[9, 6:12, 6:12] = 0.05e-3 / 0.025
    else:
        defect_slice = np.s_[10:20, 6:12, 6:12]
        capacity[defect_slice], conductivity[defect_slice] = (
            (0, 0.025) if kind == "void" else (1.3e6, 0.57)
        )
    voxels = Voxels(np.full(40, 5e-5), 5e-4, capacity, (conductivity,) * 3, resistance, 10)
    expected = solve_flash_response(voxels, 5000.0, times)
    contrast = np.abs(expected - expected[:, :1, :1]).max()
    assert contrast > 0.3
    assert np.abs(actual - expected)[2:].max() < 0.04 * contrast


def test_simulate_missing_piece_matches_bare_support():
    layers = [{"material": "plaster", "thickness": 0.5}, {"material": "pvc", "thickness": 2}]
    camera = {"rows": 6, "columns": 6, "pixel_size": 20}
    missing = {"kind": "missing", "box": (0, 0, 60, 60)}
    _, frames = simulate_rise(build_plate(layers=layers, defects=[missing], camera=camera))
    np.testing.assert_allclose(frames[:, 0, 0], simulate_rise(build_plate())[1][:, 1, 1], rtol=5e-3)


@settings(max_examples=8)
@given(st.sampled_from(sorted(set(MATERIALS) - {"air"})), st.floats(0.1, 0.9), st.floats(0.01, 0.3))
def test_simulate_conserves_energy(name, depth, gap):
    material = MATERIALS[name]
    defect = {"kind": "delamination", "depth": depth, "thickness": gap, "circle": (1, 1, 0.8)}
    camera = {"rows": 6, "columns": 6, "frames": 40, "fps": material.diffusivity}
    _, frames = simulate_rise(
        build_plate(layers=[{"material": name, "thickness": 1}], defects=[defect], camera=camera)
    )
    equilibrium_rise = 5000 / (material.density * material.specific_heat * 1e-3)
    np.testing.assert_allclose(frames[-1], equilibrium_rise, rtol=0.02)
