"""The builders' excitations and geometries against analytic solutions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import erfcx

from benchmarks.specimens.builders import CameraView, Hole, build_plate, record_panel
from benchmarks.specimens.materials import SpecimenMaterial
from benchmarks.specimens.responses import (
    compute_step_weights,
    compute_waveform_weights,
    load_response,
)

BODY, THICKNESS = SpecimenMaterial("test", 0.5, 2e6), 3e-3
TRANSIT_TIME = THICKNESS**2 / BODY.diffusivity
ORDERS = np.arange(1, 2000)[:, None]


def solve_uniform_plate(directory, wall_mm=None, **changes):
    """Return the times and the flash response of an insulated black plate."""
    panel = build_plate(BODY, THICKNESS * 1e3, shape=(2, 2), loss=0, wall_mm=wall_mm)
    panel = replace(panel, absorbed=np.ones((2, 2)), emissivity=np.ones((2, 2)), **changes)
    response = load_response(panel, directory)
    return response.times, response.flawed[:, 0, 0]


def compute_series_rise(times, amplitudes, thickness=THICKNESS):
    decays = np.exp(-((ORDERS * np.pi / thickness) ** 2) * BODY.diffusivity * times)
    return (1 + 2 * (amplitudes * decays).sum(axis=0)) / (BODY.capacity * thickness)


def test_back_heating_matches_parker_solution(tmp_path):
    times, rise = solve_uniform_plate(tmp_path, is_back_heated=True)
    expected = compute_series_rise(times, (-1.0) ** ORDERS)
    assert rise == pytest.approx(expected, abs=0.005 * expected.max())


@pytest.mark.parametrize("wall_mm", [0.93, 1.44, 2.2])
def test_wall_between_layers_matches_thinner_plate(tmp_path, wall_mm):
    times, rise = solve_uniform_plate(tmp_path, np.full((2, 2), wall_mm))
    assert rise == pytest.approx(compute_series_rise(times, 1, wall_mm * 1e-3), rel=0.01)


def test_translucent_body_matches_beer_lambert_series(tmp_path):
    times, rise = solve_uniform_plate(tmp_path, penetration_depth=THICKNESS / 10)
    expected = compute_series_rise(times, 1 / (1 + (ORDERS * np.pi / 10) ** 2))
    is_resolved = times > 0.005 * TRANSIT_TIME
    assert rise[is_resolved] == pytest.approx(expected[is_resolved], rel=0.02)


def test_forced_convection_matches_half_space(tmp_path):
    times, rise = solve_uniform_plate(tmp_path, front_loss=80.0)
    query_times = TRANSIT_TIME * np.array([0.03, 0.1, 0.2])
    expected = (1 - erfcx(80 * np.sqrt(query_times) / BODY.effusivity)) / 80
    assert compute_step_weights(times, query_times) @ rise == pytest.approx(expected, rel=0.02)


def test_waveform_weights_give_half_space_amplitude_and_phase():
    knots, times, edges = (
        np.geomspace(2e-3, 20, 44),
        np.linspace(15, 20, 101),
        np.arange(0, 20, 1 / 48),
    )
    power = np.sin(2 * np.pi * (edges + 1 / 96))
    rise = compute_waveform_weights(knots, times, edges, power) @ (np.pi * knots) ** -0.5
    expected = np.sin(2 * np.pi * times - np.pi / 4) / np.sqrt(2 * np.pi)
    assert rise - rise.mean() == pytest.approx(expected - expected.mean(), abs=0.015)


def test_record_panel_positions_hole_by_view_matrix(tmp_path):
    panel = build_plate(BODY, holes=[Hole(22, 14, diameter_mm=5, depth_mm=0.8)], shape=(32, 40))
    view = CameraView((24, 30), shift=(3, -2), rotation_deg=20)
    recording, truth = record_panel(panel, view=view, cache_directory=tmp_path)
    y, x = np.argwhere(truth.labels).mean(axis=0)
    assert view.compute_matrix(panel) @ (x, y, 1) == pytest.approx((22, 14), abs=0.3)
    rise = recording.frames[15] - recording.frames[0]
    assert truth.labels.flat[rise.argmax()] == 1
    (defect,) = truth.defects
    assert (defect.depth_mm, defect.diameter_mm) == pytest.approx((0.8, 5), rel=0.02)
    assert defect.is_qualifying
